"""The right answers that a corpus holds, spelled as the model's classes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.written import WRITTEN
from lc_ray.encode.tasks import Task
from lc_ray.errors import InputError
from lc_ray.explanation.subject import Subject

# This stands between several classes in one cell, here as in a corpus's tags.
BETWEEN_CLASSES = "|||"
_USUAL_NAME = "label"
_NOT_ANSWERS = ("source", "line", "words", *WRITTEN)
# A spreadsheet may have saved 1 as 1.0.
_NUMBER = re.compile(r"(-?\d{1,9})([.,]0+)?")
_YES_OR_NO = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_QUOTED = re.compile(r"\"([^\"]*)\"|'([^']*)'")
_SHORTEST_ABBREVIATION = 3
# Data sets give these numbers to a text or a word whose answer isn't known.
_UNLABELLED = (-1, -100)


@dataclass(frozen=True)
class Answers:
    """Each text's right classes as a tuple, or a list with such a tuple for each word. One that isn't known is None."""

    values: list[Any]
    notes: list[str]


def find_answers(subject: Subject, texts: pa.Table, named: str | None, recorded: Mapping[str, list[str]]) -> Answers:
    """Read the answers from the column that --label-column has `named`, or else from the one that fits.

    `recorded` has the names that the files give the classes of some columns, in the order of their numbers.

    Raises:
        InputError: There is no such column, or none of its values is a class of the model.
    """
    unknown = [None] * len(texts)
    classes = subject.classes
    if named == "none" or (named is None and len(classes) < 2):
        return Answers(unknown, [])
    if len(classes) < 2:
        raise InputError(f"--label-column is for classifiers, and {subject.source.spec.name} has no classes.")
    by_word = subject.task is Task.TOKEN
    columns = [
        field.name
        for field in texts.schema
        if field.name not in _NOT_ANSWERS and pa.types.is_list(field.type) == by_word
    ]
    if named is None and subject.is_multi_label and not by_word and set(map(column_key, classes)) <= set(columns):
        rows = zip(*(texts[column_key(name)].to_pylist() for name in classes), strict=True)
        return Answers([_ticked(row, classes) for row in rows], ["The right answers are taken from a column a class."])
    column = _named_column(named, columns) if named else _fitting_column(texts, columns, subject, recorded)
    if column is None:
        note = "No column holds the model's classes, so no prediction counts as wrong. --label-column names one."
        return Answers(unknown, [note])

    answer_of, notes = _read_cells(column, _values_in(texts[column]), subject, recorded.get(column, []))

    def spelled(cell: Any) -> Any:
        return [spelled(tag) for tag in cell] if isinstance(cell, list) else answer_of.get(cell and cell.strip())

    return Answers([spelled(cell) for cell in texts[column].to_pylist()], notes)


def _read_cells(
    column: str, cells: list[str], subject: Subject, recorded: list[str]
) -> tuple[dict[str, tuple[str, ...] | None], list[str]]:
    """Find the classes that each distinct cell of a column stands for, and word the notes on how that was done."""
    classes = subject.classes
    notes = [f"The right answers are taken from the column {column}."]
    answer_of: dict[str, tuple[str, ...] | None] = {"": ()} if subject.is_multi_label else {}
    items = {cell: _items_in(cell, subject) for cell in cells}
    marks = _marks_of_no_answer({value for listed in items.values() for value in listed}, subject)
    if marks:
        items = {cell: listed for cell, listed in items.items() if marks.isdisjoint(listed)}
        notes.append(
            f"In {column}, {' or '.join(sorted(marks))} is taken for no answer, and is neither right nor wrong."
        )
        if not items:
            return answer_of, notes
    ticked = {cell: _ticked(values, classes) for cell, values in items.items()}
    if cells and None not in ticked.values():
        notes[0] += f" It has a 0 or a 1 for each of {', '.join(classes):.200}."
        return answer_of | ticked, notes

    values = sorted({value for listed in items.values() for value in listed})
    class_of = _as_classes(values, classes, recorded)
    if not class_of:
        raise InputError(
            f"The column {column} holds {', '.join(values[:5]):.200}, and the model's classes are "
            f"{', '.join(classes):.300}. Use their names or their numbers from 0, with an empty cell for no "
            "answer, or give --label-column none."
        )
    if any(_plain(value) != _plain(name) for value, name in class_of.items()):
        kind = "numbers" if _NUMBER.fullmatch(values[0]) else "names"
        notes[0] += f" Its {kind} are read as {', '.join(f'{value}={name}' for value, name in class_of.items()):.200}."
    others = [value for value in values if value not in class_of]
    if others:
        notes.append(
            f"The model has no class for {', '.join(others[:5]):.200}, so those count as neither right nor wrong."
        )
    for cell, listed in items.items():
        found = {class_of[value] for value in listed if value in class_of}
        if found or (subject.is_multi_label and not listed):
            answer_of[cell] = tuple(name for name in classes if name in found)
    return answer_of, notes


def _marks_of_no_answer(values: set[str], subject: Subject) -> set[str]:
    """Find the values that stand for no answer, unless -1 may be a class, as on a scale from -1 to 1."""
    numbers = {value: int(found[1]) for value in values for found in [_NUMBER.fullmatch(value)] if found}
    marks = {value for value, number in numbers.items() if number in _UNLABELLED and value not in subject.classes}
    others = set(numbers.values()) - set(_UNLABELLED)
    has_neutral = len(subject.classes) > 2 and not subject.is_multi_label
    may_be_scale = others == {1} or (has_neutral and others in ({0}, {0, 1}))
    return {value for value in marks if not (may_be_scale and numbers[value] == -1)}


def _items_in(cell: str, subject: Subject) -> list[str]:
    """Split a cell into the answers that it lists: as `a|||b`, as a list, or for a multi-label model as `a, b`."""
    if _plain(cell) in map(_plain, subject.classes):
        return [cell]
    if cell.startswith("[") and cell.endswith("]"):
        # JSON, Python and NumPy each print a list in their own way.
        quoted = [double or single for double, single in _QUOTED.findall(cell)]
        return quoted or [re.sub(r"\.$", "", item) for item in cell[1:-1].replace(",", " ").split()]
    items = re.split("[,;|]", cell) if subject.is_multi_label and BETWEEN_CLASSES not in cell else None
    return [item.strip() for item in items or cell.split(BETWEEN_CLASSES) if item.strip()]


def _ticked(marks: Iterable[str | None], classes: list[str]) -> tuple[str, ...] | None:
    """Read a 0 or a 1 for each class as the classes that have a 1. Return None if the marks are anything else."""
    ticks = [_YES_OR_NO.get((mark or "").strip().lower()) for mark in marks]
    if len(ticks) != len(classes) or None in ticks:
        return None
    return tuple(name for name, is_ticked in zip(classes, ticks, strict=True) if is_ticked)


def _named_column(named: str, columns: list[str]) -> str:
    key = column_key(named)
    for column in (key, f"corpus_{key}", f"column{named}"):
        if column in columns:
            return column
    hint = f"Those that could hold answers are {', '.join(columns)}." if columns else "Give a table or a CoNLL file."
    raise InputError(f"--label-column is {named}, and the corpus has no such column. {hint}")


def _fitting_column(
    texts: pa.Table, columns: list[str], subject: Subject, recorded: Mapping[str, list[str]]
) -> str | None:
    """Choose the column `label`, or else the only one in which some value is the name of a class, or else `labels`."""
    if _USUAL_NAME in columns:
        return _USUAL_NAME
    # Every column of BIO tags has O.
    names = set(map(_plain, subject.classes)) - {"o"}

    def fits(column: str) -> bool:
        listed = (_items_in(cell, subject) for cell in _values_in(texts[column]))
        is_named = any(items and names.issuperset(map(_plain, items)) for items in listed)
        return is_named or _are_numbered_alike(recorded.get(column, []), subject.classes)

    fitting = list(filter(fits, columns))
    if len(fitting) > 1:
        raise InputError(f"The right answers could be in {' or '.join(fitting)}. Name one with --label-column.")
    if not fitting and subject.is_multi_label and "labels" in columns:
        return "labels"
    return fitting[0] if fitting else None


def _values_in(column: pa.ChunkedArray) -> list[str]:
    flat = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    return sorted({value.strip() for value in flat.unique().to_pylist() if value and value.strip()})


def _plain(name: str) -> str:
    """Normalise the case of a class's name, and the spaces, hyphens and underscores between its words."""
    return re.sub(r"(?<=\w)[ _-]+(?=\w)", " ", name.casefold())


