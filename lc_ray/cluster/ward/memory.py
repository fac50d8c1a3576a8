"""What a job needs, and what the machine has left."""

import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from lc_ray.cluster.ward.blocks import block_size
from lc_ray.cluster.ward.inputs import resolve_device
from lc_ray.errors import InputError

# Candidate lists, one search's results, the tree and the arrays with one entry a cluster.
_BYTES_PER_ROW = 1024


def memory_needed(n: int, d: int, device: str | torch.device | None = None, itemsize: int = 4) -> int:
    """Peak bytes on `device` to cluster n vectors of d values of `itemsize` bytes, the vectors included."""
    n, d = int(n), int(d)
    target = resolve_device(None) if device is None else torch.device(device)
    vectors = n * d * itemsize
    search_copy = n * (d + -d % 64) * 2
    offsets = (n // 2 + 1) * d * 8  # at most n / 2 clusters have two members or more
    temporaries = (128 if target.type == "cuda" else 512) * min(block_size(target), n * max(n, d))
    axes = 48 * d * d if target.type == "cpu" and n >= 32 * d else 0
    return vectors + search_copy + offsets + n * _BYTES_PER_ROW + temporaries + axes


def check_fits(
    n: int, d: int, device: str | torch.device | None = None, itemsize: int = 4, *, loaded: bool = False
) -> None:
    """Raise InputError unless the job fits. `loaded` says that the vectors are on the device already."""
    target = resolve_device(device)
    needed = memory_needed(n, d, target, itemsize) - (int(n) * int(d) * itemsize if loaded else 0)
    free, where = min(_headroom(target))
    if needed <= free:
        return
    ways = ["cluster fewer vectors (--sample, --max-occurrences)", "use --method kmeans"]
    if itemsize > 2:
        ways.append("store the vectors as float16")
    ways.append("use --device cpu or a larger GPU" if target.type == "cuda" else "give it more memory")
    raise InputError(
        f"Ward on {n:,} vectors of width {d:,} needs about {_readable(needed)}"
        f"{' beyond the vectors' if loaded else ''}, but {_readable(max(free, 0))} is free {where}. "
        f"Ways out: {'; '.join(ways)}."
    )


def _headroom(device: torch.device) -> Iterator[tuple[int, str]]:
    """Free bytes under each limit that applies, with the limit's name."""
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
    """Free bytes in the process's control group and in each one above it, for cgroup v1 and v2."""
    try:
        entries = [line.split(":", 2) for line in membership.read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in entries:
        if not controllers:
            root, limit, usage, prefix = mount, "memory.max", "memory.current", ""
        elif "memory" in controllers.split(","):
            root, limit, usage, prefix = (
                mount / "memory",
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
                "total_",
            )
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
