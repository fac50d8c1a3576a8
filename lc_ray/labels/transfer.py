"""`lc-ray labels import`, `export` and `agreement`."""

from collections import Counter
from functools import cache, partial
from typing import Any

from lc_ray.errors import InputError
from lc_ray.labels.answers import Answer
from lc_ray.labels.history import IMPORT, Change, History
from lc_ray.labels.merging import Outcome, Row, dated, judge
from lc_ray.labels.renaming import merge_notes
from lc_ray.labels.settings import AgreementSettings, ImportSettings
from lc_ray.labels.sheet import REQUIRED, Sheet, read_sheet
from lc_ray.labels.store import LabelStore
from lc_ray.labels.versions import version_cells
from lc_ray.run.clusterings import clusterings, find_clustering
from lc_ray.run.records import digest
from lc_ray.run.stored import Stored, open_finished
from lc_ray.spreadsheet import csv_bytes
from lc_ray.urls import locate

_FIELDS = (*REQUIRED, "clustering", "model", "score", "prompt")
COLUMNS = (*_FIELDS, "time", "version")
_CONFLICTS_SHOWN = 20


def import_labels(run: str, url: str, settings: ImportSettings) -> dict[str, Any]:
    """Add a spreadsheet's answers to a run, and return the counts.

    All of the file is stored, or none of it. Answers that it replaces stay in the store's history.
    """
    stored = open_finished(run)
    store = LabelStore(stored.folder)
    sheet = read_sheet(url, cache(partial(find_clustering, stored)), settings)
    source = digest(locate(url)[1])
    history = store.history()
    by_outcome: dict[Outcome, list[Row]] = {outcome: [] for outcome in Outcome}
    for row in sheet.answers:
        by_outcome[judge(row, history.of_key(row.answer.key), source)].append(row)

    conflicts = [_difference(row, history) for row in by_outcome[Outcome.CONFLICT]]
    if conflicts and settings.conflicts == "stop":
        raise InputError(_conflict_message(url, conflicts))
    replacing = by_outcome[Outcome.REPLACED] + (by_outcome[Outcome.CONFLICT] if settings.conflicts == "sheet" else [])
    replacements = [_difference(row, history) for row in replacing]
    chosen = sorted(by_outcome[Outcome.ADDED] + replacing, key=lambda row: row.line)
    store.add(dated(chosen, sheet.answers, history), Change(IMPORT, source, f"Imported {len(chosen):,} answer(s)"))

    outdated = len(by_outcome[Outcome.OUTDATED])
    notes = _import_notes(sheet, outdated, len(conflicts), settings) + _clustering_notes(stored, chosen)
    return {
        "run": run,
        "rows": sheet.rows,
        "added": len(by_outcome[Outcome.ADDED]),
        "replaced": len(replacing),
        "unchanged": len(by_outcome[Outcome.UNCHANGED]),
        "outdated": outdated,
        "conflicts": conflicts,
        "replacements": replacements,
        "annotators": sorted({row.answer.annotator for row in sheet.answers}),
        "notes": notes + merge_notes(run, history.standing()),
    }


def _difference(row: Row, history: History) -> dict[str, Any]:
    """Set a row's answer beside the one that the run has."""
    answer = row.answer
    about = {name: getattr(answer, name) for name in ("layer", "concept", "question", "annotator")}
    return {"line": row.line, **about, "in_sheet": answer.text, "in_run": history.of_key(answer.key)[-1].answer.text}


def _conflict_message(url: str, conflicts: list[dict[str, Any]]) -> str:
    lines = [f"{len(conflicts):,} row(s) of {url} would replace an answer that the sheet's author may not have seen:"]
    for conflict in conflicts[:_CONFLICTS_SHOWN]:
        lines.append(
            "  line {line}: layer {layer}, concept {concept}, {question}, {annotator}. "
            "The sheet has {in_sheet!r}, and the run {in_run!r}.".format(**conflict)
        )
    if len(conflicts) > _CONFLICTS_SHOWN:
        lines.append(f"  and {len(conflicts) - _CONFLICTS_SHOWN:,} more.")
    lines.append("Nothing was imported. Give --conflicts run to keep the run's answers, or --conflicts sheet.")
    return "\n".join(lines)


def _import_notes(sheet: Sheet, outdated: int, conflicts: int, settings: ImportSettings) -> list[str]:
    by_models = sum(bool(row.answer.model) for row in sheet.answers)
    counts = {
        "row(s) have no answer, and were skipped": sheet.unanswered,
        "row(s) repeat another": sheet.rows - sheet.unanswered - len(sheet.answers),
        "row(s) say yes with no label": sheet.unlabelled,
        "answer(s) name a `model`, and so are stored as model-labelled": by_models,
        "row(s) were not edited in the sheet and have a newer answer in the run, which stays": outdated,
        f"row(s) conflict with the run. The {settings.conflicts}'s answers stand": conflicts,
    }
    return [f"{count:,} {text}." for text, count in counts.items() if count]


def _clustering_notes(stored: Stored, rows: list[Row]) -> list[str]:
    """Say which concepts the rows went to, for each layer that has had several clusterings."""
    counts = Counter((row.answer.layer, row.answer.clustering) for row in rows)
    notes = []
    for (layer, clustering_id), count in sorted(counts.items()):
        known = clusterings(stored, layer)
        if len(known) > 1:
            clustering = next(other for other in known if other.id == clustering_id)
            which = "present" if layer in stored.layers and clustering is known[0] else "earlier"
            notes.append(
                f"{count:,} answer(s) went to layer {layer}'s {which} concepts (K={clustering.k}, {clustering.id}). "
                "If the sheet's numbers are from another K, `lc-ray labels undo` takes the import back."
            )
    return notes


def export_labels(run: str) -> tuple[bytes, int]:
    """Return the answers that stand as CSV that `import_labels` reads back, and their number."""
    store = LabelStore(open_finished(run).folder)
    rows = []
    for answer in sorted(store.answers(), key=lambda answer: answer.key):
        row = {name: getattr(answer, name) for name in _FIELDS}
        row["labels"] = ";".join(answer.labels)
        rows.append(row | version_cells(answer))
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
