"""Reading a corpus of any size as a stream of *pieces*, each about a second's work for one core.

The driver opens the files and cuts them into ranges, in order. Workers parse the ranges, find the sentences and the
words, and send back a few numbers for each sentence. Only a few files and pieces are under way at a time.
"""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import ranges, readers
from lc_ray.corpus.ranges import NoRangesError
from lc_ray.corpus.readers import CorpusFile, Ranges
from lc_ray.corpus.sample import text_hashes
from lc_ray.errors import InputError
from lc_ray.run.records import Part, Slot
from lc_ray.stages.sources import Source, Unopened
from lc_ray.store.folder import StoredFile
from lc_ray.urls import is_url

Out = TypeVar("Out")
Split = Callable[[pa.Table], pa.Table]  # fills in a table's `words`
# The arguments are the file's slot, a name for the block, the block, and its words.
Store = Callable[[Slot, str, pa.Table, pa.ChunkedArray], StoredFile]
Feed = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # as `Engine.feed`

# So many files are opened before their turn. Opening a remote one takes several requests, which a hub may ration.
LOCAL_FILES_AHEAD = 200
REMOTE_FILES_AHEAD = 8
_OPENING_THREADS = 8
# Threads read fewer bytes than this in less time than processes take to start.
WORTH_PROCESSES = 2**23
_MEASURES = pa.schema({"hash": pa.uint64(), "line": pa.int64(), "words": pa.int32(), "characters": pa.int32()})


@dataclass(frozen=True)
class Cursor:
    """A place in a file from which reading can go on.

    Attributes:
        row: How many sentences come before it.
        range: How many ranges come before it, or None if the file is read from start to end by one process.
        range_bytes: The size that those ranges were cut to.
        lines: How many lines come before it.
        left_out: What the reader skipped before it, by the reason.
    """

    row: int = 0
    range: int | None = 0
    range_bytes: int = 0
    lines: int = 0
    left_out: dict[str, int] = field(default_factory=dict)


class Start(NamedTuple):
    """A file to read, how to split it into words, and where to begin."""

    source: Source
    split: Split
    cursor: Cursor = Cursor()


class Piece(NamedTuple):
    """Consecutive sentences of one file. A file that is read again from an earlier place repeats some.

    Attributes:
        source: The file.
        cursor: Where the piece begins.
        parts: Its stored blocks. Their lines are too low by their `lines_before`.
        measures: For each sentence its `hash`, its `line`, and its numbers of `words` and `characters`.
        left_out: What the reader has skipped in the file so far.
        is_last: Whether the file ends here.
    """

    source: Source
    cursor: Cursor
    parts: list[Part]
    measures: pa.Table
    left_out: Counter[str]
    is_last: bool


class _Job(NamedTuple):
    """What a worker is sent: a file with one of its ranges, or else no file and the sentences themselves."""

    file: CorpusFile | None
    content: Any
    split: Split
    slot: Slot
    name: str


class _Sent(NamedTuple):
    """What the driver remembers of a job. `cursor` is None where the job follows on from the one before."""

    job: _Job
    source: Source
    cursor: Cursor | None
    is_last: bool


class _Done(NamedTuple):
    blocks: list[StoredFile]
    measures: pa.Table
    lines: int
    left_out: Counter[str]


def files_ahead(files: list[Unopened]) -> int:
    """Say how many of some files may be opened before their turn."""
    return REMOTE_FILES_AHEAD if any(is_url(file.name) for file in files) else LOCAL_FILES_AHEAD


def opened_ahead(open_file: Callable[[Unopened], Out], files: list[Unopened]) -> Iterator[tuple[Out, list[Out]]]:
    """Yield `open_file` of each file, with that of the next few. Those are opened side by side."""
    waiting = iter(files)
    window: deque[Future[Out]] = deque()
    size = 1 + files_ahead(files)
    threads = ThreadPoolExecutor(_OPENING_THREADS)
    try:
        while True:
            window.extend(threads.submit(open_file, file) for file in islice(waiting, size - len(window)))
            if not window:
                return
            yield window.popleft().result(), [later.result() for later in window]
    finally:
        threads.shutdown(cancel_futures=True)


