"""No command removes or overwrites a file that lc-ray didn't write, or that was edited since."""

import json
import shutil
import uuid
from pathlib import Path

import numpy as np
import pytest
import tiny

import lc_ray
from lc_ray.bench.gpu.runner import run_check
from lc_ray.bench.harness import Caps
from lc_ray.bench.record import Record
from lc_ray.run.facts import Facts
from lc_ray.run.removal import remove_result
from lc_ray.run.stage import Kept, Stage
from lc_ray.store.folder import Folder
from lc_ray.store.outputs import RECORD, Outputs, WrittenRecord, discard_staged

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=["disk", "memory", "s3"])
def folder(request, tmp_path):
    if request.param == "s3":
        return Folder(f"{request.getfixturevalue('s3').bucket()}/out")
    return Folder(tmp_path if request.param == "disk" else f"memory://{uuid.uuid4().hex}")


def contents(folder):
    """Read every file of a folder but the hidden ones and the manifest."""
    paths = [path for path in folder.sizes_below() if not path.startswith((".", "manifest"))]
    return {path: folder.fs.cat_file(folder.full(path)) for path in paths}


def write(folder, files, earlier=()):
    out = Outputs(folder, lambda: WrittenRecord(unverified=list(earlier)))
    out.put(files)
    out.publish()


def test_new_files_replace_the_earlier_ones_and_no_others(folder):
    write(folder, {"a.csv": b"1", "data/old.txt": b"2"})
    folder.put("data/mine.txt", b"mine")
    out = Outputs(folder, WrittenRecord)
    with out.writing("a.csv") as file:
        file.write(b"3")
    assert contents(folder)["a.csv"] == b"1"
    out.publish()
    assert contents(folder) == {"a.csv": b"3", "data/mine.txt": b"mine"}


@pytest.mark.parametrize("path", ["replaced", "outdated", "foreign"])
def test_a_file_that_changes_during_the_work_stops_every_replacement(folder, path):
    write(folder, {"replaced": b"1", "outdated": b"1"})
    out = Outputs(folder, WrittenRecord)
    out.put({"replaced": b"2", "foreign": b"2"})
    folder.put(path, b"X")
    before = contents(folder)
    with pytest.raises(lc_ray.InputError, match=f"{path} .* would be lost"):
        out.publish()
    discard_staged(folder)
    assert contents(folder) == before
    assert folder.sizes_below().keys() == {RECORD, *before}


def test_a_file_without_a_checksum_is_kept_unless_the_new_one_equals_it(folder):
    for name in ("same", "other", "outdated", "unverified/other"):
        folder.put(name, name.encode())
    write(folder, {"same": b"same", "other": b"new"}, earlier=["same", "other", "outdated", "../outside"])
    kept = {"unverified/other": b"unverified/other", "unverified/other.2": b"other", "unverified/outdated": b"outdated"}
    assert contents(folder) == {"same": b"same", "other": b"new", **kept}


@pytest.mark.parametrize("steps", range(3))
def test_a_kill_while_files_take_their_places_is_made_good(tmp_path, monkeypatch, steps):
    folder = Folder(tmp_path)
    write(folder, {"a": b"1", "b": b"1", "c": b"1"})
    move = Folder.move
    moves_left = iter(range(steps))

    def move_until_killed(self, path, target):
        if next(moves_left, None) is None:
            raise KeyboardInterrupt
        move(self, path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Folder, "move", move_until_killed)
        write(folder, {"a": b"2", "d": b"2", "b": b"2"})
    write(folder, {"a": b"3"})
    assert contents(folder) == {"a": b"3"}


def test_of_a_result_only_the_files_as_written_are_removed(folder):
    slot = Stage("vectors", 1, Facts, Kept.IF_LISTED).slot(folder, None)
    parts = [slot.add_part(start, start + 2, np.eye(2) + start) for start in (0, 2)]
    slot.publish(parts=parts)
    mine = ["notes.txt", "parts/notes.json", "mine-0123abcd.parquet"]
    staying = {f"{slot.path}/{name}": b"mine" for name in mine} | {parts[0].file.path: b"edited"}
    for path, content in staying.items():
        folder.put(path, content)
    assert remove_result(folder, slot.path) == sorted(staying)
    assert contents(folder) == staying


def test_an_edited_data_file_is_set_aside_before_it_is_made_again(folder):
    file = folder.put_vectors("vectors/x", np.eye(2))
    folder.put(file.path, b"edited")
    folder.put_vectors("vectors/x", np.eye(2))
    np.testing.assert_array_equal(folder.get_vectors(file), np.eye(2))
    assert contents(folder)[f"damaged/{file.path}"] == b"edited"


@pytest.fixture(scope="module")
def inputs(trained_run, model_dir, tmp_path_factory):
    root = tmp_path_factory.mktemp("inputs")
    (root / "text.txt").write_text("\n".join(tiny.SAMPLE[500:540]))
    np.save(root / "x.npy", np.eye(6))
    lc_ray.build_bcn(trained_run[0], root / "text.txt", root / "bcn", threshold=0.3, progress=False)
    return {"root": root, "run": trained_run[0].path, "model": model_dir}


