"""The public functions that rename labels and annotators in a run, and that undo a change."""

from typing import TypedDict, cast

from lc_ray.errors import InputError
from lc_ray.labels import renaming
from lc_ray.labels.changes import IMPORT, RENAME
from lc_ray.labels.store import LabelStore
from lc_ray.labels.undoing import undo
from lc_ray.run.reading import RunLike, path_of
from lc_ray.run.stored import open_finished


class RenameSummary(TypedDict):
    """What a rename did."""

    run: str
    done: str
    answers: int
    notes: list[str]


class UndoSummary(TypedDict):
    """What `undo_labels` took back."""

    run: str
    undone: str
    restored: int
    kept: int
    notes: list[str]


def rename_label(run: RunLike, old: str, new: str) -> RenameSummary:
    """Rename a label, and all below it, in everybody's answers. If `new` is in use, the two are merged.

    Args:
        run: A `Run`, or the path or URL of its folder.
        old: A label, or a level of labels such as "SEM". Letter case counts.
        new: What it becomes.

    Returns:
        What was `done`, the number of `answers` that changed, and `notes`.

    Raises:
        InputError: If nobody has used `old`, or `new` is not a label.

    Examples:
        >>> lc_ray.rename_label("runs/bert", "SEM:contry", "SEM:country")["answers"]
        1
    """
    return cast(RenameSummary, {"run": path_of(run)} | renaming.rename_label(_store(run), old, new))


def rename_annotator(run: RunLike, old: str, new: str) -> RenameSummary:
    """Give an annotator's answers another name. If both names have answered a question, the later answer stands.

    Args:
        run: A `Run`, or the path or URL of its folder.
        old: The name as it was typed. Letter case counts.
        new: What it becomes.

    Returns:
        What was `done`, the number of `answers` that changed, and `notes`.

    Raises:
        InputError: If nobody has answered as `old`, either name is "consolidated", or `new` differs from another
            annotator's name only in letter case.

    Examples:
        >>> lc_ray.rename_annotator("runs/bert", "ann", "Ann")["done"]
        'Renamed the annotator ann to Ann'
    """
    return cast(RenameSummary, {"run": path_of(run)} | renaming.rename_annotator(_store(run), old, new))


def undo_labels(run: RunLike) -> UndoSummary:
    """Take back a run's last rename, merge or import. Answers that were changed again since are left as they are.

    Args:
        run: A `Run`, or the path or URL of its folder.

    Returns:
        What was `undone`, the numbers of answers `restored` and `kept`, and `notes`.

    Raises:
        InputError: If there is nothing to take back.

    Examples:
        >>> lc_ray.undo_labels("runs/bert")["undone"]
        'Renamed the annotator ann to Ann'
    """
    store = _store(run)
    change = store.history().last_to_undo(lambda change: change.kind in (RENAME, IMPORT))
    if change is None:
        raise InputError(f"{path_of(run)} has no rename, merge or import to undo. The explorer undoes its own answers.")
    return cast(UndoSummary, {"run": path_of(run)} | undo(store, change.id))


def _store(run: RunLike) -> LabelStore:
    return LabelStore(open_finished(path_of(run)).folder)
