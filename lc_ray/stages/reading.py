"""Settling a pass's `Reading`: what the model is given, and where in each layer the vectors are taken."""

from dataclasses import replace
from typing import Any

from lc_ray.encode.places import ROLES, Site, lacking_site
from lc_ray.encode.reading import OWN_TEMPLATE, Reading
from lc_ray.encode.spec import IMPORTED, RESIDUAL, ModelSpec
from lc_ray.errors import InputError
from lc_ray.run.context import Context
from lc_ray.stages.model import Model


def plain_reading(context: Context[Any, Any], model: Model) -> Reading:
    """Make a reading of the settings that every command with a corpus has, and of --encode."""
    settings = context.shared
    return Reading(
        pretokenized=settings.pretokenized,
        language=settings.language,
        word_splitter=settings.word_splitter,
        as_written=_is_as_written(context, model),
        pooling=settings.pooling,
    )


def known_reading(context: Context[Any, Any], model: Model) -> Reading | None:
    """Return the previous pass's reading, if what that looked up in the model still holds."""
    previous = context.previous.resolved
    is_same_model = previous.model is not None and previous.model.revision == model.spec.revision
    return previous.reading if is_same_model else None


def _is_as_written(context: Context[Any, Any], model: Model) -> bool:
    """Settle --encode. `auto` keeps the meaning that it had, and otherwise gives a model what its library would."""
    if model.spec.origin == IMPORTED:
        return False
    if context.settings.encode in ("words", "text"):
        return context.settings.encode == "text"
    known = known_reading(context, model)
    if known and known.chat_template is None and context.unchanged("encode"):
        return known.as_written
    if model.spec.is_decoder:
        return True
    from lc_ray.encode.embedders import find_embedder
    from lc_ray.encode.pieces import Splitter

    is_embedder = find_embedder(model.source, with_modules=False) is not None
    return is_embedder or Splitter(model.source.tokenizer()).sees_spaces


def with_template(context: Context[Any, Any], reading: Reading, model: Model, is_read_again: bool) -> Reading:
    """Add the model's chat template to the reading of conversations. `is_read_again` says that a corpus was named."""
    if model.spec.origin == IMPORTED or context.settings.encode == "words":
        return reading
    known = known_reading(context, model) or Reading()
    is_outdated = is_read_again and known.chat_template == OWN_TEMPLATE
    # A model's revision doesn't cover its template, so a model that has been looked up again is asked again.
    may_have_changed = model.verified and known.chat_template != OWN_TEMPLATE
    if known.chat_template and not is_outdated and not may_have_changed:
        default = known.chat_template
        for_tools = known.template_for_tools
    else:
        from lc_ray.encode.chat_templates import ChatTemplate

        template = ChatTemplate.of(model.source.tokenizer())
        if template is None:
            raise InputError(
                f"The corpus holds conversations, and {model.spec.name} has no chat template. Give --model a chat "
                "model, or --encode words to read the messages as plain text. To read another column, name the corpus "
                "again with --text-column."
            )
        default = template.default
        for_tools = template.for_tools
    return replace(reading, as_written=True, chat_template=default, template_for_tools=for_tools)


def with_site(context: Context[Any, Any], reading: Reading, model: Model, layers: list[int]) -> Reading:
    """Add the place that --site names, which the previous pass may have found already."""
    name = context.settings.site
    if name == RESIDUAL or model.spec.origin == IMPORTED:
        return reading
    known = known_reading(context, model) or Reading()
    is_known = known.site is not None and known.site.name == name and not known.site.is_unchecked
    return replace(reading, site=known.site if is_known else _find_site(model, name, layers))


def _find_site(model: Model, name: str, layers: list[int]) -> Site:
    """Find what --site names. This loads the model's first blocks."""
    import torch

    from lc_ray.encode.sites import block_number, find_module, find_role

    spec = model.spec
    block = block_number(name)
    layer = next(filter(None, layers), 1) if block is None else block + 1
    if layer > spec.depth:
        raise InputError(f"--site is {name}, and {spec.name} has blocks 0 to {spec.depth - 1}.")
    source = replace(model.source, gpus=1)
    pieces = source.tokenizer()(["the a the"] * 2, return_tensors="pt")["input_ids"]
    # A family of models whose higher blocks can be left unloaded has blocks that are all alike.
    highest = 1 if name in ROLES else layer
    # A quantised model that is loaded already would be copied whole to move it.
    device = str(source.loaded[0].device) if source.loaded and spec.is_quantised else "cpu"
    loaded = source.model(torch.bfloat16, device, highest=highest)
    find = find_role if name in ROLES else find_module
    return find(loaded, source.loaded_depth(highest), spec.depth, {"input_ids": pieces.to(device)}, name, layer)


def layers_with_site(spec: ModelSpec, site: Site | None, layers: list[int], were_named: bool) -> list[int]:
    """Keep the layers that have the site. Raises InputError if the user named one that lacks it."""
    if site is None:
        return layers
    possible = [site.only_layer] if site.only_layer else range(1, spec.depth + 1)
    others = [layer for layer in layers if layer not in possible]
    if others and were_named:
        which = f"only layer {site.only_layer}" if site.only_layer else "the layers from 1 up, as 0 is the embeddings"
        raise InputError(f"--layers has {others[0]}, and --site {site.name} is in {which}. Change one of the two.")
    kept = [layer for layer in layers if layer in possible]
    for layer in kept:
        if not site.place_in(layer):
            raise lacking_site(site.name, layer, [other for other in possible if site.place_in(other)])
    return kept
