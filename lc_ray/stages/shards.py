"""Shards of occurrences, for the stages that store something about each: vectors and tags."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from lc_ray.errors import InputError
from lc_ray.run.records import Part, Result, Slot, gaps
from lc_ray.run.tables import take_rows
from lc_ray.store.folder import Folder, StoredFile

Name = TypeVar("Name")
# About a minute's work on a CPU, and enough on a GPU that a file's overhead is small.
SHARD_SENTENCES = {"cpu": 1024, "gpu": 8192}
_SHARD_BYTES = 2**29


@dataclass(frozen=True)
class Job(Generic[Name]):
    """Occurrences start..stop-1, and the results that lack them."""

    start: int
    stop: int
    slots: dict[Name, Slot]
    blocks: tuple[Part, ...]  # of the sentences
    sentence_ids: np.ndarray  # the sentences that hold an occurrence, ascending
    sentence: np.ndarray  # each occurrence's place in sentence_ids
    position: np.ndarray

    def sentences(self, read: Callable[[StoredFile], pa.Table]) -> pa.Table:
        return take_rows(read, self.blocks, self.sentence_ids)


def places(folder: Folder, occurrences: Result) -> tuple[np.ndarray, np.ndarray]:
    """Each occurrence's sentence_id and position."""
    tokens = folder.get_table(occurrences.tables["tokens"], ["sentence_id", "position"])
    return tokens["sentence_id"].to_numpy(), tokens["position"].to_numpy()


def count_sentences(sentence_id: np.ndarray) -> int:
    """Count the sentences that hold these occurrences, which are in corpus order."""
    return int(np.count_nonzero(np.diff(sentence_id, prepend=-1)))


def shard_size(device: str, workers: int, sentences: int, size: int) -> int:
    """Sentences a shard, for vectors of `size` bytes in all: equal shards, and at least one a worker."""
    usual = SHARD_SENTENCES["cpu" if device == "cpu" else "gpu"]
    return -(-sentences // max(-(-sentences // usual), -(-size // _SHARD_BYTES), workers))


def plan(
    slots: Mapping[Name, Slot], sentences: Result, sentence_id: np.ndarray, position: np.ndarray, size: int
) -> list[Job[Name]]:
    """Jobs of at most `size` sentences for whatever the slots lack, however earlier passes were sharded."""
    jobs = []
    for first, last, lacking in gaps({name: slot.parts() for name, slot in slots.items()}, len(sentence_id)):
        begins = first + np.flatnonzero(np.diff(sentence_id[first:last], prepend=-1))
        edges = [*begins[::size].tolist(), last]
        for start, stop in pairwise(edges):
            is_first = np.diff(sentence_id[start:stop], prepend=-1) != 0
            ids = sentence_id[start:stop][is_first]
            sentence = np.cumsum(is_first, dtype=np.int32) - 1
            blocks = sentences.covering(ids[0], ids[-1] + 1)
            own = {name: slots[name] for name in lacking}
            jobs.append(Job(start, stop, own, blocks, ids, sentence, position[start:stop]))
    return jobs


def whole_parts(slot: Slot, total: int) -> list[Part]:
    """The slot's parts once its jobs have run, checked to cover every occurrence exactly once."""
    parts = slot.parts()
    if any(gaps({slot.path: parts}, total)):
        raise InputError(
            f"The workers' files are missing from {slot.folder.shown(slot.path)}. Every node must see the same "
            "run folder, and only one lc-ray may write to it. Mend that, then run the same command again."
        )
    return parts
