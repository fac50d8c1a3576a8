"""`HookPoint`: a tensor in a model's forward pass, which can be read or changed there.

Extraction reads at hook points, and `explain`, `ablate` and `steer` read and edit at the same ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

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


def points_in_blocks(model: Any, depth: int, module: str) -> dict[int, HookPoint]:
    """Find the output of a module in each block that has it, by layer. Layer L is made by block L - 1."""
    points = {}
    for layer, block in enumerate(blocks_of(model, depth), 1):
        found = dict(block.named_modules(remove_duplicate=False)).get(module)
        if found is not None:
            points[layer] = HookPoint(found, is_input=False)
    return points


def by_piece(state: torch.Tensor, windows: int, length: int, module: str) -> torch.Tensor:
    """Give a module's output the shape (windows, length, width). A mixture of experts may lay its pieces end to end."""
    if state.shape[:-1] not in ((windows, length), (windows * length,)):
        raise InputError(f"{module} doesn't give one vector for each piece. Give another --site.")
    return state.reshape(windows, length, -1)
