"""Turning a user's file into text. Every reader goes through here, so all have the same limits and errors."""

import io
import json
import lzma
import re
import sys
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, resources
from typing import IO, Any

from lc_ray.corpus.hub import explain_refusal, is_on_hub
from lc_ray.errors import FaultError, InputError
from lc_ray.urls import is_url, locate, reaching

# These limits are in characters, and docs/corpus.md states them.
LONGEST_LINE = 1_000_000
LONGEST_WORD = 10_000
LARGEST_JSON = 2**28
# Skipped lines are counted under this name.
TOO_LONG = "too_long"
# This stands for a skipped line of a file with quoted cells.
SKIPPED = "\0"
SKIP_REMEDY = "--skip-long-lines skips and counts such lines in a corpus."
# A file is read this many characters at a time, which must be fewer than the longest line has.
_CHUNK = 2**16
_BLANK_RUN = re.compile(r"\n\s{1000,}\n")


@contextmanager
def opened(url: str, encoding: str | None) -> Iterator[IO[Any]]:
    """Open a file as text, or as bytes if `encoding` is None. Its name says whether it is compressed.

    Raises:
        InputError: If the file can't be opened, unpacked or decoded, also while the caller reads it.
    """
    fs, path = locate(url)
    mode = "rt" if encoding else "rb"
    with _explaining(url, encoding), fs.open(path, mode, encoding=encoding, compression="infer") as file:
        yield file


@contextmanager
def _explaining(url: str, encoding: str | None) -> Iterator[None]:
    """Turn a failure to read, unpack or decode a file into an InputError."""
    with reaching(url):
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{url} is not {encoding} text ({getattr(error, 'reason', error)}). Save it as UTF-8, or name a "
                "corpus's encoding with --encoding (such as cp1252 or utf-16). A gzipped file's name must end in .gz."
            ) from None
        except _reading_errors(url) as error:
            cause = getattr(error, "strerror", None) or error
            if is_on_hub(url) and hasattr(error, "response"):
                explain_refusal(url, error)
                raise
            # A store that fails or refuses is no fault of the file, so `reaching` reports it.
            store_failed = is_url(url) and type(error) in (OSError, PermissionError)
            if store_failed or isinstance(error, FaultError):
                raise
            raise InputError(f"Can't read {url}: {cause}. Check the path, and that the file is whole.") from None


