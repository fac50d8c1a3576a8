"""Finding which of a run's vectors a sparse autoencoder reads, from the name of its hook."""

import re
from typing import NamedTuple

from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.encode.reading import Reading, Site
from lc_ray.encode.sites import block_number
from lc_ray.encode.spec import ModelSpec
from lc_ray.errors import InputError

# TransformerLens has its own names for these modules' outputs. The empty name stands for the whole block.
_MODULES = {"hook_resid_post": "", "hook_mlp_out": "mlp", "hook_attn_out": "attention"}


class Hook(NamedTuple):
    """A layer, and the module of its block whose output is read. None stands for the input of the next block."""

    layer: int
    module: str | None


def hook_of(autoencoder: Autoencoder) -> Hook | None:
    """Read a name such as `blocks.8.hook_resid_pre` or `layers.7.mlp`. Return None if it names no known place."""
    name = autoencoder.hook or ""
    block = block_number(name)
    if block is None:
        return Hook(0, None) if name == "embed_tokens" else None
    inside = re.split(rf"\.{block}(?:\.|$)", name, maxsplit=1)[1]
    if inside == "hook_resid_pre":
        return Hook(block, None)
    if "hook_" in inside and inside not in _MODULES:
        return None
    return Hook(block + 1, _MODULES.get(inside, inside))


def check_fits(autoencoder: Autoencoder, model: ModelSpec, reading: Reading, name: str) -> None:
    """Raise InputError unless a run reads its model at the kind of place that the autoencoder does."""
    hook = hook_of(autoencoder)
    if hook and hook.layer > model.depth:
        raise InputError(f"{name} reads {autoencoder.hook}, and {model.name} has only {model.depth} blocks.")
    wanted = _missing_site(hook, model, reading.site) if hook else None
    if wanted:
        raise InputError(f"{name} reads {autoencoder.hook}, and the run doesn't. Make the run with --site {wanted}.")
    if autoencoder.width != reading.width(model):
        which = f", {autoencoder.model}" if autoencoder.model else ""
        raise InputError(
            f"{name} reads vectors of {autoencoder.width:,} numbers, and the run's have {reading.width(model):,}. "
            f"Make the run with the --model that it was trained on{which}."
        )


def _missing_site(hook: Hook, model: ModelSpec, site: Site | None) -> str | None:
    """Name the --site that gives a hook's vectors, unless the run has those."""
    if hook.module:
        return None if site and hook.module in (site.name, site.module) else hook.module
    if site and not site.module:
        return None
    # A decoder normalises the output of its last block, so its last layer is not what the block gave.
    if hook.layer == model.depth and model.is_decoder:
        return f"layers.{hook.layer - 1}"
    return "residual" if site else None
