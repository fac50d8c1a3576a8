"""`lc-ray labels import`, `export` and `agreement`."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

from lc_ray.corpus.delimited import read_rows
from lc_ray.errors import InputError
from lc_ray.labels.answers import ANSWERS, CONSOLIDATED, QUESTIONS, Answer, clean_annotator, clean_labels
from lc_ray.labels.settings import AgreementSettings, ImportSettings
from lc_ray.labels.store import LabelStore
from lc_ray.run.clusterings import Clustering, find_clustering
from lc_ray.run.stored import open_finished
from lc_ray.spreadsheet import as_typed, csv_bytes

_REQUIRED = ("layer", "concept", "annotator", "question", "answer", "labels")
COLUMNS = (*_REQUIRED, "clustering", "model", "score", "prompt", "time")
_SPELLINGS = {"y": "yes", "n": "no"} | {f"can{mark}t judge": "unsure" for mark in ("'", "’", "", "no")}


def import_labels(run: str, url: str, settings: ImportSettings) -> dict[str, Any]:
    """All of the file is stored, or none of it. Answers that it replaces stay in the store's history."""
    stored = open_finished(run)
    find, store = cache(partial(find_clustering, stored)), LabelStore(stored.folder)
    read: dict[tuple, tuple[int, Answer]] = {}
    rows = unanswered = unlabelled = 0
    for line, cells in read_rows(
        url, settings.encoding, set(_REQUIRED).issubset, f"the columns {', '.join(_REQUIRED)}"
    ):
        rows += 1
        if not cells["answer"] and not cells["labels"]:
            unanswered += 1
            continue
        try:
            answer = _parse({name: as_typed(cell) for name, cell in cells.items()}, find, settings)
        except InputError as error:
            raise InputError(f"{url}, line {line}: {error} Nothing was imported.") from None
        first, other = read.setdefault(answer.key, (line, answer))
        if not answer.says_the_same(other):
            both = " Siblings share one answer to q2." if answer.concept != other.concept else ""
            raise InputError(
                f"{url}, lines {first} and {line}: {answer.annotator} answers the same question in two ways.{both} "
                "Keep one. Nothing was imported."
            )
        unlabelled += answer.answer == "yes" and not answer.labels
    standing = {answer.key: answer for answer in store.answers()}
    new = [answer for _, answer in read.values() if not answer.says_the_same(standing.get(answer.key))]
    store.add(new)
    replaced = sum(answer.key in standing for answer in new)
    counts = {
        "row(s) have no answer, and were skipped": unanswered,
        "row(s) repeat another": rows - unanswered - len(read),
        "row(s) say yes with no label": unlabelled,
        "answer(s) name a `model`, and so are stored as model-labelled": sum(bool(a.model) for _, a in read.values()),
    }
    return {
        "run": run,
        "rows": rows,
        "added": len(new) - replaced,
        "replaced": replaced,
        "unchanged": len(read) - len(new),
        "annotators": sorted({answer.annotator for _, answer in read.values()}),
        "notes": [f"{count:,} {text}." for text, count in counts.items() if count],
    }


def _parse(cells: dict[str, str], find: Callable[[int, str], Clustering], settings: ImportSettings) -> Answer:
    layer, concept = (_number(cells, name) for name in ("layer", "concept"))
    question, said = cells["question"].lower(), cells["answer"].lower()
    answer = _SPELLINGS.get(said, said)
    for name, value, allowed in (("question", question, QUESTIONS), ("answer", answer, ANSWERS)):
        if value not in allowed:
            raise InputError(f"The {name} is {cells[name]!r:.40}. Give {' or '.join(allowed)}.")
    clustering = find(layer, cells.get("clustering") or settings.clustering or "")
    model, score = cells.get("model") or settings.model, cells.get("score", "").replace(",", ".")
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
    if not (found := re.fullmatch(r"#?(\d{1,9})([.,]0{1,2})?", cells[name])):
        raise InputError(f"The {name} is {cells[name]!r:.40}. Give its number.")
    return int(found[1])


def export_labels(run: str) -> tuple[bytes, int]:
    """Every answer that stands, as CSV that `import` reads back, and their number."""
    answers = sorted(LabelStore(open_finished(run).folder).answers(), key=lambda answer: answer.key)
    rows = [
        {name: getattr(answer, name) for name in COLUMNS}
        | {
            "labels": ";".join(answer.labels),
            "time": datetime.fromtimestamp(answer.time / 1e6, UTC).isoformat(timespec="seconds"),
        }
        for answer in answers
    ]
    return csv_bytes(rows, COLUMNS), len(rows)


def measure_agreement(run: str, settings: AgreementSettings) -> dict[str, Any]:
    from lc_ray.labels.agreement import agreement

    stored = open_finished(run)
    answers = [a for a in LabelStore(stored.folder).answers() if settings.layer in (None, a.layer)]
    if settings.clustering:
        layer = stored.layers[-1] if settings.layer is None else settings.layer
        chosen = find_clustering(stored, layer, settings.clustering)
        answers = [answer for answer in answers if (answer.layer, answer.clustering) == (layer, chosen.id)]
    found, notes = agreement(answers), []
    if len(pooled := {answer.item[:2] for answer in answers if not answer.model}) > 1:
        notes.append(f"The answers about {len(pooled)} clusterings are pooled. --layer and --clustering choose one.")
    if by_models := sum(answer.model is not None for answer in answers):
        notes.append(f"{by_models:,} model-labelled answer(s) don't count.")
    for question, own in found.items():
        single = len({a.item for a in answers if a.is_independent and a.question == question}) - own["items"]
        if single:
            notes.append(f"{question}: {single:,} item(s) have one answer only, and are left out.")
        if own["kappa_items"] < own["items"]:
            notes.append(
                f"{question}: Fleiss' kappa needs equal numbers of answers, so it uses {own['kappa_items']:,} of the "
                f"{own['items']:,} items. Alpha and observed agreement use all."
            )
    return found | {"notes": notes}
