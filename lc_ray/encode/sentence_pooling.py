"""Which pieces give a sentence's vector: those that a head on this kind of model reads."""

import transformers

from lc_ray.encode.architectures import text_config
from lc_ray.encode.embedders import stated_pooling
from lc_ray.encode.model import ModelSource
from lc_ray.encode.pieces import Splitter


def read_by_head(source: ModelSource) -> str:
    """Tell whether the model's head reads a sentence's "first" piece, its "last", or the "mean" of all.

    A model without a head gets the answer of its fine-tuned forms, so that the two can be compared.
    """
    stated = stated_pooling(source)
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
