"""An approximate Ward tree, whose regions are independent tasks that read and write only the folder."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from lc_ray.cluster.normalize import Moments, normalized
from lc_ray.devices import clustering_device
from lc_ray.discovery.shelf import DamagedShelfError, StoredShelf
from lc_ray.discovery.ward_on_workers import Rows
from lc_ray.engine.base import Advance, Engine
from lc_ray.errors import InputError
from lc_ray.run.records import Result, Slot, digest
from lc_ray.run.tables import tree_table

# The vectors' moments are added up in blocks of about so many values.
_MEASURED_AT_ONCE = 2**25
# While one region has the GPU, the others are read or written.
_AT_ONCE_ON_A_GPU = 4


@dataclass(frozen=True)
class _Vectors:
    """Stored rows as they are to be clustered. See `CellTree` for the attributes."""

    rows: Rows
    normalize: str
    sample: np.ndarray | None = None
    moments: Moments | None = None  # of the stored rows, to standardize by

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of what is clustered."""
        return self.rows.shape if self.sample is None else (len(self.sample), self.rows.shape[1])

    def read(self, start: int, stop: int) -> tuple[np.ndarray, None]:
        """Return some of the rows to cluster, which have no weights."""
        chosen = np.arange(start, stop) if self.sample is None else self.sample[start:stop]
        first = int(chosen[0])
        x = np.concatenate(list(self.rows.read(first, int(chosen[-1]) + 1)), dtype=self.rows.dtype)
        if len(x) <= chosen[-1] - first:
            raise InputError(f"The vectors end at row {first + len(x):,}. Their file has changed since the work began.")
        return normalized(x if self.sample is None else x[chosen - first], self.normalize, self.moments), None


@dataclass(frozen=True)
class CellTree:
    """An approximate tree to build. It has the attributes of a `SpreadTree`."""

    slot: Slot
    rows: Rows
    normalize: str
    sample: np.ndarray | None = None
    first_words: np.ndarray | None = None

    def build(self, engine: Engine, advance: Advance) -> Result:
        """Build and publish the tree, going on from the tasks that are done. Progress is counted in merges."""
        from lc_ray.cluster.ward import cells

        cell_size = cell_size_on(engine)
        shelf = StoredShelf(self.slot.folder, f"{self.slot.path}/cells-{cell_size}")
        stored_moments = self._moments(engine, _Vectors(self.rows, "none")) if self.normalize == "standardize" else None
        vectors = _Vectors(self.rows, self.normalize, self.sample, stored_moments)
        try:
            tree, audit = cells.approximate_tree(vectors, shelf, partial(_run, engine), cell_size, advance)
        except DamagedShelfError:
            shelf.drop(sorted(shelf.names()))
            raise
        info: dict[str, Any] = {} if self.first_words is None else self._moments(engine, vectors).concentration()
        info["audit"] = asdict(audit) | {"cell_size": cell_size}
        # Another size of cell gives another tree, and so the later stages other keys.
        content = digest(self.slot.path, cell_size)
        result = self.slot.publish(tables={"tree": tree_table(tree)}, info=info, content=content)
        shelf.drop(sorted(shelf.names()))
        return result

    def _moments(self, engine: Engine, vectors: _Vectors) -> Moments:
        """Add up the moments of all the rows, in blocks that don't depend on the workers."""
        n, width = self.rows.shape
        length = max(1, _MEASURED_AT_ONCE // width)
        first_words = np.zeros(n, bool) if self.first_words is None else self.first_words
        blocks = ((start, first_words[start : start + length]) for start in range(0, n, length))
        return reduce(operator.add, engine.map(partial(_measure, replace(vectors, sample=None)), blocks))


def cell_size_on(engine: Engine) -> int:
    """Give the size of cell that suits an engine's devices."""
    from lc_ray.cluster.ward.cells import CELL_SIZES

    return CELL_SIZES["cuda" if engine.device.startswith("cuda") else "cpu"]


def audit_note(result: Result) -> str | None:
    """Say how far a stored tree is from exact Ward's, if it is approximate."""
    if not result.info.get("audit"):
        return None
    from lc_ray.cluster.ward.cells import Audit

    return str(Audit(**{name: value for name, value in result.info["audit"].items() if name != "cell_size"}))


def _measure(vectors: _Vectors, block: tuple[int, np.ndarray]) -> Moments:
    start, first_words = block
    return Moments.of(vectors.read(start, start + len(first_words))[0], first_words)


def _run(engine: Engine, step: Callable[[int, Any], None], items: Sequence[int]) -> Iterator[int]:
    """Call a step for each item on the engine's devices, and yield how many more are done."""
    length = 1
    if engine.device.startswith("cuda"):
        # Ray ends a GPU's process with its task, and starting another takes longer than an item does.
        length = math.ceil(len(items) / (2 * engine.devices)) if engine.name == "ray" else 4 * _AT_ONCE_ON_A_GPU
    tasks = [items[start : start + length] for start in range(0, len(items), length)]
    return engine.map_on_devices(partial(_do, step), tasks, lambda _: None)


def _do(step: Callable[[int, Any], None], items: Sequence[int], device: str, _: Advance) -> int:
    import torch

    chosen = torch.device(clustering_device(device))
    if len(items) == 1:
        step(items[0], chosen)
        return 1
    with ThreadPoolExecutor(_AT_ONCE_ON_A_GPU) as threads:
        return len(list(threads.map(lambda item: step(item, chosen), items)))
