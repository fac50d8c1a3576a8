"""The point-of-view study: its targets, its vectors, and probes on planted signals."""

import os
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tiny
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

import lc_ray
from lc_ray.corpus import tweets
from lc_ray.corpus.formats import read_file
from lc_ray.corpus.words import splitter_for
from lc_ray.point_of_view import features, fitting, probing, search, structure
from lc_ray.point_of_view.k_search import DistanceTable
from lc_ray.point_of_view.masks import Sentence, parse_mask
from lc_ray.point_of_view.probe_inputs import INPUTS, Contexts, TagLayer
from lc_ray.run.records import digest

SEMCOR = """<contextfile concordance="brown">
<context filename="br-x01"><p pnum="1"><s snum="1">
<wf cmd="done" pos="NNP" lemma="person" wnsn="1" lexsn="1:03:00::" pn="person">Ada_Q._Byron</wf>
<wf cmd="done" pos="NN" lemma="person" wnsn="1" lexsn="1:03:00::">Bo</wf>
<wf cmd="done" pos="VB" lemma="sing" wnsn="1;2" lexsn="2:36:00::;2:32:00::">sang</wf>
<punc>&amp;</punc>
</s></p></context></contextfile>
"""
RAGANATO = """<?xml version="1.0" encoding="UTF-8" ?>
<corpus lang="en"><text id="d0"><sentence id="d0.s0">
<instance id="t0" lemma="person" pos="NOUN">Ada Q. Byron</instance>
<instance id="t1" lemma="person" pos="NOUN">Bo</instance>
<instance id="t2" lemma="sing" pos="VERB">sang</instance>
<wf lemma="&amp;" pos=".">&amp;</wf>
</sentence></text></corpus>
"""
KEYS = "t0 person%1:03:00::\r\nt1 person%1:03:00::\n\nt2 sing%2:36:00:: sing%2:32:00::"


def spans(mask, text, language="en", **row):
    sentence = Sentence({"text": text, "words": splitter_for("en", "unicode")(text)} | row, 0)
    return [" ".join(sentence.words[start:stop]) for start, stop, _ in parse_mask(mask, language).find(sentence)]


def test_a_word_is_found_in_any_script():
    assert spans("word:大学", "我们今天在大学学习。") == ["大学"]
    assert spans("word:don't", "I don’t.") == ["don ’t"]
    assert spans("word:kır", "KIR, kir ve KİR", "tr") == ["KIR"]


def test_semcor_and_raganato_give_the_same_sentence(tmp_path):
    (tmp_path / "a.xml").write_text(SEMCOR)
    (tmp_path / "b.data.xml").write_text("\ufeff" + RAGANATO * 2)
    (tmp_path / "b.gold.key.txt").write_text(KEYS)
    with zipfile.ZipFile(tmp_path / "semcor.zip", "w") as archive:
        archive.writestr("semcor/README", "Not XML")
        archive.writestr("semcor/brown1/tagfiles/br-x01.xml", SEMCOR)
    rows = [
        row
        for name in ("a.xml", "b.data.xml", "semcor.zip")
        for row in next(read_file(str(tmp_path / name), "utf-8")).to_pylist()
    ]
    assert len(rows) == 4 and all((row["words"], row["sense"]) == (rows[0]["words"], rows[0]["sense"]) for row in rows)
    row = {name: rows[0][name] for name in ("words", "sense")}
    assert spans("synset:person%1:03:00::", "Ada Q. Byron Bo sang &", **row) == ["Ada Q. Byron", "Bo"]
    assert spans("synset:sing%2:32:00::", "", **row) == ["sang"]
    for text, said in (
        (RAGANATO.replace("t2", "t9"), "no key for 't9'"),
        (SEMCOR[:200], "well-formed"),
        ("<a/>", "neither"),
    ):
        (tmp_path / "b.data.xml").write_text(text)
        with pytest.raises(lc_ray.InputError, match=said):
            list(read_file(str(tmp_path / "b.data.xml"), "utf-8"))


def test_masks_match_words_raw_text_and_tags():
    text = "Bank's banks, the bank-run at #GretaT and Greta  T. don't bank"
    assert spans("word:bank", text) == ["Bank", "bank"] and spans("word:don't", text) == ["don 't"]
    assert spans(r"regex:#?Greta *T\.?", text) == ["# GretaT", "Greta T."]
    assert spans("regex:an", text) == ["Bank", "banks", "bank-run", "and", "bank"] and spans("regex:x*", text) == []
    assert spans("regex:Haus", "Er geht zum Haus.", words=["Er", "geht", "zu", "dem", "Haus", "."]) == ["Haus"]
    assert spans("pos:NOUN", "a b", xpos=["DT", "NN"], upos=["DET", "NOUN"]) == ["b"]
    assert [spans(f"word:{word}", text) for word in (",", "'s")] == [[","], ["'s"]]
    assert spans("random", "... ! word ?") == ["word"]
    for bad in ("word:", "random:3", "noun", "regex:(", "synset:person.n.01"):
        with pytest.raises(lc_ray.InputError, match=r"--mask|WordNet"):
            parse_mask(bad)


