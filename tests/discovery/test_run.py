"""What `open_run` gives."""

import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tiny
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler, normalize

import lc_ray
from lc_ray.discovery.clustering_plan import auto_k
from lc_ray.discovery.report import report_data
from lc_ray.web.page import render

FAST = {"layers": [3], "tagset": ["casing"]}


def assert_ward(run, layer, x):
    expected, labels = linkage(x.astype(float), "ward"), run.concepts(layer)
    np.testing.assert_allclose(run.tree(layer)[:, 2], expected[:, 2], rtol=1e-5, atol=1e-9)
    assert adjusted_rand_score(labels, fcluster(expected, labels.max() + 1, "maxclust")) == 1


@pytest.mark.parametrize("layer", [0, 3])
def test_trees_and_cuts_are_scipys(news_run, layer):
    run = lc_ray.open_run(news_run.path)
    assert_ward(run, layer, run.vectors(layer))
    for labels, k in ((run.concepts(layer), 150), (run.concepts(layer, k=7), 7)):
        assert list(dict.fromkeys(labels.tolist())) == list(range(k))


@pytest.mark.parametrize(("how", "rescale"), [("standardize", StandardScaler().fit_transform), ("l2", normalize)])
def test_normalizing_changes_what_is_clustered_and_not_what_is_stored(discover, corpus, news_run, how, rescale):
    run = discover(corpus, normalize=how, **FAST)
    np.testing.assert_allclose(run.vectors(3), news_run.vectors(3), atol=4e-3)
    assert_ward(run, 3, rescale(run.vectors(3).astype(float)))


@pytest.mark.parametrize(("n", "k"), [(1, 1), (19, 1), (300, 30), (10_000, 200), (210_000, 917)])
def test_automatic_k(n, k):
    assert auto_k(n) == k


def test_fewer_distinct_vectors_than_k(discover):
    run = discover(["tea cup"] * 50, keep_all=True, k=3, layers=[0], tagset=["casing"])
    assert np.bincount(run.concepts(0)).tolist() == [50, 50]
    assert any("only 2 distinct vectors" in note for note in run.notes)
    with pytest.raises(lc_ray.InputError, match="only 2 distinct"):
        run.concepts(0, k=3)


def test_a_single_occurrence(discover):
    run = discover(["tea"], keep_all=True)
    assert run.tree(0).shape == (0, 4) and run.summary(3)["name"].to_pylist() == ["tea"]


def test_summary_and_concept_agree_with_the_tables(news_run):
    labels, tokens = news_run.concepts(0), news_run.tokens().to_pylist()
    sentences, pairs = news_run.sentences()["words"].to_pylist(), news_run.alignment().to_pylist()
    for row in news_run.summary(0).to_pylist():
        own = Counter(t["word"] for t in tokens if labels[t["token_id"]] == row["concept"])
        assert dict(zip(row["words"], row["counts"], strict=True)) == own
        assert (row["size"], row["types"]) == (own.total(), len(own))
        assert row["counts"] == sorted(row["counts"], reverse=True)
        mine = [p for p in pairs if (p["layer"], p["concept"]) == (0, row["concept"])]
        assert row["tags"] == [f"{p['tagset']}:{p['tag']}" for p in mine]
    expected = [" ".join(sentences[t["sentence_id"]]) for t in tokens if labels[t["token_id"]] == 7]
    assert news_run.concept(0, 7).sentences == expected


def test_the_reports_examples_point_at_the_concepts_own_words(news_run):
    data = json.loads(json.dumps(report_data(news_run._stored)))
    texts, labels = news_run.sentences()["text"].to_pylist(), news_run.concepts(3)
    quoted = {(texts[t["sentence_id"]], t["word"], labels[t["token_id"]]) for t in news_run.tokens().to_pylist()}
    for concept, row in zip(data["layers"][3]["concepts"], news_run.summary(3).to_pylist(), strict=True):
        assert (concept["name"], [word for word, _ in concept["words"]]) == (row["name"], row["words"])
        assert len(concept["examples"]) == min(5, concept["size"])
        for place, start, stop in concept["examples"]:
            assert (data["sentences"][place], data["sentences"][place][start:stop], concept["concept"]) in quoted
        for (word, _), (place, start, stop) in zip(concept["words"], concept["ofWords"], strict=True):
            assert data["sentences"][place][start:stop] == word
            assert (data["sentences"][place], word, concept["concept"]) in quoted
    assert data["leftOut"] == []


def test_a_report_with_less_room_quotes_each_word_where_a_search_for_it_leads(news_run):
    data = report_data(news_run._stored, len(render(report_data(news_run._stored)).encode()) - 1)
    most = {}
    most_quoted = {}
    for concept in data["layers"][3]["concepts"]:
        for (word, count), example in zip(concept["words"], concept["ofWords"], strict=True):
            most[word] = max(count, most.get(word, 0))
            if example:
                most_quoted[word] = count
    assert most_quoted == most
    assert any(0 in concept["ofWords"] for concept in data["layers"][3]["concepts"])

    less = report_data(news_run._stored, len(render(data).encode()) - 1)
    assert [any(concept["ofWords"] for concept in layer["concepts"]) for layer in less["layers"]] == [0, 0, 0, 1]


