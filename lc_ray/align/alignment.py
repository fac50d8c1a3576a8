"""Finding the concepts that align with a tag, given the counts of concepts against tags.

The chance level comes from shuffles, which deal the occurrences out at random into concepts of the same sizes. Round 0
is always the true clustering, and the later rounds are its shuffles.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from lc_ray.align.counts import JOINER, Counts, cross, membership, with_shuffles
from lc_ray.align.unions import Union, find_unions

_UNIONS = pa.schema({"concept": pa.int32(), "tags": pa.list_(pa.string()), "share": pa.float64()})


class AlignedPairs(NamedTuple):
    """Three parallel arrays: the share `share[i]` of concept `concept[i]` carries the tag numbered `tag[i]`."""

    concept: np.ndarray
    tag: np.ndarray
    share: np.ndarray


@dataclass(frozen=True)
class Concepts:
    """A layer's concepts and their shuffles, with the rule for aligning them.

    Attributes:
        rounds: Each occurrence's concept in each round, as (1 + shuffles, n).
        sizes: Each concept's number of occurrences, which is the same in every round.
        varied: Whether each concept has enough word types to count, as (1 + shuffles, k).
        threshold: The share of a concept's occurrences that must carry a tag.
    """

    rounds: np.ndarray
    sizes: np.ndarray
    varied: np.ndarray
    threshold: float

    @classmethod
    def of(cls, concepts: np.ndarray, types: np.ndarray, threshold: float, min_types: int, seed: int) -> "Concepts":
        """Shuffle the occurrences' concepts, and mark those with `min_types` word types or more.

        `types` holds the number of each occurrence's word type.
        """
        rounds = with_shuffles(concepts, seed)
        sizes = np.bincount(concepts)
        varied = np.ones((len(rounds), len(sizes)), bool)
        if min_types > 1:
            shape = (len(sizes), int(types.max()) + 1)
            for number, labels in enumerate(rounds):
                types_of_concept = np.diff(cross(labels, types, shape).indptr)
                varied[number] = types_of_concept >= min_types
        return cls(rounds, sizes, varied, threshold)

    def aligned(self, table: sparse.csr_array, round_: int) -> AlignedPairs:
        """Find the pairs whose share reaches the threshold, in one round's table of counts by concept and tag."""
        cells = table.tocoo()
        # A quotient is correctly rounded, so 9/10 meets 0.9 exactly; 0.9 * size would not be.
        share = cells.data / self.sizes[cells.row]
        keep = (share >= self.threshold) & self.varied[round_, cells.row]
        return AlignedPairs(cells.row[keep], cells.col[keep], share[keep])

    def by_chance(self, counts: Counts) -> list[np.ndarray]:
        """List, for each shuffle, the concepts that align in it."""
        shuffles = range(1, len(counts.tables))
        return [np.unique(self.aligned(counts.tables[round_], round_).concept) for round_ in shuffles]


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
    def of(
        cls, concept: np.ndarray, tags: list[str], share: np.ndarray, by_chance: list[np.ndarray], present: int | None
    ) -> "Alignment":
        """Sort the aligned pairs into a table, and work out the figures.

        `present` is the number of distinct tags among the occurrences. It is None for an open set, such as n-grams.
        """
        pairs = pa.table({"concept": concept.astype(np.int32), "tag": pa.array(tags, pa.string()), "share": share})
        tags_aligned = len(set(tags))
        chance_counts = [len(concepts) for concepts in by_chance]
        shuffle = np.repeat(np.arange(len(by_chance), dtype=np.int32), chance_counts)
        shuffled = pa.table({"shuffle": shuffle, "concept": np.concatenate(by_chance).astype(np.int32)})
        figures = {
            "aligned": len(np.unique(concept)),
            "chance": float(np.mean(chance_counts)),
            "coverage": tags_aligned / present if present else None,
            "tags_aligned": None if present is None else tags_aligned,
            "tags_present": present,
        }
        return cls(pairs.sort_by([("concept", "ascending"), ("tag", "ascending")]), figures, shuffled)


def align_tags(concepts: Concepts, counts: Counts, combinations: Sequence[str], union: int = 2) -> Alignment:
    """Align a layer's concepts with a tag set: first with single tags, and then the rest with unions of tags.

    `combinations` names the columns of `counts`. `union` is the most tags that may explain a concept together.
    """
    holds, names = membership([joined.split(JOINER) for joined in combinations])
    by_single_tag = Counts([table @ holds for table in counts.tables])
    pairs = concepts.aligned(by_single_tag.tables[0], 0)
    tags = [names[tag] for tag in pairs.tag]
    alignment = Alignment.of(pairs.concept, tags, pairs.share, concepts.by_chance(by_single_tag), len(names))
    if union < 2:
        return alignment

    def unions_in(round_: int) -> list[Union]:
        explained = concepts.aligned(by_single_tag.tables[round_], round_).concept
        unexplained = np.setdiff1d(np.flatnonzero(concepts.varied[round_]), explained)
        return list(find_unions(counts.tables[round_], holds, concepts.sizes, unexplained, concepts.threshold, union))

    unions = unions_in(0)
    by_chance = [len(unions_in(round_)) for round_ in range(1, len(counts.tables))]
    rows = []
    for found in unions:
        rows.append({"concept": found.concept, "tags": [names[tag] for tag in found.tags], "share": found.share})
    figures = alignment.figures | {"by_union": len(unions), "by_union_chance": float(np.mean(by_chance))}
    return replace(alignment, figures=figures, unions=pa.Table.from_pylist(rows, _UNIONS))
