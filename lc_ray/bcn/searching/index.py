"""A BCN's index: the best sentences and documents of every concept and every label, so that a search reads few shards.

A layer has one file for its concepts and one for its labels. Each says which shards and labels it was made from. It
is extended when shards have been added, and made again when anything else has changed or it is damaged.
"""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.asking.scanning import Scanner, in_batches
from lc_ray.bcn.asking.texts import Rows
from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.instances import InstanceReader
from lc_ray.bcn.searching.named import Concepts, Labels
from lc_ray.bcn.searching.ranking import Best, Scored, best_in
from lc_ray.errors import FaultError, InputError
from lc_ray.run.records import digest
from lc_ray.store.checksums import checksum_of
from lc_ray.store.folder import StoredFile, parquet_bytes

# The index has this many sentences, and this many documents, for each target.
DEPTH = 100
# This must rise when the ranking changes.
_VERSION = 1
_KINDS: tuple[Rows, ...] = get_args(Rows)


def index_for_search(bcn: Bcn, scanner: Scanner) -> None:
    """Bring the index of every layer of a finished BCN up to date."""
    shards = list(bcn.shards())
    for layer in bcn.layers:
        own = bcn.only(layer)
        indexed(own, Concepts.of(own), shards, scanner)
        labels = Labels(InstanceReader.of(own))
        if labels.targets:
            indexed(own, labels, shards, scanner)


def indexed(
    bcn: Bcn, question: Concepts | Labels, shards: Sequence[LabelledShard], scanner: Scanner
) -> dict[Rows, Scored]:
    """Give the best texts of all a question's targets. What the index lacks is worked out, and stored if it can be."""
    index = _IndexFile(bcn, question, shards)
    covered, stored = index.read()
    if stored and covered == len(shards):
        return stored
    best = {rows: Best(question.targets, DEPTH) for rows in _KINDS}
    for rows, scored in stored.items():
        best[rows].add(scored)
    batches = list(in_batches(shards[covered:]))
    rank = partial(best_in, bcn.folder, question, _KINDS, DEPTH)
    for found in scanner.map(f"Indexing the {question.kind} for search", rank, batches):
        for rows, scored in found.items():
            best[rows].add(scored)
    ranked = {rows: best[rows].ranked() for rows in _KINDS}
    try:
        index.write(ranked)
    except (OSError, FaultError) as error:
        bcn.notes.append(f"The index can't be stored, so the next search will read every shard again. {error}")
    return ranked


class _IndexFile:
    """The stored index of one question: a Parquet file, and beside it a record that is written last."""

    def __init__(self, bcn: Bcn, question: Concepts | Labels, shards: Sequence[LabelledShard]) -> None:
        self._folder = bcn.folder
        self._stem = f"search/{question.kind}-{bcn.spec.layer}"
        self._labels = question.key
        self._shards = shards

    def _key(self, count: int) -> str:
        """Make the key of an index of the first `count` shards."""
        checksums = [file.checksum for shard in self._shards[:count] for file in shard.files]
        return digest({"version": _VERSION, "depth": DEPTH, "labels": self._labels, "shards": checksums})

    def read(self) -> tuple[int, dict[Rows, Scored]]:
        """Give the number of shards that the index covers, and their best texts. That is none if it can't be used."""
        record = self._folder.get_json(f"{self._stem}.json")
        try:
            file = StoredFile(**record["file"])
            if record["key"] != self._key(record["shards"]):
                return 0, {}
            table = self._folder.get_table(file)
        except (InputError, KeyError, TypeError):
            return 0, {}
        of_kinds = {rows: table.filter(pc.field("rows") == rows) for rows in _KINDS}
        return record["shards"], {rows: Scored.of_table(own) for rows, own in of_kinds.items()}

    def write(self, ranked: dict[Rows, Scored]) -> None:
        """Store the best texts of all the shards, in place of the earlier index."""
        tables = [
            scored.as_table().append_column("rows", pa.repeat(rows, len(scored.target)))
            for rows, scored in ranked.items()
        ]
        table = pa.concat_tables(tables)
        content = parquet_bytes(table, rising=["target", "score", "text_id"])
        file = StoredFile(f"{self._stem}.parquet", len(table), content.nbytes, checksum_of(content))
        # Two searches may write at once. If the record then isn't the table's, the checksum shows it.
        self._folder.put(file.path, content)
        count = len(self._shards)
        self._folder.put_json(f"{self._stem}.json", {"key": self._key(count), "shards": count, "file": asdict(file)})
