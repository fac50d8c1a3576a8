"""Reading a tensor inside each block, such as what its MLP adds, in place of the residual stream."""

import difflib
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from lc_ray.encode.additions import roles_in_blocks
from lc_ray.encode.hooks import blocks_of, by_piece, points_in_blocks
from lc_ray.encode.layers import HighestLayerSeenError, Inputs, Layers, Receiver, without_caches
from lc_ray.encode.places import ATTENTION, INPUT, MLP, OUTPUT, Place, Site, lacking_site
from lc_ray.errors import InputError


class SiteLayers(Layers):
    """Runs a model, and hands over a site's vectors in each wanted layer. Layer L is made by block L - 1."""

    def __init__(self, model: Any, depth: int, site: Site) -> None:
        self._model = model
        self.depth = depth
        self.stops_early = True
        self._call = threading.local()
        self._options = without_caches(model)
        self._module = site.module
        for layer, point in points_in_blocks(model, depth, site).items():
            point.attach(partial(self._on_output, layer))

    def run(self, inputs: Inputs, layers: Sequence[int], receive: Receiver) -> None:
        """Call `receive` with the site's vectors in each of these layers. Several threads may do so at once."""
        self._call.shape = tuple(inputs["input_ids"].shape)
        self._call.waiting = set(layers)
        self._call.receive = receive
        with torch.inference_mode(), suppress(HighestLayerSeenError):
            self._model(**inputs, **self._options)
        if self._call.waiting:
            raise InputError(
                f"Layer {min(self._call.waiting)} doesn't run {self._module}, or that gives no vector for each piece. "
                "Leave the layer out of --layers, or give another --site."
            )

    def _on_output(self, layer: int, state: torch.Tensor) -> torch.Tensor:
        if layer in getattr(self._call, "waiting", ()):
            windows, length = self._call.shape
            self._call.receive(layer, by_piece(state, windows, length, self._module))
            self._call.waiting.remove(layer)
            if not self._call.waiting:
                raise HighestLayerSeenError
        return state


def block_number(name: str) -> int | None:
    """Read the block's number out of a module's full name, such as the 5 of `layers.5.mlp`."""
    found = re.search(r"(?:^|\.)(?:layers?|h|blocks?)\.(\d+)(?:\.|$)", name)
    return int(found[1]) if found else None


def within_block(name: str) -> str:
    """Take the block's own name off a module's full name, which leaves the `mlp` of `layers.5.mlp`."""
    return re.split(rf"\.{block_number(name)}(?:\.|$)", name, maxsplit=1)[1]


def find_role(model: Any, loaded: int, depth: int, probe: Inputs, name: str, layer: int) -> Site:
    """Find one of `places.ROLES` in every block.

    Args:
        model: The model, perhaps without its higher blocks. Those are then taken to be like the last one.
        loaded: How many blocks it has.
        depth: How many blocks the whole model has.
        probe: A small batch.
        name: The role.
        layer: A layer that must have the role. A block whose vectors for it have another length counts as lacking it.

    Raises:
        InputError: The layer has no such place, or what its block adds can't be accounted for.
    """
    blocks = blocks_of(model, loaded)
    roles = roles_in_blocks(model, blocks, probe)
    roles += roles[-1:] * (depth - loaded)
    if MLP not in roles[layer - 1]:
        modules = ", ".join(path for path, _ in blocks[min(layer, loaded) - 1].named_children())
        raise InputError(
            f"--site {name} can't be found in layer {layer}: no two of its block's modules, as {ATTENTION} and {MLP}, "
            f"add up to what the block does. Give --site residual, or a module by its name, as in NAME{OUTPUT}. "
            f"The block has {modules:.300}."
        )
    if name not in roles[layer - 1]:
        raise lacking_site(name, layer, [number for number, found in enumerate(roles, 1) if name in found])
    place, width = roles[layer - 1][name]
    places = [found[name].place if name in found and found[name].width == width else None for found in roles]
    return Site(name, place.module, width, places=tuple(places))


def find_module(model: Any, loaded: int, depth: int, probe: Inputs, name: str, layer: int) -> Site:
    """Find the module that --site names in one layer of a model. The arguments are those of `find_role`.

    Raises:
        InputError: The block has no such module, or the module gives no vector for each piece.
    """
    modules = [path for path, _ in blocks_of(model, loaded)[layer - 1].named_modules()]
    is_full_name = block_number(name) is not None
    path = within_block(name) if is_full_name else name
    is_input = path not in modules and path.endswith(INPUT)
    if path not in modules:
        path = path.removesuffix(INPUT if is_input else OUTPUT)
    if path not in modules:
        listed = difflib.get_close_matches(name, modules[1:], n=12, cutoff=0)
        raise InputError(f"--site is {name!r:.80}, and a block has no such module. It has {', '.join(sorted(listed))}.")
    places = (Place(path, is_input=True),) * depth if is_input else ()
    site = Site(name, path, 0, layer if is_full_name else None, places)
    state = SiteLayers(model, loaded, site).collect(probe, [layer])[layer]
    return replace(site, width=state.shape[-1])
