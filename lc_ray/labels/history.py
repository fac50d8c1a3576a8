"""Every answer that a run has had, and the changes that brought them. Nothing is ever taken out of it."""

import uuid
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass, field

from lc_ray.labels.answers import Answer, Key

# The kinds of change. The first two are made in the explorer, or by `Run.label`.
ANSWER = "answer"
CONSOLIDATION = "consolidation"
IMPORT = "import"
RENAME = "rename"
UNDO = "undo"


@dataclass(frozen=True)
class Change:
    """One thing that somebody did, such as giving an answer or renaming a label. Undo takes back one change.

    Attributes:
        kind: One of the kinds above. It is empty for a model's suggestion, and for what lc-ray 0.1 stored.
        by: The name of the person in the explorer, or a hash of where an imported file was.
        text: What was done, for people.
        undoes: The id of the change that this one takes back.
    """

    kind: str = ""
    by: str = ""
    text: str = ""
    undoes: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: int = 0


@dataclass(frozen=True)
class Entry:
    """One stored answer, with the file and the change that it came in."""

    answer: Answer
    file: str
    change: Change


class History:
    """The answers of a run, by their keys and by their changes.

    Attributes:
        changes: Each change by its id.
        undone: The ids of the changes that were taken back.
        latest_time: The time of the newest answer or change.
    """

    def __init__(self) -> None:
        self.changes: dict[str, Change] = {}
        self.undone: set[str] = set()
        self.latest_time = 0
        self._by_key: dict[Key, list[Entry]] = {}
        self._by_change: dict[str, list[Entry]] = {}
        self._standing: list[Answer] | None = None

    def take(self, file: str, change: Change, answers: list[Answer]) -> None:
        """Note one file's answers."""
        self.changes[change.id] = change
        if change.undoes:
            self.undone.add(change.undoes)
        entries = [Entry(answer, file, change) for answer in answers]
        self._by_change.setdefault(change.id, entries)
        for entry in entries:
            insort(self._by_key.setdefault(entry.answer.key, []), entry, key=_order)
        self.latest_time = max(self.latest_time, change.time, *(answer.time for answer in answers))
        self._standing = None

    def standing(self) -> list[Answer]:
        """List the newest answer for each key, oldest first, without those that were withdrawn."""
        if self._standing is None:
            newest = sorted((entries[-1] for entries in self._by_key.values()), key=_order)
            self._standing = [entry.answer for entry in newest if entry.answer.answer]
        return self._standing

    def of_key(self, key: Key) -> list[Entry]:
        """List all that one annotator has answered to one question, oldest first."""
        return self._by_key.get(key, [])

    def of_change(self, change: Change) -> list[Entry]:
        """List the answers that a change stored."""
        return self._by_change[change.id]

    def last_to_undo(self, is_wanted: Callable[[Change], bool]) -> Change | None:
        """Find the newest of the wanted changes that hasn't been taken back."""
        candidates = (change for change in self.changes.values() if change.id not in self.undone and is_wanted(change))
        return max(candidates, key=lambda change: change.time, default=None)


def _order(entry: Entry) -> tuple[int, str]:
    """Order answers by their time, and then by their file's name so that every reader agrees on a tie."""
    return entry.answer.time, entry.file
