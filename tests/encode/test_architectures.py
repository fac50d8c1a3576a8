"""Each of Transformers' common text architectures gives the right vectors or a clear refusal, in any precision."""

import numpy as np
import pytest
import tiny
import torch
import transformers as hf

from lc_ray import InputError
from lc_ray.encode.encoder import Encoder
from lc_ray.encode.model import ModelSource, adopt, find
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
RIGHT = [
    *["distilbert", "electra", "xlm-roberta", "camembert", "mpnet", "xlm", "flaubert", "roformer", "ernie", "esm"],
    *["megatron-bert", "nystromformer", "opt", "gpt_neox", "gptj", "gpt_bigcode", "bloom", "falcon", "mpt", "phi"],
    *["phi3", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text", "olmo", "olmo2"],
    *["stablelm", "starcoder2", "granite", "cohere", "mamba", "bart", "mbart", "marian", "pegasus", "m2m_100", "mt5"],
    *["t5gemma", "clip", "siglip"],
]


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


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", RIGHT)
def test_an_architecture_gives_its_own_hidden_states(kind, tmp_path):
    model = hf.AutoModel.from_config(small_config(kind))
    stack = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, "text_model", model)
    assert_right(saved(model, tmp_path), stack)


@pytest.mark.parametrize(
    ("kind", "name"),
    [("t5", "T5EncoderModel"), ("mt5", "MT5EncoderModel"), ("dpr", "DPRContextEncoder"), ("dpr", "DPRQuestionEncoder")],
)
def test_a_part_that_was_saved_by_itself(kind, name, tmp_path):
    model = getattr(hf, name)(small_config(kind))
    assert_right(saved(model, tmp_path), model)
    assert_right(adopt(model, tiny.wordpiece()), model)


def test_a_last_layer_of_another_width_is_refused_and_the_others_are_right(tmp_path):
    model = hf.AutoModel.from_config(small_config("opt", word_embed_proj_dim=16))
    source = saved(model, tmp_path)
    with pytest.raises(InputError, match=r"Layer 2 of .* is 16 wide.*Leave it out of --layers"):
        encoded(source, [0, 2])
    assert_right(source, model, layers=(0, 1))


@pytest.mark.parametrize("kind", ["vit", "wav2vec2", "canine"])
def test_a_model_that_is_not_for_pieces_of_text_is_refused(kind, tmp_path):
    with pytest.raises(InputError, match=r"reads text alone|Leave it out|not a transformer for text"):
        encoded(saved(hf.AutoModel.from_config(small_config(kind)), tmp_path), [0, 1, 2])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["llama", "t5", "modernbert"])
def test_a_loaded_model_gets_the_precisions_of_one_from_its_folder(kind, dtype, tmp_path):
    model, tokenizer = tiny.build(kind)
    from_folder = saved(model, tmp_path).model(getattr(torch, dtype), "cpu")
    loaded = adopt(model, tokenizer).model(getattr(torch, dtype), "cpu")
    expected = dict([*from_folder.named_parameters(), *from_folder.named_buffers()])
    for name, tensor in [*loaded.named_parameters(), *loaded.named_buffers()]:
        assert tensor.dtype == expected[name].dtype, name
        assert torch.equal(tensor, expected[name]), name
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}
