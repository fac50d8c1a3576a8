"""Reading the tables of --detection and --probing as texts and tasks.

A table has either a column of labels, or AxBench's columns `concept_id` and `category`.
"""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.files import files_at
from lc_ray.corpus.formats import open_file
from lc_ray.corpus.readers import NOTES, CorpusFile
from lc_ray.corpus.sample import copy_hashes, first_copies
from lc_ray.corpus.written import WRITTEN
from lc_ray.encode.reading import Reading
from lc_ray.errors import InputError
from lc_ray.run.tables import concat
from lc_ray.scoring.settings import ScoreSettings
from lc_ray.scoring.tasks import FEWEST_TEXTS, MOST_NEGATIVES, Task, make_task
from lc_ray.scoring.texts import as_typed, how_to_read, random_order
from lc_ray.urls import locate, redacted

_AXBENCH_COLUMNS = {"concept_id", "category"}
_USUAL_LABEL_NAMES = ("label", "labels", "category", "class", "intent", "topic", "concept")
_SPLIT = "split"
_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(train|test)(?![a-z])")
_IS_TEST = {"train": False, "training": False, "test": True, "testing": True}
_YES_AND_NO = ({"1", "0"}, {"true", "false"}, {"yes", "no"})
_YES = {"1", "true", "yes"}
# Without a split of its own, a table gives one in so many of its texts to the test.
_TEST_ONE_IN = 3
# These are a task's name, and masks of the rows that have its label and of those that lack it.
_Label = tuple[str, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Benchmark:
    """Labelled texts, which are split into words, and the tasks that refer to their rows."""

    texts: pa.Table
    tasks: list[Task]
    notes: list[str]


def read_benchmark(urls: Sequence[str], settings: ScoreSettings, reading: Reading) -> Benchmark:
    """Read some tables, and pool their tasks. Raises InputError if a table gives none."""
    pairs = list(dict.fromkeys(_with_partner(file) for url in urls for file in files_at(url)))
    tables: list[pa.Table] = []
    tasks = []
    notes = []
    for files in pairs:
        one = _read_table(files, settings, reading)
        prefix = f"{_short_name(files[0])}: " if len(pairs) > 1 else ""
        tasks += [_moved(task, sum(map(len, tables)), prefix) for task in one.tasks]
        tables.append(one.texts)
        notes += [f"{_short_name(files[0])}: {note}" for note in one.notes]
    return Benchmark(concat(tables), tasks, notes)


def _short_name(url: str) -> str:
    return posixpath.basename(redacted(url))


def _moved(task: Task, offset: int, prefix: str) -> Task:
    """Make a task refer to its texts once they follow `offset` others."""
    train, test = (part._replace(rows=part.rows + offset) for part in (task.train, task.test))
    return Task(prefix + task.name, train, test)


def _with_partner(url: str) -> tuple[str, ...]:
    """Find the files of training and test texts, if `url` is one of two whose names differ only in that word."""
    name = posixpath.basename(url)
    if len(_SPLIT_IN_NAME.findall(name)) != 1:
        return (url,)
    pair = tuple(url.removesuffix(name) + _SPLIT_IN_NAME.sub(split, name) for split in ("train", "test"))
    both_exist = all(file_system.isfile(path) for file_system, path in map(locate, pair))
    return pair if both_exist else (url,)


def _read_table(urls: tuple[str, ...], settings: ScoreSettings, reading: Reading) -> Benchmark:
    """Read one table, which is a single file or a file of training texts and one of test texts."""
    files = [_open(url, settings, reading) for url in urls]
    tally: Counter[str] = Counter()
    parts = [_rows_of(file, tally) for file in files]
    label_columns = [_label_columns(file, settings.label_column) for file in files]
    if label_columns[0] != label_columns[-1]:
        raise InputError(f"{' and '.join(map(redacted, urls))} have their labels in different columns. Rename one.")
    notes = [text.format(tally[name]) for name, text in NOTES.items() if tally[name]]
    notes.append(f"The texts are in the column {files[0].text_column}, and the labels in {label_columns[0][0]}.")
    if len(parts) == 2:
        parts = [_in_split(part, split) for part, split in zip(parts, ("train", "test"), strict=True)]
        notes.append(f"It has the training texts, and {_short_name(urls[1])} has the test texts.")
    table = _shuffled(concat(parts), settings, notes)
    keys = list(zip(*(_cells(table, column) for column in label_columns[0]), strict=True))
    is_test = _test_rows(table, keys, redacted(urls[0]), notes)
    is_usable = _without_copies(table, keys, is_test, notes)
    is_axbench = len(label_columns[0]) == 2
    labels = _axbench_labels(table, notes) if is_axbench else _plain_labels([key[0] for key in keys], notes)
    tasks = _tasks(labels, is_usable, is_test, redacted(urls[0]), notes)
    return Benchmark(as_typed(table, reading), tasks, notes)


def _open(url: str, settings: ScoreSettings, reading: Reading) -> CorpusFile:
    """Open a table. AxBench's have several columns of prose, of which `output` is the text."""
    how = how_to_read(reading, settings.text_column)
    with suppress(InputError):
        file = open_file(url, settings.encoding, replace(how, text_column="output"))
        if _AXBENCH_COLUMNS.issubset(file.columns):
            return file
    return open_file(url, settings.encoding, how)


def _label_columns(file: CorpusFile, named: str | None) -> tuple[str, ...]:
    """Find the column of labels, or AxBench's two columns."""
    columns = [name for name, kind in file.columns.items() if name not in (*WRITTEN, _SPLIT) and kind == pa.string()]
    where = redacted(file.name)
    if _AXBENCH_COLUMNS.issubset(columns):
        return ("concept_id", "category")
    if not columns:
        raise InputError(
            f"{where} has no column of labels. Give a table with a header, a text and a label in each row."
        )
    if named:
        choices = [name for name in columns if name in (column_key(named), f"corpus_{column_key(named)}")]
    else:
        choices = [name for name in _USUAL_LABEL_NAMES if name in columns] or columns
    if len(choices) != 1:
        problem = f"no column {named!r:.60}" if named else "no one column that is plainly its labels"
        raise InputError(f"{where} has {problem}. Give --label-column one of: {', '.join(columns):.400}.")
    return (choices[0],)


def _rows_of(file: CorpusFile, tally: Counter[str]) -> pa.Table:
    blocks = list(file.blocks(tally))
    if not blocks:
        raise InputError(f"{redacted(file.name)} has no row with a text.")
    return concat(blocks)


def _in_split(table: pa.Table, split: str) -> pa.Table:
    others = [name for name in table.column_names if name != _SPLIT]
    return table.select(others).append_column(_SPLIT, pa.repeat(split, len(table)))


def _cells(table: pa.Table, column: str) -> list[str]:
    """Read a column without stray spaces, and with a number that a spreadsheet saved as 1.0 as 1."""
    cells = (" ".join((cell or "").split()) for cell in table[column].to_pylist())
    return [re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell) for cell in cells]


