"""Settling a pass's `Reading`: what the model is given, and where in each layer the vectors are taken."""

from dataclasses import replace
from typing import Any

from lc_ray.encode.reading import Reading, Site
from lc_ray.encode.spec import IMPORTED, RESIDUAL, ModelSpec
from lc_ray.errors import InputError
from lc_ray.run.context import Context
from lc_ray.stages.model import Model


def plain_reading(context: Context[Any, Any]) -> Reading:
    """Make a reading of the settings that every command with a corpus has, and of --encode."""
    settings = context.shared
    return Reading(
        pretokenized=settings.pretokenized,
        language=settings.language,
        word_splitter=settings.word_splitter,
        as_written=context.settings.encode == "text",
        pooling=settings.pooling,
    )


def with_template_and_site(
    context: Context[Any, Any], reading: Reading, model: Model, layers: list[int], is_chat: bool
) -> Reading:
    """Add what must be looked up in the model, unless the previous pass has done so for the same one."""
    if model.spec.origin == IMPORTED:
        return replace(reading, as_written=False)
    previous = context.previous.resolved
    known = previous.reading if previous.model and previous.model.revision == model.spec.revision else Reading()
    if is_chat and context.settings.encode != "words":
        reading = replace(reading, as_written=True, chat_template=known.chat_template or _template_of(model))
    elif context.settings.encode is None and context.unchanged("encode") and known.chat_template is None:
        # `auto` keeps the meaning that it had.
        reading = replace(reading, as_written=known.as_written)
    name = context.settings.site
    if name == RESIDUAL:
        return reading
    is_known = known.site is not None and known.site.name == name
    return replace(reading, site=known.site if is_known else _find_site(model, name, layers))


def _template_of(model: Model) -> str:
    from lc_ray.encode.chat_templates import template_of

    return template_of(model.source.tokenizer(), model.spec.name)


def _find_site(model: Model, name: str, layers: list[int]) -> Site:
    """Find what --site names. This loads the model's first blocks."""
    import torch

    from lc_ray.encode.sites import block_number, find_site

    spec = model.spec
    block = block_number(name)
    layer = max(1, layers[0]) if block is None else block + 1
    if layer > spec.depth:
        raise InputError(f"--site is {name}, and {spec.name} has blocks 0 to {spec.depth - 1}.")
    source = replace(model.source, gpus=1)
    pieces = source.tokenizer()(["the a the"] * 2, return_tensors="pt")["input_ids"]
    # Half the memory of float32 is enough here, since only the output's shape matters.
    loaded = source.model(torch.bfloat16, "cpu", highest=layer)
    return find_site(loaded, source.loaded_depth(layer), {"input_ids": pieces}, name, layer)


def layers_with_site(spec: ModelSpec, site: Site | None, layers: list[int], were_named: bool) -> list[int]:
    """Keep the layers that have the site. Raises InputError if the user named one that lacks it."""
    if site is None:
        return layers
    possible = [site.only_layer] if site.only_layer else range(1, spec.depth + 1)
    others = [layer for layer in layers if layer not in possible]
    if others and were_named:
        which = f"only layer {site.only_layer}" if site.only_layer else "the layers from 1 up, as 0 is the embeddings"
        raise InputError(f"--layers has {others[0]}, and --site {site.name} is in {which}. Change one of the two.")
    return [layer for layer in layers if layer in possible]
