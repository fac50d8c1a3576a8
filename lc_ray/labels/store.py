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
from lc_ray.run.manifest import FORMAT
from lc_ray.store.folder import Folder

DIRECTORY = "labels"
_FIELDS = {field.name for field in fields(Answer)}


class LabelStore:
    """The answers of one run. Several threads may use it at once."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._lock = threading.RLock()
        self._files_read: set[str] = set()
        self._newest: dict[tuple, tuple[int, str, Answer]] = {}
        self._latest_time = 0

    def answers(self) -> list[Answer]:
        """Return the answers that stand now, oldest first. Replaced and withdrawn ones are left out."""
        with self._lock:
            self._refresh()
            standing = list(self._newest.values())
        return [answer for *_, answer in sorted(standing, key=_order) if answer.answer]

    def add(self, answers: Sequence[Answer]) -> None:
        """Store all of these answers or none. Once this returns, they survive a crash."""
        if not answers:
            return
        with self._lock:
            self._refresh()
            # Later than all that we have seen, so that a slow clock can't bury a correction.
            first = max(time.time_ns() // 1000, self._latest_time + 1)
            timed = [replace(answer, time=first + i) for i, answer in enumerate(answers)]
            name = f"{first}-{uuid.uuid4().hex[:16]}.json"
            record = {"format": FORMAT, "answers": [asdict(answer) for answer in timed]}
            self._folder.put(f"{DIRECTORY}/{name}", json.dumps(record).encode(), durable=True)
            self._take(name, timed)

    def _refresh(self) -> None:
        """Read the files that have appeared since the last look."""
        listed = (name for name in self._folder.names(DIRECTORY) if name not in self._files_read)
        new = [name for name in listed if name.endswith(".json") and not name.startswith(".")]
        with ThreadPoolExecutor(1 if self._folder.on_disk else 16) as threads:
            for name, answers in zip(new, threads.map(self._parse, new), strict=True):
                self._take(name, answers)

    def _take(self, name: str, answers: list[Answer]) -> None:
        """Note one file's answers, each of which replaces any older answer with its key."""
        self._files_read.add(name)
        for answer in answers:
            entry = answer.time, name, answer
            self._newest[answer.key] = max(self._newest.get(answer.key, entry), entry, key=_order)
            self._latest_time = max(self._latest_time, answer.time)

    def _parse(self, name: str) -> list[Answer]:
        """Read one file of answers. Raise InputError if it is damaged, or in a later format."""
        path = f"{DIRECTORY}/{name}"
        record = self._folder.get_json(path)
        shown = self._folder.shown(path)
        try:
            if record["format"] <= FORMAT:
                return [_answer_of(row) for row in record["answers"]]
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{shown} is not a whole file of answers. Restore it, or move it elsewhere.") from None
        raise InputError(
            f"{shown} has format {record['format']}, and this lc-ray reads up to {FORMAT}. Upgrade lc-ray."
        )


def _answer_of(row: dict[str, Any]) -> Answer:
    """Make an answer of a stored row, without any field that a later version has added."""
    known = {key: value for key, value in row.items() if key in _FIELDS}
    return replace(Answer(**known), labels=tuple(known["labels"]))


def _order(entry: tuple[int, str, Answer]) -> tuple[int, str]:
    """Order answers by their time, and then by their file's name so that every reader agrees on a tie."""
    return entry[:2]
