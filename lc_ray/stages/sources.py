"""Finding what a corpus consists of, and where each part is stored once it is read. Nothing is read here."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, TypeGuard

from lc_ray.corpus.files import data_files_at, stamp, without_companions
from lc_ray.corpus.formats import all_formats, file_suffixes, format_of, open_file
from lc_ray.corpus.in_memory import open_in_memory, tables_in
from lc_ray.corpus.readers import WORDS, CorpusFile, FileReading, open_list
from lc_ray.corpus.words import UNICODE
from lc_ray.encode.reading import Reading
from lc_ray.errors import InputError
from lc_ray.run.catalogue import CORPUS
from lc_ray.run.context import Context
from lc_ray.run.records import Slot
from lc_ray.settings import ReadSettings, flag
from lc_ray.settings.options import Location
from lc_ray.store.folder import Folder
from lc_ray.urls import locate, redacted

# Some sound readings of a file are stored under the first version's key. See `upgrading.version_of_result`.
_FIRST_CORPUS = replace(CORPUS, version=1)
# This may also be a table, such as a DataFrame; see `corpus/in_memory.py`.
Corpus = Location | Iterable[Any]


class Files(list[str]):
    """Strings that are known to name files. In a plain list they could be sentences."""


@dataclass(frozen=True)
class Source:
    """One file of a corpus, or a list of sentences."""

    name: str
    slot: Slot
    word_columns: list[str]  # the columns that have a value for each word
    file: CorpusFile | None  # None where the run's own copy is all there is
    location: str | None = None  # a file's absolute URL


class Unopened(NamedTuple):
    """A source that is only named so far. Opening it reads its first lines."""

    name: str
    location: str | None
    open: Callable[[], Source]

    @classmethod
    def of(cls, source: Source) -> "Unopened":
        """Stand for a source that is open already."""
        return cls(source.name, source.location, lambda: source)


def is_named(corpus: Corpus | None) -> TypeGuard[Corpus]:
    """Tell whether a corpus was given. None and an empty list stand for none, and a DataFrame has no truth value."""
    return bool(tables_in(corpus) or corpus)


def find_sources(
    context: Context, corpus: Corpus | None, as_written: bool = False, prefers_messages: bool = False
) -> list[Source]:
    """Open the sources of a pass's corpus. None stands for the corpus that the folder already holds.

    With `as_written`, a table's text is also stored with its line breaks. With `prefers_messages`, a table's
    conversations are read even if it has other text.
    """
    settings = context.shared
    if corpus is not None:
        return open_all(listed_for(context, corpus, as_written, prefers_messages))
    sources = _stored_sources(context)
    for name in context.given & {"text_column", "split_sentences", "read_as", "quoting", "max_words"}:
        before = context.settings.completed(context.previous.settings)[name]
        if getattr(context.settings, name) != before:
            raise InputError(f"{flag(name)} changes how the corpus is read. Name the corpus again.")
    were_split_by = context.previous.resolved.reading.word_splitter
    if settings.split_sentences and (settings.word_splitter == UNICODE) != (were_split_by == UNICODE):
        raise InputError("--word-splitter changes where the sentences end. Name the corpus again.")
    has_tables = any(is_table(source) for source in sources)
    if as_written and has_tables and not context.previous.resolved.reading.as_written:
        raise InputError("The model is to read a table's text with its line breaks. Name the corpus again.")
    return sources


def listed_for(context: Context, corpus: Corpus, as_written: bool, prefers_messages: bool) -> list[Unopened]:
    """Do as `find_sources` does for a corpus that is named, but open nothing."""
    settings = context.shared
    reading = Reading(language=settings.language, word_splitter=settings.word_splitter, as_written=as_written)
    how = replace(file_reading(settings, reading), prefers_messages=prefers_messages)
    return listed_sources(context.folder, corpus, settings, how)


def may_have_spacing(sources: list[Source]) -> bool:
    """Tell whether some sources are tables or lists, which are stored otherwise for a model that reads text whole."""
    return sources[0].name == "<list>" or any(map(is_table, sources))


def is_table(source: Source) -> bool:
    """Tell whether a source is a table, in a file or in Python."""
    if source.name.startswith("<"):
        return source.name != "<list>"
    return all_formats()[source.file.file_format if source.file else format_of(source.name)].is_table


def file_reading(settings: ReadSettings, reading: Reading) -> FileReading:
    """Say how files are read under some settings, for a model that reads text in this way."""
    return FileReading(
        text_column=settings.text_column,
        split_sentences=settings.split_sentences,
        skip_long_lines=settings.skip_long_lines,
        language=reading.language,
        splitter=reading.word_splitter,
        read_as=settings.read_as,
        quoting=settings.quoting,
        as_written=reading.as_written,
        prefers_messages=reading.chat_template is not None,
    )


def named_sources(folder: Folder, corpus: Corpus, settings: ReadSettings, reading: Reading) -> list[Source]:
    """Open the sources of a corpus that is given as files or as sentences, with their slots in `folder`."""
    return open_all(listed_sources(folder, corpus, settings, file_reading(settings, reading)))


def listed_sources(folder: Folder, corpus: Corpus, settings: ReadSettings, reading: FileReading) -> list[Unopened]:
    """List the sources of a corpus, without opening any."""
    tables = tables_in(corpus)
    if tables:
        open_table = partial(_table_source, folder, settings, reading)
        return [Unopened(name, None, cache(partial(open_table, table, name))) for name, table in tables.items()]
    items: list[Any] = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    if not items:
        raise InputError("The corpus is an empty list. Give files, or sentences.")
    are_files = isinstance(corpus, str | Files) or all(map(_names_a_file, items))
    if not are_files:
        return [Unopened("<list>", None, cache(partial(_list_source, folder, items, settings, reading)))]
    listings = [data_files_at(os.fspath(item)) for item in items]
    urls = [url for files, _ in listings for url in files]
    notes = tuple(note for _, of_item in listings for note in of_item)
    by_location: dict[str, Unopened] = {}
    for url in without_companions(urls):
        location = location_of_file(url)
        if location in by_location:
            raise InputError(f"The corpus names {url} twice. Name each file once.")
        # The first file carries what there is to say of them all.
        opening = partial(_file_source, folder, url, settings, reading, () if by_location else notes)
        by_location[location] = Unopened(url, location, opening)
    return list(by_location.values())


def open_all(files: list[Unopened]) -> list[Source]:
    """Open sources that are to be read together."""
    sources = [file.open() for file in files]
    check_columns_agree(sources)
    return sources


def location_of_file(url: str) -> str:
    """Give a file's absolute URL, without any secret."""
    file_system, path = locate(url)
    return redacted(file_system.unstrip_protocol(path))


