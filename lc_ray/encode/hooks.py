"""`HookPoint`: a tensor in a model's forward pass, which can be read or changed there.

Extraction reads at hook points, and `explain`, `ablate` and `steer` read and edit at the same ones.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from lc_ray.encode.places import Place, Site
from lc_ray.errors import InputError

# This takes a tensor, and returns the one that the model goes on with.
Edit = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class HookPoint:
    """The first input of a module, or its first output.

    Attributes:
        module: The module that takes or gives the tensor.
        is_input: Whether the tensor is the module's input.
        length_first: Whether the model holds it as (length, windows, width), as XLNet does.
    """

    module: torch.nn.Module
    is_input: bool
    length_first: bool = False

    def attach(self, edit: Edit) -> RemovableHandle:
        """Pass the tensor through `edit`, with its windows first, whenever the module is called.

        The result ends this when it is removed, or as a context manager.
        """

        def change(state: Any) -> Any:
            if not isinstance(state, torch.Tensor):
                return state
            return edit(state.transpose(0, 1)).transpose(0, 1) if self.length_first else edit(state)

        def on_input(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
            if args:
                return (change(args[0]), *args[1:]), kwargs
            if "hidden_states" in kwargs:
                return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}
            return args, kwargs

        def on_output(_: Any, __: Any, output: Any) -> Any:
            if type(output) in (tuple, list) and output:
                return type(output)([change(output[0]), *output[1:]])
            return change(output)

        if self.is_input:
            return self.module.register_forward_pre_hook(on_input, with_kwargs=True)
        return self.module.register_forward_hook(on_output)


@dataclass(frozen=True)
class BlockPoint:
    """A `Place` in a loaded block. `point` is its tensor before any scale, and without the stream."""

    block: torch.nn.Module
    point: HookPoint
    place: Place

    def attach(self, edit: Edit) -> ExitStack:
        """Pass the place's vectors through `edit` whenever the block is called, until the result is closed."""
        entered = threading.local()
        scale = self.place.scale

        def keep_stream(state: torch.Tensor) -> torch.Tensor:
            entered.stream = state
            return state

        def change(state: torch.Tensor) -> torch.Tensor:
            if scale == 1 and not self.place.with_stream:
                edited = edit(state)
                # Falcon adds to this tensor in place, which must not change one that the caller gave.
                return state if edited is state else edited.clone()
            stream = vars(entered).pop("stream").reshape(state.shape) if self.place.with_stream else 0
            vectors = stream + state * scale
            edited = edit(vectors)
            return state if edited is vectors else (edited - stream) / scale

        hooks = ExitStack()
        if self.place.with_stream:
            hooks.enter_context(HookPoint(self.block, is_input=True).attach(keep_stream))
        hooks.enter_context(self.point.attach(change))
        return hooks


def find_blocks(model: Any, depth: int) -> torch.nn.ModuleList | None:
    """Find a model's stack of blocks: of its lists of `depth` modules, the one with the most parameters."""
    lists = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList) and len(module) == depth]
    return max(lists, key=_parameter_count, default=None)


def _parameter_count(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def blocks_of(model: Any, depth: int) -> torch.nn.ModuleList:
    """Find a model's stack of blocks, for a --site inside them. Raises InputError if it has none."""
    blocks = find_blocks(model, depth)
    if blocks is None:
        raise InputError("This model has no list of blocks to look inside. Give --site residual.")
    return blocks


def points_in_blocks(model: Any, depth: int, site: Site) -> dict[int, BlockPoint]:
    """Find a site in each block that has it, by layer. Layer L is made by block L - 1."""
    points = {}
    for layer, block in enumerate(blocks_of(model, depth), 1):
        place = site.place_in(layer)
        module = dict(block.named_modules(remove_duplicate=False)).get(place.module) if place else None
        if place and module is not None:
            points[layer] = BlockPoint(block, HookPoint(module, place.is_input), place)
    return points


def by_piece(state: torch.Tensor, windows: int, length: int, module: str) -> torch.Tensor:
    """Give a module's output the shape (windows, length, width). A mixture of experts may lay its pieces end to end."""
    if state.shape[:-1] not in ((windows, length), (windows * length,)):
        raise InputError(f"{module} doesn't give one vector for each piece. Give another --site.")
    return state.reshape(windows, length, -1)
