"""Finding the concepts that align with a tag, in truth and in shuffles of the tags.

The concepts always stay as they are. A shuffle names, for each occurrence, a *donor* whose tags it takes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from lc_ray.align.chance import against_chance, hardest
from lc_ray.align.counts import Tagged
from lc_ray.align.unions import find_unions, have_unions

PAIRS = pa.schema({"concept": pa.int32(), "tag": pa.string(), "share": pa.float64()})
_UNIONS = pa.schema({"concept": pa.int32(), "tags": pa.list_(pa.string()), "share": pa.float64()})
# What explains a concept in a shuffle. 0 stands for nothing.
BY_ONE_TAG = 1
BY_UNION = 2


class AlignedPairs(NamedTuple):
    """Three parallel arrays: the share `share[i]` of concept `concept[i]` carries the tag numbered `tag[i]`."""

    concept: np.ndarray
    tag: np.ndarray
    share: np.ndarray


@dataclass(frozen=True)
class Concepts:
    """A layer's concepts, with the rule for aligning them.

    Attributes:
        members: The occurrences of one concept after another.
        edges: Where each concept's members begin, and after the last concept where they end.
        sizes: The number of occurrences of which each concept's shares are taken.
        varied: Whether each concept has enough word types to count.
        threshold: The share of a concept's occurrences that must carry a tag.
    """

    members: np.ndarray
    edges: np.ndarray
    sizes: np.ndarray
    varied: np.ndarray
    threshold: float

    @classmethod
    def of(cls, assignment: np.ndarray, varied: np.ndarray, threshold: float) -> "Concepts":
        """Gather the members of the concepts, given each occurrence's concept."""
        sizes = np.bincount(assignment, minlength=len(varied))
        return cls(np.argsort(assignment, kind="stable"), np.r_[0, np.cumsum(sizes)], sizes, varied, threshold)

    def in_shuffles(self, donors: np.ndarray) -> "Concepts":
        """Repeat the concepts for each row of `donors`, which is (shuffles, occurrences), with donors as members."""
        times = len(donors)
        edges = np.r_[0, np.cumsum(np.tile(np.diff(self.edges), times))]
        members = donors.take(self.members, axis=1).ravel()
        return replace(
            self, members=members, edges=edges, sizes=np.tile(self.sizes, times), varied=np.tile(self.varied, times)
        )

    def count(self, tagged: Tagged) -> sparse.csr_array:
        """Count the members in a table of (concepts, combinations of tags).

        Each member has an entry of its own. A product with the table adds those up, without the time to sort them.
        """
        index_type = sparse.get_index_dtype(maxval=max(len(self.members), tagged.holds.shape[0]))
        columns = tagged.combination.take(self.members).astype(index_type)
        entries = (np.ones(len(columns), np.int32), columns, self.edges.astype(index_type))
        return sparse.csr_array(entries, shape=(len(self.sizes), tagged.holds.shape[0]))

    def aligned(self, table: sparse.csr_array) -> AlignedPairs:
        """Find the pairs whose share reaches the threshold, in a table of counts by concept and tag."""
        concept = np.repeat(np.arange(len(self.sizes), dtype=np.int32), np.diff(table.indptr))
        # A quotient is correctly rounded, so 9/10 meets 0.9 exactly; 0.9 * size would not be.
        share = table.data / self.sizes[concept]
        keep = np.flatnonzero(share >= self.threshold)
        keep = keep[self.varied[concept[keep]]]
        return AlignedPairs(concept[keep], table.indices[keep], share[keep])


class Found(NamedTuple):
    """What truly aligns with one tag set. The tables are as in `Alignment`."""

    pairs: pa.Table
    unions: pa.Table | None = None


def align_tags(concepts: Concepts, tagged: Tagged, union: int = 2) -> Found:
    """Align concepts with a tag set: first with single tags, and then the rest with unions of at most `union` tags."""
    table = concepts.count(tagged)
    found = concepts.aligned(table @ tagged.holds)
    pairs = pa.table([found.concept, [tagged.names[tag] for tag in found.tag], found.share], schema=PAIRS)
    if union < 2:
        return Found(pairs)
    unexplained = np.setdiff1d(np.flatnonzero(concepts.varied), found.concept)
    rows = []
    for concept, numbers, share in find_unions(
        table, tagged.holds, concepts.sizes, unexplained, concepts.threshold, union
    ):
        rows.append({"concept": concept, "tags": [tagged.names[number] for number in numbers], "share": share})
    return Found(pairs, pa.Table.from_pylist(rows, _UNIONS))


def outcomes(concepts: Concepts, tagged: Tagged, union: int) -> np.ndarray:
    """Say what explains each concept, as `align_tags` would but without naming tags: BY_ONE_TAG, BY_UNION or 0."""
    table = concepts.count(tagged)
    by_tag = table @ tagged.holds
    outcome = np.zeros(len(concepts.sizes), np.uint8)
    outcome[concepts.aligned(by_tag).concept] = BY_ONE_TAG
    if union > 1:
        unexplained = np.flatnonzero(concepts.varied & (outcome == 0))
        explained = have_unions(table, tagged.holds, by_tag, concepts.sizes, unexplained, concepts.threshold, union)
        outcome[explained] = BY_UNION
    return outcome


@dataclass(frozen=True)
class Alignment:
    """How one tag set explains one layer's concepts.

    Attributes:
        pairs: The columns `concept`, `tag` and `share`, with a row for each aligned pair.
        figures: The numbers that a report shows, such as how many concepts align and how many would by chance.
        shuffled: The columns `shuffle`, `concept` and `by_union`, with a row for each concept that is explained by
            chance. Tag sets that move with the same kind of unit have the same shuffles, so these rows also give the
            chance of aligning with any of them.
        unions: The columns `concept`, `tags` and `share`, for concepts that only several tags together explain.
    """

    pairs: pa.Table
    figures: dict[str, Any]
    shuffled: pa.Table
    unions: pa.Table | None = None

    @classmethod
    def of(cls, true: Found, shuffles: Mapping[str, np.ndarray], present: int | None) -> "Alignment":
        """Sort the true pairs, and work out the figures.

        Args:
            true: What aligns.
            shuffles: For each kind of unit that the tags were shuffled by, the `outcomes` as (shuffles, concepts).
            present: The number of distinct tags among the occurrences. It is None for an open set, such as n-grams.
        """
        unit = hardest({name: outcome > 0 for name, outcome in shuffles.items()})
        outcome = shuffles[unit]
        shuffle, concept = np.nonzero(outcome)
        shuffled = pa.table(
            {
                "shuffle": shuffle.astype(np.int32),
                "concept": concept.astype(np.int32),
                "by_union": outcome[shuffle, concept] == BY_UNION,
            }
        )
        aligned = len(true.pairs["concept"].unique())
        tags_aligned = len(true.pairs["tag"].unique())
        figures = {
            "aligned": aligned,
            **against_chance(aligned, (outcome == BY_ONE_TAG).sum(1)),
            "shuffles": len(outcome),
            "shuffled_by": unit,
            "coverage": tags_aligned / present if present else None,
            "tags_aligned": None if present is None else tags_aligned,
            "tags_present": present,
        }
        if true.unions is not None:
            figures["by_union"] = len(true.unions)
            figures |= against_chance(len(true.unions), (outcome == BY_UNION).sum(1), "by_union_")
        pairs = true.pairs.sort_by([("concept", "ascending"), ("tag", "ascending")])
        return cls(pairs, figures, shuffled, true.unions)
