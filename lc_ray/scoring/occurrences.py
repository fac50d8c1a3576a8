"""A layer's stored vectors, read a part at a time: their moments, chosen rows, and the means of groups of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from lc_ray.cluster.normalize import Moments, normalized
from lc_ray.run.records import Result
from lc_ray.run.stored import Stored
from lc_ray.stages.shards import places
from lc_ray.store.folder import Folder


@dataclass(frozen=True)
class Space:
    """The mean and the standard deviation of each dimension of a layer. No deviation is 0."""

    mean: np.ndarray
    deviation: np.ndarray


@dataclass(frozen=True)
class Occurrences:
    """The vectors of a run's occurrences in one layer. This can be sent to a worker."""

    folder: Folder
    tokens: Result
    vectors: Result

    @classmethod
    def of(cls, stored: Stored, layer: int) -> "Occurrences":
        """Find a layer's vectors. Raises MissingPartError if the run has none."""
        return cls(stored.folder, stored["occurrences"], stored.vectors(layer))

    @cached_property
    def space(self) -> Space:
        """The layer's mean and spread. Sentences' first words don't count, since a decoder's vectors there are huge."""
        is_first = places(self.folder, self.tokens).position == 0
        is_counted = ~is_first if (~is_first).any() else is_first
        of_parts = [
            Moments.of(block, np.zeros(len(block), bool)) for _, block in self._blocks(np.flatnonzero(is_counted))
        ]
        moments = sum(of_parts[1:], of_parts[0])
        deviation = np.sqrt(np.where(moments.variance > 0, moments.variance, 1))
        return Space(moments.mean.astype(np.float32), deviation.astype(np.float32))

    def take(self, ids: np.ndarray) -> np.ndarray:
        """Read the vectors of some ascending token ids, in float32."""
        return np.concatenate([block for _, block in self._blocks(ids)])

    def means(self, ids: np.ndarray, groups: np.ndarray, normalize: str = "none") -> np.ndarray:
        """Average the vectors of some ascending token ids by their `groups`, which are numbered from 0.

        With a `normalize` of "l2", each vector is first scaled to length 1.
        """
        sizes = np.bincount(groups)
        sums = None
        for rows, block in self._blocks(ids):
            places_in_block = (groups[rows], np.arange(len(block)))
            membership = csr_array((np.ones(len(block)), places_in_block), (len(sizes), len(block)))
            of_block = membership @ normalized(block, normalize).astype(np.float64)
            sums = of_block if sums is None else sums + of_block
        assert sums is not None
        return (sums / sizes[:, None]).astype(np.float32)

    def _blocks(self, ids: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the vectors of some ascending token ids a part at a time, each with its stretch of `ids`."""
        for part in self.vectors.parts:
            first, stop = np.searchsorted(ids, [part.start, part.stop])
            if first < stop:
                block = self.folder.get_vectors(part.file)[ids[first:stop] - part.start]
                yield slice(first, stop), block.astype(np.float32)