def _shuffled(table: pa.Table, settings: ScoreSettings, notes: list[str]) -> pa.Table:
    """Put the rows in a random order that depends only on their texts and the seed, and keep --sample of them."""
    hashes = random_order(copy_hashes(table["text"]), settings.seed)
    if settings.sample and settings.sample < len(table):
        notes.append(f"A sample of {settings.sample:,} of its {len(table):,} rows is used. See --sample.")
    return table.take(np.argsort(hashes, kind="stable")[: settings.sample])


def _test_rows(table: pa.Table, keys: list[tuple[str, ...]], where: str, notes: list[str]) -> np.ndarray:
    """Mark the test texts: those that the column `split` names, or else every third of each label."""
    if _SPLIT in table.column_names:
        splits = [cell.casefold() for cell in _cells(table, _SPLIT)]
        unknown = sorted(set(splits) - set(_IS_TEST))
        if unknown:
            raise InputError(f"{where}: the column split holds {unknown[0]!r:.40}. Write train or test in every row.")
        return np.array([_IS_TEST[split] for split in splits])
    notes.append("A random third of each label's texts are the test texts. A column `split` can name others.")
    seen: Counter[tuple[str, ...]] = Counter()
    marks = []
    for key in keys:
        seen[key] += 1
        marks.append(seen[key] % _TEST_ONE_IN == 0)
    return np.array(marks)


