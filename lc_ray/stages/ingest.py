"""Stage `corpus`: each corpus file is read once, into Parquet blocks."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from lc_ray.corpus.files import files_at, stamp, without_companions
from lc_ray.corpus.readers import NOTES, WORDS, CorpusFile, Reading, file_suffixes, open_file, open_list
from lc_ray.engine.base import Engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.records import Part, Result, Slot
from lc_ray.settings import ReadSettings
from lc_ray.stages.context import Context
from lc_ray.store.folder import Folder
from lc_ray.urls import in_bucket, locate, redacted

VERSION = 1
Location = str | os.PathLike[str]
Corpus = Location | Iterable[Location] | Iterable[Sequence[str]]


class Files(list[str]):
    """Strings that are known to name files. In a plain list they could be sentences."""


@dataclass(frozen=True)
class Source:
    name: str
    slot: Slot
    word_columns: list[str]
    file: CorpusFile | None  # None where the run's own copy is all there is
    location: str | None = None  # a file's absolute URL


def find_sources(context: Context, corpus: Corpus | None) -> list[Source]:
    """What the corpus consists of, checked without reading it. No corpus means the one the run holds."""
    settings = context.settings
    if corpus is not None:
        return named_sources(context.folder, corpus, settings, settings.language)
    held = _held(context)
    for name in context.given & {"text_column", "split_sentences"}:
        if getattr(settings, name) != context.previous.settings.get(name, ReadSettings.model_fields[name].default):
            raise InputError(f"--{name.replace('_', '-')} changes how the corpus is read. Name the corpus again.")
    return held


def named_sources(folder: Folder, corpus: Corpus, settings: ReadSettings, language: str) -> list[Source]:
    reading = Reading(settings.text_column, settings.split_sentences, settings.skip_long_lines, language)
    items: list[Any] = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    if not items:
        raise InputError("The corpus is an empty list. Give files, or sentences.")
    if not isinstance(corpus, str | Files) and not all(map(_names_a_file, items)):
        if any(map(_plainly_a_file, items)):
            raise InputError("The corpus mixes files and sentences. Give one kind or the other.")
        content = hashlib.sha256(json.dumps(items, default=repr).encode()).hexdigest()
        slot = Slot.keyed(folder, "corpus", VERSION, sentences=content, **reading.key)
        return [Source("<list>", slot, [], open_list(items, "<list>", reading))]
    sources: dict[str, Source] = {}
    for url in without_companions([url for item in items for url in files_at(os.fspath(item))]):
        source = _file_source(folder, open_file(url, settings.encoding, reading), settings.encoding)
        if sources.setdefault(source.slot.path, source) is not source:
            raise InputError(f"The corpus names {url} twice. Name each file once.")
    by_word = {column for source in sources.values() for column in source.word_columns}
    for file in filter(None, (source.file for source in sources.values())):
        if clash := [name for name, kind in file.columns.items() if kind != WORDS and name in by_word - {"words"}]:
            raise InputError(
                f"{clash[0]} has one value a sentence in {file.name}, and one a word elsewhere. Rename one."
            )
    return list(sources.values())


def ingest(context: Context, sources: list[Source]) -> list[Result]:
    def make(todo: dict[int, Slot]) -> list[Result]:
        return read_sources([sources[number] for number in todo], context.engine, context.reporter)

    results = list(context.results("corpus", dict(enumerate(s.slot for s in sources)), make).values())
    for note in reading_notes(results):
        context.note(note)
    if not any(result.parts for result in results):
        names = ", ".join(source.name for source in sources[:3])
        raise InputError(f"The corpus ({names}) is empty. Give text with a sentence a line, or CoNLL-U.")
    return results


def read_sources(sources: list[Source], engine: Engine, reporter: Reporter) -> list[Result]:
    """Files in an object store are read side by side. Those on a disk may be on this machine alone."""
    remote = [source for source in sources if in_bucket(source.location or "")]
    results: dict[str, Result] = {}
    with reporter.task("Reading", None, "sentences") as advance:
        for result in engine.map(read_source, remote) if len(remote) > 1 else ():
            results[result.path] = result
            advance(length(result))
        return [results.get(source.slot.path) or read_source(source, advance) for source in sources]


def read_source(source: Source, advance: Callable[[int], None] = lambda _: None) -> Result:
    if source.file is None:
        raise InputError("The run's copy of its corpus is incomplete. Name the corpus again.")
    parts: list[Part] = []
    content, tally = hashlib.sha256(), Counter[str]()
    for block in source.file.blocks(tally):
        start = parts[-1].stop if parts else 0
        parts.append(source.slot.add_part(start, start + block.num_rows, block))
        # Where a sentence stood is left out, so a moved or re-saved file gives the same digest.
        content.update(json.dumps(block.drop_columns(["source", "line"]).to_pydict()).encode())
        advance(block.num_rows)
    info = {"source": source.name, "word_columns": source.word_columns, "left_out": dict(+tally)}
    return source.slot.publish(
        parts=parts, info=info | {"guessed_column": source.file.guessed_column}, content=content.hexdigest()[:20]
    )


def length(result: Result) -> int:
    return result.parts[-1].stop if result.parts else 0


def reading_notes(results: Sequence[Result]) -> list[str]:
    tally = sum((Counter(result.info.get("left_out", {})) for result in results), Counter[str]())
    notes = [NOTES[name].format(count) for name, count in tally.items()]
    if guessed := sorted({column for result in results if (column := result.info.get("guessed_column"))}):
        notes.append(f"The text was taken from the column {', '.join(guessed)}. --text-column names another.")
    if 0 < (empty := sum(not result.parts for result in results)) < len(results):
        notes.append(f"{empty:,} of the {len(results):,} corpus files hold no sentence.")
    return notes


def _held(context: Context) -> list[Source]:
    slots = [Slot(context.folder, context.previous.results[f"corpus/{n}"]) for n in context.previous.under("corpus")]
    records = [record for slot in slots if (record := slot.record())]
    if not slots or len(records) < len(slots):
        raise InputError(f"{context.folder.url} holds no corpus yet. Name one before -o.")
    return [
        Source(record.info["source"], slot, record.info["word_columns"], None)
        for slot, record in zip(slots, records, strict=True)
    ]


def _names_a_file(item: Any) -> bool:
    """A string in a list is a sentence unless it exists as a file, or is plainly meant as a file's name."""
    # Unlike Path, os.path takes a string that is too long for a name.
    return _plainly_a_file(item) or (isinstance(item, str) and os.path.isfile(item))  # noqa: PTH113


def _plainly_a_file(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    return len(item.split()) == 1 and item.lower().endswith(file_suffixes())


def _file_source(folder: Folder, file: CorpusFile, encoding: str) -> Source:
    fs, path = locate(file.name)
    location = redacted(fs.unstrip_protocol(path))
    # This key only says "this file has been read": later stages are keyed by the digest of what it held.
    inputs: dict[str, Any] = {"file": location, "encoding": encoding, "keys": file.companion and stamp(file.companion)}
    inputs |= stamp(file.name) | file.reading.key
    slot = Slot.keyed(folder, "corpus", VERSION, **inputs)
    # A run that read x.word before its x.label was read with it keeps that reading, and so all its results.
    alone = Slot.keyed(folder, "corpus", VERSION, **inputs | {"keys": None})
    if file.companion and (earlier := alone.finished()) and "left_out" not in earlier.info:
        return Source(redacted(file.name), alone, [], None, location)
    columns = [name for name, kind in file.columns.items() if kind == WORDS and name != "words"]
    return Source(redacted(file.name), slot, columns, file, location)
