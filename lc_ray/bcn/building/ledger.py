"""A BCN's folder: what it pins, the files that it has taken in, and its finished shards."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import pyarrow as pa

from lc_ray.bcn.building.fingerprints import Marks
from lc_ray.bcn.building.shard_records import LabelledShard, Totals, Volume, volumes
from lc_ray.bcn.classifier.recall import recall_of
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import Naming, automatic_naming, name_concepts
from lc_ray.labels.store import LabelStore
from lc_ray.run.manifest import State, require_manifest
from lc_ray.run.records import DIGEST, Slot
from lc_ray.run.removal import removable, remove_files, remove_result
from lc_ray.run.resolved import Resolved
from lc_ray.run.stored import Stored, open_finished
from lc_ray.stages.streaming import Cursor
from lc_ray.store.folder import Folder, StoredFile

# A column of a corpus has a short or a long value for each document, or else one for each word.
ColumnKind = Literal["short", "long", "words"]


@dataclass(frozen=True)
class CorpusFile:
    """A corpus file that a BCN has taken in, up to its end or up to some sentence."""

    source: str  # The name under which it was first given.
    locations: tuple[str, ...]  # The absolute URLs that it has been seen at.
    corpus: str  # STAGE/KEY of the BCN's copy of it.
    sentences: int  # How many have been taken in.
    pretokenized: bool
    stamp: str | None = None  # Stands for its location, size, time and flags, when it was last read.
    cursor: Cursor | None = None  # Where reading goes on, if it isn't taken in to its end.
    marks: Marks | None = None
    repeated: tuple[tuple[int, int], ...] = ()  # The start and stop of the rows that are other files, and left out.
    holds: tuple[tuple[int, int], ...] = ()  # The openings of later files that were seen in it, each with its row.
    columns: dict[str, ColumnKind] = field(default_factory=dict)  # The corpus's own.

    @property
    def repeated_count(self) -> int:
        """The number of its sentences that are left out as repeated."""
        return sum(max(0, min(stop, self.sentences) - start) for start, stop in self.repeated)


@dataclass(frozen=True)
class Stretch:
    """Consecutive sentences of one file, which were taken in together. Their ids and shards never change."""

    file: int  # Its place in `BcnPins.files`.
    first_row: int
    start: int  # The first sentence_id.
    shard_sizes: tuple[int, ...]  # These are fixed, so that a second attempt at a shard replaces the first.
    words: int | None = None  # Those that count against --max-words. Format 1 didn't count them.

    @property
    def stop(self) -> int:
        """The sentence_id after its last."""
        return self.start + sum(self.shard_sizes)

    def shards(self) -> Iterator[tuple[int, int]]:
        """Yield each shard's first sentence_id, and the one after its last."""
        return pairwise(accumulate(self.shard_sizes, initial=self.start))


@dataclass(frozen=True)
class PinnedLayer:
    """The classifier of one of a BCN's layers."""

    classifier: str  # STAGE/KEY of the classifier in the run. It is empty with a pack.
    spec: ClassifierSpec  # This has the BCN's threshold.
    figures: dict[str, Any]  # The classifier's scores at that threshold.
    concepts: StoredFile  # Its scores for each concept. From a pack, this has the labels too.
    familiarity: str | None = None  # With --words known, STAGE/KEY of what the run added to the weights.

    def held_out_at(self, threshold: float) -> tuple[float | None, float | None]:
        """Give the classifier's precision and recall on held-out occurrences. Each is None if it isn't known."""
        own = [self.figures["held_out"]] if threshold == self.spec.threshold else []
        others = [row for row in self.figures.get("thresholds", []) if row["threshold"] == threshold]
        figures: dict[str, Any] = next(iter(own + others), {})
        return figures.get("precision"), recall_of(figures.get("kept"), figures.get("precision"))


@dataclass(frozen=True)
class PinnedPack:
    """The concept pack that a BCN was built from, in place of a run."""

    checksum: str
    about: str


@dataclass
class BcnPins(Resolved):
    """What a BCN keeps to from its first build on, and the files that it has taken in since."""

    KIND = "bcn"

    layers: list[PinnedLayer]  # In ascending order.
    dtype: str
    words: str  # The setting --words.
    listed_are_kept: bool  # If True, only the words in the table `listed` are labelled. If False, all others are.
    include_training: bool
    tables: dict[str, StoredFile]  # What was copied from the run. See `Bcn.table`.
    run: str  # Where the run or the pack was last seen.
    pack: PinnedPack | None = None
    keeps_documents: bool = False
    keeps_candidates: bool = False
    files: list[CorpusFile] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)  # In the order of their ids.
    # The name and the location of each file that was named, and is not taken in to its end.
    unread: list[tuple[str, str | None]] = field(default_factory=list)


