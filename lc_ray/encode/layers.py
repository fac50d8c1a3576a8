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

from lc_ray.encode.hooks import HookPoint, find_blocks

Inputs = dict[str, torch.Tensor]
# The arguments are a layer and its hidden states, of shape (batch, length, width).
Receiver = Callable[[int, torch.Tensor], None]


class HighestLayerSeenError(Exception):
    """Raised inside a forward pass to leave it, once no further layer is wanted."""


class Layers:
    """Runs a model, and hands over the hidden states of the wanted layers as they are computed.

    Attributes:
        depth: The model's highest layer.
        stops_early: Whether a pass can end at the highest wanted layer.
    """

    def __init__(self, model: Any, depth: int, probe: Inputs) -> None:
        """Try the model on `probe`, a batch that is longer than it is tall, so that its two axes can be told apart."""
        self._model = model
        self.depth = depth
        self._call = threading.local()
        self._options = without_caches(model)
        self.stops_early = False
        expected = self.collect(probe, range(depth + 1))
        blocks = find_blocks(model, depth)
        if blocks is None:
            return
        self.stops_early = True
        # XLNet's blocks take (length, batch, width), so both orders are tried.
        for length_first in (False, True):
            points = [HookPoint(block, True, length_first) for block in blocks]
            hooks = [point.attach(partial(self._on_block, layer)) for layer, point in enumerate(points)]
            found = self.collect(probe, range(depth + 1))
            if all(layer in found and _same(found[layer], state) for layer, state in expected.items()):
                return
            for hook in hooks:
                hook.remove()
        self.stops_early = False

    def run(self, inputs: Inputs, layers: Sequence[int], receive: Receiver) -> None:
        """Call `receive` with each of these layers' hidden states. Several threads may do so at once."""
        self._call.layers = layers
        self._call.receive = receive
        with torch.inference_mode():
            if not self.stops_early:
                states = self._model(**inputs, **self._options, output_hidden_states=True, return_dict=True)
                for layer in layers:
                    receive(layer, main_stream(self._model, states.hidden_states[layer]))
                return
            with suppress(HighestLayerSeenError):
                output = self._model(**inputs, **self._options, output_hidden_states=False, return_dict=True)
                receive(self.depth, output[0])

    def collect(self, inputs: Inputs, layers: Sequence[int]) -> dict[int, torch.Tensor]:
        """Run the model, and return a copy of these layers' hidden states, by layer."""
        states: dict[int, torch.Tensor] = {}
        self.run(inputs, layers, lambda layer, state: states.update({layer: state.clone()}))
        return states

    def _on_block(self, layer: int, state: torch.Tensor) -> torch.Tensor:
        """Hand over the input of a block that is about to run, and end the pass at the highest wanted layer."""
        if layer in self._call.layers:
            self._call.receive(layer, state)
            if layer == max(self._call.layers):
                raise HighestLayerSeenError
        return state


def main_stream(model: Any, state: torch.Tensor) -> torch.Tensor:
    """Take the stream that attention and the MLP work on. Gemma 3n stacks others with it, which it only corrects."""
    active = getattr(model.config, "altup_active_idx", None)
    return state[active] if active is not None and state.ndim == 4 else state


def odd_layers(model: Any, depth: int, width: int, probe: Inputs) -> dict[int, str]:
    """Find the layers that lack a vector of the model's width for each piece, and say how each differs.

    OPT-350m, for one, narrows its last layer. Raises ValueError if the model has too few hidden states.
    """
    with torch.inference_mode():
        states = model(**probe, **without_caches(model), output_hidden_states=True, return_dict=True).hidden_states
    if len(states) <= depth:
        raise ValueError(f"it gives {len(states)} hidden states for {depth} layers")
    odd = {}
    for layer, streams in enumerate(states[: depth + 1]):
        state = main_stream(model, streams)
        if state.shape[:-1] != probe["input_ids"].shape:
            odd[layer] = "doesn't have one vector for each piece"
        elif state.shape[-1] != width:
            odd[layer] = f"is {state.shape[-1]:,} wide, and not {width:,} like the model"
    if len(odd) > depth:
        raise ValueError(f"each layer {odd[0]}")
    return odd


def without_caches(model: Any) -> dict[str, bool]:
    """Return the options that stop a model from keeping what only generating text needs."""
    accepted = inspect.signature(model.forward).parameters
    return {name: False for name in ("use_cache", "use_mems") if name in accepted}


def pooled(state: torch.Tensor, pieces: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    """Average a batch's states into a float32 vector for each word, given a `Batch`'s `pooled` and `starts`."""
    # In a model that is spread over several GPUs, a higher layer is on another one.
    flat = state.to(pieces.device).reshape(-1, state.shape[-1]).float()
    return torch.nn.functional.embedding_bag(pieces, flat, starts, mode="mean")


def _same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)
