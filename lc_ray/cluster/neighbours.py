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
    """Two (queries, k) arrays, nearest first: int64 row numbers and float64 Euclidean distances."""

    rows: np.ndarray
    distances: np.ndarray


def neighbours(x: Any, queries: Any, k: int, *, backend: str = "auto", device: str | None = None) -> Neighbours:
    """The `k` rows of `x` nearest to each query. A query that is in `x` finds itself, at distance 0.

    The search is in float32, so of rows that tie for the last place within its rounding, any may be found.
    """
    vectors, backend = prepare(x, "neighbours", backend, device)
    asked = as_vectors(queries, vectors.device)
    if asked.shape[1] != vectors.shape[1]:
        raise InputError(f"The queries have {asked.shape[1]} columns, but the vectors have {vectors.shape[1]}.")
    k = whole_number("k", k, 1, len(vectors), "the number of vectors")

    if backend == "torch":
        rows = torch.cat([_search(vectors, batch.double(), k) for batch in asked.split(_QUERIES_AT_ONCE)])
    else:
        origin = mean_of(vectors)
        arrays = centred(vectors, origin), centred(asked, origin)
        if backend == "faiss":
            found = faiss_adapter.neighbours(*arrays, k, vectors.device)
        else:
            found = estimators.neighbours(*arrays, k, backend, vectors.device)
        rows = torch.tensor(found, dtype=torch.int64, device=vectors.device)

    # Measured again in float64, so that every back end gives the same distances and order.
    rows = rows.sort(1).values
    owners = torch.arange(len(asked), device=rows.device).repeat_interleave(k)
    squares, order = pair_distances(vectors, rows.flatten(), asked, owners).view(-1, k).sort(dim=1, stable=True)
    return Neighbours(rows.gather(1, order).cpu().numpy(), squares.sqrt().cpu().numpy())


def _search(x: Tensor, queries: Tensor, k: int) -> Tensor:
    best = torch.empty(len(queries), 0, dtype=torch.float64, device=x.device)
    rows = torch.empty(len(queries), 0, dtype=torch.int64, device=x.device)
    for part, distances in distance_blocks(x, queries):
        near, places = distances.T.topk(min(k, len(distances)), largest=False)
        best, rows = torch.cat([best, near], 1), torch.cat([rows, places + part.start], 1)
        best, kept = best.topk(min(k, best.shape[1]), largest=False)
        rows = rows.gather(1, kept)
    return rows
