"""A BCN's folder: what it pins, the files that it has taken in, and its finished shards."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from lc_ray.bcn.building.shard_records import LabelledShard, Totals, Volume, volumes
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import Naming, automatic_naming, name_concepts
from lc_ray.labels.store import LabelStore
from lc_ray.run.manifest import State, require_manifest
from lc_ray.run.records import DIGEST, Slot
from lc_ray.run.removal import remove_result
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
    marks: tuple[int, int] | None = None  # The hashes of two sentences, by which it is found inside another file.
    repeated: tuple[tuple[int, int], ...] = ()  # The start and stop of the rows that are other files, and left out.


@dataclass(frozen=True)
class PinnedPack:
    """The concept pack that a BCN was built from, in place of a run."""

    checksum: str
    about: str


@dataclass
class BcnPins(Resolved):
    """What a BCN keeps to from its first build on, and the files that it has taken in since."""

    KIND = "bcn"

    files: list[CorpusFile]
    classifier: str  # STAGE/KEY of the classifier in the run. It is empty with a pack.
    spec: ClassifierSpec
    figures: dict[str, Any]  # The classifier's scores at the BCN's threshold.
    dtype: str
    words: str  # The setting --words.
    listed_are_kept: bool  # If True, only the words in the table `listed` are labelled. If False, all others are.
    include_training: bool
    tables: dict[str, StoredFile]  # What was copied from the run. See `Bcn.table`.
    run: str  # Where the run or the pack was last seen.
    pack: PinnedPack | None = None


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

    @property
    def repeated(self) -> int:
        """The number of sentences that are left out because their file holds the whole of another."""
        return sum(stop - start for file in self.files for start, stop in file.repeated)

    def table(self, name: str) -> pa.Table:
        """Read one of the tables that were copied from the run.

        `concepts` has the classifier's scores for each concept, and `words` the run's word counts. `listed` has the
        word types that --words singles out, and `training` the hashes of the run's sentences.
        From a pack, `concepts` has the labels too, `words` is empty, and there is no `training`.
        """
        return self.folder.get_table(self.pins.tables[name])

    @property
    def volumes(self) -> list[Volume]:
        """The volumes that hold the records of the shards."""
        return volumes(self.folder, self.length)

    def has_labelled_any(self) -> bool:
        """Tell whether any shard with a sentence in it has a record."""
        return any(shard.sentences.rows for volume in self.volumes for shard in volume.recorded_shards())

    def has_all_records(self) -> bool:
        """Tell whether the shards that have a record cover every sentence."""
        shards = (shard for volume in self.volumes for shard in volume.recorded_shards())
        return sum(shard.stop - shard.start for shard in shards) == self.length

    def remove_unused_copies(self) -> None:
        """Remove the copies of corpus files that were refused, or were read again under a new name or date."""
        copies = {f"corpus/{key}" for key in self.folder.names("corpus") if DIGEST.fullmatch(key)}
        in_use = {file.corpus for file in self.files}
        left = [path for place in sorted(copies - in_use) for path in remove_result(self.folder, place)]
        if left:
            self.state.notes.append(
                f"{len(left):,} file(s) in unused copies of the corpus are not as lc-ray wrote them, and stay: "
                f"{self.folder.shown(left[0])}."
            )

    def shards(self) -> Iterator[LabelledShard]:
        """Yield all the shards, in order. At the end, raise InputError if some are still to be labelled."""
        covered = 0
        for volume in self.volumes:
            for shard in volume.finished_shards():
                covered += shard.stop - shard.start
                yield shard
        self.check_finished(covered)

    @cached_property
    def totals(self) -> Totals:
        """What all the shards add up to. Reading this raises InputError if some are still to be labelled."""
        return sum(map(Totals.of, self.shards()), Totals())

    def check_finished(self, covered: int) -> None:
        """Raise InputError unless the finished shards, which cover so many sentence_ids, cover them all."""
        total = self.length
        if covered < total or not total:
            raise InputError(
                f"{self.folder.url} is unfinished: {covered:,} of its {total:,} sentences are labelled. "
                f"`lc-ray bcn build RUN -o {self.folder.url}` resumes it."
            )

    def made_from(self, stored: Stored) -> bool:
        """Tell whether a run holds the classifier that this BCN pinned."""
        return self.pins.pack is None and Slot(stored.folder, self.pins.classifier).record() is not None

    def run(self, moved_to: str | None) -> Stored:
        """Open the run that the BCN was built from, at `moved_to` or else where it was last seen.

        Raises:
            InputError: There is no finished run at that place, or it is another run.
        """
        if self.pins.pack:
            raise InputError(f"{self.folder.url} was built from a pack, so it has no run with tags or later labels.")
        try:
            stored = open_finished(moved_to or self.pins.run)
        except InputError as error:
            raise InputError(f"{self.folder.url} needs its run. {error} If it has moved, name it with --run.") from None
        if not self.made_from(stored):
            raise InputError(f"{self.folder.url} was not built from {stored.folder.url}. Name its own run with --run.")
        return stored

    def namings(self, moved_to: str | None, suggestions: bool) -> list[Naming]:
        """Name each concept by the labels that the run holds now, or by those of the pack.

        `moved_to` is as for `run`. With `suggestions`, a language model's label stands in for a consolidated one.
        """
        if self.pins.pack and moved_to is None:
            return [_packed_naming(row) for row in self.table("concepts").to_pylist()]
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


def _packed_naming(concept: dict[str, Any]) -> Naming:
    """Make the naming of a row of `Pack.concepts`."""
    if concept["labels"]:
        return Naming(
            tuple(concept["labels"]), concept["label_source"], concept["made_by"], concept["meaningful"], False
        )
    return automatic_naming(concept["concept"], concept["name"], concept["meaningful"])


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
