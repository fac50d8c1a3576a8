"""Taking corpus files into a BCN's ledger, a *round* at a time, so that labelling begins while the rest is unread.

A file is known by its content, so moving or touching it changes nothing. Its sentences get their ids in the order of
the files, whatever the engine.
"""

import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.arrival import Arrival, Opened, Taken
from lc_ray.bcn.building.copies import store_block
from lc_ray.bcn.building.ledger import Bcn, CorpusFile, Stretch
from lc_ray.bcn.building.opening import Opener, check_same_splitting
from lc_ray.bcn.building.outlook import Outlook
from lc_ray.bcn.building.repeats import KnownFiles
from lc_ray.bcn.settings import BuildSettings
from lc_ray.corpus.documents import first_sentences
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.run.records import Result
from lc_ray.stages import budget, ingest, streaming
from lc_ray.stages.shards import SHARD_SENTENCES
from lc_ray.stages.sources import Unopened
from lc_ray.stages.streaming import Cursor, Start

# A round has at least so many characters, so a small corpus is read whole, and a bad file in it shows, before any
# labelling. Each round costs a write of the manifest, so later ones grow up to the second figure.
FIRST_ROUND = 2**23
LARGEST_ROUND = 2**28
_WORDS_A_SENTENCE = 25


class Round(NamedTuple):
    """The ledger once some more of the corpus has been taken in.

    Attributes:
        files: As in `BcnPins`, and likewise the next two.
        stretches: All of the BCN's stretches.
        unread: The named files that aren't taken to their end.
        expected: About how many sentences the BCN will have in the end, if that can be told.
    """

    files: list[CorpusFile]
    stretches: list[Stretch]
    unread: list[tuple[str, str | None]]
    expected: int | None


