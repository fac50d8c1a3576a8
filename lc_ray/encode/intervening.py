"""Changing `hidden_states[L]` inside a whole model, and running only the layers above it.

Where a model computes that state is found by watching it read a small batch, so no architecture is listed here.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from lc_ray.encode.architectures import encoder_of
from lc_ray.encode.layers import Inputs, find_blocks
from lc_ray.encode.whole import WholeModel
from lc_ray.errors import InputError

# An edit takes hidden states of shape (windows, length, width), and returns those that the model goes on with.
Edit = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Site:
    """A tensor in a model's forward pass.

    Attributes:
        module: The module that takes or gives the tensor.
        is_input: Whether the tensor is the module's first input, and not its first output.
        call: Which of the module's calls in one pass, from 0. ALBERT calls one module for every layer.
        length_first: Whether the tensor has the shape (length, windows, width), as in XLNet.
    """

    module: torch.nn.Module
    is_input: bool
    call: int
    length_first: bool


class Intervention:
    """Reads and replaces one layer's hidden states in a whole model.

    Attributes:
        skips_layers_below: Whether `resume` runs only the layers above. If not, it runs them all, to the same result.
    """

    def __init__(self, model: WholeModel, layer: int) -> None:
        """Find the layer in the model. Raises InputError if its states can't be replaced."""
        self._model = model
        self._layer = layer
        self._blocks = list(find_blocks(encoder_of(model.module), model.spec.depth) or [])
        # A block gives its states alone, or first in a tuple of this length.
        self._tuple_lengths: dict[torch.nn.Module, int | None] = {}
        with torch.inference_mode():
            output = model.run(model.probe, output_hidden_states=True)
            state = output.hidden_states[layer]
            self._site = self._find_site(state)
            self.skips_layers_below = bool(self._blocks) and self._skipping_gives(state, output.logits.float())

    def read(self, inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
        """Run the whole model, and return the layer's states and the logits."""
        states = []

        def keep(state: torch.Tensor) -> torch.Tensor:
            states.append(state.clone())
            return state

        with self.editing(keep):
            logits = self._model.logits(inputs)
        return states[0], logits

    def resume(self, inputs: Inputs, state: torch.Tensor) -> torch.Tensor:
        """Compute the logits that the model gives if the layer's states for `inputs` are `state`."""
        return self._logits_from(inputs, state, self._blocks[: self._layer] if self.skips_layers_below else [])

    def through_head(self, vectors: torch.Tensor) -> torch.Tensor:
        """Compute a language model's logits for each vector, as if the layers above left it unchanged."""
        if not self._blocks and self._layer < self._model.spec.depth:
            raise InputError(f"The layers of {self._model.spec.name} can't be left out. Use its last layer.")
        inputs = {name: values[:1].repeat(len(vectors), 1) for name, values in self._model.probe.items()}
        state = vectors[:, None].repeat(1, inputs["input_ids"].shape[1], 1)
        return self._logits_from(inputs, state, self._blocks)[:, 0]

    @contextmanager
    def editing(self, edit: Edit) -> Iterator[None]:
        """Apply `edit` to the layer's states in every pass that the model makes inside this block."""
        site = self._site
        calls: Counter[torch.nn.Module] = Counter()

        def apply(module: torch.nn.Module, state: torch.Tensor) -> torch.Tensor:
            calls[module] += 1
            if calls[module] != site.call + 1:
                return state
            edited = edit(state.transpose(0, 1)).transpose(0, 1) if site.length_first else edit(state)
            return edited.to(state.dtype)

        watch = _watch_input if site.is_input else _watch_output
        with self._model.module.register_forward_pre_hook(lambda *_: calls.clear()), watch(site.module, apply):
            yield

    def _logits_from(self, inputs: Inputs, state: torch.Tensor, skipped: Sequence[torch.nn.Module]) -> torch.Tensor:
        with self.editing(lambda _: state), ExitStack() as restoring:
            for block in skipped:
                restoring.enter_context(_passing_on(block, self._tuple_lengths[block]))
            return self._model.logits(inputs)

    def _find_site(self, expected: torch.Tensor) -> Site:
        """Find where the probe's pass holds `expected`: between two blocks if it can, or else where it is made."""
        found: list[Site] = []
        calls: Counter[tuple[torch.nn.Module, bool]] = Counter()

        def compare(is_input: bool, module: torch.nn.Module, state: torch.Tensor) -> torch.Tensor:
            for length_first in (False, True):
                if state.ndim == 3 and _close(state.transpose(0, 1) if length_first else state, expected):
                    found.append(Site(module, is_input, calls[module, is_input], length_first))
            calls[module, is_input] += 1
            return state

        def note_form(block: torch.nn.Module, _: Any, output: Any) -> None:
            self._tuple_lengths[block] = None if isinstance(output, torch.Tensor) else len(output)

        with ExitStack() as hooks:
            for module in encoder_of(self._model.module).modules():
                hooks.enter_context(_watch_output(module, partial(compare, False)))
            for block in self._blocks:
                hooks.enter_context(_watch_input(block, partial(compare, True)))
                hooks.enter_context(block.register_forward_hook(note_form))
            self._model.run(self._model.probe)

        is_last = self._layer == self._model.spec.depth
        beside = self._blocks[-1:] if is_last else self._blocks[self._layer : self._layer + 1]
        between_blocks = [site for site in found if site.module in beside and site.is_input != is_last]
        for site in between_blocks + [site for site in found if not site.is_input]:
            return site
        raise InputError(f"Layer {self._layer} of {self._model.spec.name} can't be changed from outside. Try another.")

    def _skipping_gives(self, state: torch.Tensor, expected: torch.Tensor) -> bool:
        """Tell whether the probe keeps its logits without the layers below. T5's first block feeds all the others."""
        try:
            return _close(self._logits_from(self._model.probe, state, self._blocks[: self._layer]), expected)
        except (TypeError, AttributeError, IndexError, KeyError, ValueError, RuntimeError):
            return False


_Change = Callable[[torch.nn.Module, torch.Tensor], torch.Tensor]


def _watch_input(module: torch.nn.Module, change: _Change) -> Any:
    """Pass a module's first input through `change`. The result is a context manager that ends this."""

    def hook(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if args:
            return (change(module, args[0]), *args[1:]), kwargs
        return args, kwargs | {"hidden_states": change(module, kwargs["hidden_states"])}

    return module.register_forward_pre_hook(hook, with_kwargs=True)


def _watch_output(module: torch.nn.Module, change: _Change) -> Any:
    """Pass a module's first output through `change`. The result is a context manager that ends this."""

    def hook(_: Any, __: Any, output: Any) -> Any:
        if isinstance(output, torch.Tensor):
            return change(module, output)
        if isinstance(output, tuple) and output and isinstance(output[0], torch.Tensor):
            return (change(module, output[0]), *output[1:])
        return output

    return module.register_forward_hook(hook)


@contextmanager
def _passing_on(block: torch.nn.Module, tuple_length: int | None) -> Iterator[None]:
    """Make a block give back its input unchanged, in the form that its output has."""

    def forward(*args: Any, **kwargs: Any) -> Any:
        state = args[0] if args else kwargs["hidden_states"]
        return state if tuple_length is None else (state, *[None] * (tuple_length - 1))

    # An attribute of the instance hides the method of its class.
    hidden = vars(block).get("forward")
    vars(block)["forward"] = forward
    try:
        yield
    finally:
        del vars(block)["forward"]
        if hidden:
            vars(block)["forward"] = hidden


def _close(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a.float(), b.float(), rtol=1e-4, atol=1e-6)
