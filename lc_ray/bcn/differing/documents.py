"""Finding the documents that count: those that are in a group, and are no copy of an earlier one of that group.

Each batch of shards sends its documents' hashes to the workers that look after them. Those keep the first of each
hash, and send its id back. So copies are found across the whole BCN, and no process holds more than a part of it.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.asking.scanning import Scanner
from lc_ray.bcn.asking.texts import Texts
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.differing.exchange import Exchange
from lc_ray.bcn.differing.groups import MOST_GROUPS, Grouping, Groups, ShardOfFile, keys_of, keys_of_texts
from lc_ray.corpus.sample import text_hashes
from lc_ray.errors import InputError
from lc_ray.store.folder import Folder

# One worker looks for copies among at most about this many documents.
PART_DOCUMENTS = 4_000_000


class Batch(NamedTuple):
    """Consecutive shards, numbered among the batches."""

    number: int
    shards: list[ShardOfFile]


@dataclass(frozen=True)
class Counted:
    """Tells a worker which documents count, and in which group.

    Attributes:
        folder: The BCN's folder.
        grouping: What tells a document's value.
        keys: The key of each group.
        firsts: Holds, for each batch, the ids of the documents that are the first of their copies.
    """

    folder: Folder
    grouping: Grouping
    keys: list[str]
    firsts: Exchange

    def shards(self, batch: Batch) -> Iterator[tuple[LabelledShard, Texts, np.ndarray]]:
        """Yield each shard that has a document that counts, its documents, and the group of each or else -1."""
        firsts = self.firsts.receive(batch.number)
        for job in batch.shards:
            documents = Texts.read(self.folder, job.shard)["documents"]
            keys = keys_of(self.grouping.values(self.folder, job, len(documents)))
            groups = pc.index_in(keys, pa.array(self.keys)).fill_null(-1).to_numpy().astype(np.int64)
            groups[~np.isin(documents.ids, firsts)] = -1
            if (groups >= 0).any():
                yield job.shard, documents, groups


@dataclass(frozen=True)
class _CopyFinder:
    """The work of the two rounds. `wanted` has the keys that --group names, and `starts` each batch's first id."""

    folder: Folder
    grouping: Grouping
    wanted: list[str]
    starts: np.ndarray
    hashes: Exchange
    firsts: Exchange

    def send_hashes(self, batch: Batch) -> Counter[str | None]:
        """Send a batch's hashes, and count the documents of each value. Those that aren't wanted count as None."""
        counts: Counter[str | None] = Counter()
        parts = []
        for job in batch.shards:
            documents = Texts.read(self.folder, job.shard)["documents"]
            values = self.grouping.values(self.folder, job, len(documents))
            keys = keys_of(values).dictionary_encode()
            hashes = documents.hashes ^ text_hashes(keys.dictionary, 1)[keys.indices.to_numpy()]
            parts.append(np.stack([hashes.view(np.int64), documents.ids], 1))
            if self.wanted:
                values = pc.if_else(pc.is_in(keys, pa.array([*self.wanted, ""])), values, None)
            counts.update({row["values"]: row["counts"] for row in values.value_counts().to_pylist()})
        # A document with millions of copies would otherwise swamp one worker.
        rows = _first_of_each_hash(np.concatenate(parts))
        self.hashes.send(batch.number, rows, rows[:, 0] % self.hashes.receivers)
        return counts

    def send_firsts(self, part: int) -> None:
        """Send the id of the first document with each of one part's hashes back to its batch."""
        ids = _first_of_each_hash(self.hashes.receive(part).reshape(-1, 2))[:, 1]
        self.firsts.send(part, ids, np.searchsorted(self.starts, ids, "right") - 1)


def _first_of_each_hash(rows: np.ndarray) -> np.ndarray:
    return rows[np.unique(rows[:, 0], return_index=True)[1]]


def find_documents(
    folder: Folder,
    batches: Sequence[Batch],
    grouping: Grouping,
    by: str,
    wanted: Sequence[str],
    scratch: tuple[Folder, str],
    scanner: Scanner,
) -> tuple[Groups, Counted, int]:
    """Find the groups, the documents that count, and the number of documents that --group leaves out.

    `by` and `wanted` are the values of --by and --group. `scratch` is a directory in a folder, for the workers' files.

    Raises:
        InputError: There are fewer than two groups, or too many.
    """
    sentences = sum(job.shard.sentences.rows for batch in batches for job in batch.shards)
    parts = math.ceil(sentences / PART_DOCUMENTS)
    hashes = Exchange(scratch[0], f"{scratch[1]}/hashes", len(batches), parts)
    firsts = Exchange(scratch[0], f"{scratch[1]}/firsts", parts, len(batches))
    starts = np.array([batch.shards[0].shard.start for batch in batches])
    finder = _CopyFinder(folder, grouping, keys_of_texts(wanted), starts, hashes, firsts)
    counts: Counter[str | None] = Counter()
    for own in scanner.map("Reading the groups", finder.send_hashes, batches):
        counts += own
        if len(counts.keys() - {"", None}) > MOST_GROUPS:
            raise InputError(
                f"--by {by} gives over {MOST_GROUPS:,} groups. Give a column with fewer values, or choose with --group."
            )
    groups = Groups.of({value: count for value, count in counts.items() if value is not None}, by, wanted)
    for _ in scanner.map("Finding copies", finder.send_firsts, range(parts), "parts"):
        pass
    return groups, Counted(folder, grouping, groups.keys, firsts), counts[None]
