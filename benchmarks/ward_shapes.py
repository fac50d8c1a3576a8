"""`python -m benchmarks.ward_shapes`: exact Ward against fastcluster on small, narrow and tied input, on one core."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import fastcluster
import numpy as np
import torch

import lc_ray
from lc_ray.terminal import show_table

# Beyond this width fastcluster's `linkage_vector` is slower than its `linkage`, and is left out.
_WIDEST_FOR_VECTOR = 16


def inputs() -> Iterator[tuple[str, np.ndarray]]:
    """Yield each kind of input, with its name."""
    random = np.random.default_rng(0)

    def groups(n: int, d: int, members: int, spread: float) -> np.ndarray:
        centres = random.standard_normal((n // members, d))
        return random.permutation(centres.repeat(members, 0)) + spread * random.standard_normal((n, d))

    for n in (2000, 4000, 20_000):
        yield "Normal", random.standard_normal((n, 2))
    yield "Groups of 20", groups(2000, 16, 20, 1)
    yield "Groups of 20", groups(3000, 128, 20, 1)
    yield "Groups of 20", groups(4000, 384, 20, 1)
    yield "Bits, 2% of them set", random.random((4000, 384)) < 0.02
    yield "Near copies, 50 of each", groups(4000, 384, 50, 1e-4)
    yield "Near copies, 1,000 of each", groups(4000, 384, 1000, 1e-4)
    yield "Near copies, 100 of each", groups(4000, 2, 100, 1e-4)
    yield "A chain of growing gaps", np.arange(4000.0)[:, None] ** 2.1


def least_cpu_seconds(work: Callable[[], object]) -> float:
    """Time up to five calls, for about a second in all, and return the least."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def main() -> None:
    """Print the milliseconds of each contender. lc-ray's first call, which may compile, is left out."""
    torch.set_num_threads(1)
    rows = []
    for name, values in inputs():
        x = values.astype(np.float32)
        ours = partial(lc_ray.ward, x, device="cpu")
        ours()
        seconds = [least_cpu_seconds(ours), least_cpu_seconds(partial(fastcluster.linkage, x, "ward")), math.nan]
        if x.shape[1] <= _WIDEST_FOR_VECTOR:
            seconds[2] = least_cpu_seconds(partial(fastcluster.linkage_vector, x, "ward"))
        cells = ["" if math.isnan(each) else f"{each * 1000:,.0f}" for each in seconds]
        rows.append([name, f"{len(x):,} x {x.shape[1]}", *cells])
    show_table(["Milliseconds", "Shape", "lc-ray", "linkage", "linkage_vector"], rows)


if __name__ == "__main__":
    main()
