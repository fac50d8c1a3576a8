"""Which concepts a search, a filter and an order select. The static report does the same in `source.js`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lc_ray.explorer.groups import Groups
from lc_ray.explorer.index import Index
from lc_ray.labels.answers import is_under

Labels = Mapping[int, list[dict[str, Any]]]
_MOST_TERMS = 8
_LABEL = "label:"  # the rest of such a search is one label, which may hold spaces


def select(index: Index, groups: Groups, labels: Labels, q: str, only: str, sort: str) -> tuple[list[int], np.ndarray]:
    """The concepts in order, and the words that were found. Every term must match; whole ones come first."""

    def among(concepts: Iterable[int]) -> np.ndarray:
        return np.bincount(np.fromiter(concepts, np.int64), minlength=groups.k) > 0

    tagged, joint = among(groups.tags), among(groups.unions)
    agreed = among(n for n, own in labels.items() if any(not label["model"] for label in own))
    filters = {"aligned": tagged, "union": joint, "unexplained": ~tagged & ~joint, "labelled": agreed}
    keep = (filters | {"unlabelled": ~agreed}).get(only, np.ones(groups.k, bool))
    if only.startswith("tagset:"):
        keep = among(n for n, tags in groups.tags.items() if any(f"tagset:{tag[0]}" == only for tag in tags))

    terms, wholes, found = q.lower().split()[:_MOST_TERMS], np.zeros(groups.k), [np.empty(0, np.int64)]
    if q.lower().startswith(_LABEL):
        prefix, terms = q[len(_LABEL) :].strip(), []
        keep = keep & among(n for n, own in labels.items() if any(is_under(x["label"], prefix) for x in own))
    texts = _texts(groups, labels) if terms else {}
    for term in terms:
        ids, whole = index.words_like(term)
        keep = keep & (groups.holding(ids) | among(n for n, text in texts.items() if term in text))
        wholes += groups.holding(ids[whole]) | among(n for n, text in texts.items() if f"\n{term}\n" in text)
        found.append(ids)

    sizes, types = groups.sizes, groups.types
    appeal = np.where((types >= 5) & tagged, sizes / np.maximum(types, 15), 0)
    keys = {
        "types": [sizes, types],
        "size": [types, sizes],
        "stability": [types, np.nan_to_num(np.array(groups.stability or [0] * groups.k, float), nan=-1)],
        "unexplained": [sizes, np.where(types >= 5, sizes / np.maximum(types, 15), 0), filters["unexplained"]],
    }.get(sort, [sizes, types, appeal])
    order = np.lexsort([-key.astype(float) for key in (*keys, wholes)])
    return order[keep[order]].tolist(), np.concatenate(found)


def _texts(groups: Groups, labels: Labels) -> dict[int, str]:
    """Each concept's tags and labels, one a line, so that a whole line is an exact match."""
    lines = {n: "".join(f"{tag}\n{tagset}:{tag}\n" for tagset, tag, _ in tags) for n, tags in groups.tags.items()}
    for n, own in labels.items():
        lines[n] = lines.get(n, "") + "".join(f"{label['label']}\n" for label in own)
    return {n: f"\n{text}".lower() for n, text in lines.items()}
