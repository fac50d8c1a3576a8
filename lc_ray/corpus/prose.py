"""Splitting paragraphs into sentences, for `--split-sentences`.

`sentence_ends.py` has the rules. A run that keeps the splitter of version 0.1 uses NLTK's Punkt instead, which is given
a list of abbreviations so that nothing is downloaded.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from lc_ray.corpus.sentence_ends import abbreviations, sentence_ends
from lc_ray.corpus.text import LONGEST_LINE
from lc_ray.corpus.words import UNICODE

_FULL_WIDTH_STOP = re.compile(r"[。！？]+[”’」』）]*")
# About this many characters of a paragraph are split at once.
_CHUNK = 20_000


def sentences_in(text: str, language: str, splitter: str = UNICODE) -> list[tuple[int, str]]:
    """Split a text into sentences, and return each one's offset in the text and the sentence."""
    starts = {0}
    if splitter == UNICODE:
        starts.update(sentence_ends(text, language))
    else:
        starts.update(start for start, _ in _punkt(language).span_tokenize(text))
        starts.update(stop.end() for stop in _FULL_WIDTH_STOP.finditer(text))
    sentences = []
    for start, stop in pairwise([*sorted(starts), len(text)]):
        sentence = text[start:stop].lstrip()
        if sentence:
            sentences.append((stop - len(sentence), sentence.rstrip()))
    return sentences


def from_paragraphs(
    lines: Iterable[tuple[int, str]], language: str, splitter: str = UNICODE
) -> Iterator[dict[str, Any]]:
    """Split numbered lines into sentences. A sentence may run over several lines, but not past a blank one."""
    pending: list[tuple[int, str]] = []
    size = 0
    size_to_split = _CHUNK
    for number, line in lines:
        text = " ".join(line.split())
        if text:
            pending.append((number, text))
            size += len(text) + 1
        paragraph_ended = not text
        if pending and (paragraph_ended or size >= size_to_split):
            sentences = _split(pending, language, splitter)
            _, last_sentence = sentences[-1]
            pending = []
            size = 0
            # The last sentence may go on in the next line, so it is held back.
            if not paragraph_ended and len(last_sentence) < LONGEST_LINE // 2:
                pending = [sentences.pop()]
                size = len(last_sentence)
            # What is held back is split again only once it has doubled, which keeps the work linear.
            size_to_split = max(_CHUNK, 2 * size)
            yield from ({"line": first_line, "text": sentence} for first_line, sentence in sentences)
    yield from ({"line": first_line, "text": sentence} for first_line, sentence in _split(pending, language, splitter))


def _split(lines: list[tuple[int, str]], language: str, splitter: str) -> list[tuple[int, str]]:
    """Join numbered lines, split them into sentences, and give each the number of the line where it starts."""
    ends = list(accumulate(len(text) + 1 for _, text in lines))
    found = sentences_in(" ".join(text for _, text in lines), language, splitter)
    numbers = [number for number, _ in lines]
    return [(numbers[bisect_right(ends, start)], sentence) for start, sentence in found]


@cache
def _punkt(language: str) -> Any:
    from nltk.tokenize.punkt import PunktLanguageVars, PunktParameters, PunktSentenceTokenizer

    class Marks(PunktLanguageVars):
        """Keeps a typographic closing quote with the sentence that it closes."""

        re_boundary_realignment = re.compile(r"[\"')\]}”’“»]+?(?:\s+|(?=--)|$)", re.MULTILINE)

    parameters = PunktParameters()
    parameters.abbrev_types = set(abbreviations(language))
    return PunktSentenceTokenizer(parameters, lang_vars=Marks())
