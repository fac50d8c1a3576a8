"""The dictionaries that stand side by side: the run's concepts, k-means, and two random controls of the same size."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from lc_ray.cluster.checks import prepare
from lc_ray.cluster.kmeans import kmeans_up_to
from lc_ray.cluster.methods import cluster
from lc_ray.cluster.normalize import normalized
from lc_ray.cluster.tree import cut, distinct_points
from lc_ray.devices import clustering_device
from lc_ray.engine.base import Advance
from lc_ray.run.context import Context
from lc_ray.run.geometry import Geometry, geometry
from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored
from lc_ray.scoring.dictionaries import Dictionary, Prototypes
from lc_ray.scoring.occurrences import Occurrences
from lc_ray.scoring.wording import CONCEPTS, KMEANS, RANDOM_DIRECTIONS, RANDOM_OCCURRENCES

# A control's score is the mean over so many draws.
DRAWS = 3
# The tree is also cut at these multiples of K, to suggest one.
_MULTIPLES_OF_K = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_KMEANS_ITERATIONS = 50
_KMEANS_OCCURRENCES_A_CLUSTER = 256
# When a run is clustered again without some sentences, at most so many of its occurrences are.
MOST_RECLUSTERED = 100_000


class Entry(NamedTuple):
    """Names one dictionary: a method, and which of its draws it is."""

    method: str
    draw: int = 0


class Cut(NamedTuple):
    """Names the dictionary of the tree's cut into `k` concepts."""

    k: int


@dataclass(frozen=True)
class Clustered:
    """Some of a run's occurrences by their ascending token `ids`, the concept of each, and any tree over them."""

    ids: np.ndarray
    assignment: np.ndarray
    tree: np.ndarray | None

    @property
    def k(self) -> int:
        """The number of concepts."""
        return int(self.assignment.max()) + 1


class Methods:
    """Makes the dictionaries of one layer of a run."""

    def __init__(self, context: Context, stored: Stored, layer: int) -> None:
        self._context = context
        self._stored = stored
        self._layer = layer
        self._seed = context.settings.seed
        self._occurrences = Occurrences.of(stored, layer)
        self._normalize = stored.normalize(layer)

    def of_run(self, k: int | None) -> Clustered:
        """Give the run's own clustering, at its own K or at another."""
        run = Run(self._stored)
        assignment = run.concepts(self._layer, k)
        tree = run.tree(self._layer) if self._stored.has_tree(self._layer) else None
        return Clustered(np.arange(len(assignment)), assignment, tree)

    def clustered_again(self, ids: np.ndarray, k: int) -> Clustered:
        """Cluster some of the occurrences by the run's method, into `k` concepts if there are enough."""
        ids = self._sample(ids, MOST_RECLUSTERED, "The new clustering")
        job = partial(_cluster, self._occurrences, self._normalize, self._stored.settings.method, k, self._seed)
        with self._context.reporter.task("Clustering again", len(ids) - 1, "merges") as advance:
            (clustered,) = self._context.engine.map_on_devices(job, [ids], advance)
        return clustered

    def side_by_side(self, clustered: Clustered) -> dict[Entry, Dictionary]:
        """Make the concepts' dictionary, and those of k-means and the controls from the same occurrences."""
        concepts = self._of_groups(clustered.ids, clustered.assignment)
        dictionaries: dict[Entry, Dictionary] = {Entry(CONCEPTS): concepts, Entry(KMEANS): self._kmeans(clustered)}
        for draw, random in enumerate(np.random.default_rng(self._seed).spawn(DRAWS)):
            chosen = np.sort(random.choice(clustered.ids, clustered.k, replace=False))
            dictionaries[Entry(RANDOM_OCCURRENCES, draw)] = self._of_vectors(self._occurrences.take(chosen))
            dictionaries[Entry(RANDOM_DIRECTIONS, draw)] = self._of_vectors(self._random_like(concepts, random))
        return dictionaries

    def cuts(self, clustered: Clustered) -> dict[Cut, Dictionary]:
        """Make a dictionary for each of several values of K around the present one. Without a tree there are none."""
        if clustered.tree is None:
            return {}
        most = distinct_points(clustered.tree)
        sizes = sorted({min(max(round(clustered.k * multiple), 2), most) for multiple in _MULTIPLES_OF_K})
        return {Cut(k): self._of_groups(clustered.ids, cut(clustered.tree, k)) for k in sizes}

    def _kmeans(self, clustered: Clustered) -> Prototypes:
        ids = self._sample(clustered.ids, _KMEANS_OCCURRENCES_A_CLUSTER * clustered.k, "k-means")
        job = partial(_kmeans, self._occurrences, self._normalize, clustered.k, self._seed)
        with self._context.reporter.task("Fitting k-means", len(ids), "occurrences") as advance:
            (labels,) = self._context.engine.map_on_devices(job, [ids], advance)
        return self._of_groups(ids, labels)

    def _sample(self, ids: np.ndarray, most: int, user: str) -> np.ndarray:
        if len(ids) <= most:
            return ids
        self._context.note(f"{user} uses a random {most:,} of the {len(ids):,} occurrences.")
        return np.sort(np.random.default_rng(self._seed).choice(ids, most, replace=False))

    def _of_groups(self, ids: np.ndarray, groups: np.ndarray) -> Prototypes:
        """Make a prototype of each group's mean."""
        means = self._occurrences.means(ids, groups)
        return self._of_vectors(means, self._occurrences.means(ids, groups, "l2") if self._normalize == "l2" else None)

    def _of_vectors(self, vectors: np.ndarray, means_of_unit_vectors: np.ndarray | None = None) -> Prototypes:
        """Make prototypes of some vectors, and find them in the space that the run clustered."""
        own = geometry(self._stored, self._layer)
        centroids = normalized(vectors, "l2") if own.unit else vectors / own.scale
        if means_of_unit_vectors is not None:
            centroids = means_of_unit_vectors
        return Prototypes(vectors, self._occurrences.space, Geometry(centroids, own.scale, own.unit))

    def _random_like(self, concepts: Prototypes, random: np.random.Generator) -> np.ndarray:
        """Draw a vector for each concept that is as far from the layer's mean, in a random direction."""
        space = concepts.space
        lengths = np.linalg.norm((concepts.vectors - space.mean) / space.deviation, axis=1, keepdims=True)
        directions = normalized(random.standard_normal(concepts.vectors.shape), "l2")
        return space.mean + directions * lengths * space.deviation


def _kmeans(
    occurrences: Occurrences, normalize: str, k: int, seed: int, ids: np.ndarray, device: str, advance: Advance
) -> np.ndarray:
    """Give each of some occurrences its cluster by k-means, in the space that the run clustered."""
    vectors = normalized(occurrences.take(ids), normalize)
    on_device, backend = prepare(vectors, "kmeans", "auto", clustering_device(device))
    labels = kmeans_up_to(on_device, k, backend, seed, max_iter=_KMEANS_ITERATIONS).labels
    advance(len(ids))
    return labels


def _cluster(
    occurrences: Occurrences,
    normalize: str,
    method: str,
    k: int,
    seed: int,
    ids: np.ndarray,
    device: str,
    advance: Advance,
) -> Clustered:
    vectors = normalized(occurrences.take(ids), normalize)
    found = cluster(
        vectors, min(k, len(ids)), method=method, device=clustering_device(device), seed=seed, progress=advance
    )
    return Clustered(ids, found.labels, found.tree)
