"""That the benchmarks in `benchmarks/` measure the right thing. No speed is asserted."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import lc_ray

ROOT = Path(__file__).parents[2]


def benchmark(*arguments):
    """Run `python -m benchmarks` at the top of the clone, and return its summary."""
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments), "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_alignment_beside_pandas(tmp_path):
    ours, peer = benchmark("align", "--sizes", 3000, "-o", tmp_path)["rows"]
    assert ours["aligned"] == peer["aligned"] > 0


@pytest.mark.slow
def test_every_page_of_the_explorer_is_timed(tmp_path):
    rows = benchmark("explorer", "--sizes", 500, "-o", tmp_path)["rows"]
    assert [row["status"] for row in rows] == ["ok"] * 13


@pytest.mark.slow
def test_the_host_is_measured_on_all_of_its_work(model_dir, tmp_path):
    corpus = tmp_path / "split.txt"
    corpus.write_text("one bank , one river !\nthe bank !\n")
    summary = benchmark("host", corpus, "--model", model_dir, "--sizes", 30, "-o", tmp_path)
    selecting, keeping_all, building, from_documents, _ = summary["rows"]
    assert selecting["vectors"] == 6 * 10  # ten occurrences of each word
    assert keeping_all["encoded"] == 30
    assert keeping_all["vectors"] == building["instances"] == from_documents["instances"] == 15 * 9
    for row in summary["rows"]:
        assert row["rate_a_core"] * row["cpu_seconds"] == pytest.approx(30)
        assert (row["cores_for_h100"] - 1) * row["rate_a_core"] >= 62_700


@pytest.mark.slow
def test_splitters_are_compared_with_sacremoses_and_with_the_lines(tmp_path):
    corpus = tmp_path / "raw.txt"
    corpus.write_text("A heading\nWe don’t row.\nThey don't sail.\n")
    rows = {row["contender"]: row for row in benchmark("splitting", corpus, "-o", tmp_path)["rows"]}
    assert rows["lc-ray"]["other_words"] == 1
    assert rows["lc-ray --word-splitter simple"]["other_words"] == 0
    assert rows["BlingFire"]["status"] in ("ok", "not installed")
    assert (rows["sentences: lc-ray"]["precision"], rows["sentences: lc-ray"]["recall"]) == (1, 0.5)


@pytest.mark.slow
def test_the_synthetic_bcn_is_read_as_a_built_one_is(tmp_path):
    program = "import sys; from benchmarks.synthetic_bcn import write_bcn; write_bcn(sys.argv[1], 10_000)"
    subprocess.run([sys.executable, "-c", program, tmp_path / "bcn"], cwd=ROOT, check=True)
    stored = pd.read_parquet(tmp_path / "bcn/instances")
    assert lc_ray.export_bcn(tmp_path / "bcn", progress=False)["instances"] == len(stored)
    assert lc_ray.diff_bcn(tmp_path / "bcn", tmp_path / "out", by="year", progress=False)["differing_concepts"] == 0
