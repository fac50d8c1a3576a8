"""`bcn train` and `run.assign`, against scikit-learn and plain loops."""

import contextlib
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import tiny
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

import lc_ray
from lc_ray.bcn.classifier import fitting as training
from lc_ray.bcn.classifier import scores
from lc_ray.bcn.classifier import stages as stage
from lc_ray.bcn.classifier.model import Classifier


def stored(run, pattern):
    return pd.concat(map(pd.read_parquet, sorted(Path(run).glob(pattern))), ignore_index=True)


def probabilities(run, x):
    (path,) = Path(run).glob("fit/*/weights-*")
    tensors = safetensors.numpy.load_file(path)
    return softmax((x - tensors["mean"]) @ tensors["weight"].T + tensors["bias"], 1)


@pytest.fixture
def untrained(trained_run, tmp_path):
    def copy(name="copy"):
        made = shutil.ignore_patterns("splits", "fit", "classifier*")
        return shutil.copytree(trained_run[0].path, tmp_path / name, ignore=made)

    return copy


@pytest.mark.slow
def test_the_fit_is_scikit_learns_and_the_figures_are_a_plain_count(trained_run):
    run, found = trained_run
    x, y, split = run.vectors(3), run.concepts(3), stored(run.path, "splits/*/*.parquet")["split"].to_numpy()
    assert 0.06 < (split == 2).mean() < 0.14 and found["converged"]
    peer = LogisticRegression(tol=1e-8, max_iter=5000).fit(x[split == 0].astype(float), y[split == 0])
    expected = softmax(peer.decision_function(x) / found["temperature"], 1)
    assert np.abs(probabilities(run.path, x) - expected).mean(0).sum() < 0.005

    p, truth = probabilities(run.path, x[split == 2]), y[split == 2]
    right, kept, held = p.argmax(1) == truth, p.max(1) >= 0.97, found["held_out"]
    centroids = NearestCentroid().fit(x[split == 0], y[split == 0])
    assert [held[name] for name in ("accuracy", "kept", "precision", "nearest_centroid")] == pytest.approx(
        [right.mean(), kept.mean(), right[kept].mean(), centroids.score(x[split == 2], truth)]
    )
    by_concept = pd.read_csv(found["files"][0])
    assert by_concept["name"].tolist() == [f"'{n}" if n[0] in "-=+@" else n for n in run.summary(3)["name"].to_pylist()]
    assert by_concept["held_out_assigned"].tolist() == np.bincount(p.argmax(1)[kept], minlength=found["k"]).tolist()


def test_unseen_words_are_scored_by_a_fit_that_never_saw_them(trained_run):
    run, found = trained_run
    targets, words = stored(run.path, "splits/*/*.parquet"), run.tokens().to_pandas()["word"].str.lower()
    unseen, x, y = targets["unseen"].to_numpy(), run.vectors(3), run.concepts(3)
    assert not set(words[unseen]) & set(words[~unseen])
    learn = ~unseen & (targets["split"] == 0).to_numpy()
    peer = LogisticRegression(tol=1e-8, max_iter=5000).fit(x[learn].astype(float), y[learn])
    assert found["unseen"]["accuracy"] == pytest.approx(peer.score(x[unseen], y[unseen]), abs=0.005)
    sentences = run.tokens().to_pandas().assign(split=targets["split"]).groupby("sentence_id")["split"]
    assert sentences.nunique().max() == 1


def test_temperature_mends_a_fit_that_is_too_timid(untrained):
    found = lc_ray.train_classifier(run := untrained(), penalty=300, progress=False)
    held = stored(run, "fit/*/*.parquet").query("group == 'held_out'")
    assert found["temperature"] < 0.6 and abs(held["confidence"].mean() - found["held_out"]["accuracy"]) < 0.1


