"""Settling how a pass reads its model: what text it is given, and where in each layer the vectors are taken."""

from dataclasses import replace
from typing import Any

from lc_ray.encode.spec import IMPORTED, RESIDUAL, ModelSpec
from lc_ray.errors import InputError
from lc_ray.run.context import Context
from lc_ray.stages.model import Model, resolve_layers


def resolve_reading(context: Context[Any, Any], model: Model, is_chat: bool) -> tuple[Model, list[int]]:
    """Put the settings --encode and --site into a model's spec, and settle the layers that have that site."""
    settings = context.settings
    layers = resolve_layers(settings.layers, model.spec)
    if model.spec.origin == IMPORTED:
        return model, layers
    previous = context.previous.resolved.model
    as_written = is_chat if settings.encode is None else settings.encode == "text"
    if is_chat and as_written and not (previous and previous.as_written and previous.revision == model.spec.revision):
        from lc_ray.encode.chat_templates import check_has_template

        check_has_template(model.source.tokenizer(), model.spec.name)
    spec = replace(_with_site(context, model, layers), as_written=as_written)
    context.state.resolved.model = spec
    return replace(model, spec=spec), layers_with_site(spec, layers, settings.layers is not None)


def _with_site(context: Context[Any, Any], model: Model, layers: list[int]) -> ModelSpec:
    """Find the site in the model, unless the previous pass has. This loads the model's first blocks."""
    name = context.settings.site
    spec = model.spec
    if name == RESIDUAL:
        return spec
    previous = context.previous.resolved.model
    if previous and previous.revision == spec.revision and previous.site and previous.site.name == name:
        return spec.read_like(previous)

    import torch

    from lc_ray.encode.sites import block_number, find_site

    block = block_number(name)
    layer = max(1, layers[0]) if block is None else block + 1
    if layer > spec.depth:
        raise InputError(f"--site is {name}, and {spec.name} has blocks 0 to {spec.depth - 1}.")
    source = replace(model.source, gpus=1)
    pieces = source.tokenizer()(["the a the"] * 2, return_tensors="pt")["input_ids"]
    # Half the memory of float32 is enough here, since only the output's shape matters.
    loaded = source.model(torch.bfloat16, "cpu", highest=layer)
    site, width = find_site(loaded, source.loaded_depth(layer), {"input_ids": pieces}, name, layer)
    return replace(spec, site=replace(site, residual_width=spec.width), width=width)


def layers_with_site(spec: ModelSpec, layers: list[int], were_named: bool) -> list[int]:
    """Keep the layers that have the model's site. Raises InputError if the user named one that lacks it."""
    site = spec.site
    if site is None:
        return layers
    possible = [site.only_layer] if site.only_layer else range(1, spec.depth + 1)
    others = [layer for layer in layers if layer not in possible]
    if others and were_named:
        which = f"only layer {site.only_layer}" if site.only_layer else "the layers from 1 up, as 0 is the embeddings"
        raise InputError(f"--layers has {others[0]}, and --site {site.name} is in {which}. Change one of the two.")
    return [layer for layer in layers if layer in possible]
