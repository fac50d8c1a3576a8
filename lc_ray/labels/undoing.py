"""Taking back a change, by storing again the answers that it replaced."""

from dataclasses import replace
from typing import Any

from lc_ray.errors import InputError
from lc_ray.labels.answers import Answer
from lc_ray.labels.history import UNDO, Change, Entry
from lc_ray.labels.store import LabelStore


def undo(store: LabelStore, change_id: str) -> dict[str, Any]:
    """Put back what one change replaced, and return the counts.

    An answer that has been changed again since is kept as it is. Undoing a change twice does no more than once.
    """
    with store.lock:
        history = store.history(recent_only=True)
        if change_id not in history.changes:
            raise InputError("The run has no such change to undo.")
        change = history.changes[change_id]
        if change_id in history.undone:
            return {"undone": change.text, "restored": 0, "notes": []}
        entries = history.of_change(change)
        restored = []
        for entry in entries:
            of_key = history.of_key(entry.answer.key)
            if entry.answer.says_the_same(of_key[-1].answer):
                restored.append(_answer_before(entry, of_key))
        store.add(restored, Change(UNDO, text=f"Undo: {change.text}", undoes=change_id))
    kept = len(entries) - len(restored)
    notes = [f"{kept:,} answer(s) have been changed again since, and are left as they are."] if kept else []
    return {"undone": change.text, "restored": len(restored), "notes": notes}


def _answer_before(entry: Entry, of_key: list[Entry]) -> Answer:
    """Return the answer that an entry replaced, or a withdrawal if it was the first."""
    place = of_key.index(entry)
    if place == 0:
        return replace(entry.answer, answer=None, labels=(), given=None)
    before = of_key[place - 1].answer
    return replace(before, given=before.since)
