"""A word's likely concepts as the columns of a table, from which its labels can be given at any threshold.

`concept` is the likeliest, and `confidence` its probability. `others` lists the next likeliest, and `per_mille` their
probabilities in thousandths. Those that round to 0 are left out, so a sum over them can fall a little short.
"""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

MOST_OTHERS = 31
OTHERS = ["others", "per_mille"]


def other_columns(others: np.ndarray, per_mille: np.ndarray) -> dict[str, pa.Array]:
    """Make the columns OTHERS from two arrays that have a row for each word."""
    is_likely = per_mille > 0
    edges = pa.array(np.concatenate([[0], np.cumsum(is_likely.sum(1))]), pa.int32())
    return {
        "others": pa.ListArray.from_arrays(edges, others[is_likely]),
        "per_mille": pa.ListArray.from_arrays(edges, per_mille[is_likely]),
    }


def probabilities_of(table: pa.Table, k: int, first: int | np.ndarray = 0) -> csr_array:
    """Make the sparse matrix of (words, k) that a table's columns stand for. The table may lack OTHERS.

    `first` is added to the numbers of the concepts. It is one number, or one for each word.
    """
    words = np.arange(len(table) + 1)
    concept = table["concept"].to_numpy() + first
    confidence = table["confidence"].to_numpy().astype(np.float64)
    if "others" not in table.column_names:
        return csr_array((confidence, concept, words), (len(table), k))
    others = table["others"].combine_chunks()
    edges = others.offsets.to_numpy() - others.offsets[0].as_py()
    numbers = others.flatten().to_numpy() + np.repeat(np.broadcast_to(first, len(table)), np.diff(edges))
    shares = table["per_mille"].combine_chunks().flatten().to_numpy() / 1000
    values = np.insert(shares, edges[:-1], confidence)
    return csr_array((values, np.insert(numbers, edges[:-1], concept), edges + words), (len(table), k))
