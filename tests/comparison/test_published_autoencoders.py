"""Published autoencoders get the vectors that they were trained on, and give the features that SAELens gives."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest
import tiny
import torch
import transformers as hf

import lc_ray
from lc_ray import InputError
from lc_ray.encode.autoencoder_files import read_autoencoder
from lc_ray.encode.autoencoder_libraries import library, registry

pytestmark = pytest.mark.xdist_group("autoencoders")
TEXTS = [text for text in tiny.SAMPLE if len(text) < 90][:20]
SETTINGS = {"encode": "text", "pooling": "last", "store_dtype": "float32", "k": 4, "tagset": "casing"}
SETTINGS |= {"keep_all": True, "drop_first_word": True, "shard_size": 8, "progress": False}
CENTRED = ("gpt2-small-res-jb", "blocks.2.hook_resid_pre")
SCALED = ("gpt2-small-mlp-tm", "blocks.1.hook_mlp_out")
LOADERS = ["gemma_2", "gemma_3", "llama_scope", "llama_scope_r1_distill", "dictionary_learning_1", "qwen_scope"]
LOADERS += ["deepseek_r1", "goodfire", "mwhanna_transcoder", "mntss_clt_layer_transcoder", "befond"]


@pytest.fixture(scope="module")
def layouts():
    """This imports SAELens, which is too slow to do while the tests are collected."""
    import published_autoencoders

    return published_autoencoders


@pytest.fixture(scope="module")
def gpt2():
    return tiny.build("gpt2")


@pytest.fixture(scope="module")
def run(gpt2, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    for part in gpt2:
        part.save_pretrained(folder / "model")
    return lc_ray.discover(TEXTS, folder / "run", model=folder / "model", layers=[2], **SETTINGS)


def with_opening_piece(run, model, tokenizer, module, side="output"):
    """Each occurrence's last piece at a module, by a plain pass over the opening piece and the text."""
    rows = []
    tokens = run.tokens().to_pandas()
    for sentence_id, words in enumerate(run.sentences()["words"].to_pylist()):
        text = TEXTS[sentence_id]
        pieces = tokenizer(text, add_special_tokens=False)
        state = state_at(model, [tokenizer.bos_token_id, *pieces["input_ids"]], module, side)
        ends = [0]
        for word in words:
            ends.append(text.index(word, ends[-1]) + len(word))
        for position in tokens.query("sentence_id == @sentence_id")["position"]:
            rows.append(state[1 + pieces.char_to_token(ends[position + 1] - 1)])
    return torch.stack(rows)


def state_at(model, pieces, module, side):
    seen = []

    def keep(_, args, output):
        seen.append(args[0] if side == "input" else output)

    with model.get_submodule(module).register_forward_hook(keep), torch.no_grad():
        model(torch.tensor([pieces]))
    return seen[0][0]


def firings(found):
    counts = np.zeros(64, int)
    counts[found.features["feature"].to_numpy()] = found.features["firings"].to_numpy()
    return counts.tolist()


def their_firings(sae, vectors):
    counts = (sae.encode(vectors) != 0).sum(0)
    assert counts.any()
    return counts.tolist()


def from_pretrained(release, sae_id):
    return library("sae_lens").SAE.from_pretrained(release, sae_id)


