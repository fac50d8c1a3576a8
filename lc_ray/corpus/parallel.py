"""Parallel files: a sentence a line in one, and its words' labels on the same line of the other."""

import re
from collections.abc import Iterator
from itertools import islice, zip_longest

from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError

_WORDS_FILE = re.compile(r"\.(word|in)(?=(\.(gz|bz2|xz))?$)")


def label_file(url: str) -> str | None:
    """Where the labels of `x.word` or `x.in` would be."""
    return _WORDS_FILE.sub(".label", url) if _WORDS_FILE.search(url) else None


def labels_whole_sentences(url: str, labels: str, encoding: str) -> bool:
    """As in a data set for classification, whose files are named alike."""
    words, own = (
        max((len(cells) for _, cells in islice(split_lines(u, encoding), 100)), default=0) for u in (url, labels)
    )
    return own == 1 < words


def split_lines(url: str, encoding: str = "utf-8") -> Iterator[tuple[int, list[str]]]:
    """The lines that aren't blank, split at spaces."""
    return ((number, cells) for number, line in read_lines(url, encoding) if (cells := line.split()))


def read_parallel(url: str, labels: str, encoding: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each line's number, words and labels."""
    for sentence, tagged in zip_longest(split_lines(url, encoding), split_lines(labels, encoding)):
        if sentence is None or tagged is None:
            short, long, line = (url, labels, tagged[0]) if sentence is None else (labels, url, sentence[0])
            raise InputError(f"{short} has nothing for line {line} of {long}. Give both the same number of lines.")
        if len(sentence[1]) != len(tagged[1]):
            raise InputError(
                f"{url}, line {sentence[0]} has {len(sentence[1])} words, and {labels}, line {tagged[0]} has "
                f"{len(tagged[1])} labels. Give one label a word, separated by spaces."
            )
        yield sentence[0], sentence[1], tagged[1]
