"""Pairs of texts that a classifier reads together, such as a question and a sentence that may answer it.

A corpus stores one of the two as its text, and the other as an ordinary column. `paired` joins them for a model's head.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.corpus.chat import MESSAGES
from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.languages import LANGUAGE_CODE
from lc_ray.corpus.words import WORDS
from lc_ray.corpus.written import PAIR, WITH_SPACING, with_spacing
from lc_ray.errors import InputError

NO_PAIRS = "none"
# The columns of well-known data sets, each in the order in which models are trained on them.
USUAL_PAIRS = (
    *(("question", second) for second in ("sentence", "passage", "context")),
    *(("query", second) for second in ("passage", "document")),
    ("premise", "hypothesis"),
    ("text", "text_pair"),
    *(
        (stem + first, stem + second)
        for stem in ("sentence", "question", "text")
        for first, second in (("1", "2"), ("_1", "_2"), ("_a", "_b"))
    ),
)
_PAIRS = pa.struct({"first": pa.string(), "second": pa.string(), "first_words": pa.int64()})


@dataclass(frozen=True)
class Partner:
    """A column that holds the other text of each pair, and whether the model reads that before the corpus's text."""

    column: str
    comes_first: bool


class Halves(NamedTuple):
    """The texts of some pairs as sentences of their own, each with its pair's row and its first word's position."""

    table: pa.Table
    row: np.ndarray
    position: np.ndarray


def find_partners(
    columns: Collection[str], text_columns: Collection[str] | None, text_column: str | None, pair_column: str | None
) -> list[Partner]:
    """Find the columns that make pairs with a corpus's text. There are several only if its files differ.

    Args:
        columns: The corpus's other columns that have a value a sentence.
        text_columns: The columns that its files' text came from, or None if that wasn't recorded.
        text_column: The value of --text-column.
        pair_column: The value of --pair-column.

    Raises:
        InputError: --pair-column names no such column.
    """
    if pair_column == NO_PAIRS or MESSAGES in columns:
        return []
    of_text = [column_key(text_column)] if text_column else text_columns

    def is_text(name: str) -> bool:
        return _stored_as(name, columns) is None and (of_text is None or name in of_text)

    usual = {}
    for first, second in USUAL_PAIRS:
        for other, text in ((first, second), (second, first)):
            stored = _stored_as(other, columns)
            if stored and is_text(text):
                usual[stored] = Partner(stored, comes_first=other == first)
    if pair_column is None:
        return list(usual.values())
    named = _stored_as(column_key(pair_column), columns)
    if named is None:
        others = ", ".join(sorted(columns)) or "none"
        raise InputError(f"--pair-column is {pair_column!r:.60}, and the columns beside the text are: {others:.300}.")
    return [usual[named] if named in usual and not text_column else Partner(named, comes_first=False)]


def columns_beside_text(schema: pa.Schema) -> list[str]:
    """List the columns of a table of sentences that could hold another text."""
    own = ("source", "text", WITH_SPACING, LANGUAGE_CODE)
    return [field.name for field in schema if pa.types.is_string(field.type) and field.name not in own]


def _stored_as(name: str, columns: Collection[str]) -> str | None:
    """Find a file's column among a corpus's, which renames `text` and `source`."""
    return next((column for column in (f"corpus_{name}", name) if column in columns), None)


def pair_note(partners: Sequence[Partner]) -> str:
    """Tell the user which pairs the model is given."""
    orders = (f"{one.column} and the text" if one.comes_first else f"the text and {one.column}" for one in partners)
    return f"The model reads pairs: {', or '.join(orders)}. With --pair-column none it reads the text alone."


def both_texts(table: pa.Table, partners: Sequence[Partner]) -> pa.ChunkedArray:
    """Give each row's text followed by any other text of its pair, so that only whole pairs compare equal."""
    if not partners:
        return table["text"]
    rows = zip(table["text"].to_pylist(), _other_texts(table, partners), strict=True)
    return pa.chunked_array([[f"{text} {other}".strip() for text, (other, _) in rows]], pa.string())


def _other_texts(table: pa.Table, partners: Sequence[Partner]) -> list[tuple[str, bool]]:
    """List each row's other text, which is empty if it has none, and whether that comes first."""
    others = [("", False)] * len(table)
    for partner in partners:
        cells = table[partner.column].to_pylist() if partner.column in table.column_names else []
        for row, cell in enumerate(cells):
            if cell and cell.strip():
                others[row] = (with_spacing(cell.strip()), partner.comes_first)
    return others


def paired(table: pa.Table, partners: Sequence[Partner], split: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """Give each sentence the `text` and the `words` of its whole pair, and the column `PAIR`.

    `split` fills in the words of a table of texts. A row whose other text is missing stays as it is.
    """
    others = _other_texts(table, partners) if partners else []
    if not any(text for text, _ in others):
        return table
    of_language = {name: table[name] for name in ("source", LANGUAGE_CODE) if name in table.column_names}
    unsplit = pa.table({"text": [" ".join(text.split()) for text, _ in others], **of_language})
    other_words = split(unsplit.append_column("words", pa.nulls(len(table), WORDS)))["words"].to_pylist()
    own = table.select([name for name in ("text", "words", WITH_SPACING) if name in table.column_names]).to_pylist()
    for row, (other, comes_first), words in zip(own, others, other_words, strict=True):
        if other:
            halves = [(row.get(WITH_SPACING) or row["text"], row["words"]), (other, words)]
            (first, first_words), (second, second_words) = halves[::-1] if comes_first else halves
            row["text"] = " ".join(f"{first} {second}".split())
            row["words"] = first_words + second_words
            row[PAIR] = {"first": first, "second": second, "first_words": len(first_words)}
    table = table.drop_columns(["text", "words"])
    for name, kind in {"text": pa.string(), "words": WORDS, PAIR: _PAIRS}.items():
        table = table.append_column(name, pa.array([row.get(name) for row in own], kind))
    return table


def halves_of(table: pa.Table) -> Halves:
    """Take the pairs of a table apart again, as a run reads its sentences. Any other row stays whole."""
    if PAIR not in table.column_names:
        return Halves(table, np.arange(len(table)), np.zeros(len(table), np.int64))
    halves = []
    for number, row in enumerate(table.to_pylist()):
        pair = row[PAIR]
        words = row["words"]
        if pair:
            count = pair["first_words"]
            halves += [(pair["first"], words[:count], number, 0), (pair["second"], words[count:], number, count)]
        else:
            halves.append((row.get(WITH_SPACING) or row["text"], words, number, 0))
    texts, word_lists, rows, positions = zip(*halves, strict=True)
    return Halves(pa.table({"text": texts, "words": pa.array(word_lists, WORDS)}), np.array(rows), np.array(positions))
