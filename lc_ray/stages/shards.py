"""Dividing the occurrences into shards, for the stages that store something about each: vectors and tags."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from lc_ray.errors import InputError
from lc_ray.run.records import Part, Result, Slot, gaps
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


def count_sentences(sentence_id: np.ndarray) -> int:
    """Count the sentences that hold these occurrences, which are in corpus order."""
    return int(np.count_nonzero(_begins_sentence(sentence_id)))


def shard_size(device: str, workers: int, sentences: int, size: int) -> int:
    """Choose how many sentences a shard has, where the vectors of all `sentences` take `size` bytes.

    The shards are equal, none is too long or too large, and there is at least one for each worker.
    """
    usual = SHARD_SENTENCES["cpu" if device == "cpu" else "gpu"]
    shard_count = max(_divide_up(sentences, usual), _divide_up(size, _SHARD_BYTES), workers)
    return _divide_up(sentences, shard_count)


def plan(
    slots: Mapping[Name, Slot], sentences: Result, sentence_id: np.ndarray, position: np.ndarray, size: int
) -> list[ShardJob[Name]]:
    """Plan jobs of at most `size` sentences for whatever the slots lack, however earlier passes were sharded.

    `sentence_id` and `position` give the place of every occurrence.
    """
    stored_parts = {name: slot.parts() for name, slot in slots.items()}
    jobs = []
    for gap in gaps(stored_parts, len(sentence_id)):
        sentence_starts = gap.start + np.flatnonzero(_begins_sentence(sentence_id[gap.start : gap.stop]))
        edges = [*sentence_starts[::size].tolist(), gap.stop]
        for start, stop in pairwise(edges):
            is_first = _begins_sentence(sentence_id[start:stop])
            ids = sentence_id[start:stop][is_first]
            job = ShardJob(
                start,
                stop,
                slots={name: slots[name] for name in gap.lacking},
                blocks=sentences.covering(ids[0], ids[-1] + 1),
                sentence_ids=ids,
                sentence=np.cumsum(is_first, dtype=np.int32) - 1,
                position=position[start:stop],
            )
            jobs.append(job)
    return jobs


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
