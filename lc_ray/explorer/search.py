"""Which concepts a search, a filter and an order select. The static report does the same in `source.js`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lc_ray.explorer.groups import Groups
from lc_ray.explorer.index import Index
from lc_ray.labels.answers import is_under

Labels = Mapping[int, list[dict[str, Any]]]
_MOST_TERMS = 8
_LABEL = "label:"  # the rest of such a search is one label, which may hold spaces


def select(
    index: Index, groups: Groups, labels: Labels, query: str, only: str, sort: str
) -> tuple[list[int], np.ndarray]:
    """Return the concepts that pass the filter `only` and match the query, in order, and the ids of the words found.

    Every term of the query must be part of a word, tag or label. Concepts in which more terms match whole come first.
    """
    keep = _passing(groups, labels, only)
    terms = query.lower().split()[:_MOST_TERMS]
    if query.lower().startswith(_LABEL):
        prefix = query[len(_LABEL) :].strip()
        terms = []
        keep &= _among(groups, (n for n in labels if any(is_under(label["label"], prefix) for label in labels[n])))

    texts = _texts(groups, labels) if terms else {}
    whole_matches = np.zeros(groups.k)
    found_words = [np.empty(0, np.int64)]
    for term in terms:
        word_ids, is_whole = index.words_like(term)
        in_text = _among(groups, (n for n, text in texts.items() if term in text))
        is_a_line = _among(groups, (n for n, text in texts.items() if f"\n{term}\n" in text))
        keep &= groups.holding(word_ids) | in_text
        whole_matches += groups.holding(word_ids[is_whole]) | is_a_line
        found_words.append(word_ids)

    keys = [*_sort_keys(groups, sort), whole_matches]
    order = np.lexsort([-key.astype(float) for key in keys])
    return order[keep[order]].tolist(), np.concatenate(found_words)


def _among(groups: Groups, concepts: Iterable[int]) -> np.ndarray:
    """Tell for each concept whether it is one of these."""
    return np.bincount(np.fromiter(concepts, np.int64), minlength=groups.k) > 0


def _passing(groups: Groups, labels: Labels, only: str) -> np.ndarray:
    """Tell for each concept whether it passes a filter. A filter that isn't known passes all."""
    if only.startswith("tagset:"):
        tagset = only.removeprefix("tagset:")
        return _among(groups, (n for n, tags in groups.tags.items() if any(tag[0] == tagset for tag in tags)))
    aligned = _among(groups, groups.tags)
    by_union = _among(groups, groups.unions)
    labelled = _among(groups, (n for n in labels if any(not label["model"] for label in labels[n])))
    filters = {
        "aligned": aligned,
        "union": by_union,
        "unexplained": ~aligned & ~by_union,
        "labelled": labelled,
        "unlabelled": ~labelled,
    }
    return filters.get(only, np.ones(groups.k, bool))


def _sort_keys(groups: Groups, sort: str) -> list[np.ndarray]:
    """Return the keys of an order. The last key counts most, and a higher value comes first."""
    sizes = groups.sizes
    types = groups.types
    if sort == "types":
        return [sizes, types]
    if sort == "size":
        return [types, sizes]
    if sort == "stability":
        scores = np.array(groups.stability or [0] * groups.k, float)
        return [types, np.nan_to_num(scores, nan=-1)]
    # A concept reads best if it has several words, each of which comes up often.
    appeal = np.where(types >= 5, sizes / np.maximum(types, 15), 0)
    if sort == "unexplained":
        return [sizes, appeal, _passing(groups, {}, "unexplained")]
    return [sizes, types, np.where(_among(groups, groups.tags), appeal, 0)]


def _texts(groups: Groups, labels: Labels) -> dict[int, str]:
    """Write each concept's tags and labels one to a line, so that matching a whole line is an exact match."""
    lines: dict[int, list[str]] = defaultdict(list)
    for concept, tags in groups.tags.items():
        for tagset, tag, _ in tags:
            lines[concept] += [tag, f"{tagset}:{tag}"]
    for concept, listed in labels.items():
        lines[concept] += [label["label"] for label in listed]
    return {concept: "\n".join(["", *listed, ""]).lower() for concept, listed in lines.items()}
