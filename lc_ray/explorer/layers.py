"""One layer in the explorer: its concepts, its tree, and where they lie. Each is read when it is first needed."""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from lc_ray.errors import InputError
from lc_ray.explorer.groups import Groups, Nodes, RunConcepts, TrialConcepts
from lc_ray.explorer.index import Index
from lc_ray.explorer.lazy import lazy_property
from lc_ray.explorer.tree import Stretch, stored_tree
from lc_ray.labels.answers import Answer
from lc_ray.run.clusterings import current_clustering
from lc_ray.run.geometry import Geometry, concept_map, geometry
from lc_ray.run.stored import Stored

MOST_K = 20_000  # to try; `lc-ray run -k` has no such limit
# The map's colours are the top branches of the tree.
_BRANCHES = 8
# Nodes of more occurrences than this are slow to portray, so the largest of them are done ahead of need.
_LARGE_NODE = 25_000
_MOST_LARGE_NODES = 1000


class Layer:
    """One layer of the run, ready for the explorer's questions.

    Attributes:
        huge_pages: The sentences and flows of the largest nodes, as `concept_page` has made them.
    """

    def __init__(self, stored: Stored, index: Index, number: int) -> None:
        self._stored = stored
        self._index = index
        self.number = number
        self.clustering = current_clustering(stored, number)
        self.has_tree = stored.has_tree(number)
        self.has_vectors = f"vectors/{number}" in stored.state.results
        self.huge_pages: dict[Stretch, dict[str, Any]] = {}
        self._trial = lru_cache(2)(lambda k: TrialConcepts(self.nodes, k))

    @lazy_property
    def concepts(self) -> RunConcepts:
        """The concepts at the run's K."""
        return RunConcepts(self._stored, self._index, self.number)

    @lazy_property
    def nodes(self) -> Nodes:
        """The nodes of the tree, for a layer that `has_tree`."""
        tree = stored_tree(self._stored, self.number, self._index.words.of_occurrence)
        return Nodes(self._index, tree, self.concepts)

    @lazy_property
    def geometry(self) -> Geometry:
        """Where the concepts lie. For a layer without vectors this raises MissingPartError, with the remedy."""
        return geometry(self._stored, self.number)

    @lazy_property
    def points(self) -> list[dict[str, Any]]:
        """Each concept's place, size, colour and name on the map. The first time, this may take seconds."""
        places = concept_map(self._stored, self.number, self.geometry.centroids).astype(float).round(4).tolist()
        branches = self._branches()
        points = []
        for concept, (x, y) in enumerate(places):
            about = {"size": int(self.concepts.sizes[concept]), "name": self.concepts.name(concept)}
            points.append({"concept": concept, "x": x, "y": y, "branch": branches[concept], **about})
        return points

    @property
    def most_k(self) -> int | None:
        """The largest K that the reader may try, or None if the layer has no tree. Equal vectors can lower it."""
        return min(self._index.n, max(MOST_K, self.clustering.k)) if self.has_tree else None

    def is_subject_of(self, answer: Answer) -> bool:
        """Tell whether an answer is about this layer's concepts as they are now."""
        return (answer.layer, answer.clustering) == (self.number, self.clustering.id)

    def at(self, k: int | None) -> Groups:
        """Return the concepts at some K, by default the run's."""
        if k is None or k == self.clustering.k:
            return self.concepts
        if self.most_k is None:
            raise InputError(f"Layer {self.number} has no tree to cut again.")
        most = min(self.most_k, self.nodes.tree.distinct)
        if not 1 <= k <= most:
            raise InputError(f"Layer {self.number} can be cut into 1 to {most:,} concepts.")
        return self._trial(k)

    def stretches(self, groups: Groups) -> list[Stretch]:
        """List the node of each of the concepts at some K."""
        return groups.stretches if isinstance(groups, TrialConcepts) else self.nodes.of_concepts

    def large_nodes(self) -> Iterator[Stretch]:
        """Yield the nodes that are slow to portray, from the largest down."""
        tree = self.nodes.tree
        waiting = [(-tree.n, Stretch(0, tree.n))]
        for _ in range(_MOST_LARGE_NODES):
            if not waiting or waiting[0][1].size < _LARGE_NODE:
                return
            _, stretch = heapq.heappop(waiting)
            yield stretch
            for child in tree.children(stretch):
                heapq.heappush(waiting, (-child.size, child))

    def branch_nodes(self) -> list[int]:
        """List the numbers of the nodes that the map's colours stand for. A layer without a tree has none."""
        return list(map(self.nodes.tree.number_of, self._top_branches())) if self.has_tree else []

    def _top_branches(self) -> list[Stretch]:
        return self.nodes.tree.cut(min(_BRANCHES, self.clustering.k))

    def _branches(self) -> list[int]:
        """Give the top branch of the tree that each concept is in."""
        if not self.has_tree:
            return [0] * self.clustering.k
        branches = self._top_branches()
        order = np.argsort([branch.start for branch in branches])
        starts = [branches[branch].start for branch in order]
        return order[np.searchsorted(starts, [node.start for node in self.nodes.of_concepts], "right") - 1].tolist()