def centred(vectors):
    return vectors - vectors.mean(1, keepdim=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("loader", LOADERS)
def test_every_layout_of_the_registry_gives_the_features_of_saelens(loader, layouts, tmp_path):
    release = next(name for name, lookup in registry().items() if lookup.conversion_func == loader)
    sae_id = layouts.first_of(release)
    vectors = torch.randn(20, 32, generator=torch.Generator().manual_seed(0))
    with layouts.published(release, sae_id, tmp_path):
        ours = read_autoencoder(f"{release}/{sae_id}")
        theirs = from_pretrained(release, sae_id).encode(vectors)
    assert theirs.any()
    torch.testing.assert_close(ours.encode(vectors).activations, theirs)
    assert layouts.site_needed(ours)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("named", ["release", "repository", "clone", "cache", "url"])
def test_the_registrys_scaling_factor_is_applied_however_the_checkpoint_is_named(named, layouts, tmp_path):
    lookup = registry()[SCALED[0]]
    folder = f"{lookup.repo_id}/{lookup.saes_map[SCALED[1]]}"
    cached = tmp_path / f"models--{lookup.repo_id.replace('/', '--')}/snapshots/0123/{lookup.saes_map[SCALED[1]]}"
    places = {"release": "/".join(SCALED), "repository": folder, "clone": tmp_path / folder, "cache": cached}
    places["url"] = f"memory://{folder}"
    vectors = torch.randn(20, 32, generator=torch.Generator().manual_seed(0))
    with layouts.published(*SCALED, tmp_path):
        shutil.copytree(tmp_path / folder, cached)
        fsspec.filesystem("memory").pipe({f"{folder}/{file.name}": file.read_bytes() for file in cached.iterdir()})
        ours = read_autoencoder(str(places[named]))
        theirs = from_pretrained(*SCALED).encode(vectors)
    unscaled = library("sae_lens").SAE.load_from_disk(cached).encode(vectors)
    torch.testing.assert_close(ours.encode(vectors).activations, theirs)
    assert not torch.allclose(theirs, unscaled)
    assert ours.weight_changes == ("center_writing_weights",)


def test_a_checkpoint_from_the_middle_of_training_is_scaled_by_its_own_factor(tmp_path):
    sae_lens = library("sae_lens")
    sae = sae_lens.StandardSAE(sae_lens.StandardSAEConfig(32, 64, normalize_activations="expected_average_only_in"))
    sae.save_model(tmp_path)
    library("sae_lens.training.activation_scaler").ActivationScaler(0.4).save(str(tmp_path / "activation_scaler.json"))
    vectors = torch.randn(20, 32)
    torch.testing.assert_close(read_autoencoder(str(tmp_path)).encode(vectors).activations, sae.encode(0.4 * vectors))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("where", ["cpu", "cuda", pytest.param("ray", marks=pytest.mark.slow)])
def test_gpt2_is_read_with_its_opening_piece_and_centred(where, request, layouts, run, gpt2, tmp_path):
    if where != "cpu":
        request.getfixturevalue("shared_ray" if where == "ray" else "cuda")
    settings = {"progress": False} | ({"engine": "ray", "workers": 1} if where == "ray" else {"device": where})
    name = "/".join(CENTRED)
    with layouts.published(*CENTRED, tmp_path / "hub"):
        sae = from_pretrained(*CENTRED)
        found = lc_ray.compare_sae(run, name, tmp_path / "out", min_firings=1, **settings)
        tagged = lc_ray.discover(None, shutil.copytree(run.path, tmp_path / "run"), tagset=f"f=sae:{name}", **settings)
    vectors = centred(with_opening_piece(run, *gpt2, "h.1"))
    strongest, features = sae.encode(vectors).max(1)
    assert firings(found) == their_firings(sae, vectors)
    assert firings(found) != their_firings(sae, centred(torch.tensor(run.vectors(2))))
    assert tagged.tags("f")["tag"].to_pylist() == [f"f{number}" for number in features[strongest > 0].tolist()]


@pytest.mark.slow
def test_the_last_block_is_read_before_the_final_norm(gpt2, tmp_path):
    sae = saelens_checkpoint(tmp_path / "sae", "TopKSAE", {"k": 4}, hook_name="blocks.2.hook_resid_post")
    run = lc_ray.discover(TEXTS, tmp_path / "run", model=gpt2[0], tokenizer=gpt2[1], site="layers.2", **SETTINGS)
    found = lc_ray.compare_sae(run, tmp_path / "sae", tmp_path / "out", min_firings=1, progress=False)
    assert firings(found) == their_firings(sae, with_opening_piece(run, *gpt2, "h.2"))


def saelens_checkpoint(folder, kind, options=None, **metadata):
    sae_lens = library("sae_lens")
    facts = library("sae_lens.saes.sae").SAEMetadata(prepend_bos=True, **metadata)
    torch.manual_seed(0)
    sae = getattr(sae_lens, kind)(getattr(sae_lens, f"{kind}Config")(32, 64, metadata=facts, **options or {}))
    sae.save_model(folder)
    return sae


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("hook", "site", "module", "side"),
    [
        ("hook_mlp_out", "mlp", "post_feedforward_layernorm", "output"),
        ("hook_attn_out", "attention", "post_attention_layernorm", "output"),
        ("attn.hook_z", "heads", "self_attn.o_proj", "input"),
        ("hook_resid_mid", "middle", "pre_feedforward_layernorm", "input"),
        ("mlp.hook_in", "mlp_input", "pre_feedforward_layernorm", "output"),
    ],
)
def test_gemma_is_read_at_each_hook_from_the_stored_vectors_and_never_centred(hook, site, module, side, tmp_path):
    tokenizer = tiny.byte_level(True)
    config = hf.Gemma2Config(**tiny.SIZES, num_key_value_heads=2, head_dim=16, vocab_size=len(tokenizer))
    model = hf.AutoModel.from_config(config).eval()
    run = lc_ray.discover(TEXTS, tmp_path / "run", model=model, tokenizer=tokenizer, layers=[2], site=site, **SETTINGS)
    changes = {"center_writing_weights": True}
    facts = {"hook_name": f"blocks.1.{hook}", "model_from_pretrained_kwargs": changes}
    sae = saelens_checkpoint(tmp_path / "sae", "TopKSAE", {"k": 4}, **facts)
    found = lc_ray.compare_sae(run, tmp_path / "sae", tmp_path / "out", min_firings=1, progress=False)
    assert firings(found) == their_firings(sae, with_opening_piece(run, model, tokenizer, f"layers.1.{module}", side))
    assert not any("began with" in note for note in found.summary["notes"])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("AbsTopKSAE", {"k": 4}),
        pytest.param("MatchingPursuitSAE", {"max_iterations": 3}, marks=pytest.mark.slow),
        pytest.param("TopKBSF", {"k": 2, "block_size": 2}, marks=pytest.mark.slow),
        ("TopKTranscoder", {"k": 4, "d_out": 16, "apply_b_dec_to_input": False}),
    ],
)
def test_signed_features_and_transcoders_fire_as_in_saelens(kind, options, run, gpt2, tmp_path):
    sae = saelens_checkpoint(tmp_path / "sae", kind, options, hook_name="blocks.1.hook_resid_post")
    found = lc_ray.compare_sae(run, tmp_path / "sae", tmp_path / "out", min_firings=1, progress=False)
    assert firings(found) == their_firings(sae, with_opening_piece(run, *gpt2, "h.1"))
    assert all(found.features["words"].to_pylist())
    assert (found.summary["variance_explained"] is None) == ("Transcoder" in kind)


