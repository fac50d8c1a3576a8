"""Where a tensor lives, and how many bytes the device holds.

The marks are attributes of a tensor's storage, so that every view shares them and they end with the storage.
"""

import threading
from contextlib import contextmanager

import torch

_BLOCK = 512  # torch's CUDA allocator rounds each request up to this


class Memory:
    """The card's bytes: its `size`, those `allocated` now, and their `peak`."""

    def __init__(self, size):
        self.size = size
        self.allocated = 0
        self.peak = 0
        # The garbage collector may free a tensor in a thread that already holds the lock.
        self._lock = threading.RLock()

    def claim(self, tensor):
        """Put a tensor's storage on the device, or note its new size."""
        storage = storage_of(tensor)
        if storage is None:
            return
        allocation = allocation_of(tensor) or Allocation(self)
        allocation.resize(-(-storage.nbytes() // _BLOCK) * _BLOCK)
        storage.simulated_allocation = allocation

    def add(self, change):
        with self._lock:
            free = self.size - self.allocated
            if change > max(free, 0):
                raise torch.OutOfMemoryError(
                    f"CUDA out of memory. Tried to allocate {change:,} bytes, and {free:,} of {self.size:,} are free."
                )
            self.allocated += change
            self.peak = max(self.peak, self.allocated)

    def reset_peak(self):
        with self._lock:
            self.peak = self.allocated


class Allocation:
    """One storage's share of the card, which is given back when the storage is freed."""

    def __init__(self, memory):
        self._memory = memory
        self._bytes = 0
        self.last_write = None

    def resize(self, size):
        self._memory.add(size - self._bytes)
        self._bytes = size

    def __del__(self):
        self.resize(0)


def storage_of(tensor):
    """Return a tensor's storage, or None for a sparse or oneDNN tensor, which has none."""
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def allocation_of(tensor):
    return getattr(storage_of(tensor), "simulated_allocation", None)


def on_device(tensor):
    return allocation_of(tensor) is not None


def is_pinned(tensor):
    return getattr(storage_of(tensor), "simulated_pinned", False)


def pin(tensor):
    storage_of(tensor).simulated_pinned = True
    return tensor


def tensors_in(value):
    """List the tensors in a value, looking inside lists, tuples and dicts."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        return tensors_in(list(value.values()))
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


@contextmanager
def unobserved():
    """Let the simulator's own work use torch without being checked or counted."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield
