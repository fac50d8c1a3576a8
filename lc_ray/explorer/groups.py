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
_MOST_RARER_WORDS = 5


class Groups:
    """Some occurrences, divided into k groups.

    Occurrence `token_ids[i]` is in group `labels[i]`. Tags are counted here unless the run has stored them.

    Attributes:
        sizes: Each group's number of occurrences.
        types: Each group's number of word types.
    """

    def __init__(self, index: Index, labels: np.ndarray, token_ids: np.ndarray | None = None) -> None:
        self._index = index
        self.labels = labels
        self.token_ids = np.arange(index.n) if token_ids is None else token_ids
        self.sizes = np.bincount(labels)
        self.k = len(self.sizes)
        # Each pair of a group and a word becomes one number, in 32 bits if it fits, since those sort faster.
        key_type = np.int32 if self.k * len(index.words) < 2**31 else np.int64
        keys, counts = np.unique(
            labels.astype(key_type) * len(index.words) + index.word_id[self.token_ids], return_counts=True
        )
        self._group, self._word = np.divmod(keys, len(index.words))
        self._count = counts
        self._edges = np.searchsorted(self._group, np.arange(self.k + 1))
        self.types = np.diff(self._edges)
        self.unions: Explanations = {}
        self.stability: list[float | None] | None = None

    @cached_property
    def tags(self) -> Explanations:
        """The tags that each group aligns with, by the run's threshold."""
        index = self._index
        places = (self.labels.astype(np.int32), self.token_ids.astype(np.int32))
        members = sparse.csr_array((np.ones(len(self.labels), np.float32), places), (self.k, index.n))
        counts = (members @ index.tags).tocoo()
        shares = counts.data.astype(np.float64) / self.sizes[counts.row]
        aligned = (shares >= index.settings["threshold"]) & (self.types[counts.row] >= index.settings["min_types"])
        pairs = zip(counts.row[aligned].tolist(), counts.col[aligned].tolist(), shares[aligned].tolist(), strict=True)
        by_group = defaultdict(list)
        for group, tag, share in sorted(pairs):
            by_group[group].append([*index.tag_names[tag], round(share, 3)])
        return dict(by_group)

    def members(self, group: int) -> np.ndarray:
        """Return the token_ids of a group's occurrences."""
        return self.token_ids[self.labels == group]

    def holding(self, word_ids: np.ndarray) -> np.ndarray:
        """Tell for each group whether it has one of these words."""
        chosen = np.zeros(len(self._index.words), bool)
        chosen[word_ids] = True
        return np.bincount(self._group[chosen[self._word]], minlength=self.k) > 0

    def words(self, group: int, limit: int, sought: Sequence[int] | np.ndarray = ()) -> list[tuple[str, int]]:
        """List a group's `limit` most frequent words with their counts, and then a few rarer ones that are `sought`."""
        word_ids, counts = self._by_frequency(group)
        rarer = limit + np.flatnonzero(np.isin(word_ids[limit:], sought))
        shown = [*range(min(limit, len(word_ids))), *rarer[:_MOST_RARER_WORDS]]
        return [(self._index.words[word_ids[place]], int(counts[place])) for place in shown]

    def name(self, group: int) -> str:
        """Name a group after its three most frequent words."""
        word_ids, _ = self._by_frequency(group)
        return ", ".join(self._index.words[word] for word in word_ids[:_WORDS_IN_NAME])

    def _by_frequency(self, group: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of a group's words and their counts, from the most frequent down."""
        rows = slice(self._edges[group], self._edges[group + 1])
        order = np.argsort(-self._count[rows], kind="stable")
        return self._word[rows][order], self._count[rows][order]

    def card(self, group: int, limit: int, sought: Sequence[int] | np.ndarray = ()) -> dict[str, Any]:
        """Describe a group as `web/static/source.js` describes a concept. `limit` and `sought` are as for `words`."""
        return {
            "concept": group,
            "name": self.name(group),
            "size": int(self.sizes[group]),
            "types": int(self.types[group]),
            "words": self.words(group, limit, sought),
            "tags": self.tags.get(group, []),
            "unions": self.unions.get(group, []),
            "stability": self.stability[group] if self.stability else None,
        }
