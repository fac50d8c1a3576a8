"""Loading only as much of a model as is needed, and straight onto one or several GPUs."""

import copy
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from lc_ray.encode.architectures import TEXT_APART, text_config
from lc_ray.errors import InputError

# In these families a block computes the same however many follow it, which a test checks for each. In others it may
# not: some scale each block by the depth, and some share weights by it.
CUT_SHORT = (
    *("llama", "mistral", "mixtral", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text"),
    *("olmo2", "phi3", "gpt2", "gpt_neox", "bert", "roberta", "xlm-roberta"),
)
# So does a block of these stacks for text, in a model that reads images too.
_CUT_TOWERS = (*CUT_SHORT, "qwen2_vl_text", "qwen2_5_vl_text", "qwen3_vl_text")
# This share of a GPU's free memory is left for the batches.
_SHARE_FOR_BATCHES = 0.15


def cut_short(config: Any, highest: int | None) -> Any:
    """Return a config without the blocks that layer `highest` doesn't need, or `config` itself if all must stay.

    One block more is kept and never run, since a model normalises the output of its last block.
    """
    text = text_config(config)
    is_known = config.model_type in CUT_SHORT or (config.model_type in TEXT_APART and text.model_type in _CUT_TOWERS)
    if highest is None or not is_known or highest + 1 >= text.num_hidden_layers:
        return config
    shorter = copy.deepcopy(config)
    shorter_text = text_config(shorter)
    shorter_text.num_hidden_layers = highest + 1
    if getattr(text, "layer_types", None):
        shorter_text.layer_types = text.layer_types[: highest + 1]
    return shorter


def placement(device: str, gpus: int) -> dict[str, Any]:
    """Return the arguments with which `from_pretrained` reads weights straight onto `gpus` GPUs from `device` on."""
    # A machine that only checks its GPU may lack accelerate. Its one GPU then gets the weights by way of the RAM.
    if not device.startswith("cuda") or (gpus == 1 and importlib.util.find_spec("accelerate") is None):
        return {}
    if gpus == 1:
        return {"device_map": {"": torch.device(device).index or 0}}
    return {"device_map": "balanced", "max_memory": _room(device, gpus)}


def spread(model: Any, name: str, device: str, gpus: int) -> torch.nn.Module:
    """Spread a model that is in memory over `gpus` GPUs from `device` on, keeping each block on one."""
    import accelerate

    whole = list(model._no_split_modules or ())
    balanced = accelerate.utils.get_balanced_memory(model, _room(device, gpus), whole)
    model.hf_device_map = accelerate.infer_auto_device_map(model, balanced, whole)
    check_on_gpus(model, name, gpus)
    return accelerate.dispatch_model(model, model.hf_device_map)


def _room(device: str, gpus: int) -> dict[Any, Any]:
    """Find the bytes that weights may take on each of `gpus` GPUs from `device` on, by its number."""
    first = torch.device(device).index or 0
    available = torch.cuda.device_count() - first
    if gpus > available:
        raise InputError(f"--gpus-per-model is {gpus}, and torch sees {available} GPU(s) from {device} on. Lower it.")
    free = {number: torch.cuda.mem_get_info(number)[0] for number in range(first, first + gpus)}
    return {number: int(size * (1 - _SHARE_FOR_BATCHES)) for number, size in free.items()}


def check_on_gpus(model: torch.nn.Module, name: str, gpus: int) -> None:
    """Raise InputError if some weights found no room on the GPUs. Those would be read from the disk for each batch."""
    places = set(map(str, getattr(model, "hf_device_map", {}).values()))
    if gpus > 1 and places & {"cpu", "disk"}:
        raise _too_large(name, gpus)


@contextmanager
def explaining_lack_of_room(name: str, gpus: int) -> Iterator[None]:
    """Turn a GPU's running out of memory for the weights into a message with the remedies."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise _too_large(name, gpus) from error


def _too_large(name: str, gpus: int) -> InputError:
    return InputError(
        f"{name} doesn't fit on {gpus} GPU(s). Raise --gpus-per-model, ask for lower --layers, or use a 16-bit "
        "--dtype. FP8 and MXFP4 weights take as much room as any others, since they are expanded."
    )
