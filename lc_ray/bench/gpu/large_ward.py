"""Exact Ward on more than a million vectors. From 2.8 million of width 768, offsets no longer fit in an int32."""

from collections.abc import Iterator

from lc_ray.bench.gpu import ward
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.ward import Row


def check(inputs: Inputs) -> Iterator[Row]:
    """Audit a small tree before minutes go into a large one. This also compiles the kernels, so that isn't timed."""
    x = inputs.some_vectors(40 if inputs.quick else 50_000)
    worst = ward.audit(x, ward.tree_by_kernels(x, inputs.device), inputs.device)
    yield {"check": "an audit in float64", "vectors": len(x), "worst error": worst, "allowed": ward.TOLERANCE}


def measure(inputs: Inputs) -> Iterator[Row]:
    """Time each size that the part `ward` leaves out, and audit its tree against all the vectors."""
    sizes = [80] if inputs.quick else [size for size in inputs.sizes if size not in inputs.usual_sizes()]
    if not sizes:
        yield {"what": "lc-ray", "not run": "No size is above a million."}
    yield from ward.time_sizes(inputs, sizes)
