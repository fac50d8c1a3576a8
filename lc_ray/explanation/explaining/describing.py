"""Describing the concepts of an explanation: their words, their examples, and the classes that they go with."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.pairs import columns_beside_text, find_partners
from lc_ray.corpus.words import WORDS
from lc_ray.corpus.written import excerpt
from lc_ray.encode.predicting import predict_sentences, predict_words
from lc_ray.encode.tasks import Task
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.explanation.subject import Subject
from lc_ray.run.concepts import Concept
from lc_ray.run.tables import take_rows
from lc_ray.tags.catalogue import PREDICTION

# Without the run's own predictions, a concept's class shares come from this many of its occurrences.
SAMPLED_OCCURRENCES = 20
_WORDS = 10
_EXAMPLES = 3
_CONTEXT = 8
# A token classifier's O is stored as no tag.
_NO_TAG = "O"


def describe_concepts(subject: Subject, model: WholeModel, layer: int, numbers: Sequence[int]) -> list[dict[str, Any]]:
    """Describe some concepts of a layer, as JSON values."""
    titles = subject.titles(layer)
    tagset = _prediction_tagset(subject)
    predictions = subject.run.tags(tagset) if tagset else None
    described = []
    for number in numbers:
        concept = subject.run.concept(layer, number)
        examples = [_example(row) for row in _spread(concept.occurrences, _EXAMPLES).to_pylist()]
        facts = {"size": concept.size, "words": concept.words[:_WORDS], "tags": concept.tags, "examples": examples}
        described.append(
            {"concept": number, **titles[number], **facts, **_class_shares(subject, concept, model, predictions)}
        )
    return described


def _prediction_tagset(subject: Subject) -> str | None:
    """Name the run's tag set of its own model's predictions, if it has one."""
    for name, tagset in subject.stored.state.resolved.sources.items():
        is_own = (tagset.rule, tagset.content) == (PREDICTION, subject.source.spec.revision)
        if is_own and name in subject.stored.tagsets:
            return name
    return None


def _class_shares(
    subject: Subject, concept: Concept, model: WholeModel, predictions: pa.Table | None
) -> dict[str, Any]:
    """Find the share of a concept's occurrences for which each class is predicted, and how many were counted."""
    if len(model.classes) < 2:
        return {"class_shares": {}, "counted": 0}
    if predictions is None:
        sample = _spread(concept.occurrences, SAMPLED_OCCURRENCES)
        counted = len(sample)
        counts = Counter(name for names in _predict(subject, model, sample) for name in names)
    else:
        counted = concept.size
        tagged = predictions.filter(pc.field("token_id").isin(concept.occurrences["token_id"].combine_chunks()))
        counts = Counter(tagged["tag"].to_pylist())
        if model.task is Task.TOKEN:
            counts[_NO_TAG] = counted - len(tagged["token_id"].unique())
    return {
        "class_shares": {name: count / counted for name, count in counts.most_common() if count},
        "counted": counted,
    }


def _predict(subject: Subject, model: WholeModel, occurrences: pa.Table) -> list[list[str]]:
    if model.task is Task.SEQUENCE:
        stored = subject.stored
        ids, rows = np.unique(occurrences["sentence_id"].to_numpy(), return_inverse=True)
        texts = take_rows(stored.folder.get_table, stored["sentences"].parts, ids).take(rows)
        settings = stored.settings
        text_columns = stored.state.resolved.text_columns
        partners = find_partners(
            columns_beside_text(texts.schema), text_columns, settings.text_column, settings.pair_column
        )
        return predict_sentences(model, texts, partners, lambda _: None).classes
    sentences = occurrences["words"].combine_chunks().cast(WORDS)
    words = Words(sentences, np.arange(len(sentences)), occurrences["position"].to_numpy()).written_as(occurrences)
    return predict_words(model, words, lambda _: None).classes


def _spread(occurrences: pa.Table, count: int) -> pa.Table:
    """Take at most `count` occurrences, evenly spread through the corpus."""
    return occurrences.take(np.unique(np.linspace(0, len(occurrences) - 1, count).astype(int)))


def _example(row: dict[str, Any]) -> dict[str, Any]:
    """Give an occurrence's `sentence`, and an excerpt of that as the text `before`, `marked` and `after`."""
    written = excerpt(row["text"], row["words"], row["position"], row.get("length", 1), _CONTEXT)
    return {"sentence": row["text"], **written._asdict()}
