"""Quoting occurrences in their sentences. A shard of sentences is read only when one of them is asked for."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.corpus.written import Excerpt, excerpt
from lc_ray.run.stored import Stored


class Quote(NamedTuple):
    """An occurrence's sentence as words, its position among them, and the text as it was written."""

    words: list[str]
    position: int
    written: Excerpt


class _Shard(NamedTuple):
    """Those sentences of one shard that hold an occurrence, with their ascending ids."""

    ids: np.ndarray
    rows: pa.Table


class Excerpts:
    """The sentences of a run's occurrences. Several threads may use it at once.

    With `keep`, a shard stays in memory once it is read.
    """

    def __init__(self, stored: Stored, keep: bool) -> None:
        self._folder = stored.folder
        self._parts = stored["sentences"].parts
        self._starts = [part.start for part in self._parts]
        self._keep = keep
        self._kept: dict[int, _Shard] = {}
        tokens = stored.table("occurrences", "tokens", ["sentence_id", "position", "length"])
        self._sentence_id = tokens["sentence_id"].to_numpy()
        self._position = tokens["position"].to_numpy()
        # Only an occurrence of several words has a length.
        self._length = tokens["length"].to_numpy() if "length" in tokens.column_names else None

    def quote(self, token_ids: np.ndarray) -> list[Quote]:
        """Quote each of some occurrences."""
        by_shard: dict[int, list[int]] = {}
        for token_id in token_ids.tolist():
            by_shard.setdefault(bisect_right(self._starts, self._sentence_id[token_id]) - 1, []).append(token_id)
        quotes = {}
        for number, in_shard in by_shard.items():
            shard = self._shard(number)
            rows = shard.rows.take(np.searchsorted(shard.ids, self._sentence_id[in_shard])).to_pylist()
            for token_id, row in zip(in_shard, rows, strict=True):
                position = int(self._position[token_id])
                length = 1 if self._length is None else int(self._length[token_id])
                written = excerpt(row.get("text"), row["words"], position, length)
                quotes[token_id] = Quote(row["words"], position, written)
        return [quotes[token_id] for token_id in token_ids.tolist()]

    def read_all(self) -> None:
        """Read every shard ahead of need."""
        for number in range(len(self._parts)):
            self._shard(number)

    def _shard(self, number: int) -> _Shard:
        if number in self._kept:
            return self._kept[number]
        part = self._parts[number]
        first, stop = np.searchsorted(self._sentence_id, np.array([part.start, part.stop], self._sentence_id.dtype))
        ids = np.unique(self._sentence_id[first:stop])
        shard = _Shard(ids, self._folder.get_table(part.file, ["text", "words"]).take(ids - part.start))
        if self._keep:
            self._kept[number] = shard
        return shard
