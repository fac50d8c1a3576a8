"""Stage `corpus`: each corpus file is read once, into Parquet blocks."""

import glob
import hashlib
import json
import os
import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from lc_ray.corpus.readers import WORDS, columns_of, format_of, read_file, read_list
from lc_ray.corpus.senses import is_companion, key_file
from lc_ray.errors import InputError
from lc_ray.pipeline.context import Context
from lc_ray.store.folder import Folder, locate
from lc_ray.store.records import Part, Result, Slot

VERSION = 1
Location = str | os.PathLike[str]
Corpus = Location | Iterable[Location] | Iterable[Sequence[str]]
_STAMPS = ("size", "mtime", "ETag", "etag", "LastModified", "updated", "created")


class Files(list[str]):
    """Strings that are known to name files. In a plain list they could be sentences."""


@dataclass(frozen=True)
class Source:
    name: str
    slot: Slot
    word_columns: list[str]
    read: Callable[[], Iterable[pa.Table]] | None  # None where the run's own copy is all there is
    location: str | None = None  # a file's absolute URL


def find_sources(context: Context, corpus: Corpus | None) -> list[Source]:
    """What the corpus consists of, checked without reading it. No corpus means the one the run holds."""
    if corpus is None:
        return _held(context)
    return named_sources(context.folder, corpus, context.settings.encoding)


def named_sources(folder: Folder, corpus: Corpus, encoding: str) -> list[Source]:
    items: list[Any] = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    if not items:
        raise InputError("The corpus is an empty list. Give files, or sentences.")
    if not isinstance(corpus, str | Files) and not all(map(_names_a_file, items)):
        if any(map(_plainly_a_file, items)):
            raise InputError("The corpus mixes files and sentences. Give one kind or the other.")
        content = hashlib.sha256(json.dumps(items, default=repr).encode()).hexdigest()
        slot = Slot.keyed(folder, "corpus", VERSION, sentences=content)
        return [Source("<list>", slot, [], partial(read_list, items, "<list>"))]
    sources: dict[str, Source] = {}
    for url in (url for item in items for url in _files(os.fspath(item))):
        source = _file_source(folder, url, encoding)
        if sources.setdefault(source.slot.path, source) is not source:
            raise InputError(f"The corpus names {url} twice. Name each file once.")
    return list(sources.values())


def ingest(context: Context, sources: list[Source]) -> list[Result]:
    def make(todo: dict[int, Slot]) -> list[Result]:
        with context.reporter.task("Reading", None, "sentences") as advance:
            return [read_source(sources[number], advance) for number in todo]

    results = list(context.results("corpus", dict(enumerate(s.slot for s in sources)), make).values())
    if empty := sum(not result.parts for result in results):
        if empty == len(results):
            names = ", ".join(source.name for source in sources[:3])
            raise InputError(f"The corpus ({names}) is empty. Give text with a sentence a line, or CoNLL-U.")
        context.note(f"{empty} of the {len(results)} corpus files hold no sentence.")
    return results


def read_source(source: Source, advance: Callable[[int], None] = lambda _: None) -> Result:
    if source.read is None:
        raise InputError("The run's copy of its corpus is incomplete. Name the corpus again.")
    parts: list[Part] = []
    content = hashlib.sha256()
    for block in source.read():
        start = parts[-1].stop if parts else 0
        parts.append(source.slot.add_part(start, start + block.num_rows, block))
        # Where a sentence stood is left out, so a moved or re-saved file gives the same digest.
        content.update(json.dumps(block.drop_columns(["source", "line"]).to_pydict()).encode())
        advance(block.num_rows)
    info = {"source": source.name, "word_columns": source.word_columns}
    return source.slot.publish(parts=parts, info=info, content=content.hexdigest()[:20])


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
    return len(item.split()) == 1 and item.lower().endswith((".txt", ".conllu", ".conll", ".xml", ".gz"))


def _files(url: str) -> list[str]:
    """A file, the files in a folder, or those that match a pattern."""
    fs, path = locate(url)
    if fs.isfile(path):
        return [url]
    if fs.isdir(path):
        found = [name for name in fs.find(path) if "/." not in name.removeprefix(path)]
    else:
        found = [name for name in fs.glob(path) if fs.isfile(name)] if glob.has_magic(path) else []
    if any(".xml" in posixpath.basename(name).lower() for name in found):
        found = [name for name in found if not is_companion(name)]
    if not found:
        state = "holds no regular file" if fs.exists(path) else "doesn't exist"
        raise InputError(f"The corpus {url} {state}. Check the path.")
    return sorted(fs.unstrip_protocol(name) if "://" in url else posixpath.relpath(name) for name in found)


def _file_source(folder: Folder, url: str, encoding: str) -> Source:
    fs, path = locate(url)
    # This key only says "this file has been read": later stages are keyed by the digest of what it held.
    stamp = {name: str(value) for name, value in fs.info(path).items() if name in _STAMPS}
    if format_of(url) == "xml" and fs.isfile(keys := key_file(path)):
        stamp["keys"] = str([value for name, value in fs.info(keys).items() if name in _STAMPS])
    slot = Slot.keyed(folder, "corpus", VERSION, file=fs.unstrip_protocol(path), encoding=encoding, **stamp)
    columns = [name for name, kind in columns_of(url, encoding).items() if kind == WORDS and name != "words"]
    return Source(url, slot, columns, partial(read_file, url, encoding), fs.unstrip_protocol(path))