class Bcn:
    """A BCN's folder, as one build's state describes it."""

    def __init__(self, folder: Folder, state: State[BcnPins]) -> None:
        self.folder = folder
        self.state = state
        self.pins = state.resolved
        self.notes: list[str] = []  # Warnings that arise while the BCN is read. They are not stored in it.

    @property
    def spec(self) -> ClassifierSpec:
        """The classifier of the last layer. The model and the reading are the same for all."""
        return self.pins.layers[-1].spec

    @property
    def layers(self) -> list[int]:
        """The layers that the BCN has instances of."""
        return [layer.spec.layer for layer in self.pins.layers]

    def only(self, layer: int) -> "Bcn":
        """Return the BCN as if it had only this layer. Raises InputError if it lacks that."""
        if layer not in self.layers:
            listed = ", ".join(map(str, self.layers))
            raise InputError(f"--layer is {layer}, and {self.folder.url} has instances of layer {listed}.")
        view = self._with(layers=[self.pins.layers[self.layers.index(layer)]])
        view.notes = self.notes
        return view

    def without_ledger(self) -> "Bcn":
        """Return the BCN without its lists of files, which a worker doesn't need and which may be long."""
        return self._with(files=[], stretches=[], unread=[])

    def _with(self, **changes: Any) -> "Bcn":
        return Bcn(self.folder, replace(self.state, resolved=replace(self.pins, **changes)))

    @property
    def files(self) -> list[CorpusFile]:
        """The corpus files, in the order in which they were taken in."""
        return self.pins.files

    @property
    def length(self) -> int:
        """The number of sentences taken in, which is also the next sentence_id."""
        return self.pins.stretches[-1].stop if self.pins.stretches else 0

    def count_words(self) -> int:
        """Count the words taken in, for --max-words."""
        stretches = self.pins.stretches
        uncounted = max((stretch.stop for stretch in stretches if stretch.words is None), default=0)
        shards = (shard for volume in volumes(self.folder, uncounted) for shard in volume.recorded_shards())
        return sum(shard.counts["words"] for shard in shards) + sum(stretch.words or 0 for stretch in stretches)

    @property
    def repeated(self) -> int:
        """The number of sentences that are left out because their file holds the whole of another."""
        return sum(file.repeated_count for file in self.files)

    def table(self, name: str) -> pa.Table:
        """Read one of the tables that were copied from the run.

        `words` has the run's word counts, `listed` the word types that --words singles out, and `training` the hashes
        of the run's sentences. From a pack, `words` is empty, and there is no `training`.
        """
        return self.folder.get_table(self.pins.tables[name])

    def concepts(self) -> pa.Table:
        """Read the table `PinnedLayer.concepts` of the last layer."""
        return self.folder.get_table(self.pins.layers[-1].concepts)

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
        """Remove the copies of corpus files that were refused or read again, and the blocks that no copy lists."""
        copies = {f"corpus/{key}" for key in self.folder.names("corpus") if DIGEST.fullmatch(key)}
        in_use = {file.corpus for file in self.files}
        left = [path for place in sorted(copies - in_use) for path in remove_result(self.folder, place)]
        # Blocks beyond a budget are written before it is known that they aren't needed.
        for copy in filter(None, (Slot(self.folder, file.corpus).record() for file in self.files if file.cursor)):
            listed = {f"{copy.path}/result.json", *(file.path for file in copy.files)}
            spare = self.folder.sizes_below(copy.path).keys() - listed
            remove_files(self.folder, removable(self.folder, copy.path, spare))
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
        return self.pins.pack is None and Slot(stored.folder, self.pins.layers[-1].classifier).record() is not None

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
        """Name each concept of the last layer by the labels that the run holds now, or by those of the pack.

        `moved_to` is as for `run`. With `suggestions`, a language model's label stands in for a consolidated one.
        """
        if self.pins.pack and moved_to is None:
            return [_packed_naming(row) for row in self.concepts().to_pylist()]
        spec = self.spec
        answers = LabelStore(self.run(moved_to).folder).answers()
        # Where this layer has answers, those about other layers were surely meant for them.
        meant = [answer for answer in answers if answer.layer == spec.layer] or answers
        unused = sum(answer.item[:2] != (spec.layer, spec.clustering) for answer in meant)
        if unused:
            self.notes.append(
                f"{unused:,} of the run's answers are about another layer or clustering than {spec.clustering} of "
                f"layer {spec.layer}, and are not used."
            )
        automatic_names = self.concepts()["name"].to_pylist()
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
    if state is None or (state is manifest.pending and state.resolved.unread):
        raise InputError(f"{folder.url} is unfinished. `lc-ray bcn build RUN -o {folder.url}` resumes it.")
    bcn = Bcn(folder, state)
    if manifest.pending:
        added = Bcn(folder, manifest.pending).length - bcn.length
        if added > 0:
            bcn.notes.append(f"{added:,} sentence(s) that a build has yet to finish are left out.")
    return bcn
