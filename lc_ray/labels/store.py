"""RUN/labels/: immutable files of answers, merged by union.

Writers share no file and take no lock, so several people can annotate at once, on any file system, while a pipeline
runs. Copying another copy's files into the folder merges the two.
"""

import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lc_ray.labels.answers import Answer
from lc_ray.labels.changes import Change
from lc_ray.labels.files import file_bytes, parse_file
from lc_ray.labels.history import History
from lc_ray.labels.listing import DIRECTORY, Listing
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
        if not answers and not (change and (change.undoes or change.rows)):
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
            self._folder.put(f"{DIRECTORY}/{name}", file_bytes(change, timed), durable=True)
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
        return parse_file(self._folder.get_json(path), name, self._folder.shown(path))
