"""Sentences with a tag for every word: what a tagger learns from, and is scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lc_ray.corpus.columns import sentence_rows
from lc_ray.corpus.conllu import CONLLU_COLUMNS
from lc_ray.corpus.parallel import label_file, read_parallel
from lc_ray.corpus.readers import format_of, read_file
from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError


@dataclass(frozen=True)
class Labelled:
    words: list[list[str]]
    tags: list[list[str]]

    def __len__(self) -> int:
        return len(self.words)

    def take(self, ids: Sequence[int]) -> "Labelled":
        return Labelled([self.words[i] for i in ids], [self.tags[i] for i in ids])


def read_labelled(url: str, column: str | None, labels: str | None = None, encoding: str = "utf-8") -> Labelled:
    """From parallel files, CoNLL-U or CoNLL columns. `x.word` and `x.in` find their `x.label` by themselves."""
    labels = labels or label_file(url)
    if labels:
        pairs = [(words, tags) for _, words, tags in read_parallel(url, labels, encoding)]
    elif ".conllu" in url.lower() and format_of(url) == "conllu":
        pairs = list(_from_conllu(url, column, encoding))
    else:
        pairs = list(_from_columns(url, column, encoding))
    if not pairs:
        raise InputError(f"{url} holds no sentence. Give CoNLL-U, CoNLL columns, or text with a file of labels.")
    return Labelled([words for words, _ in pairs], [tags for _, tags in pairs])


def _from_conllu(url: str, column: str | None, encoding: str) -> Iterator[tuple[list[str], list[str]]]:
    known = {key: name for name, i in CONLLU_COLUMNS.items() if name != "words" for key in (name, str(i + 1))}
    if (name := known.get((column or "").lower())) is None:
        choices = ", ".join(dict.fromkeys(known.values()))
        raise InputError(
            f"{url} is CoNLL-U, so give --column one of {choices}" + (f"; got {column}." if column else ".")
        )
    for block in read_file(url, encoding):
        for words, tags in zip(block["words"].to_pylist(), block[name].to_pylist(), strict=True):
            yield words, [tag or "_" for tag in tags]


def _from_columns(url: str, column: str | None, encoding: str) -> Iterator[tuple[list[str], list[str]]]:
    for line, rows in sentence_rows(read_lines(url, encoding), url):
        width = len(rows[0])
        if width == 1:
            raise InputError(f"{url}, line {line} has no tag. Put tabs or spaces between a word and its tags.")
        if len(rows) > 3 and all(row[0] == str(i) for i, row in enumerate(rows, 1)) and width > 2:
            raise InputError(f"{url}, line {line}: the first column counts the words. Put the words there.")
        if (column or ("2" if width == 2 else "")) not in map(str, range(2, width + 1)):
            raise InputError(
                f"{url} has {width} columns, counted from 1, with the word first. Give --column a number from 2 to "
                f"{width}, or --labels if it is text with a sentence a line."
            )
        yield [row[0] for row in rows], [row[int(column or 2) - 1] or "_" for row in rows]
