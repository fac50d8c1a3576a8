"""Deciding which files a build reads, and opening each just before its turn."""

from dataclasses import replace

import pyarrow as pa

from lc_ray.bcn.building.arrival import Opened
from lc_ray.bcn.building.fingerprints import OPENING, fingerprint
from lc_ray.bcn.building.ledger import Bcn, ColumnKind, CorpusFile, open_bcn
from lc_ray.bcn.building.shard_text import kept_columns
from lc_ray.bcn.settings import BuildSettings
from lc_ray.corpus.files import stamp
from lc_ray.corpus.readers import Sentence
from lc_ray.corpus.sample import text_hashes
from lc_ray.errors import InputError
from lc_ray.run.records import Result, Slot, digest
from lc_ray.settings import ReadSettings
from lc_ray.stages.sources import Files, Source, Unopened, location_of_file
from lc_ray.urls import locate, reaching, redacted

# A column counts as short if none of the file's first rows has more characters in it.
_SHORT_VALUE = 1000


class Opener:
    """Opens the files of a build. It knows the ledger as the build found it, so several threads may use it.

    Attributes:
        pretokenized: Whether new files are split at spaces.
        pretokenized_was_given: Whether this command said so, as opposed to inheriting it.
    """

    def __init__(self, bcn: Bcn, files: list[CorpusFile], settings: BuildSettings, was_given: bool) -> None:
        self.pretokenized = bcn.spec.reading.pretokenized if settings.pretokenized is None else settings.pretokenized
        self.pretokenized_was_given = was_given
        self._bcn = bcn
        self._files = list(files)
        self._flags = settings.model_dump(include=set(ReadSettings.model_fields))
        self._whole_by_stamp = {file.stamp: file for file in files if file.stamp and file.cursor is None}
        self._by_copy = {file.corpus: number for number, file in enumerate(files)}

    def open(self, file: Unopened) -> Opened | Result:
        """Open a file to be read. For one that the BCN has to its end, return the start of the copy instead.

        Raises:
            InputError: The file doesn't look like text, or is to be split otherwise than before.
        """
        facts = stamp(file.name) if file.location else {}
        seen_as = digest(file.location, facts, self._flags) if file.location else None
        known = self._whole_by_stamp.get(seen_as or "")
        copy = known and self._copy_of(file, known)
        if copy:
            return replace(copy, parts=copy.parts[:1])

        source = file.open()
        number = self._by_copy.get(source.slot.path)
        known = None if number is None else self._files[number]
        copy = known and self._copy_of(file, known)
        if known and copy and known.cursor is None:
            return replace(copy, parts=copy.parts[:1])
        assert source.file
        first = source.file.check_is_prose()
        texts = pa.chunked_array([[sentence["text"] for sentence in first[:OPENING]]], pa.string())
        opening = fingerprint(text_hashes(texts, 0))
        size = int(facts["size"]) if facts.get("size", "").isdigit() else 0
        if known and copy:
            return Opened(source, known, number, copy.parts, opening, size)
        return Opened(source, self._new_entry(source, seen_as, first), None, (), opening, size)

    def _copy_of(self, file: Unopened, known: CorpusFile) -> Result | None:
        if self.pretokenized_was_given:
            check_same_splitting(self._bcn, file.name, known, self.pretokenized)
        return Slot(self._bcn.folder, known.corpus).finished()

    def _new_entry(self, source: Source, seen_as: str | None, first: list[Sentence]) -> CorpusFile:
        assert source.file
        columns: dict[str, ColumnKind] = {}
        for name in kept_columns(list(source.file.columns)):
            is_long = any(len(sentence.get(name) or "") > _SHORT_VALUE for sentence in first)
            columns[name] = "words" if name in source.word_columns else "long" if is_long else "short"
        locations = (source.location,) if source.location else ()
        return CorpusFile(source.name, locations, source.slot.path, 0, self.pretokenized, seen_as, columns=columns)


def check_same_splitting(bcn: Bcn, name: str, known: CorpusFile, pretokenized: bool) -> None:
    """Refuse to split a file into words in another way than when it was taken in."""
    if pretokenized != known.pretokenized:
        how = "at spaces" if known.pretokenized else "with Moses"
        raise InputError(
            f"{bcn.folder.url} has {redacted(name)} split {how}, "
            "and can't split it anew. With this flag name only the new files, or give -o a new folder."
        )


def files_left(bcn: Bcn) -> list[str]:
    """Name the files that an earlier build didn't read to their end, in a way that holds from this directory.

    Raises:
        InputError: That corpus was given in Python, or its URL held a secret, which was not stored.
    """
    names = []
    for name, location in bcn.pins.unread:
        if location is None or "***" in location:
            raise InputError(f"{bcn.folder.url} has not read {name} to its end. Name that corpus again.")
        names.append(name if location_of_file(name) == location else location)
    return names


def files_to_copy_again(path: str) -> Files:
    """List where a BCN's corpus files still are, of those whose copy it has lost."""
    bcn = open_bcn(path)
    found = Files()
    for file in bcn.files:
        if Slot(bcn.folder, file.corpus).finished() is None:
            # The name that it was given by comes first, since the sentences have that as their `source`.
            found += [name for name in (file.source, *file.locations) if _leads_to(name, file)][:1]
    return found


def _leads_to(name: str, file: CorpusFile) -> bool:
    """Tell whether a path or URL names a file that exists, at a place where the BCN has seen `file`."""
    file_system, path = locate(name)
    with reaching(name):
        return location_of_file(name) in file.locations and file_system.exists(path)
