"""Taking back a change. The answers become what all the other changes would have made them."""

from collections.abc import Iterable
from typing import Any

from lc_ray.errors import InputError
from lc_ray.labels.answers import Answer, Item, Key
from lc_ray.labels.changes import UNDO, Change
from lc_ray.labels.history import History
from lc_ray.labels.renaming import after_rename, differences
from lc_ray.labels.store import LabelStore


def undo(store: LabelStore, change_id: str) -> dict[str, Any]:
    """Take back one change, and return the counts. Undoing it twice does no more than once.

    So an answer that has been changed again since is kept, and one that comes back is spelled as later renames have it.
    """
    with store.lock:
        history = store.history(recent_only=True)
        change = history.changes.get(change_id)
        if change is None or change.undoes:
            raise InputError("The run has no such change to undo.")
        if change_id in history.undone:
            return {"undone": change.text, "restored": 0, "kept": 0, "notes": []}
        own = [history.respelled(entry.answer) for entry in history.of_change(change)]
        # A rename has also respelled whatever was brought back after it.
        items = None if change.rename else {answer.item for answer in own}
        changes = history.in_force()
        with_it = _replayed(history, changes, items)
        without_it = _replayed(history, [other for other in changes if other.id != change_id], items)

        affected = {answer.key for answer in [*own, *differences(with_it, without_it)]}
        standing = {answer.key: answer for answer in history.standing()}
        restored = [answer for answer in differences(standing, without_it) if answer.key in affected]
        store.add(restored, Change(UNDO, text=f"Undo: {change.text}", undoes=change_id))
    kept = len({answer.key for answer in own} - {answer.key for answer in restored})
    notes = [f"{kept:,} answer(s) have been changed again since, and are left as they are."] if kept else []
    return {"undone": change.text, "restored": len(restored), "kept": kept, "notes": notes}


def _replayed(history: History, changes: Iterable[Change], items: set[Item] | None) -> dict[Key, Answer]:
    """Work out which answers would stand after just these changes, to these questions or else to all."""
    standing: dict[Key, Answer] = {}
    for change in changes:
        if change.rename:
            standing = after_rename(standing.values(), change.rename)
            continue
        for entry in history.of_change(change):
            answer = entry.answer
            standing.pop(answer.key, None)
            if answer.answer and (items is None or answer.item in items):
                standing[answer.key] = answer
    return standing
