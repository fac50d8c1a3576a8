"""Finding which of a run's vectors a sparse autoencoder reads, from the name of its hook."""

from typing import NamedTuple

from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.encode.places import ATTENTION, HEADS, MIDDLE, MLP, MLP_INPUT, OUTPUT, ROLES, Site
from lc_ray.encode.reading import Reading
from lc_ray.encode.sites import block_number, within_block
from lc_ray.encode.spec import BY_MODULES, RESIDUAL, ModelSpec
from lc_ray.errors import InputError

# These are TransformerLens's names for the places in a block, and the --site of each.
_SITES = {
    "hook_resid_post": RESIDUAL,
    "hook_out": RESIDUAL,
    "hook_mlp_out": MLP,
    "hook_attn_out": ATTENTION,
    "hook_z": HEADS,
    "attn.hook_z": HEADS,
    "hook_resid_mid": MIDDLE,
    "hook_mlp_in": MIDDLE,
    "mlp.hook_in": MLP_INPUT,
}
_INPUTS_OF_BLOCK = ("hook_resid_pre", "hook_in", "input")
# TransformerLens can move a norm's weights, or a bias, into the next matrix. That changes the vectors of these sites.
_CHANGED_BY = {"fold_ln": MLP_INPUT, "fold_value_biases": HEADS}
# And it can centre all that is added to the stream.
_CENTRED = (None, RESIDUAL, ATTENTION, MLP, MIDDLE)


class Hook(NamedTuple):
    """A layer, and the --site that is read in its block.

    `RESIDUAL` stands for the block's output, and None for the input of the next block. Those differ in the last layer.
    """

    layer: int
    site: str | None


def hook_of(autoencoder: Autoencoder) -> Hook | None:
    """Read a name such as `blocks.8.hook_resid_pre` or `layers.7.mlp`. Return None if it names no known place."""
    name = autoencoder.hook or ""
    block = block_number(name)
    if block is None:
        return Hook(0, None) if name == "embed_tokens" else None
    inside = within_block(name)
    if inside in _INPUTS_OF_BLOCK:
        return Hook(block, None)
    if "hook_" in inside:
        return Hook(block + 1, _SITES[inside]) if inside in _SITES else None
    # This is a module of the model itself. Its `mlp` is not always what --site mlp reads.
    return Hook(block + 1, inside + OUTPUT if inside in ROLES else inside or RESIDUAL)


def was_centred(autoencoder: Autoencoder) -> bool:
    """Tell whether TransformerLens was asked to centre the vectors that an autoencoder was trained on."""
    hook = hook_of(autoencoder)
    return "center_writing_weights" in autoencoder.weight_changes and hook is not None and hook.site in _CENTRED


def check_fits(autoencoder: Autoencoder, model: ModelSpec, reading: Reading, name: str) -> None:
    """Raise InputError unless a run reads its model at the kind of place that the autoencoder does."""
    if reading.pooling == BY_MODULES:
        raise InputError(
            f"{name} reads a layer of the model, and the run's vectors come from its Sentence Transformers modules. "
            "Make the run with --sentence-pooling mean."
        )
    hook = hook_of(autoencoder)
    if hook:
        _check_hook(hook, autoencoder, model, reading.site, f"{name} reads {autoencoder.hook}")
    elif block_number(autoencoder.hook or "") is not None and reading.site is None:
        raise InputError(
            f"{name} reads {autoencoder.hook}, inside a block, and the run doesn't. lc-ray doesn't know that place. "
            "If a module gives it, make the run with --site MODULE."
        )
    if autoencoder.width != reading.width(model):
        which = f", {autoencoder.model}" if autoencoder.model else ""
        raise InputError(
            f"{name} reads vectors of {autoencoder.width:,} numbers, and the run's have {reading.width(model):,}. "
            f"Make the run with the --model that it was trained on{which}."
        )


def _check_hook(hook: Hook, autoencoder: Autoencoder, model: ModelSpec, site: Site | None, reads: str) -> None:
    """Raise InputError unless a run's site is a known hook's. `reads` begins the message."""
    if hook.layer > model.depth:
        raise InputError(f"{reads}, and {model.name} has only {model.depth} blocks.")
    for change in autoencoder.weight_changes:
        if change in _CHANGED_BY and _CHANGED_BY[change] == hook.site:
            raise InputError(f"{reads} after TransformerLens's {change}, and no --site gives that. Give another.")
    wanted = _missing_site(hook, model, site)
    if wanted:
        raise InputError(f"{reads}, and the run doesn't. Make the run with --site {wanted}.")
    if site and site.is_unchecked and hook.site == site.name:
        raise InputError(f"{reads}, and the run's --site {site.name} is outdated. `lc-ray run -o RUN` checks it.")


def _missing_site(hook: Hook, model: ModelSpec, site: Site | None) -> str | None:
    """Name the --site that gives a hook's vectors, unless the run has those."""
    if hook.site in ROLES:
        return None if site and site.name == hook.site else hook.site
    if hook.site not in (None, RESIDUAL):
        place = site.place_in(site.only_layer or hook.layer) if site else None
        return None if place and hook.site in (str(place), str(place) + OUTPUT) else hook.site
    if site and not site.module:
        return None
    # A decoder normalises the output of its last block, so its last layer is not what the block gave.
    if hook.layer == model.depth and model.is_decoder:
        return f"layers.{hook.layer - 1}"
    return RESIDUAL if site else None
