"""`--site`, loading only the blocks that are needed, and spreading a model over GPUs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers as hf

import lc_ray
from lc_ray import InputError
from lc_ray.encode import placing
from lc_ray.encode.encoder import Encoder
from lc_ray.encode.intervening import Intervention
from lc_ray.encode.model import ModelSource, adopt, find
from lc_ray.encode.reading import Reading
from lc_ray.encode.sites import SiteLayers, find_role
from lc_ray.encode.tasks import Task
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.engine.capacity import place

WORDS = ["The", "bank", "by", "the", "river"]
PROBE = {"input_ids": torch.tensor([[5, 6, 7], [7, 6, 5]])}
PECULIAR = {
    "granite": {"residual_multiplier": 0.22},
    "granitemoe": {"residual_multiplier": 0.22},
    "granitemoeshared": {"shared_intermediate_size": 16},
    "falcon": {"head_dim": None},
    "gptj": {"rotary_dim": 8},
    "lfm2": {"full_attn_idxs": [1, 3]},
    "opt": {"ffn_dim": 64},
    "qwen3_next": {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "full_attention_interval": 2},
}
EXACT = {"keep_all": True, "store_dtype": "float32", "k": 2, "tagset": "casing"}


@pytest.fixture(scope="module")
def tokenizer():
    return tiny.byte_level(False)


def small(kind, tokenizer, depth=4, auto=hf.AutoModel):
    sizes = tiny.SIZES | {"num_hidden_layers": depth, "num_key_value_heads": 2, "head_dim": 16}
    experts = {"num_experts": 3, "num_local_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    others = {"shared_expert_intermediate_size": 16, "vocab_size": len(tokenizer) + 8, "initializer_range": 0.2}
    ids = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    torch.manual_seed(0)
    settings = sizes | experts | others | ids | PECULIAR.get(kind, {})
    config = hf.AutoConfig.for_model(kind, **{name: value for name, value in settings.items() if value is not None})
    return auto.from_config(config).eval()


def saved(model, tokenizer, folder):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return ModelSource(find(str(folder)))


def encoded(encoder, layer):
    prepared = encoder.prepare(Words.every([WORDS, WORDS[:2]]))
    return encoder.encode(prepared, [layer], "float32", lambda _: None).vectors[layer][: len(WORDS)]


def plain(model, tokenizer, layer):
    return np.stack([vectors[layer] for vectors in tiny.plain_vectors(model, tokenizer, WORDS).values()])


def hooked(model, inputs, module, side="output"):
    """What a plain hook sees going into or out of a module."""
    seen = []

    def keep(_, args, output):
        seen.append((args[0] if side == "input" else output).clone())

    with model.get_submodule(module).register_forward_hook(keep), torch.no_grad():
        model(**inputs)
    return seen[0]


def at_role(model, name, layer, depth=4):
    site = find_role(model, depth, depth, PROBE, name, layer)
    return SiteLayers(model, depth, site).collect(PROBE, [layer])[layer]


USUAL = ["llama", "gpt2", "gemma2", "gemma3_text", "olmo2", "mpt", "granite", "bloom", "falcon"]
RARER = ["qwen3", "mixtral", "qwen2_moe", "glm4", "exaone4", "olmo3", "granitemoe", "gpt_neox", "gptj", "phi", "cohere"]
RARER += ["opt", "qwen3_next", "lfm2", "gpt_oss"]
KINDS = [*USUAL, *(pytest.param(kind, marks=pytest.mark.slow) for kind in RARER)]


@pytest.mark.parametrize("kind", KINDS)
def test_attention_and_mlp_add_up_to_what_a_block_adds(kind, tokenizer):
    model = small(kind, tokenizer)
    source = adopt(model, tokenizer)
    added = 0
    for name in ("attention", "mlp"):
        site = find_role(source.model(torch.bfloat16, "cpu"), 4, 4, PROBE, name, 2)
        added += encoded(Encoder(source, "float32", "cpu", Reading(site=site)), 2)
    np.testing.assert_allclose(added, plain(model, tokenizer, 2) - plain(model, tokenizer, 1), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_put_in_at_a_site_is_what_the_block_adds(kind, tokenizer):
    model = small(kind, tokenizer, auto=hf.AutoModelForCausalLM)
    source = adopt(model, tokenizer)
    whole = WholeModel(source, Task.CAUSAL, "float32", "cpu", Reading())
    sites = [find_role(source.model(torch.float32, "cpu"), 4, 4, PROBE, name, 2) for name in ("attention", "mlp")]
    attention, mlp = (Intervention(whole, 2, site) for site in sites)
    ones = torch.ones(2, 3, 32)
    twos = 2 * ones
    with attention.editing(lambda _: ones), mlp.editing(lambda _: twos), torch.no_grad():
        states = whole.run(PROBE, output_hidden_states=True).hidden_states
    torch.testing.assert_close(states[2] - states[1], 3 * ones)
    assert (twos == 2).all()


@pytest.mark.parametrize(
    ("kind", "name", "module", "side"),
    [
        ("gemma2", "mlp", "layers.1.post_feedforward_layernorm", "output"),
        ("gemma2", "attention", "layers.1.post_attention_layernorm", "output"),
        ("gemma2", "heads", "layers.1.self_attn.o_proj", "input"),
        ("gemma2", "middle", "layers.1.pre_feedforward_layernorm", "input"),
        ("gemma2", "mlp_input", "layers.1.pre_feedforward_layernorm", "output"),
        ("granite", "middle", "layers.1.post_attention_layernorm", "input"),
        ("bloom", "mlp", "h.1.mlp.dense_4h_to_h", "output"),
        ("bloom", "mlp_input", "h.1.post_attention_layernorm", "output"),
        ("gpt2", "heads", "h.1.attn.c_proj", "input"),
        ("bert", "middle", "encoder.layer.1.intermediate", "input"),
    ],
)
def test_each_role_is_the_tensor_that_the_models_code_gives_it(kind, name, module, side, tokenizer):
    model = small(kind, tokenizer)
    expected = hooked(model, PROBE, module, side)
    torch.testing.assert_close(at_role(model, name, 2), expected)


class Bytes(torch.nn.Module):
    """A linear layer of 8-bit weights, whose kernel takes only bfloat16."""

    def __init__(self, linear):
        super().__init__()
        self.weight = torch.nn.Parameter((100 * linear.weight).to(torch.int8), requires_grad=False)

    def forward(self, x):
        return x @ self.weight.T.bfloat16() / 100


def test_a_quantised_model_in_16_bits_is_checked_and_left_as_it_was(tokenizer):
    model = small("granite", tokenizer, auto=hf.AutoModelForCausalLM).bfloat16()
    for name, module in list(model.model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            model.model.set_submodule(name, Bytes(module))
    before = model(**PROBE).logits
    site = find_role(adopt(model, tokenizer).model(torch.bfloat16, "cpu"), 4, 4, PROBE, "mlp", 2)
    assert site.key == "0.22 * mlp"
    assert torch.equal(model(**PROBE).logits, before)


@pytest.mark.parametrize("name", ["mlp", "middle", "heads"])
def test_gradients_pass_through_a_site(name, tokenizer):
    source = adopt(small("granite", tokenizer, auto=hf.AutoModelForCausalLM), tokenizer)
    whole = WholeModel(source, Task.CAUSAL, "float32", "cpu", Reading(), for_gradients=True)
    layer = Intervention(whole, 2, find_role(source.model(torch.float32, "cpu"), 4, 4, PROBE, name, 2))
    state, logits = layer.read(PROBE)
    state = state.detach().requires_grad_()
    resumed = layer.resume(PROBE, state)
    (gradient,) = torch.autograd.grad(resumed[:, -1, 9].sum(), state)
    step = 1e-2 * gradient / gradient.norm()
    rise = (layer.resume(PROBE, state + step) - layer.resume(PROBE, state - step))[:, -1, 9].sum()
    torch.testing.assert_close(resumed, logits, rtol=1e-4, atol=1e-4)
    assert rise.item() == pytest.approx(2e-2 * gradient.norm().item(), rel=0.02)


def test_a_change_to_the_middle_goes_on_down_the_stream(tokenizer):
    model = small("granite", tokenizer, auto=hf.AutoModelForCausalLM)
    source = adopt(model, tokenizer)
    whole = WholeModel(source, Task.CAUSAL, "float32", "cpu", Reading())
    site = find_role(source.model(torch.float32, "cpu"), 4, 4, PROBE, "middle", 2)
    stream = torch.randn(2, 3, 32)
    block = model.model.layers[1]
    with Intervention(whole, 2, site).editing(lambda _: stream), torch.no_grad():
        after = whole.run(PROBE, output_hidden_states=True).hidden_states[2]
        expected = stream + 0.22 * block.mlp(block.post_attention_layernorm(stream))
    torch.testing.assert_close(after, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "name", "cause"),
    [
        ("granitemoeshared", "mlp", "no two of its block's modules.*add up.*shared_mlp"),
        ("mamba", "mlp", "no two of its block's modules"),
        ("lfm2", "attention", "Layer 1 has no place for --site attention. Choose --layers from 2,4"),
        ("gpt_neox", "middle", "No layer has"),
    ],
)
def test_a_site_that_does_not_add_up_is_refused(kind, name, cause, tokenizer, discover):
    with pytest.raises(InputError, match=cause):
        discover([WORDS], model=small(kind, tokenizer), tokenizer=tokenizer, site=name, **EXACT)


@pytest.mark.parametrize(("kind", "was_wrong"), [("gemma2", True), ("llama", False)])
def test_a_stored_site_that_was_never_checked_is_outdated_until_a_rerun(kind, was_wrong, tokenizer, discover):
    model = small(kind, tokenizer)
    loaded = {"model": model, "tokenizer": tokenizer}
    settings = EXACT | loaded | {"encode": "words", "drop_first_word": False}
    run = discover([WORDS], layers=[3], site="mlp.output", **settings)
    # This is how version 0.1 stored --site mlp.
    manifest = Path(run.path) / "manifest.json"
    record = json.loads(manifest.read_text())
    record["current"]["settings"]["site"] = "mlp"
    record["current"]["resolved"]["reading"]["site"] = {"name": "mlp", "module": "mlp", "width": 32}
    manifest.write_text(json.dumps(record))
    assert any("--site" in note and "outdated" in note for note in lc_ray.status(run.path)["notes"])

    again = discover(None, **loaded)
    status = lc_ray.status(run.path)
    inputs = tokenizer([" " + word for word in WORDS], is_split_into_words=True, return_tensors="pt")
    added = hooked(model, inputs, "layers.2.post_feedforward_layernorm" if was_wrong else "layers.2.mlp")[0]
    assert not any("outdated" in note for note in status["notes"])
    assert ("vectors/3" in status["computed"]) == was_wrong
    np.testing.assert_allclose(again.vectors(3)[0], added[np.array(inputs.word_ids()) == 0].mean(0), atol=1e-4)


def test_a_stored_bcn_says_that_its_site_was_never_checked(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1-readings.zip", tmp_path)
    assert not any("--site" in note for note in lc_ray.status(tmp_path / "bcn")["notes"])
    manifest = tmp_path / "bcn/manifest.json"
    manifest.write_text(manifest.read_text().replace('"mlp.c_fc"', '"mlp"'))
    assert any("--site" in note for note in lc_ray.status(tmp_path / "bcn")["notes"])


@pytest.mark.parametrize(
    ("site", "module", "layers"),
    [
        ("mlp", "encoder.layer.1.output.dense", [1, 2, 3]),
        ("attention", "encoder.layer.1.attention.output.dense", [1, 2, 3]),
        ("output.input", "encoder.layer.1.intermediate", [1, 2, 3]),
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
