"""Quoting a sentence or a document as it was written, with some of its words marked."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.corpus.written import text_with_spans

# A text that is too long to quote is shown this many words to either side of its first marks.
_REACH = 8
_GAP = "…"


class Piece(NamedTuple):
    """A stretch of a quotation."""

    text: str
    is_marked: bool


def quote(sentences: pa.Table, marks: pa.Table, most_words: int = 60) -> list[Piece]:
    """Quote consecutive sentences. `marks` has a `sentence_id`, a `position` and a `length` for each mark."""
    words: list[str] = []
    # What stands between each word and the one before it.
    spaces: list[str] = []
    first_words = {}
    for row in sentences.select(["sentence_id", "text", "words"]).to_pylist():
        first_words[row["sentence_id"]] = len(words)
        text, spans, _ = text_with_spans(row, row["words"])
        ends = [None, *(stop for _, stop in spans)]
        words += [text[start:stop] for start, stop in spans]
        spaces += [" " if end is None else text[end:start] for end, (start, _) in zip(ends, spans, strict=False)]

    is_marked = np.zeros(len(words), bool)
    for mark in marks.to_pylist():
        first = first_words[mark["sentence_id"]] + mark["position"]
        is_marked[first : first + mark["length"]] = True

    pieces: list[Piece] = []
    previous = -1
    for place in _shown_words(is_marked, most_words):
        if place > previous + 1:
            pieces.append(Piece(f" {_GAP} " if pieces else f"{_GAP} ", False))
        elif pieces:
            pieces.append(Piece(spaces[place], bool(is_marked[previous] and is_marked[place])))
        pieces.append(Piece(words[place], bool(is_marked[place])))
        previous = place
    if previous < len(words) - 1:
        pieces.append(Piece(f" {_GAP}", False))
    runs = groupby(filter(lambda piece: piece.text, pieces), key=lambda piece: piece.is_marked)
    return [Piece("".join(piece.text for piece in run), marked) for marked, run in runs]


def _shown_words(is_marked: np.ndarray, most_words: int) -> list[int]:
    """List the places of the words that a quotation has room for."""
    if len(is_marked) <= most_words:
        return list(range(len(is_marked)))
    is_near = np.convolve(is_marked, np.ones(2 * _REACH + 1), "same") > 0
    return np.flatnonzero(is_near)[:most_words].tolist()


def in_brackets(pieces: Sequence[Piece]) -> str:
    """Write a quotation as plain text, with each mark as [[word]]."""
    return "".join(f"[[{piece.text}]]" if piece.is_marked else piece.text for piece in pieces)


def by_shard(shards: Sequence[LabelledShard], ids: Sequence[int]) -> list[tuple[LabelledShard, list[int]]]:
    """Sort some sentence_ids or document_ids into the shards that hold them."""
    groups = groupby(sorted(set(ids)), key=lambda text_id: bisect_right(shards, text_id, key=lambda shard: shard.start))
    return [(shards[after - 1], list(own)) for after, own in groups]
