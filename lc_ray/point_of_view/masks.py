"""What `--mask` asks for, and where a sentence has it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lc_ray.corpus.letter_case import has_dotless_i
from lc_ray.corpus.sample import occurrence_hashes
from lc_ray.corpus.tweets import is_word
from lc_ray.corpus.words import ENGLISH, UNSPACED
from lc_ray.errors import InputError

KINDS = ("word", "regex", "pos", "synset", "random")
# `random` draws from this output of a sentence's hash. No position has it, or --balance would favour short sentences.
_RANDOM_DRAW = 2**41


class Span(NamedTuple):
    """Words start..stop-1 of a sentence."""

    start: int
    stop: int
    widened: bool = False  # whether the match began or ended inside a word


class Sentence:
    """A row of the sentences' table, with what masks need to know of it."""

    def __init__(self, row: dict[str, Any], seeded_hash: int) -> None:
        self.row = row
        self.hash = seeded_hash
        self.text = row["text"]
        self.words = row["words"]

    @cached_property
    def places(self) -> np.ndarray:
        """Where each word begins and ends in the text, as (words, 2) character offsets."""
        # Without their spaces, the words and the text are nearly always the same letters.
        letter_offsets = [offset for offset, character in enumerate(self.text) if not character.isspace()]
        offsets = np.array([*letter_offsets, len(self.text)])
        word_letters = ["".join(word.split()) for word in self.words]
        edges = np.r_[0, np.cumsum([len(letters) for letters in word_letters])]
        joined_words = "".join(word_letters)
        text_letters = "".join(self.text.split())
        if joined_words != text_letters:  # splitting changed some characters, as where CoNLL-U has `zu dem` for `zum`
            edges = _carried_over(edges, joined_words, text_letters)
        begins = offsets[edges[:-1]]
        ends = offsets[np.maximum(edges[1:] - 1, 0)] + 1
        return np.stack([begins, np.maximum(ends, begins)], 1)

    @cached_property
    def tags(self) -> list[list[str | None]]:
        """The words' parts of speech: a list for each kind that the corpus has, or else one list from NLTK."""
        from lc_ray.tags.nltk_tags import part_of_speech

        columns = [self.row.get(name) or [] for name in ("xpos", "upos")]
        filled = [tags for tags in columns if any(tags)]
        return filled or [list(part_of_speech(self.words))]


@dataclass(frozen=True)
class Mask:
    """One --mask flag. Its fields are part of the key of the instances."""

    name: str  # as it was typed
    kind: str
    values: tuple[str, ...]  # a pattern, a tag, or sense keys

    def find(self, sentence: Sentence) -> Iterator[Span]:
        """Yield the places where a sentence has this target, from left to right."""
        if self.kind == "regex":
            yield from _matches(self.values[0], sentence)
        elif self.kind == "word":
            yield from (span for span in _matches(self.values[0], sentence) if not span.widened)
        elif self.kind == "pos":
            for position, word_tags in enumerate(zip(*sentence.tags, strict=True)):
                if self.values[0] in word_tags:
                    yield Span(position, position + 1)
        elif self.kind == "synset":
            yield from _senses(set(self.values), sentence.row.get("sense") or [])
        else:
            yield from _random_word(sentence)


def parse_mask(text: str, language: str = ENGLISH) -> Mask:
    """Read a --mask flag such as word:bank. Raise InputError if it has no known form."""
    kind, _, value = text.partition(":")
    if kind != "regex":  # a space in a pattern counts
        value = value.strip()
    kind = kind.strip().lower()
    needs_value = kind != "random"
    if kind not in KINDS or bool(value) != needs_value:
        raise InputError(f"--mask is {text!r:.80}. Give word:WORD, regex:PATTERN, pos:TAG, synset:NAME or random.")
    if kind == "word":
        return Mask(text, kind, (_word_pattern(value, language),))
    if kind == "synset" and "%" not in value:  # with a %, it is a sense key already
        from lc_ray.tags.nltk_tags import sense_keys

        return Mask(text, kind, sense_keys(value))
    if kind == "regex":
        try:
            re.compile(value)
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(f"--mask {text!r:.80} is not a regular expression: {error}.") from None
    return Mask(text, kind, (value,))


def _word_pattern(phrase: str, language: str) -> str:
    """Make a pattern for whole words, in any letter case and with either apostrophe."""
    alike = dict.fromkeys("'’", "['’]")
    if has_dotless_i([language]):
        # `re` takes all four for one letter.
        alike |= dict.fromkeys("iİ", "(?-i:[iİ])") | dict.fromkeys("ıI", "(?-i:[ıI])")
    words = " ".join(map(re.escape, phrase.split())).translate(str.maketrans(alike))
    return f"(?i){_boundary(phrase[0])}{words}{_boundary(phrase[-1])}"


def _boundary(character: str) -> str:
    """Make the pattern for a word's edge beside a character. In a script without spaces, the text doesn't show it."""
    return r"\b" if re.match(r"\w", character) and not UNSPACED.match(character) else ""


def _carried_over(edges: np.ndarray, source: str, target: str) -> np.ndarray:
    """Turn offsets in one text into offsets in a similar one, interpolating where the two differ."""
    in_source = []
    in_target = []
    for block in SequenceMatcher(None, source, target, autojunk=False).get_matching_blocks():
        in_source += [block.a, block.a + block.size]
        in_target += [block.b, block.b + block.size]
    return np.interp(edges, in_source, in_target).round().astype(int)


def _random_word(sentence: Sentence) -> Iterator[Span]:
    """Yield one word that is not punctuation, chosen by the sentence's hash, if there is any."""
    choices = [position for position, word in enumerate(sentence.words) if is_word(word)]
    if choices:
        drawn = occurrence_hashes(np.array([sentence.hash], np.uint64), np.array([_RANDOM_DRAW]))[0]
        chosen = choices[int(drawn) % len(choices)]
        yield Span(chosen, chosen + 1)


def _matches(pattern: str, sentence: Sentence) -> Iterator[Span]:
    """Yield the words that each match of a pattern touches. A second match in one word is skipped."""
    words_passed = 0
    for found in re.finditer(pattern, sentence.text):
        matched = found[0].strip()
        if not matched:
            continue
        match_begins = found.start() + found[0].index(matched)
        match_ends = match_begins + len(matched)
        begins, ends = sentence.places.T
        start = int(np.searchsorted(ends, match_begins, "right"))
        stop = int(np.searchsorted(begins, match_ends))
        if words_passed <= start < stop:
            words_passed = stop
            yield Span(start, stop, widened=(begins[start], ends[stop - 1]) != (match_begins, match_ends))


def _senses(keys: set[str], marks: Sequence[str | None]) -> Iterator[Span]:
    """Yield each phrase that has one of these sense keys. `marks` has B-KEY for a phrase's first word, and I-KEY
    after it.
    """
    for start, mark in enumerate(marks):
        if mark and mark.startswith("B-") and not keys.isdisjoint(mark[2:].lower().split(";")):
            stop = start + 1
            while stop < len(marks) and (marks[stop] or "").startswith("I-"):
                stop += 1
            yield Span(start, stop)
