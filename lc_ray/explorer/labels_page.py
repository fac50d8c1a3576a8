"""The Labels page: the label tree, the annotators, and renaming either."""

from typing import Literal

from lc_ray.explorer.answering import Sent, last_to_undo, vocabulary
from lc_ray.explorer.views import Json, Views
from lc_ray.labels import renaming
from lc_ray.labels.changes import RENAME


class Rename(Sent):
    """A label or an annotator to rename."""

    kind: Literal["label", "annotator"]
    old: str
    new: str


def label_tree(views: Views, number: int) -> Json:
    """List each label with the concepts that carry it by consolidation, and apart from those the models' labels."""
    layer = views.layer(number)
    with views.store.lock:
        history = views.store.history()
        answers = history.standing()
        agreed: dict[str, list[Json]] = {label: [] for label in vocabulary(history)}
        undo = last_to_undo(history, lambda change, _: change.kind == RENAME)
    suggested: list[Json] = []
    for concept, labels in sorted(views.labels(layer, layer.concepts).items()):
        for label in labels:
            entry = {"concept": concept, "name": layer.concepts.name(concept)} | label | {"prompt": None}
            if label["model"]:
                suggested.append(entry)
            else:
                agreed.setdefault(label["label"], []).append(entry)
    return {
        "labels": list(agreed.items()),
        "suggested": suggested,
        "annotators": sorted(renaming.annotator_uses(answers).items()),
        "merges": renaming.likely_merges(answers),
        "undo": undo,
        "notes": views.earlier_answers(layer),
    }


def rename(views: Views, asked: Rename) -> Json:
    """Rename a label or an annotator in the whole run."""
    change = asked.as_change()
    with views.store.lock:
        history = views.store.history()
        if change.id in history.changes:
            return {"done": history.changes[change.id].text, "notes": []}
        rename_one = renaming.rename_label if asked.kind == "label" else renaming.rename_annotator
        return rename_one(views.store, asked.old, asked.new, change)
