"""Nearest neighbours by exhaustive search."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster import estimators, faiss_adapter
from lc_ray.cluster.checks import as_vectors, prepare, whole_number
from lc_ray.cluster.distances import centred, distance_blocks, mean_of, pair_distances
from lc_ray.errors import InputError

_QUERIES_AT_ONCE = 1024


class Neighbours(NamedTuple):
    """The result of `neighbours`. Both arrays are (queries, k), with the nearest first.

    Attributes:
        rows: The neighbours' row numbers in `x`, as int64.
        distances: Their Euclidean distances from the query, as float64.
    """

    rows: np.ndarray
    distances: np.ndarray


def neighbours(x: Any, queries: Any, k: int, *, backend: str = "auto", device: str | None = None) -> Neighbours:
    """Find the `k` rows of `x` that are nearest to each query, by comparing it with every row.

    A query that is in `x` finds itself, at distance 0. The search is in float32, so of rows that tie for the last place
    within its rounding, any may be found.

    Args:
        x: An (n, d) array, tensor or nested list of real numbers. It is not modified.
        queries: The (m, d) vectors whose neighbours are wanted.
        k: The number of neighbours of each query, at most n.
        backend: The library that searches: "auto", "torch", "sklearn", "cuml" or "faiss". "auto" means cuML on a GPU
            where it is installed, and otherwise torch.
        device: "cpu", "cuda" or "cuda:N". By default a tensor's own device, or else a GPU if there is one.

    Returns:
        The neighbours' `rows` in `x` and their Euclidean `distances`, each (m, k) with the nearest first.

    Raises:
        InputError: For NaN, infinity, a wrong shape or setting, or a back end that isn't installed.

    Examples:
        >>> from lc_ray.cluster.neighbours import neighbours
        >>> found = neighbours([[0, 0], [3, 4], [9, 9]], [[3, 4]], k=2)
        >>> found.rows.tolist()
        [[1, 0]]
        >>> found.distances.tolist()
        [[0.0, 5.0]]
    """
    vectors, backend = prepare(x, "neighbours", backend, device)
    query_vectors = as_vectors(queries, vectors.device)
    if query_vectors.shape[1] != vectors.shape[1]:
        raise InputError(f"The queries have {query_vectors.shape[1]} columns, but the vectors have {vectors.shape[1]}.")
    k = whole_number("k", k, 1, len(vectors), "the number of vectors")

    if backend == "torch":
        rows = torch.cat([_search(vectors, batch.double(), k) for batch in query_vectors.split(_QUERIES_AT_ONCE)])
    else:
        origin = mean_of(vectors)
        host_vectors = centred(vectors, origin)
        host_queries = centred(query_vectors, origin)
        if backend == "faiss":
            found = faiss_adapter.neighbours(host_vectors, host_queries, k, vectors.device)
        else:
            found = estimators.neighbours(host_vectors, host_queries, k, backend, vectors.device)
        rows = torch.tensor(found, dtype=torch.int64, device=vectors.device)

    # The distances are measured again in float64, so that every back end gives the same ones in the same order.
    rows = rows.sort(1).values
    query_of_pair = torch.arange(len(query_vectors), device=rows.device).repeat_interleave(k)
    unsorted = pair_distances(vectors, rows.flatten(), query_vectors, query_of_pair).view(-1, k)
    squares, order = unsorted.sort(dim=1, stable=True)
    return Neighbours(rows.gather(1, order).cpu().numpy(), squares.sqrt().cpu().numpy())


def _search(x: Tensor, queries: Tensor, k: int) -> Tensor:
    """Find each query's `k` nearest rows with torch, keeping the best so far as the blocks of `x` go by."""
    best = torch.empty(len(queries), 0, dtype=torch.float64, device=x.device)
    rows = torch.empty(len(queries), 0, dtype=torch.int64, device=x.device)
    for part, distances in distance_blocks(x, queries):
        near, places = distances.T.topk(min(k, len(distances)), largest=False)
        best = torch.cat([best, near], 1)
        rows = torch.cat([rows, places + part.start], 1)
        best, kept = best.topk(min(k, best.shape[1]), largest=False)
        rows = rows.gather(1, kept)
    return rows
