"""The Python counterparts of the `labels` commands that change a run's answers."""

import os
from typing import Any

from lc_ray.errors import InputError
from lc_ray.labels import renaming, transfer
from lc_ray.labels.changes import IMPORT, RENAME
from lc_ray.labels.settings import ImportSettings
from lc_ray.labels.store import LabelStore
from lc_ray.labels.undoing import undo
from lc_ray.run.reading import Run
from lc_ray.run.stored import open_finished
from lc_ray.settings import checked

RunLike = Run | str | os.PathLike[str]


def import_labels(run: RunLike, file: str | os.PathLike[str], **settings: Any) -> dict[str, Any]:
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
    return transfer.import_labels(_path(run), os.fspath(file), checked(settings, ImportSettings))


def rename_label(run: RunLike, old: str, new: str) -> dict[str, Any]:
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
    return {"run": _path(run)} | renaming.rename_label(_store(run), old, new)


def rename_annotator(run: RunLike, old: str, new: str) -> dict[str, Any]:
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
    return {"run": _path(run)} | renaming.rename_annotator(_store(run), old, new)


def undo_labels(run: RunLike) -> dict[str, Any]:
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
        raise InputError(f"{_path(run)} has no rename, merge or import to undo. The explorer undoes its own answers.")
    return {"run": _path(run)} | undo(store, change.id)


def _path(run: RunLike) -> str:
    return run.path if isinstance(run, Run) else os.fspath(run)


def _store(run: RunLike) -> LabelStore:
    return LabelStore(open_finished(_path(run)).folder)
