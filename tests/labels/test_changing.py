"""Importing into a run that has moved on, renaming, and undoing. No answer may be lost."""

import csv
import doctest
import io
import shutil
import time
from pathlib import Path
from urllib.parse import parse_qs

import pytest

import lc_ray
from lc_ray.explorer.answering import GivenAnswer, store_answer
from lc_ray.explorer.consolidation import consolidation
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.site import Site
from lc_ray.labels.answers import Answer
from lc_ray.labels.store import LabelStore
from lc_ray.labels.transfer import export_labels
from lc_ray.run.stored import open_finished
from lc_ray.store.folder import Folder


def answer(run, annotator, concept, said, *labels, **more):
    """Answer as the explorer does."""
    views = Site(open_finished(run)).views()
    about = {"layer": 3, "clustering": views.layer(3).clustering.id, "concept": concept, "question": "q1"}
    store_answer(views, GivenAnswer(**about, annotator=annotator, answer=said, labels=labels, **more))


def standing(run):
    return {(a.annotator, a.concept): a.text for a in LabelStore(Folder(run)).answers()}


def verdicts(run):
    page = consolidation(Site(open_finished(run)).views(), ServeSettings(), 3, "", "")
    return {question["concept"]: question["verdict"] for question in page["questions"]}


def exported(run, without=()):
    rows = csv.DictReader(io.StringIO(export_labels(run)[0].decode("utf-8-sig")))
    return [{name: cell for name, cell in row.items() if name not in without} for row in rows]


