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
class CorpusFile:
    """A corpus file that a BCN has taken in. Its sentences have the ids from `start` on, and those never change."""

    source: str  # The name under which it was first given.
    locations: tuple[str, ...]  # The absolute URLs that it has been seen at.
    content: str  # A hash of what was read from it.
    corpus: str  # STAGE/KEY of the BCN's copy of it.
    start: int
    sentences: int
    pretokenized: bool
    shard_size: int  # This is fixed, so that a second attempt at a shard replaces the first.


@dataclass(frozen=True)
class LabelledShard:
    """The record of a finished shard, which covers the sentence_ids from `start` up to but not including `stop`."""

    start: int
    stop: int
    sentences: StoredFile
    instances: StoredFile
    counts: dict[str, int]  # How many words were classified, kept, erased and so on.

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "LabelledShard":
        """Rebuild a shard's record from the JSON that `save` wrote."""
        sentences = StoredFile(**record["sentences"])
        instances = StoredFile(**record["instances"])
        return cls(record["start"], record["stop"], sentences, instances, record["counts"])

    def save(self, folder: Folder) -> None:
        """Write the record into a BCN's folder, which marks the shard as finished."""
        folder.put_json(f"shards/{self.start:012d}.json", asdict(self))


@dataclass
class BcnPins(Resolved):
    """What a BCN keeps to from its first build on, and the files that it has taken in since."""

    KIND = "bcn"

    files: list[CorpusFile]
    classifier: str  # STAGE/KEY of the classifier in the run.
    spec: ClassifierSpec
    figures: dict[str, Any]  # The classifier's scores at the BCN's threshold.
    dtype: str
    words: str  # The setting --words.
    listed_are_kept: bool  # If True, only the words in the table `listed` are labelled. If False, all others are.
    include_training: bool
    tables: dict[str, StoredFile]  # What was copied from the run. See `Bcn.table`.
    run: str  # Where the run was last seen.


def remove_shards(folder: Folder, start: int) -> None:
    """Remove the files of a BCN's shards from the sentence_id `start` on."""
    for directory in ("shards", "instances", "sentences"):
        for name in folder.names(directory):
            number = name.partition(".")[0]
            if number.isdecimal() and int(number) >= start:
                folder.remove(f"{directory}/{name}")


class Bcn:
    """A BCN's folder, as one build's state describes it."""

    def __init__(self, folder: Folder, state: State[BcnPins]) -> None:
        self.folder = folder
        self.state = state
        self.pins = state.resolved
        self.notes: list[str] = []  # Warnings that arise while the BCN is read. They are not stored in it.

    @property
    def spec(self) -> ClassifierSpec:
        """The pinned classifier, with the BCN's threshold."""
        return self.pins.spec

    @property
    def files(self) -> list[CorpusFile]:
        """The corpus files, in the order in which they were taken in."""
        return self.pins.files

    @property
    def length(self) -> int:
        """The number of sentences taken in, which is also the next sentence_id."""
        return sum(file.sentences for file in self.files)

    def table(self, name: str) -> pa.Table:
        """Read one of the tables that were copied from the run.

        `concepts` has the classifier's scores for each concept, and `words` the run's word counts. `listed` has the
        word types that --words singles out, and `training` the hashes of the run's sentences.
        """
        return self.folder.get_table(self.pins.tables[name])

    def recorded_shards(self) -> list[LabelledShard]:
        """List the shards of the BCN's corpus files that have a record, in order, without checking their files."""
        length = self.length
        shards = []
        for name in sorted(self.folder.names("shards")):
            record = self.folder.get_json(f"shards/{name}")
            if not record:
                continue
            shard = LabelledShard.parse(record)
            if shard.start < length:
                shards.append(shard)
        return shards

    def remove_unused_copies(self) -> None:
        """Remove the copies of corpus files that were refused, or were read again under a new name or date."""
        copies = {f"corpus/{key}" for key in self.folder.names("corpus")}
        in_use = {file.corpus for file in self.files}
        for path in copies - in_use:
            self.folder.remove(path, recursive=True)

    def finished_shards(self) -> list[LabelledShard]:
        """List the recorded shards in order, without any whose files are missing or cut short."""
        sizes = {}
        for directory in ("sentences", "instances"):
            for name, size in self.folder.sizes(directory).items():
                sizes[f"{directory}/{name}"] = size

        def is_whole(file: StoredFile) -> bool:
            return sizes.get(file.path) == file.size

        return [shard for shard in self.recorded_shards() if is_whole(shard.sentences) and is_whole(shard.instances)]

    @cached_property
    def shards(self) -> list[LabelledShard]:
        """All the shards, in order. Reading this raises InputError if some are still to be labelled."""
        shards = self.finished_shards()
        done = sum(shard.stop - shard.start for shard in shards)
        total = self.length
        if done < total or not total:
            raise InputError(
                f"{self.folder.url} is unfinished: {done:,} of its {total:,} sentences are labelled. "
                f"`lc-ray bcn build RUN -o {self.folder.url}` resumes it."
            )
        return shards

    @property
    def counts(self) -> Counter[str]:
        """The counts of all the shards, added up."""
        total: Counter[str] = Counter()
        for shard in self.shards:
            total += Counter(shard.counts)
        return total

    def tables(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield each shard's table of sentences and its table of instances."""
        for shard in self.shards:
            yield self.folder.get_table(shard.sentences), self.folder.get_table(shard.instances)

    def made_from(self, stored: Stored) -> bool:
        """Tell whether a run holds the classifier that this BCN pinned."""
        return Slot(stored.folder, self.pins.classifier).record() is not None

    def run(self, moved_to: str | None) -> Stored:
        """Open the run that the BCN was built from, at `moved_to` or else where it was last seen.

        Raises:
            InputError: There is no finished run at that place, or it is another run.
        """
        try:
            stored = open_finished(moved_to or self.pins.run)
        except InputError as error:
            raise InputError(f"{self.folder.url} needs its run. {error} If it has moved, name it with --run.") from None
        if not self.made_from(stored):
            raise InputError(f"{self.folder.url} was not built from {stored.folder.url}. Name its own run with --run.")
        return stored

    def namings(self, moved_to: str | None, suggestions: bool) -> list[Naming]:
        """Name each concept by the labels that the run holds now.

        `moved_to` is as for `run`. With `suggestions`, a language model's label stands in for a consolidated one.
        """
        spec = self.spec
        answers = LabelStore(self.run(moved_to).folder).answers()
        unused = sum(answer.item[:2] != (spec.layer, spec.clustering) for answer in answers)
        if unused:
            self.notes.append(
                f"{unused:,} of the run's answers are about another layer or clustering than {spec.clustering} of "
                f"layer {spec.layer}, and are not used."
            )
        automatic_names = self.table("concepts")["name"].to_pylist()
        return name_concepts(answers, spec.layer, spec.clustering, automatic_names, suggestions)


def open_bcn(path: str | os.PathLike[str]) -> Bcn:
    """Open a BCN as its last finished build left it. Files that a later build has yet to finish are left out.

    Raises:
        InputError: The folder holds no BCN.
    """
    folder = Folder(path)
    manifest = require_manifest(folder, BcnPins)
    state = manifest.current or manifest.pending
    if state is None:
        raise InputError(f"{folder.url} is unfinished. Run `lc-ray bcn build` again.")
    bcn = Bcn(folder, state)
    if manifest.pending:
        added = len(manifest.pending.resolved.files) - len(bcn.files)
        if added:
            bcn.notes.append(f"{added:,} file(s) that a build has yet to finish are left out.")
    return bcn
