"""Reading `hidden_states[L]` out of any model without running the layers above L.

The input of block L is hidden state L, before any final norm. That is a convention and not a rule, so each
model is checked against its own full pass on a small batch, and gets the full pass if they differ.
"""

import inspect
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch

Inputs = dict[str, torch.Tensor]
Receiver = Callable[[int, torch.Tensor], None]  # layer, (batch, length, width)


class _HighestLayerSeenError(Exception):
    """Leaves the forward pass."""


class Layers:
    def __init__(self, model: Any, depth: int, probe: Inputs) -> None:
        """`probe` is a batch that is longer than it is tall, so that its two axes can be told apart."""
        self._model, self.depth = model, depth
        self._call = threading.local()
        accepted = inspect.signature(model.forward).parameters
        self._options = {name: False for name in ("use_cache", "use_mems") if name in accepted}
        self._length_first = False  # XLNet's blocks take (length, batch, width)
        self.stops_early = False
        expected = self.collect(probe, range(depth + 1))
        lists = (m for m in model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == depth)
        blocks = max(lists, key=lambda m: sum(p.numel() for p in m.parameters()), default=None)
        if blocks is None:
            return
        for layer, block in enumerate(blocks):
            block.register_forward_pre_hook(partial(self._on_block, layer), with_kwargs=True)
        self.stops_early = True
        for self._length_first in (False, True):
            found = self.collect(probe, range(depth + 1))
            if all(layer in found and _same(found[layer], state) for layer, state in expected.items()):
                return
        self.stops_early = False

    def run(self, inputs: Inputs, layers: Sequence[int], receive: Receiver) -> None:
        """Call `receive` with each of these layers' hidden states. Several threads may do so at once."""
        self._call.layers, self._call.receive = layers, receive
        with torch.inference_mode():
            if not self.stops_early:
                states = self._model(**inputs, **self._options, output_hidden_states=True, return_dict=True)
                for layer in layers:
                    receive(layer, states.hidden_states[layer])
                return
            with suppress(_HighestLayerSeenError):
                output = self._model(**inputs, **self._options, output_hidden_states=False, return_dict=True)
                receive(self.depth, output[0])

    def collect(self, inputs: Inputs, layers: Sequence[int]) -> dict[int, torch.Tensor]:
        states: dict[int, torch.Tensor] = {}
        self.run(inputs, layers, lambda layer, state: states.update({layer: state.clone()}))
        return states

    def _on_block(self, layer: int, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        state = args[0] if args else kwargs.get("hidden_states")
        if self.stops_early and layer in self._call.layers and isinstance(state, torch.Tensor):
            self._call.receive(layer, state.transpose(0, 1) if self._length_first else state)
            if layer == max(self._call.layers):
                raise _HighestLayerSeenError


def _same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)
