"""Reruns: what is inherited, what is redone, and what survives an interruption."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tiny

import lc_ray
from lc_ray.run.status import status
from lc_ray.stages.vector_worker import Extractor


def redone(run):
    return set(status(run.path)["computed"])


def stages(run):
    return {name.split("/")[0] for name in redone(run)}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("vectors/*/parts/*.json")}


def test_a_changed_setting_redoes_only_its_dependants(discover, corpus):
    discover(corpus, layers=[0, 2], k=20, tagset=["casing"])
    assert redone(discover(corpus, workers=1, shard_size=5, device="cpu")) == set()
    assert stages(discover(corpus, k=30)) == {"concepts", "alignment"}
    assert stages(discover(corpus, threshold=0.5)) == {"alignment"}
    added = {"tags/suffix", "alignment/0/suffix", "alignment/2/suffix"}
    assert redone(discover(corpus, tagset=["casing", "suffix"])) == added
    run = discover(corpus, layers=[0, 1, 2], tagset=["casing"])
    assert redone(run) == {"vectors/1", "clusters/1", "concepts/1", "alignment/1/casing"}
    assert (run.settings["k"], run.settings["threshold"]) == (30, 0.5)
    assert stages(discover(corpus, normalize="l2")) == {"clusters", "concepts", "alignment"}
    assert stages(discover(corpus, pooling="last")) == {"vectors", "clusters", "concepts", "alignment"}
    assert redone(discover(corpus, layers=[0, 2], k=20, threshold=0.9, normalize="none", pooling="mean")) == set()


def test_a_moved_corpus_keeps_its_results_and_an_edited_one_does_not(discover, corpus, tmp_path):
    discover(corpus, layers=[0])
    moved = Path(shutil.copy(corpus, tmp_path / "moved.txt"))
    run = discover(moved)
    assert stages(run) == {"corpus", "sentences"} and run.sentences()["source"][0].as_py() == str(moved)
    moved.write_text(moved.read_text().replace("the ", "a "))
    assert {"occurrences", "vectors", "tags"} <= stages(discover(moved))


def test_a_copied_run_is_cut_again_without_its_corpus_or_model(discover, corpus, model_dir, tmp_path):
    inputs = tmp_path / "inputs"
    shutil.copytree(model_dir, inputs)
    first = discover(shutil.copy(corpus, inputs / "a.text"), model=inputs, layers=[1], dtype="bfloat16")
    shutil.rmtree(inputs)
    run = lc_ray.discover(None, shutil.copytree(first.path, tmp_path / "copy"), k=9, progress=False)
    assert stages(run) == {"concepts", "alignment"} and status(run.path)["dtype"] == "bfloat16"
    np.testing.assert_array_equal(run.concepts(1), first.concepts(1, k=9))


def test_a_model_retrained_in_place_is_never_mixed_with_the_old_one(discover, corpus, model_dir, tmp_path):
    folder = shutil.copytree(model_dir, tmp_path / "model")
    before = discover(corpus, model=folder, layers=[1]).vectors(1)
    model, _ = tiny.build("bert")
    model.embeddings.word_embeddings.weight.data *= 2
    model.save_pretrained(folder)
    with pytest.raises(lc_ray.InputError, match="has changed since"):
        discover(corpus, model=None, layers=[1, 2])
    assert not np.allclose(discover(corpus, model=folder).vectors(1), before, atol=0.1)


def test_refused_settings_leave_the_run_as_it_was(discover, corpus):
    with pytest.raises(lc_ray.InputError, match="-k is 99,999"):
        discover(corpus, k=99_999)
    before = discover(corpus, layers=[0]).concepts(0)
    with pytest.raises(lc_ray.InputError, match="Nothing is left"):
        discover(corpus, min_count=99_999)
    run = discover(corpus)
    assert redone(run) == set() and (run.concepts(0) == before).all()


def test_resuming_with_other_shards_and_layers_extracts_only_what_is_missing(
    discover, corpus, news_run, monkeypatch, tmp_path
):
    real, done = Extractor.__call__, []

    def failing(self, job, advance):
        if job.start > 300:
            raise KeyboardInterrupt
        real(self, job, advance)

    monkeypatch.setattr(Extractor, "__call__", failing)
    with pytest.raises(KeyboardInterrupt):
        discover(corpus, layers=[1], k=150, shard_size=10)
    halfway = status(tmp_path / "run")
    assert halfway["state"] == "unfinished" and 0 < halfway["stages"]["vectors"]["done"] < 1
    unfinished = lc_ray.open_run(tmp_path / "run")
    assert unfinished.tokens().equals(news_run.tokens())
    with pytest.raises(lc_ray.MissingPartError, match="finish it"):
        unfinished.vectors(1)

    monkeypatch.setattr(Extractor, "__call__", lambda self, job, advance: done.append(job) or real(self, job, advance))
    run = discover(None, layers=[1, 2], shard_size=33)
    rows = {n: sum(job.stop - job.start for job in done if n in job.slots) for n in (1, 2)}
    assert rows[1] < rows[2] == run.tokens().num_rows and run.settings["k"] == 150
    for layer in (1, 2):
        np.testing.assert_allclose(run.vectors(layer), news_run.vectors(layer), atol=4e-3)


@pytest.mark.parametrize("stop", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_killed_process_loses_only_the_shards_in_flight(corpus, model_dir, news_run, tmp_path, cli, stop):
    arguments = ["run", corpus, "-o", tmp_path, "--model", model_dir, "--layers", "3", "--shard-size", "2"]
    slowly = (
        "import signal, time, lc_ray.cli; from lc_ray.stages.vector_worker import Extractor as E; real = E.__call__;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "E.__call__ = lambda *a: (time.sleep(0.3), real(*a)); lc_ray.cli.main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", slowly, *map(str, arguments)], stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            while len(stamps(tmp_path)) < 4:
                assert child.poll() is None, child.stderr.read()
                time.sleep(0.05)
            assert status(tmp_path)["state"] == "running"
            second = cli(*arguments)
            assert second.code == 2 and "Another lc-ray" in second.err
            child.send_signal(stop)
            assert "Traceback" not in child.communicate(timeout=30)[1]
        finally:
            child.kill()
    assert child.returncode == (130 if stop == signal.SIGINT else -stop)
    kept = stamps(tmp_path)
    assert cli(*arguments, "--json").json["state"] == "complete"
    assert kept.items() < stamps(tmp_path).items()
    np.testing.assert_allclose(lc_ray.open_run(tmp_path).vectors(3), news_run.vectors(3), atol=4e-3)


@pytest.mark.parametrize(
    "pattern", ["vectors/*/*.arrow", "sentences/*/*.parquet", "tags/*/0*.parquet", "clusters/*/result.json"]
)
def test_a_file_cut_short_is_made_again(discover, corpus, pattern):
    before = discover(corpus, layers=[0], shard_size=50)
    expected = before.alignment()
    os.truncate(next(Path(before.path).glob(pattern)), 30)
    after = discover(corpus)
    assert pattern.split("/")[0] in stages(after) and after.alignment().equals(expected)


def test_a_flipped_byte_is_found_on_reading(discover, corpus):
    run = discover(corpus, layers=[0])
    expected, path = run.vectors(0), next(Path(run.path).glob("vectors/*/*.arrow"))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(lc_ray.InputError, match=f"{path.name} is damaged"):
        run.vectors(0)
    path.unlink()
    np.testing.assert_array_equal(discover(corpus).vectors(0), expected)


def test_a_newer_format_is_refused_by_name(news_run, tmp_path):
    manifest = json.loads(Path(news_run.path, "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(lc_ray.InputError, match=r"format 99.*Upgrade"):
        lc_ray.open_run(tmp_path)