def check_columns_agree(sources: list[Source]) -> None:
    """Refuse a column that has a value for each word in one file, and for each sentence in another."""
    word_columns = {column for source in sources for column in source.word_columns}
    for source in sources:
        if source.file is None:
            continue
        for name, kind in source.file.columns.items():
            if kind != WORDS and name in word_columns:
                raise InputError(
                    f"{name} has one value a sentence in {source.file.name}, and one a word elsewhere. Rename one."
                )


def _stored_sources(context: Context) -> list[Source]:
    """List the sources that the previous pass read."""
    no_corpus = InputError(f"{context.folder.url} holds no corpus yet. Name one before -o.")
    sources = []
    for number in context.previous.under("corpus"):
        slot = Slot(context.folder, context.previous.results[f"corpus/{number}"])
        result = slot.record()
        if result is None:
            raise no_corpus
        sources.append(Source(CORPUS.facts(result).source, slot, CORPUS.facts(result).word_columns, None))
    if not sources:
        raise no_corpus
    return sources


def _names_a_file(item: Any) -> bool:
    """Tell a file's name from a sentence. A string is a sentence unless it exists, or is plainly meant as a file."""
    # Unlike Path, os.path takes a string that is too long for a name.
    return _plainly_a_file(item) or (isinstance(item, str) and os.path.isfile(item))  # noqa: PTH113


def _plainly_a_file(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    return len(item.split()) == 1 and item.lower().endswith(file_suffixes())


def _list_source(folder: Folder, sentences: list[Any], settings: ReadSettings, reading: FileReading) -> Source:
    if any(map(_plainly_a_file, sentences)):
        raise InputError("The corpus mixes files and sentences. Give one kind or the other.")
    content = hashlib.sha256(json.dumps(sentences, default=repr).encode()).hexdigest()
    # Python's strings have no encoding.
    file = open_list(sentences, "<list>", reading)
    slot = _slot_of(folder, settings, {"sentences": content, "encoding": None, **reading.key, **file.key})
    return Source("<list>", slot, [], file)


def _table_source(folder: Folder, settings: ReadSettings, reading: FileReading, table: Any, name: str) -> Source:
    file, content = open_in_memory(table, name, reading)
    slot = _slot_of(folder, settings, {"table": [name, content], "encoding": None, **reading.key, **file.key})
    return Source(name, slot, _word_columns(file), replace(file, file_format="arrow"))


def _word_columns(file: CorpusFile) -> list[str]:
    return [name for name, kind in file.columns.items() if kind == WORDS and name != "words"]


def _file_source(
    folder: Folder, url: str, settings: ReadSettings, reading: FileReading, notes: tuple[str, ...]
) -> Source:
    file = open_file(url, settings.encoding, reading)
    file = replace(file, notes=(*notes, *file.notes))
    location = location_of_file(url)
    # This key only says "this file has been read". Later stages are keyed by the digest of what the file held.
    inputs: dict[str, Any] = {"file": location, **stamp(file.name), **file.reading.key, **file.key}
    slot = _slot_of(folder, settings, inputs | {"keys": stamp(file.companion) if file.companion else None})
    return Source(redacted(file.name), slot, _word_columns(file), file, location)


def _slot_of(folder: Folder, settings: ReadSettings, inputs: dict[str, Any]) -> Slot:
    """Find where a source is stored once it is read. A large corpus that was read soundly isn't read again."""
    first_slot = _FIRST_CORPUS.slot(folder, settings, **inputs)
    earlier = first_slot.record()
    if earlier and earlier.version == CORPUS.version:
        return replace(first_slot, version=CORPUS.version)
    return CORPUS.slot(folder, settings, **inputs)
