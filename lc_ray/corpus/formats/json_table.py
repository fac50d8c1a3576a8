"""JSON Lines, or one JSON list. A row is an object, a string, or a list of words."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile, Reading
from lc_ray.corpus.tabular import Row, cells_by_name, open_table
from lc_ray.corpus.text import opening, parse_json, read_json, read_lines
from lc_ray.errors import InputError


def open_json(url: str, encoding: str, reading: Reading) -> CorpusFile:
    """Open a file that holds a JSON value a line, or one list of such values."""
    return open_table(url, reading, partial(_rows, url, encoding, reading))


FORMAT = Format("json", "JSON Lines, or one JSON list of rows", open_json, suffixes=(".json", ".jsonl", ".ndjson"))


def _rows(url: str, encoding: str, reading: Reading, tally: Counter[str]) -> Iterator[Row]:
    if _is_one_value(url, encoding):
        items = read_json(url, encoding)
        if not isinstance(items, list):
            raise InputError(f"{url} is one JSON object. Give a list of rows, or a row a line.")
        for number, item in enumerate(items, 1):
            yield number, cells_by_name(item)
        return
    for number, line in read_lines(url, encoding, reading.skipped_lines(tally)):
        if line.strip():
            yield number, cells_by_name(parse_json(line, f"{url}, line {number}"))


def _is_one_value(url: str, encoding: str) -> bool:
    """Tell from a file's beginning whether it is one JSON value, and not a value a line."""
    beginning = opening(url, encoding)
    if re.search(r"(?i)\.json(\.\w+)?$", url):
        return bool(re.match(r"\[|\{\s*\n", beginning))
    # In JSON Lines, a first line that is a list of strings holds the words of a sentence.
    return bool(re.match(r"\[\s*[{\n]", beginning))
