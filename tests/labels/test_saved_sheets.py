"""Sheets that a spreadsheet has saved again, and the sheets and stores of earlier releases."""

import io
import shutil
import subprocess
import zipfile
from pathlib import Path

import fsspec
import pytest
from annotating import answer, exported, saved, standing

import lc_ray

STORED = Path(__file__).parents[1] / "stored"
# LibreOffice's own forms of these are on the right.
REWRITTEN = {"007": "7", "1/2": "01/02/27", "10:30": "10:30:00 AM", "1e5": "1.00E+05", "50%": "50.00%", "true": "TRUE"}
LABELS = [*REWRITTEN, "Mar 5", "=1+1", "-ing", "'90", "1970s", "12", "SEM:a, b", "SEM:名前"]


@pytest.fixture
def answered(own_run):
    for number, label in enumerate(LABELS):
        answer(own_run, ["007", "Zoë"][number // 12], number % 12, "yes", label)
    return own_run


def test_a_cell_that_a_spreadsheet_would_rewrite_is_exported_as_text(answered, tmp_path):
    copy = shutil.copytree(answered, tmp_path / "copy", ignore=shutil.ignore_patterns("labels"))
    rows = exported(answered)
    assert {f"'{label}" for label in REWRITTEN} | {"1970s", "12"} <= {row["labels"] for row in rows}
    assert {row["annotator"] for row in rows} == {"'007", "Zoë"}
    lc_ray.import_labels(copy, saved(rows, tmp_path / "sheet.csv"))
    assert standing(copy) == standing(answered)


def test_an_export_to_a_pipe_is_utf_8_in_any_locale(answered, cli, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "ascii", "backslashreplace", write_through=True)
    monkeypatch.setattr("sys.stdout", pipe)
    assert cli("labels", "export", answered).code == 0
    assert "SEM:名前" in pipe.buffer.getvalue().decode("utf-8")


def test_letters_that_an_encoding_has_lost_replace_no_label(answered, tmp_path):
    sheet = saved(exported(answered), tmp_path / "sheet.csv")
    sheet.write_bytes(sheet.read_text("utf-8").encode("cp1252", errors="replace"))
    with pytest.raises(lc_ray.InputError, match=r"SEM:\?\?.*Save it as UTF-8"):
        lc_ray.import_labels(answered, sheet, encoding="cp1252")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opened_with", "saved_with"),
    [("44,34,76", "44,34,76"), ("44,34,76,1,,1031,false,true", "59,34,76,1,,1031,true"), ("44,34,76", "9,34,76")],
)
def test_a_sheet_that_libreoffice_has_saved_changes_only_what_was_edited(answered, tmp_path, opened_with, saved_with):
    """The filters' options begin with the separator, the quote and the encoding. 1031 is German."""
    office = shutil.which("soffice")
    if office is None:
        pytest.skip("needs LibreOffice on PATH")
    before = standing(answered)
    sheet = tmp_path / "sheet.csv"
    lc_ray.export_labels(answered, sheet)
    sheet.write_bytes(sheet.read_bytes().replace(b"yes,1970s", b"yes,SEM:decade").replace(b"yes,12,", b",,"))
    command = [office, f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += [f"--infilter=CSV:{opened_with}", "--convert-to", f"csv:Text - txt - csv (StarCalc):{saved_with}"]
    subprocess.run([*command, "--outdir", tmp_path / "saved", sheet], check=True, capture_output=True)
    lc_ray.import_labels(answered, tmp_path / "saved/sheet.csv")
    del before["007", 11]
    assert standing(answered) == before | {("007", 10): "yes SEM:decade"}


@pytest.fixture
def released(tmp_path):
    """A run whose answers 0.1 stored, and `exported.csv`, which it wrote. Never make this archive again: add another.

    After the export, Bob's A was changed to B by importing memory://sheets/labels.csv. Then `SEM:up to date` became
    `SEM:new to us` and Anne became Ann, a rename was undone, and POS:verb was merged into POS:verb:past.
    """
    for name in ("format-1.zip", "format-1-labels.zip"):
        with zipfile.ZipFile(STORED / name) as archive:
            archive.extractall(tmp_path)
    return tmp_path / "run"


def test_a_released_store_opens_and_each_of_its_changes_can_be_undone(released):
    others = {("consolidated", 1): "yes SEM:example"}
    assert standing(released) == others | {
        ("Ann", 1): "yes SEM:new to us",
        ("Ann", 2): "yes POS:verb:past",
        ("Bob", 2): "yes POS:verb:past:past",
        ("Bob", 3): "yes B",
    }
    for _ in range(4):
        lc_ray.undo_labels(released)
    assert standing(released) == others | {
        ("Anne", 1): "yes SEM:up to date",
        ("Anne", 2): "yes POS:verb",
        ("Bob", 2): "yes POS:verb:past",
        ("Bob", 3): "yes A",
    }


def test_a_released_sheet_imports_by_the_same_rule_and_may_be_exported_over(released):
    sheet = released.parent / "exported.csv"
    before = standing(released)
    assert lc_ray.import_labels(released, sheet)["outdated"] == 1
    assert standing(released) == before

    place = "memory://sheets/labels.csv"
    memory = fsspec.filesystem("memory")
    memory.pipe_file(place, sheet.read_bytes())
    assert lc_ray.import_labels(released, place)["replaced"] == 1
    memory.pipe_file(place, sheet.read_bytes().replace(b"up to date", b"up to date;LEX:x"))
    lc_ray.import_labels(released, place)
    memory.rm(place)
    assert standing(released) == before | {("Bob", 3): "yes A", ("Ann", 1): "yes SEM:new to us; LEX:x"}
    assert lc_ray.export_labels(released, sheet)["answers"] == 5
