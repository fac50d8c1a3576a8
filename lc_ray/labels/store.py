"""RUN/labels/: immutable files of answers, merged by union.

Writers share no file and take no lock, so several people can annotate at once, on any file system, while a pipeline
runs. Copying another copy's files into the folder merges the two.
"""

import json
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, fields, replace
from typing import Any

from lc_ray.errors import InputError
from lc_ray.labels.answers import Answer
from lc_ray.labels.history import Change, History
from lc_ray.labels.listing import DIRECTORY, Listing
from lc_ray.run.manifest import FORMAT
from lc_ray.store.folder import Folder


class LabelStore:
    """The answers of one run. Several threads may use it at once.

    Attributes:
        lock: Hold this to add answers that depend on those just read, with no other thread's in between.
    """

    def __init__(self, folder: Folder) -> None:
        self.lock = threading.RLock()
        self._folder = folder
        self._listing = Listing(folder)
        self._files_read: set[str] = set()
        self._history = History()

    def answers(self) -> list[Answer]:
        """Return the answers that stand now, oldest first. Replaced and withdrawn ones are left out."""
        with self.lock:
            return list(self.history().standing())

    def history(self, recent_only: bool = False) -> History:
        """Read what is new, and return every answer ever given. Hold `lock` while you use the result.

        With `recent_only`, an object store is asked only for the files that were written lately.
        """
        with self.lock:
            listed = self._listing.recent() if recent_only else self._listing.all_or_recent()
            self._read([name for name in listed if name not in self._files_read])
            return self._history

    def add(self, answers: Sequence[Answer], change: Change | None = None) -> None:
        """Store all of these answers or none. Once this returns, they survive a crash.

        `change` says what they are together. A change whose id is stored already isn't stored again, so a request
        whose reply was lost may be repeated.
        """
        if not answers and not (change and change.undoes):
            return
        with self.lock:
            history = self.history(recent_only=True) if self._folder.on_disk else self._history
            if change and change.id in history.changes:
                return
            # Later than all that we have seen, so that a slow clock can't bury a correction.
            first = max(time.time_ns() // 1000, history.latest_time + 1)
            timed = [replace(answer, time=first + i) for i, answer in enumerate(answers)]
            change = replace(change or Change(), time=first)
            name = f"{first}-{uuid.uuid4().hex[:16]}.json"
            record = {"format": FORMAT, "change": asdict(change), "answers": [asdict(answer) for answer in timed]}
            self._folder.put(f"{DIRECTORY}/{name}", json.dumps(record).encode(), durable=True)
            self._files_read.add(name)
            history.take(name, change, timed)

    def _read(self, names: list[str]) -> None:
        files = [name for name in names if name.endswith(".json") and not name.startswith(".")]
        with ThreadPoolExecutor(1 if self._folder.on_disk else 16) as threads:
            for name, (change, answers) in zip(files, threads.map(self._parse, files), strict=True):
                self._files_read.add(name)
                self._history.take(name, change, answers)

    def _parse(self, name: str) -> tuple[Change, list[Answer]]:
        """Read one file of answers. Raise InputError if it is damaged, or in a later format."""
        path = f"{DIRECTORY}/{name}"
        record = self._folder.get_json(path)
        shown = self._folder.shown(path)
        try:
            if record["format"] <= FORMAT:
                answers = [_answer_of(row) for row in record["answers"]]
                return _change_of(record.get("change"), name, answers), answers
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{shown} is not a whole file of answers. Restore it, or move it elsewhere.") from None
        raise InputError(
            f"{shown} has format {record['format']}, and this lc-ray reads up to {FORMAT}. Upgrade lc-ray."
        )


def _answer_of(row: dict[str, Any]) -> Answer:
    return replace(Answer(**_known_fields(row, Answer)), labels=tuple(row["labels"]))


def _change_of(row: dict[str, Any] | None, name: str, answers: list[Answer]) -> Change:
    """Make a change of its stored row. A file from lc-ray 0.1 has none, and is a change of no known kind."""
    if row is None:
        return Change(id=name, time=answers[0].time if answers else 0)
    return Change(**_known_fields(row, Change))


def _known_fields(row: dict[str, Any], kind: type) -> dict[str, Any]:
    """Leave out of a stored row any field that a later version has added."""
    return {field.name: row[field.name] for field in fields(kind) if field.name in row}
