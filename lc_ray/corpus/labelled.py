"""Sentences with a tag for every word: what a tagger learns from, and is scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lc_ray.corpus.formats.conll import sentence_rows
from lc_ray.corpus.formats.conllu import CONLLU_COLUMNS
from lc_ray.corpus.parallel import label_file, read_parallel
from lc_ray.corpus.readers import format_of, read_file
from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError


@dataclass(frozen=True)
class Labelled:
    """Sentences and their tags, where `tags[i][j]` belongs to the word `words[i][j]`."""

    words: list[list[str]]
    tags: list[list[str]]

    def __len__(self) -> int:
        return len(self.words)

    def take(self, ids: Sequence[int]) -> "Labelled":
        """Select the sentences with these numbers, in this order."""
        return Labelled([self.words[i] for i in ids], [self.tags[i] for i in ids])


def read_labelled(url: str, column: str | None, labels: str | None = None, encoding: str = "utf-8") -> Labelled:
    """Read tagged sentences from parallel files, CoNLL-U or CoNLL columns.

    `column` is the name or number of the column of tags. `labels` is a parallel file of tags, which `x.word` and `x.in`
    find by themselves as `x.label`.
    """
    labels = labels or label_file(url)
    if labels:
        pairs = [(line.words, line.labels) for line in read_parallel(url, labels, encoding)]
    elif ".conllu" in url.lower() and format_of(url) == "conllu":
        pairs = list(_from_conllu(url, column, encoding))
    else:
        pairs = list(_from_columns(url, column, encoding))
    if not pairs:
        raise InputError(f"{url} holds no sentence. Give CoNLL-U, CoNLL columns, or text with a file of labels.")
    return Labelled([words for words, _ in pairs], [tags for _, tags in pairs])


def _from_conllu(url: str, column: str | None, encoding: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each sentence's words and tags from a CoNLL-U file."""
    name = _conllu_column(url, column)
    for block in read_file(url, encoding):
        for words, tags in zip(block["words"].to_pylist(), block[name].to_pylist(), strict=True):
            yield words, [tag or "_" for tag in tags]


def _conllu_column(url: str, column: str | None) -> str:
    """Find the column of tags that the user gave by its name, or by its number counted from 1."""
    names = [name for name in CONLLU_COLUMNS if name != "words"]
    for name in names:
        number = str(CONLLU_COLUMNS[name] + 1)
        if column and column.lower() in (name, number):
            return name
    ending = f"; got {column}." if column else "."
    raise InputError(f"{url} is CoNLL-U, so give --column one of {', '.join(names)}{ending}")


def _from_columns(url: str, column: str | None, encoding: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each sentence's words and tags from CoNLL columns. With only two columns, `column` may be left out."""
    for line, rows in sentence_rows(read_lines(url, encoding), url):
        width = len(rows[0])
        if width == 1:
            raise InputError(f"{url}, line {line} has no tag. Put tabs or spaces between a word and its tags.")
        is_numbered = all(row[0] == str(number) for number, row in enumerate(rows, 1))
        if is_numbered and len(rows) > 3 and width > 2:
            raise InputError(f"{url}, line {line}: the first column counts the words. Put the words there.")
        only_choice = "2" if width == 2 else ""
        chosen = column or only_choice
        if chosen not in map(str, range(2, width + 1)):
            raise InputError(
                f"{url} has {width} columns, counted from 1, with the word first. Give --column a number from 2 to "
                f"{width}, or --labels if it is text with a sentence a line."
            )
        place = int(chosen) - 1
        yield [row[0] for row in rows], [row[place] or "_" for row in rows]
