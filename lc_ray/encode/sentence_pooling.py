"""Which pieces give a sentence's vector: those that a head on this kind of model reads."""

import json
from pathlib import Path

import transformers

from lc_ray.encode.adapters import has_file
from lc_ray.encode.architectures import text_config
from lc_ray.encode.model import ModelSource
from lc_ray.encode.pieces import Splitter

# A Sentence Transformers model keeps its pooling in this file.
_POOLING_FILE = "1_Pooling/config.json"
_STATED_POOLINGS = {"cls": "first", "cls_token": "first", "lasttoken": "last"}


def read_by_head(source: ModelSource) -> str:
    """Tell whether the model's head reads a sentence's "first" piece, its "last", or the "mean" of all.

    A model without a head gets the answer of its fine-tuned forms, so that the two can be compared.
    """
    stated = None if source.loaded else _stated_pooling(source)
    if stated:
        return stated
    whole_config = source.loaded[0].config if source.loaded else source.config()
    config = text_config(whole_config)
    if whole_config.is_encoder_decoder or getattr(config, "classifier_pooling", None) == "mean":
        return "mean"
    is_decoder = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if is_decoder and type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        return "last"
    return "first" if Splitter(source.tokenizer()).before else "mean"


def _stated_pooling(source: ModelSource) -> str | None:
    """Read the pooling of a Sentence Transformers model, or return None for any other model."""
    path = has_file(source.place, _POOLING_FILE, source.options()["revision"])
    if path is None:
        return None
    stated = json.loads(Path(path).read_text(encoding="utf-8"))
    for mode, pooling in _STATED_POOLINGS.items():
        if stated.get(f"pooling_mode_{mode}") or stated.get("pooling_mode") == mode:
            return pooling
    return "mean"
