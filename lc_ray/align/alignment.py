"""Finding the concepts that align with a tag.

The chance level comes from shuffles, which deal the occurrences out at random into concepts of the same sizes. The
true clustering and each of its shuffles is a *round*. A round is counted a group of concepts at a time, so that its
tables stay small.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from lc_ray.align.counts import Tagged, cross
from lc_ray.align.unions import find_unions

PAIRS = pa.schema({"concept": pa.int32(), "tag": pa.string(), "share": pa.float64()})
_UNIONS = pa.schema({"concept": pa.int32(), "tags": pa.list_(pa.string()), "share": pa.float64()})
_OCCURRENCES_A_GROUP = 2**17
# Finding a group's members takes a look at every occurrence, so there mustn't be too many groups.
_MOST_GROUPS = 128


class AlignedPairs(NamedTuple):
    """Three parallel arrays: the share `share[i]` of concept `concept[i]` carries the tag numbered `tag[i]`."""

    concept: np.ndarray
    tag: np.ndarray
    share: np.ndarray


@dataclass(frozen=True)
class Concepts:
    """A group of consecutive concepts in one round, with the rule for aligning them. They are counted from `first`.

    Attributes:
        first: The layer's number for the group's concept 0.
        members: The occurrences that are in the group.
        of_member: Each member's concept.
        sizes: Each concept's number of occurrences.
        varied: Whether each concept has enough word types to count.
        threshold: The share of a concept's occurrences that must carry a tag.
    """

    first: int
    members: np.ndarray
    of_member: np.ndarray
    sizes: np.ndarray
    varied: np.ndarray
    threshold: float

    def count(self, tagged: Tagged) -> sparse.csr_array:
        """Count the members in a table of (concepts, combinations of tags)."""
        return cross(self.of_member, tagged.combination[self.members], (len(self.sizes), tagged.holds.shape[0]))

    def aligned(self, table: sparse.csr_array) -> AlignedPairs:
        """Find the pairs whose share reaches the threshold, in a table of counts by concept and tag."""
        cells = table.tocoo()
        # A quotient is correctly rounded, so 9/10 meets 0.9 exactly; 0.9 * size would not be.
        share = cells.data / self.sizes[cells.row]
        keep = (share >= self.threshold) & self.varied[cells.row]
        return AlignedPairs(cells.row[keep], cells.col[keep], share[keep])


def in_groups(concepts: np.ndarray, types: np.ndarray, threshold: float, min_types: int) -> Iterator[Concepts]:
    """Divide a round's concepts into groups, given each occurrence's concept and the number of its word type."""
    k = int(concepts.max()) + 1
    sizes = sum(np.bincount(block, minlength=k) for block in np.array_split(concepts, _MOST_GROUPS))
    group_count = min(_MOST_GROUPS, math.ceil(len(concepts) / _OCCURRENCES_A_GROUP))
    inner_edges = np.searchsorted(np.cumsum(sizes), np.arange(1, group_count) * len(concepts) / group_count)
    for first, stop in pairwise(sorted({0, *inner_edges.tolist(), k})):
        members = np.flatnonzero((concepts >= first) & (concepts <= stop - 1))
        of_member = concepts[members].astype(np.int32) - first
        varied = np.ones(stop - first, bool)
        if min_types > 1:
            by_type = cross(of_member, types[members], (stop - first, int(types[members].max(initial=0)) + 1))
            varied = np.diff(by_type.indptr) >= min_types
        yield Concepts(first, members, of_member, np.bincount(of_member, minlength=stop - first), varied, threshold)


class Found(NamedTuple):
    """What aligns in one round, or in one of its groups. The tables are as in `Alignment`."""

    pairs: pa.Table
    unions: pa.Table | None = None

    @classmethod
    def joined(cls, groups: Sequence["Found"]) -> "Found":
        """Put together what a round's groups have found."""
        pairs = pa.concat_tables(group.pairs for group in groups)
        if groups[0].unions is None:
            return cls(pairs)
        return cls(pairs, pa.concat_tables(group.unions for group in groups))

    @property
    def concepts(self) -> np.ndarray:
        """The concepts that align with some tag, ascending."""
        return np.unique(self.pairs["concept"].to_numpy())


def align_tags(concepts: Concepts, tagged: Tagged, union: int = 2) -> Found:
    """Align concepts with a tag set: first with single tags, and then the rest with unions of at most `union` tags."""
    table = concepts.count(tagged)
    found = concepts.aligned(table @ tagged.holds)
    tags = [tagged.names[tag] for tag in found.tag]
    pairs = pa.table([found.concept + concepts.first, tags, found.share], schema=PAIRS)
    if union < 2:
        return Found(pairs)
    unexplained = np.setdiff1d(np.flatnonzero(concepts.varied), found.concept)
    rows = []
    for concept, numbers, share in find_unions(
        table, tagged.holds, concepts.sizes, unexplained, concepts.threshold, union
    ):
        tags = [tagged.names[number] for number in numbers]
        rows.append({"concept": concept + concepts.first, "tags": tags, "share": share})
    return Found(pairs, pa.Table.from_pylist(rows, _UNIONS))


@dataclass(frozen=True)
class Alignment:
    """How one tag set explains one layer's concepts.

    Attributes:
        pairs: The columns `concept`, `tag` and `share`, with a row for each aligned pair.
        figures: The numbers that a report shows, such as how many concepts align and how many would by chance.
        shuffled: The columns `shuffle` and `concept`, with a row for each concept that aligns by chance. All tag sets
            have the same shuffles, so these give the chance of aligning with any of them.
        unions: The columns `concept`, `tags` and `share`, for concepts that only several tags together explain.
    """

    pairs: pa.Table
    figures: dict[str, Any]
    shuffled: pa.Table
    unions: pa.Table | None = None

    @classmethod
    def of(cls, true: Found, shuffles: Sequence[Found], present: int | None) -> "Alignment":
        """Sort the true round's pairs, and work out the figures.

        `present` is the number of distinct tags among the occurrences. It is None for an open set, such as n-grams.
        """
        tags_aligned = len(true.pairs["tag"].unique())
        by_chance = [found.concepts for found in shuffles]
        chance_counts = [len(concepts) for concepts in by_chance]
        shuffle = np.repeat(np.arange(len(by_chance), dtype=np.int32), chance_counts)
        shuffled = pa.table({"shuffle": shuffle, "concept": np.concatenate(by_chance).astype(np.int32)})
        figures = {
            "aligned": len(true.concepts),
            "chance": float(np.mean(chance_counts)),
            "coverage": tags_aligned / present if present else None,
            "tags_aligned": None if present is None else tags_aligned,
            "tags_present": present,
        }
        if true.unions is not None:
            figures["by_union"] = len(true.unions)
            figures["by_union_chance"] = float(np.mean([len(found.unions or ()) for found in shuffles]))
        pairs = true.pairs.sort_by([("concept", "ascending"), ("tag", "ascending")])
        return cls(pairs, figures, shuffled, true.unions)
