"""What a job needs, and what the machine has left."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from lc_ray.arguments import checking_kinds
from lc_ray.cluster.ward.blocks import block_size, guest_count
from lc_ray.cluster.ward.inputs import resolve_device
from lc_ray.errors import InputError

# Candidate lists, one search's results, the tree and the arrays with one entry a cluster.
_BYTES_PER_ROW = 1024
# Where a tree is spread over workers, each keeps this much for every row: sizes, neighbours and the merges so far.
_BYTES_KNOWN_TO_ALL = 176
# A guest's vector, offset and coarse row, in float64 values, and the same again in three buffers on the way.
_VALUES_OF_A_GUEST = 8


@checking_kinds
def memory_needed(
    n: int, d: int, device: str | torch.device | None = None, itemsize: int = 4, *, workers: int = 1
) -> int:
    """Estimate from above the memory that Ward takes, the vectors included.

    Args:
        n: The number of vectors.
        d: The number of values in a vector.
        device: "cpu" or "cuda", which need not exist here. By default a GPU if there is one.
        itemsize: The bytes of one value: 2 for float16, 4 for float32 and 8 for float64.
        workers: How many workers share the tree.

    Returns:
        The peak number of bytes on one worker's device.

    Raises:
        RuntimeError: If torch knows no such kind of device.

    Examples:
        >>> from lc_ray.cluster.ward import memory_needed
        >>> round(memory_needed(5_000_000, 768, "cuda", itemsize=2) / 2**30)
        37
    """
    n = int(n)
    d = int(d)
    target = resolve_device(None) if device is None else torch.device(device)
    if workers > 1:
        share = math.ceil(n / workers)
        guests = min(n, guest_count(d, target)) * d * 8 * _VALUES_OF_A_GUEST
        return memory_needed(share, d, target, itemsize) + n * _BYTES_KNOWN_TO_ALL + guests
    vectors = n * d * itemsize
    search_copy = n * (d + -d % 64) * 2
    offsets = (n // 2 + 1) * d * 8  # at most n / 2 clusters have two members or more
    temporaries = (128 if target.type == "cuda" else 512) * min(block_size(target), n * max(n, d))
    axes = 48 * d * d if target.type == "cpu" and n >= 32 * d else 0
    return vectors + search_copy + offsets + n * _BYTES_PER_ROW + temporaries + axes


@checking_kinds
def check_fits(
    n: int,
    d: int,
    device: str | torch.device | None = None,
    itemsize: int = 4,
    *,
    loaded: bool = False,
    workers: int = 1,
) -> None:
    """Check that Ward would fit in the memory that is free on a device now.

    Args:
        n: The number of vectors.
        d: The number of values in a vector.
        device: "cpu", "cuda" or "cuda:N". By default a GPU if there is one.
        itemsize: The bytes of one value: 2 for float16, 4 for float32 and 8 for float64.
        loaded: Whether the vectors are on the device already, and so need no more room.
        workers: How many workers share the tree, each with such a device.

    Raises:
        InputError: If the job won't fit, with the sizes and the ways out, or if there is no such device.

    Examples:
        >>> from lc_ray.cluster.ward import check_fits
        >>> check_fits(1000, 768, "cpu")
    """
    target = resolve_device(device)
    needed = memory_needed(n, d, target, itemsize, workers=workers) - (int(n) * int(d) * itemsize if loaded else 0)
    free, where = free_memory(target)
    if needed <= free:
        return
    ways = [
        "build an approximate Ward tree (--approximate, or exact=False in Python)",
        "cluster fewer vectors (in a run, with --sample or --max-occurrences)",
        "use --method kmeans",
    ]
    if itemsize > 2:
        ways.append("store the vectors as float16")
    ways.append("use --device cpu or a larger GPU" if target.type == "cuda" else "give it more memory")
    ways.append("spread the tree over more machines or GPUs (--engine ray)")
    on_each = f" on each of {workers} workers" if workers > 1 else ""
    raise InputError(
        f"Ward on {n:,} vectors of width {d:,} needs about {_readable(needed)}{on_each}"
        f"{' beyond the vectors' if loaded else ''}, but {_readable(max(free, 0))} is free {where}. "
        f"Ways out: {'; '.join(ways)}."
    )


def free_memory(device: torch.device) -> tuple[int, str]:
    """Return the bytes that are free under the tightest limit, and where, as in "in RAM"."""
    return min(_headroom(device))


def _headroom(device: torch.device) -> Iterator[tuple[int, str]]:
    """Yield the free bytes under each limit that applies, with the limit's name."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        yield torch.cuda.mem_get_info(device)[0] + cached, f"on {device}"
        return
    import psutil  # here, so that a machine without it can still use its GPU

    yield psutil.virtual_memory().available, "in RAM"
    if sys.platform == "linux":
        import resource

        used = psutil.Process().memory_info()
        for kind, taken, name in (
            (resource.RLIMIT_AS, used.vms, "under the address-space limit (ulimit -v)"),
            (resource.RLIMIT_DATA, used.data, "under the data limit (ulimit -d)"),
        ):
            limit = resource.getrlimit(kind)[0]
            if limit != resource.RLIM_INFINITY:
                yield limit - taken, name
        for free in cgroup_headroom(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")):
            yield free, "under the container's memory limit"


def cgroup_headroom(membership: Path, mount: Path) -> Iterator[int]:
    """Yield the free bytes in the process's control group and in each one above it, for cgroup v1 and v2."""
    try:
        entries = [line.split(":", 2) for line in membership.read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in entries:
        if not controllers:
            root = mount
            limit = "memory.max"
            usage = "memory.current"
            prefix = ""
        elif "memory" in controllers.split(","):
            root = mount / "memory"
            limit = "memory.limit_in_bytes"
            usage = "memory.usage_in_bytes"
            prefix = "total_"
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (root / above for above in (group, *group.parents)):
            try:
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            except (OSError, ValueError):  # not mounted here, or the limit is "max"
                continue
            # Cached files count as used, but the kernel gives them up before it kills.
            yield free + sum(int(stats.get(prefix + key, 0)) for key in ("active_file", "inactive_file"))


def _readable(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
