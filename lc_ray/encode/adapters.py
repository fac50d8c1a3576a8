"""PEFT adapters, such as LoRA. One is merged into its base model, which then runs like any other."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from lc_ray.encode.quantised import is_quantised
from lc_ray.errors import InputError

CONFIG = "adapter_config.json"
# The adapter's weights are named after the model that it was trained in, task head and all.
_CLASSES = {
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
}


def has_file(name: str, file: str, revision: str | None) -> str | None:
    """Return the local path of one of a model's files, or None if the model has no such file."""
    if Path(name).is_dir():
        return str(Path(name, file)) if Path(name, file).is_file() else None
    try:
        return cached_file(name, file, revision=revision)
    except OSError:
        return None


def adapter_config(name: str, revision: str | None) -> dict[str, Any] | None:
    """Read the config of a PEFT adapter, or return None if `name` is a whole model."""
    if not Path(name).is_dir() and has_file(name, "config.json", revision):
        return None
    path = has_file(name, CONFIG, revision)
    return json.loads(Path(path).read_text(encoding="utf-8")) if path else None


def merged(name: str, revision: str | None, base: str, base_options: dict[str, Any]) -> torch.nn.Module:
    """Load the base model with `base_options`, and add the adapter `name` to its weights.

    Quantised weights would round the adapter's small changes away, so there the adapter's layers stay beside them.

    Raises:
        InputError: If PEFT is missing, or the adapter doesn't fit. PEFT says the latter only in the text of a warning.
    """
    try:
        import peft
    except ImportError:
        raise InputError(f"{name} is a PEFT adapter, which needs PEFT. Run `pip install peft`.") from None
    config = peft.PeftConfig.from_pretrained(name, revision=revision)
    refuse_prompts(config, name)
    model_class = getattr(transformers, trained_class(name, revision), transformers.AutoModel)
    model = model_class.from_pretrained(base, **base_options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        adapted = peft.PeftModel.from_pretrained(model, name, revision=revision, ignore_mismatched_sizes=True)
    # PEFT only warns of weights that it skips. A task head may be among them; the encoder's may not.
    encoder_prefix = f".{model.base_model_prefix}." if model.base_model is not model else ""
    for text in (str(warning.message) for warning in caught):
        skips_weights = "missing adapter keys" in text or "shapes did not match" in text
        if skips_weights and encoder_prefix in text:
            raise InputError(f"The adapter {name} doesn't fit its base model {base}: {text:.200}")
    return adapted.get_base_model() if is_quantised(model) else adapted.merge_and_unload()


def refuse_prompts(config: Any, name: str) -> None:
    """Raise InputError for an adapter that adds a learned prompt, which can't be merged into the weights."""
    if config.is_prompt_learning:
        raise InputError(f"{name} adds a learned prompt. Give an adapter that changes weights, such as LoRA.")


def trained_class(name: str, revision: str | None) -> str:
    """Name the class that an adapter was trained in: by its task, or else as its config does."""
    config = adapter_config(name, revision) or {}
    for_task = _CLASSES.get(config.get("task_type") or "")
    stated = (config.get("auto_mapping") or {}).get("base_model_class", "")
    return for_task or stated or "AutoModel"
