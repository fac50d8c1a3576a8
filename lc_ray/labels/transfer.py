"""`lc-ray labels import`, `export` and `agreement`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

from lc_ray.corpus.delimited import read_rows
from lc_ray.errors import InputError
from lc_ray.labels.answers import ANSWERS, CONSOLIDATED, QUESTIONS, Answer, clean_annotator, clean_labels
from lc_ray.labels.settings import AgreementSettings, ImportSettings
from lc_ray.labels.store import LabelStore
from lc_ray.run.clusterings import StoredClustering, find_clustering
from lc_ray.run.stored import open_finished
from lc_ray.spreadsheet import as_typed, csv_bytes

_REQUIRED = ("layer", "concept", "annotator", "question", "answer", "labels")
COLUMNS = (*_REQUIRED, "clustering", "model", "score", "prompt", "time")
_SPELLINGS = {"y": "yes", "n": "no"} | {f"can{mark}t judge": "unsure" for mark in ("'", "’", "", "no")}


@dataclass
class _Sheet:
    """The answers in a spreadsheet, each once, and counts of its rows."""

    answers: list[Answer] = field(default_factory=list)
    rows: int = 0
    unanswered: int = 0
    unlabelled: int = 0


def import_labels(run: str, url: str, settings: ImportSettings) -> dict[str, Any]:
    """Add a spreadsheet's answers to a run, and return the counts.

    All of the file is stored, or none of it. Answers that it replaces stay in the store's history.
    """
    stored = open_finished(run)
    store = LabelStore(stored.folder)
    sheet = _read_sheet(url, cache(partial(find_clustering, stored)), settings)
    standing = {answer.key: answer for answer in store.answers()}
    new = [answer for answer in sheet.answers if not answer.says_the_same(standing.get(answer.key))]
    store.add(new)

    replaced = sum(answer.key in standing for answer in new)
    by_models = sum(bool(answer.model) for answer in sheet.answers)
    counts = {
        "row(s) have no answer, and were skipped": sheet.unanswered,
        "row(s) repeat another": sheet.rows - sheet.unanswered - len(sheet.answers),
        "row(s) say yes with no label": sheet.unlabelled,
        "answer(s) name a `model`, and so are stored as model-labelled": by_models,
    }
    return {
        "run": run,
        "rows": sheet.rows,
        "added": len(new) - replaced,
        "replaced": replaced,
        "unchanged": len(sheet.answers) - len(new),
        "annotators": sorted({answer.annotator for answer in sheet.answers}),
        "notes": [f"{count:,} {text}." for text, count in counts.items() if count],
    }


def _read_sheet(url: str, find: Callable[[int, str], StoredClustering], settings: ImportSettings) -> _Sheet:
    """Read every row. Raise InputError for a bad one, or where someone answers one question in two ways."""
    sheet = _Sheet()
    first_seen: dict[tuple, tuple[int, Answer]] = {}
    rows = read_rows(url, settings.encoding, set(_REQUIRED).issubset, f"the columns {', '.join(_REQUIRED)}")
    for line, cells in rows:
        sheet.rows += 1
        if not cells["answer"] and not cells["labels"]:
            sheet.unanswered += 1
            continue
        try:
            answer = _parse({name: as_typed(cell) for name, cell in cells.items()}, find, settings)
        except InputError as error:
            raise InputError(f"{url}, line {line}: {error} Nothing was imported.") from None
        first_line, earlier = first_seen.setdefault(answer.key, (line, answer))
        if not answer.says_the_same(earlier):
            hint = " Siblings share one answer to q2." if answer.concept != earlier.concept else ""
            raise InputError(
                f"{url}, lines {first_line} and {line}: {answer.annotator} answers the same question in two ways."
                f"{hint} Keep one. Nothing was imported."
            )
        if answer.answer == "yes" and not answer.labels:
            sheet.unlabelled += 1
    sheet.answers = [answer for _, answer in first_seen.values()]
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


def export_labels(run: str) -> tuple[bytes, int]:
    """Return the answers that stand as CSV that `import_labels` reads back, and their number."""
    store = LabelStore(open_finished(run).folder)
    rows = []
    for answer in sorted(store.answers(), key=lambda answer: answer.key):
        row = {name: getattr(answer, name) for name in COLUMNS}
        row["labels"] = ";".join(answer.labels)
        row["time"] = datetime.fromtimestamp(answer.time / 1e6, UTC).isoformat(timespec="seconds")
        rows.append(row)
    return csv_bytes(rows, COLUMNS), len(rows)


def measure_agreement(run: str, settings: AgreementSettings) -> dict[str, Any]:
    """Return each question's figures of agreement, with notes on the answers that they leave out."""
    from lc_ray.labels.agreement import agreement

    stored = open_finished(run)
    answers = [answer for answer in LabelStore(stored.folder).answers() if settings.layer in (None, answer.layer)]
    if settings.clustering:
        layer = stored.layers[-1] if settings.layer is None else settings.layer
        chosen = find_clustering(stored, layer, settings.clustering)
        answers = [answer for answer in answers if (answer.layer, answer.clustering) == (layer, chosen.id)]
    by_question = agreement(answers)
    return by_question | {"notes": _agreement_notes(answers, by_question)}


def _agreement_notes(answers: list[Answer], by_question: dict[str, Any]) -> list[str]:
    notes = []
    clusterings = {(answer.layer, answer.clustering) for answer in answers if not answer.model}
    if len(clusterings) > 1:
        notes.append(
            f"The answers about {len(clusterings)} clusterings are pooled. --layer and --clustering choose one."
        )
    by_models = sum(answer.model is not None for answer in answers)
    if by_models:
        notes.append(f"{by_models:,} model-labelled answer(s) don't count.")
    for question, figures in by_question.items():
        answered = {answer.item for answer in answers if answer.is_independent and answer.question == question}
        answered_once = len(answered) - figures["items"]
        if answered_once:
            notes.append(f"{question}: {answered_once:,} item(s) have one answer only, and are left out.")
        if figures["kappa_items"] < figures["items"]:
            notes.append(
                f"{question}: Fleiss' kappa needs equal numbers of answers, so it uses {figures['kappa_items']:,} of "
                f"the {figures['items']:,} items. Alpha and observed agreement use all."
            )
    return notes
