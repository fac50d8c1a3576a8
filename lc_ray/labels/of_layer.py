"""The work behind `Run.labels` and `Run.label`: reading a layer's labels as a table, and writing one concept's."""

from collections.abc import Sequence

import pyarrow as pa

from lc_ray.labels.answers import Answer, clean_annotator, clean_labels, refuse_answers_as_labels
from lc_ray.labels.changes import ANSWER, CONSOLIDATION, Change
from lc_ray.labels.consolidated import AUTOMATIC, name_concepts
from lc_ray.labels.store import LabelStore
from lc_ray.run.clusterings import current_clustering
from lc_ray.run.stored import Stored

_LABELS = pa.schema(
    {
        "concept": pa.int32(),
        "name": pa.string(),
        "labels": pa.list_(pa.string()),
        "label_source": pa.string(),
        "meaningful": pa.string(),
    }
)


def labels_of_layer(stored: Stored, layer: int, names: list[str], annotator: str | None) -> pa.Table:
    """Make the table that `Run.labels` returns. `names` are the concepts' automatic names."""
    clustering = current_clustering(stored, layer).id
    answers = LabelStore(stored.folder).answers()
    rows: list[dict] = [{"concept": concept, "name": name, "labels": []} for concept, name in enumerate(names)]
    if annotator is None:
        for row, naming in zip(rows, name_concepts(answers, layer, clustering, names, suggestions=True), strict=True):
            row["meaningful"] = naming.meaningful
            if naming.source != AUTOMATIC:
                row.update(labels=list(naming.labels), label_source=naming.made_by)
    else:
        asked = (layer, clustering, "q1", clean_annotator(annotator).casefold())
        for answer in answers:
            if (answer.layer, answer.clustering, answer.question, answer.annotator.casefold()) == asked:
                source = f"model-labelled by {answer.model}" if answer.model else answer.annotator
                rows[answer.concept].update(labels=list(answer.labels), label_source=source, meaningful=answer.answer)
    return pa.Table.from_pylist(rows, _LABELS)


def label_concept(stored: Stored, layer: int, concept: int, labels: str | Sequence[str] | None, annotator: str) -> None:
    """Store that a concept is meaningful and has these labels. No labels take back the annotator's answer."""
    clustering = current_clustering(stored, layer)
    cleaned = clean_labels(labels.split(";") if isinstance(labels, str) else labels or [], "yes")
    refuse_answers_as_labels(cleaned)
    said = "yes" if cleaned else None
    answer = Answer(layer, clustering.id, concept, clean_annotator(annotator), "q1", said, cleaned)
    LabelStore(stored.folder).add([answer], Change(ANSWER if answer.is_independent else CONSOLIDATION))
