"""Checking and timing a decoder in bfloat16, which reads each text whole, under a causal mask with rotary positions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, pre_tokenizers, processors, trainers
from tokenizers.models import BPE

from lc_ray.bench.gpu import extraction, models
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.models import Row
from lc_ray.encode.model import ModelSource
from lc_ray.encode.precision import choose_dtype
from lc_ray.encode.reading import Reading

_READING = Reading(as_written=True)
# The shape of SmolLM2-135M, in which three heads share their keys.
_SHAPE = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9}
_TINY = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 6}
_VOCABULARY_SIZE = 8000
# How much bfloat16 loses depends on the model, so the worst error may be so many times that of Transformers itself.
_TIMES_THE_PEERS_ERROR = 3


def check(inputs: Inputs) -> Iterator[Row]:
    """Compare the GPU's vectors with the CPU's: in float32, where a wrong mask or position shows, and in bfloat16."""
    source = _source(inputs)
    yield extraction.check_vectors(inputs, source, _READING, "float32", extraction.ALLOWED["float32"])
    if choose_dtype("auto", source.spec, inputs.device) != "bfloat16":
        yield {"check": "bfloat16 vectors", "not run": "This GPU has no bfloat16, so such a model runs in float32."}
        return
    expected = models.reference(inputs, source)
    by_peer = np.concatenate(models.plain_vectors(source, expected.known, "bfloat16", inputs.device))
    peers_error = float(expected.errors(by_peer, np.arange(len(by_peer))).max())
    row = extraction.check_vectors(inputs, source, _READING, "bfloat16", _TIMES_THE_PEERS_ERROR * peers_error)
    yield row | {"worst error of Transformers alone": peers_error}


def measure(inputs: Inputs) -> list[Row]:
    """Time extraction in the precision that `--dtype auto` gives a bfloat16 checkpoint on this GPU."""
    source = _source(inputs)
    return extraction.time_vectors(inputs, source, _READING, choose_dtype("auto", source.spec, inputs.device))


@cache
def _source(inputs: Inputs) -> ModelSource:
    """Load the user's decoder, or else make a Llama with random weights. The weights are rounded to bfloat16."""
    if inputs.decoder:
        tokenizer = transformers.AutoTokenizer.from_pretrained(inputs.decoder)
        model = transformers.AutoModel.from_pretrained(inputs.decoder, dtype=torch.bfloat16)
    else:
        tokenizer = _byte_pairs(inputs.sentences(50 if inputs.quick else 20_000).to_pylist())
        shape = (_TINY if inputs.quick else _SHAPE) | {"num_key_value_heads": 3, "vocab_size": len(tokenizer)}
        torch.manual_seed(0)
        model = transformers.AutoModel.from_config(transformers.LlamaConfig.from_dict(shape), dtype=torch.bfloat16)
    model.config.use_cache = False  # the peers would otherwise keep keys and values that nothing reads
    source = models.source_of(inputs.decoder or "Llama with random weights", model, tokenizer)
    return replace(source, spec=replace(source.spec, is_decoder=True, saved_in="bfloat16"))


def _byte_pairs(sentences: list[list[str]]) -> Any:
    """Train a byte-level tokenizer on the text."""
    backend = Tokenizer(BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=_VOCABULARY_SIZE, special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(map(" ".join, sentences), trainer)
    backend.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=2048, bos_token="<s>")
