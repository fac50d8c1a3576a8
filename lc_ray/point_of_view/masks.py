"""What `--mask` asks for, and where a sentence has it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

import numpy as np

from lc_ray.corpus.sample import occurrence_hashes
from lc_ray.corpus.tweets import is_word
from lc_ray.errors import InputError

KINDS = ("word", "regex", "pos", "synset", "random")
Span = tuple[int, int, bool]  # words start..stop-1, and whether a match was widened to whole words


class Sentence:
    def __init__(self, row: dict[str, Any], seeded_hash: int) -> None:
        self.row, self.hash, self.text, self.words = row, seeded_hash, row["text"], row["words"]

    @cached_property
    def places(self) -> np.ndarray:
        """(words, 2): where each word begins and ends in the text."""
        at = np.array([i for i, character in enumerate(self.text) if not character.isspace()] + [len(self.text)])
        squeezed = ["".join(word.split()) for word in self.words]
        edges, joined, text = np.r_[0, np.cumsum([*map(len, squeezed)])], "".join(squeezed), "".join(self.text.split())
        if joined != text:  # splitting changed some characters, as where CoNLL-U has `zu dem` for `zum`
            blocks = SequenceMatcher(None, joined, text, autojunk=False).get_matching_blocks()
            known = [(a + i, b + i) for a, b, size in blocks for i in (0, size)]
            edges = np.interp(edges, [a for a, _ in known], [b for _, b in known]).round().astype(int)
        return np.stack([at[edges[:-1]], np.maximum(at[np.maximum(edges[1:] - 1, 0)] + 1, at[edges[:-1]])], 1)

    @cached_property
    def tags(self) -> list[list[str | None]]:
        """The corpus's own parts of speech, of each kind that it has; or else NLTK's."""
        from lc_ray.tags.nltk_tags import part_of_speech

        own = [tags for name in ("xpos", "upos") if any(tags := self.row.get(name) or [])]
        return own or [list(part_of_speech(self.words))]


@dataclass(frozen=True)
class Mask:
    name: str  # as it was typed
    kind: str
    values: tuple[str, ...]  # a pattern, a tag, or sense keys

    def find(self, sentence: Sentence) -> Iterator[Span]:
        if self.kind in ("word", "regex"):
            spans = _matches(self.values[0], sentence)
            yield from (span for span in spans if self.kind == "regex" or not span[2])
        elif self.kind == "pos":
            yield from (
                (i, i + 1, False) for i, own in enumerate(zip(*sentence.tags, strict=True)) if self.values[0] in own
            )
        elif self.kind == "synset":
            yield from _senses(set(self.values), sentence.row.get("sense") or [])
        elif choices := [i for i, word in enumerate(sentence.words) if is_word(word)]:
            # From an output of the hash that no position has, or --balance would favour short sentences.
            drawn = occurrence_hashes(np.array([sentence.hash], np.uint64), np.array([2**41]))[0]
            yield (chosen := choices[int(drawn) % len(choices)]), chosen + 1, False


def parse_mask(text: str) -> Mask:
    kind, _, value = text.partition(":")
    kind, value = kind.strip().lower(), value if kind == "regex" else value.strip()
    if kind not in KINDS or (kind == "random") == bool(value):
        raise InputError(f"--mask is {text!r:.80}. Give word:WORD, regex:PATTERN, pos:TAG, synset:NAME or random.")
    if kind == "word":
        before, after = (r"\b" if re.match(r"\w", edge) else "" for edge in (value[0], value[-1]))
        value = f"(?i){before}{' '.join(map(re.escape, value.split()))}{after}"
    if kind == "synset" and "%" not in value:
        from lc_ray.tags.nltk_tags import sense_keys

        return Mask(text, kind, sense_keys(value))
    try:
        re.compile(value if kind == "regex" else "")
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"--mask {text!r:.80} is not a regular expression: {error}.") from None
    return Mask(text, kind, (value,))


def _matches(pattern: str, sentence: Sentence) -> Iterator[Span]:
    done = 0
    for found in re.finditer(pattern, sentence.text):
        if matched := found[0].strip():
            first = found.start() + found[0].index(matched)
            begins, ends = sentence.places.T
            start, stop = int(np.searchsorted(ends, first, "right")), int(np.searchsorted(begins, first + len(matched)))
            if done <= start < stop:
                yield start, (done := stop), (begins[start], ends[stop - 1]) != (first, first + len(matched))


def _senses(keys: set[str], marks: Sequence[str | None]) -> Iterator[Span]:
    for start, mark in enumerate(marks):
        if mark and mark.startswith("B-") and not keys.isdisjoint(mark[2:].lower().split(";")):
            stop = start + 1
            while stop < len(marks) and (marks[stop] or "").startswith("I-"):
                stop += 1
            yield start, stop, False
