"""Reading the output of a module inside each block, such as its MLP, in place of the residual stream."""

import difflib
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from lc_ray.encode.hooks import blocks_of, by_piece, points_in_blocks
from lc_ray.encode.layers import HighestLayerSeenError, Inputs, Layers, Receiver, without_caches
from lc_ray.encode.reading import Site
from lc_ray.errors import InputError

# The first of these that a block has is what the name stands for. In BERT and its kin, `attention` and `output` go on
# to add the residual stream and to normalise, so their last linear layers are read.
_USUAL_MODULES = {
    "mlp": ("mlp", "feed_forward", "block_sparse_moe", "ffn", "output.dense", "fc2"),
    "attention": ("self_attn", "attn", "self_attention", "attention.output.dense", "attention"),
}


class SiteLayers(Layers):
    """Runs a model, and hands over one module's output in each wanted layer. Layer L is made by block L - 1."""

    def __init__(self, model: Any, depth: int, module: str) -> None:
        self._model = model
        self.depth = depth
        self.stops_early = True
        self._call = threading.local()
        self._options = without_caches(model)
        self._module = module
        for layer, point in points_in_blocks(model, depth, module).items():
            point.attach(partial(self._on_output, layer))

    def run(self, inputs: Inputs, layers: Sequence[int], receive: Receiver) -> None:
        """Call `receive` with the module's output in each of these layers. Several threads may do so at once."""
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


def find_site(model: Any, depth: int, probe: Inputs, name: str, layer: int) -> Site:
    """Find what --site names in one layer of a model.

    Raises:
        InputError: The block has no such module, or the module gives no vector for each piece.
    """
    block = blocks_of(model, depth)[layer - 1]
    modules = [path for path, _ in block.named_modules()]
    only_layer = None
    candidates = _USUAL_MODULES.get(name, (name,))
    if block_number(name) is not None:
        only_layer = layer
        candidates = (re.split(rf"\.{layer - 1}(?:\.|$)", name, maxsplit=1)[1],)
    found = [path for path in candidates if path in modules]
    if not found:
        listed = difflib.get_close_matches(name, modules[1:], n=12, cutoff=0)
        raise InputError(f"--site is {name!r:.80}, and a block has no such module. It has {', '.join(sorted(listed))}.")
    state = SiteLayers(model, depth, found[0]).collect(probe, [layer])[layer]
    return Site(name, found[0], state.shape[-1], only_layer)
