"""Finding the files in RUN/labels/. In an object store, listing them all takes a request for every thousand."""

import posixpath
import time

from lc_ray.store.folder import Folder
from lc_ray.urls import reaching

DIRECTORY = "labels"
# A file's name begins with its time in microseconds, so the files of each thousand seconds share a prefix.
_PREFIX_SECONDS = 1000
# Recent files are looked for this far to each side, since the writers' clocks differ.
_CLOCK_SLACK_SECONDS = 120
# Files that were copied in, or written by a clock that is further off, are found by a full listing this often.
_FULL_LISTING_SECONDS = 300
# One page reads the answers several times, and an object store needn't be asked each time.
_QUIET_SECONDS = 1


class Listing:
    """Lists a run's files of answers: all of them on a disk, and mostly just the recent ones in an object store."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._last_look: float | None = None
        self._last_full_look = -float("inf")

    def all_or_recent(self) -> list[str]:
        """List every file if that wasn't done lately, or else the recent ones, or nothing straight after a look."""
        now = time.time()
        if not self._folder.on_disk and self._last_look and now - self._last_look < _QUIET_SECONDS:
            return []
        if now - self._last_full_look < _FULL_LISTING_SECONDS:
            return self.recent()
        names = self._folder.names(DIRECTORY)
        self._last_look = now
        self._last_full_look = now
        return names

    def recent(self) -> list[str]:
        """List at least the files that were written since the last look."""
        if self._folder.on_disk:
            return self._folder.names(DIRECTORY)
        if self._last_look is None:
            return self.all_or_recent()
        now = time.time()
        first = int(self._last_look - _CLOCK_SLACK_SECONDS) // _PREFIX_SECONDS
        last = int(now + _CLOCK_SLACK_SECONDS) // _PREFIX_SECONDS
        self._folder.fs.invalidate_cache()
        paths = []
        with reaching(self._folder.url):
            for prefix in range(first, last + 1):
                paths += self._folder.fs.find(self._folder.full(DIRECTORY), prefix=str(prefix))
        self._last_look = now
        return sorted({posixpath.basename(path) for path in paths})
