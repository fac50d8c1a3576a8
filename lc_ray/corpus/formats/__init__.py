"""The formats that a corpus may have, one module each, and opening a file in the format that it has.

To add a format, add a module here that defines a `Format`. Nothing else lists the formats or their suffixes.
`conll.py` is a short example.
"""

import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath

import pyarrow as pa
from fsspec.utils import infer_compression

from lc_ray.corpus.readers import DEFAULT_READING, CorpusFile, FileReading
from lc_ray.declarations import declared_in
from lc_ray.errors import InputError
from lc_ray.urls import locate

PLAIN_TEXT = "text"
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".lzma", ".zst", ".zip")
_OTHER_PACKINGS = (".lz4", ".7z", ".rar", ".tar", ".tgz", *(f".tar{suffix}" for suffix in _COMPRESSIONS))
_DOCUMENTS = (".xls", ".ods", ".docx", ".doc", ".odt", ".rtf", ".pdf")


@dataclass(frozen=True)
class Format:
    """A kind of corpus file, and how to read one.

    Attributes:
        name: A short name that no other format has.
        description: What such a file holds, in a line.
        open: Opens a file, given its URL, its encoding and the reading settings. It reads the first lines at most.
        suffixes: The endings, in lower case, that mark such a file. A suffix of compression may follow them.
        archives: The whole names, in lower case, of archives that `open` unpacks by itself.
        is_table: Whether a file has rows, whose text can be kept with its line breaks.
    """

    name: str
    description: str
    open: Callable[[str, str, FileReading], CorpusFile]
    suffixes: tuple[str, ...] = ()
    archives: tuple[str, ...] = ()
    is_table: bool = False


@cache
def all_formats() -> dict[str, Format]:
    """Find the formats that this folder's modules declare, and return them by name."""
    return {declared.name: declared for declared in declared_in(sys.modules[__name__], Format)}


def file_suffixes() -> tuple[str, ...]:
    """List the endings that mark a name as that of a corpus file: every format's, and those of compression."""
    suffixes: list[str] = []
    for candidate in all_formats().values():
        suffixes += candidate.suffixes
    return (*suffixes, *_COMPRESSIONS)


def format_of(url: str) -> str:
    """Name a file's format, judging by the file's name alone. An unknown suffix means plain text.

    Raises:
        InputError: If the file is an office document or a PDF.
    """
    name = url.lower()
    if url.startswith(("http://", "https://")):
        name = name.partition("?")[0]
    path = PurePosixPath(name)
    for candidate in all_formats().values():
        if path.name in candidate.archives:
            return candidate.name
    if infer_compression(str(path)):
        path = path.with_suffix("")
    if path.suffix in _DOCUMENTS:
        raise InputError(f"{url}: {path.suffix} files can't be read. Save it as text or CSV, in UTF-8.")
    for candidate in all_formats().values():
        if path.suffix in candidate.suffixes:
            return candidate.name
    return PLAIN_TEXT


def open_file(url: str, encoding: str, reading: FileReading = DEFAULT_READING) -> CorpusFile:
    """Open a corpus file in any format. Only its first lines are read here."""
    file_format = all_formats()[reading.read_as or format_of(url)]
    if not file_format.archives:
        _check_compression(url)
    return replace(file_format.open(url, encoding, reading), file_format=file_format.name)


def read_file(url: str, encoding: str) -> Iterator[pa.Table]:
    """Read a corpus file as blocks of sentences, with the default settings."""
    return open_file(url, encoding).blocks(Counter())


def _check_compression(url: str) -> None:
    """Refuse a file that can't be unpacked as it is read, and a zip archive that isn't one file of its format."""
    name = url.lower()
    # fsspec reads .lz4 only if its library is installed, and would take a .tar.gz for one gzipped file.
    if name.endswith(_OTHER_PACKINGS) and infer_compression(url) != "lz4":
        raise InputError(f"{url} is packed in a way that can't be read. Unpack it, or use gzip, zstd, bzip2 or xz.")
    if name.endswith(".zip"):
        fs, path = locate(url)
        # A broken archive is reported when it is read.
        with fs.open(path) as file, suppress(zipfile.BadZipFile):
            members = zipfile.ZipFile(file).namelist()
            if len(members) != 1 or format_of(members[0]) != format_of(url):
                raise InputError(f"{url} holds {', '.join(members[:3]):.200}. Unpack it, and name those files.")
