"""Reading the answers in a spreadsheet."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from lc_ray.corpus.delimited import read_rows
from lc_ray.errors import InputError
from lc_ray.labels.answers import ANSWERS, CONSOLIDATED, QUESTIONS, Answer, Key, clean_annotator, clean_labels
from lc_ray.labels.merging import Row
from lc_ray.labels.settings import ImportSettings
from lc_ray.labels.versions import read_version
from lc_ray.run.clusterings import StoredClustering
from lc_ray.spreadsheet import as_typed

REQUIRED = ("layer", "concept", "annotator", "question", "answer", "labels")
_SPELLINGS = {"y": "yes", "n": "no"} | {f"can{mark}t judge": "unsure" for mark in ("'", "’", "", "no")}


@dataclass
class Sheet:
    """The answers in a spreadsheet, each once, and counts of its rows."""

    answers: list[Row] = field(default_factory=list)
    rows: int = 0
    unanswered: int = 0
    unlabelled: int = 0


def read_sheet(url: str, find: Callable[[int, str], StoredClustering], settings: ImportSettings) -> Sheet:
    """Read every row. Raise InputError for a bad one, or where someone answers one question in two ways."""
    sheet = Sheet()
    first_seen: dict[Key, Row] = {}
    rows = read_rows(url, settings.encoding, set(REQUIRED).issubset, f"the columns {', '.join(REQUIRED)}")
    for line, cells in rows:
        sheet.rows += 1
        if not cells["answer"] and not cells["labels"]:
            sheet.unanswered += 1
            continue
        try:
            answer = _parse({name: as_typed(cell) for name, cell in cells.items()}, find, settings)
        except InputError as error:
            raise InputError(f"{url}, line {line}: {error} Nothing was imported.") from None
        first = first_seen.setdefault(answer.key, Row(line, answer, read_version(cells, answer)))
        earlier = first.answer
        if not answer.says_the_same(earlier):
            hint = " Siblings share one answer to q2." if answer.concept != earlier.concept else ""
            raise InputError(
                f"{url}, lines {first.line} and {line}: {answer.annotator} answers the same question in two ways."
                f"{hint} Keep one. Nothing was imported."
            )
        if answer.answer == "yes" and not answer.labels:
            sheet.unlabelled += 1
    sheet.answers = list(first_seen.values())
    return sheet


def _parse(cells: dict[str, str], find: Callable[[int, str], StoredClustering], settings: ImportSettings) -> Answer:
    """Make an answer of one row. `find` gives a layer's clustering by its name."""
    layer = _number(cells, "layer")
    concept = _number(cells, "concept")
    question = cells["question"].lower()
    said = cells["answer"].lower()
    answer = _SPELLINGS.get(said, said)
    for name, value, allowed in (("question", question, QUESTIONS), ("answer", answer, ANSWERS)):
        if value not in allowed:
            raise InputError(f"The {name} is {cells[name]!r:.40}. Give {' or '.join(allowed)}.")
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
