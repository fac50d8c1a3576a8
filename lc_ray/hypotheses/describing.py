"""Describing the best node for a list: its figures, and the words on which the node and the list disagree."""

from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.hypotheses.evidence import Evidence
from lc_ray.hypotheses.fitting import Fit
from lc_ray.hypotheses.layers import Layer, Vocabulary

Row = dict[str, Any]
# These are the kinds of near miss: a word that only the node has, and one that only the list has.
UNLISTED = "unlisted"
MISSED = "missed"

FITS = pa.schema(
    {"list": pa.string(), "layer": pa.int32(), "name": pa.string(), "size": pa.int64(), "types": pa.int64()}
    | dict.fromkeys(("precision", "recall", "lift", "word_recall", "word_share"), pa.float64())
    | dict.fromkeys(("score", "chance", "chance_high", "p_value"), pa.float64())
    | {"significant": pa.bool_()}
    | dict.fromkeys(("unlisted", "missed", "node", "k", "concept"), pa.int64())
    | {"concepts": pa.list_(pa.int32())}
)
NEAR_MISSES = pa.schema(
    {"list": pa.string(), "layer": pa.int32(), "kind": pa.string(), "word": pa.string()}
    | dict.fromkeys(("inside", "occurrences", "concept"), pa.int64())
)


def describe(
    fit: Fit,
    layer: Layer,
    of_run: Vocabulary,
    seen: Evidence,
    name: str,
    places: np.ndarray,
    concepts: np.ndarray,
    top: int,
) -> tuple[Row, list[Row]]:
    """Make the row of the list `name`, without its chance level, and the rows of its `top` near misses of each kind.

    `places` and `concepts` are those of the occurrences that were `seen`.
    """
    key = {"list": name, "layer": layer.number}
    if fit.node is None:
        return key | {"recall": 0.0, "score": 0.0, "concepts": []}, []
    listed = seen.listed[name]
    inside = layer.hierarchy.holds(fit.node, places)
    run_inside = layer.hierarchy.holds(fit.node, layer.places)
    of_list = seen.vocabulary.shares_inside(inside, listed)
    of_node = [counted for counted in of_run.shares_inside(run_inside, np.ones_like(run_inside)) if counted[1]]
    # A word ranks by its count in the node times the share of its occurrences that those are.
    of_node.sort(key=lambda counted: -(counted[1] ** 2) / counted[2])
    listed_words = {seen.vocabulary.spellings[word] for word, _, _ in of_list}
    unlisted = [counted for counted in of_node if of_run.spellings[counted[0]] not in listed_words]
    missed = [(word, count, total) for word, count, total in of_list if 2 * count < total]
    missed.sort(key=lambda counted: (counted[1] / counted[2], -counted[2]))

    hits = int((listed & inside).sum())
    precision = hits / int(inside.sum())
    row = key | {
        "name": layer.name(fit.node),
        "size": int(run_inside.sum()),
        "types": len(of_node),
        "precision": precision,
        "recall": hits / int(listed.sum()),
        "lift": precision / listed.mean(),
        "word_recall": fit.word_recall,
        "word_share": float(layer.word_share[fit.node]),
        "score": fit.score,
        UNLISTED: len(unlisted),
        MISSED: len(missed),
    }
    near_misses = _near_misses(UNLISTED, unlisted[:top], of_run, np.where(run_inside, layer.concepts, -1))
    near_misses += _near_misses(MISSED, missed[:top], seen.vocabulary, np.where(listed & ~inside, concepts, -1))
    return row | layer.address(fit.node), [key | near_miss for near_miss in near_misses]


def _near_misses(
    kind: str, counted: list[tuple[int, int, int]], vocabulary: Vocabulary, concepts: np.ndarray
) -> list[Row]:
    """Make the rows of some words. Each gets the commonest of its occurrences' `concepts`, of which -1 is none."""
    words = vocabulary.word[concepts >= 0]
    concepts = concepts[concepts >= 0]
    rows = []
    for word, count, total in counted:
        own = concepts[words == word]
        concept = int(np.bincount(own).argmax()) if len(own) else None
        counts = {"inside": count, "occurrences": total}
        rows.append({"kind": kind, "word": vocabulary.spellings[word], **counts, "concept": concept})
    return rows
