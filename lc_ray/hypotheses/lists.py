"""Reading what a user supposes to belong together: lists of words, or of sentences with a word marked."""

import csv
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from lc_ray.corpus.text import composed, read_lines
from lc_ray.errors import InputError
from lc_ray.tags.lexicon_files import read_dictionary, read_table

# A file, or the words or sentences themselves.
Source = str | os.PathLike[str] | Iterable[str]
Sources = Source | Iterable[os.PathLike[str]] | Mapping[str, Source]
Line = tuple[str, str]  # where it is, for a message, and its text
Item = TypeVar("Item")

# Every pair of lists is tested and drawn.
MOST_LISTS = 20
_HEADERS = {"word", "words", "term", "terms", "phrase", "phrases", "name", "names"}
_TITLE_ROWS = 5
_SEPARATOR = re.compile(r"\t|[,;](?!\d)")
# A line's marks are of the first of these kinds that it has, so that `[[bank]]` can stand beside `[sic]`.
_MARKS = [re.compile(mark) for mark in (r"\[\[(.+?)\]\]", r"\*\*(.+?)\*\*", r"\[([^\[\]]+)\]", r"\*(\S[^*]*?)\*")]


class Example(NamedTuple):
    """A sentence without its marks. A mark is a range of its characters, which are counted without the spaces."""

    where: str
    text: str
    marks: list[tuple[int, int]]


def word_lists(sources: Sources) -> dict[str, list[str]]:
    """Read each list's distinct words, by the list's name. A lexicon file gives a list for each of its categories."""
    return _gathered(sources, "words", _word_lists_in, _words)


def example_lists(sources: Sources) -> dict[str, list[Example]]:
    """Read each list's distinct examples, by the list's name."""
    return _gathered(sources, "examples", lambda name, url: {name: _examples(_lines(url))}, _examples)


def named_files(urls: Iterable[str]) -> dict[str, str]:
    """Name each file by its stem, or by its whole path where two stems are the same."""
    urls = list(dict.fromkeys(urls))
    stems = [posixpath.splitext(_unpacked_name(url))[0] for url in urls]
    return {stem if stems.count(stem) == 1 else url: url for stem, url in zip(stems, urls, strict=True)}


def _gathered(
    sources: Sources,
    what: str,
    of_file: Callable[[str, str], dict[str, list[Item]]],
    of_lines: Callable[[Iterable[Line]], list[Item]],
) -> dict[str, list[Item]]:
    lists: dict[str, list[Item]] = {}
    for name, source in _named(sources, what).items():
        if isinstance(source, str | os.PathLike):
            found = of_file(name, os.fspath(source))
        else:
            found = {name: of_lines(_given_lines(name, source))}
        for own_name, items in found.items():
            if not items:
                raise InputError(f"The list {own_name!r} holds no {what}. Give one a line.")
            if own_name in lists:
                raise InputError(f"Two lists are named {own_name!r}. Rename a file or a category.")
            lists[own_name] = items
    if not 1 <= len(lists) <= MOST_LISTS:
        raise InputError(f"There are {len(lists):,} lists of {what}. Give from 1 to {MOST_LISTS}.")
    return lists


def _named(sources: Sources, what: str) -> Mapping[str, Source]:
    if isinstance(sources, Mapping):
        return sources
    if isinstance(sources, str | os.PathLike):
        return named_files([os.fspath(sources)])
    items = _as_list(sources)
    paths = [os.fspath(item) for item in items if isinstance(item, os.PathLike)]
    return named_files(paths) if paths and len(paths) == len(items) else {what: items}


def _as_list(items: Any) -> list[Any]:
    """List the items of any collection. Those of an Arrow column become Python's."""
    return items.to_pylist() if hasattr(items, "to_pylist") else list(items)


def _given_lines(name: str, texts: Iterable[str]) -> Iterator[Line]:
    for number, text in enumerate(_as_list(texts)):
        if not isinstance(text, str):
            raise InputError(f"Item {number} of {name!r} is {text!r:.60}. Give texts, or a dict of named lists.")
        yield f"Item {number} of {name!r}", composed(text)


def _lines(url: str) -> Iterator[Line]:
    return ((f"{url}, line {number}", line) for number, line in read_lines(url))


def _unpacked_name(url: str) -> str:
    return re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", posixpath.basename(url.replace(os.sep, "/")))


def _word_lists_in(name: str, url: str) -> dict[str, list[str]]:
    """Read a file of one word a line, a table of words and categories, or a dictionary in LIWC's format."""
    ending = posixpath.splitext(_unpacked_name(url))[1].lower()
    is_sheet = ending in (".csv", ".tsv")
    cells = [(where, _only_cell(line)) for where, line in _lines(url) if _only_cell(line) != ""]
    crowded = next((where for where, cell in cells if cell is None), None)
    if ending == ".dic":
        entries = read_dictionary(url).entries
    elif crowded and is_sheet:
        entries = list(read_table(url))
    elif crowded:
        raise InputError(f"{crowded} has several entries. Give one a line, or name a table's file .csv or .tsv.")
    else:
        # A sheet may have a header, and a title above that.
        headers = [row for row, (_, cell) in enumerate(cells[:_TITLE_ROWS]) if str(cell).lower() in _HEADERS]
        first = headers[0] + 1 if is_sheet and headers else 0
        return {name: _words((where, str(cell)) for where, cell in cells[first:])}
    by_category: dict[str, list[Line]] = {}
    spellings: dict[str, str] = {}
    for text, categories in entries:
        for category in categories:
            spelled = spellings.setdefault(category.casefold(), category)
            by_category.setdefault(spelled, []).append((url, text))
    return {category: _words(lines) for category, lines in by_category.items()} or {name: []}


def _only_cell(line: str) -> str | None:
    """Return a line's text without what a spreadsheet puts around it, or None if it has several cells."""
    # A lone comma is a word, and a row of them is empty.
    cell = line.strip() if len(line.strip()) == 1 else line.strip().strip(",;\t ")
    if re.fullmatch(r'"([^"]|"")*"', cell):
        return next(csv.reader([cell]))[0].strip()
    return None if len(cell) > 1 and _SEPARATOR.search(cell) else cell


def _words(lines: Iterable[Line]) -> list[str]:
    return list(dict.fromkeys(" ".join(text.split()) for _, text in lines if text.strip()))


def _examples(lines: Iterable[Line]) -> list[Example]:
    distinct: dict[str, str] = {}
    for where, text in lines:
        distinct.setdefault(" ".join(text.split()), where)
    return [_example(where, text) for text, where in distinct.items() if text]


def _example(where: str, line: str) -> Example:
    pieces = next((mark.split(line) for mark in _MARKS if mark.search(line)), [line])
    # The pieces are unmarked and marked in turn.
    marks = []
    start = 0
    for number, piece in enumerate(pieces):
        stop = start + len(piece.replace(" ", ""))
        if number % 2 and stop > start:
            marks.append((start, stop))
        start = stop
    if not marks:
        raise InputError(f"{where} has no marked word: {line!r:.80}. Put it in brackets, as in `by the river [bank]`.")
    return Example(where, "".join(pieces), marks)
