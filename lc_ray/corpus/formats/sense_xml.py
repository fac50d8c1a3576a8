"""Sense-tagged XML: SemCor as NLTK has it, and the form of Raganato et al. with its key file.

A name or phrase becomes its single words. Column `sense` marks them as B-KEY, I-KEY, ..., with WordNet's sense key;
several keys are joined by semicolons.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from xml.parsers import expat

import fsspec

from lc_ray.corpus.files import existing
from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, FileReading, Sentence
from lc_ray.corpus.text import read_lines
from lc_ray.corpus.words import WORDS
from lc_ray.errors import InputError

_SENTENCE_ELEMENTS = ("s", "sentence")
_WORD_ELEMENTS = ("wf", "punc", "instance")
_PROLOGUE = re.compile(r"<\?xml[^>]*\?>|<!DOCTYPE[^>\[]*>")


def open_xml(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a file of sense-tagged XML, together with its key file if there is one."""
    keys = existing(key_file(url))
    return CorpusFile(url, reading, lambda _: read_xml(read_lines(url, encoding), url), {"sense": WORDS}, keys)


def open_archive(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open NLTK's semcor.zip, as it is downloaded."""
    return CorpusFile(url, reading, lambda _: read_archive(url, encoding), {"sense": WORDS})


XML = Format("xml", "Words with their WordNet senses, as SemCor or Raganato XML", open_xml, suffixes=(".xml",))
SEMCOR = Format("semcor", "NLTK's archive of SemCor", open_archive, archives=("semcor.zip",))


def key_file(url: str) -> str:
    """Name the file that would hold the sense keys of NAME.data.xml."""
    return re.sub(r"(?i)(\.data)?\.xml(\.\w+)?$", ".gold.key.txt", url)


def read_xml(lines: Iterable[tuple[int, str]], source: str) -> Iterator[Sentence]:
    """Parse numbered lines of XML, and yield each sentence as soon as it is complete."""
    collector = _SentenceCollector(source)
    # An outer element lets several documents follow one another, as in OMSTI, and leaves no place to define entities.
    texts = (_PROLOGUE.sub("", line) + "\n" for _, line in lines)
    try:
        for text in chain(["<file>"], texts, ["</file>"]):
            collector.parser.Parse(text, text == "</file>")
            yield from collector.finished
            collector.finished.clear()
    except expat.ExpatError as error:
        raise InputError(
            f"{source}, line {error.lineno} is not well-formed XML ({expat.ErrorString(error.code)}). "
            "For SemCor, give NLTK's copy: the original is SGML."
        ) from None
    if not collector.any_words:
        raise InputError(f"{source} is neither SemCor nor Raganato XML. Give text with a sentence a line.")


def read_archive(url: str, encoding: str) -> Iterator[Sentence]:
    """Yield the sentences of every XML file in a zip archive, in order of the files' names."""
    try:
        members = fsspec.open_files(f"zip://**/*.xml::{url}")
    except Exception as error:  # zipfile and each file system raise different classes.
        raise InputError(f"Can't read {url}: {error}. Check that the file is whole.") from None
    for name in sorted(member.path for member in members):
        yield from read_xml(read_lines(f"zip://{name}::{url}", encoding), f"{url}: {name}")


class _SentenceCollector:
    """An XML parser that gathers sentences in `finished` as it is fed."""

    def __init__(self, source: str) -> None:
        self.finished: list[Sentence] = []
        self.any_words = False
        self._source = source
        self._sentence: Sentence | None = None
        self._text: list[str] = []
        self._sense: str | None = None
        self._keys: dict[str, str] | None = None
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start_element
        self.parser.EndElementHandler = self._end_element
        self.parser.CharacterDataHandler = self._text.append

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        self._text.clear()
        if name in _SENTENCE_ELEMENTS:
            self._sentence = {"line": self.parser.CurrentLineNumber, "words": [], "sense": []}
        elif name == "instance":
            self._sense = self._key_of(attributes.get("id", ""))
        elif "lemma" in attributes and "lexsn" in attributes:
            lemma = attributes["lemma"]
            self._sense = ";".join(f"{lemma}%{sense}" for sense in attributes["lexsn"].split(";"))
        else:
            self._sense = None

    def _end_element(self, name: str) -> None:
        if self._sentence is None:
            return
        if name in _WORD_ELEMENTS:
            self._add_words(self._sentence)
        elif name in _SENTENCE_ELEMENTS:
            words = self._sentence["words"]
            if words:
                self.finished.append(self._sentence | {"text": " ".join(words)})
                self.any_words = True
            self._sentence = None

    def _add_words(self, sentence: Sentence) -> None:
        """Add the element that just ended to a sentence. Underscores join the words of a name or phrase."""
        text = "".join(self._text)
        words = text.replace("_", " ").split() or text.split()
        for position, word in enumerate(words):
            mark = "B" if position == 0 else "I"
            sentence["words"].append(word)
            sentence["sense"].append(f"{mark}-{self._sense}" if self._sense else None)

    def _key_of(self, instance: str) -> str:
        """Look up an instance's sense in the key file, which is read on first use."""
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
