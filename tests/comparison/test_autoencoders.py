"""Sparse autoencoders: reading them as their own libraries do, matching them with concepts, and using them as tags."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import tiny
import torch
from sklearn.metrics import precision_recall_fscore_support, r2_score

import lc_ray
from lc_ray import InputError
from lc_ray.discovery.tagging import stage
from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.encode.autoencoder_files import read_autoencoder
from lc_ray.encode.autoencoder_hooks import check_fits
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import BY_MODULES
from lc_ray.run.catalogue import TAGS
from lc_ray.run.shuffling import Shuffling
from lc_ray.run.stored import open_finished

KINDS = ["standard", "gated", "jumprelu", "topk", "batchtopk", "layer_norm", "constant_norm", "average_norm", "older"]
KINDS += ["sparsify_topk/h.1", "sparsify_groupmax/h.1"]
# One process imports SAELens for all these tests.
pytestmark = pytest.mark.xdist_group("autoencoders")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The checkpoints that tests/autoencoder_peers.py trained with SAELens and sparsify."""
    folder = tmp_path_factory.mktemp("autoencoders")
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/autoencoders.zip", folder)
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run on the model that those were trained on."""
    folder = tmp_path_factory.mktemp("decoder")
    for part in tiny.build("gpt2"):
        part.save_pretrained(folder / "model")
    settings = {"preset": "decoder", "pooling": "last", "layers": [2, 3], "k": 10, "tagset": "casing"}
    settings |= {"shard_size": 30, "progress": False}
    return lc_ray.discover(tiny.SAMPLE[:80], folder / "run", model=folder / "model", **settings)


def activations(checkpoint, run):
    return read_autoencoder(str(checkpoint)).encode(torch.tensor(run.vectors(2)).float()).activations.numpy()


def changed(saved, tmp_path, kind, **values):
    folder = shutil.copytree(saved / kind, tmp_path / Path(kind).name, dirs_exist_ok=True)
    (folder / "cfg.json").write_text(json.dumps(json.loads((saved / kind / "cfg.json").read_text()) | values))
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_features_and_errors_are_those_of_the_checkpoints_own_library(kind, saved):
    theirs = safetensors.torch.load_file(saved / "results.safetensors")
    ours = read_autoencoder(str(saved / kind)).encode(theirs["vectors"])
    assert torch.equal(ours.activations > 0, theirs[f"{kind} features"] > 0) and ours.activations.any()
    torch.testing.assert_close(ours.activations, theirs[f"{kind} features"], rtol=1e-4, atol=1e-4)
    errors = (theirs[f"{kind} reconstruction"] - theirs["vectors"]).square().sum(1)
    torch.testing.assert_close(ours.squared_errors, errors, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", ["topk", "sparsify_topk/h.1"])
def test_each_concepts_best_features_are_scored_as_scikit_learn_does(kind, run, saved, tmp_path):
    found = lc_ray.compare_sae(run, saved / kind, tmp_path, match=0.35, progress=False)
    fires = activations(saved / kind, run) > 0
    kept = np.flatnonzero(fires.sum(0) >= 5)
    scores = np.array(
        [
            precision_recall_fscore_support(np.tile((run.concepts(2) == concept)[:, None], len(kept)), fires[:, kept])[
                :3
            ]
            for concept in range(10)
        ]
    )
    table = found.concepts.to_pandas()
    for concept, rows in table.groupby("concept"):
        np.testing.assert_allclose(rows["f1"], np.sort(scores[concept, 2])[::-1][:3])
        own = scores[concept][:, np.searchsorted(kept, rows["feature"])].T
        np.testing.assert_allclose(rows[["precision", "recall", "f1"]], own)
    matches = scores[:, 2] >= 0.35
    sides = found.summary
    assert (sides["concepts"]["matched"], sides["features"]["matched"]) == (matches.any(1).sum(), matches.any(0).sum())
    assert sides["features"]["share_unmatched"] == pytest.approx(1 - matches.any(0).mean())
    shuffling = Shuffling.of(open_finished(run.path), 0)
    members = (run.concepts(2)[:, None] == np.arange(10)).astype(int)
    by_unit = []
    for shuffler in shuffling.read_shufflers(shuffling.read_words()).values():
        shuffles = (fires[shuffler.donors(number)] for number in range(99))
        f1 = [2 * members.T @ one / (members.sum(0)[:, None] + one.sum(0)) * (one.sum(0) >= 5) for one in shuffles]
        by_unit.append((np.array(f1) >= 0.35).any(2).sum(1).mean())
    assert sides["concepts"]["by_chance"] == pytest.approx(max(by_unit))
    assert len(pd.read_parquet(tmp_path / "features.parquet")) == len(kept) and sides["layer"] == 2

    vectors = run.vectors(2).astype(np.float32)
    (weights,) = map(safetensors.torch.load_file, (saved / kind).glob("sae*.safetensors"))
    rebuilt = activations(saved / kind, run) @ weights["W_dec"].numpy() + weights["b_dec"].numpy()
    assert sides["variance_explained"] == pytest.approx(
        r2_score(vectors, rebuilt, multioutput="variance_weighted"), abs=1e-3
    )
    strongest = run.tokens()["word"][int(activations(saved / kind, run)[:, kept[0]].argmax())].as_py()
    assert found.features["words"][0].as_py().startswith(strongest)


@pytest.mark.parametrize("reason", ["too rarely", "never"])
def test_an_autoencoder_without_a_feature_that_fires_often_enough_has_a_report(reason, cli, run, saved, tmp_path):
    folder = changed(saved, tmp_path, "standard")
    if reason == "never":
        weights = safetensors.torch.load_file(saved / "standard/sae_weights.safetensors")
        safetensors.torch.save_file(weights | {"b_enc": weights["b_enc"] - 1e4}, folder / "sae_weights.safetensors")
    shown = cli(
        "sae", run.path, folder, "-o", tmp_path / "out", "--min-firings", 10**6 if reason == "too rarely" else 5
    )
    assert shown.code == 0
    assert "64 feature(s) fire on fewer" in shown.out + shown.err
    assert pd.read_parquet(tmp_path / "out/concepts.parquet")["feature"].isna().tolist() == [True] * 10
    assert "f1" in pd.read_csv(tmp_path / "out/features.csv").columns


def test_a_stored_tag_set_from_before_the_libraries_is_made_again(run, saved, tmp_path, monkeypatch):
    copy = shutil.copytree(run.path, tmp_path / "run")
    with monkeypatch.context() as earlier:
        earlier.setitem(stage._STAGES, "sae", TAGS)
        earlier.setattr(Autoencoder, "checksum", lambda _: "of the files")
        earlier.setattr(Autoencoder, "as_trained", lambda _, vectors: -vectors.float())
        lc_ray.discover(None, copy, tagset=f"top=sae:{saved / 'topk'}", progress=False)
    assert any("tag set top" in note and "outdated" in note for note in lc_ray.status(copy)["notes"])
    again = lc_ray.discover(None, copy, progress=False)
    assert again.tags("top")["tag"].to_pylist() == [f"f{n}" for n in activations(saved / "topk", run).argmax(1)]
    assert not any("outdated" in note for note in lc_ray.status(copy)["notes"])


def test_without_the_extra_the_error_says_how_to_get_it(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "sparsify", None)
    with pytest.raises(InputError, match=r"pip install 'lc-ray\[sae\]'"):
        read_autoencoder(str(saved / "sparsify_topk/h.1"))


def test_the_command_prints_both_sides_and_writes_a_page(cli, run, saved, tmp_path):
    shown = cli("sae", run.path, saved / "gated", "-o", tmp_path)
    assert shown.code == 0 and "The other side lacks" in shown.out
    assert "Features that no concept matches" in (tmp_path / "report.html").read_text()


def test_a_gpu_finds_the_same(cuda, run, saved, tmp_path):
    here = lc_ray.compare_sae(run, saved / "topk", tmp_path / "here", device="cpu", progress=False)
    there = lc_ray.compare_sae(run, saved / "topk", tmp_path / "there", device="cuda", progress=False)
    assert there.concepts.equals(here.concepts) and there.features.equals(here.features)
    copy = shutil.copytree(run.path, tmp_path / "run")
    tagged = lc_ray.discover(None, copy, tagset=f"top=sae:{saved / 'topk'}", device="cuda", progress=False)
    assert tagged.tags("top")["tag"].to_pylist() == [f"f{n}" for n in activations(saved / "topk", run).argmax(1)]


def test_chosen_features_are_a_tag_set_even_from_a_layer_that_is_not_studied(run, saved, tmp_path):
    fires = activations(saved / "topk", run) > 0
    first, second = np.argsort(-fires.sum(0))[:2]
    copy = shutil.copytree(run.path, tmp_path / "run")
    tagged = lc_ray.discover(
        None, copy, layers=[3], tagset=f"two=sae:{saved / 'topk'}#{first},f{second}", progress=False
    )
    found = tagged.tags("two").to_pandas().groupby("tag")["token_id"].apply(list).to_dict()
    assert found == {f"f{feature}": np.flatnonzero(fires[:, feature]).tolist() for feature in (first, second)}
    with pytest.raises(InputError, match="features 0 to 63"):
        lc_ray.discover(None, copy, tagset=f"two=sae:{saved / 'topk'}#64", progress=False)


@pytest.mark.parametrize(
    ("kind", "values", "cause"),
    [
        ("topk", {"metadata": {"hook_name": "blocks.0.hook_resid_post"}}, "--layers 1"),
        ("topk", {"metadata": {"hook_name": "blocks.2.hook_resid_post"}}, "--site layers.2"),
        ("topk", {"metadata": {"hook_name": "blocks.1.hook_mlp_out"}}, "--site mlp"),
        ("topk", {"metadata": {"hook_name": "blocks.9.hook_resid_pre"}}, "has only 3 blocks"),
        ("topk", {"metadata": {}}, "Give --layer"),
        ("topk", {"k": 1000}, "can't be read"),
        ("topk", {"architecture": "batchtopk"}, "save_inference_model"),
        ("topk", {"metadata": {"hook_name": "blocks.1.attn.hook_z"}}, "--site heads"),
        ("topk", {"metadata": {"hook_name": "blocks.1.attn.hook_q"}}, "doesn't know that place"),
        ("topk", {"metadata": {"hook_name": "blocks.1.attn.hook_z", "hook_head_index": 0}}, "a single head"),
        ("topk", {"metadata": {"hook_name": "transformer.h.1.mlp"}}, "--site mlp.output"),
        ("standard", {"normalize_activations": "expected_average_only_in"}, "doesn't say by how much"),
        ("standard", {"normalize_activations": "covariance_whitening"}, "doesn't say by how much"),
        ("older", {"normalize_activations": True}, "doesn't say by how much"),
        ("sparsify_topk/h.1", {"signed": True}, "keeps the signs"),
        ("standard", {"architecture": "gated"}, "Missing key.*b_gate"),
        ("sparsify_topk/h.1", {"transcode": True}, "reads h.1.input.*--layers 1"),
    ],
)
def test_an_autoencoder_that_does_not_fit_the_run_is_refused(kind, values, cause, run, saved, tmp_path):
    with pytest.raises(InputError, match=cause):
        lc_ray.compare_sae(run, changed(saved, tmp_path, kind, **values), tmp_path / "out", progress=False)
    assert not (tmp_path / "out").exists()


def test_vectors_from_the_modules_of_sentence_transformers_are_refused(run, saved):
    model = open_finished(run.path).model
    with pytest.raises(InputError, match="--sentence-pooling"):
        check_fits(read_autoencoder(str(saved / "topk")), model, Reading(pooling=BY_MODULES), "It")


def test_a_wrong_folder_or_a_damaged_file_is_refused(saved, tmp_path):
    with pytest.raises(InputError, match=r"Its folders h\.1 may"):
        read_autoencoder(str(saved / "sparsify_topk"))
    with pytest.raises(InputError, match="is no folder here, and the hub"):
        read_autoencoder("nobody/nothing/layers.1")
    weights = changed(saved, tmp_path, "topk") / "sae_weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(InputError, match="can't be read"):
        read_autoencoder(str(weights.parent))
