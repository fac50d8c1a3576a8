"""Making a pass over the data on all workers at once, and adding up what they find."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lc_ray.bcn.classifier.passes import Passes, Space


@dataclass(frozen=True)
class _Order:
    """The leader's request to call a method of `Passes`. Its tensors are on the CPU."""

    method: str
    arguments: list[object]


class Crew:
    """One worker's link to the others.

    Worker 0, the leader, decides everything and calls `total`. The others wait in `follow`, and only take part in the
    passes. So workers whose arithmetic rounds differently can't drift apart.
    """

    def __init__(self, passes: Passes, size: int) -> None:
        self._passes = passes
        self._has_followers = size > 1
        self.device = passes.device

    def total(self, method: Callable[..., list[Tensor]], *arguments: object) -> list[Tensor]:
        """Call a method of `Passes` on every worker, and return its results summed over the workers."""
        if self._has_followers:
            on_cpu = [_to_device(argument, "cpu") for argument in arguments]
            self._broadcast(_Order(method.__name__, on_cpu))
        return self._take_part(method.__name__, arguments)

    def dismiss(self) -> None:
        """Tell the followers that there will be no more passes."""
        if self._has_followers:
            self._broadcast(None)

    def follow(self) -> None:
        """Take part in each pass that the leader orders, until it dismisses the crew."""
        while True:
            order = self._broadcast(None)
            if order is None:
                return
            arguments = [_to_device(argument, self.device) for argument in order.arguments]
            self._take_part(order.method, arguments)

    def _broadcast(self, order: _Order | None) -> _Order | None:
        """Return the leader's order on every worker. What a follower passes in is ignored."""
        message = [order]
        torch.distributed.broadcast_object_list(message, 0, device=self.device)
        return message[0]

    def _take_part(self, method: str, arguments: Sequence[object]) -> list[Tensor]:
        """Make a pass over this worker's shards, and add the other workers' sums to the result."""
        sums: list[Tensor] = getattr(self._passes, method)(*arguments)
        if self._has_followers:
            for tensor in sums:
                torch.distributed.all_reduce(tensor)
        return sums


def _to_device(value: object, device: str | torch.device) -> object:
    """Move a tensor or a `Space` to a device, and return any other value as it is."""
    if isinstance(value, Space):
        return Space(value.mean.to(device), value.scale.to(device))
    if isinstance(value, Tensor):
        return value.to(device)
    return value
