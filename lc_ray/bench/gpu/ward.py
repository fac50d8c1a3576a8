"""Ward on the GPU: its trees against SciPy's and the CPU's, its time, and its real peak of memory."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.cluster import hierarchy

from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.machine import timed
from lc_ray.cluster.ward import check_fits, memory_needed, ward
from lc_ray.cluster.ward.clusters import Linkage
from lc_ray.cluster.ward.directions import unit_rows
from lc_ray.cluster.ward.inputs import to_device
from lc_ray.cluster.ward.kernels import PORTABLE, fastest_kernels
from lc_ray.cluster.ward.linkage import build_tree
from lc_ray.devices import lack_of_tensor_cores
from lc_ray.errors import InputError

Row = dict[str, Any]
TOLERANCE = 1e-9
_AUDITED_VECTORS = 256
_BLOCK = 32_768
# The largest size at which the plain torch path is timed too.
_MOST_IN_PLAIN_TORCH = 250_000
# A job shorter than this is timed three times, and its median is given.
_REPEAT_UNDER_SECONDS = 2


def check(inputs: Inputs) -> Iterator[Row]:
    """Demand SciPy's tree on inputs that defeat a search in low precision, and the CPU's bits on word vectors."""
    for name, x in _hard_inputs(30 if inputs.quick else 2000).items():
        yield against_scipy(name, tree_by_kernels(x, inputs.device), hierarchy.linkage(x, "ward"))
    yield against_the_cpu(inputs, "ward")


def measure(inputs: Inputs) -> Iterator[Row]:
    """Time each size of up to a million vectors."""
    return time_sizes(inputs, [60] if inputs.quick else inputs.usual_sizes())


def time_sizes(inputs: Inputs, sizes: Sequence[int]) -> Iterator[Row]:
    """Time each size from vectors in RAM to the tree in RAM, and audit the tree."""
    for size in sizes:
        refusal = lack_of_room(inputs, size)
        if refusal:
            yield refusal
            continue
        x = inputs.some_vectors(size)
        tree, row = _time_ward(x, inputs.device)
        yield row | {"worst error in the audit": audit(x, tree, inputs.device)}
        if len(x) <= _MOST_IN_PLAIN_TORCH:
            plain_tree, seconds = timed(partial(tree_by_plain_torch, x, inputs.device), inputs.device)
            if not np.array_equal(plain_tree, tree):
                raise AssertionError(f"On {len(x):,} vectors, the kernels' tree differs from plain torch's.")
            yield {"what": "the same tree without Triton", "vectors": len(x), "seconds": round(seconds, 3)}


def lack_of_room(inputs: Inputs, size: int, itemsize: int | None = None) -> Row | None:
    """Return the row that says so, if an exact tree of `size` vectors won't fit on the GPU."""
    sample = inputs.some_vectors(1)
    try:
        check_fits(size, sample.shape[1], inputs.device, itemsize or sample.itemsize)
    except InputError as error:
        return {"what": "lc-ray", "vectors": size, "not run": str(error)}
    return None


def against_scipy(name: str, tree: np.ndarray, expected: np.ndarray) -> Row:
    """Return a check's row, or raise AssertionError unless a tree has the merges and the heights of SciPy's."""
    error = float(np.abs(tree[:, 2] / expected[:, 2] - 1).max())
    if not np.array_equal(tree[:, :2], expected[:, :2]) or not error <= TOLERANCE:
        raise AssertionError(f"On {name}, the GPU's tree is not SciPy's.")
    return {"check": f"SciPy's tree on {name}", "worst error of a height": error, "allowed": TOLERANCE}


def against_the_cpu(inputs: Inputs, linkage: Linkage) -> Row:
    """Return a check's row, or raise AssertionError unless the GPU's tree of word vectors has the CPU's bits."""
    x = inputs.some_vectors(40 if inputs.quick else 20_000)
    if not np.array_equal(tree_by_kernels(x, inputs.device, linkage), tree_by_plain_torch(x, "cpu", linkage)):
        raise AssertionError(f"On {len(x):,} vectors, the GPU's tree differs from the CPU's.")
    return {"check": "the CPU's tree, bit for bit", "vectors": len(x)}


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