def read_pieces(starts: Iterable[Start], feed: Feed, store: Store | None = None) -> Generator[Piece, None, None]:
    """Read the files in order, as the pieces are asked for. Without `store`, the sentences are only measured."""
    in_flight: deque[_Sent] = deque()

    def jobs() -> Generator[_Job, None, None]:
        for sent in chain.from_iterable(map(_cut, starts)):
            in_flight.append(sent)
            yield sent.job

    cursor = Cursor()
    all_jobs = jobs()
    results: Any = feed(partial(_read_unless_faulty, store), all_jobs)
    with closing(all_jobs), closing(results):
        for done in results:
            sent = in_flight.popleft()
            cursor = sent.cursor or cursor
            if done is None:
                # Reading it again, now that its first line is known, raises the error with the right line in it.
                _read(None, sent.job, cursor.lines + 1)
                raise InputError(f"{sent.source.name} changed while it was being read. Run the same command again.")
            piece = _piece(sent, cursor, done)
            yield piece
            cursor = replace(
                cursor,
                row=cursor.row + len(done.measures),
                range=(cursor.range or 0) + 1,
                lines=cursor.lines + done.lines,
                left_out=dict(piece.left_out),
            )


def _piece(sent: _Sent, cursor: Cursor, done: _Done) -> Piece:
    edges = np.cumsum([cursor.row, *(block.rows for block in done.blocks)]).tolist()
    spans = zip(pairwise(edges), done.blocks, strict=True)
    parts = [Part(start, stop, block, {"lines_before": cursor.lines}) for (start, stop), block in spans]
    measures = done.measures.set_column(1, "line", pc.add(done.measures["line"], cursor.lines))
    return Piece(sent.source, cursor, parts, measures, Counter(cursor.left_out) + done.left_out, sent.is_last)


def _cut(start: Start) -> Iterator[_Sent]:
    """Make the jobs of one file, of which there is at least one."""
    assert start.source.file
    first_row = start.cursor.row if start.cursor.range is None else 0
    if start.source.file.ranges and start.cursor.range is not None:
        try:
            yield from _in_ranges(start)
            return
        except NoRangesError:
            pass
    yield from _in_blocks(start, first_row)


def _in_ranges(start: Start) -> Iterator[_Sent]:
    file = start.source.file
    assert file and file.ranges
    is_cut_alike = start.cursor.range_bytes == ranges.RANGE_BYTES
    cursor: Cursor | None = start.cursor if is_cut_alike else Cursor(range_bytes=ranges.RANGE_BYTES)
    first_range = start.cursor.range if is_cut_alike else 0
    # The reader of the whole file may hold a table that is in memory.
    portable = replace(file, sentences=iter, ranges=Ranges(tuple, file.ranges.parse))  # type: ignore[arg-type]
    remaining = islice(enumerate(file.ranges.cut()), first_range, None)
    for current, following in pairwise(chain(remaining, [None])):
        assert current
        job = _Job(portable, current[1], start.split, start.source.slot, f"range-{current[0]:08d}")
        yield _Sent(job, start.source, cursor, following is None)
        cursor = None
    if cursor:
        yield _Sent(_Job(None, None, start.split, start.source.slot, ""), start.source, cursor, True)


def _in_blocks(start: Start, first_row: int) -> Iterator[_Sent]:
    """Read a file here, from its start, and leave only the words to the workers. They get it from `first_row` on."""
    assert start.source.file
    left_out: Counter[str] = Counter()
    row = 0
    for block, following in pairwise(chain(start.source.file.blocks(left_out), [None])):
        assert block is not None
        if row >= first_row:
            job = _Job(None, block, start.split, start.source.slot, f"rows-{row:012d}")
            yield _Sent(job, start.source, Cursor(row, None, left_out=dict(left_out)), following is None)
        row += len(block)
    if row <= first_row:
        job = _Job(None, None, start.split, start.source.slot, "")
        yield _Sent(job, start.source, Cursor(row, None, left_out=dict(left_out)), True)


def _read_unless_faulty(store: Store | None, job: _Job) -> _Done | None:
    """Read a job, or return None for a faulty range. An error in that would name a wrong line."""
    try:
        return _read(store, job, 1)
    except InputError:
        if job.file is None:
            raise
        return None


def _read(store: Store | None, job: _Job, first_line: int) -> _Done:
    """Parse, split, measure and store one job's sentences."""
    left_out: Counter[str] = Counter()
    table = job.content
    lines = 0
    if job.file and job.file.ranges:
        parsed = job.file.ranges.parse(job.content, first_line, left_out)
        table = job.file.as_one_block(parsed.items, left_out)
        lines = parsed.lines
    if not table:
        return _Done([], _MEASURES.empty_table(), lines, left_out)
    words = job.split(table)["words"]
    columns = [text_hashes(table["text"], 0), table["line"], pc.list_value_length(words), pc.utf8_length(table["text"])]
    blocks = []
    for row in range(0, len(table), readers.BLOCK_SENTENCES) if store else ():
        assert store
        rows = slice(row, row + readers.BLOCK_SENTENCES)
        blocks.append(store(job.slot, f"{job.name}-{row:08d}", table[rows], words[rows]))
    return _Done(blocks, pa.table(columns, schema=_MEASURES), lines, left_out)
