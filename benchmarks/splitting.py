"""`python -m benchmarks splitting`: how fast one core splits text into words and sentences, beside other splitters.

Each splitter has a process of its own, and reads the corpus once. So nothing that it remembers comes from an earlier
pass over the same text.
"""

import importlib.util
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from lc_ray.bench.harness import Caps, Row, measure
from lc_ray.bench.record import Record
from lc_ray.corpus.prose import sentences_in
from lc_ray.corpus.text import read_lines
from lc_ray.corpus.words import SIMPLE, UNICODE, splitter_for
from lc_ray.errors import InputError

Split = Callable[[str], list[str]]
SACREMOSES = "sacremoses"
DOCUMENT_LINES = 20
_WARM_UP = "It’s a start, Mr. Li. Go on."


def _sacremoses(language: str) -> Split:
    from sacremoses import MosesTokenizer

    return partial(MosesTokenizer(language).tokenize, escape=False)


def _opus(language: str) -> Split:
    from mosestokenizer import MosesTokenizer

    return MosesTokenizer(language).tokenize


def _blingfire(language: str) -> Split:
    from blingfire import text_to_words

    return lambda text: text_to_words(text).split()


# Each splitter of words has the module that it needs, and a function that makes it for a language.
_WORD_SPLITTERS: dict[str, tuple[str, Callable[[str], Split]]] = {
    SACREMOSES: ("sacremoses", _sacremoses),
    "lc-ray": ("lc_ray", partial(splitter_for, word_splitter=UNICODE)),
    "lc-ray --word-splitter simple": ("lc_ray", partial(splitter_for, word_splitter=SIMPLE)),
    "opus-fast-mosestokenizer": ("mosestokenizer", _opus),
    "BlingFire": ("blingfire", _blingfire),
}
_SENTENCE_SPLITTERS = {"sentences: lc-ray": UNICODE, "sentences: Punkt": SIMPLE}


def bench_splitting(output: str, corpus: str, language: str, lines: int, caps: Caps) -> dict[str, Any]:
    """Measure each splitter that is installed, on the first lines of a corpus with a raw sentence a line."""
    n = len(_lines(corpus, lines))
    if not n:
        raise InputError(f"The corpus {corpus} is empty. Give raw text with a sentence a line.")
    record = Record("splitting", output, caps, "cpu", "lines", f"{Path(corpus).name}, in the language {language}")
    shared = {"corpus": corpus, "n": n, "language": language}
    expected: list[str] = []
    for name, (module, _) in _WORD_SPLITTERS.items():
        is_installed = importlib.util.find_spec(module) is not None
        row: Row = measure(into_words, caps, name=name, **shared) if is_installed else {"status": "not installed"}
        found = row.pop("words", [])
        if name == SACREMOSES:
            expected = found
        if found and expected:
            row["other_words"] = sum(ours != theirs for ours, theirs in zip(found, expected, strict=True))
        record.add(name, n, row)
    for name, splitter in _SENTENCE_SPLITTERS.items():
        record.add(name, n, measure(into_sentences, caps, splitter=splitter, **shared))
    return record.finish()


def _lines(corpus: str, n: int) -> list[str]:
    return list(islice((line.strip() for _, line in read_lines(corpus) if line.strip()), n))


def into_words(name: str, corpus: str, n: int, language: str) -> Row:
    """Time one splitter of words. The row also has each line's words, with spaces between them."""
    _, make = _WORD_SPLITTERS[name]
    split = make(language)
    words, row = _timed(lambda line: " ".join(split(line)), _lines(corpus, n), n)
    return row | {"words": words}


def into_sentences(splitter: str, corpus: str, n: int, language: str) -> Row:
    """Time a splitter of sentences on lines that are joined into documents, and score it against the lines' ends."""
    lines = _lines(corpus, n)
    documents = [lines[start : start + DOCUMENT_LINES] for start in range(0, n, DOCUMENT_LINES)]
    found, row = _timed(lambda text: sentences_in(text, language, splitter), list(map(" ".join, documents)), n)
    right = 0
    for document, sentences in zip(documents, found, strict=True):
        true_starts = set(accumulate(len(line) + 1 for line in document[:-1]))
        right += sum(offset in true_starts for offset, _ in sentences)
    # A document's first sentence begins where it must, and doesn't count.
    cuts = sum(map(len, found)) - len(documents)
    return row | {"precision": right / max(cuts, 1), "recall": right / max(n - len(documents), 1)}


def _timed(split: Callable[[str], Any], texts: Sequence[str], n: int) -> tuple[list[Any], Row]:
    """Split some texts that hold `n` lines, and return the results with a row of times."""
    split(_WARM_UP)
    began = time.perf_counter()
    began_on_cpu = time.process_time()
    results = list(map(split, texts))
    cpu_seconds = time.process_time() - began_on_cpu
    return results, {"seconds": time.perf_counter() - began, "rate_a_core": n / cpu_seconds}
