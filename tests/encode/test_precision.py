"""Which precision a model runs in, and that quantised weights and models with other towers are read as they are."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import tiny
import torch
import transformers as hf
from small_models import SENTENCES, assert_right, encoded, saved, small_config
from transformers.integrations import finegrained_fp8

import lc_ray
from lc_ray import InputError
from lc_ray.encode import placing
from lc_ray.encode.architectures import is_decoder
from lc_ray.encode.encoder import Encoder
from lc_ray.encode.model import ModelSource, adopt, find
from lc_ray.encode.precision import choose_dtype
from lc_ray.encode.reading import Reading
from lc_ray.encode.tasks import Task, task_of
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.stages.precision import dtype_on_workers

LINES = tiny.SAMPLE[:12]
SMALL_RUN = {"layers": [1], "k": 3, "keep_all": True, "tagset": "casing"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def checkpoint(folder, kind="llama", dtype=torch.bfloat16, scale=1, head=hf.AutoModelForCausalLM):
    """Save a model whose embeddings are `scale` times as large as usual, as Gemma 3's stream is beyond float16."""
    model = head.from_config(small_config(kind))
    model.get_input_embeddings().weight.data *= scale
    return saved(model.to(dtype), folder)


def rerun(folder, **settings):
    return lc_ray.discover(None, folder / "run", progress=False, **settings)


@pytest.fixture
def dtypes_loaded(monkeypatch):
    """The precision of each model that has been loaded from a folder, by the folder's name."""
    found = {}
    load = ModelSource.from_pretrained

    def recording(source, *args, **options):
        model, missing = load(source, *args, **options)
        found[source.spec.name.rpartition("/")[2]] = model.get_input_embeddings().weight.dtype
        return model, missing

    monkeypatch.setattr(ModelSource, "from_pretrained", recording)
    return found


@pytest.mark.parametrize(
    ("kind", "saved_in", "on_a_new_gpu", "on_an_old_gpu", "for_outputs"),
    [
        ("llama", torch.float32, "float16", "float16", "float32"),
        ("llama", torch.float16, "float16", "float16", "float16"),
        ("llama", torch.bfloat16, "bfloat16", "float32", "bfloat16"),
        ("gemma3_text", torch.float32, "bfloat16", "float32", "float32"),
    ],
)
def test_auto_goes_by_the_checkpoint_and_the_device(kind, saved_in, on_a_new_gpu, on_an_old_gpu, for_outputs, tmp_path):
    spec = checkpoint(tmp_path, kind, saved_in).spec
    assert choose_dtype("auto", spec, "cpu") == "float32"
    assert choose_dtype("auto", spec, "cuda", has_bfloat16=lambda _: True) == on_a_new_gpu
    assert choose_dtype("auto", spec, "cuda", has_bfloat16=lambda _: False) == on_an_old_gpu
    assert choose_dtype("auto", spec, "cuda", True, lambda _: True) == for_outputs
    assert choose_dtype("float16", spec, "cuda") == "float16"


