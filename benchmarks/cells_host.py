"""`python -m benchmarks.cells_host`: what the host does for an approximate tree, which a GPU would not speed up."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import torch

from lc_ray.cluster.ward import cells
from lc_ray.cluster.ward.cells import audit, levels, region
from lc_ray.cluster.ward.cells.points import Points
from lc_ray.discovery.shelf import StoredShelf
from lc_ray.store.folder import Folder
from lc_ray.terminal import show_table

_VECTORS = 400_000
_STORED = (100_000, 768)


def bookkeeping() -> dict[str, float]:
    """Time a tree of vectors so narrow that, but for the cells' exact trees, nearly all the work is lists of merges."""
    seconds: dict[str, float] = defaultdict(float)

    def timed(name: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            began = time.process_time()
            outcome = work(*arguments, **keywords)
            seconds[name] += time.process_time() - began
            return outcome

        return call

    x = np.random.default_rng(0).standard_normal((_VECTORS, 2), np.float32)
    region.ward(x[:2000])  # compiles the kernels
    with (
        mock.patch.object(region, "ward", timed("cells", region.ward)),
        mock.patch.object(audit, "lowest_heights", timed("audit", audit.lowest_heights)),
        mock.patch.object(audit, "probes_of", timed("audit", audit.probes_of)),
        mock.patch.object(levels, "_linkage", timed("driver", levels._linkage)),
    ):
        timed("all", cells.approximate_in_memory)(x, None, torch.device("cpu"))
    # The audit's scan is the device's work, and its probes are as many for any number of vectors.
    lists = seconds["all"] - seconds["cells"] - seconds["audit"] - seconds["driver"]
    return {
        "Workers' lists, all levels: µs a vector": lists / len(x),
        "The driver's tree: µs a vector": seconds["driver"] / len(x),
    }


def storing() -> dict[str, float]:
    """Time sorting a block's points into a file, and reading them as a region. The file stays in the system's cache."""
    n = _STORED[0]
    points = Points(np.ones(_STORED, np.float16), np.arange(n), np.ones(n), np.ones(n, np.int64))
    parts = np.split(np.random.default_rng(0).permutation(n), 50)
    with tempfile.TemporaryDirectory() as directory:
        shelf = StoredShelf(Folder(directory), "shelf")
        began = time.process_time()
        shelf.put("block", [points.take(part)._asdict() for part in parts])
        written = time.process_time()
        Points.joined([shelf.get(["block"], number)[0] for number in range(len(parts))])
        read = time.process_time()
    thousands = points.x.nbytes / 1000
    return {"Writing: µs a kB": (written - began) / thousands, "Reading: µs a kB": (read - written) / thousands}


def main() -> None:
    """Print the processor time of each part, on one thread."""
    torch.set_num_threads(1)
    trials = [storing() for _ in range(5)]
    seconds = bookkeeping() | {name: float(np.median([trial[name] for trial in trials])) for name in trials[0]}
    show_table(["", "CPU time"], [[name, f"{each * 1e6:.2f}"] for name, each in seconds.items()])


if __name__ == "__main__":
    main()
