"""Damaged folders are found and mended, a lost manifest strands nothing, and Ctrl-C and limits end cleanly."""

import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tiny

import lc_ray
from lc_ray.engine.local import LocalEngine
from lc_ray.run.manifest import MANIFEST, MANIFEST_COPY

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def run(discover, tmp_path):
    discover(tiny.SAMPLE[:40], layers=[1], k=4, tagset="casing")
    return tmp_path / "run"


def data_files(folder):
    return sorted(path for path in folder.glob("*/*/*") if path.suffix in (".parquet", ".arrow"))


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("problem", ["missing", "cut short"])
def test_status_finds_any_file_that_is_lost_or_short(run, cli, problem):
    for path in data_files(run):
        content = path.read_bytes()
        path.unlink() if problem == "missing" else path.write_bytes(content[:-1])
        outcome = cli("status", run)
        assert outcome.code == 1
        assert "is damaged" in outcome.out and f"{path.relative_to(run)} is {problem}" in outcome.out
        path.write_bytes(content)
    assert cli("status", run, "--check", "--json").json["state"] == "complete"


@pytest.mark.parametrize("stage", ["vectors", "clusters", "alignment"])
def test_a_flipped_byte_is_found_by_the_sums_and_repaired(run, cli, stage):
    path = next(path for path in data_files(run) if stage in path.parts)
    whole = path.read_bytes()
    flip_a_byte(path)
    assert "is changed" in cli("status", run, "--check").out
    summary = cli("status", run, "--repair", "--json").json
    assert (summary["state"], len(summary["repaired"])) == ("complete", 1)
    assert path.read_bytes() == whole
    assert (run / "damaged" / path.relative_to(run)).is_file()


def test_a_file_of_labels_that_is_cut_short_is_reported_and_left_in_place(run, cli, tmp_path):
    (tmp_path / "labels.csv").write_text("layer,concept,annotator,question,answer,labels\n1,2,ann,q1,yes,SEM:x\n")
    cli("labels", "import", run, tmp_path / "labels.csv")
    path = next((run / "labels").glob("*.json"))
    path.write_bytes(path.read_bytes()[:40])
    for flag in ("--check", "--repair"):
        outcome = cli("status", run, flag)
        assert outcome.code == 1
        assert f"{path.name} is unreadable" in outcome.out
        assert "Repaired" not in outcome.out
    assert path.exists()


@pytest.mark.parametrize("pattern", ["clusterings/*", "tags/*/result.json", "report.html", MANIFEST, MANIFEST_COPY])
def test_an_emptied_record_or_report_is_repaired(run, cli, pattern):
    path = next(run.glob(pattern))
    path.write_bytes(b"")
    assert cli("status", run, "--check").code == 1
    summary = cli("status", run, "--repair", "--json").json
    assert [item["path"] for item in summary["repaired"]] == [path.relative_to(run).as_posix()]
    assert path.stat().st_size > 0


def test_a_file_that_is_only_moved_aside_is_not_called_repaired(run, cli):
    path = next(run.glob("vectors/*/*.arrow"))
    whole = path.read_bytes()
    lc_ray.discover(None, run, layers=[2], progress=False)
    flip_a_byte(path)
    outcome = cli("status", run, "--repair")
    assert "Moved 1 file(s)" in outcome.out
    assert "Repaired" not in outcome.out
    assert cli("status", run, "--check").code == 0
    lc_ray.discover(None, run, layers=[1], progress=False)
    assert path.read_bytes() == whole


def test_the_advice_for_a_damaged_classifier_mends_it(own_run, cli):
    flip_a_byte(next(own_run.glob("fit/*/weights*")))
    outcome = cli("status", own_run, "--repair")
    assert "Repaired" not in outcome.out
    assert "lc-ray bcn train" in outcome.out
    lc_ray.train_classifier(own_run, progress=False)
    assert cli("status", own_run, "--check").code == 0


