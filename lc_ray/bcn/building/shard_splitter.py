"""The CPU's part of labelling a shard: splitting its sentences into words.

This runs in processes of its own, so it imports no torch.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from lc_ray.corpus.languages import LANGUAGE_COLUMNS
from lc_ray.corpus.sample import spaceless_hashes
from lc_ray.corpus.written import WRITTEN
from lc_ray.encode.reading import Reading
from lc_ray.run.records import Part
from lc_ray.run.tables import take_rows
from lc_ray.store.folder import Folder, StoredFile, parquet_bytes


@dataclass(frozen=True)
class SplitJob:
    """A shard to split: the rows of a corpus file from `start` up to but not including `stop`."""

    first_id: int  # The sentence_id of the file's row 0.
    start: int
    stop: int
    blocks: tuple[Part, ...]  # The stored blocks that hold those rows.
    pretokenized: bool
    repeated: tuple[tuple[int, int], ...]  # The start and stop of the file's rows that are to be left out.


@dataclass(frozen=True)
class SplitShard:
    """A shard that is ready to be labelled. Here `start` and `stop` are sentence_ids."""

    start: int
    stop: int
    sentences: StoredFile


def split_shard(folder: Folder, training_hashes: StoredFile | None, reading: Reading, job: SplitJob) -> SplitShard:
    """Split a shard's sentences into words and store them, but for the repeated and those in `training_hashes`."""
    rows = np.arange(job.start, job.stop)
    columns = dict.fromkeys(
        ["source", "line", "text", "words", *WRITTEN, *(LANGUAGE_COLUMNS if reading.by_language else ())]
    )
    table = take_rows(lambda file: folder.get_table(file, list(columns)), job.blocks, rows)
    table = table.add_column(0, "sentence_id", [job.first_id + rows])
    is_repeated = np.zeros(len(rows), bool)
    for first, stop in job.repeated:
        is_repeated |= (first <= rows) & (rows < stop)
    if is_repeated.any():
        table = table.filter(pa.array(~is_repeated))
    if training_hashes:
        known = _read_hashes(folder.fs.unstrip_protocol(folder.root), training_hashes)
        hashes = spaceless_hashes(table["text"])
        # The known hashes are sorted, so a binary search finds the only one that could match.
        nearest_known = known.take(np.searchsorted(known, hashes), mode="clip")
        table = table.filter(pa.array(nearest_known != hashes))
    table = replace(reading, pretokenized=job.pretokenized).split(table)
    table = table.drop_columns(set(LANGUAGE_COLUMNS) & set(table.column_names))
    start = job.first_id + job.start
    stop = job.first_id + job.stop
    file = folder.put_as(f"sentences/{start:012d}.parquet", parquet_bytes(table), table.num_rows)
    return SplitShard(start, stop, file)


@lru_cache(1)
def _read_hashes(url: str, file: StoredFile) -> np.ndarray:
    """Read the hashes of the run's sentences, once in each process."""
    return Folder(url).get_table(file)["hash"].to_numpy()
