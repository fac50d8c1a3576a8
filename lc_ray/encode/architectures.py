"""Where the different kinds of Hugging Face model keep the part that reads text, and how to change its precision."""

from fnmatch import fnmatchcase
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto


def text_config(config: Any) -> Any:
    """Find the config of the stack that reads the text, which in an encoder-decoder pair is the encoder's."""
    encoder = getattr(config, "encoder", None)
    return (encoder if isinstance(encoder, transformers.PreTrainedConfig) else config).get_text_config()


def is_decoder(config: Any) -> bool:
    """Tell whether a model reads from left to right, as GPT-2 and Llama do."""
    kind = text_config(config).model_type
    can_generate = kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    # These too have a class that generates, but they read both ways.
    reads_both_ways = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES or kind == "xlnet"
    return can_generate and not reads_both_ways and not config.is_encoder_decoder


def class_to_load(config: Any) -> Any:
    """Choose the class that loads a checkpoint.

    That is AutoModel, unless the checkpoint is one of the parts that AutoModel would mistake for another: an encoder
    that was saved without its decoder, or one of the two towers of DPR.
    """
    saved_as = (config.architectures or [""])[0]
    is_a_part = saved_as.endswith("EncoderModel") or saved_as.startswith("DPR")
    return getattr(transformers, saved_as, transformers.AutoModel) if is_a_part else transformers.AutoModel


def encoder_of(model: Any) -> Any:
    """Find the module that reads the text, inside any PEFT wrapper, task head, encoder-decoder or set of towers."""
    if hasattr(model, "get_base_model"):
        model = model.get_base_model()
    if model.config.is_encoder_decoder:
        return model.get_encoder()
    while getattr(model, "base_model", model) is not model:
        model = model.base_model
    # CLIP and its like have a tower for text beside one for images or sound.
    tower = getattr(model, "text_model", None)
    return tower if isinstance(tower, transformers.PreTrainedModel) else model


def cast(model: torch.nn.Module, dtype: torch.dtype) -> torch.nn.Module:
    """Change a loaded model's precision as `from_pretrained(dtype=...)` would have set it, and return the model.

    `model.to(dtype)` would also round the rotary frequencies, which turns far positions by wrong angles, and the
    modules that Transformers keeps in float32 because they overflow in 16 bits.
    """
    patterns = set()
    for module in model.modules():
        patterns |= set(getattr(module, "_keep_in_fp32_modules_strict", None) or ())
        if dtype == torch.float16:
            patterns |= set(getattr(module, "_keep_in_fp32_modules", None) or ())
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.is_floating_point():
            stays_precise = "inv_freq" in name or any(fnmatchcase(name, f"*{pattern}*") for pattern in patterns)
            tensor.data = tensor.data.to(torch.float32 if stays_precise else dtype)
    return model
