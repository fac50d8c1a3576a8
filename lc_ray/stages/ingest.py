"""Stage `corpus`: each corpus file is read once, into Parquet blocks."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence

from lc_ray.corpus.readers import NOTES
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.records import Part, Result, Slot
from lc_ray.stages.sources import CORPUS, Source
from lc_ray.urls import in_bucket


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

    The workers read files in an object store side by side. Files on a disk are read here, since they may be on this
    machine alone.
    """
    remote = [source for source in sources if in_bucket(source.location or "")]
    read_by_workers: dict[str, Result] = {}
    with reporter.task("Reading", None, "sentences") as advance:
        if len(remote) > 1:
            for result in engine.map(read_source, remote):
                read_by_workers[result.path] = result
                advance(length(result))
        return [read_by_workers.get(source.slot.path) or read_source(source, advance) for source in sources]


def read_source(source: Source, advance: Callable[[int], None] = lambda _: None) -> Result:
    """Read one source into its slot. `advance` is told how many sentences each block has."""
    if source.file is None:
        raise InputError("The run's copy of its corpus is incomplete. Name the corpus again.")
    parts: list[Part] = []
    content = hashlib.sha256()
    left_out: Counter[str] = Counter()
    for block in source.file.blocks(left_out):
        start = parts[-1].stop if parts else 0
        parts.append(source.slot.add_part(start, start + block.num_rows, block))
        # Where a sentence stood is left out, so a moved or re-saved file gives the same digest.
        content.update(json.dumps(block.drop_columns(["source", "line"]).to_pydict()).encode())
        advance(block.num_rows)
    info = {
        "source": source.name,
        "word_columns": source.word_columns,
        "left_out": {reason: count for reason, count in left_out.items() if count > 0},
        "guessed_column": source.file.guessed_column,
    }
    if source.file.notes:
        info["notes"] = list(source.file.notes)
    return source.slot.publish(parts=parts, info=info, content=content.hexdigest()[:20])


def length(result: Result) -> int:
    """Count the sentences of a source that has been read."""
    return result.parts[-1].stop if result.parts else 0


def reading_notes(results: Sequence[Result]) -> list[str]:
    """Word what the user should know of how the sources were read: what was skipped, guessed or empty."""
    left_out: Counter[str] = Counter()
    for result in results:
        left_out += Counter(result.info.get("left_out", {}))
    notes = [NOTES[reason].format(count) for reason, count in left_out.items()]
    notes += dict.fromkeys(note for result in results for note in result.info.get("notes", []))
    guessed = sorted({result.info["guessed_column"] for result in results if result.info.get("guessed_column")})
    if guessed:
        notes.append(f"The text was taken from the column {', '.join(guessed)}. --text-column names another.")
    empty = sum(not result.parts for result in results)
    if 0 < empty < len(results):
        notes.append(f"{empty:,} of the {len(results):,} corpus files hold no sentence.")
    return notes
