"""Groups of occurrences as the page shows them: a layer's concepts at some K, or one node of its tree."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from lc_ray.explorer.index import Index

Explanations = dict[int, list[list[Any]]]  # concept → [tagset, tag or tags, share]
_WORDS_IN_NAME = 3


class Groups:
    """Occurrence `token_ids[i]` is in group `labels[i]`. Tags are counted here unless the run has stored them."""

    def __init__(self, index: Index, labels: np.ndarray, token_ids: np.ndarray | None = None) -> None:
        self._index, self.labels = index, labels
        self.token_ids = np.arange(index.n) if token_ids is None else token_ids
        self.sizes = np.bincount(labels)
        self.k = len(self.sizes)
        small = np.int32 if self.k * len(index.words) < 2**31 else np.int64  # which sorts faster
        keys, counts = np.unique(
            labels.astype(small) * len(index.words) + index.word_id[self.token_ids], return_counts=True
        )
        self._group, self._word = np.divmod(keys, len(index.words))
        self._count, self._edges = counts, np.searchsorted(self._group, np.arange(self.k + 1))
        self.types = np.diff(self._edges)
        self.unions: Explanations = {}
        self.stability: list[float | None] | None = None

    @cached_property
    def tags(self) -> Explanations:
        index, found = self._index, defaultdict(list)
        places = self.labels.astype(np.int32), self.token_ids.astype(np.int32)
        members = sparse.csr_array((np.ones(len(self.labels), np.float32), places), (self.k, index.n))
        counts = (members @ index.tags).tocoo()
        shares = counts.data.astype(np.float64) / self.sizes[counts.row]
        aligned = (shares >= index.settings["threshold"]) & (self.types[counts.row] >= index.settings["min_types"])
        for group, tag, share in sorted(
            zip(*(v[aligned].tolist() for v in (counts.row, counts.col, shares)), strict=True)
        ):
            found[group].append([*index.tag_names[tag], round(share, 3)])
        return dict(found)

    def members(self, group: int) -> np.ndarray:
        return self.token_ids[self.labels == group]

    def holding(self, word_ids: np.ndarray) -> np.ndarray:
        """Whether each group has one of these words."""
        chosen = np.zeros(len(self._index.words), bool)
        chosen[word_ids] = True
        return np.bincount(self._group[chosen[self._word]], minlength=self.k) > 0

    def words(self, group: int, limit: int, first: Sequence[int] | np.ndarray = ()) -> list[tuple[str, int]]:
        """The most frequent words with their counts, and after them a few of `first` that didn't make it."""
        own = slice(*self._edges[group : group + 2])
        order = np.argsort(-self._count[own], kind="stable")
        ids, counts = self._word[own][order], self._count[own][order]
        shown = np.r_[: min(limit, len(ids)), limit + np.flatnonzero(np.isin(ids[limit:], first))[:5]]
        return [(self._index.words[ids[i]], int(counts[i])) for i in shown]

    def name(self, group: int) -> str:
        own = slice(*self._edges[group : group + 2])
        best = self._word[own][np.argsort(-self._count[own], kind="stable")[:_WORDS_IN_NAME]]
        return ", ".join(self._index.words[word] for word in best)

    def card(self, group: int, limit: int, first: Sequence[int] | np.ndarray = ()) -> dict[str, Any]:
        """A concept, as `web/static/source.js` describes it."""
        return {
            "concept": group,
            "name": self.name(group),
            "size": int(self.sizes[group]),
            "types": int(self.types[group]),
            "words": self.words(group, limit, first),
            "tags": self.tags.get(group, []),
            "unions": self.unions.get(group, []),
            "stability": self.stability[group] if self.stability else None,
        }