@pytest.mark.parametrize("how", ["standardize", "l2"])
def test_a_normalised_run_is_classified_in_its_own_space(untrained, how):
    run = lc_ray.discover(None, untrained(), normalize=how, progress=False)
    found = lc_ray.train_classifier(run, progress=False)
    (weights,) = Path(run.path).glob("fit/*/weights-*")
    concept, _ = Classifier.from_bytes(weights.read_bytes(), "cpu")(torch.from_numpy(run.vectors(3)))
    assert (concept.numpy() == run.concepts(3)).mean() >= found["held_out"]["accuracy"] > 0.6


def test_a_precision_picks_its_threshold_without_a_new_fit(trained_run, tmp_path, cli):
    run = shutil.copytree(trained_run[0].path, tmp_path / "run")
    found = cli("bcn", "train", run, "--precision", "0.7", "--json").json
    rows = stored(run, "fit/*/*.parquet").query("group == 'held_out' and confidence >= @found['threshold']")
    assert (rows["predicted"] == rows["concept"]).mean() >= 0.7 and found["threshold"] != 0.97
    assert cli("bcn", "train", run, "--json").json["threshold"] == found["threshold"]
    assert cli("bcn", "train", run, "--threshold", 0.5, "--json").json["threshold"] == 0.5
    assert len(list(run.glob("fit/*"))) == 1


def calibrated(count, generator):
    """Predictions that are right as often as they say, so that a threshold t has the precision (t + 1) / 2."""
    confidence = generator.uniform(0.5, 1, count).astype(np.float32)
    wrong = generator.random(count) > confidence
    return scores.Predictions(np.zeros(count, int), wrong.astype(int), confidence, np.zeros(count, int))


@pytest.mark.parametrize(
    ("count", "alike", "least_answered"), [(300, 1, 0), (2000, 1, 30), (8000, 1, 150), (8000, 10, 5)]
)
def test_a_chosen_threshold_seldom_misses_its_precision(count, alike, least_answered):
    """Each held-out sentence has `alike` occurrences, which are all right or all wrong."""
    generator = np.random.default_rng(0)
    true_precisions = []
    sentence = np.arange(2 * count) // alike
    for _ in range(200):
        held_out = calibrated(2 * count // alike, generator).take(sentence)
        with contextlib.suppress(lc_ray.InputError):
            threshold = scores.threshold_for(0.95, calibrated(count, generator), held_out, sentence)
            true_precisions.append((threshold + 1) / 2)
    assert len(true_precisions) >= least_answered
    assert sum(precision < 0.95 for precision in true_precisions) <= 200 * (1 - scores.SURENESS)


def test_plenty_of_text_gives_a_threshold_close_to_the_lowest_possible():
    generator = np.random.default_rng(0)
    calibration = calibrated(200_000, generator)
    assert 0.9 <= scores.threshold_for(0.95, calibration, calibrated(400_000, generator), np.arange(400_000)) < 0.93


def test_copies_of_the_held_out_sentences_vouch_for_nothing_more(discover, tmp_path):
    vouched = []
    for copies in (1, 4):
        run = discover(
            tiny.SAMPLE[:80] * copies, tmp_path / str(copies), layers=[0], k=3, keep_all=True, tagset="casing"
        )
        with pytest.raises(lc_ray.InputError, match="No threshold") as refusal:
            lc_ray.train_classifier(run, precision=0.999, progress=False)
        vouched.append(re.search(r"The ([\d,]+) distinct", str(refusal.value))[1])
    assert vouched[0] == vouched[1]


def test_a_precision_that_cannot_be_shown_is_refused_and_the_classifier_stays(trained_run, tmp_path, cli):
    run = shutil.copytree(trained_run[0].path, tmp_path / "run")
    with pytest.raises(lc_ray.InputError, match=r"No threshold gives a precision of 0\.9999") as refusal:
        lc_ray.train_classifier(run, precision=0.9999)
    assert len(lc_ray.open_run(run).assign(["The bank cut its rates."])) > 0
    assert cli("bcn", "train", run, "--json").json["threshold"] == 0.97
    most = float(re.search(r"vouch for (\S+) at most", str(refusal.value))[1])
    assert lc_ray.train_classifier(run, precision=most)["held_out"]["precision"] > most


def test_an_interrupted_fit_resumes_to_the_same_classifier(trained_run, untrained, monkeypatch):
    run, real = untrained(), training._Leader._keep

    def keep(self, all_words, fit, now=False):
        real(self, all_words, fit, True)
        if all_words and fit.passes > 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training._Leader, "_keep", keep)
        lc_ray.train_classifier(run, progress=False)
    assert "resumed after" in lc_ray.train_classifier(run, progress=False)["notes"][0]
    x = trained_run[0].vectors(3)
    assert np.abs(probabilities(run, x) - probabilities(trained_run[0].path, x)).max() < 0.05


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_two_ray_train_workers_survive_a_loss_and_match_one_process(shared_ray, trained_run, untrained, monkeypatch):
    run = untrained()

    def mortal(plan, team, advance):
        from lc_ray.bcn.classifier import fitting as training

        def step(count):
            if (run / plan.checkpoint).exists() and not (run / "died").exists():
                (run / "died").touch()
                os._exit(1)

        training.train(plan, team.rank, team.size, team.device, step)

    monkeypatch.setattr(stage, "_on_worker", mortal)
    found = lc_ray.train_classifier(run, engine="ray", workers=2, device="cpu", progress=False)
    assert (run / "died").exists() and "resumed after" in found["notes"][0]
    assert found["held_out"]["occurrences"] == trained_run[1]["held_out"]["occurrences"]
    x = trained_run[0].vectors(3)
    assert np.abs(probabilities(run, x) - probabilities(trained_run[0].path, x)).max() < 0.05


