"""Importing into a run that has moved on, renaming, and undoing. No answer may be lost."""

import doctest
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from annotating import answer, edit, exported, saved, standing, verdicts

import lc_ray
from lc_ray.labels.answers import Answer
from lc_ray.labels.prompts import read_label
from lc_ray.labels.store import LabelStore
from lc_ray.labels.undoing import undo
from lc_ray.store.folder import Folder


@pytest.fixture
def load(own_run, tmp_path):
    def call(rows, run=own_run, name="sheet.csv", **settings):
        return lc_ray.import_labels(run, saved(rows, tmp_path / name), **settings)

    return call


def typed(*rows):
    """Make a sheet with no versions, of rows given as (annotator, concept, answer, labels)."""
    names = ("annotator", "concept", "answer", "labels")
    return [{"layer": "3", "question": "q1"} | dict(zip(names, map(str, row), strict=True)) for row in rows]


@pytest.fixture(params=["exported", "typed"])
def sheet(request, own_run, load):
    """A sheet whose two answers the run has, either because they were exported or because they were imported."""
    rows = typed(("ann", 0, "yes", "A"), ("ann", 1, "no", ""))
    if request.param == "typed":
        load(rows)
        return rows
    answer(own_run, "ann", 0, "yes", "A")
    answer(own_run, "ann", 1, "no")
    return exported(own_run)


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


def test_an_import_that_was_undone_can_be_imported_again(own_run, load, sheet):
    edit(sheet, "ann", 0, labels="B")
    for name in ("sheet.csv", "sheet.csv", "sheet (1).csv", "sheet.csv"):
        assert load(sheet, name=name)["replaced"] == 1
        assert load(sheet, name="sheet (1).csv")["unchanged"] == 2
        lc_ray.undo_labels(own_run)
        assert standing(own_run)["ann", 0] == "yes A"


def test_a_cell_can_be_changed_back_and_forth(own_run, load, sheet):
    for label in "BABA":
        edit(sheet, "ann", 0, labels=label)
        assert load(sheet)["replaced"] == 1
        assert standing(own_run)["ann", 0] == f"yes {label}"


@pytest.mark.parametrize("newer", ["A", "C"])
@pytest.mark.parametrize("by_sheet", [False, True])
def test_a_sheet_under_another_name_reverts_nothing(own_run, load, sheet, newer, by_sheet):
    edit(sheet, "ann", 0, labels="B")
    load(sheet)
    if by_sheet:
        load([sheet[0] | {"labels": newer}])
    else:
        answer(own_run, "ann", 0, "yes", newer)
    summary = load([*sheet, sheet[1] | {"concept": "5"}], name="sheet (1).csv")
    assert (summary["outdated"], summary["added"]) == (1, 1)
    assert "stays (line 2)" in summary["notes"][0]
    assert standing(own_run) == {("ann", 0): f"yes {newer}", ("ann", 1): "no", ("ann", 5): "no"}


def test_two_peoples_copies_of_an_export_keep_each_others_edits(own_run, load):
    answer(own_run, "ann", 0, "yes", "A")
    answer(own_run, "bob", 0, "yes", "A")
    anns, bobs = exported(own_run)
    load([anns | {"labels": "B"}, bobs])
    with pytest.raises(lc_ray.InputError, match="may be another copy"):
        load([anns, bobs | {"labels": "C"}])
    load([anns, bobs | {"labels": "C"}], name="bob.csv")
    assert standing(own_run) == {("ann", 0): "yes B", ("bob", 0): "yes C"}


@pytest.mark.parametrize(("column", "values"), [("annotator", ["bob", "cy", "ann"]), ("concept", ["7", "8", "0"])])
def test_a_corrected_row_moves_its_answer(own_run, load, sheet, column, values):
    for value in values:
        sheet[0][column] = value
        summary = load(sheet)
        assert (summary["added"], summary["withdrawn"]) == (1, 1)
        assert standing(own_run) == {(sheet[0]["annotator"], int(sheet[0]["concept"])): "yes A", ("ann", 1): "no"}
        assert load(sheet)["unchanged"] == 2


def test_two_rows_can_swap_their_concepts(own_run, load, sheet):
    for first, second in [(1, 0), (0, 1)]:
        sheet[0]["concept"] = first
        sheet[1]["concept"] = second
        load(sheet)
        assert standing(own_run) == {("ann", first): "yes A", ("ann", second): "no"}


