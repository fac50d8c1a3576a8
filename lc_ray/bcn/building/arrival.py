"""One corpus file on its way into a BCN: which file it is, and which of the sentences read so far may be labelled."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.fingerprints import OPENING, Marks
from lc_ray.bcn.building.ledger import CorpusFile
from lc_ray.bcn.building.repeats import KnownFiles, find_openings
from lc_ray.corpus.documents import first_sentences
from lc_ray.corpus.files import existing
from lc_ray.errors import InputError
from lc_ray.run.records import Part, Slot
from lc_ray.stages.sources import Source
from lc_ray.stages.streaming import Cursor, Piece


@dataclass(frozen=True)
class Opened:
    """A file that is about to be read.

    Attributes:
        source: The file.
        entry: What the ledger is to say of it. That has no sentences yet, unless the file has been read in part.
        number: Its number in the ledger, if it has been read in part.
        parts: The blocks that its copy then has.
        opening: The fingerprint of its opening.
        size: Its size in bytes, or 0 if it is no file.
    """

    source: Source
    entry: CorpusFile
    number: int | None
    parts: tuple[Part, ...]
    opening: int
    size: int


class Taken(NamedTuple):
    """Sentences that are to be labelled: their first row, their `Piece.measures`, and their words but the repeated."""

    first_row: int
    measures: pa.Table
    words: int


class Arrival:
    """Collects a file's pieces, and gives their sentences up once it is sure that they repeat no other file.

    Attributes:
        opened: The file.
        entry: The ledger's entry, as far as sentences have been taken.
        number: Its number in the ledger, once it has one.
        parts: The blocks of its copy.
        left_out: What the reader has skipped.
        is_read: Whether the last piece has come.
        same_as: The entry that the ledger had, if the file turned out to be one of its own.
        stopped_at: The line of the first document that the budget had no room for.
    """

    def __init__(self, opened: Opened, known: KnownFiles, upcoming: set[int]) -> None:
        """Begin to collect. `upcoming` has the openings of the next files, which may be parts of this one."""
        self.opened = opened
        self.entry = opened.entry
        self.number = opened.number
        self.parts = list(opened.parts)
        self.left_out: Counter[str] = Counter()
        self.is_read = False
        self.same_as: CorpusFile | None = None
        self.stopped_at: int | None = None
        self._known = known
        self._upcoming = upcoming
        self._waiting: list[pa.Table] = []  # the measures of the sentences that are read and not taken
        self._cursors: list[Cursor] = []
        self._rows_read = self.entry.sentences
        self._rows_needed = OPENING
        self._rows_in_holder: int | None = 0  # None once the file is known not to be a part of another

    def add(self, piece: Piece) -> None:
        """Take note of the next piece."""
        row = piece.cursor.row
        self.parts = [part for part in self.parts if part.start < row] + piece.parts
        self._cursors = [cursor for cursor in self._cursors if cursor.row < row] + [piece.cursor]
        self._waiting.append(piece.measures[max(0, self._rows_read - row) :])
        self._rows_read += len(self._waiting[-1])
        self.left_out = piece.left_out
        self.is_read = piece.is_last

    @property
    def waiting(self) -> pa.Table:
        """The measures of the sentences that have been read and not taken."""
        return pa.concat_tables(self._waiting)

    def take(self, words_left: int | None) -> Taken | None:
        """Give up as many whole documents as can be labelled now, and bring `entry` up to date. None means to wait.

        Raises:
            InputError: The BCN has another file from the same place.
        """
        # A file that is being read again from its start has too short a copy for a while.
        is_behind = bool(self.parts) and self.parts[-1].stop < self._rows_read
        if not self.is_read and (is_behind or self._rows_read < self._rows_needed):
            return None
        if self.number is None and not self._identify():
            return None
        waiting = self.waiting
        first_row = self.entry.sentences
        count = self._find_repeats(waiting["hash"].to_numpy())
        words = waiting["words"].to_numpy().astype(np.int64)
        for start, stop in self.entry.repeated:
            words[max(0, start - first_row) : max(0, stop - first_row)] = 0
        count = self._in_whole_documents(waiting["line"].to_numpy(), words, count, words_left)
        self._record(waiting["hash"].to_numpy(), count)
        self._waiting = [waiting[count:]]
        return Taken(first_row, waiting[:count], int(words[:count].sum()))

    def _identify(self) -> bool:
        """Settle whether the file is one of the BCN's, a part of one, or new. Return False if it is too soon to say."""
        known = self._known
        hashes = self.waiting["hash"].to_numpy()
        here = known.at(self.opened.source.location)
        alike = known.opening_like(hashes)
        longest = max((known.files[number].sentences for number in [*alike, here] if number is not None), default=0)
        if not self.is_read and len(hashes) <= longest:
            self._rows_needed = longest + 1
            return False
        same = next((number for number in [here, *alike] if number is not None and self._is(number, hashes)), None)
        if same is not None:
            self._become(same)
        elif here is not None:
            raise InputError(
                f"{self.entry.source} has changed since the BCN took it in, or is read with other flags. Put the "
                "new sentences in a file of their own, or give -o a new folder."
            )
        elif self._may_be_a_part(hashes):
            if not self.is_read:
                return False
            self.entry = replace(self.entry, repeated=((0, len(hashes)),))
        return True

    def _is(self, number: int, hashes: np.ndarray) -> bool:
        """Tell whether the file is one of the BCN's. It may go on beyond one that wasn't taken to its end."""
        other = self._known.files[number]
        if other.cursor is None and not (self.is_read and len(hashes) == other.sentences):
            return False
        if other.cursor and not self._takes_the_place_of(other):
            return False
        if other.marks is None:
            return other.corpus == self.entry.corpus
        return self._known.count_in(hashes, number) == other.sentences

    def _takes_the_place_of(self, other: CorpusFile) -> bool:
        """Tell whether this file is where a half-read one was, or that one is gone, and so may have moved here."""
        location = self.opened.source.location
        if location is None or not other.locations:
            return location is None and not other.locations
        return location in other.locations or not any(map(existing, other.locations))

    def _become(self, number: int) -> None:
        """Go on as one of the BCN's files. A whole copy of that stays, since this one may have other ids or lines."""
        other = self._known.files[number]
        locations = tuple(dict.fromkeys([*other.locations, *self.entry.locations]))
        self.same_as = other
        self.number = number
        has_copy = other.cursor is None and Slot(self.opened.source.slot.folder, other.corpus).finished() is not None
        corpus = other.corpus if has_copy else self.entry.corpus
        self.entry = replace(other, corpus=corpus, stamp=self.entry.stamp, locations=locations)
        self._waiting = [self.waiting[other.sentences :]]

    def _may_be_a_part(self, hashes: np.ndarray) -> bool:
        """Tell whether an earlier file has all the sentences so far, at the place where it had their opening."""
        holder = self._known.holder_of(hashes)
        compared = self._rows_in_holder
        if holder is None or compared is None:
            return False
        number, row = holder
        is_there = self._known.has_at(number, row + compared, hashes[compared:])
        self._rows_in_holder = len(hashes) if is_there else None
        return is_there

    def _find_repeats(self, hashes: np.ndarray) -> int:
        """Add to `entry.repeated` what the waiting sentences repeat, and count those of which that is certain."""
        first_row = self.entry.sentences
        begin = max([first_row, *(stop for _, stop in self.entry.repeated)])
        found = self._known.find_repeats(hashes[begin - first_row :], self.number, begin == 0, self.is_read)
        more = tuple((begin + start, begin + stop) for start, stop in found.repeated)
        self.entry = replace(self.entry, repeated=self.entry.repeated + more)
        self._rows_needed = begin + found.needed
        return min(begin - first_row + found.decided, len(hashes))

    def _in_whole_documents(self, lines: np.ndarray, words: np.ndarray, most: int, words_left: int | None) -> int:
        """Count the waiting sentences, up to `most`, that make whole documents within the budget."""
        if words_left is not None:
            fitting = int(np.searchsorted(np.cumsum(words), words_left, "right"))
            if fitting < most:
                self.stopped_at = int(lines[fitting])
                most = fitting
        if self.is_read and most == len(lines):
            return most
        # The last document may go on in the next piece.
        return int(first_sentences(lines[: most + 1]).max(initial=0))

    def _record(self, hashes: np.ndarray, count: int) -> None:
        """Put in `entry` that the first `count` of the waiting sentences are taken."""
        entry = self.entry
        first_row = entry.sentences
        stop = first_row + count
        seen = find_openings(hashes[: count + OPENING - 1], self._upcoming, first_row == 0) if count else {}
        self._upcoming -= seen.keys()
        is_whole = self.is_read and count == len(hashes)
        self.entry = replace(
            entry,
            sentences=stop,
            marks=(entry.marks or Marks()).extended(hashes[:count], first_row) if count else entry.marks,
            holds=entry.holds + tuple((opening, first_row + row) for opening, row in seen.items()),
            cursor=None if is_whole else [cursor for cursor in self._cursors if cursor.row <= stop][-1],
        )
