"""Which device to compute on, and how long it has had work. torch is imported only when the answer needs it."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lc_ray.errors import InputError


class BusyClock:
    """Adds up the time in which a device has work. Work that overlaps counts once, and no device is asked."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._under_way = 0
        self._since = 0.0
        self._seconds = 0.0

    @contextmanager
    def working(self) -> Iterator[None]:
        """Count the block as a time in which the device has work. On a GPU it must end with the wait for results."""
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def seconds(self) -> float:
        """Return the time so far, with that of the work under way."""
        return self._count(0)

    def _count(self, change: int) -> float:
        with self._lock:
            now = time.monotonic()
            if self._under_way:
                self._seconds += now - self._since
            self._since = now
            self._under_way += change
            return self._seconds


# A process holds one worker, so one clock serves it.
BUSY = BusyClock()


def known_device(device: str) -> str:
    """Return a value of --device unchanged, or raise ValueError if it has the wrong form."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise ValueError("give auto, cpu, cuda, cuda:N or mps")
    return device


def gpu_count() -> int:
    """Count the CUDA GPUs that torch sees."""
    import torch

    return torch.cuda.device_count()


def local_device(device: str) -> str:
    """Return the torch device on this machine that a value of --device means. Raise InputError if there is none."""
    if device == "auto":
        return "cuda" if gpu_count() else "cpu"
    if device.startswith("cuda") and int(device.partition(":")[2] or 0) >= gpu_count():
        raise InputError(f"--device is {device}, and torch sees {gpu_count()} GPUs here. Try --device cpu.")
    if device == "mps":
        import torch

        if not torch.backends.mps.is_available():
            raise InputError("--device is mps, and torch sees no Apple GPU here. Try --device cpu.")
    return device


def has_bfloat16(device: str) -> bool:
    """Tell whether a GPU of this machine computes in bfloat16 itself, as NVIDIA's do from the A100 on."""
    import torch

    if device == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    with torch.cuda.device(device):
        return torch.cuda.is_bf16_supported(including_emulation=False)


def clustering_device(device: str) -> str:
    """Return the device that clusters. Apple's GPUs have no float64, which clustering needs, so the CPU does."""
    return "cpu" if device == "mps" else device
