"""Corpora with a column of text: CSV, TSV, JSON Lines, a JSON list, and Parquet."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lc_ray.corpus.delimited import Header, column_key, rows_under
from lc_ray.corpus.headers import find_header
from lc_ray.corpus.text import composed, opened, opening, parse_json, read_json, read_lines
from lc_ray.errors import InputError

Row = tuple[int, dict[str, Any]]  # its line, and its cells by `column_key`

NO_TEXT, OTHER_KEYS = "no_text", "other_keys"
_PLAIN_NAMES = ("text", "sentence", "texts", "sentences", "content", "body", "tweet", "tokens", "words")
_OURS = ("sentence_id", "source", "line", "text", "words")
_SAMPLE_ROWS, _MOST_COLUMNS = 100, 200
_NUMERIC = re.compile(r"[-+.,\d]*")
_PRINTED_LIST = re.compile(r"\[(['\"]).*\1\]")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Table:
    url: str
    kind: str  # csv, json or parquet
    encoding: str
    skip_long: bool
    header: Header | None = None

    def rows(self, tally: Counter[str]) -> Iterator[Row]:
        skipped = tally if self.skip_long else None
        if self.header:
            yield from rows_under(self.header, self.url, read_lines(self.url, self.encoding, skipped, quoted=True))
        elif self.kind == "parquet":
            yield from self._parquet_rows()
        elif self._is_one_value():
            if not isinstance(items := read_json(self.url, self.encoding), list):
                raise InputError(f"{self.url} is one JSON object. Give a list of rows, or a row a line.")
            yield from ((n, _record(item)) for n, item in enumerate(items, 1))
        else:
            lines = (pair for pair in read_lines(self.url, self.encoding, skipped) if pair[1].strip())
            yield from ((n, _record(parse_json(line, f"{self.url}, line {n}"))) for n, line in lines)

    def _is_one_value(self) -> bool:
        """As against a value a line. In a .jsonl file, a line that is a list is a sentence's words."""
        begins = r"\[|\{\s*\n" if re.search(r"(?i)\.json(\.\w+)?$", self.url) else r"\[\s*[{\n]"
        return bool(re.match(begins, opening(self.url, self.encoding)))

    def _parquet_rows(self) -> Iterator[Row]:
        with opened(self.url, None) as file:
            try:
                table = pq.ParquetFile(file)
                batches = table.iter_batches(256)
                yield from enumerate((_record(row) for batch in batches for row in batch.to_pylist()), 1)
            except (pa.ArrowException, OverflowError) as error:
                raise InputError(
                    f"{self.url} is not a whole Parquet file, or has a value out of range: {error}"
                ) from None


@dataclass(frozen=True)
class Layout:
    """Which of a table's columns is the text, and which of the others have a value a word."""

    table: Table
    text: str
    guessed: bool
    others: dict[str, bool]

    @property
    def columns(self) -> dict[str, bool]:
        return {_kept_as(name): by_word for name, by_word in self.others.items()}

    def sentences(self, tally: Counter[str]) -> Iterator[dict[str, Any]]:
        for line, row in self.table.rows(tally):
            where, value = f"{self.table.url}, line {line}", row.get(self.text)
            if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(w, dict | list) for w in value)):
                raise InputError(f"{where}: {self.text} is neither text nor a list of words. Check --text-column.")
            words = [_as_text(word, where) or "" for word in value] if isinstance(value, list) else None
            if not (
                text := " ".join(words or []) if words is not None else " ".join((_as_text(value, where) or "").split())
            ):
                tally[NO_TEXT] += 1
                continue
            tally[OTHER_KEYS] += any(
                row[name] not in (None, []) for name in row.keys() - self.others.keys() - {self.text}
            )
            found = {"line": line, "text": text, "words": words}
            for name, by_word in self.others.items():
                cell = row.get(name) if row.get(name) != [] else None
                if by_word and cell is not None and not _parallel(cell, words):
                    raise InputError(f"{where}: {name} must have a value for each word, as in the first rows.")
                found[_kept_as(name)] = (
                    cell and [_as_text(c, where) for c in cell] if by_word else _as_text(cell, where)
                )
            yield found