class Intake:
    """Reads the files that a build names into the BCN's copies, and says what the ledger is to become.

    Args:
        bcn: The BCN. Only its copies of the corpus are changed.
        named: The files, whether or not the BCN has them.
        settings: The build's settings.
        pretokenized_was_given: Whether this command gave --pretokenized, as opposed to inheriting it.
        get_engine: Returns the engine, which is started only if it is needed.

    Attributes:
        stop: Once this is set, `rounds` ends after the piece that it is waiting for.
    """

    def __init__(
        self,
        bcn: Bcn,
        named: list[Unopened],
        settings: BuildSettings,
        pretokenized_was_given: bool,
        get_engine: Callable[[], Engine],
    ) -> None:
        self.stop = threading.Event()
        self._bcn = bcn
        self._named = named
        self._settings = settings
        self._get_engine = get_engine
        self._known = KnownFiles(bcn.folder, bcn.files)
        self._opener = Opener(bcn, self._known.files, settings, pretokenized_was_given)
        self._files_before = len(bcn.files)
        self._stretches = list(bcn.pins.stretches)
        self._words_left = None if settings.max_words is None else max(0, settings.max_words - bcn.count_words())
        self._outlook = Outlook(len(named), settings.encoding)
        self._arrivals: dict[str, tuple[int, Arrival]] = {}  # by their slots, with their places in `named`
        self._has_value_a_word = {name: kind == "words" for file in bcn.files for name, kind in file.columns.items()}
        self._results: list[Result] = []
        self._duplicates: list[str] = []
        self._budget_notes: list[str] = []

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the files were read."""
        notes = ingest.reading_notes(self._results) + self._budget_notes
        if len(self._known.files) > self._files_before and not self._bcn.pins.keeps_documents:
            notes.append(
                "Version 0.1 began this BCN, so it keeps no documents, columns or offsets. A new folder would."
            )
        if self._duplicates:
            count = len(self._duplicates)
            notes.insert(0, f"{count:,} file(s) are already here under another name: {self._duplicates[0]}.")
        return notes

    def rounds(self) -> Generator[Round, None, None]:
        """Read on, and yield the ledger after each round. There is at least one.

        Raises:
            InputError: A file can't be read, one that the BCN has is changed, or there is no text at all.
        """
        characters = 0
        round_ends_at = FIRST_ROUND
        unread_from = len(self._named)
        with closing(self._pieces()) as pieces:
            for piece in pieces:
                if self.stop.is_set():
                    return
                place, arrival = self._arrivals[piece.source.slot.path]
                arrival.add(piece)
                characters += int(piece.measures["characters"].to_numpy().sum())
                ends_round = characters >= round_ends_at
                if piece.is_last or ends_round or self._may_spend_budget(arrival):
                    self._take(arrival)
                if arrival.stopped_at is not None:
                    self._stop_at_budget(arrival, arrival.stopped_at)
                    unread_from = place
                    break
                if piece.is_last:
                    del self._arrivals[piece.source.slot.path]
                    self._outlook.finish(place, arrival.entry.sentences)
                if ends_round and self._stretches:
                    round_ends_at = characters + min(max(characters // 4, FIRST_ROUND), LARGEST_ROUND)
                    to_come = self._outlook.sentences_to_come(place, arrival, self._stretches[-1], self._words_left)
                    yield self._round(place + piece.is_last, to_come)
        if not self._stretches:
            raise InputError("The corpus is empty. Give text with a sentence a line, or CoNLL-U.")
        yield self._round(unread_from, 0)

    def _round(self, unread_from: int, to_come: int | None) -> Round:
        unread = [(file.name, file.location) for file in self._named[unread_from:]]
        expected = None if to_come is None else self._stretches[-1].stop + to_come
        return Round(list(self._known.files), list(self._stretches), unread, expected)

    def _pieces(self) -> Generator[streaming.Piece, None, None]:
        """Read the files that the BCN lacks. If there are none, no engine is started."""
        starts = self._starts()
        first = next(starts, None)
        if first:
            store = partial(store_block, self._opener.pretokenized)
            yield from streaming.read_pieces(chain([first], starts), self._feed, store)

    def _starts(self) -> Iterator[Start]:
        for place, (opened, later) in enumerate(streaming.opened_ahead(self._opener.open, self._named)):
            self._outlook.note_sizes(place, [file.size if isinstance(file, Opened) else 0 for file in (opened, *later)])
            if isinstance(opened, Result):
                self._results.append(opened)
                continue
            upcoming = {file.opening for file in later if isinstance(file, Opened)}
            self._arrivals[opened.source.slot.path] = place, Arrival(opened, self._known, upcoming)
            reading = replace(self._bcn.spec.reading, pretokenized=self._opener.pretokenized)
            yield Start(opened.source, reading.split, opened.entry.cursor or Cursor())

    def _feed(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        """Run the reading in processes, unless it is too little or no other process could see the folder."""
        engine = self._get_engine()
        is_large = self._outlook.known_bytes > streaming.WORTH_PROCESSES or self._outlook.has_unknown_sizes
        in_memory = "memory" in self._bcn.folder.fs.protocol
        use_processes = engine.name == "ray" or (is_large and not in_memory)
        return engine.feed(function, jobs) if use_processes else engine.map(function, jobs)

    def _may_spend_budget(self, arrival: Arrival) -> bool:
        return self._words_left is not None and arrival.waiting["words"].to_numpy().sum() > self._words_left

    def _take(self, arrival: Arrival) -> None:
        """Put in the ledger what can be taken of a file now. Its copy's record is written first."""
        was_known = arrival.number is not None
        taken = arrival.take(self._words_left)
        if taken is None:
            return
        source = arrival.opened.source
        if arrival.same_as and not was_known:
            if self._opener.pretokenized_was_given:
                check_same_splitting(self._bcn, source.name, arrival.same_as, self._opener.pretokenized)
            if source.location and source.location not in arrival.same_as.locations:
                earlier = arrival.same_as
                names = [name for name in (earlier.source, *earlier.locations) if name != source.name]
                self._duplicates.append(f"{source.name} (as {names[0]})")
        result = source.slot.publish(parts=arrival.parts, info=ingest.corpus_facts(source, arrival.left_out))
        if arrival.is_read or arrival.stopped_at is not None:
            self._results.append(replace(result, parts=result.parts[:1]))
        self._check_columns(arrival.entry)
        if arrival.entry.sentences:
            if arrival.number is None:
                arrival.number = len(self._known.files)
            self._known.put(arrival.number, arrival.entry)
            self._add_stretch(arrival.number, taken)

    def _check_columns(self, file: CorpusFile) -> None:
        """Refuse a column that has a value for each word in one file, and for each document in another."""
        for name, kind in file.columns.items():
            if self._has_value_a_word.setdefault(name, kind == "words") != (kind == "words"):
                raise InputError(f"{name} has one value a word in only some files, unlike {file.source}. Rename one.")

    def _add_stretch(self, file: int, taken: Taken) -> None:
        if len(taken.measures):
            start = self._stretches[-1].stop if self._stretches else 0
            sizes = _shard_sizes(taken.measures, self._settings.shard_size, self._get_engine())
            self._stretches.append(Stretch(file, taken.first_row, start, sizes, taken.words))
        if self._words_left is not None:
            self._words_left -= taken.words

    def _stop_at_budget(self, arrival: Arrival, line: int) -> None:
        most = self._settings.max_words
        assert most
        if not self._stretches:
            raise budget.over_budget(arrival.entry.source, most)
        note = budget.stopped_note(arrival.opened.source.name, line, most)
        self._budget_notes.append(f"{note} A higher --max-words goes on from there.")


def _shard_sizes(measures: pa.Table, shard_size: int | None, engine: Engine) -> tuple[int, ...]:
    """Divide sentences into shards of whole documents: by --shard-size, or else evenly by their words."""
    if shard_size:
        ideal_starts = np.arange(0, len(measures), shard_size)
    else:
        so_far = np.cumsum(measures["words"].to_numpy() + 1)
        usual = _WORDS_A_SENTENCE * SHARD_SENTENCES["cpu" if engine.device == "cpu" else "gpu"]
        count = max(math.ceil(so_far[-1] / usual), engine.workers)
        ideal_starts = np.searchsorted(so_far, np.arange(count) * so_far[-1] / count, "right")
    document_edges = np.append(first_sentences(measures["line"].to_numpy()), len(measures))
    edges = document_edges[np.searchsorted(document_edges, [*ideal_starts, len(measures)])]
    return tuple(np.diff(np.unique(edges)).tolist())
