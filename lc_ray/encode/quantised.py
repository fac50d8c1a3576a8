"""Models with quantised weights, such as FP8 or 8-bit ones. Those weights and their scales are never cast."""

import copy
from collections.abc import Iterator
from typing import Any

import torch

from lc_ray.errors import InputError

# For these methods Transformers downloads kernels from the hub and runs them, for FP8 only at the first batch.
# It can expand the weights of the first kind instead.
_EXPANDED = ("fp8", "mxfp8", "mxfp4", "metal")
_ONLY_WITH_KERNELS = ("eetq",)


def is_quantised_checkpoint(config: Any) -> bool:
    """Tell whether a config describes quantised weights."""
    return any(getattr(part, "quantization_config", None) for part in (config, config.get_text_config()))


def is_quantised(model: torch.nn.Module) -> bool:
    """Tell whether a loaded model has quantised weights, from Transformers or from another library."""
    for module in model.modules():
        if getattr(module, "is_quantized", False) is True or type(module).__module__.startswith("torch.ao.nn.quant"):
            return True
    return any(map(_is_packed, model.parameters()))


def _is_packed(weight: torch.Tensor) -> bool:
    """Tell whether a weight holds integers or 8-bit floats, or is a tensor of its library's own that wraps such."""
    is_wrapper = type(weight) is not torch.Tensor and not issubclass(type(weight), torch.nn.Parameter)
    # bitsandbytes may pack its 4-bit values into any type.
    return is_wrapper or weight.dtype.itemsize == 1 or hasattr(weight, "quant_state")


def plain_tensors(value: Any) -> Iterator[torch.Tensor]:
    """Yield the ordinary tensors in an entry of a model's state. A quantised one wraps its integers and its scales."""
    if hasattr(value, "__tensor_flatten__"):
        names, _ = value.__tensor_flatten__()
        value = tuple(getattr(value, name) for name in names)
    if isinstance(value, tuple):
        for part in value:
            yield from plain_tensors(part)
    elif isinstance(value, torch.Tensor):
        yield value.dequantize() if value.is_quantized else value


def without_downloads(config: Any, name: str, trust_remote_code: bool) -> Any:
    """Return the config with which a checkpoint loads and runs without kernels from the hub.

    Raises:
        InputError: If the weights can't do without such kernels, and the user hasn't allowed code from the hub.
    """
    config = copy.deepcopy(config)
    for part in (config, config.get_text_config()):
        stated = getattr(part, "quantization_config", None)
        if not isinstance(stated, dict):
            continue
        method = stated.get("quant_method")
        if method in _EXPANDED:
            stated["dequantize"] = True
        elif method in _ONLY_WITH_KERNELS and not trust_remote_code:
            raise InputError(
                f"{name} has {method} weights, whose kernels each node would download from the Hugging Face hub and "
                "run. Pass --trust-remote-code to allow that, or give a checkpoint that is quantised otherwise."
            )
    return config


def on_device(model: torch.nn.Module, device: str) -> torch.nn.Module:
    """Return a quantised model if it is on the device, or else move a whole copy there.

    Moving some libraries' weights changes their scales in place, which the user's own model shares.
    """
    wanted = torch.device(device)
    place = next(model.parameters()).device
    if place.type == wanted.type and (place.index or 0) == (wanted.index or 0):
        return model
    return copy.deepcopy(model).to(device)
