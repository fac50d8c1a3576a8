"""Keeping the best texts for each of many targets, while a BCN's shards go by in order."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from lc_ray.bcn.asking.matches import Matches
from lc_ray.bcn.asking.texts import Rows, Texts
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.store.folder import Folder

# A score is kept as a whole number of these steps, so that rounding can't decide between equal texts.
STEPS = 10_000
_HIGHEST = 2**32 - 1
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Question(Protocol):
    """What is searched for: one target, or many at once. It is small, and can be sent to a worker."""

    @property
    def targets(self) -> int:
        """The number of targets."""

    def matches(self, shard: LabelledShard) -> Matches:
        """Find a shard's words that count."""

    def scores(self, matches: Matches, texts: Texts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give a target, a text's place and its score for each pair that has one. A target's texts are in order."""

    def marks(self, matches: Matches) -> Matches:
        """Select, among the matches in one text, those that its score comes from."""


class Scored(NamedTuple):
    """Texts with their scores for some targets."""

    target: np.ndarray
    score: np.ndarray  # In STEPS.
    text_id: np.ndarray
    text_hash: np.ndarray

    @classmethod
    def of_table(cls, table: pa.Table) -> "Scored":
        """Take the columns of a table that `as_table` made."""
        return cls(*(table[name].to_numpy() for name in cls._fields))

    def as_table(self) -> pa.Table:
        """Make a table with a column for each field."""
        return pa.table(self._asdict())

    def take(self, rows: np.ndarray) -> "Scored":
        """Keep the rows that a mask or a list of places selects."""
        return Scored(*(column[rows] for column in self))


class Best:
    """The `depth` best texts of each target so far. Of equal scores the earlier wins, and of copies the better."""

    def __init__(self, targets: int, depth: int) -> None:
        self._depth = depth
        # The score that a new text must beat.
        self._to_beat = np.full(targets, -1, np.int64)
        nothing = np.empty(0, np.int64)
        self._parts = [Scored(nothing, nothing, nothing, np.empty(0, np.uint64))]
        self._new_rows = 0

    def add(self, scored: Scored) -> None:
        """Take in texts that come after all those so far. Among equal scores for a target, they must be in order."""
        self._parts.append(scored.take(scored.score > self._to_beat[scored.target]))
        self._new_rows += len(self._parts[-1].target)
        # Sorting only once the new rows outnumber the kept ones makes the total work linear.
        if self._new_rows > len(self._parts[0].target):
            self.ranked()

    def ranked(self) -> Scored:
        """List the best texts by target, and then from the best down."""
        every = Scored(*map(np.concatenate, zip(*self._parts, strict=True)))
        order = np.argsort(every.target << 32 | (_HIGHEST - every.score), kind="stable")
        copy_keys = every.text_hash + every.target.astype(np.uint64) * _ODD
        order = order[np.sort(np.unique(copy_keys[order], return_index=True)[1])]
        targets = every.target[order]
        counts = np.bincount(targets, minlength=len(self._to_beat))
        ranks = np.arange(len(order)) - (np.cumsum(counts) - counts)[targets]
        last = order[ranks == self._depth - 1]
        self._to_beat[every.target[last]] = every.score[last]
        self._parts = [every.take(order[ranks < self._depth])]
        self._new_rows = 0
        return self._parts[0]


def best_in(
    folder: Folder, question: Question, kinds: Sequence[Rows], depth: int, shards: list[LabelledShard]
) -> dict[Rows, Scored]:
    """Rank the sentences or the documents of a batch of shards, or both."""
    found: dict[Rows, list[Scored]] = {rows: [] for rows in kinds}
    for shard in shards:
        matches = question.matches(shard)
        if not len(matches.row):
            continue
        texts = Texts.read(folder, shard)
        scored = None
        for rows in kinds:
            if scored is None or texts["documents"] is not texts["sentences"]:
                scored = _scored(question, matches, texts[rows])
            found[rows].append(scored)
    return {rows: _ranked(parts, question.targets, depth) for rows, parts in found.items()}


def _scored(question: Question, matches: Matches, texts: Texts) -> Scored:
    targets, places, scores = question.scores(matches, texts)
    return Scored(targets, np.rint(scores * STEPS).astype(np.int64), texts.ids[places], texts.hashes[places])


def _ranked(parts: list[Scored], targets: int, depth: int) -> Scored:
    best = Best(targets, depth)
    for part in parts:
        best.add(part)
    return best.ranked()
