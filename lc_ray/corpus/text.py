"""The one way that a user's file becomes text."""

import json
import lzma
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from typing import IO, Any

from lc_ray.errors import FaultError, InputError
from lc_ray.urls import is_url, locate, reaching

# In characters. docs/corpus.md states them.
LONGEST_LINE, LONGEST_WORD, LARGEST_JSON = 1_000_000, 10_000, 2**28
TOO_LONG = "too_long"
SKIPPED = "\0"  # stands for a skipped line of a quoted file
SKIP_REMEDY = "--skip-long-lines skips and counts such lines in a corpus."


@contextmanager
def opened(url: str, encoding: str | None) -> Iterator[IO[Any]]:
    """A file as text, or as bytes with no encoding. Compression goes by its name."""
    fs, path = locate(url)
    with reaching(url):
        try:
            with fs.open(path, "rt" if encoding else "rb", encoding=encoding, compression="infer") as file:
                yield file
        except UnicodeError as error:
            raise InputError(
                f"{url} is not {encoding} text ({getattr(error, 'reason', error)}). Save it as UTF-8, or name a "
                "corpus's encoding with --encoding (such as cp1252 or utf-16). A gzipped file's name must end in .gz."
            ) from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or error
            if isinstance(error, FaultError) or (is_url(url) and type(error) in (OSError, PermissionError)):
                raise
            raise InputError(f"Can't read {url}: {cause}. Check the path, and that the file is whole.") from None


def read_lines(
    url: str, encoding: str = "utf-8", skipped: Counter[str] | None = None, quoted: bool = False, exact: bool = False
) -> Iterator[tuple[int, str]]:
    """(line number from 1, line without its ending), in Unicode's composed form unless `exact`.

    A line over the limit is refused; or, given `skipped`, is counted there and comes as an empty one. In a `quoted`
    file it comes as SKIPPED, and is refused if it opens or closes a cell.
    """
    with opened(url, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), 1):
            if "\0" in line:
                raise UnicodeError(f"line {number} holds a NUL byte")
            if len(line) > LONGEST_LINE and not line.endswith("\n"):
                if skipped is None or (_pass_over(line, file) % 2 and quoted):
                    remedy = SKIP_REMEDY if skipped is None else "It can't be skipped, since a quoted cell runs on."
                    raise InputError(f"{url}, line {number} is over {LONGEST_LINE:,} characters long. {remedy}")
                skipped[TOO_LONG], line = skipped[TOO_LONG] + 1, SKIPPED if quoted else ""
            # Files joined with `cat` have byte-order marks on later lines too.
            line = line.rstrip("\n").removeprefix("\ufeff")
            yield number, line if exact else composed(line)


def _pass_over(start: str, file: IO[str]) -> int:
    """Read on to the line's end, and count its double quotes."""
    quotes = start.count('"')
    while start and not start.endswith("\n"):
        quotes += (start := file.readline(LONGEST_LINE)).count('"')
    return quotes


def composed(text: str) -> str:
    """An é is one word whether it was typed as one character or, as macOS may save it, as two."""
    return unicodedata.normalize("NFC", text)


def parse_json(text: str, where: str) -> Any:
    """Numbers stay the text that they were."""
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise InputError(f"{where} is not valid JSON: {error.msg}, at {line}character {error.colno}.") from None
    except RecursionError:
        raise InputError(f"{where} nests its JSON too deeply.") from None


def read_json(url: str, encoding: str = "utf-8") -> Any:
    with opened(url, encoding) as file:
        text = file.read(LARGEST_JSON + 1)
    if len(text) > LARGEST_JSON:
        raise InputError(f"{url} is over {LARGEST_JSON:,} characters, too large to read whole. Give JSON Lines.")
    return parse_json(text.removeprefix("\ufeff"), url)


def opening(url: str, encoding: str = "utf-8") -> str:
    """How a file begins."""
    with opened(url, encoding) as file:
        return file.read(4096).lstrip("\ufeff \t\n")


def read_word_list(url: str) -> list[str]:
    """The distinct words of a file that has one a line."""
    words = set()
    for number, line in read_lines(url):
        if len(line.split()) > 1:
            raise InputError(f"{url}, line {number}: {line[:60]!r} is several words. Give one word a line.")
        words.update(line.split())
    if not words:
        raise InputError(f"{url} holds no words. Give one word a line.")
    return sorted(words)


def shipped_list(name: str) -> list[str]:
    """A word list that comes with the package."""
    return read_word_list(str(resources.files("lc_ray") / "data" / f"{name}.txt"))
