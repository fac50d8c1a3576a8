"""From counts to aligned pairs, coverage and the chance level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from lc_ray.align.counts import JOINER, Counts, cross, membership, with_shuffles
from lc_ray.align.unions import Union, find_unions


@dataclass(frozen=True)
class Concepts:
    """A layer's concepts and their shuffles, with the rule for aligning them."""

    rounds: np.ndarray  # (1 + shuffles, n)
    sizes: np.ndarray  # (k,), the same in every round
    varied: np.ndarray  # (1 + shuffles, k): has enough word types to count
    threshold: float

    @classmethod
    def of(cls, concepts: np.ndarray, types: np.ndarray, threshold: float, min_types: int, seed: int) -> "Concepts":
        """`types` numbers each occurrence's word."""
        rounds, sizes = with_shuffles(concepts, seed), np.bincount(concepts)
        varied = np.ones((len(rounds), len(sizes)), bool)
        if min_types > 1:
            shape = (len(sizes), int(types.max()) + 1)
            varied = np.array([np.diff(cross(r, types, shape).indptr) >= min_types for r in rounds])
        return cls(rounds, sizes, varied, threshold)

    def aligned(self, table: sparse.csr_array, round_: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(concept, tag, share) wherever the share reaches the threshold."""
        cells = table.tocoo()
        # A quotient is correctly rounded, so 9/10 meets 0.9 exactly; 0.9 * size would not be.
        share = cells.data / self.sizes[cells.row]
        keep = (share >= self.threshold) & self.varied[round_, cells.row]
        return cells.row[keep], cells.col[keep], share[keep]

    def chance(self, counts: Counts) -> float:
        """The mean number of concepts that align when shuffled."""
        shuffled = range(1, len(counts.tables))
        return float(np.mean([len(np.unique(self.aligned(counts.tables[r], r)[0])) for r in shuffled]))


@dataclass(frozen=True)
class Alignment:
    pairs: pa.Table  # concept, tag, share
    figures: dict[str, Any]
    unions: pa.Table | None = None  # concept, tags, share: for concepts that no one tag of the set explains

    @classmethod
    def of(
        cls, concept: np.ndarray, tags: list[str], share: np.ndarray, chance: float, present: int | None
    ) -> "Alignment":
        """`present` is the number of distinct tags among the occurrences, where the tag set is a closed one."""
        pairs = pa.table({"concept": concept.astype(np.int32), "tag": pa.array(tags, pa.string()), "share": share})
        figures = {
            "aligned": len(np.unique(concept)),
            "chance": chance,
            "coverage": len(set(tags)) / present if present else None,
            "tags_aligned": None if present is None else len(set(tags)),
            "tags_present": present,
        }
        return cls(pairs.sort_by([("concept", "ascending"), ("tag", "ascending")]), figures)


def align_tags(concepts: Concepts, counts: Counts, combinations: Sequence[str], union: int = 2) -> Alignment:
    """`union` is the most tags that may explain a concept together."""
    holds, names = membership([joined.split(JOINER) for joined in combinations])
    singles = Counts([table @ holds for table in counts.tables])
    concept, tag, share = concepts.aligned(singles.tables[0], 0)
    single = Alignment.of(concept, [names[t] for t in tag], share, concepts.chance(singles), len(names))
    if union < 2:
        return single

    def unions(round_: int) -> list[Union]:
        asked = np.setdiff1d(
            np.flatnonzero(concepts.varied[round_]), concepts.aligned(singles.tables[round_], round_)[0]
        )
        return list(find_unions(counts.tables[round_], holds, concepts.sizes, asked, concepts.threshold, union))

    found, *shuffled = map(unions, range(len(counts.tables)))
    rows = [{"concept": c, "tags": [names[t] for t in tags], "share": share} for c, tags, share in found]
    schema = pa.schema({"concept": pa.int32(), "tags": pa.list_(pa.string()), "share": pa.float64()})
    figures = {"by_union": len(found), "by_union_chance": float(np.mean([len(each) for each in shuffled]))}
    return replace(single, figures=single.figures | figures, unions=pa.Table.from_pylist(rows, schema))
