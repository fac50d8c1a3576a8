"""Searching for concepts and for labels.

A text's score adds up the confidences of the different words in it that match, and divides that by the square root of
its length. So it gains from naming many things of the kind, and not from repeating one or from being long.
"""

from dataclasses import dataclass, replace

import numpy as np

from lc_ray.bcn.asking.matches import LabelTargets, Matches, highest_by_key, levels_of, real_labels, sum_by_key
from lc_ray.bcn.asking.texts import Texts
from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.instances import InstanceReader
from lc_ray.run.records import digest
from lc_ray.store.folder import Folder

# A shorter text counts as having this many words, or else fragments would win.
_LEAST_LENGTH = 20
# These are read where the instances have them.
_COLUMNS = ["sentence_id", "position", "word", "concept", "confidence", "length", "layer"]


class _ByInstances:
    """The part of a `Question` that concepts and labels share."""

    def scores(self, matches: Matches, texts: Texts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give a target, a text's place and its score for each pair that has one."""
        types = matches.word_types()
        type_count = int(types.max()) + 1
        places = texts.holding(matches.words["sentence_id"].to_numpy())[matches.row]
        pairs = matches.target * len(texts) + places
        keys, confidences = highest_by_key(pairs * type_count + types, matches.confidence)
        pairs, sums = sum_by_key(keys // type_count, confidences.astype(np.float64))
        targets, places = np.divmod(pairs, len(texts))
        return targets, places, sums / np.sqrt(np.maximum(texts.lengths, _LEAST_LENGTH))[places]

    def marks(self, matches: Matches) -> Matches:
        """Keep all the matches."""
        return matches


@dataclass(frozen=True)
class Concepts(_ByInstances):
    """The `Question` whose targets are all of a layer's concepts. It needs no labels, and so no run."""

    folder: Folder
    layer: int
    targets: int

    kind = "concepts"
    key = ""

    @classmethod
    def of(cls, bcn: Bcn) -> "Concepts":
        """Ask for the concepts of a BCN of one layer."""
        return cls(bcn.folder, bcn.spec.layer, bcn.spec.k)

    def matches(self, shard: LabelledShard) -> Matches:
        """Pair a shard's instances with their concepts."""
        instances = self.folder.get_table(shard.instances, _COLUMNS)
        matches = Matches.of_concepts(instances)
        if "layer" not in instances.column_names:
            return matches
        return matches.take(instances["layer"].to_numpy()[matches.row] == self.layer)


class Labels(_ByInstances):
    """The `Question` whose targets are all of a layer's labels, at every level.

    Attributes:
        names: The targets.
        targets: Their number.
        key: Changes whenever a concept's labels do.
    """

    kind = "labels"

    def __init__(self, reader: InstanceReader) -> None:
        levels = (level for name in real_labels(reader.hierarchy) for level in levels_of(name))
        self.names = list({level.casefold(): level for level in levels}.values())
        self.targets = len(self.names)
        self.key = digest({"labels": [naming.labels for naming in reader.namings]})
        self._reader = reader
        self._targets = LabelTargets(reader.hierarchy, self.names)

    def matches(self, shard: LabelledShard) -> Matches:
        """Pair a shard's instances with their labels, and with the labels above those."""
        return self._targets.matches(*self._reader.read_quickly(shard))


@dataclass(frozen=True)
class OneOf(_ByInstances):
    """The `Question` whose one target is a concept or a label, numbered as in `every`."""

    every: Concepts | Labels
    target: int

    targets = 1

    def matches(self, shard: LabelledShard) -> Matches:
        """Find a shard's instances of the target."""
        matches = self.every.matches(shard)
        own = matches.take(matches.target == self.target)
        return replace(own, target=np.zeros_like(own.target))
