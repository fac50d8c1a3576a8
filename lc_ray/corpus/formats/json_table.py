"""JSON Lines, or one JSON list. A row is an object, a string, or a list of words."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from lc_ray.corpus.formats import Format
from lc_ray.corpus.ranges import LineRange, NoRangesError, count_lines, line_ranges
from lc_ray.corpus.readers import CorpusFile, FileReading, Parsed, Ranges
from lc_ray.corpus.tabular import Row, cells_by_name, open_table
from lc_ray.corpus.text import lines_in, opening, parse_json, read_json, read_lines
from lc_ray.errors import InputError


def open_json(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a file that holds a JSON value a line, or one list of such values."""
    ranges = Ranges(partial(_cut, url, encoding), partial(_parse, encoding, reading))
    return open_table(url, reading, partial(_rows, url, encoding, reading), row_ranges=ranges)


FORMAT = Format(
    "json", "JSON Lines, or one JSON list of rows", open_json, (".json", ".jsonl", ".ndjson"), is_table=True
)


def _rows(url: str, encoding: str, reading: FileReading, tally: Counter[str]) -> Iterator[Row]:
    if is_one_value(url, encoding):
        items = read_json(url, encoding)
        if not isinstance(items, list):
            raise InputError(f"{url} is one JSON object. Give a list of rows, or a row a line.")
        for number, item in enumerate(items, 1):
            yield number, cells_by_name(item)
        return
    yield from _row_per_line(read_lines(url, encoding, reading.skipped_lines(tally)), url)


def _cut(url: str, encoding: str) -> Iterator[LineRange]:
    if is_one_value(url, encoding):
        raise NoRangesError("it is one JSON value")
    return line_ranges(url, encoding)


def _parse(encoding: str, reading: FileReading, lines: LineRange, first_line: int, tally: Counter[str]) -> Parsed:
    data = lines.read()
    numbered = lines_in(data, first_line, lines.url, encoding, reading.skipped_lines(tally))
    return Parsed(_row_per_line(numbered, lines.url), count_lines(data))


def _row_per_line(lines: Iterator[tuple[int, str]], url: str) -> Iterator[Row]:
    for number, line in lines:
        if line.strip():
            yield number, cells_by_name(parse_json(line, f"{url}, line {number}"))


def is_one_value(url: str, encoding: str) -> bool:
    """Tell from a file's beginning whether it is one JSON value, and not a value a line."""
    beginning = opening(url, encoding)
    if re.search(r"(?i)\.json(\.\w+)?$", url):
        return bool(re.match(r"\[|\{\s*\n", beginning))
    # In JSON Lines, a first line that is a list of strings holds the words of a sentence.
    return bool(re.match(r"\[\s*[{\n]", beginning))