def test_a_row_that_is_copied_or_deleted_takes_nothing_back(own_run, load, sheet):
    copies = [sheet[0] | {"annotator": "bob"}, sheet[1] | {"annotator": "consolidated"}]
    for rows in ([*sheet, *copies], [sheet[1], *copies], sheet, [sheet[0], copies[1]]):
        assert load(rows)["withdrawn"] == 0
    assert len(standing(own_run)) == 4


def test_another_batch_under_the_same_name_takes_nothing_back(own_run, load):
    load(typed(("ann", 0, "no", "")))
    assert "their answers stay" in load(typed(("ann", 1, "no", "")))["notes"][0]
    assert len(standing(own_run)) == 2


def test_an_export_that_somebody_else_fills_in_stops_before_it_costs_an_answer(own_run, load):
    answer(own_run, "ann", 0, "yes", "A")
    bobs = [exported(own_run)[0] | {"annotator": "bob", "labels": "B"}]
    with pytest.raises(lc_ray.InputError, match="clear its `version`"):
        load(bobs)
    load([bobs[0] | {"version": ""}])
    assert standing(own_run) == {("ann", 0): "yes A", ("bob", 0): "yes B"}


def test_a_correction_that_loses_a_conflict_keeps_its_old_answer(own_run, load, sheet):
    answer(own_run, "bob", 0, "no")
    edit(sheet, "ann", 0, annotator="bob")
    load(sheet, conflicts="run")
    assert standing(own_run) == {("ann", 0): "yes A", ("ann", 1): "no", ("bob", 0): "no"}


def test_a_cleared_row_takes_its_answer_back_and_a_blank_one_does_not(own_run, load, sheet):
    assert load(typed(("ann", 0, "", "")), name="blank.csv")["withdrawn"] == 0
    edit(sheet, "ann", 0, answer="", labels="")
    assert load(sheet)["replacements"][0]["in_sheet"] == "no answer"
    assert standing(own_run) == {("ann", 1): "no"}
    answer(own_run, "ann", 0, "unsure")
    assert load(sheet)["outdated"] == 1


def test_a_sheet_from_before_a_rename_brings_no_old_name_back(own_run, load, sheet):
    lc_ray.rename_label(own_run, "A", "Z")
    lc_ray.rename_annotator(own_run, "ann", "Anna")
    assert load(sheet)["unchanged"] == 2
    edit(sheet, "ann", 0, labels="A;B")
    sheet.append(sheet[0] | {"concept": "2"})
    assert "2 row(s) have a label or an annotator that was renamed" in load(sheet)["notes"][0]
    assert load(sheet)["unchanged"] == 3
    assert standing(own_run) == {("Anna", 0): "yes Z; B", ("Anna", 1): "no", ("Anna", 2): "yes Z; B"}


def test_a_name_that_is_corrected_in_the_sheet_and_in_the_run_loses_nothing(own_run, load, sheet):
    lc_ray.rename_annotator(own_run, "ann", "Anna")
    edit(sheet, "ann", 0, annotator="Anna")
    load(sheet)
    assert standing(own_run) == {("Anna", 0): "yes A", ("Anna", 1): "no"}


def test_undo_after_a_rename_brings_the_earlier_answer_back_in_the_new_spelling(own_run):
    answer(own_run, "Anne", 0, "yes", "SEM:contry")
    offer = answer(own_run, "Anne", 0, "yes", "SEM:contry", "LEX:x")["undo"]
    lc_ray.rename_label(own_run, "SEM:contry", "SEM:country")
    lc_ray.rename_annotator(own_run, "Anne", "Ann")
    assert undo(LabelStore(Folder(own_run)), offer["change"])["restored"] == 1
    assert standing(own_run) == {("Ann", 0): "yes SEM:country"}
    lc_ray.undo_labels(own_run)
    lc_ray.undo_labels(own_run)
    assert standing(own_run) == {("Anne", 0): "yes SEM:contry"}


def test_a_dissent_that_undo_brings_back_is_disputed_unless_it_was_seen(own_run):
    answer(own_run, "zed", 0, "no")
    unseen = answer(own_run, "zed", 0, "yes", "A")["undo"]
    answer(own_run, "consolidated", 0, "yes", "A")
    answer(own_run, "zed", 1, "no")
    answer(own_run, "consolidated", 1, "yes", "A")
    seen = answer(own_run, "zed", 1, "unsure")["undo"]
    for offer in (unseen, seen):
        undo(LabelStore(Folder(own_run)), offer["change"])
    assert verdicts(own_run) == {0: "disputed", 1: "settled"}
    answer(own_run, "consolidated", 0, "yes", "A")
    assert verdicts(own_run)[0] == "settled"


