"""Every answer that a run has had, and the changes that brought them. Nothing is ever taken out of it."""

from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass

from lc_ray.labels.answers import Answer, Item, Key
from lc_ray.labels.changes import Change, Rename


@dataclass(frozen=True)
class Entry:
    """One stored answer, with the file and the change that it came in."""

    answer: Answer
    file: str
    change: Change


class History:
    """The answers of a run, by their keys, their times and their changes.

    Attributes:
        changes: Each change by its id.
        undone: The ids of the changes that were taken back.
        latest_time: The time of the newest answer or change.
    """

    def __init__(self) -> None:
        self.changes: dict[str, Change] = {}
        self.undone: set[str] = set()
        self.latest_time = 0
        self._by_item: dict[Item, dict[Key, list[Entry]]] = {}
        self._by_time: dict[int, list[Entry]] = {}
        self._by_change: dict[str, list[Entry]] = {}
        self._renames: list[Change] = []
        self._standing: list[Answer] | None = None

    def take(self, file: str, change: Change, answers: list[Answer]) -> None:
        """Note one file's answers. A second copy of a file adds nothing."""
        if change.id in self.changes:
            return
        self.changes[change.id] = change
        if change.undoes:
            self.undone.add(change.undoes)
        if change.rename:
            insort(self._renames, change, key=_change_order)
        self._by_change[change.id] = [Entry(answer, file, change) for answer in answers]
        for entry in self._by_change[change.id]:
            of_item = self._by_item.setdefault(entry.answer.item, {})
            insort(of_item.setdefault(entry.answer.key, []), entry, key=_order)
            self._by_time.setdefault(entry.answer.time, []).append(entry)
        self.latest_time = max(self.latest_time, change.time, *(answer.time for answer in answers))
        self._standing = None

    def standing(self) -> list[Answer]:
        """List the newest answer for each key, oldest first, without those that were withdrawn."""
        if self._standing is None:
            self._standing = self.standing_at(self.latest_time)
        return self._standing

    def standing_at(self, time: int) -> list[Answer]:
        """List the answers that stood at a time, oldest first."""
        newest = []
        for of_item in self._by_item.values():
            for entries in of_item.values():
                newest += [entry for entry in entries if entry.answer.time <= time][-1:]
        return [entry.answer for entry in sorted(newest, key=_order) if entry.answer.answer]

    def latest(self, key: Key) -> Answer | None:
        """Find the newest answer for one question and annotator. It may be one that takes an answer back."""
        entries = self.of_key(key)
        return entries[-1].answer if entries else None

    def of_key(self, key: Key) -> list[Entry]:
        """List all that one annotator has answered to one question, oldest first."""
        return self._by_item.get(key[0], {}).get(key, [])

    def of_item(self, item: Item) -> list[list[Entry]]:
        """Do `of_key` for everyone who has answered a question."""
        return list(self._by_item.get(item, {}).values())

    def of_time(self, time: int) -> list[Entry]:
        """List the answers that have this time. Only different writers' answers can share one."""
        return self._by_time.get(time, [])

    def of_change(self, change: Change) -> list[Entry]:
        """List the answers that a change stored."""
        return self._by_change[change.id]

    def in_force(self) -> list[Change]:
        """List the changes that haven't been taken back, oldest first, without those that took others back."""
        changes = [change for change in self.changes.values() if change.id not in self.undone and not change.undoes]
        return sorted(changes, key=_change_order)

    def last_to_undo(self, is_wanted: Callable[[Change], bool]) -> Change | None:
        """Find the newest of the wanted changes that stored any answer and hasn't been taken back."""
        candidates = (change for change in reversed(self.in_force()) if self.of_change(change))
        return next(filter(is_wanted, candidates), None)

    def renames_after(self, time: int) -> list[Rename]:
        """List the renames since a time that haven't been taken back, oldest first."""
        later = [change for change in self._renames if change.time > time and change.id not in self.undone]
        return [change.rename for change in later if change.rename]

    def has_respelled_since(self, time: int) -> bool:
        """Tell whether a rename has been made, or taken back, since a time."""
        renames = {change.id for change in self._renames}
        return any(change.time > time and {change.id, change.undoes} & renames for change in self.changes.values())

    def respelled(self, answer: Answer, as_of: int | None = None) -> Answer:
        """Spell an answer as the renames since it was stored have it, or else those since the time `as_of`."""
        for rename in self.renames_after(answer.time if as_of is None else as_of):
            answer = rename.applied_to(answer)
        return answer


def _order(entry: Entry) -> tuple[int, str]:
    """Order answers by their time, and then by their file's name so that every reader agrees on a tie."""
    return entry.answer.time, entry.file


def _change_order(change: Change) -> tuple[int, str]:
    return change.time, change.id
