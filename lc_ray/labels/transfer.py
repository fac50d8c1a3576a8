"""`lc-ray labels import` and `agreement`."""

import os
from collections import Counter
from functools import cache, partial
from typing import Any, TypedDict, Unpack

from lc_ray.errors import InputError
from lc_ray.labels.answers import CONSOLIDATED, Answer, Key, refuse_answers_as_labels
from lc_ray.labels.bases import Imports
from lc_ray.labels.changes import IMPORT, Change, ImportedRow
from lc_ray.labels.merging import Compared, Outcome, compare
from lc_ray.labels.renaming import merge_notes
from lc_ray.labels.settings import AgreementSettings, ImportSettings
from lc_ray.labels.settling import dated
from lc_ray.labels.sheet import Sheet, read_sheet
from lc_ray.labels.store import LabelStore
from lc_ray.run.clusterings import clusterings, find_clustering
from lc_ray.run.reading import RunLike, path_of
from lc_ray.run.records import digest
from lc_ray.run.stored import Stored, open_finished
from lc_ray.settings import checked
from lc_ray.settings.options import AgreementOptions, ImportOptions, Location
from lc_ray.urls import locate

_CONFLICTS_SHOWN = 20
_LINES_SHOWN = 10


class ImportSummary(TypedDict):
    """What `import_labels` did with the rows of a sheet."""

    run: str
    rows: int
    added: int
    replaced: int
    withdrawn: int
    unchanged: int
    outdated: int
    conflicts: list[dict[str, Any]]
    replacements: list[dict[str, Any]]
    annotators: list[str]
    notes: list[str]


class Agreement(TypedDict):
    """Each question's figures of agreement, with notes on the answers that they leave out."""

    q1: dict[str, Any]
    q2: dict[str, Any]
    notes: list[str]


def import_labels(run: RunLike, file: Location, **settings: Unpack[ImportOptions]) -> ImportSummary:
    r"""Add a spreadsheet's answers to a run. A row that wasn't edited since its export changes nothing.

    Args:
        run: A `Run`, or the path or URL of its folder.
        file: A CSV file with the columns layer, concept, annotator, question, answer and labels.
        **settings: The flags of `lc-ray labels import` with underscores, such as `conflicts="run"`.

    Returns:
        The counts of rows that were `added`, `replaced`, `withdrawn`, `unchanged` and `outdated`, the
        `replacements` and `conflicts` themselves, and `notes`.

    Raises:
        InputError: If a row can't be read, or conflicts with the run. Then nothing is stored.

    Examples:
        >>> header = "layer,concept,annotator,question,answer,labels\n"
        >>> layer = lc_ray.open_run("runs/bert").layers[-1]
        >>> with open("labels.csv", "w") as sheet:
        ...     _ = sheet.write(header + f"{layer},0,ann,q1,yes,SEM:contry")
        >>> lc_ray.import_labels("runs/bert", "labels.csv", clustering="current")["added"]
        1
    """
    return _import(path_of(run), os.fspath(file), checked(settings, ImportSettings))


