"""Dividing the occurrences into shards, for the stages that store something about each: vectors and tags."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from lc_ray.errors import InputError
from lc_ray.run.catalogue import OCCURRENCES
from lc_ray.run.records import Gap, Part, Result, Slot, gaps
from lc_ray.run.tables import take_rows
from lc_ray.store.folder import Folder, StoredFile

Name = TypeVar("Name")
# This is about a minute's work on a CPU, and enough on a GPU that a file's overhead is small.
SHARD_SENTENCES = {"cpu": 1024, "gpu": 8192}
_SHARD_BYTES = 2**29


@dataclass(frozen=True)
class ShardJob(Generic[Name]):
    """The work on one shard: occurrences start..stop-1, and the results that lack them."""

    start: int
    stop: int
    slots: dict[Name, Slot]  # by layer, or by tag set
    blocks: tuple[Part, ...]  # the stored blocks that hold the shard's sentences
    sentence_ids: np.ndarray  # the sentences that hold an occurrence, ascending
    sentence: np.ndarray  # each occurrence's index in sentence_ids
    position: np.ndarray  # each occurrence's position in its sentence
    length: np.ndarray | None = None  # each occurrence's number of words, where the units are phrases or sentences

    def sentences(self, read: Callable[[StoredFile], pa.Table]) -> pa.Table:
        """Read the shard's sentences, a row each. `read` reads one stored block."""
        return take_rows(read, self.blocks, self.sentence_ids)


class Places(NamedTuple):
    """Where each occurrence stands in the corpus."""

    sentence_id: np.ndarray
    position: np.ndarray


def places(folder: Folder, occurrences: Result) -> Places:
    """Read each occurrence's sentence_id and position."""
    tokens = folder.get_table(occurrences.tables["tokens"], ["sentence_id", "position"])
    return Places(tokens["sentence_id"].to_numpy(), tokens["position"].to_numpy())


def place_batches(folder: Folder, occurrences: Result) -> Iterator[pa.RecordBatch]:
    """Read the occurrences' sentence_id and position a batch at a time, with their length if they have one."""
    has_spans = OCCURRENCES.facts(occurrences).unit is not None
    columns = ["sentence_id", "position", "length"] if has_spans else ["sentence_id", "position"]
    return folder.get_batches(occurrences.tables["tokens"], columns)


def count_sentences(sentence_id: np.ndarray) -> int:
    """Count the sentences that hold these occurrences, which are in corpus order."""
    return int(np.count_nonzero(_begins_sentence(sentence_id)))


def count_used_sentences(folder: Folder, occurrences: Result) -> int:
    """Count the sentences that hold any of a run's occurrences."""
    count = 0
    last_id = -1
    for batch in folder.get_batches(occurrences.tables["tokens"], ["sentence_id"]):
        sentence_id = batch["sentence_id"].to_numpy()
        count += int(np.count_nonzero(np.diff(sentence_id, prepend=last_id)))
        last_id = sentence_id[-1]
    return count


def shard_size(device: str, workers: int, sentences: int, size: int) -> int:
    """Choose how many sentences a shard has, where the vectors of all `sentences` take `size` bytes.

    The shards are equal, none is too long or too large, and there is at least one for each worker.
    """
    usual = SHARD_SENTENCES["cpu" if device == "cpu" else "gpu"]
    shard_count = max(_divide_up(sentences, usual), _divide_up(size, _SHARD_BYTES), workers)
    return _divide_up(sentences, shard_count)


class Jobs(Generic[Name]):
    """The jobs of at most `size` sentences for whatever some slots lack, however earlier passes were sharded.

    Each job is made when it is drawn, so only those in flight are in memory.
    """

    def __init__(
        self, folder: Folder, slots: Mapping[Name, Slot], sentences: Result, occurrences: Result, size: int
    ) -> None:
        self._gaps = _gaps_in(slots, OCCURRENCES.facts(occurrences).occurrences)
        self._read_places = partial(place_batches, folder, occurrences)
        self._slots = slots
        self._sentences = sentences
        self._size = size

    def __iter__(self) -> Iterator[ShardJob[Name]]:
        batches = self._read_places() if self._gaps else []
        return _jobs(self._slots, self._sentences, self._gaps, batches, self._size)

    def __len__(self) -> int:
        return len(self._sentences_by_job)

    @property
    def sentence_count(self) -> int:
        """The number of sentences in all the jobs."""
        return sum(self._sentences_by_job)

    @property
    def missing_rows(self) -> int:
        """The number of rows that the jobs add to all the slots."""
        return sum((gap.stop - gap.start) * len(gap.lacking) for gap in self._gaps)

    @cached_property
    def _sentences_by_job(self) -> list[int]:
        return [len(job.sentence_ids) for job in self]