def test_assign_gives_each_word_the_classifiers_answer(trained_run, bert):
    run, words = trained_run[0], ["The", "\u200b", "bank", "unbuttoned", "[SEP]", "."]
    table = run.assign(["", words, "It fell, again."], words="all").to_pandas()
    assert table["word"].tolist() == [*words, "It", "fell", ",", "again", "."]
    assert table["sentence_id"].tolist() == [1] * 6 + [2] * 5
    assert table["concept"].isna().tolist() == [i == 1 for i in range(11)]
    p = probabilities(run.path, np.stack([v[3] for v in tiny.plain_vectors(*bert, words).values()]))
    own = table[:6].dropna()
    assert own["concept"].tolist() == p.argmax(1).tolist() and own["confident"].tolist() == (p.max(1) >= 0.97).tolist()
    np.testing.assert_allclose(own["confidence"], p.max(1), atol=1e-3)
    assert run.assign([]).num_rows == 0 and run.assign("One sentence")["position"].to_pylist() == [0, 1]


def test_a_classifier_belongs_to_its_clustering(trained_run, tmp_path):
    path = shutil.copytree(trained_run[0].path, tmp_path / "run")
    assert lc_ray.discover(None, path, k=5, progress=False).assign("A word", words="all")["confidence"].null_count == 2
    assert (
        lc_ray.discover(None, path, k=trained_run[1]["k"], progress=False).assign("A word")["confidence"].null_count
        == 0
    )


def test_a_model_loaded_in_python_is_asked_for_again(bert, corpus, tmp_path):
    run = lc_ray.discover(corpus, tmp_path, model=bert[0], tokenizer=bert[1], layers=[1], k=5, tagset="casing")
    lc_ray.train_classifier(run, progress=False)
    with pytest.raises(lc_ray.InputError, match="loaded in Python"):
        lc_ray.open_run(tmp_path).assign("A word")
    assert lc_ray.open_run(tmp_path).assign("A word", model=bert[0], tokenizer=bert[1]).equals(run.assign("A word"))
    other = tiny.build("roberta")
    with pytest.raises(lc_ray.InputError, match="not the one"):
        lc_ray.open_run(tmp_path).assign("A word", model=other[0], tokenizer=other[1])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--layer", "1"], "has 3"),
        (["--precision", "99"], "--precision"),
        (["--precision=.9", "--threshold=.9"], "both"),
    ],
)
def test_bad_settings_are_named(trained_run, cli, flags, said):
    outcome = cli("bcn", "train", trained_run[0].path, *flags)
    assert outcome.code == 2 and said in outcome.err
