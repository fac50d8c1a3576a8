"""Which of the annotators' answers a consolidated answer settles: those that its author had before them."""

from collections import defaultdict
from dataclasses import replace

from lc_ray.labels.answers import CONSOLIDATED, Answer
from lc_ray.labels.history import History
from lc_ray.labels.merging import Compared


def is_settled(answer: Answer, consolidated: Answer, history: History) -> bool:
    """Tell whether a consolidated answer agrees with an annotator's, or was given while that one stood."""
    if answer.says_the_same(consolidated):
        return True
    if answer.since > consolidated.since:
        return False
    # An opinion is known by its `since`, whatever it is renamed to. Undo may have brought back one that was replaced.
    ever_held = set()
    held_then = set()
    for entries in history.of_item(answer.item):
        until_then = [entry.answer for entry in entries if entry.answer.time <= consolidated.since]
        ever_held |= {earlier.since for earlier in until_then}
        held_then |= {earlier.since for earlier in until_then[-1:]}
    return answer.since in held_then or answer.since not in ever_held


def dated(chosen: list[Compared], sheet: list[Compared], history: History) -> list[Answer]:
    """Make the answers to store for the `chosen` rows of a sheet, so that no question is settled or reopened unseen."""
    in_sheet = {one.answer.key: one.answer for one in sheet}
    overwritten = {one.answer.key for one in chosen}
    corrected = {one.row.line: one.in_run for one in chosen if one.row.is_implied}
    is_export = any(one.row.version for one in sheet)
    unseen = defaultdict(list)
    for answer in history.standing():
        was_seen = answer.key in overwritten or answer.says_the_same(in_sheet.get(answer.key))
        if is_export and answer.is_independent and not was_seen:
            unseen[answer.item].append(answer.since)

    answers = []
    for one in chosen:
        answer = one.answer
        version = one.row.version
        before = corrected.get(one.row.line) or (one.in_run if version else None)
        if not answer.answer:
            given = None
        elif answer.annotator == CONSOLIDATED and unseen[answer.item]:
            # What an earlier consolidation had settled stays settled.
            given = max(min(unseen[answer.item]) - 1, one.in_run.since if one.in_run else 0)
        elif answer.is_independent and before and (before.item, before.answer) == (answer.item, answer.answer):
            # Only the labels or the name were corrected, which is no new opinion.
            given = before.since
        elif version and version.is_for(answer) and not history.of_key(answer.key):
            # The row comes from another copy of the run, and keeps its place among that copy's answers.
            given = version.since
        else:
            given = None
        answers.append(replace(answer, given=given))
    return answers
