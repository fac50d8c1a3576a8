"""One Ward tree over all the engine's workers, each of which reads and holds only its share of the vectors."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Protocol

import numpy as np

from lc_ray.cluster.normalize import Moments
from lc_ray.engine.base import Advance, Engine, Team
from lc_ray.errors import InputError
from lc_ray.run.records import Result, Slot
from lc_ray.run.tables import tree_table
from lc_ray.store.folder import Folder

if TYPE_CHECKING:
    from lc_ray.cluster.ward.spread import Block, Group

CHECKPOINT_SECONDS = 10.0


class Rows(Protocol):
    """Vectors that a worker can read a range of."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of vectors, and their width."""

    @property
    def dtype(self) -> str:
        """The name of their float type."""

    def read(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Yield the rows start..stop-1, in consecutive arrays of any length."""


@dataclass(frozen=True)
class StoredRows:
    """The `Rows` of one layer of a run."""

    folder: Folder
    vectors: Result
    shape: tuple[int, int]
    dtype: str

    def read(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Yield the rows start..stop-1, a stored part at a time."""
        for part in self.vectors.covering(start, stop):
            yield self.folder.get_vectors(part.file)[max(start - part.start, 0) : stop - part.start]


@dataclass(frozen=True)
class SpreadTree:
    """A tree to build over all the workers.

    Attributes:
        slot: Where it is published.
        rows: The vectors.
        normalize: How they are rescaled first.
        sample: The ascending numbers of the rows to cluster, or None for all.
        first_words: Marks the rows of sentences' first words, if the result should say where the variance lies.
    """

    slot: Slot
    rows: Rows
    normalize: str
    sample: np.ndarray | None = None
    first_words: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of what is clustered."""
        return self.rows.shape if self.sample is None else (len(self.sample), self.rows.shape[1])

    def build(self, engine: Engine, advance: Advance) -> Result:
        """Build and publish the tree, going on from its checkpoint if it has one. Progress is counted in merges."""
        merges_left = self.shape[0] - 1

        def count(merges: int) -> None:
            # Workers that start again make some merges a second time.
            nonlocal merges_left
            merges = min(merges, merges_left)
            merges_left -= merges
            advance(merges)

        engine.train(partial(build_share, self, engine.memories, CHECKPOINT_SECONDS), count, everyone=True)
        advance(merges_left)
        result = self.slot.finished()
        if result is None:
            raise InputError(
                f"The workers' tree is missing from {self.slot.folder.shown(self.slot.path)}. "
                "Every node must see the same folder."
            )
        return result


def build_share(tree: SpreadTree, memories: int, checkpoint_seconds: float, team: Team, advance: Advance) -> None:
    """Do one worker's part. The first worker publishes the tree. `memories` is the engine's."""
    import torch

    from lc_ray.cluster.ward import check_fits
    from lc_ray.cluster.ward.spread import Group, spread_ward
    from lc_ray.discovery.ward_checkpoints import StoredCheckpoints

    group = Group(team.rank, team.size, torch.device(team.device))
    dtype = getattr(torch, tree.rows.dtype if tree.normalize == "none" else "float32")
    check_fits(*tree.shape, group.device, dtype.itemsize, workers=min(team.size, memories))
    reader = _ShareReader(tree, group)
    checkpoints = StoredCheckpoints(tree.slot, checkpoint_seconds)
    linkage = spread_ward(group, tree.shape, dtype, reader.blocks(), advance if team.rank == 0 else None, checkpoints)
    info = {} if tree.first_words is None else reader.total(reader.moments).concentration()
    if linkage is not None:
        tree.slot.publish(tables={"tree": tree_table(linkage)}, info=info)
        checkpoints.remove()


class _ShareReader:
    """Reads one worker's range of the vectors, and rescales them to the bits that one device would give.

    Attributes:
        moments: Those of each block that has been read, as it is clustered.
    """

    def __init__(self, tree: SpreadTree, group: "Group") -> None:
        from lc_ray.cluster.normalize_on_device import block_rows

        self._tree = tree
        self._group = group
        self._device = str(group.device)
        self.moments: list[Moments] = []
        n, width = tree.rows.shape
        self._length = block_rows(self._device, width)
        # A sum depends on how its terms are grouped. To standardize, the workers keep to one device's blocks.
        unit = self._length if tree.normalize == "standardize" else 1
        units = math.ceil(n / unit)
        self._start = min(n, units * group.rank // group.size * unit)
        self._stop = min(n, units * (group.rank + 1) // group.size * unit)

    def blocks(self) -> Iterator["Block"]:
        """Yield the vectors as they are to be clustered."""
        from lc_ray.cluster.normalize_on_device import moments_on, normalized_on
        from lc_ray.cluster.ward.spread import Block

        tree = self._tree
        stored_moments = None
        if tree.normalize == "standardize":
            stored_moments = self.total([moments_on(self._device, x, np.zeros(len(x), bool)) for _, x in self._read()])
        for start, stored in self._read():
            x = normalized_on(self._device, stored, tree.normalize, stored_moments)
            if tree.first_words is not None:
                self.moments.append(moments_on(self._device, x, tree.first_words[start : start + len(x)]))
            if tree.sample is None:
                yield Block(start, x)
            else:
                first, stop = np.searchsorted(tree.sample, [start, start + len(x)])
                yield Block(int(first), x[tree.sample[first:stop] - start])

    def total(self, moments: list[Moments]) -> Moments:
        """Add up every worker's moments, in the order of their rows."""
        import torch

        width = self._tree.shape[1]
        counts = np.array([block.count for block in moments], np.int64).reshape(-1, 2)
        sums = np.array([block.sums for block in moments]).reshape(-1, 2, width)
        squares = np.array([block.squares for block in moments]).reshape(-1, 2, width)
        columns = self._group.gather(*(torch.from_numpy(array).to(self._device) for array in (counts, sums, squares)))
        return reduce(operator.add, map(Moments, *(column.cpu().numpy() for column in columns)))

    def _read(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield this worker's rows in blocks of one length, each with the number of its first row."""
        start = self._start
        waiting: list[np.ndarray] = []
        for rows in self._tree.rows.read(self._start, self._stop) if self._start < self._stop else ():
            while len(rows):
                length = min(self._length, self._stop - start)
                lacking = length - sum(map(len, waiting))
                waiting.append(rows[:lacking])
                rows = rows[lacking:]
                if len(waiting[-1]) == lacking:
                    yield start, np.concatenate(waiting)
                    start += length
                    waiting = []
        if start < self._stop:
            raise InputError(f"The vectors end at row {start:,}. Their file has changed since the work began.")
