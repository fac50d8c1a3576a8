"""The CPU's part of labelling a shard. It runs in processes of its own, and imports no torch."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from lc_ray.corpus.sample import spaceless_hashes
from lc_ray.corpus.words import with_words
from lc_ray.run.records import Part
from lc_ray.run.tables import take_rows
from lc_ray.store.folder import Folder, StoredFile, parquet_bytes


@dataclass(frozen=True)
class SplitJob:
    """Rows start..stop-1 of a corpus file whose first sentence has the id `base`."""

    base: int
    start: int
    stop: int
    blocks: tuple[Part, ...]
    pretokenized: bool


@dataclass(frozen=True)
class Split:
    start: int
    stop: int
    sentences: StoredFile


def split(folder: Folder, training: StoredFile | None, language: str, job: SplitJob) -> Split:
    """Store the shard's sentences with their words, but for those whose hash is in `training`."""
    rows = np.arange(job.start, job.stop)
    table = take_rows(lambda file: folder.get_table(file, ["source", "line", "text", "words"]), job.blocks, rows)
    table = table.add_column(0, "sentence_id", [job.base + rows])
    if training:
        known, own = _hashes(folder.fs.unstrip_protocol(folder.root), training), spaceless_hashes(table["text"])
        table = table.filter(pa.array(known.take(np.searchsorted(known, own), mode="clip") != own))
    table = with_words(table, job.pretokenized, language)
    start = job.base + job.start
    file = folder.put_as(f"sentences/{start:012d}.parquet", parquet_bytes(table), table.num_rows)
    return Split(start, job.base + job.stop, file)


@lru_cache(1)
def _hashes(url: str, file: StoredFile) -> np.ndarray:
    return Folder(url).get_table(file)["hash"].to_numpy()
