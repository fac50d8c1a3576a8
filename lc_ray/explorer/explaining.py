"""Explaining groups of occurrences that the run hasn't aligned: the concepts at a trial K, and nodes of the tree.

The rules are the run's own, for single tags, n-grams and unions. So a group gets what a run at that K would give it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lc_ray.align.counts import JOINER, combinations, membership
from lc_ray.align.ngrams import longest_common
from lc_ray.align.unions import find_unions
from lc_ray.run.stored import Stored
from lc_ray.run.word_index import WordCounts, WordIndex
from lc_ray.tags.tag_set import NGRAM


@dataclass
class Explanation:
    """What one group aligns with.

    Attributes:
        tags: Each as [tag set, tag, share].
        unions: Each as [tag set, [tags], share]. Only a group without `tags` has any.
    """

    tags: list[list[Any]] = field(default_factory=list)
    unions: list[list[Any]] = field(default_factory=list)


class _TagSet:
    """One tag set's tags, held as the number of each occurrence's combination of tags.

    Attributes:
        holds: Which tags each combination has, as (combinations, tags). The first is the empty combination.
        names: The tags.
    """

    def __init__(self, stored: Stored, name: str, n: int) -> None:
        result = stored[f"tags/{name}"]
        known = stored.folder.get_table(result.tables["combinations"])["tags"].combine_chunks()
        self.holds, self.names = membership([[], *(joined.split(JOINER) for joined in known.to_pylist())])
        self._combination = np.zeros(n, np.min_scalar_type(len(known)))
        for part in result.parts:
            token_ids, joined = combinations(stored.folder.get_table(part.file))
            self._combination[token_ids] = 1 + pc.index_in(joined, known.cast(pa.string())).to_numpy()

    def count(self, groups: Sequence[np.ndarray]) -> sparse.csr_array:
        """Count each group's occurrences by their combination, as (groups, combinations)."""
        columns = []
        counts = []
        for token_ids in groups:
            by_combination = np.bincount(self._combination[token_ids])
            columns.append(np.flatnonzero(by_combination))
            counts.append(by_combination[columns[-1]])
        edges = np.cumsum([0, *map(len, columns)])
        shape = (len(groups), self.holds.shape[0])
        return sparse.csr_array((np.concatenate(counts), np.concatenate(columns), edges), shape=shape)


class Explainer:
    """Aligns any groups of a run's occurrences with the run's tag sets."""

    def __init__(self, stored: Stored, words: WordIndex) -> None:
        self._words = words
        self._threshold = stored.settings.threshold
        self._min_types = stored.settings.min_types
        self._most_in_union = stored.settings.union
        self._without_unions = stored.state.resolved.without_unions
        n = len(words.of_occurrence)
        # N-grams come from a group's own words, so they have no tags to read.
        self._tagsets = {name: None if name == NGRAM else _TagSet(stored, name, n) for name in stored.tagsets}

    def explain(self, groups: Sequence[np.ndarray], words: Sequence[WordCounts]) -> list[Explanation]:
        """Explain some groups, given each one's token_ids and its counted words."""
        explanations = [Explanation() for _ in groups]
        sizes = np.array([len(token_ids) for token_ids in groups])
        varied = np.flatnonzero([len(counted.words) >= self._min_types for counted in words])
        tables = {}
        for name, tagset in self._tagsets.items():
            if tagset is None:
                for group in varied.tolist():
                    explanations[group].tags += self._ngram(words[group])
                continue
            tables[name] = tagset.count(groups)
            cells = (tables[name] @ tagset.holds).sorted_indices().tocoo()
            shares = cells.data / sizes[cells.row]
            aligned = (shares >= self._threshold) & np.isin(cells.row, varied)
            for group, tag, share in zip(cells.row[aligned], cells.col[aligned], shares[aligned].tolist(), strict=True):
                explanations[group].tags.append([name, tagset.names[tag], round(share, 3)])

        remaining = np.array([group for group in varied if not explanations[group].tags], np.int64)
        for name, table in tables.items():
            if name in self._without_unions:
                continue
            tagset = self._tagsets[name]
            assert tagset is not None
            for union in find_unions(table, tagset.holds, sizes, remaining, self._threshold, self._most_in_union):
                tags = [tagset.names[tag] for tag in union.tags]
                explanations[union.concept].unions.append([name, tags, round(float(union.share), 3)])
        return explanations

    def _ngram(self, counted: WordCounts) -> list[list[Any]]:
        """List the n-gram that a group aligns with, if there is one. `align/ngrams.py` says why bigrams decide."""
        size = int(counted.counts.sum())
        may_lack = (1 - self._threshold) * size + 1
        # Most groups are ruled out by their commonest words alone: too many of those lack even the best bigram.
        commonest = 1 + int(np.searchsorted(np.cumsum(counted.counts), 2 * may_lack))
        head = self._words.spelled(counted, 0, commonest)
        if counted.counts[:commonest].sum() - max(_bigram_counts(head).values(), default=0) > may_lack:
            return []
        words = self._words.spelled(counted)
        bigrams = _bigram_counts(words)
        most = max(bigrams.values(), default=0)
        if most / size < self._threshold:
            return []
        best = [bigram for bigram, count in bigrams.items() if count == most]
        ngrams = {longest_common([word for word, _ in words if bigram in word]) for bigram in best}
        return [[NGRAM, min(ngrams, key=lambda ngram: (-len(ngram), ngram)), round(most / size, 3)]]


def _bigram_counts(words: list[tuple[str, int]]) -> Counter[str]:
    """Count the occurrences that hold each pair of letters."""
    counts: Counter[str] = Counter()
    for word, count in words:
        for bigram in {word[i : i + 2] for i in range(len(word) - 1)}:
            counts[bigram] += count
    return counts
