"""Reading the answers in a spreadsheet."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from lc_ray.corpus.delimited import read_rows
from lc_ray.errors import InputError
from lc_ray.labels.answers import (
    ANSWERS,
    CONSOLIDATED,
    QUESTIONS,
    Answer,
    Key,
    answer_meant,
    clean_annotator,
    clean_labels,
)
from lc_ray.labels.settings import ImportSettings
from lc_ray.labels.versions import Version, read_version
from lc_ray.run.clusterings import StoredClustering
from lc_ray.spreadsheet import as_typed

REQUIRED = ("layer", "concept", "annotator", "question", "answer", "labels")
# The explorer shows what it took these for. In a sheet they may as well mark a row that was passed over.
_AMBIGUOUS = ("c", "?", "n/a")


@dataclass(frozen=True)
class Row:
    """One row of a spreadsheet. If its answer is empty, `answer.answer` is None.

    Attributes:
        is_implied: Whether the row isn't in the sheet, but takes back what a corrected row on that line was about.
    """

    line: int
    answer: Answer
    version: Version | None
    is_implied: bool = False

    @property
    def version_time(self) -> int | None:
        """The time in the row's `version` cell, if it has one."""
        return self.version.time if self.version else None


@dataclass
class Sheet:
    """The rows of a spreadsheet, one for each question and annotator, and counts of all its rows."""

    distinct: list[Row] = field(default_factory=list)
    rows: int = 0
    unanswered: int = 0
    unlabelled: int = 0


def read_sheet(url: str, find: Callable[[int, str], StoredClustering], settings: ImportSettings) -> Sheet:
    """Read every row. Raise InputError for a bad one, or where someone answers one question in two ways."""
    if url.lower().endswith((".ods", ".xls", ".xlsx")):
        raise InputError(f"{url} is a workbook. Save its sheet as CSV in UTF-8, and import that.")
    sheet = Sheet()
    answered: dict[Key, Row] = {}
    blank: dict[Key, Row] = {}
    rows = read_rows(url, settings.encoding, set(REQUIRED).issubset, f"the columns {', '.join(REQUIRED)}")
    for line, cells in rows:
        is_blank = not cells["answer"] and not cells["labels"]
        sheet.rows += 1
        sheet.unanswered += is_blank
        try:
            answer = _parse({name: as_typed(cell) for name, cell in cells.items()}, find, settings)
        except InputError as error:
            # A row that nobody has filled in may lack its annotator too.
            if is_blank:
                continue
            raise InputError(f"{url}, line {line}: {error} Nothing was imported.") from None
        first = (blank if is_blank else answered).setdefault(answer.key, Row(line, answer, read_version(cells)))
        earlier = first.answer
        if not answer.says_the_same(earlier):
            hint = " Siblings share one answer to q2." if answer.concept != earlier.concept else ""
            raise InputError(
                f"{url}, lines {first.line} and {line}: {answer.annotator} answers the same question in two ways."
                f"{hint} Keep one. Nothing was imported."
            )
        if answer.answer == "yes" and not answer.labels:
            sheet.unlabelled += 1
    sheet.distinct = sorted((blank | answered).values(), key=lambda row: row.line)
    return sheet


def _parse(cells: dict[str, str], find: Callable[[int, str], StoredClustering], settings: ImportSettings) -> Answer:
    """Make an answer of one row. `find` gives a layer's clustering by its name."""
    layer = _number(cells, "layer")
    concept = _number(cells, "concept")
    question = cells["question"].lower()
    said = cells["answer"].lower()
    answer = said if said in _AMBIGUOUS else answer_meant(said) or said or None
    if question not in QUESTIONS:
        raise InputError(f"The question is {cells['question']!r:.40}. Give {' or '.join(QUESTIONS)}.")
    if answer is None and cells["labels"]:
        raise InputError("The row has labels and no answer. Give yes, or clear the labels too to take the answer back.")
    if answer not in (*ANSWERS, None):
        raise InputError(f"The answer is {cells['answer']!r:.40}. Give {' or '.join(ANSWERS)}.")
    clustering = find(layer, cells.get("clustering") or settings.clustering or "")
    model = cells.get("model") or settings.model
    score = cells.get("score", "").replace(",", ".")
    if model and clean_annotator(cells["annotator"]) == CONSOLIDATED:
        raise InputError(
            "`model` names the language model that gave an answer, and a consolidated answer is people's. "
            "Rename that column if it means something else."
        )
    return Answer(
        layer,
        clustering.id,
        concept,
        clean_annotator(cells["annotator"]),
        question,
        answer,
        clean_labels(cells["labels"].split(";"), answer),
        clustering.partner(concept, question),
        model,
        cells.get("prompt") if model else None,
        float(score) if model and re.fullmatch(r"[01](\.\d*)?", score) else None,
    )


def _number(cells: dict[str, str], name: str) -> int:
    """Read a whole number, which a spreadsheet may have saved as #7, 7.0 or 7,00."""
    found = re.fullmatch(r"#?(\d{1,9})([.,]0{1,2})?", cells[name])
    if not found:
        raise InputError(f"The {name} is {cells[name]!r:.40}. Give its number.")
    return int(found[1])