def lay_out(url: str, kind: str, encoding: str, asked: str | None, skip_long: bool) -> Layout:
    """From the first rows. Raises InputError where the text could be in several columns, or in none."""
    wanted = (column_key(asked),) if asked else _PLAIN_NAMES
    table = Table(
        url, kind, encoding, skip_long, find_header(url, encoding, wanted, skip_long) if kind == "csv" else None
    )
    with closing(table.rows(Counter())) as rows:  # type: ignore[type-var]
        sample = [row for _, row in islice(rows, _SAMPLE_ROWS)]
    names = list(dict.fromkeys(name for row in sample for name in row))
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"{url} has {len(names):,} columns, and a corpus may have {_MOST_COLUMNS}. Drop some.")
    prose = [] if asked else _with_prose(names, sample)
    numeric = {name for name in names if all(_NUMERIC.fullmatch(str(row.get(name) or "")) for row in sample)}
    named = [name for name in wanted if name in names and (name not in numeric or not prose or name == "text")]
    choices = named or prose
    if sample and (not choices or (len(choices) > 1 and set(choices[1:]) - {"tokens", "words"})):
        problem = f"has no column {asked!r:.60}" if asked else "has no one column that is plainly its text"
        raise InputError(f"{url} {problem}. Give --text-column one of: {', '.join(names):.400}.")
    text = choices[0] if sample else wanted[0]
    _check_text(url, text, [row[text] for row in sample if row.get(text)], guessed_in_csv=kind == "csv" and not named)
    held = [name for name in names if name != text and any(row.get(name) not in (None, []) for row in sample)]
    others = {name: _by_word([(row.get(name), row.get(text)) for row in sample]) for name in held}
    return Layout(table, text, bool(sample) and not named, others)


def _check_text(url: str, name: str, cells: list[Any], guessed_in_csv: bool) -> None:
    words = [word for cell in cells if isinstance(cell, list) for word in cell if isinstance(word, str)]
    if 2 * sum(" " in word.strip() for word in words) > len(words):
        raise InputError(f"{url}: the lists in {name} hold sentences, and not words. Give a row for each.")
    if cells and all(isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell) for cell in cells):
        raise InputError(f"{url}: {name} holds printed lists. Save it as JSON Lines or Parquet, or join the words.")
    if guessed_in_csv and name.count("_") > 1:
        raise InputError(f"{url} seems to have no header row. If {name} is a column's name, give it as --text-column.")


def _with_prose(names: list[str], sample: list[dict[str, Any]]) -> list[str]:
    def is_prose(cells: Iterable[Any]) -> bool:
        texts = [cell for cell in cells if cell and isinstance(cell, str)]
        return 2 * sum(len(text.split()) > 2 for text in texts) > len(texts)

    return names if len(names) == 1 else [name for name in names if is_prose(row.get(name) for row in sample)]


def _record(value: Any) -> dict[str, Any]:
    return {column_key(key): cell for key, cell in value.items()} if isinstance(value, dict) else {"text": value}


def _parallel(cell: Any, words: Any) -> bool:
    return isinstance(cell, list) and isinstance(words, list) and len(cell) == len(words)


def _by_word(pairs: list[tuple[Any, Any]]) -> bool:
    held = [pair for pair in pairs if pair[0] not in (None, [])]
    return bool(held) and all(_parallel(*pair) for pair in held)


def _kept_as(name: str) -> str:
    return f"corpus_{name}" if name in _OURS else name


def _as_text(cell: Any, where: str) -> str | None:
    if cell is None:
        return None
    if isinstance(cell, bytes):  # as older Hive and Impala store strings
        cell = cell.decode(errors="backslashreplace")
    text = json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else str(cell)
    if found := _NOT_TEXT.search(text):
        raise InputError(f"{where} holds {found[0]!a}, which is no character of text. Remove it.")
    return composed(text)