def test_each_step_of_cleaning_is_counted():
    counts = Counter()
    posts = {
        "@a you are quite right about that": None,
        "RT @a : this is sooooo bad bad bad bad #x @y https://t.co/z 100000": "this is sooo bad bad bad 100000",
        "we are all going to the #march today": "we are all going to the #march today",
        "so good !!! #x #y": None,
        "Wir gehen heute alle zusammen auf die große Straße": None,
    }
    assert {post: tweets.clean(post, counts) for post in posts} == posts
    assert counts == dict.fromkeys(set(tweets.STEPS) - {"duplicates"}, 1) | {"sequences": 2}


@pytest.fixture(scope="module")
def planted():
    """Sentences whose length, marker word and order of tags are drawn independently."""
    random, n = np.random.default_rng(0), 900
    before, marked, order = random.integers(2, 9, n), random.integers(2, size=n), random.integers(2, size=n)
    words = [[f"w{w}" for w in random.integers(40, size=11)] for _ in range(n)]
    tags = [[f"t{t}" for t in random.integers(4, size=11)] for _ in range(n)]
    for i, at in enumerate(before):
        words[i][at], tags[i][at] = f"target{i % 2}", f"own{i % 2}"
        words[i][random.choice([j for j in range(11) if j != at])] = "Marker" if marked[i] else "w0"
        tags[i][at - 1], tags[i][at + 1] = ("A", "B") if order[i] else ("B", "A")
    split = random.choice(3, n, p=[0.7, 0.15, 0.15])
    signals = {"position": (before - 5).astype(np.float32), "word": marked, "order": order, "own": np.arange(n) % 2}
    return Contexts.of(pa.array(words), pa.array(tags), before, split == 0), signals, split


@pytest.mark.parametrize(
    ("signal", "finders"), [("position", {"position", "pos"}), ("word", {"bow"}), ("order", {"pos"}), ("own", set())]
)
def test_the_right_probe_finds_a_planted_signal_and_the_others_do_not(planted, signal, finders):
    """Ordered tags show the position too. No probe may see the target's own word or tag."""
    contexts, signals, split = planted
    budget, chance = fitting.Budget(32, 64, 5e-3, 160, 2), 0.2 if signal == "position" else 0.65
    for probe in ("bow", "pos", "position"):
        score = fitting.fit(INPUTS[probe](contexts), signals[signal], split, budget, 0, "cpu")["test"]
        assert score > 0.9 if probe in finders else score < chance, (probe, score)


def test_the_window_holds_only_near_words():
    words = pa.array([["far", "a", "b", "c", "TARGET", "c", "d"]] * 2 + [["x", "TARGET", "a"]])
    contexts = Contexts.of(words, None, np.array([4, 4, 1]), np.array([True, True, False]))
    sizes = [len(INPUTS[name](contexts).batch(np.array([row]))[0]) for name in ("bow", "window") for row in (0, 2)]
    assert sizes == [5, 1, 4, 1]


def test_the_search_for_k_finds_the_clusters_of_kmeans_and_scikit_learns_silhouettes():
    x = np.random.default_rng(0).normal(size=(300, 6)).astype(np.float32) + 50
    x[:20] = x[20]
    x[-1] += 30
    table = DistanceTable(x)
    labels = table.search(9, 3, 4, lambda _: None)
    silhouettes = table.silhouettes(labels)
    for k in range(2, 10):
        assert (labels[k] == lc_ray.kmeans(x, k, seed=3, starts=4, device="cpu").labels).all()
        assert silhouettes[k] == pytest.approx(silhouette_score(x.astype(np.float64), labels[k]), abs=1e-4)
    assert list(DistanceTable(x[:23]).search(9, 0, 2, lambda _: None)) == [2, 3]


