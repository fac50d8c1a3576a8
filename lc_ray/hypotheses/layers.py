"""What `find` reads of a run: its words, and each layer's nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.corpus.letter_case import all_lowered
from lc_ray.hypotheses.hierarchy import Hierarchy, equal_shares
from lc_ray.run import tables
from lc_ray.run.geometry import geometry
from lc_ray.run.names import name_of_group
from lc_ray.run.shuffling import WordTypes
from lc_ray.run.stored import Stored

# These are the kinds of tree that are searched.
OF_OCCURRENCES = "occurrences"
OF_CENTROIDS = "centroids"
NO_TREE = "none"


@dataclass(frozen=True)
class Vocabulary:
    """The different words of some occurrences.

    Attributes:
        spellings: The words.
        word: Each occurrence's place in `spellings`.
    """

    spellings: list[str]
    word: np.ndarray

    @classmethod
    def of(cls, spellings: pa.Array, spelling: np.ndarray, case_of: str | None) -> "Vocabulary":
        """Take the occurrences' spellings. If `case_of` names a language, words that differ only in case are one."""
        encoded = (all_lowered(spellings, case_of) if case_of else spellings).dictionary_encode()
        return cls(encoded.dictionary.to_pylist(), encoded.indices.to_numpy()[spelling])

    def shares_inside(self, inside: np.ndarray, among: np.ndarray) -> list[tuple[int, int, int]]:
        """List each word of the occurrences `among`, in order of appearance, with its count `inside` and its total."""
        words, first, totals = np.unique(self.word[among], return_index=True, return_counts=True)
        counts = np.bincount(self.word[among & inside], minlength=len(self.spellings))[words]
        order = np.argsort(first)
        return list(zip(words[order].tolist(), counts[order].tolist(), totals[order].tolist(), strict=True))


class Layer:
    """One layer's nodes. Without a tree of its own, it gets Ward's tree of its concepts' centroids if it has vectors.

    Attributes:
        number: The layer's number.
        kind: Which tree it has: `OF_OCCURRENCES`, `OF_CENTROIDS` or `NO_TREE`.
        concepts: The concept of each of the run's occurrences.
        hierarchy: Its nodes. Equal vectors are never divided, and no concept is unless `divides_concepts`.
        places: The place of each of the run's occurrences.
        word_share: Each node's share of the run's words. A word is divided among its occurrences.
    """

    def __init__(
        self, stored: Stored, number: int, types: WordTypes, vocabulary: Vocabulary, divides_concepts: bool
    ) -> None:
        self._stored = stored
        self._types = types
        self.number = number
        self.concepts = tables.read_concepts(stored.folder, stored[f"concepts/{number}"].tables["concepts"])
        sizes = np.bincount(self.concepts)
        if stored.has_tree(number):
            self.kind = OF_OCCURRENCES
            self._tree = tables.read_tree(stored.folder, stored[f"clusters/{number}"].tables["tree"])
            self.hierarchy = Hierarchy.of_tree(
                self._tree, distinct_points(self._tree) if divides_concepts else len(sizes)
            )
        elif stored.find(f"vectors/{number}") and sizes.all():
            from lc_ray.cluster.ward import ward

            self.kind = OF_CENTROIDS
            tree = ward(geometry(stored, number).centroids, weights=sizes, device="cpu")
            self.hierarchy = Hierarchy.of_tree(tree, len(sizes))
        else:
            self.kind = NO_TREE
            self.hierarchy = Hierarchy.flat(len(sizes))
        leaves = self.hierarchy.place
        self.places = leaves if self.kind == OF_OCCURRENCES else leaves[self.concepts]
        weights = equal_shares(vocabulary.word)
        self.word_share = self.hierarchy.totals(self.places, weights / weights.sum())

    def places_of(self, concepts: np.ndarray) -> np.ndarray:
        """Give the places of some concepts, which must not be divided. The concept -1 has the place -1."""
        place = np.full(int(self.concepts.max()) + 2, -1)
        place[self.concepts] = self.places
        return place[concepts]

    def name(self, node: int) -> str:
        """Name a node as a concept with its occurrences would be named."""
        inside = self.hierarchy.holds(node, self.places)
        words, counts = np.unique(self._types.of_occurrence[inside], return_counts=True)
        of_corpus = self._stored.table("occurrences", "vocabulary")
        return name_of_group(self._types.spellings.take(words), counts, of_corpus)

    def address(self, node: int) -> dict[str, Any]:
        """Give a node's number, the lowest `k` at which it is a `concept`, and the run's `concepts`."""
        inside = self.hierarchy.holds(node, self.places)
        sizes = np.bincount(self.concepts[inside])
        concepts = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
        if self.kind != OF_OCCURRENCES:
            return {"concepts": concepts}
        parent = int(np.flatnonzero((self._tree[:, :2] == node).any(1))[0])
        k = len(inside) - parent
        return {"node": node, "k": k, "concept": int(cut(self._tree, k)[inside.argmax()]), "concepts": concepts}
