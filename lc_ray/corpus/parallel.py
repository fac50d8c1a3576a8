"""Parallel files: a sentence a line in one, and its words' labels on the same line of the other."""

import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError

_WORDS_FILE = re.compile(r"\.(word|in)(?=(\.(gz|bz2|xz))?$)")
_LOOK_AHEAD = 100


class LabelledLine(NamedTuple):
    """A line of the file of words, with a label for each word."""

    number: int
    words: list[str]
    labels: list[str]


def label_file(url: str) -> str | None:
    """Name the file that would hold the labels of `x.word` or `x.in`. Any other file has none."""
    return _WORDS_FILE.sub(".label", url) if _WORDS_FILE.search(url) else None


def labels_whole_sentences(url: str, labels: str, encoding: str) -> bool:
    """Tell whether a file has one label a sentence. Data sets for classification do, and name their files alike."""
    most_words = _widest_line(url, encoding)
    most_labels = _widest_line(labels, encoding)
    return most_labels == 1 and most_words > 1


def _widest_line(url: str, encoding: str) -> int:
    first_lines = islice(split_lines(url, encoding), _LOOK_AHEAD)
    return max((len(cells) for _, cells in first_lines), default=0)


def split_lines(url: str, encoding: str = "utf-8") -> Iterator[tuple[int, list[str]]]:
    """Split each line that isn't blank at its spaces, and yield its number and its parts."""
    for number, line in read_lines(url, encoding):
        cells = line.split()
        if cells:
            yield number, cells


def read_parallel(url: str, labels: str, encoding: str) -> Iterator[LabelledLine]:
    """Read a file of words and a file of labels side by side.

    Raises:
        InputError: If the files differ in their number of lines, or a line has not one label a word.
    """
    for word_line, label_line in zip_longest(split_lines(url, encoding), split_lines(labels, encoding)):
        if word_line is None:
            raise _missing_line(url, labels, label_line[0])
        if label_line is None:
            raise _missing_line(labels, url, word_line[0])
        number, words = word_line
        label_number, word_labels = label_line
        if len(words) != len(word_labels):
            raise InputError(
                f"{url}, line {number} has {len(words)} words, and {labels}, line {label_number} has "
                f"{len(word_labels)} labels. Give one label a word, separated by spaces."
            )
        yield LabelledLine(number, words, word_labels)


def _missing_line(shorter: str, longer: str, number: int) -> InputError:
    return InputError(f"{shorter} has nothing for line {number} of {longer}. Give both the same number of lines.")
