"""Giving words their labels, by adding up the probabilities of all the concepts that carry each label.

A classifier may be unsure which of a hundred concepts of names a word is in, and yet be sure that it is a name. So a
label's confidence is the sum over the concepts that have that label or one below it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from lc_ray.labels.answers import is_under
from lc_ray.labels.consolidated import is_automatic

# However low the threshold is, a label that the word's own concept lacks needs this much.
LEAST_LABEL_CONFIDENCE = 0.5
# The paper's labels start with one of these, which says what kind of label follows and nothing about the word.
KINDS = ("lex", "pos", "sem", "syn")


@dataclass(frozen=True)
class GivenLabels:
    """The labels of some words, laid end to end. Word w has those from `edges[w]` up to `edges[w + 1]`."""

    edges: np.ndarray
    label: np.ndarray  # A place in `Hierarchy.names`.
    confidence: np.ndarray

    def any_among(self, marked: np.ndarray) -> np.ndarray:
        """Tell for each word whether it has a label that `marked` marks, which has an entry for each label."""
        so_far = np.concatenate([[0], np.cumsum(marked[self.label])])
        return np.diff(so_far[self.edges]) > 0

    def take(self, words: np.ndarray) -> "GivenLabels":
        """Select the words that a mask marks."""
        counts = np.diff(self.edges)
        is_kept = np.repeat(words, counts)
        edges = np.concatenate([[0], np.cumsum(counts[words])])
        return GivenLabels(edges, self.label[is_kept], self.confidence[is_kept])

    def columns(self, names: Sequence[str]) -> dict[str, pa.Array]:
        """Make the columns `labels` and `label_confidences`, which have a list for each word."""
        edges = pa.array(self.edges, pa.int32())
        return {
            "labels": pa.ListArray.from_arrays(edges, pa.array(names, pa.string()).take(self.label)),
            "label_confidences": pa.ListArray.from_arrays(edges, self.confidence.astype(np.float32)),
        }


class Hierarchy:
    """All the labels of some concepts, with every level above them. Letter case doesn't tell labels apart.

    Attributes:
        names: Each label at each level, such as SEM:origin and SEM:origin:europe.
        members: A sparse matrix of (concepts, names). It is 1 where the concept has the label or one below it.
        is_automatic: Marks the names that stand in for the label of a concept that has none.
    """

    def __init__(self, labels_of_concepts: Sequence[Sequence[str]]) -> None:
        self.names: list[str] = []
        self._places: dict[str, int] = {}
        own = set()
        above = set()
        # The order in which a concept lists its labels. A higher number comes first.
        priority: dict[tuple[int, int], int] = {}
        for concept, labels in enumerate(labels_of_concepts):
            for order, label in enumerate(labels):
                path = [self._place_of(name) for name in _levels(label)]
                own.add((concept, path[-1]))
                above |= {(lower, upper) for depth, lower in enumerate(path) for upper in path[:depth]}
                priority[concept, path[-1]] = len(labels) - order
                for place in path[:-1]:
                    priority.setdefault((concept, place), len(labels) - order)
        shape = (len(labels_of_concepts), len(self.names))
        self._priority = _matrix(priority, shape)
        self._own = _matrix(dict.fromkeys(own, True), shape).astype(bool)
        self._above = _matrix(dict.fromkeys(above, True), (shape[1], shape[1])).astype(bool)
        self.members = self._priority.astype(bool).astype(np.float64)
        self.is_automatic = np.array([is_automatic(name) for name in self.names], bool)

    def _place_of(self, name: str) -> int:
        place = self._places.setdefault(name.casefold(), len(self.names))
        if place == len(self.names):
            self.names.append(name)
        return place

    def carried_by(self, concepts: np.ndarray) -> np.ndarray:
        """Mark the names that any of the marked concepts has, itself or by a label below it."""
        return concepts.astype(np.float64) @ self.members > 0

    def under(self, prefixes: Sequence[str]) -> np.ndarray:
        """Mark the names that are at or below any of the prefixes."""
        return np.array([any(is_under(name, prefix) for prefix in prefixes) for name in self.names], bool)

    def give(self, probabilities: csr_array, concept: np.ndarray, threshold: float | np.ndarray) -> GivenLabels:
        """Give each word the labels of its concept, and any others whose confidence reaches the threshold.

        Of a label and one below it that both reach it, only the lower is listed.

        Args:
            probabilities: A sparse matrix of (words, concepts).
            concept: Each word's likeliest concept. It counts as the word's own if it reaches the threshold.
            threshold: One for all the words, or one for each.
        """
        words = np.arange(len(concept))
        thresholds = np.broadcast_to(threshold, words.shape)
        sums = probabilities @ self.members
        sums.sort_indices()
        least = np.repeat(np.maximum(thresholds, LEAST_LABEL_CONFIDENCE), np.diff(sums.indptr))
        reached = csr_array((sums.data >= least, sums.indices, sums.indptr), sums.shape, copy=True)
        reached.eliminate_zeros()

        confident = words[_at(probabilities, words, concept) >= thresholds]
        marks = np.ones(len(confident), bool)
        own = csr_array((marks, (confident, concept[confident])), probabilities.shape) @ self._own
        implied = (reached + own) @ self._above
        given = (reached > implied) + own

        word = np.repeat(words, np.diff(given.indptr))
        order = np.lexsort((given.indices, -_at(self._priority, concept[word], given.indices), word))
        label = given.indices[order]
        return GivenLabels(given.indptr, label, np.minimum(_at(sums, word, label), 1))


def _levels(label: str) -> list[str]:
    """List the labels above a label from the top down, and then the label itself."""
    if is_automatic(label):
        return [label]
    parts = label.split(":")
    first = 2 if parts[0].casefold() in KINDS and len(parts) > 1 else 1
    return [":".join(parts[:depth]) for depth in range(first, len(parts) + 1)]


def _matrix(values: dict[tuple[int, int], int], shape: tuple[int, int]) -> csr_array:
    places = np.array(list(values), np.int32).reshape(-1, 2)
    return csr_array((np.array(list(values.values()), np.int32), tuple(places.T)), shape)


def _at(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Read single entries of a sparse matrix. For no entries at all, SciPy would return a sparse array."""
    return matrix[rows, columns] if len(rows) else np.empty(0, matrix.dtype)
