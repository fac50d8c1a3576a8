"""`--site`, loading only the blocks that are needed, and spreading a model over GPUs."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
import transformers as hf

import lc_ray
from lc_ray import InputError
from lc_ray.encode import placing
from lc_ray.encode.encoder import Encoder
from lc_ray.encode.model import ModelSource, adopt, find
from lc_ray.encode.reading import Reading
from lc_ray.encode.sites import find_site
from lc_ray.encode.words import Words
from lc_ray.engine.capacity import place

WORDS = ["The", "bank", "by", "the", "river"]
EXACT = {"keep_all": True, "store_dtype": "float32", "k": 2, "tagset": "casing"}


@pytest.fixture(scope="module")
def tokenizer():
    return tiny.byte_level(False)


def small(kind, tokenizer, depth=4):
    sizes = tiny.SIZES | {"num_hidden_layers": depth, "num_key_value_heads": 2, "head_dim": 16}
    experts = {"num_experts": 3, "num_local_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    others = {"shared_expert_intermediate_size": 16, "vocab_size": len(tokenizer) + 8, "initializer_range": 0.2}
    ids = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    torch.manual_seed(0)
    return hf.AutoModel.from_config(hf.AutoConfig.for_model(kind, **sizes, **experts, **others, **ids)).eval()


def saved(model, tokenizer, folder):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return ModelSource(find(str(folder)))


def encoded(encoder, layer):
    prepared = encoder.prepare(Words.every([WORDS, WORDS[:2]]))
    return encoder.encode(prepared, [layer], "float32", lambda _: None).vectors[layer][: len(WORDS)]


def plain(model, tokenizer, layer):
    return np.stack([vectors[layer] for vectors in tiny.plain_vectors(model, tokenizer, WORDS).values()])


@pytest.mark.parametrize("kind", ["llama", "qwen3", "mixtral", "qwen2_moe", "gpt2"])
def test_attention_and_mlp_add_up_to_what_a_block_adds(kind, tokenizer):
    model = small(kind, tokenizer)
    source = adopt(model, tokenizer)
    added = 0
    for name in ("attention", "mlp"):
        probe = {"input_ids": torch.tensor([[5, 6, 7], [7, 6, 5]])}
        site = find_site(source.model(torch.float32, "cpu"), 4, probe, name, 2)
        added += encoded(Encoder(source, "float32", "cpu", Reading(site=site)), 2)
    np.testing.assert_allclose(added, plain(model, tokenizer, 2) - plain(model, tokenizer, 1), atol=1e-4)


@pytest.mark.parametrize(
    ("site", "module", "layers"),
    [
        ("mlp", "encoder.layer.1.output.dense", [1, 2, 3]),
        ("attention", "encoder.layer.1.attention.output.dense", [1, 2, 3]),
        ("intermediate", "encoder.layer.1.intermediate", [1, 2, 3]),
        ("encoder.layer.1.attention.self.query", "encoder.layer.1.attention.self.query", [2]),
    ],
)
def test_a_run_reads_what_a_plain_hook_sees(site, module, layers, bert, discover):
    model, tokenizer = bert
    run = discover([WORDS, WORDS[:2]], site=site, **EXACT)
    seen = []
    with model.get_submodule(module).register_forward_hook(lambda _, __, output: seen.append(output[0])):
        inputs = tokenizer(WORDS, is_split_into_words=True, return_tensors="pt")
        model(**inputs)
    owner = np.array(inputs.word_ids())
    expected = [seen[0][owner == word].mean(0).detach().numpy() for word in range(len(WORDS))]
    assert run.layers == layers
    np.testing.assert_allclose(run.vectors(2)[: len(WORDS)], expected, atol=1e-4)


def test_a_site_is_inherited_and_serves_the_classifier(discover, bert):
    texts = tiny.SAMPLE[:40]
    run = discover(texts, site="intermediate", layers=[2], **EXACT)
    lc_ray.train_classifier(run, progress=False)
    assigned = lc_ray.open_run(run.path).assign(texts)["concept"].to_numpy()
    assert run.vectors(2).shape[1] == 64 and (assigned == run.concepts(2)).mean() > 0.9
    assert discover(None, k=3).vectors(2).shape[1] == 64
    assert discover(None, site="residual").vectors(2).shape[1] == 32


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"site": "intermedaite"}, "no such module. It has .*intermediate"),
        ({"site": "mlp", "layers": [0, 1]}, "0 is the embeddings"),
        ({"site": "encoder.layer.7.output"}, "blocks 0 to 2"),
        ({"site": "encoder.layer.0.output", "layers": [2]}, "only layer 1"),
        ({"gpus_per_model": 2, "device": "cpu"}, "doesn't go with --device cpu"),
        ({"gpus_per_model": 2, "workers_per_gpu": 2}, "doesn't go with --workers-per-gpu"),
        ({"gpus_per_model": 64, "engine": "local"}, "torch sees"),
    ],
)
def test_what_a_model_or_machine_lacks_is_refused(settings, cause, discover):
    with pytest.raises(InputError, match=cause):
        discover([WORDS], **EXACT | settings)


@pytest.mark.parametrize("kind", placing.CUT_SHORT)
def test_blocks_above_the_highest_layer_are_not_loaded(kind, tokenizer, tmp_path):
    model = small(kind, tokenizer)
    encoder = Encoder(saved(model, tokenizer, tmp_path), "float32", "cpu", Reading(), highest=1)
    assert encoder.layers.depth == 2
    np.testing.assert_allclose(encoded(encoder, 1), plain(model, tokenizer, 1), atol=1e-4)


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_model_is_spread_over_its_gpus(is_saved, simulated, tokenizer, tmp_path):
    simulated.cards = 2
    model = small("llama", tokenizer, depth=12)
    source = saved(model, tokenizer, tmp_path) if is_saved else adopt(model, tokenizer)
    encoder = Encoder(replace(source, gpus=2), "float32", "cuda", Reading())
    places = encoder.layers._model.hf_device_map
    assert (places["layers.0"], places["layers.11"]) == (0, 1)
    np.testing.assert_allclose(encoded(encoder, 11), plain(model, tokenizer, 11), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("gpus", [1, 2])
def test_a_model_that_does_not_fit_is_refused_and_never_offloaded(gpus, simulated, tokenizer, tmp_path):
    simulated.cards = 2
    simulated.memory.allocated = simulated.memory.size - 100_000
    source = replace(saved(small("llama", tokenizer, depth=12), tokenizer, tmp_path), gpus=gpus)
    with pytest.raises(InputError, match=f"doesn't fit on {gpus} GPU.*--gpus-per-model"):
        source.model(torch.float32, "cuda")


def test_each_of_rays_workers_gets_its_gpus_on_one_node():
    nodes = [(32, 8), (8, 3), (8, 1)]
    placement = place(nodes, None, "auto", per_model=2)
    assert (placement.workers, placement.needs["num_gpus"], placement.room(nodes)) == (5, 2, 5)
    with pytest.raises(InputError, match="room for 2 worker"):
        place(nodes, 3, "auto", per_model=4)
