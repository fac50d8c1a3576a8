"""Reading one large corpus file on many workers, into the same blocks that one reader would give.

Workers parse ranges of the file. Only then is it known where each block begins, so the driver regroups their tables,
and workers write the blocks. The driver holds a few ranges at a time.
"""

import json
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus import readers
from lc_ray.corpus.ranges import NoRangesError
from lc_ray.corpus.readers import CorpusFile
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.run.records import Part, Slot


class StoredBlock(NamedTuple):
    """A block that has been stored, and the bytes that stand for it in the corpus's digest."""

    part: Part
    content: bytes


class _ParsedRange(NamedTuple):
    sentences: pa.Table  # their lines are counted from the start of the range
    characters: np.ndarray
    lines: int
    left_out: Counter[str]


def store_block(slot: Slot, block: tuple[int, pa.Table]) -> StoredBlock:
    """Store a table of sentences, which is given with the number of its first one."""
    start, table = block
    # Where a sentence stood is left out, so a moved or re-saved file gives the same digest.
    content = json.dumps(table.drop_columns(["source", "line"]).to_pydict()).encode()
    return StoredBlock(slot.add_part(start, start + table.num_rows, table), content)


def store_by_ranges(file: CorpusFile, slot: Slot, left_out: Counter[str], engine: Engine) -> Iterator[StoredBlock]:
    """Store a file's blocks, and yield them in order. Raises NoRangesError if the file can't be cut into ranges."""
    return engine.map_in_processes(partial(store_block, slot), _in_blocks(_parsed_ranges(file, left_out, engine)))


def _parsed_ranges(file: CorpusFile, left_out: Counter[str], engine: Engine) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Yield each range's sentences with their lines in the whole file, and the characters of each."""
    assert file.ranges
    ranges = file.ranges
    in_flight: deque[Any] = deque()

    def remembered() -> Iterator[Any]:
        for file_range in ranges.cut():
            in_flight.append(file_range)
            yield file_range

    lines_before = 0
    for result in engine.map_in_processes(partial(_parse_unless_faulty, file), remembered()):
        file_range = in_flight.popleft()
        if result is None:
            # Parsing it again, now that its first line is known, raises the error with the right line in it.
            _parse(file, file_range, lines_before + 1)
            raise InputError(f"{file.name} changed while it was being read. Run the same command again.")
        table = result.sentences
        yield table.set_column(1, "line", pc.add(table["line"], lines_before)), result.characters
        lines_before += result.lines
        left_out.update(result.left_out)


def _parse_unless_faulty(file: CorpusFile, file_range: Any) -> _ParsedRange | None:
    try:
        return _parse(file, file_range, 1)
    except (InputError, NoRangesError):
        return None


def _parse(file: CorpusFile, file_range: Any, first_line: int) -> _ParsedRange:
    assert file.ranges
    left_out: Counter[str] = Counter()
    parsed = file.ranges.parse(file_range, first_line, left_out)
    return _ParsedRange(*file.as_table(parsed.items, left_out), parsed.lines, left_out)


def _in_blocks(tables: Iterable[tuple[pa.Table, np.ndarray]]) -> Iterator[tuple[int, pa.Table]]:
    """Regroup tables into the blocks of `CorpusFile.blocks`, each with the number of its first sentence."""
    start = 0
    waiting = None
    characters = np.zeros(0, np.int64)
    for table, more_characters in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        characters = np.concatenate([characters, more_characters])
        while True:
            so_far = np.cumsum(characters[: readers.BLOCK_SENTENCES])
            length = min(int(np.searchsorted(so_far, readers.BLOCK_CHARACTERS)) + 1, readers.BLOCK_SENTENCES)
            if length > len(characters):
                break
            yield start, _copied(waiting[:length])
            start += length
            waiting = waiting[length:]
            characters = characters[length:]
    if waiting:
        yield start, _copied(waiting)


def _copied(table: pa.Table) -> pa.Table:
    """Copy a slice of a table. Sent to a worker as it is, a slice would take the whole table along."""
    return pa.table([pa.concat_arrays(column.chunks) for column in table.columns], schema=table.schema)