def plan(
    slots: Mapping[Name, Slot], sentences: Result, sentence_id: np.ndarray, position: np.ndarray, size: int
) -> list[ShardJob[Name]]:
    """List the jobs that `Jobs` would give, for words whose places are in memory."""
    batch = pa.record_batch({"sentence_id": sentence_id, "position": position})
    return list(_jobs(slots, sentences, _gaps_in(slots, len(sentence_id)), [batch], size))


def every_shard(folder: Folder, sentences: Result, occurrences: Result, size: int) -> Iterator[ShardJob]:
    """Cut all the occurrences into jobs of `size` sentences, for work that stores nothing in slots."""
    everything: Gap = Gap(0, OCCURRENCES.facts(occurrences).occurrences, [])
    return _jobs({}, sentences, [everything], place_batches(folder, occurrences), size)


def _gaps_in(slots: Mapping[Name, Slot], total: int) -> list[Gap[Name]]:
    return list(gaps({name: slot.parts() for name, slot in slots.items()}, total))


def _jobs(
    slots: Mapping[Name, Slot],
    sentences: Result,
    missing: Sequence[Gap[Name]],
    batches: Iterable[pa.RecordBatch],
    size: int,
) -> Iterator[ShardJob[Name]]:
    """Cut each gap into jobs of `size` sentences. `batches` hold the places of all the occurrences, in order."""
    rows = _Rows(batches)
    for gap in missing:
        lacking = {name: slots[name] for name in gap.lacking}
        start = gap.start
        for table in _in_shards(rows.between(gap.start, gap.stop), size):
            sentence_id = table["sentence_id"].to_numpy()
            is_first = _begins_sentence(sentence_id)
            ids = sentence_id[is_first]
            yield ShardJob(
                start,
                start + len(table),
                slots=lacking,
                blocks=sentences.covering(ids[0], ids[-1] + 1),
                sentence_ids=ids,
                sentence=np.cumsum(is_first, dtype=np.int32) - 1,
                position=table["position"].to_numpy(),
                length=table["length"].to_numpy() if "length" in table.column_names else None,
            )
            start += len(table)


class _Rows:
    """The batches of a long table, from which ranges of rows are read in ascending order."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches = iter(batches)
        self._batch = pa.record_batch([])
        self._first_row = 0

    def between(self, start: int, stop: int) -> Iterator[pa.RecordBatch]:
        """Yield the rows start..stop-1, in batches."""
        while start < stop:
            while start >= self._first_row + len(self._batch):
                self._first_row += len(self._batch)
                self._batch = next(self._batches)
            rows = self._batch.slice(start - self._first_row, stop - start)
            start += len(rows)
            yield rows


def _in_shards(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Regroup batches of places into tables of `size` sentences. The last table has those that are left."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        table = pa.Table.from_batches([*held, batch])
        edges = np.flatnonzero(_begins_sentence(table["sentence_id"].to_numpy()))[::size].tolist()
        for start, stop in pairwise(edges):
            yield table.slice(start, stop - start)
        # The last sentence may go on in the next batch.
        held = table.slice(edges[-1]).to_batches()
    yield pa.Table.from_batches(held)


def whole_parts(slot: Slot, total: int) -> list[Part]:
    """List a slot's parts once its jobs have run. Raises InputError unless they cover all `total` occurrences."""
    parts = slot.parts()
    if any(gaps({slot.path: parts}, total)):
        raise InputError(
            f"The workers' files are missing from {slot.folder.shown(slot.path)}. Every node must see the same "
            "run folder, and only one lc-ray may write to it. Mend that, then run the same command again."
        )
    return parts


def _begins_sentence(sentence_id: np.ndarray) -> np.ndarray:
    """Mark each occurrence that is the first of its sentence among these."""
    return np.diff(sentence_id, prepend=-1) != 0


def _divide_up(total: int, size: int) -> int:
    return (total + size - 1) // size
