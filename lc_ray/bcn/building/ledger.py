"""A BCN's folder: what it pins, the files that it has taken in, and its finished shards."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import Naming, name_concepts
from lc_ray.labels.store import LabelStore
from lc_ray.run.manifest import State, require_manifest
from lc_ray.run.records import Slot
from lc_ray.run.resolved import Resolved
from lc_ray.run.stored import Stored, open_finished
from lc_ray.store.folder import Folder, StoredFile


@dataclass(frozen=True)
class Entry:
    """A corpus file. Its sentences have the ids from `start` on, for good."""

    source: str
    locations: tuple[str, ...]  # the absolute URLs that it has been seen at
    content: str
    corpus: str  # STAGE/KEY of its blocks
    start: int
    sentences: int
    pretokenized: bool
    shard_size: int  # fixed, so that a second attempt at a shard replaces the first


@dataclass(frozen=True)
class LabelledShard:
    start: int
    stop: int
    sentences: StoredFile
    instances: StoredFile
    counts: dict[str, int]

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "LabelledShard":
        sentences, instances = (StoredFile(**record[name]) for name in ("sentences", "instances"))
        return cls(record["start"], record["stop"], sentences, instances, record["counts"])

    def save(self, folder: Folder) -> None:
        folder.put_json(f"shards/{self.start:012d}.json", asdict(self))


@dataclass
class BcnPins(Resolved):
    """What a BCN keeps to from its first build on, and the files that it has taken in since."""

    KIND = "bcn"

    files: list[Entry]
    classifier: str  # STAGE/KEY of the classifier in the run
    spec: ClassifierSpec
    figures: dict[str, Any]  # the classifier's scores at the BCN's threshold
    dtype: str
    words: str  # the setting --words
    listed_are_kept: bool  # whether only the words in the table `listed` are labelled, or all others
    include_training: bool
    tables: dict[str, StoredFile]  # what was copied from the run
    run: str  # where the run was last seen


def remove_shards(folder: Folder, start: int) -> None:
    """Remove the files of a BCN's shards from the sentence_id `start` on."""
    for directory in ("shards", "instances", "sentences"):
        for name in folder.names(directory):
            number = name.partition(".")[0]
            if number.isdecimal() and int(number) >= start:
                folder.remove(f"{directory}/{name}")


class Bcn:
    def __init__(self, folder: Folder, state: State[BcnPins]) -> None:
        self.folder, self.state, self.pins = folder, state, state.resolved
        self.notes: list[str] = []  # for whoever reads it

    @property
    def spec(self) -> ClassifierSpec:
        return self.pins.spec

    @property
    def entries(self) -> list[Entry]:
        return self.pins.files

    @property
    def length(self) -> int:
        """The next sentence_id."""
        return sum(entry.sentences for entry in self.pins.files)

    def table(self, name: str) -> pa.Table:
        """`concepts`, `words`, `listed` or `training`: what was copied from the run."""
        return self.folder.get_table(self.pins.tables[name])

    def recorded_shards(self) -> list[LabelledShard]:
        names, length = sorted(self.folder.names("shards")), self.length
        records = filter(None, (self.folder.get_json(f"shards/{name}") for name in names))
        return [shard for shard in map(LabelledShard.parse, records) if shard.start < length]

    def remove_unused_copies(self) -> None:
        """Of files that were read again under a new name or date, or refused."""
        for path in {f"corpus/{key}" for key in self.folder.names("corpus")} - {e.corpus for e in self.entries}:
            self.folder.remove(path, recursive=True)

    def finished_shards(self) -> list[LabelledShard]:
        """In order, without any whose files are missing or cut short."""
        sizes = {
            f"{kind}/{n}": size for kind in ("sentences", "instances") for n, size in self.folder.sizes(kind).items()
        }
        shards = self.recorded_shards()
        return [s for s in shards if all(sizes.get(file.path) == file.size for file in (s.sentences, s.instances))]

    @cached_property
    def shards(self) -> list[LabelledShard]:
        """All of them. Raises InputError if some are still to be labelled."""
        shards = self.finished_shards()
        done, total = sum(s.stop - s.start for s in shards), self.length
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
        return Slot(stored.folder, self.pins.classifier).record() is not None

    def run(self, moved_to: str | None) -> Stored:
        try:
            stored = open_finished(moved_to or self.pins.run)
        except InputError as error:
            raise InputError(f"{self.folder.url} needs its run. {error} If it has moved, name it with --run.") from None
        if not self.made_from(stored):
            raise InputError(f"{self.folder.url} was not built from {stored.folder.url}. Name its own run with --run.")
        return stored

    def namings(self, moved_to: str | None, suggestions: bool) -> list[Naming]:
        """From the labels that the run holds now."""
        answers, spec = LabelStore(self.run(moved_to).folder).answers(), self.spec
        if others := sum(answer.item[:2] != (spec.layer, spec.clustering) for answer in answers):
            self.notes.append(
                f"{others:,} of the run's answers are about another layer or clustering than {spec.clustering} of "
                f"layer {spec.layer}, and are not used."
            )
        return name_concepts(
            answers, spec.layer, spec.clustering, self.table("concepts")["name"].to_pylist(), suggestions
        )


def open_bcn(path: str | os.PathLike[str]) -> Bcn:
    """As the last build that ended left it."""
    manifest = require_manifest(folder := Folder(path), BcnPins)
    if (state := manifest.current or manifest.pending) is None:
        raise InputError(f"{folder.url} is unfinished. Run `lc-ray bcn build` again.")
    bcn = Bcn(folder, state)
    if manifest.pending and (added := len(manifest.pending.resolved.files) - len(bcn.entries)):
        bcn.notes.append(f"{added:,} file(s) that a build has yet to finish are left out.")
    return bcn
