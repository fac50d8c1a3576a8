"""That the benchmarks measure the right thing. No speed is asserted."""

import json

import numpy as np
import pytest

from lc_ray.bench import harness
from lc_ray.bench.cluster import within_cluster_error


def test_cluster_compares_peers_on_a_runs_vectors(cli, news_run, tmp_path):
    backends = "portable,scipy,fastcluster,cuml"
    flags = ["--vectors", news_run.path, "--sizes", "300", "--backends", backends, "--device", "cpu"]
    summary = cli("bench", "cluster", *flags, "-o", tmp_path, "--json").json
    rows = {row["contender"]: row for row in summary["rows"]}
    assert summary["data"].startswith("real vectors") and "layer 3" in summary["data"]
    assert list(rows) == ["ward, lc-ray", "ward, lc-ray portable", "ward, fastcluster", "ward, scipy", "kmeans, cuml"]
    for peer in ("ward, lc-ray portable", "ward, fastcluster", "ward, scipy"):
        assert rows[peer]["agreement"] == 1 and rows[peer]["error"] == pytest.approx(rows["ward, lc-ray"]["error"])
    assert json.loads((tmp_path / "cluster.json").read_text()) == summary
    assert (tmp_path / "cluster.png").read_bytes().startswith(b"\x89PNG")


def test_a_contender_over_a_cap_is_shown_and_not_tried_on_more(cli, tmp_path):
    done = cli("bench", "cluster", "--sizes", "50,9000", "--backends", "scipy", "--memory-limit", 0.01, "-o", tmp_path)
    assert done.code == 0 and "synthetic" in done.out
    for line in ("lc-ray, 50: over the memory cap", "lc-ray, 9,000: not run", "scipy, 9,000: not run: its distance"):
        assert line in done.out


def test_a_time_cap_and_a_failure_are_reported():
    assert harness.measure(json.loads, harness.Caps(1e-9, 2**40), s="{}")["status"] == harness.OUT_OF_TIME
    assert "JSONDecodeError" in harness.measure(json.loads, harness.Caps(60, 2**40), s="{")["status"]


def test_within_cluster_error():
    assert within_cluster_error(np.array([[0.0], [2], [10], [16]]), np.array([0, 0, 1, 1])) == (1 + 1 + 9 + 9) / 4


@pytest.mark.slow
def test_extract_checks_its_vectors_against_the_peers(cli, corpus, model_dir, tmp_path):
    flags = ["--model", model_dir, "--sizes", 250, "--device", "cpu", "-o", tmp_path]
    summary = cli("bench", "extract", corpus, *flags, "--json").json
    assert [row["status"] for row in summary["rows"]] == ["ok"] * 3 and "200 sentences repeated" in summary["data"]
    assert 0 < summary["rows"][2]["difference"] < 2**-11


@pytest.mark.slow
def test_pipeline_reaches_the_peers_clusters(cli, corpus, model_dir, tmp_path):
    flags = ["--model", model_dir, "--sizes", 40, "--device", "cpu", "-o", tmp_path]
    ours, peer = cli("bench", "pipeline", corpus, *flags, "--json").json["rows"]
    assert ours["size"] == 40 and ours["stages"]["vectors"] > 0 and peer["agreement"] > 0.9


@pytest.mark.slow
def test_the_classifier_beside_scikit_learn(cli, tmp_path):
    ours, peer = cli("bench", "classifier", "--sizes", 4000, "-o", tmp_path, "--json").json["rows"]
    assert ours["accuracy"] == pytest.approx(peer["accuracy"], abs=0.01)
    assert ours["loss"] == pytest.approx(peer["loss"], rel=0.002)


@pytest.mark.slow
def test_bcn_keeps_what_one_sentence_at_a_time_keeps(cli, trained_run, tmp_path):
    ours, peer, _ = cli("bench", "bcn", trained_run[0].path, "--sizes", 12, "-o", tmp_path, "--json").json["rows"]
    assert ours["instances"] == peer["instances"] > 0