def _import(run: str, url: str, settings: ImportSettings) -> ImportSummary:
    """Store all of a sheet, or none of it. Answers that it replaces stay in the store's history."""
    stored = open_finished(run)
    store = LabelStore(stored.folder)
    sheet = read_sheet(url, cache(partial(find_clustering, stored)), settings)
    source = digest(locate(url)[1])
    history = store.history()
    imports = Imports(history, source)
    compared = compare(sheet.distinct, history, imports)

    conflicts = [one for one in compared if one.outcome == Outcome.CONFLICT]
    if conflicts and settings.conflicts == "stop":
        raise InputError(_conflict_message(url, conflicts))
    chosen = _to_store(url, compared, with_conflicts=settings.conflicts == "sheet")
    _check_new_labels(url, chosen)
    # The consolidated answers are stored last, and so settle the annotators' answers that come with them.
    in_order = sorted(chosen, key=lambda one: one.answer.annotator == CONSOLIDATED)
    rows = _rows_to_remember(in_order, compared)
    if chosen or set(rows) != set(imports.last):
        change = Change(IMPORT, source, f"Imported {len(chosen):,} answer(s)", rows=rows)
        store.add(dated(in_order, compared, history), change)

    outcomes = Counter(one.outcome for one in compared if not one.row.is_implied)
    withdrawn = sum(not one.answer.answer for one in chosen)
    replacing = [one for one in chosen if one.in_run]
    notes = _import_notes(sheet, compared, imports, settings) + _clustering_notes(stored, chosen)
    return {
        "run": run,
        "rows": sheet.rows,
        "added": len(chosen) - len(replacing),
        "replaced": len(replacing) - withdrawn,
        "withdrawn": withdrawn,
        "unchanged": outcomes[Outcome.UNCHANGED],
        "outdated": outcomes[Outcome.OUTDATED],
        "conflicts": [_difference(one) for one in conflicts],
        "replacements": [_difference(one) for one in replacing],
        "annotators": sorted({one.answer.annotator for one in compared if one.answer.answer}),
        "notes": notes + merge_notes(run, history.standing()),
    }


def _to_store(url: str, compared: list[Compared], with_conflicts: bool) -> list[Compared]:
    """Choose the rows that change the run. Raise InputError if two of them have come to answer one question."""
    # A corrected row takes its old answer back only if its new one is in the run afterwards.
    refused_lines = {one.row.line for one in compared if one.outcome == Outcome.CONFLICT and not one.row.is_implied}
    chosen: dict[Key, Compared] = {}
    for one in compared:
        is_refused = not with_conflicts and (
            one.outcome == Outcome.CONFLICT or (one.row.is_implied and one.row.line in refused_lines)
        )
        if is_refused or one.outcome not in (Outcome.EDITED, Outcome.CONFLICT):
            continue
        first = chosen.setdefault(one.answer.key, one)
        if not one.answer.says_the_same(first.answer):
            raise InputError(
                f"{url}, lines {first.row.line} and {one.row.line}: these annotators have been merged into "
                f"{one.answer.annotator}, and answer the same question in two ways. Keep one. Nothing was imported."
            )
    return list(chosen.values())


def _check_new_labels(url: str, chosen: list[Compared]) -> None:
    """Raise InputError if a row gives an answer, such as `n`, as a label that the run's own answer lacks."""
    for one in chosen:
        in_run = one.in_run.labels if one.in_run else ()
        try:
            refuse_answers_as_labels(label for label in one.answer.labels if label not in in_run)
        except InputError as error:
            raise InputError(f"{url}, line {one.row.line}: {error} Nothing was imported.") from None


def _rows_to_remember(chosen: list[Compared], compared: list[Compared]) -> tuple[ImportedRow, ...]:
    """List what the rows say, each with the stored answer that it now stands for. A version needs no such record."""
    rows = [ImportedRow(one.row.line, one.row.answer, one.row.version_time) for one in chosen]
    for one in compared:
        if one.base and not one.is_edited:
            stored = one.base.stored if one.base.imported else None
        else:
            stored = one.latest if one.outcome == Outcome.UNCHANGED else None
        if stored:
            rows.append(ImportedRow(one.row.line, one.row.answer, one.row.version_time, stored.time))
    return tuple(rows)


def _difference(one: Compared) -> dict[str, Any]:
    """Set a row's answer beside the one that the run has."""
    about = {name: getattr(one.answer, name) for name in ("layer", "concept", "question", "annotator")}
    in_run = one.in_run or one.answer.withdrawn
    return {"line": one.row.line, **about, "in_sheet": one.answer.text, "in_run": in_run.text}


