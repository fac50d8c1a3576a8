"""`--dry-run`. Its counts and sizes are checked against the real job here, and its times in docs/performance.md."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

import lc_ray
from lc_ray.bcn.building import estimate as for_bcn
from lc_ray.corpus import measuring
from lc_ray.corpus.formats import open_file
from lc_ray.discovery import estimate, estimate_trials
from lc_ray.stages.estimating import Trial, bytes_under, extended


def is_near(found, expected, factor):
    return expected / factor < found < expected * factor


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.jsonl", "a.json", "a.parquet", "a.conll"])
def test_a_files_sentences_are_estimated_from_its_beginning(name, tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "COUNTED_SENTENCES", 300)
    monkeypatch.setattr(measuring, "_BYTES_LOOKED_AT", 300_000)
    lines = [f"{line} {hash((1, number))}" for number, line in enumerate(tiny.SAMPLE * 10)]
    contents = {
        "a.txt": "\n\n".join(lines),
        "a.txt.gz": "\n".join(lines),
        "a.jsonl": "\n".join(json.dumps({"text": line}) for line in lines),
        "a.json": json.dumps(lines),
        "a.conll": "\n".join("".join(f"{word} X\n" for word in line.split()) for line in lines),
    }
    if name in contents:
        (tmp_path / name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(contents[name].encode()))
    else:
        pq.write_table(pa.table({"text": lines}), tmp_path / name)
    length = measuring.estimate_length(open_file(str(tmp_path / name), "utf-8"), "utf-8")
    assert is_near(length.sentences, len(lines), 1.2) and length.is_exact == (name == "a.json")


def test_what_does_not_grow_is_counted_once():
    assert extended(Trial(5.1, 10), Trial(6, 100), 10_000) == pytest.approx(105)
    assert extended(Trial(5, 10), Trial(4.9, 100), 10_000) == 4.9


def test_a_runs_estimate_stores_nothing_and_is_near_the_real_runs_size(cli, model_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "SELECTED_SENTENCES", 240)
    monkeypatch.setitem(estimate.ENCODED_SENTENCES, "cpu", 80)
    monkeypatch.setitem(estimate_trials.TIMED_VECTORS, "cpu", 200)
    (tmp_path / "corpus").mkdir()
    for number in range(10):
        rows = [json.dumps({"text": line, "topic": "ab"[len(line) % 2]}) for line in tiny.SAMPLE[number::10]]
        (tmp_path / f"corpus/{number}.jsonl").write_text("\n".join(rows))
    command = ["run", tmp_path / "corpus", "-o", tmp_path / "run", "--model", model_dir, "--layers", "1,3"]
    command += ["--tagset", "casing", "--tagset", "topic=column:topic", "--max-occurrences", 3]
    found = cli(*command, "--dry-run", "--workers", 4, "--json").json
    assert not (tmp_path / "run").exists() and not found["sentences_counted"]
    real = cli(*command, "--json").json
    assert is_near(found["sentences"], 800, 1.1) and is_near(found["occurrences"], real["counts"]["occurrences"], 1.5)
    assert is_near(found["stages"]["vectors"]["bytes"], bytes_under(tmp_path / "run/vectors"), 1.5)
    assert is_near(found["storage_bytes"], bytes_under(tmp_path / "run"), 2)
    assert found["projection"]["machines"] == 4 and found["projection"]["seconds"] <= found["seconds"]
    assert "Name the corpus" in cli("run", "-o", tmp_path / "run", "--dry-run").err


def test_a_bcns_estimate_is_near_its_size(cli, trained_run, tmp_path, monkeypatch):
    monkeypatch.setattr(for_bcn, "MEASURED_SECONDS", 0.05)
    Path(corpus := tmp_path / "new.txt").write_text("\n".join(tiny.SAMPLE))
    (tmp_path / "flags.yaml").write_text("dry_run: true\nthreshold: 0.5")
    command = ["bcn", "build", trained_run[0].path, corpus, "--config", tmp_path / "flags.yaml"]
    shown = cli(*command)
    assert "800 sentences" in shown.out and "Nothing was stored" in shown.out and "left out" in shown.out
    found = cli(*command, "--json").json
    real = lc_ray.build_bcn(
        trained_run[0], corpus, tmp_path / "bcn", threshold=0.5, include_training=True, progress=False
    )
    assert is_near(found["instances"], real["instances"], 1.3)
    assert is_near(found["storage_bytes"], bytes_under(tmp_path / "bcn"), 2)
