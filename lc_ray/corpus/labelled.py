"""Sentences with a tag for every word: what a tagger learns from, and is scored on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lc_ray.corpus.formats import format_of, read_file
from lc_ray.corpus.formats.conll import find_columns, first_sentences, word_rows
from lc_ray.corpus.formats.conllu import CONLLU_COLUMNS
from lc_ray.corpus.parallel import label_file, read_parallel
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
    """Yield each sentence's words and tags from CoNLL columns. With one column of tags, `column` may be left out."""
    sample = first_sentences(url, encoding)
    if not sample:
        return
    columns = find_columns(sample)
    if not columns.tags:
        raise InputError(f"{url} has no tag. Put tabs or spaces between a word and its tags.")
    choices = [str(number) for number in columns.tags]
    only_choice = choices[0] if len(choices) == 1 else ""
    chosen = column or only_choice
    if chosen not in choices:
        raise InputError(
            f"{url} has {columns.width} columns, counted from 1, with the word in column {columns.words}. Give "
            f"--column a number from {choices[0]} to {choices[-1]}, or --labels if it is text with a sentence a line."
        )
    for _, rows in word_rows(url, encoding, columns, Counter()):
        yield [row[columns.words - 1] for row in rows], [row[int(chosen) - 1] or "_" for row in rows]
