"""Finding each row's *base*: what the row said before it was edited, and the stored answer that it stood for."""

from collections import defaultdict
from dataclasses import dataclass, replace

from lc_ray.errors import InputError
from lc_ray.labels.answers import Answer, Key
from lc_ray.labels.changes import Change, ImportedRow
from lc_ray.labels.history import History
from lc_ray.labels.sheet import Row

_MAY_BE_A_COPY = (
    "The row was exported for this answer, and now gives another answer to something else. If it was copied to make a "
    "new one, clear its `version`."
)
_MAY_BE_ANOTHER_FILE = "The file has lost all the edits that were imported from it, so it may be another copy."


@dataclass(frozen=True)
class Base:
    """What a row said before.

    Attributes:
        said: The row's answer then, in the sheet's own spelling.
        stored: The answer that the run had stored for it.
        imported: The record of the import that this is known from, or None if it is known from the row's version.
        doubt: Why the row may only seem to have been edited. It is empty if there is no such reason.
    """

    said: Answer
    stored: Answer
    imported: ImportedRow | None = None
    doubt: str = ""


class Imports:
    """What the rows of every sheet said when they were imported. Whatever was undone is forgotten.

    Attributes:
        of_key: The rows of all sheets by question and annotator, in the order in which their answers were stored.
        own: The latest row for each question and annotator, of the file at `source`.
        last: The rows of the last import of that file.
    """

    def __init__(self, history: History, source: str) -> None:
        self.of_key: dict[Key, list[Base]] = defaultdict(list)
        self.own: dict[Key, Base] = {}
        self.last: list[ImportedRow] = []
        for change in history.in_force():
            bases = _bases_left_by(change, history)
            for base in bases:
                self.of_key[base.said.key].append(base)
            if bases and change.by == source:
                self.own |= {base.said.key: base for base in bases}
                self.last = [base.imported for base in bases if base.imported]
        for bases in self.of_key.values():
            bases.sort(key=lambda base: base.stored.time)


def _bases_left_by(change: Change, history: History) -> list[Base]:
    """Pair each row of an import with the stored answer that it stands for, unless that has been undone."""
    own_answers = (entry.answer for entry in history.of_change(change))
    bases = []
    for row in change.rows:
        if row.stored is None:
            stored = [next(own_answers)]
        else:
            entries = [entry for entry in history.of_time(row.stored) if entry.change.id not in history.undone]
            stored = [entry.answer for entry in entries if entry.answer.item == row.said.item]
        bases += [Base(row.said, answer, replace(row, stored=answer.time)) for answer in stored[:1]]
    return bases


def with_bases(rows: list[Row], history: History, imports: Imports) -> list[tuple[Row, Base | None]]:
    """Pair each row with its base. A row whose annotator or concept was corrected adds one that takes the old back."""
    exported = {row.line: _exported_answer(row, history) for row in rows}
    for row in rows:
        _check_letters_survived(row, exported[row.line])
    exported_by_key = {answer.key: answer for answer in exported.values() if answer}
    versions = {row.version_time for row in rows}

    def base_of(row: Row) -> Base | None:
        return _base(row, exported_by_key.get(row.answer.key), versions, imports)

    pairs = _doubting_another_copy([(row, base_of(row)) for row in rows], exported_by_key)
    for row, before in _corrected(rows, exported, imports):
        withdrawal = replace(row, answer=before.withdrawn, is_implied=True)
        base = base_of(withdrawal)
        if base:
            pairs.append(
                (withdrawal, base if row.answer.says_the_same(before) else replace(base, doubt=_MAY_BE_A_COPY))
            )
    return pairs


def _exported_answer(row: Row, history: History) -> Answer | None:
    """Find the stored answer that a row was exported from. It may be about something else than the row now is."""
    if row.version is None:
        return None
    entries = history.of_key(row.answer.key) if row.version.time is None else history.of_time(row.version.time)
    candidates = [entry.answer for entry in entries if row.version.could_be(entry.answer)]
    # A `time` cell alone may fit several answers.
    alike = [answer for answer in candidates if row.answer.says_the_same(answer)]
    return next(reversed(alike or candidates), None)


