"""Ward on the GPU: its trees against SciPy's and the CPU's, its time, and its real peak of memory."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.cluster import hierarchy

from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.machine import timed
from lc_ray.cluster.ward import check_fits, memory_needed, ward
from lc_ray.cluster.ward.inputs import to_device
from lc_ray.cluster.ward.kernels import PORTABLE, fastest_kernels
from lc_ray.cluster.ward.linkage import build_tree
from lc_ray.errors import InputError

Row = dict[str, Any]
_TOLERANCE = 1e-9
_AUDITED_VECTORS = 256
_BLOCK = 32_768
# The largest size at which the plain torch path is timed too.
_MOST_IN_PLAIN_TORCH = 250_000
# A job shorter than this is timed three times, and its median is given.
_REPEAT_UNDER_SECONDS = 2


def check(inputs: Inputs) -> Iterator[Row]:
    """Demand SciPy's tree on inputs that defeat a search in low precision, and the CPU's bits on word vectors."""
    for name, x in _hard_inputs(30 if inputs.quick else 2000).items():
        tree = _tree_by_kernels(x, inputs.device)
        expected = hierarchy.linkage(x.astype(np.float64), "ward")
        error = float(np.abs(tree[:, 2] / expected[:, 2] - 1).max())
        if not np.array_equal(tree[:, :2], expected[:, :2]) or not error <= _TOLERANCE:
            raise AssertionError(f"On {name}, the GPU's tree is not SciPy's.")
        yield {"check": f"SciPy's tree on {name}", "worst error of a height": error, "allowed": _TOLERANCE}

    x = inputs.some_vectors(40 if inputs.quick else 20_000)
    if not np.array_equal(_tree_by_kernels(x, inputs.device), _tree_by_plain_torch(x, "cpu")):
        raise AssertionError(f"On {len(x):,} vectors, the GPU's tree differs from the CPU's.")
    yield {"check": "the CPU's tree, bit for bit", "vectors": len(x)}


def measure(inputs: Inputs) -> Iterator[Row]:
    """Time each size from vectors in RAM to the tree in RAM, and audit the tree."""
    for size in [60] if inputs.quick else inputs.sizes:
        try:
            sample = inputs.some_vectors(1)
            check_fits(size, sample.shape[1], inputs.device, sample.itemsize)
        except InputError as error:
            yield {"what": "lc-ray", "vectors": size, "not run": str(error)}
            continue
        x = inputs.some_vectors(size)
        tree, row = _time_ward(x, inputs.device)
        yield row | {"worst error in the audit": _audit(x, tree, inputs.device)}
        if len(x) <= _MOST_IN_PLAIN_TORCH:
            plain_tree, seconds = timed(partial(_tree_by_plain_torch, x, inputs.device), inputs.device)
            if not np.array_equal(plain_tree, tree):
                raise AssertionError(f"On {len(x):,} vectors, the kernels' tree differs from plain torch's.")
            yield {"what": "the same tree without Triton", "vectors": len(x), "seconds": round(seconds, 3)}


def _hard_inputs(n: int) -> dict[str, np.ndarray]:
    """Make inputs in which no two costs tie, so that there is one right tree."""
    random = np.random.default_rng(0)

    def normal(rows: int) -> np.ndarray:
        return random.standard_normal((rows, 50))

    return {
        "two tight groups": normal(n) * 1e-3 + normal(2).repeat(n // 2, 0),
        "one far row": np.concatenate([normal(n - 1), normal(1) * 1e6]),
        "near copies": normal(n // 10).repeat(10, 0) + normal(n) * 1e-6,
        "values beyond float32's squares": normal(n) * 1e19,
    }


def _tree_by_kernels(x: np.ndarray, device: str) -> np.ndarray:
    """Build the tree with the Triton kernels, however few the vectors."""
    vectors = to_device(x, torch.device(device))
    with torch.inference_mode(), torch.cuda.device_of(vectors):
        kernels = fastest_kernels(vectors)
        if kernels is PORTABLE:
            raise AssertionError("The Triton kernels don't run here, so Ward would use plain torch.")
        return build_tree(vectors, kernels)


def _tree_by_plain_torch(x: np.ndarray, device: str) -> np.ndarray:
    with torch.inference_mode():
        return build_tree(to_device(x, torch.device(device)), PORTABLE)


def _time_ward(x: np.ndarray, device: str) -> tuple[np.ndarray, Row]:
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(device)
    held_before = torch.cuda.memory_allocated(device)
    rounds: list[int] = []
    tree, seconds = timed(partial(ward, x, device=device, progress=rounds.append), device)
    times = [seconds]
    if seconds < _REPEAT_UNDER_SECONDS:
        times += [timed(partial(ward, x, device=device), device)[1] for _ in range(2)]

    peak = torch.cuda.max_memory_allocated(device) - held_before
    estimate = memory_needed(len(x), x.shape[1], device, x.itemsize)
    if peak > estimate:
        raise AssertionError(f"On {len(x):,} vectors Ward took {peak:,} bytes, above its estimate of {estimate:,}.")
    return tree, {
        "what": "lc-ray",
        "vectors": len(x),
        "width": x.shape[1],
        "seconds": round(float(np.median(times)), 3),
        "calls": len(times),
        "rounds": len(rounds),
        "peak, GiB": round(peak / 2**30, 2),
        "estimate, GiB": round(estimate / 2**30, 2),
    }


def _audit(x: np.ndarray, tree: np.ndarray, device: str) -> float:
    """Test a tree that is too large for SciPy by two facts in float64, and return the worst relative error.

    The merges' costs add up to the vectors' squared error. And when a vector first merges, no vector that is
    still alone is nearer to it than the merge's height. That is tested for a sample, against all the vectors.
    """
    n = len(x)
    children = tree[:, :2].astype(np.int64)
    merges, sides = np.nonzero(children < n)
    first_height = np.empty(n)
    first_height[children[merges, sides]] = tree[merges, 2]
    heights = torch.from_numpy(first_height).to(device)
    audited = np.random.default_rng(0).permutation(n)[:_AUDITED_VECTORS]
    audited_rows = torch.from_numpy(audited).to(device)
    points = torch.from_numpy(x[audited]).to(device).double()
    own_heights = heights[audited_rows][:, None]
    origin = points.mean(0)

    total = torch.zeros_like(origin)
    squares = 0.0
    worst = 0.0
    for start in range(0, n, _BLOCK):
        block = torch.from_numpy(x[start : start + _BLOCK]).to(device).double()
        total += (block - origin).sum(0)
        squares += float((block - origin).square().sum())
        rows = torch.arange(start, start + len(block), device=device)
        rivals = (heights[rows] >= own_heights) & (rows != audited_rows[:, None]) & (own_heights > 0)
        # A product finds each vector's nearest rival, and their difference measures it without cancelling.
        nearest = torch.cdist(points, block).masked_fill_(~rivals, torch.inf).argmin(1)
        shortfall = 1 - (points - block[nearest]).norm(dim=1) / own_heights[:, 0]
        worst = max(worst, float(torch.where(rivals.any(1), shortfall, 0).max()))
    squared_error = squares - float(total.square().sum()) / n
    worst = max(worst, abs(float(np.square(tree[:, 2]).sum()) / 2 / squared_error - 1))
    if not worst <= _TOLERANCE:
        raise AssertionError(f"The tree of {n:,} vectors fails its audit by a relative {worst:.2g}.")
    return worst
