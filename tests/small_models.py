"""Any architecture with small random weights, and a comparison of its vectors with its own hidden states."""

import numpy as np
import tiny
import torch
import transformers as hf

from lc_ray.encode.encoder import Encoder
from lc_ray.encode.model import ModelSource, find
from lc_ray.encode.reading import Reading
from lc_ray.encode.words import Words

SENTENCES = [["The", "bank", "is", "unbuttoning", "coats", "."], ["Go", "."]]
# Each config takes those of these that it has.
SMALL = {
    **dict.fromkeys(
        ["hidden_size", "d_model", "n_embd", "dim", "emb_dim", "embedding_size", "word_embed_proj_dim"], 32
    ),
    **dict.fromkeys(["num_hidden_layers", "num_layers", "n_layer", "n_layers", "encoder_layers", "decoder_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "num_heads", "n_head", "n_heads", "num_key_value_heads"], 2),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads", "num_decoder_layers"], 2),
    **dict.fromkeys(["intermediate_size", "d_ff", "ffn_dim", "hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim"], 64),
    **dict.fromkeys(["head_dim", "d_kv", "rotary_dim", "moe_intermediate_size"], 16),
    **dict.fromkeys(["num_experts", "num_local_experts", "num_experts_per_tok"], 2),
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0),
    "vocab_size": 2000,
}


def small_config(kind, **changes):
    default = hf.AutoConfig.for_model(kind)

    def shrunk(config):
        return {name: value for name, value in SMALL.items() if name in config.to_dict()}

    parts = {name: getattr(default, name, None) for name in default.sub_configs}
    towers = {name: shrunk(part) for name, part in parts.items() if part is not None}
    return hf.AutoConfig.for_model(kind, **shrunk(default) | towers | changes)


def saved(model, folder):
    for part in (model, tiny.wordpiece()):
        part.save_pretrained(folder)
    return ModelSource(find(str(folder)))


def encoded(source, layers, dtype="float32"):
    encoder = Encoder(source, dtype, "cpu", Reading())
    words = Words.every(SENTENCES)
    prepared = encoder.prepare(words)
    return encoder.encode(prepared, layers, "float32", lambda _: None).vectors


def assert_right(source, stack, layers=(0, 1, 2)):
    """Compare with `stack`, the part that reads text as the test finds it, run on one sentence at a time."""
    tokenizer = source.tokenizer()
    found = encoded(source, list(layers))
    expected = {layer: [] for layer in layers}
    for words in SENTENCES:
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            states = stack.eval()(input_ids=inputs["input_ids"], output_hidden_states=True).hidden_states
        for position in range(len(words)):
            pieces = [index for index, word in enumerate(inputs.word_ids()) if word == position]
            for layer in layers:
                expected[layer].append(states[layer][0, pieces].mean(0).numpy())
    for layer in layers:
        np.testing.assert_allclose(found[layer], expected[layer], atol=2e-4, rtol=2e-4)
