"""The sizes that cuML can't take, refused before it starts. docs/backends.md gives the source of each."""

import torch

from lc_ray.errors import InputError

# Its single linkage finds a value at `row * width + column`, in a signed 32-bit integer.
_MOST_LINKED_VALUES = 2**31 - 1
# Beside its float32 copy of the vectors, it keeps at least a label, a distance, a norm and a weight for each row.
_BYTES_PER_ROW = 16

_METHOD_NAMES = {"kmeans": "k-means", "single": "single linkage"}
_FEWER = "cluster fewer vectors (--sample, --max-occurrences)"
_INSTEAD = {
    "kmeans": "use --backend torch, which needs no second copy",
    "single": "use --method ward, or --backend sklearn, which runs on one CPU core",
}


def check_limits(method: str, backend: str, shape: tuple[int, int], device: torch.device, to_load: int = 0) -> None:
    """Raise InputError if `backend` is cuML and can't run `method` on vectors of this shape.

    `to_load` is the bytes of lc-ray's own copy of the vectors, if that is not on the device yet.
    """
    if backend != "cuml" or method not in _METHOD_NAMES:
        return
    rows, width = shape
    job = f"cuML's {_METHOD_NAMES[method]} on {rows:,} vectors of width {width:,}"
    remedy = f"--backend auto chooses cuML where it is installed. Ways out: {_INSTEAD[method]}; {_FEWER}."
    if method == "single" and rows * width > _MOST_LINKED_VALUES:
        most = _MOST_LINKED_VALUES // width
        raise InputError(f"{job} would overflow its 32-bit index, which allows {most:,} vectors. {remedy}")
    if device.type != "cuda":
        return
    needed = to_load + rows * (4 * width + _BYTES_PER_ROW)
    free = _free_bytes(device)
    if needed > free:
        raise InputError(
            f"{job} makes a float32 copy of them, and needs at least {needed / 2**20:,.0f} MiB, "
            f"but {free / 2**20:,.0f} MiB is free on {device}. {remedy}"
        )


def _free_bytes(device: torch.device) -> int:
    """Count the card's free memory, with what torch has cached and gives back before cuML starts."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached
