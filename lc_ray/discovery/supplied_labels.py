"""Turning the annotations that come with supplied clusters into the run's labels, and telling of earlier labels.

Labels belong to one clustering, whose id changes when a model's tokenizer erases occurrences. So the run stores them
whenever it makes concepts of the supplied clusters, and not once when they are imported.
"""

import re

from lc_ray.errors import InputError
from lc_ray.labels.answers import CONSOLIDATED, LONGEST_LABEL, MOST_LABELS, Answer, clean_annotator, clean_label
from lc_ray.labels.earlier import earlier_answers
from lc_ray.labels.store import LabelStore
from lc_ray.run.clusterings import clusterings
from lc_ray.run.stored import Stored
from lc_ray.store.folder import Folder


def store_annotations(folder: Folder, layer: int, clustering: str, annotations: list[str], model: str | None) -> None:
    """Store each concept's annotation as an answer, unless the same annotator has answered for that concept.

    `model` is the language model that wrote the annotations. Without one they count as consolidated labels.
    """
    store = LabelStore(folder)
    annotator = clean_annotator(model or CONSOLIDATED)
    answered = {answer.key for answer in store.answers()}
    new_answers = []
    for concept, annotation in enumerate(annotations):
        labels = as_labels(annotation)
        if not labels:
            continue
        answer = Answer(layer, clustering, concept, annotator, "q1", "yes", labels, model=model)
        if answer.key not in answered:
            new_answers.append(answer)
    store.add(new_answers)


def notes_on_earlier_answers(stored: Stored) -> list[str]:
    """Say where the answers are that a layer's new concepts have set aside."""
    clustered_again = [layer for layer in stored.layers if len(clusterings(stored, layer)) > 1]
    try:
        answers = LabelStore(stored.folder).answers() if clustered_again else []
    except InputError as error:  # a damaged file of answers must not cost the run its results
        return [str(error)]
    return [note for layer in clustered_again for note in earlier_answers(stored, answers, layer)]


def as_labels(annotation: str) -> tuple[str, ...]:
    """Read free text as labels, which semicolons separate. The text itself stays with the import, for an export."""
    printable = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", annotation)
    labels = []
    for text in printable.split(";"):
        levels = [level for level in text[:LONGEST_LABEL].split(":") if level.strip()]
        label = ":".join(levels)
        if not label or label.startswith("AUTO:"):
            continue
        # A colon after a comma would pass for the start of a second label.
        labels.append(clean_label(re.sub(r"(,\s*\w+)\s*:", r"\1 ", label)))
    return tuple(dict.fromkeys(labels))[:MOST_LABELS]