def test_status_describes_every_kind_of_folder(tmp_path, cli):
    shutil.unpack_archive(STORED / "format-1-folders.zip", tmp_path)
    shutil.unpack_archive(STORED / "format-1.zip", tmp_path / "more")
    np.save(tmp_path / "x.npy", np.eye(6))
    assert cli("cluster", tmp_path / "x.npy", "-k", 2, "-o", tmp_path / "own").code == 0
    assert cli("bcn", "export", tmp_path / "more/bcn", "--run", tmp_path / "more/run", "-o", tmp_path / "set").code == 0
    kinds = {"pov": "pov", "tagger": "tagger", "exported": "interchange", "more/bcn": "bcn", "more/run": "concepts"}
    for name, kind in (kinds | {"own": "vectors", "set": "export", "imported": "concepts"}).items():
        summary = cli("status", tmp_path / name, "--check", "--json").json
        assert (summary["kind"], summary["state"]) == (kind, "complete")
        assert "is complete" in cli("status", tmp_path / name).out
    flip_a_byte(next((tmp_path / "more/bcn/instances").iterdir()))
    next((tmp_path / "tagger").glob("*.safetensors")).unlink()
    assert cli("status", tmp_path / "more/bcn", "--check").code == cli("status", tmp_path / "tagger").code == 1


@pytest.mark.parametrize("left", [None, b'{"applic'], ids=["lost", "cut short"])
def test_a_run_goes_on_from_its_manifests_copy(run, cli, left):
    (run / MANIFEST).unlink() if left is None else (run / MANIFEST).write_bytes(left)
    assert lc_ray.open_run(run).layers == [1]
    summary = cli("run", "-o", run, "--json").json
    assert summary["computed"] == []
    assert "its copy was used" in summary["notes"][0]
    assert (run / MANIFEST).read_bytes() == (run / MANIFEST_COPY).read_bytes()


def test_the_original_command_finds_the_results_without_any_manifest(run, cli, discover):
    for name in (MANIFEST, MANIFEST_COPY):
        (run / name).unlink()
    assert "command that made it again" in cli("status", run).err
    again = discover(tiny.SAMPLE[:40], layers=[1], k=4, tagset="casing")
    assert "no setting is inherited" in again.notes[0]
    assert cli("status", run, "--json").json["computed"] == []


def test_another_k_clusters_no_subsample_again(discover, tmp_path, monkeypatch):
    from lc_ray.cluster.stability import stability

    first = discover(tiny.SAMPLE[:40], layers=[1], k=4, tagset="casing", stability=2)
    expected = stability(first.vectors(1), first.concepts(1, k=7), rounds=2)
    monkeypatch.delattr("lc_ray.cluster.methods.ward")
    again = lc_ray.discover(None, first.path, k=7, progress=False)
    np.testing.assert_array_equal(again.summary(1)["stability"].to_numpy(), expected)


def test_a_number_from_another_cut_names_its_own_concept(run, tmp_path):
    opened = lc_ray.open_run(run)
    numbers = opened.concepts(1, k=30)
    assert opened.concept(1, 2, k=30).occurrences["token_id"].to_pylist() == np.flatnonzero(numbers == 2).tolist()
    with pytest.warns(UserWarning, match=r"call concept\(1, 2, k=30\)"):
        opened.concept(1, 2)
    rerun = lc_ray.discover(None, shutil.copytree(run, tmp_path / "copy"), k=30, progress=False)
    assert any(rerun.summary(1)["tags"].to_pylist())
    assert opened.summary(1, k=30).drop_columns("unions").equals(rerun.summary(1).drop_columns("unions"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on file sizes")
@pytest.mark.slow
def test_a_limit_on_file_sizes_gives_a_message(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((500, 2)))
    command = f"ulimit -f 2; exec {sys.executable} -B -m lc_ray cluster x.npy -k 2 -o out"
    done = subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "File too large" in done.stderr and "Traceback" not in done.stderr


def test_ctrl_c_during_the_imports_gives_no_traceback():
    code = f"""
import os, sys
class Interrupt:
    def find_spec(self, name, *_):
        if name == "typer":
            os.kill(os.getpid(), {signal.SIGINT.value})
sys.meta_path.insert(0, Interrupt())
from lc_ray.__main__ import program
program()
"""
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


def test_ctrl_c_waits_for_no_shard():
    released = threading.Event()
    ended = []

    def items():
        yield 0
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(LocalEngine(2, "cpu").map(lambda _: ended.append(released.wait(60)), items()))
    assert ended == []
    released.set()
