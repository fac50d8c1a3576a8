"""Matching concepts with the features of a sparse autoencoder, by the occurrences that they have in common."""

import numpy as np
import pyarrow as pa
from scipy import sparse


def scored_pairs(together: sparse.csr_array, concept_sizes: np.ndarray) -> pa.Table:
    """Score each concept against each feature that fires on any of its occurrences.

    `together` counts the occurrences of each concept on which each feature fires. The feature's `precision` is the
    share of its firings that lie in the concept, and its `recall` the share of the concept on which it fires.
    """
    pairs = together.tocoo()
    firings = together.sum(0)[pairs.col]
    sizes = concept_sizes[pairs.row]
    return pa.table(
        {
            "concept": pairs.row.astype(np.int32),
            "feature": pairs.col.astype(np.int32),
            "precision": pairs.data / firings,
            "recall": pairs.data / sizes,
            "f1": 2 * pairs.data / (firings + sizes),
        }
    )


def best_of_each(pairs: pa.Table, side: str, count: int) -> pa.Table:
    """Keep the `count` best `scored_pairs` of each concept, or of each feature, and add their `rank` from 1."""
    other_side = "feature" if side == "concept" else "concept"
    ordered = pairs.sort_by([(side, "ascending"), ("f1", "descending"), (other_side, "ascending")])
    owners = ordered[side].to_numpy()
    rank = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
    return ordered.append_column("rank", [rank.astype(np.int32)]).filter(rank <= count)


def most_firings_of_a_match(concept_sizes: np.ndarray, match: float) -> float:
    """Say how often a feature can fire and still have an F1 of `match` with one of these concepts."""
    return float(concept_sizes.max() * (2 - match) / match)


def count_matches(together: sparse.csr_array, concept_sizes: np.ndarray, match: float, min_firings: int) -> list[int]:
    """Count the concepts that some feature matches, and the features that some concept does.

    `together` is as for `scored_pairs`. A match has an F1 of at least `match`, and a feature of enough firings.
    """
    pairs = together.tocoo()
    firings = together.sum(0)[pairs.col]
    is_match = (2 * pairs.data / (firings + concept_sizes[pairs.row]) >= match) & (firings >= min_firings)
    return [len(np.unique(side[is_match])) for side in (pairs.row, pairs.col)]
