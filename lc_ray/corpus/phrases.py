"""Finding phrases of several words in sentences: those of a list, or those that tags such as B-LOC mark."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from lc_ray.corpus.letter_case import folded, has_dotless_i
from lc_ray.corpus.spans import Spans
from lc_ray.corpus.text import read_lines
from lc_ray.corpus.words import ENGLISH, UNSPACED
from lc_ray.errors import InputError

# These limits are stated in docs/units.md.
LONGEST_PHRASE = 32
MOST_PHRASES = 1_000_000
# A phrase's place in its sentence is its first word's position and its number of words.
Place = tuple[int, int]

# An atom is a run of letters and digits, or one other character. Splitting a text into words never cuts one.
_ATOM = re.compile(r"\w+|\S")
_SPAN_TAG = re.compile(r"([BIESLU])(?:[-_](.+))?")
_UNDERSCORE_BETWEEN_WORDS = re.compile(r"(?<=\S)_(?=\S)")


class PhraseList:
    """Phrases to look for. One matches however its punctuation was split: `St. Mary's` finds `St. Mary 's`."""

    def __init__(self, phrases: Iterable[str], ignore_case: bool, language: str = ENGLISH) -> None:
        self._case_of = language if ignore_case else None
        self._phrases = {_atoms(phrase, self._case_of) for phrase in phrases}
        self._beginnings = {atoms[:stop] for atoms in self._phrases for stop in range(1, len(atoms))}

    def __contains__(self, text: str) -> bool:
        return _atoms(text, self._case_of) in self._phrases

    def find(self, sentences: pa.ListArray) -> Spans:
        """Find every listed phrase of two words or more, also where it overlaps another."""
        return find_each([self] * len(sentences), sentences)

    def places_in(self, words: list[str]) -> Iterator[Place]:
        """Yield the places of the listed phrases in one sentence."""
        atoms_of_words = [_atoms(word, self._case_of) for word in words]
        for start, atoms in enumerate(atoms_of_words):
            stop = start + 1
            while atoms in self._beginnings and stop < min(len(words), start + LONGEST_PHRASE):
                atoms += atoms_of_words[stop]
                stop += 1
                if atoms in self._phrases:
                    yield start, stop - start


def lists_by_language(phrases: Sequence[str], languages: Sequence[str]) -> dict[str, PhraseList]:
    """Make a list that ignores letter case for each language. Those with the same capitals share one."""
    by_capitals: dict[bool, PhraseList] = {}
    for language in languages:
        if has_dotless_i([language]) not in by_capitals:
            by_capitals[has_dotless_i([language])] = PhraseList(phrases, ignore_case=True, language=language)
    return {language: by_capitals[has_dotless_i([language])] for language in languages}


def find_each(lists: Sequence[PhraseList], sentences: pa.ListArray) -> Spans:
    """Find the phrases of some sentences, of which each has its own list."""
    return _as_spans(listed.places_in(words) for listed, words in zip(lists, sentences.to_pylist(), strict=True))


@lru_cache(2**16)
def _atoms(text: str, case_of: str | None) -> tuple[str, ...]:
    """Split a text into atoms, without its letter case if `case_of` names its language."""
    text = folded(text, case_of) if case_of else text
    # In a script without spaces, a word may end after any character.
    spaced = UNSPACED.sub(r" \g<0> ", text.replace("’", "'"))
    return tuple(_ATOM.findall(spaced))


def read_phrases(url: str) -> list[str]:
    """Read a file with one phrase a line, and return its distinct phrases in sorted order.

    Raises:
        InputError: The file has no phrase of several words, has columns, or is past a limit.
    """
    phrases = set()
    for number, line in read_lines(url):
        # A spreadsheet saves empty cells beside the phrase, and puts quotes around one that has a comma.
        cell = line.strip().strip(",;\t ")
        if "\t" in cell:
            raise InputError(f"{url}, line {number} has several columns: {cell!r:.60}. Give one phrase a line.")
        if cell.startswith('"') and cell.endswith('"'):
            cell = cell[1:-1].replace('""', '"')
        words = _UNDERSCORE_BETWEEN_WORDS.sub(" ", cell).split()
        if len(words) > LONGEST_PHRASE:
            raise InputError(f"{url}, line {number} has over {LONGEST_PHRASE} words. Give one phrase a line.")
        if words:
            phrases.add(" ".join(words))
        if len(phrases) > MOST_PHRASES:
            raise InputError(f"{url} has over {MOST_PHRASES:,} phrases. Give a shorter list.")
    if all(len(_atoms(phrase, None)) < 2 for phrase in phrases):
        raise InputError(f"{url} holds no phrase of several words. Give one a line, such as New York.")
    return sorted(phrases)


def tagged_phrases(tags: pa.ListArray) -> Spans:
    """Find the phrases that a column of BIO or BIOES tags marks. `tags` has a list, or null, for each sentence."""
    return _as_spans(_tagged_places(sentence_tags or []) for sentence_tags in tags.to_pylist())


def _tagged_places(tags: Sequence[str | None]) -> Iterator[Place]:
    """Yield the spans of several words. As in the CoNLL tasks, an I- tag opens a span if none of its kind is open."""
    start = 0
    open_kind = None
    # The last, empty tag closes a span that runs to the end of the sentence.
    for position, tag in enumerate([*tags, None]):
        found = _SPAN_TAG.fullmatch(tag or "")
        mark = found[1] if found else "O"
        kind = (found[2] or "") if found else None
        if not (mark in "IEL" and kind == open_kind):
            if 2 <= position - start <= LONGEST_PHRASE:
                yield start, position - start
            start = position
        open_kind = kind if mark in "BI" else None


def _as_spans(by_sentence: Iterable[Iterable[Place]]) -> Spans:
    rows = [(sentence, *place) for sentence, places in enumerate(by_sentence) for place in places]
    return Spans(*np.array(rows, np.int64).reshape(-1, 3).T)
