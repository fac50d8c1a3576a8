"""Copies between the host and the device. On a CUDA GPU they run on streams of their own, beside the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch


@dataclass(frozen=True)
class Packed:
    """Integer arrays laid end to end on the host, so that one copy takes them all to the device."""

    values: torch.Tensor
    shapes: dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Queued:
    """Tensors on the device, which may still be computing their values."""

    tensors: tuple[torch.Tensor, ...]
    computed: torch.cuda.Event | None = None


class Transfers:
    """Plain copies, for a CPU or an Apple GPU."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def pack(self, arrays: Mapping[str, np.ndarray]) -> Packed:
        """Make integer arrays ready for `upload`. Any thread may call this."""
        size = sum(array.size for array in arrays.values())
        values = self._host_tensor((size,), torch.int64)
        np.concatenate([array.reshape(-1) for array in arrays.values()], out=values.numpy())
        return Packed(values, {name: array.shape for name, array in arrays.items()})

    def upload(self, packed: Packed) -> dict[str, torch.Tensor]:
        """Copy packed arrays to the device, for the work that this thread launches next."""
        sizes = [math.prod(shape) for shape in packed.shapes.values()]
        parts = self._to_device(packed.values).split(sizes)
        return {name: part.view(shape) for (name, shape), part in zip(packed.shapes.items(), parts, strict=True)}

    def queue(self, *tensors: torch.Tensor) -> Queued:
        """Mark tensors as complete once the work that this thread has launched so far is done."""
        return Queued(tensors)

    def download(self, queued: Queued) -> list[np.ndarray]:
        """Wait for queued tensors, and return them as arrays on the host. Any thread may call this."""
        return [tensor.cpu().numpy() for tensor in queued.tensors]

    def _host_tensor(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype)

    def _to_device(self, values: torch.Tensor) -> torch.Tensor:
        return values.to(self.device)


class CudaTransfers(Transfers):
    """Copies through page-locked memory. Only `download` waits, and it holds up no other thread's work."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        # A download waits in its stream until the shard is computed, so uploads need another stream.
        self._uploads = torch.cuda.Stream(device)
        self._downloads = torch.cuda.Stream(device)

    def queue(self, *tensors: torch.Tensor) -> Queued:
        """Record an event after this thread's work so far, for `download` to wait for."""
        computed = torch.cuda.Event()
        computed.record(torch.cuda.current_stream(self.device))
        return Queued(tensors, computed)

    def download(self, queued: Queued) -> list[np.ndarray]:
        """Copy queued tensors to the host on the stream for downloads, and sleep until they have arrived."""
        assert queued.computed is not None
        copies = [self._host_tensor(tensor.shape, tensor.dtype) for tensor in queued.tensors]
        # A blocking event puts the waiting thread to sleep. An ordinary one would spin on a core.
        copied = torch.cuda.Event(blocking=True)
        with torch.cuda.stream(self._downloads):
            self._downloads.wait_event(queued.computed)
            for copy, tensor in zip(copies, queued.tensors, strict=True):
                copy.copy_(tensor, non_blocking=True)
                tensor.record_stream(self._downloads)
            copied.record(self._downloads)
        copied.synchronize()
        return [copy.numpy() for copy in copies]

    def _host_tensor(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, pin_memory=True)

    def _to_device(self, values: torch.Tensor) -> torch.Tensor:
        computing = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self._uploads):
            uploaded = values.to(self.device, non_blocking=True)
        computing.wait_stream(self._uploads)
        # Without this, a later upload could take the memory while the model has yet to read it.
        uploaded.record_stream(computing)
        return uploaded


def transfers_for(device: torch.device) -> Transfers:
    """Choose the kind of copies that suits a device."""
    return CudaTransfers(device) if device.type == "cuda" else Transfers(device)