def test_a_large_batch_of_tags_gives_the_outputs_and_gradients_of_small_ones():
    torch.manual_seed(0)
    layer = TagLayer(5, 9, 7)
    frame = torch.randint(6, (300, 9), dtype=torch.int32) * (torch.rand(300, 9) < 0.3)
    frame[-1] = 0
    outputs = [layer(frame), torch.cat([layer(part) for part in frame.split(50)])]
    gradients = [torch.autograd.grad(output.square().sum(), list(layer.parameters())) for output in outputs]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_features_are_scikit_learns(monkeypatch):
    random = np.random.default_rng(0)
    x = (random.normal(size=(400, 6)) + 9 * np.eye(6)[random.integers(3, size=400)] * [1, 2, 3, 1, 1, 1]).astype(
        np.float32
    )
    found, peer = features.features(x, 4, 0, "cpu", lambda _: None), KMeans(3, n_init=10, random_state=0).fit_predict(x)
    assert found.best_k == 3 and found.silhouettes[3] == pytest.approx(silhouette_score(x, peer), abs=1e-4)
    np.testing.assert_allclose(abs(found.columns["pc2"]), abs(PCA(2).fit_transform(x)[:, 1]), atol=1e-3)
    monkeypatch.setattr(features, "SAMPLE", 100)
    assert (features.features(x, 4, 0, "cpu", lambda _: None).columns["best"] == found.columns["best"]).all()


def test_a_search_resumes_and_is_pooled_as_in_the_paper():
    def score(values):
        return -abs(values["batch"] - 30)

    whole = list(search.more_trials([], 13, 0, score))
    assert [*whole[:11], *search.more_trials(whole[:11], 13, 0, score)] == whole
    names = [*search.SPACE, "score"]
    searches = [[(200, 10, 0.1, 6000, 1), (999, 64, 0.5, 9000, 0)], [(300, 20, 0.3, 5000, 0.5)]]
    trials = [[dict(zip(names, values, strict=True)) for values in own] for own in searches]
    assert search.pooled(trials, None) == fitting.Budget(300, 15, 0.2, 11_000, None)


@pytest.fixture
def study(model_dir, tmp_path, monkeypatch):
    """A study with few steps and no figures, which take most of a tiny one's time."""
    monkeypatch.setattr(fitting, "quick_budget", lambda _: fitting.Budget(16, 64, 1e-2, 40, 1))
    monkeypatch.setattr("lc_ray.point_of_view.figures.render", lambda *_: {})

    def call(corpus, output=tmp_path / "run", **settings):
        usual = {"model": model_dir, "layers": [2], "max_k": 2, "probes": ["position"], "progress": False}
        return lc_ray.pov(corpus, output, **(usual if corpus else {"progress": False}) | settings)

    return call


def test_each_instance_has_one_mask_in_its_own_copy(study, bert):
    found = study(tiny.SAMPLE[:60], mask=["regex:of the", "word:the"], store_dtype="float32")
    (model, tokenizer), rows = bert, found.instances().to_pandas()
    assert len(rows) == sum(
        word.lower() == "the" for line in tiny.SAMPLE[:60] for word in splitter_for("en", "unicode")(line)
    )
    assert rows.groupby("line")["split"].nunique().max() == 1 and rows["line"].duplicated().any()
    for i in (rows["mask"].eq("word:the").idxmax(), rows["mask"].eq("regex:of the").idxmax()):
        words, at = list(rows["words"][i]), rows["position"][i]
        ids = tokenizer(" ".join([*words[:at], "[MASK]", *words[at + 1 :]]), return_tensors="pt")
        with torch.no_grad():
            states = model(**ids, output_hidden_states=True).hidden_states[2]
        np.testing.assert_allclose(
            found.vectors(2)[i], states[ids["input_ids"] == tokenizer.mask_token_id][0], atol=1e-4
        )
        text = tiny.SAMPLE[rows["line"][i] - 1]
        assert text[round(rows["offset"][i] * len(text)) :].startswith(words[at])
    seen = study(None, unmasked=True)
    np.testing.assert_allclose(seen.vectors(2)[i], tiny.plain_vectors(model, tokenizer, words)[at][2], atol=1e-4)


def test_balance_tweets_and_a_rerun(study):
    posts = [f"RT @a : It begins here. {line} It ends with the end!" for line in tiny.SAMPLE[:120]]
    found = study(posts + posts[:5], mask=["word:the", "word:a"], clean="tweets", balance=True)
    summary, rows = found.summary(), found.instances().to_pandas()
    assert summary["cleaning"]["duplicates"] == 5 and len(set(summary["by_mask"].values())) == 1
    assert not rows["line"].duplicated().any() and not any("begins" in words for words in rows["words"])
    assert study(None).summary()["computed"] == []
    assert set(study(None, probes=["position", "window"]).summary()["computed"]) == {
        f"probes/2/window/{t}" for t in ("k2", "k5", "pc1", "pc2")
    }


