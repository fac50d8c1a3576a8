"""Where the different kinds of Hugging Face model keep the part that reads text, and how to change its precision."""

from fnmatch import fnmatchcase
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from lc_ray.encode.quantised import is_quantised, is_quantised_checkpoint

# These were trained in bfloat16 and use its range, although many of their checkpoints are saved in float32.
_BEYOND_FLOAT16 = ("gemma2", "gemma3_text", "gemma3n_text", "t5_gemma_module", "t5gemma2_text")
# These also read images or sound. Their `language_model` alone gives the same vectors for text, which a test checks.
TEXT_APART = ("gemma3", "gemma3n", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "mistral3", "llava")
# These have a class that generates, although their stack for text reads both ways.
_READ_BOTH_WAYS = ("xlnet", "blip", "diffusion_gemma")


def text_config(config: Any) -> Any:
    """Find the config of the stack that reads the text, which in an encoder-decoder pair is the encoder's."""
    encoder = getattr(config, "encoder", None)
    return (encoder if isinstance(encoder, transformers.PreTrainedConfig) else config).get_text_config()


def is_decoder(config: Any) -> bool:
    """Tell whether a model reads from left to right, as GPT-2 and Llama do, whatever else it reads beside text."""
    text = text_config(config)
    if config.is_encoder_decoder or config.model_type in _READ_BOTH_WAYS:
        return False
    if text.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        return bool(getattr(text, "is_decoder", False))
    # Embedding models such as EmbeddingGemma have a decoder's architecture, with its mask switched off.
    if getattr(text, "use_bidirectional_attention", None) in (True, "all") or getattr(text, "is_causal", None) is False:
        return False
    kinds = {config.model_type, text.model_type, text.model_type.removesuffix("_text")}
    generating = (modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES)
    is_known = any(kind in names for kind in kinds for names in generating)
    return is_known or _saved_as(config).endswith("ForCausalLM")


def overflows_float16(config: Any) -> bool:
    """Tell whether a model is of a family that gives NaN or wrong values in float16."""
    return text_config(config).model_type in _BEYOND_FLOAT16


def _saved_as(config: Any) -> str:
    return (config.architectures or [""])[0]


def how_to_load(config: Any) -> tuple[Any, dict[str, Any]]:
    """Choose the class that loads the part of a checkpoint that reads text, and the arguments that it needs.

    That is AutoModel, unless the checkpoint is one of the parts that AutoModel would mistake for another: an encoder
    that was saved without its decoder, or one of the two towers of DPR. A quantised checkpoint is loaded as the class
    that it was saved as, since its config names the modules that aren't quantised by their paths in that class.
    """
    saved_as = _saved_as(config)
    if saved_as.endswith("EncoderModel") or saved_as.startswith("DPR") or is_quantised_checkpoint(config):
        return getattr(transformers, saved_as, transformers.AutoModel), {"config": config}
    if config.model_type in TEXT_APART:
        # The towers for images and sound stay on the disk. Checkpoints have the text's weights under several prefixes.
        without_prefix = {r"^(model\.)?language_model\.(model\.)?": ""}
        return transformers.AutoModel, {"config": text_config(config), "key_mapping": without_prefix}
    return transformers.AutoModel, {"config": config}


def encoder_of(model: Any) -> Any:
    """Find the module that reads the text, inside any PEFT wrapper, task head, encoder-decoder or set of towers."""
    if hasattr(model, "get_base_model"):
        model = model.get_base_model()
    if model.config.is_encoder_decoder:
        return model.get_encoder()
    while getattr(model, "base_model", model) is not model:
        model = model.base_model
    if model.config.model_type in TEXT_APART:
        return model.language_model
    # CLIP and its like have a tower for text beside one for images or sound.
    tower = getattr(model, "text_model", None)
    return tower if isinstance(tower, transformers.PreTrainedModel) else model


def cast(model: torch.nn.Module, dtype: torch.dtype) -> torch.nn.Module:
    """Change a loaded model's precision as `from_pretrained(dtype=...)` would have set it, and return the model.

    `model.to(dtype)` would also round the rotary frequencies, which turns far positions by wrong angles, and the
    modules that Transformers keeps in float32 because they overflow in 16 bits. A quantised model is left as it is.
    """
    if is_quantised(model):
        return model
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
