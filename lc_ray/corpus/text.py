"""The one way that a user's file becomes lines of text."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from importlib import resources

import fsspec

from lc_ray.errors import InputError


def read_lines(url: str, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """(line number from 1, line without its ending). Compression goes by the file's name."""
    try:
        fs, path = fsspec.core.url_to_fs(url)
        with fs.open(path, "rt", encoding=encoding, compression="infer") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UnicodeError(f"line {number} holds a NUL byte")
                # Files joined with `cat` have byte-order marks on later lines too.
                yield number, line.rstrip("\n").removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"{url} is not {encoding} text ({getattr(error, 'reason', error)}). Save it as UTF-8, or name a "
            "corpus's encoding with --encoding (such as cp1252 or utf-16). A gzipped file's name must end in .gz."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Can't read {url}: {cause}. Check the path, and that the file is whole.") from None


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
