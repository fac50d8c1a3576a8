"""Stage `corpus`: each corpus file is read once, into Parquet blocks."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa

from lc_ray.corpus.ranges import NoRangesError, size_of
from lc_ray.corpus.readers import NOTES
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import CORPUS
from lc_ray.run.context import Context
from lc_ray.run.facts import CorpusFacts
from lc_ray.run.records import Part, Result, Slot
from lc_ray.stages.ingest_ranges import StoredBlock, store_block, store_by_ranges
from lc_ray.stages.sources import Source
from lc_ray.urls import in_bucket

# One process reads a smaller file in about the time that others would take to start.
LARGE_BYTES = 2**26


def ingest(context: Context, sources: list[Source]) -> list[Result]:
    """Return a result for each source, reading those that no earlier pass read. Raises InputError if all are empty."""

    def make(unread: dict[int, Slot]) -> list[Result]:
        return read_sources([sources[number] for number in unread], context.engine, context.reporter)

    slots = {number: source.slot for number, source in enumerate(sources)}
    results = list(context.results(CORPUS.name, slots, make).values())
    for note in reading_notes(results):
        context.note(note)
    if not any(result.parts for result in results):
        names = ", ".join(source.name for source in sources[:3])
        raise InputError(f"The corpus ({names}) is empty. Give text with a sentence a line, or CoNLL-U.")
    return results


def read_sources(sources: list[Source], engine: Engine, reporter: Reporter) -> list[Result]:
    """Read sources into their slots, and return the results in the same order.

    A large file is read in ranges by all the workers. Of the others, those in an object store are read side by side,
    a worker each. Those on a disk are read here, since they may be on this machine alone.
    """
    results: dict[str, Result] = {}
    with reporter.task("Reading", None, "sentences") as advance:
        for source in filter(_is_large, sources):
            try:
                results[source.slot.path] = _read_by_ranges(source, engine, advance)
            except NoRangesError as reason:
                reporter.say(f"{source.name} is read from start to end by one process, because {reason}.")
        remote = [source for source in sources if in_bucket(source.location or "") and source.slot.path not in results]
        if len(remote) > 1:
            for result in engine.map(read_source, remote):
                results[result.path] = result
                advance(length(result))
        return [results.get(source.slot.path) or read_source(source, advance) for source in sources]


def read_source(source: Source, advance: Callable[[int], None] = lambda _: None) -> Result:
    """Read one source into its slot. `advance` is told how many sentences each block has."""
    if source.file is None:
        raise InputError("The run's copy of its corpus is incomplete. Name the corpus again.")
    source.file.check_is_prose()
    left_out: Counter[str] = Counter()

    def stored(blocks: Iterable[pa.Table]) -> Iterator[StoredBlock]:
        start = 0
        for block in blocks:
            yield store_block(source.slot, (start, block))
            start += block.num_rows

    return _publish(source, stored(source.file.blocks(left_out)), left_out, advance)


def _is_large(source: Source) -> bool:
    """Tell whether a source is worth reading in ranges, and other processes could do so."""
    if source.file is None or source.file.ranges is None:
        return False
    in_memory = "memory" in source.slot.folder.fs.protocol
    return not in_memory and size_of(source.file.name) >= LARGE_BYTES


def _read_by_ranges(source: Source, engine: Engine, advance: Callable[[int], None]) -> Result:
    """Read a source on all the workers. If that proves impossible halfway, take back the progress that was shown."""
    assert source.file
    source.file.check_is_prose()
    left_out: Counter[str] = Counter()
    shown = 0

    def count(sentences: int) -> None:
        nonlocal shown
        shown += sentences
        advance(sentences)

    try:
        return _publish(source, store_by_ranges(source.file, source.slot, left_out, engine), left_out, count)
    except NoRangesError:
        advance(-shown)
        raise


def _publish(
    source: Source, blocks: Iterable[StoredBlock], left_out: Counter[str], advance: Callable[[int], None]
) -> Result:
    """Finish a source's result, once its blocks have all come. By then `left_out` has what the reader skipped."""
    parts: list[Part] = []
    content = hashlib.sha256()
    for block in blocks:
        parts.append(block.part)
        content.update(block.content)
        advance(block.part.file.rows)
    return source.slot.publish(parts=parts, info=corpus_facts(source, left_out), content=content.hexdigest()[:20])


def corpus_facts(source: Source, left_out: Counter[str]) -> CorpusFacts:
    """Gather what is stored of how a source was read. `left_out` has what the reader skipped."""
    assert source.file
    return CorpusFacts(
        source=source.name,
        word_columns=source.word_columns,
        left_out={reason: count for reason, count in left_out.items() if count > 0},
        guessed_column=source.file.guessed_column,
        notes=list(source.file.notes),
    )


def length(result: Result) -> int:
    """Count the sentences of a source that has been read."""
    return result.parts[-1].stop if result.parts else 0


def reading_notes(results: Sequence[Result]) -> list[str]:
    """Word what the user should know of how the sources were read: what was skipped, guessed or empty."""
    left_out: Counter[str] = Counter()
    readings = [CORPUS.facts(result) for result in results]
    for reading in readings:
        left_out += Counter(reading.left_out)
    notes = [NOTES[reason].format(count) for reason, count in left_out.items()]
    notes += dict.fromkeys(note for reading in readings for note in reading.notes)
    guessed = sorted({reading.guessed_column for reading in readings if reading.guessed_column})
    if guessed:
        notes.append(f"The text was taken from the column {', '.join(guessed)}. --text-column names another.")
    empty = sum(not result.parts for result in results)
    if 0 < empty < len(results):
        notes.append(f"{empty:,} of the {len(results):,} corpus files hold no sentence.")
    return notes
