"""Running a released command again on what it stored computes only what was wrong.

Never make an archive again: add another.
"""

import json
import shutil
from pathlib import Path

import pytest
from released_folders import COMMANDS, HOME

import lc_ray

ARCHIVE = Path(__file__).parents[1] / "stored/format-1-folders.zip"
# A corpus file that has moved is read again. What was made of its content is not.
READ_AGAIN = {"corpus", "sentences"}
# These were wrong as they were stored.
OUTDATED = {"alignment", "sharing", "instances", "probes"}
RUNS = ["plain", "many", "tagged", "labelled", "table", "imported", "activations"]


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    """The folders as they were stored. The model and the files that they name are no longer there."""
    shutil.unpack_archive(ARCHIVE, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def stored(unpacked):
    """The folders, with the model and the files at the places that their manifests name."""
    for manifest in unpacked.glob("*/manifest.json"):
        manifest.write_text(manifest.read_text().replace(HOME, unpacked.as_posix()))
    return unpacked


def records(folder, leave_out=()):
    """Give the time at which each finished result and BCN shard was written."""
    paths = [*folder.glob("*/*/*/result.json"), *folder.glob("*/shards/*.json")]
    return {path: path.stat().st_mtime_ns for path in paths if path.relative_to(folder).parts[1] not in leave_out}


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_resumes_with_only_its_chance_levels_to_do(stored, name):
    before = records(stored, OUTDATED)
    released = json.loads((stored / name / "manifest.json").read_text())["current"]
    run = lc_ray.discover(None, name, progress=False)
    today = json.loads((stored / name / "manifest.json").read_text())["current"]
    assert {name.split("/")[0] for name in today["computed"]} <= OUTDATED
    # A layer that only a tagger reads isn't asked for once the tags exist.
    needed = {name: path for name, path in released["results"].items() if path.split("/")[0] not in OUTDATED}
    needed = {name: path for name, path in needed.items() if not name.startswith("features/")}
    assert today["results"].items() >= needed.items()
    assert today["resolved"].items() >= released["resolved"].items()
    assert records(stored, OUTDATED) == before
    assert len(run.concepts(run.layers[-1])) == run.tokens().num_rows


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if command.startswith("run ")])
def test_the_same_command_again_computes_nothing(stored, cli, name):
    before = records(stored, READ_AGAIN | OUTDATED)
    outcome = cli(*COMMANDS[name].split(), "--json")
    assert outcome.code == 0, outcome.err
    assert records(stored, READ_AGAIN | OUTDATED) == before


@pytest.mark.parametrize("command", [COMMANDS["classifier"], "pov -o pov"])
def test_other_commands_resume_with_nothing_to_do(unpacked, cli, command):
    # The classifier's record holds only figures, and each training writes it again under the same key.
    before = records(unpacked, {"classifier", *OUTDATED})
    names = records(unpacked, OUTDATED).keys()
    outcome = cli(*command.split(), "--json")
    assert outcome.code == 0, outcome.err
    assert records(unpacked, {"classifier", *OUTDATED}) == before
    assert records(unpacked, OUTDATED).keys() == names


def test_stored_chance_levels_are_withheld_until_a_rerun_which_changes_no_count(stored, cli):
    before = lc_ray.status("plain")
    pairs = lc_ray.open_run("plain").alignment()
    assert before["outdated"]
    assert "`lc-ray run -o plain`" in before["notes"][-1]
    for layer in before["layers"]:
        assert {figures["chance"] for figures in (layer, *layer["tagsets"].values())} == {None}
    assert "(?)" in cli("status", "plain").out
    compared = lc_ray.compare("plain", "compared", progress=False)
    assert compared.tables["alignment"]["chance"].null_count == len(compared.tables["alignment"])
    assert "outdated" in compared.notes[0]

    run = lc_ray.discover(None, "plain", progress=False)
    after = lc_ray.status("plain")
    assert not any("chance levels" in note for note in after["notes"])
    assert run.alignment() == pairs
    assert all(layer["chance"] is not None for layer in after["layers"])


def test_an_outdated_reading_of_a_corpus_is_made_again_and_the_labels_stay(stored, cli):
    lc_ray.open_run("plain").label(lc_ray.open_run("plain").layers[-1], 0, "SEM:kept")
    assert "reading of the corpus" in " ".join(lc_ray.status("plain")["notes"])
    summary = cli(*COMMANDS["plain"].split(), "--json").json
    assert "corpus/0" in summary["computed"]
    assert not lc_ray.status("plain")["outdated"]
    assert "SEM:kept" in cli("labels", "export", "plain").out


def test_a_stored_study_is_outdated_until_a_rerun(unpacked):
    assert lc_ray.status("pov")["outdated"]
    lc_ray.pov(None, "pov", progress=False)
    assert not lc_ray.status("pov")["outdated"]


def test_a_threshold_for_a_precision_is_chosen_anew_from_the_stored_fit(unpacked, cli):
    # Format 1's release could store a threshold that missed its precision.
    before = records(unpacked, {"classifier"})
    summary = cli(*COMMANDS["classifier with settings"].split(), "--json").json
    assert summary["held_out"]["precision"] > 0.6
    assert records(unpacked, {"classifier"}) == before


def test_a_stored_tagger_still_tags(stored, cli):
    assert 0 < cli("tagger", "eval", "tagger", "tagged.conll", "--json").json["accuracy"] <= 1
