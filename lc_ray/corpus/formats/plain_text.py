"""Plain text: a sentence a line, or paragraphs. A file that no other format claims is read this way."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

from lc_ray.corpus import prose
from lc_ray.corpus.files import existing
from lc_ray.corpus.formats import PLAIN_TEXT, Format
from lc_ray.corpus.parallel import label_file, labels_whole_sentences, read_parallel
from lc_ray.corpus.ranges import LineRange, NoRangesError, count_lines, line_ranges
from lc_ray.corpus.readers import (
    CorpusFile,
    FileReading,
    Parsed,
    Ranges,
    Sentence,
    check_is_not_conllu,
    sentence_per_line,
)
from lc_ray.corpus.shapes import check_is_text
from lc_ray.corpus.text import lines_in, read_lines
from lc_ray.corpus.words import WORDS
from lc_ray.urls import is_url

_LOOK_AHEAD = 200


def open_text(url: str, encoding: str, reading: FileReading) -> CorpusFile:
    """Open a text file. If a parallel file has a label for each of its words, they become the column `label`."""
    labels = existing(label_file(url))
    if labels and not labels_whole_sentences(url, labels, encoding):
        return CorpusFile(url, reading, lambda _: _labelled_sentences(url, labels, encoding), {"label": WORDS}, labels)
    # Looking now also stops a run that has the file stored as text. A remote file would cost a request, so it waits.
    if not is_url(url):
        _checked_lines(url, encoding, reading, Counter())
    ranges = Ranges(partial(_cut, url, encoding, reading), partial(_parse, encoding, reading))
    return CorpusFile(url, reading, partial(_sentences, url, encoding, reading), ranges=ranges)


FORMAT = Format(PLAIN_TEXT, "Text with a sentence a line", open_text, suffixes=(".txt",))


def _checked_lines(url: str, encoding: str, reading: FileReading, tally: Counter[str]) -> Iterator[tuple[int, str]]:
    """Begin to read a file's lines. Unless --read-as says that it is text, refuse one that has columns."""
    lines = read_lines(url, encoding, reading.skipped_lines(tally))
    if reading.read_as:
        return lines
    head = list(islice(lines, _LOOK_AHEAD))
    for number, line in head:
        check_is_not_conllu(line, f"{url}, line {number}")
    check_is_text([line for _, line in head], url)
    return chain(head, lines)


def _sentences(url: str, encoding: str, reading: FileReading, tally: Counter[str]) -> Iterator[Sentence]:
    lines = _checked_lines(url, encoding, reading, tally)
    if reading.split_sentences:
        return prose.from_paragraphs(lines, reading.language, reading.splitter)
    return sentence_per_line(lines, url, reading)


def _cut(url: str, encoding: str, reading: FileReading) -> Iterator[LineRange]:
    if reading.split_sentences:
        raise NoRangesError("with --split-sentences a sentence may run over several lines")
    _checked_lines(url, encoding, reading, Counter())
    return line_ranges(url, encoding)


def _parse(encoding: str, reading: FileReading, lines: LineRange, first_line: int, tally: Counter[str]) -> Parsed:
    data = lines.read()
    numbered = lines_in(data, first_line, lines.url, encoding, reading.skipped_lines(tally))
    return Parsed(sentence_per_line(numbered, lines.url, reading), count_lines(data))


def _labelled_sentences(url: str, labels: str, encoding: str) -> Iterator[Sentence]:
    for line in read_parallel(url, labels, encoding):
        yield {"line": line.number, "text": " ".join(line.words), "words": line.words, "label": line.labels}