def _conflict_message(url: str, conflicts: list[Compared]) -> str:
    lines = [f"{len(conflicts):,} row(s) of {url} would replace an answer that the sheet's author may not have seen:"]
    for one in conflicts[:_CONFLICTS_SHOWN]:
        described = (
            "  line {line}: layer {layer}, concept {concept}, {question}, {annotator}. "
            "The sheet has {in_sheet!r}, and the run {in_run!r}.".format(**_difference(one))
        )
        lines.append(f"{described} {one.base.doubt if one.base else ''}".rstrip())
    if len(conflicts) > _CONFLICTS_SHOWN:
        lines.append(f"  and {len(conflicts) - _CONFLICTS_SHOWN:,} more.")
    lines.append("Nothing was imported. Give --conflicts run to keep the run's answers, or --conflicts sheet.")
    return "\n".join(lines)


def _import_notes(sheet: Sheet, compared: list[Compared], imports: Imports, settings: ImportSettings) -> list[str]:
    """Count whatever the import skipped, or read in another way than it was written."""
    rows = [one for one in compared if not one.row.is_implied]
    answered = [one for one in rows if one.answer.answer]
    cleared = [one for one in rows if not one.answer.answer and one.outcome != Outcome.BLANK]
    respelled = [one for one in answered if one.is_edited and one.is_respelled]
    deleted = {row.said.key for row in imports.last if row.said.answer} - {one.row.answer.key for one in compared}
    outdated = [one.row.line for one in rows if one.outcome == Outcome.OUTDATED]
    conflicts = [one for one in compared if one.outcome == Outcome.CONFLICT]
    by_models = [one for one in answered if one.answer.model]
    counts = {
        "row(s) have no answer, and were skipped": sheet.unanswered - len(cleared),
        "row(s) repeat another": sheet.rows - sheet.unanswered - len(answered),
        "row(s) say yes with no label": sheet.unlabelled,
        "row(s) have a label or an annotator that was renamed since, and were read with the new name": len(respelled),
        "row(s) are gone since the file's last import, and their answers stay. Clear one to take it back": len(deleted),
        "answer(s) name a `model`, and so are stored as model-labelled": len(by_models),
        f"row(s) were not edited and have a newer answer in the run, which stays ({_lines(outdated)})": len(outdated),
        f"row(s) conflict with the run. The {settings.conflicts}'s answers stand": len(conflicts),
    }
    return [f"{count:,} {text}." for text, count in counts.items() if count]


def _lines(numbers: list[int]) -> str:
    """Name the first few of some lines."""
    more = " and more" if len(numbers) > _LINES_SHOWN else ""
    return f"line {', '.join(map(str, numbers[:_LINES_SHOWN]))}{more}"


def _clustering_notes(stored: Stored, rows: list[Compared]) -> list[str]:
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


def label_agreement(run: RunLike, **settings: Unpack[AgreementOptions]) -> Agreement:
    """Measure how far the annotators agree with each other and with the consolidated answers.

    Args:
        run: A `Run`, or the path or URL of its folder.
        **settings: The flags of `lc-ray labels agreement` with underscores, such as `layer=12`.

    Returns:
        The summary of `lc-ray labels agreement --json`, with the figures of `q1` and of `q2`.

    Raises:
        InputError: The run is unfinished, or a setting can't be used.

    Examples:
        >>> "fleiss_kappa" in lc_ray.label_agreement("runs/bert")["q1"]
        True
    """
    from lc_ray.labels.agreement import agreement

    chosen = checked(settings, AgreementSettings)
    stored = open_finished(path_of(run))
    answers = [answer for answer in LabelStore(stored.folder).answers() if chosen.layer in (None, answer.layer)]
    if chosen.clustering:
        layer = stored.layers[-1] if chosen.layer is None else chosen.layer
        clustering = find_clustering(stored, layer, chosen.clustering)
        answers = [answer for answer in answers if (answer.layer, answer.clustering) == (layer, clustering.id)]
    by_question = agreement(answers)
    return {"q1": by_question["q1"], "q2": by_question["q2"], "notes": _agreement_notes(answers, by_question)}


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
