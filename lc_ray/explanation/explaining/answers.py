"""The right answers that a corpus holds, spelled as the model's classes."""

import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.delimited import column_key
from lc_ray.encode.tasks import Task
from lc_ray.errors import InputError
from lc_ray.explanation.subject import Subject

_USUAL_NAME = "label"
_NOT_ANSWERS = ("source", "line", "text", "words")
# A spreadsheet may have saved 1 as 1.0.
_NUMBER = re.compile(r"(-?\d{1,9})([.,]0+)?")


@dataclass(frozen=True)
class Answers:
    """Each text's right class, or each of its words' right tag. An answer that isn't known is None."""

    column: str | None
    values: list[Any]
    notes: list[str]


def find_answers(subject: Subject, texts: pa.Table, named: str | None) -> Answers:
    """Read the answers from the column that --label-column has `named`, or else from the one that fits.

    Raises:
        InputError: There is no such column, or none of its values is a class of the model.
    """
    unknown = [None] * len(texts)
    if named == "none" or (named is None and len(subject.classes) < 2):
        return Answers(None, unknown, [])
    if len(subject.classes) < 2:
        raise InputError(f"--label-column is for classifiers, and {subject.source.spec.name} has no classes.")
    by_word = subject.task is Task.TOKEN
    columns = [
        field.name
        for field in texts.schema
        if field.name not in _NOT_ANSWERS and pa.types.is_list(field.type) == by_word
    ]
    column = _named_column(named, columns) if named else _fitting_column(texts, columns, subject.classes)
    if column is None:
        note = "No column holds the model's classes, so no prediction counts as wrong. --label-column names one."
        return Answers(None, unknown, [note])

    values = _values_in(texts[column])
    class_of = _as_classes(values, subject.classes)
    if not class_of:
        raise InputError(
            f"The column {column} holds {', '.join(values[:5]):.200}, and the model's classes are "
            f"{', '.join(subject.classes):.300}. Use their names or their numbers from 0, or give --label-column none."
        )
    notes = [f"The right answers are taken from the column {column}."]
    if values and _NUMBER.fullmatch(values[0]):
        notes[0] += f" Its numbers are read as {', '.join(f'{value}={name}' for value, name in class_of.items()):.200}."
    others = [value for value in values if value not in class_of]
    if others:
        notes.append(
            f"The model has no class for {', '.join(others[:5]):.200}, so those count as neither right nor wrong."
        )

    def spelled(cell: Any) -> Any:
        return [spelled(tag) for tag in cell] if isinstance(cell, list) else class_of.get((cell or "").strip())

    return Answers(column, [spelled(cell) for cell in texts[column].to_pylist()], notes)


def _named_column(named: str, columns: list[str]) -> str:
    key = column_key(named)
    for column in (key, f"corpus_{key}", f"column{named}"):
        if column in columns:
            return column
    hint = f"Those that could hold answers are {', '.join(columns)}." if columns else "Give a table or a CoNLL file."
    raise InputError(f"--label-column is {named}, and the corpus has no such column. {hint}")


def _fitting_column(texts: pa.Table, columns: list[str], classes: list[str]) -> str | None:
    """Choose the column `label`, or else the only one in which some value is the name of a class."""
    if _USUAL_NAME in columns:
        return _USUAL_NAME
    # Every column of BIO tags has O.
    names = {name.casefold() for name in classes} - {"o"}
    fitting = [column for column in columns if names & {value.casefold() for value in _values_in(texts[column])}]
    if len(fitting) > 1:
        raise InputError(f"The right answers could be in {' or '.join(fitting)}. Name one with --label-column.")
    return fitting[0] if fitting else None


def _values_in(column: pa.ChunkedArray) -> list[str]:
    flat = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    return sorted({value.strip() for value in flat.unique().to_pylist() if value and value.strip()})


def _as_classes(values: list[str], classes: list[str]) -> dict[str, str]:
    """Find the class that each value names, in any case. If none does, all the values may be classes' numbers."""
    by_name = {name.casefold(): name for name in classes}
    named = {value: by_name[value.casefold()] for value in values if value.casefold() in by_name}
    numbers = {value: int(found[1]) for value in values for found in [_NUMBER.fullmatch(value)] if found}
    # Numbers from 1, or -1 and 1, would be taken for the wrong classes.
    are_class_numbers = len(numbers) == len(values) and all(0 <= number < len(classes) for number in numbers.values())
    if named or not are_class_numbers:
        return named
    return {value: classes[number] for value, number in numbers.items()}
