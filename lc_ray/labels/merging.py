"""Deciding what each row of a spreadsheet does to a run whose answers may have changed since the sheet was made.

Three answers are compared: the row's, the one that stands now, and the *base*, which is what the row said when it was
last exported or imported. Only a row that differs from its base was edited, and only that changes the run.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from enum import Enum, auto

from lc_ray.labels.answers import CONSOLIDATED, Answer
from lc_ray.labels.history import IMPORT, Entry, History
from lc_ray.labels.versions import Version


class Outcome(Enum):
    """What a row means for the run."""

    ADDED = auto()
    REPLACED = auto()
    UNCHANGED = auto()  # the run says the same
    OUTDATED = auto()  # the row wasn't edited, and the run has a newer answer
    CONFLICT = auto()  # both were changed, in different ways


@dataclass(frozen=True)
class Row:
    """One answer of a spreadsheet."""

    line: int
    answer: Answer
    version: Version | None


def judge(row: Row, entries: list[Entry], source: str) -> Outcome:
    """Compare a row with the stored `entries` for its question and annotator. `source` stands for the row's file."""
    if not entries:
        return Outcome.ADDED
    standing = entries[-1]
    if row.answer.says_the_same(standing.answer):
        return Outcome.UNCHANGED
    applied = Outcome.REPLACED if standing.answer.answer else Outcome.ADDED
    bases = _bases(row, entries, source)
    if any(row.answer.says_the_same(base) for base in bases):
        return Outcome.OUTDATED
    if bases:
        return applied if standing.answer.says_the_same(bases[-1]) else Outcome.CONFLICT
    # Nothing says what this row's author had seen. An answer that lc-ray 0.1 stored may be an earlier import, which
    # the row replaces, unless it would only bring back what was said before.
    is_no_import = bool(standing.change.kind)
    is_a_step_back = any(row.answer.says_the_same(entry.answer) for entry in entries)
    return Outcome.CONFLICT if standing.answer.answer and (is_no_import or is_a_step_back) else applied


def _bases(row: Row, entries: list[Entry], source: str) -> list[Answer]:
    """List what the row may have said before it was edited, the latest last."""
    imports = [entry for entry in entries if entry.change.kind == IMPORT]
    exported = [entry.answer for entry in entries if row.version and row.version.could_be(entry.answer)]
    if not exported:
        return [entry.answer for entry in imports[-1:]]
    # The same sheet may have been edited and imported once already.
    since_then = [entry for entry in imports if entry.change.by == source and entry.answer.time > exported[-1].time]
    return exported + [entry.answer for entry in since_then[-1:]]


def dated(chosen: list[Row], sheet: list[Row], history: History) -> list[Answer]:
    """Make the answers to store for the `chosen` rows of a sheet, so that no question is settled or reopened unseen.

    The consolidated answers come last, and so settle the annotators' answers that come with them.
    """
    in_sheet = {row.answer.key: row.answer for row in sheet}
    overwritten = {row.answer.key for row in chosen}
    is_export = any(row.version for row in sheet)
    unseen = defaultdict(list)
    for answer in history.standing():
        was_seen = answer.key in overwritten or answer.says_the_same(in_sheet.get(answer.key))
        if is_export and answer.is_independent and not was_seen:
            unseen[answer.item].append(answer.since)

    answers = []
    for row in sorted(chosen, key=lambda row: row.answer.annotator == CONSOLIDATED):
        entries = history.of_key(row.answer.key)
        given = None
        if row.answer.annotator == CONSOLIDATED and unseen[row.answer.item]:
            # What an earlier consolidation had settled stays settled.
            given = max([min(unseen[row.answer.item]) - 1, *(entry.answer.since for entry in entries[-1:])])
        elif row.version and row.version.time and not entries:
            # The row comes from another copy of the run, and keeps its place among that copy's answers.
            given = row.version.since
        elif row.answer.is_independent and row.version and entries and entries[-1].answer.answer == row.answer.answer:
            # Only the labels were corrected, which is no new opinion.
            given = entries[-1].answer.since
        answers.append(replace(row.answer, given=given))
    return answers
