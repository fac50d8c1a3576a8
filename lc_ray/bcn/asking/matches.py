"""The words of a shard that are instances of some targets, which are concepts or labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.encode.tokenising import ranges
from lc_ray.labels.hierarchy import GivenLabels, Hierarchy


@dataclass(frozen=True)
class Matches:
    """Pairs of a word and a target that it matches. No pair comes twice.

    Attributes:
        words: A table with `sentence_id`, `position` and `word`, and with `length` where a word may be a phrase.
        row: Each pair's row in `words`.
        target: Each pair's target, as a number.
        confidence: How well the word matches it, from 0 to 1.
    """

    words: pa.Table
    row: np.ndarray
    target: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of_concepts(cls, instances: pa.Table) -> "Matches":
        """Pair each instance that has a concept with that."""
        concepts = instances["concept"].fill_null(-1).to_numpy().astype(np.int64)
        rows = np.flatnonzero(concepts >= 0)
        return cls(instances, rows, concepts[rows], instances["confidence"].to_numpy()[rows])

    def take(self, pairs: np.ndarray) -> "Matches":
        """Keep the pairs that a mask or a list of places selects."""
        return Matches(self.words, self.row[pairs], self.target[pairs], self.confidence[pairs])

    @property
    def sentence_ids(self) -> np.ndarray:
        """The sentence of each pair."""
        return self.words["sentence_id"].to_numpy()[self.row]

    def word_types(self) -> np.ndarray:
        """Give each pair a number that stands for its word in small letters."""
        encoded = pc.utf8_lower(self.words["word"]).combine_chunks().dictionary_encode()
        return encoded.indices.to_numpy().astype(np.int64)[self.row]

    def places(self) -> pa.Table:
        """List each pair's `sentence_id`, `position`, `length`, `word` and `confidence`."""
        columns = {name: self.words[name].take(self.row) for name in ("sentence_id", "position", "word")}
        has_phrases = "length" in self.words.column_names
        length = self.words["length"].take(self.row) if has_phrases else np.ones(len(self.row), np.int32)
        return pa.table(columns | {"length": length, "confidence": self.confidence})


class LabelTargets:
    """Some labels as targets. A word matches one if it has that label, or any below it.

    Attributes:
        names: The targets.
    """

    def __init__(self, hierarchy: Hierarchy, names: Sequence[str]) -> None:
        self.names = list(names)
        numbers = {name.casefold(): number for number, name in enumerate(names)}
        reached = [
            [numbers[level] for level in levels_of(name.casefold()) if level in numbers] for name in hierarchy.names
        ]
        # The targets of the hierarchy's labels, laid end to end.
        self._counts = np.array([len(targets) for targets in reached], np.int64)
        self._starts = np.cumsum(self._counts) - self._counts
        self._targets = np.array([target for targets in reached for target in targets], np.int64)

    def matches(self, instances: pa.Table, labels: GivenLabels) -> Matches:
        """Pair instances with their targets. A pair's confidence is that of the surest label at or below the target."""
        counts = self._counts[labels.label]
        rows = np.repeat(np.repeat(np.arange(len(instances)), np.diff(labels.edges)), counts)
        targets = self._targets[ranges(self._starts[labels.label], counts)]
        width = max(len(self.names), 1)
        pairs, confidence = highest_by_key(rows * width + targets, np.repeat(labels.confidence, counts))
        return Matches(instances, pairs // width, pairs % width, confidence)


def real_labels(hierarchy: Hierarchy) -> list[str]:
    """List the labels at all levels, without those that only stand in for a concept's missing label."""
    return [
        name for name, is_automatic in zip(hierarchy.names, hierarchy.is_automatic, strict=True) if not is_automatic
    ]


def levels_of(label: str) -> list[str]:
    """List a label's beginnings, such as SEM, SEM:origin and SEM:origin:europe."""
    parts = label.split(":")
    return [":".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def highest_by_key(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the different keys in ascending order, and the highest value of each."""
    order = np.argsort(keys)
    in_order = keys[order]
    starts = np.flatnonzero(np.diff(in_order, prepend=-1))
    return in_order[starts], np.maximum.reduceat(values[order], starts)


def sum_by_key(sorted_keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the different keys among some that are in ascending order, and the sum of each one's values."""
    starts = np.flatnonzero(np.diff(sorted_keys, prepend=-1))
    return sorted_keys[starts], np.add.reduceat(values, starts)