@pytest.fixture
def load(own_run, tmp_path):
    def call(rows, run=own_run, name="sheet.csv", **settings):
        with (tmp_path / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return lc_ray.import_labels(run, tmp_path / name, **settings)

    return call


def edit(rows, annotator, concept, **cells):
    next(row for row in rows if (row["annotator"], row["concept"]) == (annotator, str(concept))).update(cells)


@pytest.mark.parametrize("without", [(), ("time",), ("version",)])
def test_only_edited_rows_change_the_run(own_run, load, without):
    for concept in range(3):
        answer(own_run, "ann", concept, "yes", "SEM:contry")
    sheet = exported(own_run, without)
    with pytest.MonkeyPatch.context() as later:  # a `time` cell tells only seconds apart
        later.setattr(time, "time_ns", lambda: int((time.time() + 5) * 1e9))
        answer(own_run, "ann", 0, "no")
    answer(own_run, "ann", 1, None)
    for corrected in ("SEM:county", "SEM:country"):
        edit(sheet, "ann", 2, labels=corrected)
        summary = load(sheet)
        assert (summary["replaced"], summary["outdated"]) == (1, 2)
        assert standing(own_run) == {("ann", 0): "no", ("ann", 2): f"yes {corrected}"}


def test_a_conflict_is_shown_before_anything_is_replaced(own_run, load, cli, tmp_path):
    answer(own_run, "ann", 0, "yes", "A")
    answer(own_run, "ann", 1, "yes", "A")
    sheet = [row | {"labels": "B"} for row in exported(own_run)]
    answer(own_run, "ann", 0, "yes", "C")
    with pytest.raises(lc_ray.InputError, match=r"line 2: layer 3, concept 0, q1, ann. .* 'yes B', .* 'yes C'"):
        load(sheet)
    assert standing(own_run) == {("ann", 0): "yes C", ("ann", 1): "yes A"}
    assert len(load(sheet, conflicts="run")["conflicts"]) == 1
    assert standing(own_run) == {("ann", 0): "yes C", ("ann", 1): "yes B"}
    assert "yes C" in cli("labels", "import", own_run, tmp_path / "sheet.csv", "--conflicts", "sheet").out
    assert standing(own_run)["ann", 0] == "yes B"
    assert cli("labels", "undo", own_run).code == 0 and standing(own_run)["ann", 0] == "yes C"
    # Another person's copy of the same export doesn't replace the first one's edits unseen.
    with pytest.raises(lc_ray.InputError, match="line 2"):
        load([sheet[1] | {"labels": "D"}], name="theirs.csv")


def test_a_typed_sheet_imported_again_keeps_what_was_answered_meanwhile(own_run, load):
    blank = {"layer": "3", "annotator": "ann", "question": "q1", "answer": "yes", "labels": "A"}
    sheet = [blank | {"concept": "0"}, blank | {"concept": "1"}]
    load(sheet)
    answer(own_run, "ann", 0, "no")
    answer(own_run, "ann", 2, "no")
    edit(sheet, "ann", 1, labels="B")
    load(sheet)
    assert standing(own_run) == {("ann", 0): "no", ("ann", 1): "yes B", ("ann", 2): "no"}
    with pytest.raises(lc_ray.InputError, match="concept 2"):
        load([blank | {"concept": "2"}])


def test_an_import_neither_reopens_a_question_nor_settles_one_unseen(own_run, load, tmp_path):
    copies = [shutil.copytree(own_run, tmp_path / name) for name in ("copy", "typed")]
    for concept in (0, 1, 2):
        answer(own_run, "zed", concept, "yes", "SEM:contry")
        answer(own_run, "consolidated", concept, "yes", "SEM:place")
    answer(own_run, "zed", 2, "no")
    sheet = exported(own_run)
    load(sheet, copies[0])
    load(exported(own_run, ("time", "version")), copies[1])
    assert verdicts(copies[0]) == verdicts(own_run) == {0: "settled", 1: "settled", 2: "disputed"}
    assert set(verdicts(copies[1]).values()) == {"settled"}

    answer(own_run, "late", 1, "no")
    edit(sheet, "zed", 0, labels="SEM:country")
    for concept in (1, 2):
        edit(sheet, "consolidated", concept, labels="SEM:land")
    assert load(sheet)["replaced"] == 3
    assert verdicts(own_run) == {0: "settled", 1: "disputed", 2: "settled"}
    answer(own_run, "consolidated", 1, "yes", "SEM:from_its_page", settles=False)
    assert verdicts(own_run)[1] == "disputed"


def test_a_rename_reaches_every_answer_reopens_nothing_and_can_be_undone(own_run, cli):
    answer(own_run, "zed", 0, "yes", "SEM:contry:eu", "SEM:contry_club")
    answer(own_run, "consolidated", 0, "yes", "SEM:place")
    answer(own_run, "zed", 1, "yes", "SEM:contry", "SEM:country")
    answer(own_run, "zed", 2, "yes", "SEM:contry")
    before = standing(own_run)
    assert "Did you mean SEM:contry" in cli("labels", "rename", own_run, "sem:contry", "x").err
    assert cli("labels", "rename", own_run, "SEM:contry", "SEM:country", "--json").json["answers"] == 3
    assert [standing(own_run)["zed", n] for n in (0, 1)] == ["yes SEM:country:eu; SEM:contry_club", "yes SEM:country"]
    assert verdicts(own_run)[0] == "settled"
    answer(own_run, "zed", 2, "no")
    assert "1 answer(s) have been changed again" in lc_ray.undo_labels(own_run)["notes"][0]
    assert standing(own_run) == before | {("zed", 2): "no"} and verdicts(own_run)[0] == "settled"
    assert cli("labels", "undo", own_run).code == 2


def test_two_annotators_merge_and_part_again(own_run, cli, load):
    for who, concept, said in [("Anne", 0, "no"), ("Ann", 0, "unsure"), ("Ann", 1, "no"), ("Anne", 1, "unsure")]:
        answer(own_run, who, concept, said)
    answer(own_run, "anne", 2, "no")
    before = standing(own_run)
    assert "differ on 2" in cli("labels", "rename", own_run, "Anne", "Ann", "--annotator").out
    assert standing(own_run) == {("Ann", 0): "unsure", ("Ann", 1): "unsure", ("Ann", 2): "no"}
    lc_ray.undo_labels(own_run)
    assert standing(own_run) == before
    row = {"layer": 3, "concept": 5, "annotator": "ann", "question": "q1", "answer": "no", "labels": ""}
    assert "ann Ann --annotator" in load([row])["notes"][-1]


def test_a_change_of_k_says_where_the_answers_are(own_run):
    answer(own_run, "ann", 0, "no")
    assert any("-k 12` brings them back" in note for note in lc_ray.discover(None, own_run, k=5, progress=False).notes)
    assert not any("brings" in note for note in lc_ray.discover(None, own_run, k=12, progress=False).notes)


def test_the_examples(own_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(own_run, Path("runs/bert"))
    runner = doctest.DocTestRunner()
    for name in ("import_labels", "rename_label", "rename_annotator", "undo_labels"):
        runner.run(*doctest.DocTestFinder().find(getattr(lc_ray, name), globs={"lc_ray": lc_ray}))
    assert runner.tries and not runner.failures


def test_in_a_bucket_old_labels_are_listed_once_and_never_to_add_one(s3, monkeypatch):
    folder = Folder(f"{s3.bucket()}/run")
    with monkeypatch.context() as last_year:
        last_year.setattr(time, "time_ns", lambda: int((time.time() - 365 * 86400) * 1e9))
        LabelStore(folder).add([Answer(0, "c", 0, "ann", "q1", "no")])
    listings, moto = [], s3._moto

    def recording(environ, respond):
        if "list-type" in environ["QUERY_STRING"]:
            listings.append(parse_qs(environ["QUERY_STRING"])["prefix"][0])
        return moto(environ, respond)

    monkeypatch.setattr(s3, "_moto", recording)
    reader = LabelStore(folder)
    assert len(reader.answers()) == 1 and listings == ["run/labels/"]
    LabelStore(folder).add([Answer(0, "c", 1, "bob", "q1", "no")])
    reader.add([Answer(0, "c", 2, "ann", "q1", "no")])
    assert listings == ["run/labels/"]
    assert len(reader.history(recent_only=True).standing()) == 3
    assert all(prefix.removeprefix("run/labels/").isdigit() for prefix in listings[1:])