def _are_numbered_alike(recorded: list[str], classes: list[str]) -> bool:
    """Tell whether a model knows its classes only by their numbers, and has as many as a file names."""
    return classes == [f"LABEL_{number}" for number in range(len(recorded))]


def _as_classes(values: list[str], classes: list[str], recorded: list[str]) -> dict[str, str]:
    """Find the class that each value names, in any case. If none does, all may be numbers or abbreviations."""
    by_name = {_plain(name): name for name in classes}
    named = {value: by_name[_plain(value)] for value in values if _plain(value) in by_name}
    if named:
        return named
    if _are_numbered_alike(recorded, classes):
        return {value: classes[recorded.index(value)] for value in values if value in recorded}
    numbers = {value: int(found[1]) for value in values for found in [_NUMBER.fullmatch(value)] if found}
    # Numbers from 1, or -1 and 1, would be taken for the wrong classes.
    if len(numbers) == len(values) and all(0 <= number < len(classes) for number in numbers.values()):
        return {value: classes[number] for value, number in numbers.items()}
    alike = {value: [name for name in classes if _abbreviates(value, name)] for value in values}
    is_clear = all(len(names) == 1 for names in alike.values())
    return {value: names[0] for value, names in alike.items()} if is_clear else {}


def _abbreviates(first: str, second: str) -> bool:
    """Tell whether one name is the beginning of the other, as `neg` is of `NEGATIVE`."""
    shorter, longer = sorted([_plain(first), _plain(second)], key=len)
    return len(shorter) >= _SHORTEST_ABBREVIATION and longer.startswith(shorter)
