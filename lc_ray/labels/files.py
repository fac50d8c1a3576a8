"""One file of RUN/labels/: a change, and the answers that it brought."""

import json
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from lc_ray.errors import InputError
from lc_ray.labels.answers import ANSWERS, QUESTIONS, Answer
from lc_ray.labels.changes import IMPORT, LABEL, RENAME, Change, ImportedRow, Rename, is_below
from lc_ray.run.manifest import FORMAT
from lc_ray.run.resolved import parse_record


@dataclass(frozen=True)
class _Record:
    answers: list[Answer]
    change: Change | None = None


def file_bytes(change: Change, answers: list[Answer]) -> bytes:
    """Write a change and its answers as the content of a file."""
    return json.dumps({"format": FORMAT, **asdict(_Record(answers, change))}).encode()


def parse_file(values: Any, name: str, shown: str) -> tuple[Change, list[Answer]]:
    """Make the change and the answers of a file's JSON values. `shown` is the file's path, for a message.

    Raises:
        InputError: The file is damaged, or in a later format.
    """
    damaged = InputError(f"{shown} is not a whole file of answers. Restore it, or move it elsewhere.")
    if not isinstance(values, dict) or not isinstance(values.get("format"), int):
        raise damaged
    if values["format"] > FORMAT:
        raise InputError(
            f"{shown} has format {values['format']}, and this lc-ray reads up to {FORMAT}. Upgrade lc-ray."
        )
    try:
        record = parse_record(_Record, values)
    except ValueError:
        raise damaged from None
    if any(answer.question not in QUESTIONS or answer.answer not in (*ANSWERS, None) for answer in record.answers):
        raise damaged
    change = _upgraded(record, name)
    if change.kind == IMPORT and sum(row.stored is None for row in change.rows) != len(record.answers):
        raise damaged
    return change, record.answers


def _upgraded(record: _Record, name: str) -> Change:
    """Work out what a stored change leaves unsaid: its id and time, an import's rows, or a rename's names."""
    change = record.change
    if change is None:
        return Change(id=name, time=record.answers[0].time if record.answers else 0)
    if change.kind == IMPORT and not change.rows:
        return replace(change, rows=tuple(ImportedRow(None, answer) for answer in record.answers))
    if change.kind == RENAME and not change.rename:
        return replace(change, rename=_rename_in(change.text, record.answers))
    return change


def _rename_in(text: str, answers: list[Answer]) -> Rename | None:
    """Read a text such as "Renamed the label A to B". Where a name has " to " in it, the answers tell the new one."""
    described = re.fullmatch(r"(?:Renamed|Merged) the (label|annotator) (.+)", text)
    if not described:
        return None
    of, names = described.groups()
    readings = [Rename(of, names[: word.start()], names[word.end() :]) for word in re.finditer(" (in)?to ", names)]
    stored = {name for answer in answers for name in (answer.labels if of == LABEL else [answer.annotator])}
    confirmed = [reading for reading in readings if any(is_below(name, reading.new) for name in stored)]
    return next(iter(confirmed or readings), None)
