"""Finding an earlier corpus file inside a new one, as when a file has both grown and moved.

The new file's sentences are looked through once, for two sentences of each earlier file. Only where both stand at the
right distance are the two files compared.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.ledger import CorpusFile
from lc_ray.corpus.sample import text_hashes
from lc_ray.engine.base import Engine
from lc_ray.run.records import Part, Result, Slot
from lc_ray.run.tables import take_rows
from lc_ray.store.folder import Folder

# A shorter file is recognised only at the start of another. Elsewhere so few sentences may recur by chance.
FEWEST_ANYWHERE = 10
_ROWS_COMPARED_AT_ONCE = 10_000


def with_repeats(folder: Folder, known: list[CorpusFile], new: list[CorpusFile], engine: Engine) -> list[CorpusFile]:
    """Return all the files, of which each new one says where it repeats the whole of another, in `repeated`.

    A file whose copy the BCN has lost can't be recognised.
    """
    files = known + new
    marked = iter(engine.map(partial(_with_marks, folder), [file for file in files if file.marks is None]))
    files = [file if file.marks else next(marked) for file in files]
    by_first_mark = defaultdict(list)
    for file in sorted(files, key=lambda file: file.sentences, reverse=True):
        if file.marks:
            by_first_mark[file.marks[0]].append(file)

    marks = np.array([mark for file in files for mark in file.marks or ()], np.uint64)
    new = files[len(known) :]
    rows_by_mark: dict[str, dict[int, set[int]]] = {file.content: defaultdict(set) for file in new}
    blocks = ((file.content, part) for file in new for part in _copy_of(folder, file).parts)
    for content, found in engine.map(partial(_find_marks, folder, marks), blocks):
        for row, mark in found:
            rows_by_mark[content][mark].add(row)

    checked = []
    for file in new:
        rows = rows_by_mark[file.content]
        others = [other for mark in rows for other in by_first_mark[mark] if other.content != file.content]
        checked.append(replace(file, repeated=_repeated_rows(folder, file, others, rows)))
    return files[: len(known)] + checked


def _copy_of(folder: Folder, file: CorpusFile) -> Result:
    """Find the copy of a file that has just been read."""
    copy = Slot(folder, file.corpus).record()
    assert copy
    return copy


def _second_mark_row(file: CorpusFile) -> int:
    """Give the row of a file's second mark. That isn't the last, which may have been half written."""
    return max(0, file.sentences - 2)


def _with_marks(folder: Folder, file: CorpusFile) -> CorpusFile:
    """Return the file with its `marks`, if the BCN has its copy."""
    copy = Slot(folder, file.corpus).finished()
    if copy is None:
        return file
    read = partial(folder.get_table, columns=["text"])
    texts = take_rows(read, copy.parts, np.array([0, _second_mark_row(file)]))["text"]
    first, second = text_hashes(texts, 0).tolist()
    return replace(file, marks=(first, second))


def _find_marks(folder: Folder, marks: np.ndarray, block: tuple[str, Part]) -> tuple[str, list[tuple[int, int]]]:
    """List the row and the hash of each sentence in a block that is one of the marks. The block's file is passed on."""
    content, part = block
    hashes = text_hashes(folder.get_table(part.file, ["text"])["text"], 0)
    rows = np.flatnonzero(np.isin(hashes, marks))
    return content, list(zip((rows + part.start).tolist(), hashes[rows].tolist(), strict=True))


def _repeated_rows(
    folder: Folder, file: CorpusFile, others: list[CorpusFile], rows: dict[int, set[int]]
) -> tuple[tuple[int, int], ...]:
    """Find the stretches of a file that are other files, longest first. `rows` says where it has each mark."""
    stretches: list[tuple[int, int]] = []
    for other in sorted(others, key=lambda other: other.sentences, reverse=True):
        # Of two new files of one length, only the later can give way.
        if other.sentences == file.sentences and other.start > file.start:
            continue
        for start in _possible_starts(file, other, rows):
            if any(start < stop and first < start + other.sentences for first, stop in stretches):
                continue
            length = _repeated_length(folder, file, start, other)
            if length:
                stretches.append((start, start + length))
    return tuple(sorted(stretches))


def _possible_starts(file: CorpusFile, other: CorpusFile, rows: dict[int, set[int]]) -> Iterator[int]:
    """Yield the rows of a file from which on it has both marks of another file, and room for all of that."""
    assert other.marks
    first, second = other.marks
    for start in sorted(rows[first]):
        is_allowed = start == 0 or other.sentences >= FEWEST_ANYWHERE
        has_room = start + other.sentences <= file.sentences
        if is_allowed and has_room and start + _second_mark_row(other) in rows.get(second, ()):
            yield start


def _repeated_length(folder: Folder, file: CorpusFile, start: int, other: CorpusFile) -> int:
    """Count the sentences of `other` that a file repeats from a row on, or return 0 if it doesn't repeat that file.

    They are all of them, or all but the last if that has grown.
    """
    others_copy = Slot(folder, other.corpus).finished()
    if others_copy is None:
        return 0
    copy = _copy_of(folder, file)
    read = lru_cache(4)(partial(folder.get_table, columns=["text"]))

    def texts(rows: np.ndarray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        return take_rows(read, others_copy.parts, rows)["text"], take_rows(read, copy.parts, rows + start)["text"]

    last = other.sentences - 1
    for first in range(0, last, _ROWS_COMPARED_AT_ONCE):
        earlier, now = texts(np.arange(first, min(first + _ROWS_COMPARED_AT_ONCE, last)))
        if not earlier.equals(now):
            return 0
    earlier_last, now_last = (column[0].as_py() for column in texts(np.array([last])))
    if now_last == earlier_last:
        return other.sentences
    return last if now_last.startswith(earlier_last) else 0
