"""Estimating how many sentences a file has, from its beginning."""

from collections import Counter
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
# That is unless they have more characters than this.
COUNTED_CHARACTERS = 2**23
_BYTES_LOOKED_AT = 2**23
_FORMATS_OF_LINES = ("text", "json", "csv", "conll", "conllu")


class Length(NamedTuple):
    """A number of sentences with their characters, and whether they were all counted."""

    sentences: int
    characters: int
    is_exact: bool

    def times(self, factor: float) -> "Length":
        """Estimate the length of so many times as much text."""
        return Length(max(1, round(self.sentences * factor)), round(self.characters * factor), is_exact=False)


def estimate_length(file: CorpusFile, encoding: str) -> Length:
    """Count a file's first sentences, and scale the count by the share of the file's lines that they take up.

    A file whose lines say nothing of its sentences, such as XML or a zip archive, is read to its end.
    """
    count = 0
    characters = 0
    may_scale = not file.name.startswith("<")
    for sentence in file.sentences(Counter()):
        count += 1
        characters += len(sentence["text"])
        if may_scale and (count > COUNTED_SENTENCES or characters > COUNTED_CHARACTERS):
            all_lines = estimate_lines(file.name, file.file_format, encoding)
            if all_lines:
                return Length(count, characters, is_exact=False).times(max(1, all_lines / sentence["line"]))
            may_scale = False
    return Length(count, characters, is_exact=True)


def estimate_lines(url: str, file_format: str, encoding: str) -> float | None:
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