def _without_copies(table: pa.Table, keys: list[tuple[str, ...]], is_test: np.ndarray, notes: list[str]) -> np.ndarray:
    """Mark the rows to use. A text counts once for a label, and a test text is never trained on."""
    hashes = copy_hashes(table["text"])
    label_numbers = np.unique(np.array(["\t".join(key) for key in keys], object), return_inverse=True)[1]
    is_usable = first_copies(hashes, label_numbers, is_test) & (is_test | ~np.isin(hashes, hashes[is_test]))
    if not is_usable.all():
        notes.append(f"{(~is_usable).sum():,} row(s) repeat another row or a test text, and are left out.")
    return is_usable


def _plain_labels(cells: list[str], notes: list[str]) -> Iterator[_Label]:
    """Set each label against all the others. Of a column of yes and no, only yes is a label."""
    is_labelled = np.array([bool(cell) for cell in cells])
    if not is_labelled.all():
        notes.append(f"{(~is_labelled).sum():,} row(s) have no label, and are left out.")
    if {cell.casefold() for cell in cells if cell} in _YES_AND_NO:
        is_yes = np.array([cell.casefold() in _YES for cell in cells])
        yield "yes", is_yes, is_labelled & ~is_yes
        return
    rows_of_label: dict[str, list[int]] = {}
    for row, cell in enumerate(cells):
        for label in _labels_in(cell):
            rows_of_label.setdefault(label, []).append(row)
    for label, rows in sorted(rows_of_label.items()):
        has_label = np.zeros(len(cells), bool)
        has_label[rows] = True
        yield label, has_label, is_labelled & ~has_label


def _labels_in(cell: str) -> list[str]:
    """Split a cell that has several labels, as a JSON list or joined by |||."""
    if cell.startswith("["):
        with suppress(ValueError):
            return [str(label) for label in json.loads(cell)]
    return [label.strip() for label in cell.split("|||") if label.strip()]


def _axbench_labels(table: pa.Table, notes: list[str]) -> Iterator[_Label]:
    """Set each concept's positives against its own negatives, and against the shared ones of its genre."""
    concept = np.array(_cells(table, "concept_id"), object)
    category = np.array([cell.casefold() for cell in _cells(table, "category")], object)
    genre = np.array(_cells(table, "concept_genre") if "concept_genre" in table.column_names else [""] * len(table))
    names = _cells(table, "output_concept") if "output_concept" in table.column_names else concept
    is_positive = category == "positive"
    is_negative = category == "negative"
    others = int((~is_positive & ~is_negative).sum())
    if others:
        notes.append(f"{others:,} row(s) are neither positive nor negative, such as hard negatives, and are left out.")
    for number in sorted(set(concept[is_positive]), key=lambda number: (len(number), number)):
        has_label = is_positive & (concept == number)
        first = int(has_label.argmax())
        is_shared = (concept == "-1") & (genre == genre[first])
        yield names[first] or number, has_label, is_negative & ((concept == number) | is_shared)


def _tasks(
    labels: Iterator[_Label], is_usable: np.ndarray, is_test: np.ndarray, where: str, notes: list[str]
) -> list[Task]:
    """Make a task of each label that has enough texts."""
    tasks = []
    too_rare = []
    is_capped = False
    for name, has_label, lacks_label in labels:
        task = make_task(name, has_label & is_usable, lacks_label & is_usable, is_test)
        if task.train.are_enough and task.test.are_enough:
            tasks.append(task)
            is_capped |= (lacks_label & is_usable & ~is_test).sum() > MOST_NEGATIVES
        else:
            too_rare.append(name)
    need = f"{FEWEST_TEXTS} texts that have it and {FEWEST_TEXTS} that don't, both for training and for testing"
    if not tasks:
        raise InputError(f"{where} has no label with {need}. Give more texts, or check --label-column.")
    if too_rare:
        notes.append(f"{len(too_rare):,} label(s) are left out, such as {too_rare[0]!r:.60}. A label needs {need}.")
    if is_capped:
        notes.append(f"Each label is trained against a random {MOST_NEGATIVES:,} of the texts that lack it.")
    return tasks