def test_the_weights_tell_the_precision_where_the_config_does_not(tmp_path):
    checkpoint(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["dtype"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert find(str(tmp_path)).saved_in == "bfloat16"
    assert adopt(hf.AutoModel.from_pretrained(tmp_path)).spec.saved_in == "bfloat16"


@pytest.mark.parametrize(("answer", "expected"), [(True, "bfloat16"), (False, "float32")])
def test_a_driver_without_a_gpu_asks_a_worker(answer, expected, tmp_path):
    engine = SimpleNamespace(device="cuda", map_on_devices=lambda *_: iter([answer]))
    assert dtype_on_workers("auto", checkpoint(tmp_path).spec, engine) == expected


@pytest.mark.slow
def test_values_beyond_float16_are_computed_in_bfloat16_and_stored_whole(simulated, discover, tmp_path):
    source = checkpoint(tmp_path / "wide", scale=1e7)
    run = discover(LINES, model=source.spec.name, device="cuda", encode="words", **SMALL_RUN)
    model = hf.AutoModel.from_pretrained(source.spec.name, dtype=torch.float32)
    expected = tiny.expected_vectors(run, model, source.tokenizer())[1]
    status = lc_ray.status(run)
    assert np.abs(expected).max() > 65_504
    assert status["dtype"] == "bfloat16"
    assert np.linalg.norm(run.vectors(1) - expected) < 0.01 * np.linalg.norm(expected)
    assert any("stored in float32" in note for note in status["notes"])
    assert lc_ray.status(rerun(tmp_path))["computed"] == []


def test_a_layer_beyond_float16_leaves_those_that_were_stored(discover, tmp_path):
    model, tokenizer = tiny.build("bert")
    model.encoder.layer[1].output.LayerNorm.weight.data *= 1e6
    source = saved(model, tmp_path / "model")
    discover(LINES, model=source.spec.name, **SMALL_RUN)
    run = rerun(tmp_path, layers=[1, 2])
    assert "vectors/1" not in lc_ray.status(run)["computed"]
    np.testing.assert_allclose(run.vectors(2), tiny.expected_vectors(run, model, tokenizer)[2], rtol=1e-3, atol=20)


@pytest.mark.slow
def test_a_run_keeps_what_auto_became_until_its_model_changes(simulated, discover, tmp_path, monkeypatch):
    plain = checkpoint(tmp_path / "plain", dtype=torch.float32).spec.name
    assert lc_ray.status(discover(LINES, model=plain, device="cuda", **SMALL_RUN))["dtype"] == "float16"
    assert lc_ray.status(rerun(tmp_path, model=checkpoint(tmp_path / "half").spec.name))["dtype"] == "bfloat16"
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    assert lc_ray.status(rerun(tmp_path, layers=[1, 2]))["dtype"] == "bfloat16"


@pytest.mark.slow
def test_each_tagger_runs_in_the_precision_of_its_own_model(simulated, discover, dtypes_loaded, tmp_path):
    plain = checkpoint(tmp_path / "plain", dtype=torch.float32).spec.name
    tagger = checkpoint(tmp_path / "tagger", scale=1e7, head=hf.AutoModelForTokenClassification).spec.name
    judge = checkpoint(tmp_path / "judge", scale=1e7, head=hf.AutoModelForSequenceClassification).spec.name
    discover(LINES, model=plain, device="cuda", **SMALL_RUN | {"tagset": [f"a={tagger}", f"b=prediction:{judge}"]})
    assert dtypes_loaded == {"plain": torch.float16, "tagger": torch.bfloat16, "judge": torch.bfloat16}
    assert lc_ray.status(rerun(tmp_path, device="cpu"))["computed"] == []


@pytest.mark.slow
def test_every_command_runs_a_bfloat16_checkpoint_in_bfloat16(simulated, discover, dtypes_loaded, tmp_path):
    name = checkpoint(tmp_path / "wide", scale=1e7).spec.name
    run = discover(tiny.SAMPLE[:60], model=name, device="cpu", **SMALL_RUN)
    on_gpu = {"device": "cuda", "progress": False}
    lc_ray.train_classifier(run, layer=1, **on_gpu)
    lc_ray.pack_concepts(run, tmp_path / "pack.zip")
    tagged = tmp_path / "tagged.conll"
    tagged.write_text("".join(f"the DT\n{number} CD\n\n" for number in range(50)))
    commands = [
        lambda: run.assign(LINES[:1], layer=1, device="cuda"),
        lambda: lc_ray.build_bcn(run, tiny.SAMPLE[60:64], tmp_path / "bcn", **on_gpu),
        lambda: lc_ray.build_bcn(tmp_path / "pack.zip", LINES, tmp_path / "from-pack", **on_gpu),
        lambda: lc_ray.explain(run, "the city is", **on_gpu),
        lambda: lc_ray.explain(run, ["the city is"], **on_gpu),
        lambda: lc_ray.ablate(run, LINES[:2], tmp_path / "ablated", layer=1, **on_gpu),
        lambda: lc_ray.steer(run, "the", concept=0, samples=2, length=2, **on_gpu),
        lambda: lc_ray.train_tagger(tagged, tmp_path / "tagger", model=name, epochs=1, **on_gpu),
        lambda: lc_ray.evaluate_tagger(tmp_path / "tagger", tagged, **on_gpu),
    ]
    for number, command in enumerate(commands):
        dtypes_loaded.clear()
        command()
        assert dtypes_loaded == {"wide": torch.bfloat16}, number


def _multiply_fp8(x, weight, scale, _block=None, bias=None, *_):
    """Stand in for the GPU's kernel, for weights that are one block."""
    return torch.nn.functional.linear(x, (weight.float() * scale).to(x.dtype), bias)


@pytest.fixture
def fp8(monkeypatch):
    """A model with Transformers' own FP8 layers, as it is once loaded on a GPU."""
    monkeypatch.setattr(finegrained_fp8, "fp8_linear", _multiply_fp8)
    model = hf.AutoModelForCausalLM.from_config(small_config("llama", initializer_range=0.2))
    for parent in list(model.model.modules()):
        for name, plain in parent.named_children():
            if type(plain) is torch.nn.Linear:
                layer = finegrained_fp8.FP8Linear(plain.in_features, plain.out_features, (128, 128))
                layer.weight_scale_inv.data[:] = plain.weight.data.abs().max() / 448
                layer.weight.data = (plain.weight.data / layer.weight_scale_inv.data).to(layer.weight.dtype)
                setattr(parent, name, layer)
    return model.eval()


def test_a_loaded_fp8_model_keeps_its_scales(fp8):
    source = adopt(fp8, tiny.wordpiece())
    assert_right(source, fp8.model)
    whole = WholeModel(source, Task.CAUSAL, "float32", "cpu", Reading())
    torch.testing.assert_close(whole.logits(whole.probe), fp8(**whole.probe).logits)


def test_a_loaded_quantised_model_keeps_its_precision_and_refuses_another(fp8, discover):
    assert choose_dtype("auto", adopt(fp8, tiny.wordpiece()).spec, "cuda") == "float32"
    with pytest.raises(InputError, match=r"quantised weights.*Leave out dtype"):
        discover(LINES, model=fp8, tokenizer=tiny.wordpiece(), dtype="float16", **SMALL_RUN)


def test_a_rerun_redoes_the_vectors_of_a_quantised_model_that_was_cast(fp8, discover, monkeypatch):
    loaded = {"model": fp8, "tokenizer": tiny.wordpiece()}
    with monkeypatch.context() as earlier:
        earlier.setattr("lc_ray.encode.quantised.is_quantised", lambda _: False)
        discover(LINES, **loaded, **SMALL_RUN)
    assert "vectors/1" in lc_ray.status(discover(None, **loaded))["computed"]


def test_an_fp8_checkpoint_is_read_on_the_cpu_beside_a_gpu(fp8, tmp_path, simulated):
    fp8.config.quantization_config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    source = saved(fp8, tmp_path)
    assert source.model(torch.float32, "cpu").layers[0].mlp.up_proj.weight.dtype == torch.float32
    assert_right(source, fp8.model)


@pytest.fixture
def no_kernels(monkeypatch):
    """Fail the test if Transformers asks the hub for a kernel, or looks for layers to replace by one."""

    def refuse(*arguments, **_):
        pytest.fail(f"Transformers went for a kernel: {arguments[0]!r:.60}")

    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", refuse)
    monkeypatch.setattr("transformers.modeling_utils.kernelize", refuse)


def hidden_states(model, device):
    with torch.inference_mode():
        return model(torch.arange(5, 12, device=device)[None]).last_hidden_state.cpu()


def test_an_fp8_checkpoint_runs_on_a_gpu_without_the_hubs_kernels(fp8, tmp_path, monkeypatch, cuda, no_kernels):
    expected = hidden_states(fp8.model, "cpu")
    monkeypatch.setattr(finegrained_fp8, "fp8_linear", None)
    fp8.config.quantization_config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    loaded = saved(fp8, tmp_path).model(torch.float32, cuda)
    torch.testing.assert_close(hidden_states(loaded, cuda), expected, atol=1e-4, rtol=1e-4)


def test_an_mxfp4_checkpoint_runs_on_a_gpu_without_the_hubs_kernels(tmp_path, cuda, no_kernels):
    model = hf.AutoModelForCausalLM.from_config(small_config("gpt_oss", layer_types=["full_attention"] * 2))
    packed = {}
    for name, weight in model.named_parameters():
        if name.endswith(("gate_up_proj", "down_proj")):
            experts, inputs, outputs = weight.shape
            # A byte holds two values, and code c stands for c / 2 up to 2. A scale of 124 stands for 1 / 8.
            codes = torch.randint(5, (experts, outputs, inputs // 32, 16, 2), dtype=torch.uint8)
            weight.data = (codes.flatten(2) / 16).mT.contiguous()
            packed[f"{name}_blocks"] = codes[..., 0] + 16 * codes[..., 1]
            packed[f"{name}_scales"] = torch.full(codes.shape[:3], 124, dtype=torch.uint8)
        else:
            packed[name] = weight.data
    expected = hidden_states(model.model.eval(), "cpu")
    model.config.quantization_config = {"quant_method": "mxfp4"}
    saved(model, tmp_path)
    safetensors.torch.save_file(packed, tmp_path / "model.safetensors")
    loaded = ModelSource(find(str(tmp_path))).model(torch.float32, cuda)
    torch.testing.assert_close(hidden_states(loaded, cuda), expected, atol=1e-4, rtol=1e-4)


def test_weights_that_only_the_hubs_kernels_can_read_need_trust(tmp_path, no_kernels):
    model = hf.AutoModelForCausalLM.from_config(small_config("llama"))
    model.config.quantization_config = {"quant_method": "eetq"}
    with pytest.raises(InputError, match=r"eetq weights.*--trust-remote-code"):
        saved(model, tmp_path).model(torch.float16, "cpu")


def test_no_layer_is_replaced_by_a_kernel_from_the_hub_on_a_cpu(tmp_path, no_kernels):
    model = hf.AutoModelForCausalLM.from_config(small_config("llama")).eval()
    assert_right(saved(model, tmp_path), model.model)


def _by_bitsandbytes(**options):
    pytest.importorskip("bitsandbytes")
    return hf.BitsAndBytesConfig(llm_int8_skip_modules=["lm_head", "model.layers.0.mlp.up_proj"], **options)


def _by_torchao():
    return hf.TorchAoConfig(pytest.importorskip("torchao.quantization").Int8WeightOnlyConfig())


QUANTISERS = {
    "8-bit": lambda: _by_bitsandbytes(load_in_8bit=True, llm_int8_threshold=0.0),
    "4-bit": lambda: _by_bitsandbytes(load_in_4bit=True, bnb_4bit_use_double_quant=True),
    "torchao": _by_torchao,
}


def quantised(how, folder):
    config = QUANTISERS[how]()
    saved(hf.AutoModelForCausalLM.from_config(small_config("llama", initializer_range=0.2)), folder)
    return hf.AutoModelForCausalLM.from_pretrained(folder, quantization_config=config, device_map="cpu")


@pytest.mark.parametrize("how", QUANTISERS)
def test_a_quantised_model_gives_its_own_vectors_when_loaded_or_named(how, tmp_path):
    model = quantised(how, tmp_path / "plain")
    named = saved(model, tmp_path / "quantised")
    assert_right(adopt(model, tiny.wordpiece()), model.model)
    assert_right(named, model.model)


def test_an_adapter_is_not_rounded_into_quantised_weights(tmp_path):
    peft = pytest.importorskip("peft")
    base = saved(quantised("4-bit", tmp_path / "plain"), tmp_path / "base").spec.name
    config = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)
    adapted = peft.get_peft_model(hf.AutoModelForCausalLM.from_pretrained(base), config)
    assert_right(saved(adapted, tmp_path / "adapter"), adapted.get_base_model().model)


class _ScaledBytes(torch.nn.Parameter):
    """A weight that carries its scale, as those of bitsandbytes do."""


class _ByteLinear(torch.nn.Module):
    def __init__(self, plain):
        super().__init__()
        scale = plain.weight.data.abs().max() / 127
        self.weight = _ScaledBytes((plain.weight.data / scale).round().to(torch.int8), requires_grad=False)
        self.weight.scale = scale

    def forward(self, x):
        return x @ (self.weight * self.weight.scale).T


def test_a_weight_keeps_the_scale_that_it_carries():
    model = hf.AutoModel.from_config(small_config("llama"))
    model.layers[0].mlp.up_proj = _ByteLinear(model.layers[0].mlp.up_proj)
    assert_right(adopt(model, tiny.wordpiece()), model)


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_torch_has_quantised_gives_its_own_hidden_states():
    model = torch.ao.quantization.quantize_dynamic(tiny.build("bert")[0], {torch.nn.Linear})
    inputs = tiny.wordpiece()("the city", return_tensors="pt")
    loaded = adopt(model, tiny.wordpiece()).model(torch.float16, "cpu")
    assert torch.equal(loaded(**inputs)[0], model(**inputs)[0])


def with_towers(kind):
    """A small model of four blocks that reads images too."""
    text = small_config(hf.AutoConfig.for_model(kind).text_config.model_type, num_hidden_layers=4).to_dict()
    text.pop("layer_types", None)
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    if kind.startswith("qwen"):
        text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
        vision = {"depth": 1, "hidden_size": 32, "embed_dim": 32, "num_heads": 2, "out_hidden_size": 32}
    config = hf.AutoConfig.for_model(kind, text_config=text, vision_config=vision)
    return hf.AutoModelForImageTextToText.from_config(config).eval()


@pytest.mark.parametrize(
    "kind",
    [
        "gemma3",
        "qwen2_5_vl",
        *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("qwen2_vl", "qwen3_vl", "mistral3", "llava")),
    ],
)
def test_of_a_decoder_that_reads_images_only_the_needed_blocks_are_loaded(kind, tmp_path):
    model = with_towers(kind)
    source = saved(model, tmp_path)
    loaded = source.model(torch.float32, "cpu", highest=1)
    shorter = hf.AutoModel.from_config(placing.cut_short(model.config, 1).text_config)
    assert source.spec.is_decoder
    assert len(loaded.layers) == 2
    assert loaded.num_parameters() == shorter.num_parameters()
    assert_right(source, model, layers=(0, 1, 4))
    assert_right(adopt(model, tiny.wordpiece()), model, layers=(0, 1, 4))
    encoder = Encoder(source, "float32", "cpu", Reading(), highest=1)
    found = encoder.encode(encoder.prepare(Words.every(SENTENCES)), [1], "float32", lambda _: None).vectors[1]
    np.testing.assert_allclose(found, encoded(source, [1])[1], atol=1e-5)


@pytest.mark.parametrize("kind", ["gemma3", "qwen2_5_vl"])
def test_a_decoder_that_reads_images_has_its_head(kind, tmp_path, discover):
    model = with_towers(kind)
    source = saved(model, tmp_path / "model")
    run = discover(LINES, model=source.spec.name, **SMALL_RUN)
    explanation = lc_ray.explain(run, "the city is", assign="nearest", progress=False)
    logits = model(input_ids=source.tokenizer()("the city is", return_tensors="pt")["input_ids"]).logits[0, -1]
    assert task_of(source) is Task.CAUSAL
    assert explanation.probability == pytest.approx(logits.softmax(0).max().item(), rel=1e-4)


def gemma3n_config():
    sizes = {"num_hidden_layers": 4, "intermediate_size": 64, "num_kv_shared_layers": 2, "laurel_rank": 4}
    sizes |= {"vocab_size_per_layer_input": 2000, "hidden_size_per_layer_input": 8}
    layers = {"layer_types": ["sliding_attention", "full_attention"] * 2, "activation_sparsity_pattern": [0.0] * 4}
    return small_config("gemma3n_text", **sizes, **layers)


def test_gemma_3n_gives_the_stream_that_its_blocks_work_on(tmp_path):
    model = hf.AutoModelForCausalLM.from_config(gemma3n_config()).eval()

    class MainStream(torch.nn.Module):
        def forward(self, **inputs):
            return SimpleNamespace(hidden_states=[state[0] for state in model(**inputs).hidden_states])

    assert_right(saved(model, tmp_path), MainStream(), layers=(0, 2, 4))


def test_gemma_3n_is_loaded_without_its_other_towers(tmp_path):
    model = hf.AutoModel.from_config(gemma3n_config())
    tiny.wordpiece().save_pretrained(tmp_path)
    hf.Gemma3nConfig(text_config=gemma3n_config()).save_pretrained(tmp_path)
    weights = {f"model.language_model.{name}": weight for name, weight in model.state_dict().items()}
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    expected = encoded(adopt(model, tiny.wordpiece()), [4])[4]
    np.testing.assert_allclose(encoded(ModelSource(find(str(tmp_path))), [4])[4], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "changes", "expected"),
    [
        *[(kind, {}, True) for kind in ("qwen2_5_vl", "qwen3_vl_moe", "mllama", "glm4v", "chameleon", "qwen2_5_omni")],
        *[(kind, {}, False) for kind in ("bert", "xlnet", "clip", "blip", "t5", "florence2", "paligemma")],
        ("gemma3_text", {"use_bidirectional_attention": True}, False),
        ("bert", {"is_decoder": True}, True),
    ],
)
def test_a_decoder_is_told_by_how_it_reads(kind, changes, expected):
    assert is_decoder(hf.AutoConfig.for_model(kind, **changes)) is expected