@pytest.mark.slow
def test_a_transcoder_of_sparsify_reads_its_modules_input(gpt2, tmp_path):
    sparsify = library("sparsify")
    coder = sparsify.SparseCoder(32, sparsify.SaeConfig(num_latents=64, k=4, transcode=True, skip_connection=True))
    coder.save_to_disk(tmp_path / "h.1.mlp")
    settings = SETTINGS | {"model": gpt2[0], "tokenizer": gpt2[1], "layers": [2], "site": "mlp_input"}
    run = lc_ray.discover(TEXTS, tmp_path / "run", **settings)
    found = lc_ray.compare_sae(run, tmp_path / "h.1.mlp", tmp_path / "out", min_firings=1, progress=False)
    values, features, _ = coder.encode(torch.tensor(run.vectors(2)))
    assert firings(found) == features[values > 0].bincount(minlength=64).tolist()


def test_a_model_that_is_needed_again_is_asked_for(gpt2, tmp_path):
    run = lc_ray.discover(TEXTS[:3], tmp_path / "run", model=gpt2[0], tokenizer=gpt2[1], layers=[2], **SETTINGS)
    saelens_checkpoint(tmp_path / "sae", "StandardSAE", hook_name="blocks.1.hook_resid_post")
    with pytest.raises(InputError, match="needed again"):
        lc_ray.compare_sae(run.path, tmp_path / "sae", tmp_path / "out", progress=False)
    loaded = {"model": gpt2[0], "tokenizer": gpt2[1]}
    found = lc_ray.compare_sae(run.path, tmp_path / "sae", tmp_path / "out", progress=False, **loaded)
    assert "began with <s>" in found.summary["notes"][0]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gpt2-small-res-jb", "one of 13, such as blocks"),
        ("gpt2-small-res-jb/blocks.8.hook_resid_post", "such as .*blocks.8.hook_resid_pre"),
        ("gpt2-small-res-bj", "The registry has gpt2-small-res-jb"),
    ],
)
def test_a_wrong_name_gets_the_likely_ones(name, cause):
    with pytest.raises(InputError, match=cause):
        read_autoencoder(name)


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.mkdir, (self.path,)


def test_a_published_pickle_runs_no_code(layouts, tmp_path):
    release = "goodfire-llama-3.1-8b-instruct"
    with layouts.published(release, "layer_19", tmp_path):
        (file,) = tmp_path.rglob("*.pth")
        torch.save(MakesFolder(tmp_path / "made"), file)
        with pytest.raises(InputError, match="could run code"):
            read_autoencoder(f"{release}/layer_19")
    assert not (tmp_path / "made").exists()


@pytest.mark.slow
def test_the_libraries_contact_nothing_and_print_nothing(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/autoencoders.zip", tmp_path)
    program = """
import json, sys
contacts = []
def watch(event, args):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        contacts.append(repr(args))
        raise OSError("no network")
sys.addaudithook(watch)
from lc_ray.encode.autoencoder_files import read_autoencoder
for folder in sys.argv[1:]:
    read_autoencoder(folder)
print(json.dumps(contacts))
"""
    folders = [tmp_path / "topk", tmp_path / "sparsify_topk/h.1"]
    done = subprocess.run([sys.executable, "-c", program, *folders], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == []
