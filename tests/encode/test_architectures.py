"""Each of Transformers' common text architectures gives the right vectors or a clear refusal, in any precision."""

import pytest
import tiny
import torch
import transformers as hf
from small_models import assert_right, encoded, saved, small_config

from lc_ray import InputError
from lc_ray.encode.model import adopt

RIGHT = [
    *["distilbert", "electra", "xlm-roberta", "camembert", "mpnet", "xlm", "flaubert", "roformer", "ernie", "esm"],
    *["megatron-bert", "nystromformer", "opt", "gpt_neox", "gptj", "gpt_bigcode", "bloom", "falcon", "mpt", "phi"],
    *["phi3", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text", "olmo", "olmo2"],
    *["stablelm", "starcoder2", "granite", "cohere", "mamba", "bart", "mbart", "marian", "pegasus", "m2m_100", "mt5"],
    *["t5gemma", "clip", "siglip"],
]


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
