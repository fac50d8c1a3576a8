"""One layer in the explorer: its concepts, its tree, and where they lie."""

import threading
from functools import lru_cache

import numpy as np
import pyarrow as pa

from lc_ray.discovery.report import explanations
from lc_ray.errors import InputError
from lc_ray.explorer.groups import Groups
from lc_ray.explorer.index import Index
from lc_ray.explorer.tree import Tree
from lc_ray.labels.answers import Answer
from lc_ray.run.clusterings import current_clustering
from lc_ray.run.geometry import Geometry, concept_map, geometry
from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored

MOST_K = 20_000  # to try; `lc-ray run -k` has no such limit


class Layer:
    """One layer of the run, ready for the explorer's questions.

    Attributes:
        concepts: The concepts at the run's K.
        tree: None if the layer was clustered by a method that gives none.
    """

    def __init__(self, stored: Stored, index: Index, number: int, alignment: pa.Table, unions: pa.Table) -> None:
        run = Run(stored)
        self._stored = stored
        self._index = index
        self.number = number
        self.clustering = current_clustering(stored, number)
        self.concepts = Groups(index, run.concepts(number))
        self.concepts.tags = dict(explanations(alignment, number, "tag"))
        self.concepts.unions = dict(explanations(unions, number, "tags"))
        if stored.find(f"stability/{number}"):
            self.concepts.stability = stored.table(f"stability/{number}", "stability")["stability"].to_pylist()
        self.tree = Tree(run.tree(number)) if stored.has_tree(number) else None
        self._nodes = self.tree.cut(self.concepts.k)[1] if self.tree else None
        self._geometry = geometry(stored, number) if stored.find(f"vectors/{number}") else None
        self.has_vectors = self._geometry is not None
        self._cached_cut = lru_cache(2)(self._cut)
        self._places: np.ndarray | None = None
        self._mapping = threading.Lock()

    @property
    def geometry(self) -> Geometry:
        """Where the concepts lie. For a layer without vectors this raises MissingPartError, with the remedy."""
        return self._geometry or geometry(self._stored, self.number)

    @property
    def most_k(self) -> int | None:
        """The largest K that the reader may try, or None if the layer has no tree."""
        return min(self.tree.distinct, max(MOST_K, self.concepts.k)) if self.tree else None

    def is_subject_of(self, answer: Answer) -> bool:
        """Tell whether an answer is about this layer's concepts as they are now."""
        return (answer.layer, answer.clustering) == (self.number, self.clustering.id)

    def at(self, k: int | None) -> tuple[Groups, np.ndarray | None]:
        """Return the concepts at some K, by default the run's, and each one's node in the tree."""
        if k is None or k == self.concepts.k:
            return self.concepts, self._nodes
        if not 1 <= k <= (self.most_k or 0):
            limit = f"can be cut into 1 to {self.most_k:,} concepts" if self.tree else "has no tree to cut again"
            raise InputError(f"Layer {self.number} {limit}.")
        return self._cached_cut(k)

    def places(self) -> np.ndarray:
        """Return each concept's place on the map. The first call may take seconds."""
        with self._mapping:
            if self._places is None:
                self._places = concept_map(self._stored, self.number, self.geometry.centroids)
            return self._places

    def _cut(self, k: int) -> tuple[Groups, np.ndarray]:
        assert self.tree is not None
        labels, nodes = self.tree.cut(k)
        return Groups(self._index, labels), nodes