def tree_by_kernels(x: np.ndarray, device: str, linkage: Linkage = "ward") -> np.ndarray:
    """Build the tree with the kernels that a large job gets on this GPU, however few the vectors."""
    vectors = _as_clustered(x, device, linkage)
    with torch.inference_mode(), torch.cuda.device_of(vectors):
        kernels = fastest_kernels(vectors)
        if kernels is PORTABLE and not lack_of_tensor_cores(device):
            raise AssertionError("The Triton kernels don't run here, so Ward would use plain torch.")
        return build_tree(vectors, kernels, linkage=linkage)


def tree_by_plain_torch(x: np.ndarray, device: str, linkage: Linkage = "ward") -> np.ndarray:
    """Build the tree without compiled kernels."""
    with torch.inference_mode():
        return build_tree(_as_clustered(x, device, linkage), PORTABLE, linkage=linkage)


def _as_clustered(x: np.ndarray, device: str, linkage: Linkage) -> torch.Tensor:
    vectors = to_device(x, torch.device(device))
    return unit_rows(vectors) if linkage == "average" else vectors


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


def audit(x: np.ndarray, tree: np.ndarray, device: str) -> float:
    """Test a tree that is too large for SciPy by two facts in float64, and return the worst relative error.

    The merges' costs add up to the vectors' squared error. `first_merges_error` tests the other fact.
    """
    total_cost = float(np.square(tree[:, 2]).sum()) / 2
    total_error = abs(total_cost / squared_error(x, np.zeros(len(x), np.int64), device) - 1)
    return passing_audit(len(x), total_error, first_merges_error(x, tree, device))


def passing_audit(vectors: int, *errors: float) -> float:
    """Return the worst of an audit's errors, or raise AssertionError if it is more than rounding."""
    worst = float(np.max(errors))
    if not worst <= TOLERANCE:
        raise AssertionError(f"The tree of {vectors:,} vectors fails its audit by a relative {worst:.2g}.")
    return worst


def squared_error(x: np.ndarray, labels: np.ndarray, device: str) -> float:
    """Add up the squared distances from the vectors to their clusters' means, in float64."""
    origin = torch.tensor(x[:_AUDITED_VECTORS], device=device).double().mean(0)
    sizes = torch.from_numpy(np.bincount(labels)).to(device)
    sums = torch.zeros(len(sizes), x.shape[1], dtype=torch.float64, device=device)
    squares = 0.0
    for start, block in _blocks(x, device):
        centred = block - origin
        sums.index_add_(0, torch.from_numpy(labels[start : start + len(block)]).to(device), centred)
        squares += float(centred.square().sum())
    return squares - float((sums.square().sum(1) / sizes).sum())


def first_merges_error(x: np.ndarray, tree: np.ndarray, device: str) -> float:
    """Find by what share of a vector's first height another vector that was still alone is nearer to it.

    In an exact tree none is. That is tested for a sample, against all the vectors.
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

    worst = 0.0
    for start, block in _blocks(x, device):
        rows = torch.arange(start, start + len(block), device=device)
        rivals = (heights[rows] >= own_heights) & (rows != audited_rows[:, None]) & (own_heights > 0)
        # A product finds each vector's nearest rival, and their difference measures it without cancelling.
        nearest = torch.cdist(points, block).masked_fill_(~rivals, torch.inf).argmin(1)
        shortfall = 1 - (points - block[nearest]).norm(dim=1) / own_heights[:, 0]
        worst = max(worst, float(torch.where(rivals.any(1), shortfall, 0).max()))
    return worst


def _blocks(x: np.ndarray, device: str) -> Iterator[tuple[int, torch.Tensor]]:
    """Yield the vectors on the device in float64, a block at a time, each with the number of its first row."""
    for start in range(0, len(x), _BLOCK):
        yield start, torch.from_numpy(x[start : start + _BLOCK]).to(device).double()