def test_a_concept_is_named_by_the_words_that_set_it_apart(news_run):
    in_corpus = Counter(word for words in news_run.sentences()["words"].to_pylist() for word in words)
    total = sum(in_corpus[word] for word in set(news_run.tokens()["word"].to_pylist()))
    summary = news_run.summary(3).to_pylist()
    for row in summary:
        counts = dict(zip(row["words"], row["counts"], strict=True))
        scores = {word: n * math.log(n / row["size"] / (in_corpus[word] / total)) for word, n in counts.items()}
        ranked = sorted(scores, key=lambda word: (-round(scores[word], 9), word))
        different = [word for i, word in enumerate(ranked) if word.lower() not in map(str.lower, ranked[:i])]
        assert row["name"] == ", ".join(different[:3])
    assert news_run._stored.names(3).to_pylist() == [row["name"] for row in summary]
    assert any(row["name"] != ", ".join(row["words"][:3]) for row in summary)


@pytest.mark.parametrize("largest", [200_000, 100_000])
def test_a_report_stays_within_its_size_and_says_what_it_leaves_out(news_run, largest):
    data = report_data(news_run._stored, largest)
    assert 0.8 * largest < len(render(data).encode()) <= largest
    kept = data["layers"][0]["concepts"]
    sizes = sorted(news_run.summary(0)["size"].to_pylist(), reverse=True)
    assert sorted((concept["size"] for concept in kept), reverse=True) == sizes[: len(kept)]
    assert f"leaves out {4 * (150 - len(kept))} of the run’s 600" in data["leftOut"][1]


def test_markup_in_words_stays_text(discover):
    run = discover(["<script>alert(1)</script> <b>x"] * 2, pretokenized=True, k=1, **FAST)
    shown = run.concept(3, 0)._repr_html_()
    assert "<script>" not in shown and "&lt;script&gt;" in shown
    assert "<script>alert" not in Path(run.path, "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "ask",
    [
        lambda r: r.vectors(9),
        lambda r: r.tree(-1),
        lambda r: r.tags("xpos"),
        lambda r: r.concept(0, 150),
        lambda r: r.tags("ngram"),
    ],
)
def test_a_part_that_the_run_lacks_raises_one_error(news_run, ask):
    with pytest.raises(lc_ray.MissingPartError):
        ask(news_run)


def test_kmeans_records_its_back_end_and_has_no_tree(discover, corpus):
    run = discover(corpus, method="kmeans", backend="sklearn", k=12, **FAST)
    x, labels = run.vectors(3), run.concepts(3)
    centres = np.array([x[labels == c].mean(0) for c in range(12)])
    assert (((x[:, None] - centres) ** 2).sum(2).argmin(1) == labels).mean() > 0.99
    assert json.loads(Path(run.path, "manifest.json").read_text())["current"]["resolved"]["backend"] == "sklearn"
    for ask in (lambda: run.tree(3), lambda: run.concepts(3, k=5)):
        with pytest.raises(lc_ray.MissingPartError, match="no tree"):
            ask()
    assert discover(None, k=5).concepts(3).max() == 4


def test_single_linkage_is_scipys(discover, corpus):
    run = discover(corpus, method="single", **FAST)
    np.testing.assert_allclose(run.tree(3)[:, 2], linkage(run.vectors(3).astype(float), "single")[:, 2], atol=1e-5)


@pytest.mark.parametrize("how", [{}, {"method": "kmeans", "backend": "sharded"}])
def test_stability_is_whole_for_planted_concepts_and_shown_with_them(discover, cli, how):
    run = discover(["tea", "bank", "river"] * 20, keep_all=True, k=3, stability=2, layers=[0], **how)
    assert run.summary(0)["stability"].to_pylist() == [1, 1, 1]
    assert "stability 1.00" in run.concept(0, 0)._repr_html_()
    assert report_data(run._stored)["layers"][0]["concepts"][0]["stability"] == 1
    assert "Stability" in cli("run", "-o", run.path).out
    assert max(discover(tiny.SAMPLE[:40]).summary(0)["stability"].to_pylist()) < 1


def test_the_folder_can_be_read_without_lc_ray(news_run):
    root = Path(news_run.path)
    results = json.loads((root / "manifest.json").read_text())["current"]["results"]
    vectors, concepts = (
        json.loads((root / results[n] / "result.json").read_text()) for n in ("vectors/3", "concepts/3")
    )
    table = pa.concat_tables(pa.ipc.open_file(root / part["file"]["path"]).read_all() for part in vectors["parts"])
    assert table.schema.field("vector").type == pa.list_(pa.float16(), 32)
    np.testing.assert_array_equal(np.stack(table["vector"].to_numpy()), news_run.vectors(3))
    frame = pd.read_parquet(root / concepts["tables"]["concepts"]["path"])
    np.testing.assert_array_equal(frame["concept"], news_run.concepts(3))
    assert {path.suffix for path in root.rglob("*.*")} <= {".json", ".parquet", ".arrow", ".html", ""}
