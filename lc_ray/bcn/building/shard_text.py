"""The first half of labelling a shard: storing its sentences and its documents under their ids."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lc_ray.bcn.building.copies import read_rows
from lc_ray.corpus.chat import ROLE
from lc_ray.corpus.documents import STRETCH, Documents
from lc_ray.corpus.sample import spaceless_hashes
from lc_ray.corpus.written import WRITTEN
from lc_ray.encode.reading import Reading
from lc_ray.run.records import Part
from lc_ray.store.folder import Folder, StoredFile, parquet_bytes

_OF_SENTENCES = ["source", "line", "text", "words", *WRITTEN[1:]]


@dataclass(frozen=True)
class ShardJob:
    """A shard to label: the sentence_ids from `start` up to but not including `stop`."""

    start: int
    stop: int
    first_row: int  # The row of its first sentence in the corpus file.
    blocks: tuple[Part, ...]  # The stored blocks that hold its rows.
    pretokenized: bool
    repeated: tuple[tuple[int, int], ...]  # The start and stop of the file's rows that are to be left out.


@dataclass(frozen=True)
class ShardText:
    """A shard's text, as it has been stored. The last two are None in a BCN that keeps no documents.

    Attributes:
        sentences: The sentences that aren't left out.
        sentences_file: Where those are.
        documents_file: Where their documents are.
        offsets: Where each word of the sentences starts and ends in its document, as `Documents.word_offsets` has it.
    """

    sentences: pa.Table
    sentences_file: StoredFile
    documents_file: StoredFile | None = None
    offsets: np.ndarray | None = None


def kept_columns(columns: list[str]) -> list[str]:
    """Select the corpus's own columns among those of a block."""
    return [name for name in columns if name not in (*_OF_SENTENCES, STRETCH, ROLE)]


def store_text(folder: Folder, job: ShardJob, reading: Reading, training_hashes: np.ndarray | None) -> ShardText:
    """Store a shard's text, but for the sentences that are repeated or among the sorted `training_hashes`."""
    rows = job.first_row + np.arange(job.stop - job.start)
    table = read_rows(folder, job.blocks, rows, job.pretokenized)
    is_kept = np.ones(len(rows), bool)
    for first, stop in job.repeated:
        is_kept &= (rows < first) | (stop <= rows)
    if training_hashes is not None:
        hashes = spaceless_hashes(table["text"])
        # A binary search finds the only known hash that could match.
        is_kept &= training_hashes.take(np.searchsorted(training_hashes, hashes), mode="clip") != hashes
    kept = np.flatnonzero(is_kept)
    sentences = replace(reading, pretokenized=job.pretokenized).split(table.take(kept))
    sentences = sentences.select([name for name in _OF_SENTENCES if name in table.column_names])
    sentences = sentences.add_column(0, "sentence_id", [job.start + kept])
    if STRETCH not in table.column_names:
        return ShardText(sentences, _put(folder, "sentences", job, sentences))

    documents = Documents(table)
    ids = job.start + documents.first_rows
    sentences = sentences.append_column("document_id", [ids[documents.number[kept]]])
    about = table.select(["source", "line", *kept_columns(table.column_names)]).take(documents.first_rows)
    about = about.rename_columns([f"corpus_{name}" if name == "document_id" else name for name in about.column_names])
    whole = about.add_column(0, "document_id", [ids]).append_column("text", documents.texts())
    return ShardText(
        sentences,
        _put(folder, "sentences", job, sentences),
        _put(folder, "documents", job, whole.take(np.unique(documents.number[kept]))),
        documents.word_offsets(kept, sentences["words"].combine_chunks()),
    )


def _put(folder: Folder, directory: str, job: ShardJob, table: pa.Table) -> StoredFile:
    return folder.put_as(f"{directory}/{job.start:012d}.parquet", parquet_bytes(table, ["sentence_id"]), table.num_rows)
