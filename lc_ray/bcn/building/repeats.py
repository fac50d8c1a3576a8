"""Recognising text that a BCN has already: a file that has moved, has grown, or was joined to others."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lc_ray.bcn.building import fingerprints
from lc_ray.bcn.building.fingerprints import OPENING
from lc_ray.bcn.building.ledger import CorpusFile
from lc_ray.run.records import Slot
from lc_ray.store.folder import Folder


class Found(NamedTuple):
    """What some sentences of a file repeat. Rows are counted from the first of them.

    Attributes:
        repeated: The start and stop of the rows that are the whole of another file.
        decided: Nothing more can be found before this row, however the file goes on.
        needed: It is no use to look again until there are so many rows.
    """

    repeated: list[tuple[int, int]]
    decided: int
    needed: int = 0


class KnownFiles:
    """A BCN's files, which can be looked up by their openings and their locations.

    Attributes:
        files: The files in the ledger's order. A file's place here is its *number*.
    """

    def __init__(self, folder: Folder, files: list[CorpusFile]) -> None:
        self._folder = folder
        self.files: list[CorpusFile] = []
        self._by_opening: dict[int, set[int]] = defaultdict(set)
        self._by_location: dict[str, int] = {}
        self._holders: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for file in files:
            copy = None if file.marks else Slot(folder, file.corpus).finished()
            self.put(len(self.files), replace(file, marks=fingerprints.marks_of_copy(folder, copy)) if copy else file)

    def put(self, number: int, file: CorpusFile) -> None:
        """Add a file under the next number, or replace an earlier one."""
        self.files[number : number + 1] = [file]
        self._by_location |= dict.fromkeys(file.locations, number)
        if file.marks:
            self._by_opening[file.marks.opening].add(number)
        for opening, row in file.holds:
            self._holders[opening].append((number, row))

    def at(self, location: str | None) -> int | None:
        """Find the file that has been seen at a location."""
        return self._by_location.get(location or "")

    def opening_like(self, hashes: np.ndarray) -> list[int]:
        """List the files whose openings these sentences begin with, longest first."""
        openings = fingerprints.of_beginnings(hashes[:OPENING]).tolist()
        return self._longest_first([number for opening in openings for number in self._by_opening.get(opening, ())])

    def _longest_first(self, numbers: Collection[int]) -> list[int]:
        return sorted(numbers, key=lambda number: (-self.files[number].sentences, number))

    def count_in(self, hashes: np.ndarray, number: int) -> int:
        """Count the sentences of a file that some others begin with. See `Marks.count_in`."""
        file = self.files[number]
        return file.marks.count_in(hashes, file.sentences) if file.marks else 0

    def holder_of(self, hashes: np.ndarray) -> tuple[int, int] | None:
        """Find the file in which the opening of these sentences was seen with the most after it, and the row there."""
        places = self._holders.get(fingerprints.fingerprint(hashes[:OPENING]), [])
        return max(places, key=lambda place: self.files[place[0]].sentences - place[1], default=None)

    def has_at(self, number: int, row: int, hashes: np.ndarray) -> bool:
        """Tell whether a file has these sentences from a row on. Without its copy, that can't be told."""
        file = self.files[number]
        copy = Slot(self._folder, file.corpus).finished() if row + len(hashes) <= file.sentences else None
        if copy is None:
            return False
        return np.array_equal(fingerprints.hashes_in_copy(self._folder, copy, row, row + len(hashes)), hashes)

    def find_repeats(self, hashes: np.ndarray, own: int | None, is_start: bool, is_end: bool) -> Found:
        """Look for whole files in some sentences of the file numbered `own`, which may be its first or its last.

        A file that is shorter than an opening is recognised only at the start of another.
        """
        windows = fingerprints.of_windows(hashes).tolist()
        candidates = {row: self._by_opening[window] for row, window in enumerate(windows) if window in self._by_opening}
        if is_start:
            candidates[0] = set(self.opening_like(hashes))
        repeated: list[tuple[int, int]] = []
        free = 0
        for row in sorted(candidates):
            others = self._longest_first(candidates[row] - {own}) if row >= free else []
            if others and not is_end and row + self.files[others[0]].sentences > len(hashes):
                return Found(repeated, row, row + self.files[others[0]].sentences)
            length = next(filter(None, (self.count_in(hashes[row:], other) for other in others)), 0)
            if length:
                repeated.append((row, row + length))
                free = row + length
        return Found(repeated, len(hashes) if is_end else max(free, len(windows)))


def find_openings(hashes: np.ndarray, openings: Collection[int], is_start: bool) -> dict[int, int]:
    """Find the first row at which some sentences have each of these openings, if they do."""
    wanted = np.array(list(openings), np.uint64)
    windows = fingerprints.of_windows(hashes)
    rows = np.flatnonzero(np.isin(windows, wanted))[::-1]
    found = dict(zip(windows[rows].tolist(), rows.tolist(), strict=True))
    short = fingerprints.of_beginnings(hashes[:OPENING]).tolist() if is_start else []
    return found | {opening: 0 for opening in short if opening in openings}