def _reading_errors(url: str) -> tuple[type[Exception], ...]:
    """List the errors of a file that can't be read or unpacked. zstd's library is imported only for its own files."""
    usual = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
    if not url.endswith(".zst"):
        return usual
    return (*usual, import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd").ZstdError)


def read_lines(
    url: str, encoding: str = "utf-8", skipped: Counter[str] | None = None, quoted: bool = False, exact: bool = False
) -> Iterator[tuple[int, str]]:
    """Yield each line's number, counted from 1, and the line without its ending.

    A long run of blank lines comes as one or a few of them, so that it takes no time.

    Args:
        url: The file to read.
        encoding: The file's encoding.
        skipped: If given, a line over the limit is counted here and comes as an empty line. Otherwise it is an error.
        quoted: Whether the file has quoted cells. A skipped line then comes as `SKIPPED`, and is still an error if it
            opens or closes a cell.
        exact: Whether to keep every blank line, and not to put the characters in Unicode's composed form.
    """
    with opened(url, encoding) as file:
        yield from _checked_lines(file, url, 1, skipped, quoted, exact)


def lines_in(
    data: bytes, first_line: int, url: str, encoding: str, skipped: Counter[str] | None
) -> Iterator[tuple[int, str]]:
    """Do as `read_lines` does, for some whole lines of a file that have been read as bytes."""
    with _explaining(url, encoding):
        file = io.TextIOWrapper(io.BytesIO(data), encoding)
        yield from _checked_lines(file, url, first_line, skipped, quoted=False, exact=False)


def _checked_lines(
    file: IO[str], url: str, first_line: int, skipped: Counter[str] | None, quoted: bool, exact: bool
) -> Iterator[tuple[int, str]]:
    for number, line in _numbered_lines(file, first_line, keep_blanks=exact):
        if "\0" in line:
            raise UnicodeError(f"line {number} holds a NUL byte")
        if len(line) > LONGEST_LINE:
            problem = f"{url}, line {number} is over {LONGEST_LINE:,} characters long."
            if skipped is None:
                raise InputError(f"{problem} {SKIP_REMEDY}")
            quotes = _pass_over(line, file)
            if quoted and quotes % 2 == 1:
                raise InputError(f"{problem} It can't be skipped, since a quoted cell runs on.")
            skipped[TOO_LONG] += 1
            line = SKIPPED if quoted else ""
        # Files joined with `cat` have byte-order marks on later lines too.
        line = line.removeprefix("\ufeff")
        yield number, line if exact else composed(line)


def _numbered_lines(file: IO[str], number: int, keep_blanks: bool) -> Iterator[tuple[int, str]]:
    """Yield each line's number and the line. Of a line over the limit, only a start that is over the limit is read."""
    for chunk in iter(lambda: file.read(_CHUNK), ""):
        whole_lines, newline, last_line = chunk.rpartition("\n")
        if newline:
            yield from _split_lines(whole_lines, number, keep_blanks)
            number += chunk.count("\n")
        if last_line:
            last_line += file.readline(LONGEST_LINE + 1 - len(last_line))
            yield number, last_line.removesuffix("\n")
            number += 1


def _split_lines(text: str, number: int, keep_blanks: bool) -> Iterator[tuple[int, str]]:
    """Split a text into lines that are numbered from `number`. A long run of blank lines may be left at its first."""
    start = 0
    runs = [] if keep_blanks else _BLANK_RUN.finditer(text)
    for run in runs:
        yield from enumerate([*text[start : run.start()].split("\n"), ""], number)
        number += text.count("\n", start, run.end())
        start = run.end()
    yield from enumerate(text[start:].split("\n"), number)


def _pass_over(start: str, file: IO[str]) -> int:
    """Read to the end of the line that begins with `start`, and count the whole line's double quotes."""
    quotes = start.count('"')
    chunk = start
    while chunk and not chunk.endswith("\n"):
        chunk = file.readline(LONGEST_LINE)
        quotes += chunk.count('"')
    return quotes


def composed(text: str) -> str:
    """Put a text in Unicode's composed form, so that é is one character even where macOS saved it as two."""
    return unicodedata.normalize("NFC", text)


class Number(str):
    """A number of JSON, as the text that it was written as."""


def with_numbers(value: Any) -> Any:
    """Turn each `Number` in what `parse_json` gave back into an int or a float."""
    if isinstance(value, Number):
        return json.loads(value)
    if isinstance(value, list):
        return [with_numbers(item) for item in value]
    return {name: with_numbers(item) for name, item in value.items()} if isinstance(value, dict) else value


def parse_json(text: str, where: str) -> Any:
    """Parse JSON, keeping each number as the text that it was written as. `where` names the place in errors."""
    try:
        return json.loads(text, parse_int=Number, parse_float=Number, parse_constant=Number)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise InputError(f"{where} is not valid JSON: {error.msg}, at {line}character {error.colno}.") from None
    except RecursionError:
        raise InputError(f"{where} nests its JSON too deeply.") from None


def read_json(url: str, encoding: str = "utf-8") -> Any:
    """Read a whole file as one JSON value, keeping numbers as text."""
    with opened(url, encoding) as file:
        text = file.read(LARGEST_JSON + 1)
    if len(text) > LARGEST_JSON:
        raise InputError(f"{url} is over {LARGEST_JSON:,} characters, too large to read whole. Give JSON Lines.")
    return parse_json(text.removeprefix("\ufeff"), url)


def opening(url: str, encoding: str = "utf-8") -> str:
    """Read the first few thousand characters of a file, without the blank space before them."""
    with opened(url, encoding) as file:
        return file.read(4096).lstrip("\ufeff \t\n")


def read_word_list(url: str) -> list[str]:
    """Read a file with one word a line, and return its distinct words in sorted order."""
    words = set()
    for number, line in read_lines(url):
        if len(line.split()) > 1:
            raise InputError(f"{url}, line {number}: {line[:60]!r} is several words. Give one word a line.")
        words.update(line.split())
    if not words:
        raise InputError(f"{url} holds no words. Give one word a line.")
    return sorted(words)


def shipped_list(name: str) -> list[str]:
    """Read one of the word lists in the package's `data` folder."""
    return read_word_list(str(resources.files("lc_ray") / "data" / f"{name}.txt"))
