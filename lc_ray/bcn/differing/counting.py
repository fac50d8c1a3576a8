"""Adding up the instances of each concept and label in the documents of each group."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lc_ray.bcn.asking.matches import LabelTargets, Matches, real_labels
from lc_ray.bcn.asking.texts import Texts
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.differing.documents import Batch, Counted
from lc_ray.bcn.differing.odds import Side, terms_of_documents, terms_of_instances
from lc_ray.bcn.instances import InstanceReader


class Targets:
    """All that is compared, numbered in one row: first the `k` concepts, and then the labels at every level."""

    def __init__(self, reader: InstanceReader, are_sentences: bool) -> None:
        self.reader = reader
        self.k = len(reader.namings)
        self.labels = LabelTargets(reader.hierarchy, real_labels(reader.hierarchy))
        self._are_sentences = are_sentences

    def __len__(self) -> int:
        return self.k + len(self.labels.names)

    def matches(self, shard: LabelledShard) -> Matches:
        """Pair a shard's instances with their concepts and their labels."""
        instances, labels = self.reader.read_quickly(shard)
        first = Matches.of_concepts(instances)
        second = self.labels.matches(instances, labels)
        return Matches(
            instances,
            np.concatenate([first.row, second.row]),
            np.concatenate([first.target, second.target + self.k]),
            np.concatenate([first.confidence, second.confidence]),
        )

    def redundant(self) -> np.ndarray:
        """Mark each label that has just the concepts of a label below it, and so says the same less exactly."""
        hierarchy = self.reader.hierarchy
        sizes = dict(zip(map(str.casefold, hierarchy.names), hierarchy.members.sum(0), strict=True))
        parents = {name: name.rpartition(":")[0] for name in sizes}
        same = {parent for name, parent in parents.items() if sizes.get(parent) == sizes[name]}
        return np.array([False] * self.k + [name.casefold() in same for name in self.labels.names])

    def lengths(self, documents: Texts) -> np.ndarray:
        """Count each document's words, or its sentences if the concepts are of whole sentences."""
        return np.diff(documents.edges) if self._are_sentences else np.maximum(documents.lengths, 1)


# A group has the first four sums of a `Side` and its words. A cell has the other five and its documents.
_OF_GROUP = 5
_OF_CELL = 6


class Sums(NamedTuple):
    """What one batch adds to the `Totals`. A *cell* is a group's number times the number of targets, plus a target."""

    of_groups: np.ndarray  # (_OF_GROUP, groups)
    cells: np.ndarray
    of_cells: np.ndarray  # (_OF_CELL, cells)


@dataclass(frozen=True)
class Adder:
    """The work on one batch."""

    counted: Counted
    targets: Targets

    def __call__(self, batch: Batch) -> Sums:
        """Add up the documents of a batch that count."""
        group_count = len(self.counted.keys)
        of_groups = np.zeros((_OF_GROUP, group_count))
        # These get a cell, a count and a length for each pair of a document and a target that it has.
        parts = [np.empty((3, 0), np.int64)]
        for shard, documents, groups in self.counted.shards(batch):
            lengths = self.targets.lengths(documents)
            is_counted = groups >= 0
            terms = [*terms_of_documents(lengths), documents.lengths]
            of_groups += [np.bincount(groups[is_counted], values[is_counted], group_count) for values in terms]
            matches = self.targets.matches(shard)
            places = documents.holding(matches.words["sentence_id"].to_numpy())[matches.row]
            pairs = (places * len(self.targets) + matches.target)[is_counted[places]]
            pairs, counts = np.unique(pairs, return_counts=True)
            places, targets = np.divmod(pairs, len(self.targets))
            parts.append(np.stack([groups[places] * len(self.targets) + targets, counts, lengths[places]]))
        cell_of_pair, counts, lengths = np.concatenate(parts, 1)
        cells, numbers = np.unique(cell_of_pair, return_inverse=True)
        terms = [*terms_of_instances(counts, lengths), np.ones(len(counts))]
        return Sums(of_groups, cells, np.array([np.bincount(numbers, values, len(cells)) for values in terms]))


class Totals:
    """The sums over all the documents that count.

    Attributes:
        documents: The number of documents in each group.
        words: The number of their words.
        holding: How many of those documents have each target, as (groups, targets).
    """

    def __init__(self, groups: int, targets: int) -> None:
        self._of_groups = np.zeros((_OF_GROUP, groups))
        self._of_cells = np.zeros((_OF_CELL, groups, targets))
        # These are views, which follow the sums as they grow.
        self.documents = self._of_groups[0]
        self.words = self._of_groups[-1]
        self.holding = self._of_cells[-1]

    def add(self, sums: Sums) -> None:
        """Add a batch."""
        self._of_groups += sums.of_groups
        self._of_cells.reshape(_OF_CELL, -1)[:, sums.cells] += sums.of_cells

    def share_of(self, targets: slice) -> np.ndarray:
        """Add up each group's shares of some targets."""
        return self._of_cells[0, :, targets].sum(1) / self._of_groups[1]

    def each_against_the_rest(self) -> Iterator[tuple[Side, Side]]:
        """Yield each group's side, and that of all the other groups together."""
        own = [*self._of_groups[:-1], *self._of_cells[:-1]]
        rest = list(map(_of_others, own))
        for group in range(len(self.documents)):
            yield Side(*(sums[group] for sums in own)), Side(*(sums[group] for sums in rest))


def _of_others(values: np.ndarray) -> np.ndarray:
    """Add up, for each row, all the other rows. Taking a row from the total would leave rounding where 0 is meant."""
    others = np.zeros_like(values)
    others[1:] = values[:-1].cumsum(0)
    others[:-1] += values[:0:-1].cumsum(0)[::-1]
    return others
