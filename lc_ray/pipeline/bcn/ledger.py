"""A BCN's folder: what it pins, the files that it has taken in, and its finished shards."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from lc_ray.bcn.spec import ClassifierSpec
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import Naming, name_concepts
from lc_ray.labels.store import LabelStore
from lc_ray.results.stored import Stored, open_finished
from lc_ray.store.folder import Folder, StoredFile
from lc_ray.store.manifest import State, require_manifest
from lc_ray.store.records import Slot


@dataclass(frozen=True)
class Entry:
    """A corpus file. Its sentences have the ids from `start` on, for good."""

    source: str
    location: str | None  # its absolute URL; None for a list of sentences
    content: str
    corpus: str  # STAGE/KEY of its blocks
    start: int
    sentences: int
    pretokenized: bool
    shard_size: int  # fixed, so that a second attempt at a shard replaces the first


@dataclass(frozen=True)
class Shard:
    start: int
    stop: int
    sentences: StoredFile
    instances: StoredFile
    counts: dict[str, int]

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "Shard":
        return cls(**record | {name: StoredFile(**record[name]) for name in ("sentences", "instances")})

    def save(self, folder: Folder) -> None:
        folder.put_json(f"shards/{self.start:012d}.json", asdict(self))


class Bcn:
    def __init__(self, folder: Folder, state: State) -> None:
        self.folder, self.state, self.pins = folder, state, state.resolved

    @property
    def spec(self) -> ClassifierSpec:
        return ClassifierSpec.parse(self.pins["spec"])

    @property
    def entries(self) -> list[Entry]:
        return [Entry(**entry) for entry in self.pins["files"]]

    def table(self, name: str) -> pa.Table:
        """`concepts`, `words`, `listed` or `training`: what was copied from the run."""
        return self.folder.get_table(StoredFile(**self.pins["tables"][name]))

    def finished_shards(self) -> list[Shard]:
        """In order, without any whose files are missing or cut short."""
        sizes = {
            f"{kind}/{n}": size for kind in ("sentences", "instances") for n, size in self.folder.sizes(kind).items()
        }
        records = (self.folder.get_json(f"shards/{name}") for name in sorted(self.folder.names("shards")))
        shards = map(Shard.parse, filter(None, records))
        return [s for s in shards if all(sizes.get(file.path) == file.size for file in (s.sentences, s.instances))]

    @cached_property
    def shards(self) -> list[Shard]:
        """All of them. Raises InputError if some are still to be labelled."""
        shards = self.finished_shards()
        done, total = sum(s.stop - s.start for s in shards), sum(entry.sentences for entry in self.entries)
        if done < total or not total:
            raise InputError(
                f"{self.folder.url} is unfinished: {done:,} of its {total:,} sentences are labelled. "
                f"`lc-ray bcn build RUN -o {self.folder.url}` resumes it."
            )
        return shards

    @property
    def counts(self) -> Counter[str]:
        return sum((Counter(shard.counts) for shard in self.shards), Counter[str]())

    def tables(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Each shard's sentences and instances."""
        return ((self.folder.get_table(s.sentences), self.folder.get_table(s.instances)) for s in self.shards)

    def made_from(self, stored: Stored) -> bool:
        return Slot(stored.folder, self.pins["classifier"]).record() is not None

    def run(self, moved_to: str | None) -> Stored:
        try:
            stored = open_finished(moved_to or self.pins["run"])
        except InputError as error:
            raise InputError(f"{self.folder.url} needs its run. {error} If it has moved, name it with --run.") from None
        if not self.made_from(stored):
            raise InputError(f"{self.folder.url} was not built from {stored.folder.url}. Name its own run with --run.")
        return stored

    def namings(self, moved_to: str | None, suggestions: bool) -> list[Naming]:
        """From the labels that the run holds now."""
        answers, names = LabelStore(self.run(moved_to).folder).answers(), self.table("concepts")["name"].to_pylist()
        return name_concepts(answers, self.spec.layer, self.spec.clustering, names, suggestions)


def open_bcn(path: str | os.PathLike[str]) -> Bcn:
    manifest = require_manifest(folder := Folder(path), "bcn")
    if (state := manifest.pending or manifest.current) is None:
        raise InputError(f"{folder.url} is unfinished. Run `lc-ray bcn build` again.")
    return Bcn(folder, state)
