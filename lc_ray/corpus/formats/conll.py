"""CoNLL columns: a word a line with its tags beside it, and a blank line after each sentence."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CONLLU_ROW, CorpusFile, Reading, Sentence
from lc_ray.corpus.text import read_lines
from lc_ray.corpus.words import WORDS
from lc_ray.errors import InputError

_LOOK_AHEAD = 1000
_DOCUMENT_MARK = "-DOCSTART-"


def open_conll(url: str, encoding: str, reading: Reading) -> CorpusFile:
    """Open a file of CoNLL columns. The columns after the word are called column2, column3 and so on."""
    first_sentence = next(_sentences(url, encoding), {})
    columns = {name: WORDS for name in first_sentence if name.startswith("column")}
    return CorpusFile(url, reading, lambda _: _sentences(url, encoding), columns)


FORMAT = Format("conll", "A word a line, with its tags in columns beside it", open_conll, suffixes=(".conll",))


def _sentences(url: str, encoding: str) -> Iterator[Sentence]:
    for line, rows in sentence_rows(read_lines(url, encoding), url):
        words, *tag_columns = map(list, zip(*rows, strict=True))
        sentence = {"line": line, "text": " ".join(words), "words": words}
        for number, tags in enumerate(tag_columns, 2):
            sentence[f"column{number}"] = tags
        yield sentence


def sentence_rows(lines: Iterable[tuple[int, str]], source: str) -> Iterator[tuple[int, list[list[str]]]]:
    """Group numbered lines into sentences, and yield each sentence's first line number and its rows of cells.

    The line of the first word sets the separator and the number of columns for the whole file.
    """
    rest = ((number, line.strip()) for number, line in lines)
    head = list(islice(rest, _LOOK_AHEAD))
    first_word_line = next((line for _, line in head if line and not line.startswith(("#", _DOCUMENT_MARK))), "")
    if CONLLU_ROW.match(first_word_line):
        raise InputError(f"{source} looks like CoNLL-U. End the file's name in .conllu to read it so.")
    separator = "\t" if "\t" in first_word_line else None
    width = len(first_word_line.split(separator))

    rows: list[list[str]] = []
    first_line = 0
    closing_blank_line = [(0, "")]
    for number, line in chain(head, rest, closing_blank_line):
        row = [cell.strip() for cell in line.split(separator)]
        if not line or row[0] == _DOCUMENT_MARK:
            if rows:
                yield first_line, rows
            rows = []
            continue
        if not rows and _is_comment(row, width):
            continue
        if len(row) != width:
            raise InputError(
                f"{source}, line {number} has {len(row)} column(s), and the first word has {width}. "
                "Give a word a line, each with the same columns, and a blank line between sentences."
            )
        if not rows:
            first_line = number
        rows.append(row)


def _is_comment(row: list[str], width: int) -> bool:
    """Tell a comment from the word `#` or a hashtag, which have the same columns as the other words."""
    return row[0].startswith("#") and (len(row) != width or " " in row[0] or "=" in row[1:-1])
