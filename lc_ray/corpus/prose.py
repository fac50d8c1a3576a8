"""`--split-sentences`: Punkt, with Moses's abbreviations for the language, so that nothing is downloaded."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from lc_ray.corpus.text import LONGEST_LINE

_FULL_WIDTH_STOP = re.compile(r"[。！？]+[”’」』）]*")
_CHUNK = 20_000  # characters of a paragraph that are split at once


def sentences_in(text: str, language: str) -> list[tuple[int, str]]:
    """Each sentence, and where it starts."""
    starts = {
        0,
        *(a for a, _ in _punkt(language).span_tokenize(text)),
        *(m.end() for m in _FULL_WIDTH_STOP.finditer(text)),
    }
    edges = sorted(starts)
    spans = zip(edges, [*edges[1:], len(text)], strict=True)
    return [(stop - len(own), own.rstrip()) for start, stop in spans if (own := text[start:stop].lstrip())]


def from_paragraphs(lines: Iterable[tuple[int, str]], language: str) -> Iterator[dict[str, Any]]:
    """A sentence may run over several lines, up to a blank one."""
    held: list[tuple[int, str]] = []
    size, enough = 0, _CHUNK
    for number, line in lines:
        if text := " ".join(line.split()):
            held.append((number, text))
            size += len(text) + 1
        if held and (not text or size >= enough):
            found = _split(held, language)
            # The last may go on in the next line. It is split again only once it has doubled.
            held = [found.pop()] if text and len(found[-1][1]) < LONGEST_LINE // 2 else []
            size = len(held[0][1]) if held else 0
            enough = max(_CHUNK, 2 * size)
            yield from ({"line": first, "text": sentence} for first, sentence in found)
    yield from ({"line": first, "text": sentence} for first, sentence in _split(held, language))


def _split(lines: list[tuple[int, str]], language: str) -> list[tuple[int, str]]:
    ends = list(accumulate(len(text) + 1 for _, text in lines))
    found = sentences_in(" ".join(text for _, text in lines), language)
    return [(lines[bisect_right(ends, start)][0], sentence) for start, sentence in found]


@cache
def _punkt(language: str) -> Any:
    from nltk.tokenize.punkt import PunktLanguageVars, PunktParameters, PunktSentenceTokenizer
    from sacremoses.corpus import NonbreakingPrefixes

    class Marks(PunktLanguageVars):
        re_boundary_realignment = re.compile(r"[\"')\]}”’“»]+?(?:\s+|(?=--)|$)", re.MULTILINE)

    parameters = PunktParameters()
    parameters.abbrev_types = {w.lower() for w in NonbreakingPrefixes().words(language) if "#" not in w}
    parameters.abbrev_types |= {"u.s", "u.k", "u.n", "a.m", "p.m", "inc", "z.b", "d.h"}
    return PunktSentenceTokenizer(parameters, lang_vars=Marks())