def _check_letters_survived(row: Row, exported: Answer | None) -> None:
    """Raise InputError if a row differs from its export only by question marks in the place of letters."""
    if exported is None:
        return
    now = f"{row.answer.annotator}: {row.answer.text}"
    before = f"{exported.annotator}: {exported.text}"
    changed = [(old, new) for old, new in zip(before, now, strict=False) if old != new]
    if changed and all(new == "?" and not old.isascii() for old, new in changed):
        raise InputError(
            f"Line {row.line} has {now!r:.80} for {before!r:.80}, so the sheet was saved in an encoding that lacks "
            "those letters. Save it as UTF-8. Nothing was imported."
        )


def _base(row: Row, exported: Answer | None, versions: set[int | None], imports: Imports) -> Base | None:
    """Find a row's base, given what was exported for its question and annotator, and the sheet's versions."""
    key = row.answer.key
    exported_at = exported.time if exported else -1
    own = imports.own.get(key)
    if own and own.imported and own.stored.time > exported_at:
        is_of_this_sheet = own.imported.line is None or own.imported.version in versions
        if is_of_this_sheet:
            return own

    # The file is new, but it may be a copy of one that was imported.
    imported = [base for base in imports.of_key.get(key, []) if base.stored.time > exported_at]
    alike = [base for base in imported if row.answer.says_the_same(base.said)]
    if alike:
        return alike[-1]
    if exported:
        return Base(exported, exported)
    # A row that was typed without an answer takes back no other sheet's.
    return imported[-1] if imported and row.answer.answer else None


def _doubting_another_copy(
    pairs: list[tuple[Row, Base | None]], exported: dict[Key, Answer]
) -> list[tuple[Row, Base | None]]:
    """Mark the rows that seem changed back, if the file has new edits and none of those that were imported from it.

    Two people's copies of one export look so if they are saved under the same name, one after the other.
    """
    changed_back = set()
    has_earlier_edits = False
    has_new_edits = False
    for row, base in pairs:
        was_imported = base is not None and base.imported is not None
        if not row.answer.says_the_same(exported.get(row.answer.key)):
            has_earlier_edits |= was_imported
            has_new_edits |= not was_imported and bool(base or row.answer.answer)
        elif was_imported:
            changed_back.add(row.line)
    if has_earlier_edits or not has_new_edits:
        return pairs
    return [
        (row, replace(base, doubt=_MAY_BE_ANOTHER_FILE) if base and row.line in changed_back else base)
        for row, base in pairs
    ]


def _corrected(rows: list[Row], exported: dict[int, Answer | None], imports: Imports) -> list[tuple[Row, Answer]]:
    """Find the rows that used to be about something that no row is about now, each with what it said then.

    A row is known by its version. A typed one is known by its line and its answer, in a file that has kept other rows.
    """
    keys = {row.answer.key for row in rows}
    last = [row for row in imports.last if row.said.answer]
    kept = {row.said.key for row in last} & keys
    gone = [row for row in last if row.said.key not in keys]
    gone_by_version = {row.version: row.said for row in gone}
    gone_by_line = {row.line: row.said for row in gone if row.version is None and kept}

    corrected = {}
    for row in rows:
        if row.version_time is not None:
            before = gone_by_version.get(row.version_time) or exported[row.line]
        else:
            before = gone_by_line.get(row.line)
            before = before if row.answer.says_the_same(before) else None
        if (
            row.answer.answer
            and _is_new(row, imports)
            and before
            and before.key not in keys
            and _could_correct(row.answer, before)
        ):
            corrected[before.key] = (row, before)
    return list(corrected.values())


def _is_new(row: Row, imports: Imports) -> bool:
    """Tell whether a row is about something that its file has had no answer for, or has taken its answer back for."""
    own = imports.own.get(row.answer.key)
    if own:
        return not own.said.answer
    return not (row.version and row.version.is_for(row.answer))


def _could_correct(answer: Answer, before: Answer) -> bool:
    """Tell a correction from a copy: to another layer or clustering, or one that adopts another's answer."""
    is_same_author = answer.key[1:] == before.key[1:]
    are_annotators = answer.is_independent and before.is_independent
    return answer.item[:2] == before.item[:2] and (is_same_author or are_annotators)