# A command, and a file of it to edit.
COMMANDS = {
    "run": ("run {root}/text.txt --model {model} --layers 1 -k 3 --tagset casing", "report.html"),
    "cluster": ("cluster {root}/x.npy -k 2", "concepts.parquet"),
    "compare": ("compare {run}", "alignment.csv"),
    "export": ("export {run}", "layer3/annotations.json"),
    "bcn export": ("bcn export {root}/bcn", "labels.csv"),
    "pov": ("pov {root}/text.txt --model {model} --mask random --layers 1 --max-k 2 --probes position", "scores.csv"),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_rerun_replaces_no_edited_file(name, inputs, cli, tmp_path, monkeypatch):
    # Saving figures would take most of the time.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, image, **__: image.write(b"image"))
    command, edited = COMMANDS[name]
    arguments = [*command.format(**inputs).split(), "-o", tmp_path]
    assert cli(*arguments).code == 0
    (tmp_path / ".writing-notes").write_text("mine")
    with (tmp_path / edited).open("ab") as file:
        file.write(b"my edit")
    before = contents(Folder(tmp_path))
    refused = cli(*arguments)
    assert refused.code == 2
    assert f"{edited} has been edited" in refused.err
    assert contents(Folder(tmp_path)) == before

    (tmp_path / edited).rename(tmp_path / "mine")
    assert cli(*arguments).code == 0
    assert (tmp_path / "mine").read_bytes() == before[edited]
    assert (tmp_path / ".writing-notes").exists()
    assert cli("status", tmp_path, "--check", "--json").json["state"] == "complete"


def test_an_export_that_crashes_leaves_the_earlier_one_whole(inputs, cli, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    exports = {
        "lc_ray.bcn.exporting.stages.data_card": ["bcn", "export", inputs["root"] / "bcn", "-o", tmp_path / "a"],
        "lc_ray.peers.conceptx.write_lines": ["export", inputs["run"], "-o", tmp_path / "b"],
    }
    for late_step, arguments in exports.items():
        cli(*arguments)
        before = {path: path.read_bytes() for path in arguments[-1].rglob("*") if path.is_file()}
        monkeypatch.setattr(late_step, interrupt)
        assert cli(*arguments, "--format", "parallel").code == 130
        assert {path: path.read_bytes() for path in arguments[-1].rglob("*") if path.is_file()} == before


def test_an_export_of_the_first_release_is_replaced_and_its_edits_are_kept(cli, tmp_path):
    shutil.unpack_archive(STORED / "format-1-folders.zip", tmp_path)
    exported = tmp_path / "exported"
    (exported / "sentences.json").write_text("my edit")
    outcome = cli("export", tmp_path / "plain", "-o", exported, "--format", "conceptx")
    assert "1 file(s) had no checksum on record" in outcome.err
    assert contents(Folder(exported / "unverified")) == {"sentences.json": b"my edit"}
    assert len(json.loads((exported / "sentences.json").read_text())) == 40


def test_training_again_keeps_a_classifiers_edited_table(own_run):
    directory = next((own_run / "classifier").iterdir())
    (directory / "concepts.csv").write_text("my edit")
    (directory / "curve.csv").unlink()
    lc_ray.train_classifier(own_run, progress=False)
    assert (directory / "concepts.csv").read_text() == "my edit"
    assert (directory / "curve.csv").exists()


def test_a_packs_sheet_is_not_rewritten_without_a_column_that_was_added(trained_run, cli, tmp_path):
    sheet = tmp_path / "kept.csv"
    command = ["bcn", "pack", trained_run[0].path, "-o", tmp_path / "pack", "--sheet", sheet]
    cli(*command)
    assert cli(*command, "--labels", sheet).code == 0
    header, first, *_ = sheet.read_text().splitlines()
    sheet.write_text(f"{header},remark\n{first},mine\n")
    assert "would lose the columns" in cli(*command, "--labels", sheet).err
    assert sheet.read_text().endswith("mine\n")


def test_a_benchmark_replaces_only_its_own_results(tmp_path):
    def measure(name):
        record = Record(name, str(tmp_path), Caps(1, 1), "cpu", "vectors", "none")
        return record.finish({f"{name}.html": b"page"})

    for name in ("a", "b", "a"):
        measure(name)
    assert contents(Folder(tmp_path)).keys() == {"a.json", "a.html", "b.json", "b.html"}
    for name in ("a", "c"):
        (tmp_path / f"{name}.json").write_text("{}")
        with pytest.raises(lc_ray.InputError, match=f"{name}.json .* would be lost"):
            measure(name)
    assert run_check(None, [], tmp_path / "c.json", 1) == 2
    assert (tmp_path / "c.json").read_text() == "{}"
