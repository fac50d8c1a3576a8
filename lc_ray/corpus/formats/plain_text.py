"""Plain text: a sentence a line, or paragraphs. A file that no other format claims is read this way."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from lc_ray.corpus import prose
from lc_ray.corpus.files import existing
from lc_ray.corpus.formats import Format
from lc_ray.corpus.parallel import label_file, labels_whole_sentences, read_parallel
from lc_ray.corpus.readers import PLAIN_TEXT, CorpusFile, Reading, Sentence, sentence_per_line
from lc_ray.corpus.text import read_lines
from lc_ray.corpus.words import WORDS


def open_text(url: str, encoding: str, reading: Reading) -> CorpusFile:
    """Open a text file. If a parallel file has a label for each of its words, they become the column `label`."""
    labels = existing(label_file(url))
    if labels and not labels_whole_sentences(url, labels, encoding):
        return CorpusFile(url, reading, lambda _: _labelled_sentences(url, labels, encoding), {"label": WORDS}, labels)
    return CorpusFile(url, reading, partial(_sentences, url, encoding, reading))


FORMAT = Format(PLAIN_TEXT, "Text with a sentence a line", open_text, suffixes=(".txt",))


def _sentences(url: str, encoding: str, reading: Reading, tally: Counter[str]) -> Iterator[Sentence]:
    lines = read_lines(url, encoding, reading.skipped_lines(tally))
    if reading.split_sentences:
        return prose.from_paragraphs(lines, reading.language)
    return sentence_per_line(lines, url)


def _labelled_sentences(url: str, labels: str, encoding: str) -> Iterator[Sentence]:
    for line in read_parallel(url, labels, encoding):
        yield {"line": line.number, "text": " ".join(line.words), "words": line.words, "label": line.labels}
