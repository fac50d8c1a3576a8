"""Reading and changing a layer's vectors inside a whole model, and running only the layers above it.

Where a model computes `hidden_states[L]` is found by watching it read a small batch, so no architecture is listed here.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

from lc_ray.encode.architectures import encoder_of
from lc_ray.encode.hooks import BlockPoint, Edit, HookPoint, find_blocks, points_in_blocks
from lc_ray.encode.layers import HighestLayerSeenError, Inputs
from lc_ray.encode.places import Site, lacking_site
from lc_ray.encode.whole import WholeModel
from lc_ray.errors import InputError


class _Call(NamedTuple):
    """A hook point, and which of its module's calls in one pass is meant, from 0. ALBERT calls one for every layer."""

    point: HookPoint
    number: int


class Intervention:
    """Reads and replaces one layer's states in a whole model: its residual stream, or the vectors of a `site`.

    Attributes:
        skips_layers_below: Whether `resume` runs only the layers above. If not, it runs them all, to the same result.
    """

    def __init__(self, model: WholeModel, layer: int, site: Site | None) -> None:
        """Find the layer in the model. Raises InputError if its states can't be replaced."""
        self._model = model
        self._layer = layer
        self._blocks = list(find_blocks(encoder_of(model.module), model.spec.depth) or [])
        # A block gives its states alone, or first in a tuple of this length.
        self._tuple_lengths: dict[torch.nn.Module, int | None] = {}
        self._site = site
        self.skips_layers_below = False
        if site:
            points = points_in_blocks(encoder_of(model.module), model.spec.depth, site)
            if layer not in points:
                raise lacking_site(site.name, layer, list(points))
            self._point: HookPoint | BlockPoint = points[layer]
            self._call = 0
            return
        with torch.inference_mode():
            output = model.run(model.probe, output_hidden_states=True)
            state = output.hidden_states[layer]
            self._point, self._call = self._find_call(state)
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

    def states(self, inputs: Inputs) -> torch.Tensor:
        """Run the model only up to the layer, and return the layer's states."""
        states = []

        def keep(state: torch.Tensor) -> torch.Tensor:
            states.append(state)
            raise HighestLayerSeenError

        with self.editing(keep), suppress(HighestLayerSeenError):
            self._model.run(inputs)
        return states[0]

    def resume(self, inputs: Inputs, state: torch.Tensor) -> torch.Tensor:
        """Compute the logits that the model gives if the layer's states for `inputs` are `state`."""
        return self._logits_from(inputs, state, self._blocks[: self._layer] if self.skips_layers_below else [])

    def through_head(self, vectors: torch.Tensor) -> torch.Tensor:
        """Compute a language model's logits for each vector, as if the layers above left it unchanged."""
        if self._site:
            if self._site.width != self._model.spec.width:
                raise InputError(f"The vectors of --site {self._site.name} are not as wide as those the head reads.")
            return Intervention(self._model, self._model.spec.depth, None).through_head(vectors)
        if not self._blocks and self._layer < self._model.spec.depth:
            raise InputError(f"The layers of {self._model.spec.name} can't be left out. Use its last layer.")
        inputs = {name: values[:1].repeat(len(vectors), 1) for name, values in self._model.probe.items()}
        state = vectors[:, None].repeat(1, inputs["input_ids"].shape[1], 1)
        return self._logits_from(inputs, state, self._blocks)[:, 0]

    @contextmanager
    def editing(self, edit: Edit) -> Iterator[None]:
        """Apply `edit` to the layer's states in every pass that the model makes inside this block.

        The states that it takes and gives are (windows, length, width), on the model's first device.
        """
        calls = 0
        windows = 0

        def begin_pass(_: Any, __: Any, inputs: dict[str, Any]) -> None:
            nonlocal calls, windows
            calls = 0
            windows = len(inputs["input_ids"])

        def apply(state: torch.Tensor) -> torch.Tensor:
            nonlocal calls
            calls += 1
            if calls != self._call + 1:
                return state
            by_piece = state.reshape(windows, -1, state.shape[-1]).to(self._model.device)
            return edit(by_piece).to(state.device, state.dtype).reshape(state.shape)

        with (
            self._model.module.register_forward_pre_hook(begin_pass, with_kwargs=True),
            self._point.attach(apply),
        ):
            yield

    def _logits_from(self, inputs: Inputs, state: torch.Tensor, skipped: Sequence[torch.nn.Module]) -> torch.Tensor:
        with self.editing(lambda _: state), ExitStack() as restoring:
            for block in skipped:
                restoring.enter_context(_passing_on(block, self._tuple_lengths[block]))
            return self._model.logits(inputs)

    def _find_call(self, expected: torch.Tensor) -> _Call:
        """Find where the probe's pass holds `expected`: between two blocks if it can, or else where it is made."""
        found: list[_Call] = []
        calls: Counter[HookPoint] = Counter()

        def compare(point: HookPoint, state: torch.Tensor) -> torch.Tensor:
            for length_first in (False, True):
                if state.ndim == 3 and _close(state.transpose(0, 1) if length_first else state, expected):
                    found.append(_Call(replace(point, length_first=length_first), calls[point]))
            calls[point] += 1
            return state

        def note_form(block: torch.nn.Module, _: Any, output: Any) -> None:
            self._tuple_lengths[block] = None if isinstance(output, torch.Tensor) else len(output)

        points = [HookPoint(module, is_input=False) for module in encoder_of(self._model.module).modules()]
        points += [HookPoint(block, is_input=True) for block in self._blocks]
        with ExitStack() as hooks:
            for point in points:
                hooks.enter_context(point.attach(partial(compare, point)))
            for block in self._blocks:
                hooks.enter_context(block.register_forward_hook(note_form))
            self._model.run(self._model.probe)

        is_last = self._layer == self._model.spec.depth
        beside = self._blocks[-1:] if is_last else self._blocks[self._layer : self._layer + 1]
        between_blocks = [one for one in found if one.point.module in beside and one.point.is_input != is_last]
        for call in between_blocks + [one for one in found if not one.point.is_input]:
            return call
        raise InputError(f"Layer {self._layer} of {self._model.spec.name} can't be changed from outside. Try another.")

    def _skipping_gives(self, state: torch.Tensor, expected: torch.Tensor) -> bool:
        """Tell whether the probe keeps its logits without the layers below. T5's first block feeds all the others."""
        try:
            return _close(self._logits_from(self._model.probe, state, self._blocks[: self._layer]), expected)
        except (TypeError, AttributeError, IndexError, KeyError, ValueError, RuntimeError):
            return False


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
    return a.shape == b.shape and torch.allclose(a.float(), b.to(a.device).float(), rtol=1e-4, atol=1e-6)
