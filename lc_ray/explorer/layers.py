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
from lc_ray.run.clusterings import current_clustering
from lc_ray.run.geometry import Geometry, concept_map, geometry
from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored

MOST_K = 20_000  # to try; `lc-ray run -k` has no such limit


class Layer:
    def __init__(self, stored: Stored, index: Index, number: int, alignment: pa.Table, unions: pa.Table) -> None:
        run, self._stored, self._index, self.number = Run(stored), stored, index, number
        self.clustering = current_clustering(stored, number)
        self.own = Groups(index, run.concepts(number))
        self.own.tags = dict(explanations(alignment, number, "tag"))
        self.own.unions = dict(explanations(unions, number, "tags"))
        if stored.find(f"stability/{number}"):
            self.own.stability = stored.table(f"stability/{number}", "stability")["stability"].to_pylist()
        self.tree = Tree(run.tree(number)) if stored.has_tree(number) else None
        self._nodes = self.tree.cut(self.own.k)[1] if self.tree else None
        self._geometry = geometry(stored, number) if stored.find(f"vectors/{number}") else None
        self.has_vectors = self._geometry is not None
        self._other = lru_cache(2)(self._cut)
        self._places: np.ndarray | None = None
        self._mapping = threading.Lock()

    @property
    def geometry(self) -> Geometry:
        """Raises MissingPartError, with the remedy, for a layer that has no vectors."""
        return self._geometry or geometry(self._stored, self.number)

    @property
    def most_k(self) -> int | None:
        return min(self.tree.distinct, max(MOST_K, self.own.k)) if self.tree else None

    def at(self, k: int | None) -> tuple[Groups, np.ndarray | None]:
        """The concepts at some K, by default the run's, and their nodes."""
        if k is None or k == self.own.k:
            return self.own, self._nodes
        if not 1 <= k <= (self.most_k or 0):
            limit = f"can be cut into 1 to {self.most_k:,} concepts" if self.tree else "has no tree to cut again"
            raise InputError(f"Layer {self.number} {limit}.")
        return self._other(k)

    def places(self) -> np.ndarray:
        with self._mapping:
            if self._places is None:
                self._places = concept_map(self._stored, self.number, self.geometry.centroids)
            return self._places

    def _cut(self, k: int) -> tuple[Groups, np.ndarray]:
        assert self.tree is not None
        labels, nodes = self.tree.cut(k)
        return Groups(self._index, labels), nodes