def test_a_label_merged_into_one_below_it_moves_alone(own_run):
    for concept, label in enumerate(["POS:verb", "POS:verb:past", "POS:verb:past:irregular", "POS:verb:present"]):
        answer(own_run, "ann", concept, "yes", label)
    before = standing(own_run)
    assert lc_ray.rename_label(own_run, "POS:verb", "POS:verb:past")["answers"] == 1
    assert standing(own_run) == before | {("ann", 0): "yes POS:verb:past"}
    lc_ray.rename_label(own_run, "POS", "POS:old")
    assert standing(own_run)["ann", 3] == "yes POS:old:verb:present"


def test_a_new_name_that_is_anothers_but_for_its_case_is_refused(own_run, cli):
    answer(own_run, "Bob", 0, "no")
    answer(own_run, "Cy", 0, "unsure")
    refused = cli("labels", "rename", own_run, "Cy", "bob", "--annotator")
    assert refused.code == 2
    assert "Give Bob to merge" in refused.err
    assert standing(own_run) == {("Bob", 0): "no", ("Cy", 0): "unsure"}
    assert "replaces 1 of Bob's" in lc_ray.rename_annotator(own_run, "Cy", "Bob")["notes"][0]


def test_a_typed_sheet_is_not_taken_for_the_new_concepts_after_gc(own_run, load):
    lc_ray.discover(None, own_run, k=5, progress=False)
    lc_ray.collect_garbage(own_run)
    rows = typed(("ann", 1, "no", ""))
    with pytest.raises(lc_ray.InputError, match=r"several ways.*K=5.*K=12") as refusal:
        load(rows)
    earlier = re.search(r"(\w+) \(K=12", str(refusal.value))[1]
    assert "earlier concepts (K=12" in load(rows, clustering=earlier)["notes"][0]
    (own_run / f"clusterings/3-{earlier}.json").write_text("{")
    with pytest.raises(lc_ray.InputError, match="several ways"):
        load(rows)


def test_export_overwrites_only_an_export_that_is_as_it_was_written(own_run, cli, tmp_path):
    file = tmp_path / "labels.csv"
    file.touch()
    for concept, said in [(0, "no"), (1, "no"), (0, None), (2, "no"), (3, "no")]:
        assert cli("labels", "export", own_run, "-o", file).code == 0
        answer(own_run, "ann", concept, said)
    written = file.read_bytes()
    header, first, second = written.splitlines(keepends=True)
    edits = [written.replace(b",no,", b",yes,"), header + second, header + second + first, written + b"3,4,ann,q1,,"]
    for content in [b"The only copy of a corpus.", b"\xff\xfe", written + b"\xff", *edits]:
        file.write_bytes(content)
        assert cli("labels", "export", own_run, "-o", file).code == 2
        assert file.read_bytes() == content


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


@pytest.mark.parametrize("label", ["n", "Can’t judge", "N/A"])
def test_an_answer_is_no_label_by_any_way_in(own_run, load, label):
    answer(own_run, "ann", 0, "yes", "N")
    with pytest.raises(lc_ray.InputError, match=r"line 2: .* is an answer"):
        load(typed(("bob", 0, "yes", f"SEM:x; {label}")), clustering="current")
    with pytest.raises(lc_ray.InputError, match="is an answer"):
        lc_ray.open_run(own_run).label(3, 1, label)
    with pytest.raises(lc_ray.InputError, match="is an answer"):
        lc_ray.rename_label(own_run, "N", label)
    assert read_label(f"{label}.") is None
    assert standing(own_run) == {("ann", 0): "yes N"}


def test_such_a_label_that_is_stored_already_can_be_exported_edited_and_renamed(own_run, load):
    answer(own_run, "ann", 0, "yes", "A")
    store = LabelStore(Folder(own_run))
    store.add([replace(store.answers()[0], labels=("n",))])
    rows = exported(own_run)
    edit(rows, "ann", 0, labels="n; B")
    load(rows)
    lc_ray.rename_label(own_run, "n", "POS:noun")
    assert standing(own_run) == {("ann", 0): "yes POS:noun; B"}


@pytest.mark.parametrize("said", ["N/A", "?", "c"])
def test_a_sheets_answer_that_may_mean_a_skipped_row_is_refused(load, said):
    with pytest.raises(lc_ray.InputError, match="Give yes or no or unsure"):
        load(typed(("ann", 0, said, "")), clustering="current")
