"""`lc-ray labels export`: writing the answers as a sheet, over nothing but an earlier export that is as it was."""

import csv
import io
import os
import posixpath
from collections.abc import Iterable
from typing import NotRequired, TypedDict

from lc_ray.corpus.delimited import allow_long_cells
from lc_ray.errors import InputError
from lc_ray.labels.answers import Answer
from lc_ray.labels.history import History
from lc_ray.labels.sheet import REQUIRED
from lc_ray.labels.store import LabelStore
from lc_ray.labels.versions import read_version, version_cells
from lc_ray.run.reading import RunLike, path_of
from lc_ray.run.stored import open_finished
from lc_ray.settings.options import Location
from lc_ray.spreadsheet import csv_bytes, kept_as_text
from lc_ray.store.folder import Folder
from lc_ray.urls import reaching

_FIELDS = (*REQUIRED, "clustering", "model", "score", "prompt")
COLUMNS = (*_FIELDS, "time", "version")


class AnswersSummary(TypedDict):
    """The answers that `export_labels` gave: as `rows`, or in a `file`."""

    answers: int
    rows: NotRequired[list[dict[str, str]]]
    file: NotRequired[str]


def export_labels(run: RunLike, output: Location | None = None) -> AnswersSummary:
    """Give every answer of every annotator, in the form that `import_labels` reads.

    Args:
        run: A `Run`, or the path or URL of its folder.
        output: A CSV file to write. Without one, the summary has the `rows`.

    Returns:
        The summary of `lc-ray labels export --json`, with the number of `answers`.

    Raises:
        InputError: The run is unfinished, or the file can't be written.

    Examples:
        >>> lc_ray.open_run("runs/bert").label(3, 0, "SEM:place", annotator="ann")
        >>> [row["labels"] for row in lc_ray.export_labels("runs/bert")["rows"]]
        ['SEM:place']
    """
    history = LabelStore(open_finished(path_of(run)).folder).history()
    answers = history.standing()
    if output is None:
        return {"answers": len(answers), "rows": rows_of(sheet_bytes(answers))}
    write_sheet(os.fspath(output), history)
    return {"answers": len(answers), "file": os.fspath(output)}


def sheet_bytes(answers: Iterable[Answer]) -> bytes:
    """Write answers as the CSV that `labels import` reads back."""
    rows = []
    for answer in sorted(answers, key=lambda answer: answer.key):
        row = {name: getattr(answer, name) for name in _FIELDS}
        row["labels"] = ";".join(answer.labels)
        row |= {name: kept_as_text(row[name]) for name in ("annotator", "labels", "clustering", "model")}
        rows.append(row | version_cells(answer))
    return csv_bytes(rows, COLUMNS)


def rows_of(content: bytes) -> list[dict[str, str]]:
    """Read the rows of a sheet that `sheet_bytes` wrote."""
    allow_long_cells()
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), "")))


def write_sheet(place: str, history: History) -> None:
    """Write the answers that stand to a file.

    Raises:
        InputError: Something is in that place, and it is neither empty nor an unedited export of these answers.
    """
    directory, name = posixpath.split(place)
    folder = Folder(directory or ".")
    path = folder.full(name)
    with reaching(place):
        if not name or folder.fs.isdir(path):
            raise InputError(f"{place} is a folder. Give -o a file's name, such as labels.csv.")
        is_in_the_way = folder.fs.exists(path) and not _is_replaceable(folder, path, history)
    if is_in_the_way:
        raise InputError(
            f"{place} exists, and is not an export of this run as lc-ray wrote it. Nothing was changed. "
            "Give -o a new file, or delete that one."
        )
    folder.put(name, sheet_bytes(history.standing()))


def _is_replaceable(folder: Folder, path: str, history: History) -> bool:
    """Tell whether a file is empty, or is byte for byte what an export gave at some time.

    The store has every answer that ever stood, so it can write that export again, and needs no record of its checksum.
    """
    if not folder.fs.isfile(path):
        return False
    header = sheet_bytes([])
    with folder.fs.open(path, "rb") as file:
        # The file may be a corpus that doesn't fit in memory.
        beginning = file.read(len(header))
        if beginning != header:
            return not beginning
        content = beginning + file.read()
    try:
        versions = [read_version(row) for row in rows_of(content)]
    except (ValueError, csv.Error):
        return False
    newest = max((version.time or 0 for version in versions if version), default=0)

    # Answers may have been taken back between the newest that the sheet has and its export.
    later_ends = sorted(change.time + len(history.of_change(change)) - 1 for change in history.changes.values())
    for time in [newest, *(end for end in later_ends if end > newest)]:
        answers = history.standing_at(time)
        if any(answer.time > newest for answer in answers):
            return False
        if len(answers) == len(versions) and sheet_bytes(answers) == content:
            return True
    return False
