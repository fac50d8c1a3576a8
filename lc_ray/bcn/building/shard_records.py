"""The records of a BCN's finished shards. They are read a *volume* at a time, so that memory doesn't grow with them.

A volume has the shards that start within one million sentence_ids. Each shard has a record of its own, which its
worker writes. Once a build has read those, it copies them into one index for the volume.
"""

import json
import math
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from lc_ray.store.folder import DAMAGED, UNVERIFIED, Folder, StoredFile

# A shard's files are named by its start, in 12 digits. This many of the last ones vary within a volume.
VOLUME_DIGITS = 6
_RECORD_NAME = re.compile(r"\d{12}\.json")
_DATA_NAME = re.compile(r"\d{12}\.parquet")
_DATA_DIRECTORIES = ("sentences", "instances", "documents", "candidates")


@dataclass(frozen=True)
class LabelledShard:
    """The record of a finished shard, which covers the sentence_ids from `start` up to but not including `stop`."""

    start: int
    stop: int
    sentences: StoredFile
    instances: StoredFile
    counts: dict[str, int]  # How many words were classified, kept, erased and so on.
    documents: StoredFile | None = None
    candidates: StoredFile | None = None  # Every word that has a likeliest concept, confident or not.

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "LabelledShard":
        """Rebuild a shard's record from the JSON that `save` wrote."""
        files = {name: StoredFile(**record[name]) for name in _DATA_DIRECTORIES if record.get(name)}
        return cls(record["start"], record["stop"], counts=record["counts"], **files)

    @property
    def files(self) -> list[StoredFile]:
        """The shard's data files."""
        return list(filter(None, [self.sentences, self.instances, self.documents, self.candidates]))

    def save(self, folder: Folder) -> None:
        """Write the record into a BCN's folder, which marks the shard as finished."""
        folder.put_json(self.record_path, asdict(self))

    @property
    def record_path(self) -> str:
        """Where the shard's record is."""
        return f"shards/{self.start:012d}.json"


@dataclass
class Totals:
    """What some shards add up to."""

    covered: int = 0  # sentence_ids, whether or not their sentences were left out
    sentences: int = 0
    instances: int = 0
    counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, shard: LabelledShard) -> "Totals":
        """Give the totals of one shard."""
        return cls(shard.stop - shard.start, shard.sentences.rows, shard.instances.rows, Counter(shard.counts))

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.covered + other.covered,
            self.sentences + other.sentences,
            self.instances + other.instances,
            self.counts + other.counts,
        )


@dataclass(frozen=True)
class Volume:
    """One volume of a BCN's shards. `length` is the BCN's number of sentences; shards beyond that don't count."""

    folder: Folder
    number: int
    length: int

    def recorded_shards(self) -> list[LabelledShard]:
        """List the shards that have a record, in order, without checking their files."""
        names = sorted(filter(_RECORD_NAME.fullmatch, self.folder.sizes_starting("shards", self.prefix)))
        records = self.folder.get_json(self.index_path) or {}
        unindexed = [name for name in names if name not in records]
        records.update(zip(unindexed, self.folder.get_jsons([f"shards/{name}" for name in unindexed]), strict=True))
        shards = [LabelledShard.parse(records[name]) for name in names if records[name]]
        return [shard for shard in shards if shard.start < self.length]

    def finished_shards(self) -> list[LabelledShard]:
        """List the recorded shards in order, without any whose files are missing or cut short."""
        sizes = {}
        for directory in _DATA_DIRECTORIES:
            for name, size in self.folder.sizes_starting(directory, self.prefix).items():
                sizes[f"{directory}/{name}"] = size

        def is_whole(file: StoredFile) -> bool:
            return sizes.get(file.path) == file.size

        return [shard for shard in self.recorded_shards() if all(map(is_whole, shard.files))]

    def index(self) -> list[LabelledShard]:
        """Write the index of the finished shards, and list them. Only the build that holds the folder may call this.

        A shard that is labelled again was not finished when its build began. So the index holds no outdated record.
        """
        shards = self.finished_shards()
        records = {f"{shard.start:012d}.json": asdict(shard) for shard in shards}
        if records:
            self.folder.put(self.index_path, json.dumps(records).encode())
        else:
            self.folder.remove(self.index_path)
        return shards

    @property
    def prefix(self) -> str:
        """What the names of the volume's files start with."""
        return f"{self.number:0{12 - VOLUME_DIGITS}d}"

    @property
    def index_path(self) -> str:
        """Where the volume's index is."""
        return f"ledger/{self.prefix}.json"


def volumes(folder: Folder, length: int) -> list[Volume]:
    """List the volumes of a BCN that has `length` sentences."""
    return [Volume(folder, number, length) for number in range(math.ceil(length / 10**VOLUME_DIGITS))]


def remove_shards(folder: Folder, start: int, stop: int) -> None:
    """Remove the recorded shards that start from one sentence_id up to another, and their volumes' indices.

    A file that differs from its record is set aside.
    """
    for volume in _volumes_between(folder, start, stop):
        shards = [shard for shard in volume.recorded_shards() if shard.start >= start]
        for shard in shards:
            for file in shard.files:
                checksum = folder.checksum(file.path)
                if checksum == file.checksum:
                    folder.remove(file.path)
                elif checksum is not None:
                    folder.set_aside(file.path, DAMAGED)
        folder.remove(volume.index_path)
        for shard in shards:
            folder.remove(shard.record_path)


def set_aside_unrecorded(folder: Folder, start: int, stop: int) -> None:
    """Set aside what `remove_shards` leaves of shards that were begun, so that no reader takes it for data."""
    for volume in _volumes_between(folder, start, stop):
        for directory in _DATA_DIRECTORIES:
            for name in filter(_DATA_NAME.fullmatch, folder.sizes_starting(directory, volume.prefix)):
                if start <= int(name.partition(".")[0]) < stop:
                    folder.set_aside(f"{directory}/{name}", UNVERIFIED)


def _volumes_between(folder: Folder, start: int, stop: int) -> list[Volume]:
    """List the volumes that have any of the sentence_ids from `start` up to but not including `stop`."""
    return volumes(folder, stop)[start // 10**VOLUME_DIGITS :] if start < stop else []
