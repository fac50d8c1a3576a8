"""Sense-tagged XML: SemCor as NLTK has it, and the form of Raganato et al. with its key file.

A name or phrase becomes its single words. Column `sense` marks them as B-KEY, I-KEY, ..., with WordNet's sense key;
several keys are joined by semicolons.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any
from xml.parsers import expat

import fsspec

from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError

_SENTENCES, _WORDS = ("s", "sentence"), ("wf", "punc", "instance")
_PROLOGUE = re.compile(r"<\?xml[^>]*\?>|<!DOCTYPE[^>\[]*>")


def key_file(url: str) -> str:
    """Where the keys of NAME.data.xml would be."""
    return re.sub(r"(?i)(\.data)?\.xml(\.\w+)?$", ".gold.key.txt", url)


def is_companion(name: str) -> bool:
    """A file that lies beside such XML, and is no corpus."""
    return bool(re.search(r"(?i)(\.key\.\w+|/(README|LICEN[CS]E|INSTALL)(\.\w+)?|\.(xsd|dtd))$", f"/{name}"))


def read_xml(lines: Iterable[tuple[int, str]], source: str) -> Iterator[dict[str, Any]]:
    reader = _Reader(source)
    # An outer element lets several documents follow one another, as in OMSTI, and leaves no place to define entities.
    texts = (_PROLOGUE.sub("", line) + "\n" for _, line in lines)
    try:
        for text in chain(["<file>"], texts, ["</file>"]):
            reader.parser.Parse(text, text == "</file>")
            yield from reader.finished
            reader.finished.clear()
    except expat.ExpatError as error:
        raise InputError(
            f"{source}, line {error.lineno} is not well-formed XML ({expat.ErrorString(error.code)}). "
            "For SemCor, give NLTK's copy: the original is SGML."
        ) from None
    if not reader.any_words:
        raise InputError(f"{source} is neither SemCor nor Raganato XML. Give text with a sentence a line.")


def read_archive(url: str, encoding: str) -> Iterator[dict[str, Any]]:
    """NLTK's semcor.zip, as it is downloaded."""
    try:
        members = fsspec.open_files(f"zip://**/*.xml::{url}")
    except Exception as error:  # zipfile and each file system raise their own kinds
        raise InputError(f"Can't read {url}: {error}. Check that the file is whole.") from None
    for name in sorted(member.path for member in members):
        yield from read_xml(read_lines(f"zip://{name}::{url}", encoding), f"{url}: {name}")


class _Reader:
    def __init__(self, source: str) -> None:
        self._source, self.any_words = source, False
        self.finished: list[dict[str, Any]] = []
        self._sentence: dict[str, Any] | None = None
        self._text: list[str] = []
        self._sense: str | None = None
        self._keys: dict[str, str] | None = None
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end
        self.parser.CharacterDataHandler = self._text.append

    def _start(self, name: str, given: dict[str, str]) -> None:
        self._text.clear()
        if name in _SENTENCES:
            self._sentence = {"line": self.parser.CurrentLineNumber, "words": [], "sense": []}
        elif name == "instance":
            self._sense = self._key_of(given.get("id", ""))
        else:
            senses = given["lexsn"].split(";") if {"lemma", "lexsn"} <= given.keys() else []
            self._sense = ";".join(f"{given['lemma']}%{sense}" for sense in senses) or None

    def _end(self, name: str) -> None:
        if self._sentence is not None and name in _WORDS:
            text = "".join(self._text)
            words = text.replace("_", " ").split() or text.split()
            self._sentence["words"] += words
            self._sentence["sense"] += [self._sense and f"{'I' if i else 'B'}-{self._sense}" for i in range(len(words))]
        elif self._sentence is not None and name in _SENTENCES:
            if self._sentence["words"]:
                self.finished.append(self._sentence | {"text": " ".join(self._sentence["words"])})
                self.any_words = True
            self._sentence = None

    def _key_of(self, instance: str) -> str:
        path = key_file(self._source)
        if self._keys is None:
            rows = (line.split() for _, line in read_lines(path))
            self._keys = {row[0]: ";".join(row[1:]) for row in rows if row}
        if not self._keys.get(instance):
            raise InputError(
                f"{path} has no key for {instance!r:.60} at {self._source}, line {self.parser.CurrentLineNumber}. "
                "Check that the two files belong together."
            )
        return self._keys[instance]
