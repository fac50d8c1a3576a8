"""Cutting a large file of lines into ranges that workers can parse side by side."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, TypeVar

from fsspec.utils import infer_compression

from lc_ray.corpus.text import LONGEST_LINE, opened
from lc_ray.urls import in_bucket, locate, reaching

Item = TypeVar("Item")
RANGE_BYTES = 2**21
# In these encodings, a byte that looks like a line feed always is one.
_CUT_AT_ANY_LINE_FEED = ("utf-8", "ascii", "iso8859-1", "cp1252")
# A character takes at most four bytes.
_LONGEST_LINE_BYTES = 4 * LONGEST_LINE
_STEP_BYTES = 2**16


class NoRangesError(Exception):
    """A file can be read only from its start to its end. The message says why."""


@dataclass(frozen=True)
class LineRange:
    """Some whole lines of a file.

    Attributes:
        url: The file.
        start: The range has the lines that follow the first line feed from this byte on, or all from byte 0.
        data: The lines' bytes, if the driver has read them. Otherwise the worker reads them from the object store.
    """

    url: str
    start: int = 0
    data: bytes | None = None

    def read(self) -> bytes:
        """Return the lines' bytes. Raises NoRangesError if no line ends near one of the range's ends."""
        if self.data is not None:
            return self.data
        fs, path = locate(self.url)
        with reaching(self.url), fs.open(path, "rb", cache_type="none") as file:
            file.seek(self.start)
            data = file.read(RANGE_BYTES)
            data += _to_line_feed(file)[0]
        return data.partition(b"\n")[2] if self.start else data


def line_ranges(url: str, encoding: str) -> Iterator[LineRange]:
    """Cut a file into ranges, in order. Raises NoRangesError if its encoding or its lines don't allow that.

    The workers read a file in an object store themselves. A file on a disk may be on this machine alone, and a
    compressed one has no middle to start from, so the bytes of those are read here.
    """
    if encoding not in _CUT_AT_ANY_LINE_FEED:
        raise NoRangesError(f"it is in {encoding}")
    if in_bucket(url) and not infer_compression(url):
        for start in range(0, size_of(url), RANGE_BYTES):
            yield LineRange(url, start)
        return
    with opened(url, None) as file:
        carried = b""
        while True:
            data = carried + file.read(RANGE_BYTES)
            if not data:
                return
            end_of_line, carried = _to_line_feed(file)
            yield LineRange(url, data=data + end_of_line)


def grouped(items: Iterable[Item], bytes_in: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Gather the records of a file that has no lines into ranges."""
    group: list[Item] = []
    size = 0
    for item in items:
        group.append(item)
        size += bytes_in(item)
        if size >= RANGE_BYTES:
            yield group
            group = []
            size = 0
    if group:
        yield group


def count_lines(data: bytes) -> int:
    """Count the line ends in some bytes, whether they are those of Unix, Windows or old Macs."""
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def size_of(url: str) -> int:
    """Return a file's size in bytes as it is stored, or 0 if its server doesn't say."""
    fs, path = locate(url)
    with reaching(url):
        return fs.size(path) or 0


def _to_line_feed(file: IO[bytes]) -> tuple[bytes, bytes]:
    """Read on to a line feed or the file's end. Return the bytes up to and including it, and those read beyond it."""
    data = b""
    while len(data) <= _LONGEST_LINE_BYTES:
        step = file.read(_STEP_BYTES)
        before, line_feed, after = step.partition(b"\n")
        data += before + line_feed
        if line_feed or not step:
            return data, after
    raise NoRangesError(f"it has no line feed in {_LONGEST_LINE_BYTES:,} bytes")
