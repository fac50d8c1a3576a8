"""Estimating how many sentences a file has, from its beginning."""

from collections import Counter
from itertools import islice
from typing import NamedTuple

import pyarrow.parquet as pq
from fsspec.compression import compr
from fsspec.utils import infer_compression

from lc_ray.corpus.formats.json_table import is_one_value
from lc_ray.corpus.ranges import count_lines, size_of
from lc_ray.corpus.readers import CorpusFile
from lc_ray.corpus.text import opened
from lc_ray.urls import locate, reaching

# A file of up to this many sentences is counted exactly.
COUNTED_SENTENCES = 50_000
_BYTES_LOOKED_AT = 2**23
_FORMATS_OF_LINES = ("text", "json", "csv", "conll", "conllu")


class Length(NamedTuple):
    """A number of sentences, and whether they were all counted."""

    sentences: int
    is_exact: bool


def estimate_length(file: CorpusFile, encoding: str) -> Length:
    """Count a file's first sentences, and scale the count by the share of the file's lines that they take up.

    A file whose lines say nothing of its sentences, such as XML or a zip archive, is read to its end.
    """
    sentences = iter(file.sentences(Counter()))
    lines = [sentence["line"] for sentence in islice(sentences, COUNTED_SENTENCES + 1)]
    if len(lines) <= COUNTED_SENTENCES:
        return Length(len(lines), is_exact=True)
    all_lines = None if file.name.startswith("<") else _estimate_lines(file.name, file.file_format, encoding)
    if not all_lines:
        return Length(len(lines) + sum(1 for _ in sentences), is_exact=True)
    return Length(max(len(lines), round(len(lines) * all_lines / lines[-1])), is_exact=False)


def _estimate_lines(url: str, file_format: str, encoding: str) -> float | None:
    """Estimate a file's lines or rows, or return None if that can't be done from its beginning."""
    if file_format == "parquet":
        with opened(url, None) as file:
            return pq.ParquetFile(file).metadata.num_rows
    compression = infer_compression(url)
    is_a_list = file_format == "json" and is_one_value(url, encoding)
    if file_format not in _FORMATS_OF_LINES or compression == "zip" or is_a_list:
        return None
    fs, path = locate(url)
    with reaching(url), fs.open(path, "rb") as stored:
        beginning = compr[compression](stored, mode="rb").read(_BYTES_LOOKED_AT)
        text = beginning.decode(encoding, errors="ignore")
        return count_lines(text.encode()) * size_of(url) / stored.tell()