def test_the_key_has_the_back_end_unless_it_is_torch(study, monkeypatch):
    found = study(tiny.SAMPLE[:60], mask="random")
    released = {"vectors": found._stored["vectors/2"].digest, "most_k": 2, "seed": 0}
    by_torch = f"structure/{digest('structure', 1, released)}"
    assert found._stored["structure/2"].path == by_torch

    # scikit-learn stands for the cuML that a GPU machine would choose.
    monkeypatch.setattr(structure, "resolve_backend", lambda *_: "sklearn")
    assert study(None).summary()["computed"] == []
    grown = study(None, layers=[1, 2])
    assert {"structure/1", "structure/2"} <= set(grown.summary()["computed"])
    assert grown._stored["structure/2"].path != by_torch
    assert any("came from torch and now come from sklearn" in note for note in grown.summary()["notes"])
    monkeypatch.setattr(structure, "resolve_backend", lambda *_: "torch")
    assert study(None).summary()["computed"] == []


def test_balancing_random_masks_favours_no_length(study):
    lines = [f"{n} " + "word " * (2 + n % 2 * 20) + "rare" * (n % 9 == 0) for n in range(600)]
    rows = study(lines, mask=["word:rare", "random"], balance=True).instances().to_pandas().query("mask == 'random'")
    assert 0.3 < (rows["words"].map(len) > 10).mean() < 0.7


def test_the_search_sets_the_budget(study, monkeypatch):
    monkeypatch.setitem(search.SPACE, "steps", search.IntDistribution(3, 6))
    monkeypatch.setitem(search.SPACE, "width", search.IntDistribution(4, 8))
    monkeypatch.setattr(search, "EXTRA_STEPS", 10)
    found = study(tiny.SAMPLE[:60], mask="random", search=True, trials=2)
    budget = found._stored["probes/2/position/k2"].info["budget"]
    assert 13 <= budget["steps"] <= 16 and sum(name.startswith("search/") for name in found.summary()["computed"]) == 4


def test_what_cannot_be_studied_is_named(study, tmp_path):
    model, tokenizer = tiny.build("gpt2")
    for settings, said in (
        ({"mask": "word:zzz"}, "word:zzz never occurs"),
        ({"mask": "word:was"}, "needs 30"),
        ({"mask": "random", "model": model, "tokenizer": tokenizer}, "no mask token"),
        ({"mask": "random", "probes": ["pos"]}, "lc-ray setup"),
        ({}, "Give --mask"),
    ):
        with pytest.raises(lc_ray.InputError, match=said):
            study(tiny.SAMPLE[:40], **settings)


def test_the_command_writes_scores_figures_and_a_report(cli, model_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "quick_budget", lambda _: fitting.Budget(32, 64, 1e-2, 80, 1))
    lines = [["<u>", *line.split()[: 4 + n % 7]] for n, line in enumerate(tiny.SAMPLE[:300])]
    rows = (
        "".join(f"{i}\t{w}\t_\tX\tT{len(w) % 3}\t_\t_\t_\t_\t_\n" for i, w in enumerate(words, 1)) for words in lines
    )
    (tmp_path / "a.conllu").write_text("\n".join(rows))
    outcome = cli(
        "pov",
        tmp_path / "a.conllu",
        "-o",
        tmp_path / "run",
        "--model",
        model_dir,
        "--mask",
        "pos:T1",
        "--layers",
        0,
        "--max-k",
        3,
    )
    assert outcome.code == 0 and "own xpos" in outcome.out
    scores = pd.read_csv(tmp_path / "run/scores.csv")
    assert list(scores) == ["layer", "probe", "target", "split", "score", "control"] and len(scores) == 24
    # At layer 0 a mask's vector is its position and nothing else.
    test = scores.query("split == 'test' and target == 'k5'").set_index("probe")
    assert test["score"]["position"] > test["control"]["position"] + 0.15
    report = (tmp_path / "run/report.html").read_text()
    assert "<u>" not in report and "&lt;u&gt;" in report and report.count("<img") == 3 and "<mark>" in report
    assert report.count("<figcaption") == 3 and all(f"<dt>{term}" in report for term in ("k<", "k2, k5", "A good"))
    assert "The best predictor of the 5 clusters is" in report and "The vectors divide best" in outcome.out


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_ray_train_shares_out_the_grid_and_resumes(shared_ray, study, tmp_path, monkeypatch):
    def mortal(fit, job, slot, budget, advance, real=probing._with_control):
        if job.target == "pc2" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        real(fit, job, slot, budget, advance)

    local = study(tiny.SAMPLE[:200], mask="random")
    shutil.rmtree(Path(shutil.copytree(local.path, tmp_path / "copy"), "probes"))
    monkeypatch.setattr(probing, "_with_control", mortal)
    spread = study(None, tmp_path / "copy", engine="ray", workers=2, device="cpu")
    np.testing.assert_allclose(spread.scores()["score"], local.scores()["score"], atol=0.02)
    assert (tmp_path / "died").exists()
