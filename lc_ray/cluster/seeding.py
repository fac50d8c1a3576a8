"""Greedy k-means++: each centre is the best of a few rows drawn by their squared distance."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.distances import distance_blocks

_MOST_CANDIDATES = 256
# A function from some rows' numbers to their squared distances from all n rows, as (rows, n) float64.
DistancesFrom = Callable[[Tensor | list[int]], Tensor]


def kmeans_plus_plus(x: Tensor, k: int, rng: np.random.Generator, weights: Tensor | None = None) -> np.ndarray:
    """Choose `k` different rows of `x` as starting centres, in float64, or all of them if there are fewer.

    The rows' `weights`, if given, must be positive.
    """
    mass = torch.ones(len(x), dtype=torch.float64, device=x.device) if weights is None else weights.double()
    return x[seed_rows(partial(_distances, x), mass, k, rng)].double().cpu().numpy()


def seed_rows(distances_from: DistancesFrom, mass: Tensor, k: int, rng: np.random.Generator) -> list[int]:
    """Choose the numbers of the rows that `kmeans_plus_plus` returns. `mass` is each row's weight, in float64.

    Candidates are drawn a pool at a time, so that one pass over the rows serves many centres. Each is then
    accepted with the share of its distance that is left, which makes it a draw by the current distances.
    """
    n = len(mass)
    trials = 2 + int(math.log(k))
    # The pool's distances, (pool, n) float64, take 256 MiB on a CPU and 1 GiB on a GPU, or `trials` rows.
    most_distances = 2**25 if mass.device.type == "cpu" else 2**27
    largest_pool = max(trials, min(_MOST_CANDIDATES, most_distances // n))

    chosen = _draw(mass.cpu().numpy(), 1, rng).tolist()
    # This is each row's squared distance to the nearest centre so far.
    closest = distances_from(chosen)[0]
    while len(chosen) < k:
        shares = (closest * mass).cpu().numpy()
        if not shares.any():
            break
        # Early centres change the distances most, and would waste a large pool.
        centres_to_serve = min(len(chosen), k - len(chosen))
        pool = _draw(shares, min(largest_pool, 2 * trials * centres_to_serve), rng)
        pool_index = torch.as_tensor(pool, device=mass.device)
        distances = distances_from(pool_index)
        # This is what is left of each candidate's distance, which shrinks as centres are chosen.
        left = closest[pool_index].cpu().numpy()
        thresholds = left * rng.random(len(pool))
        used = 0
        while len(chosen) < k:
            accepted = used + np.flatnonzero(left[used:] > thresholds[used:])[:trials]
            # A fresh pool always gives a centre, so that the search ends.
            if len(accepted) < (trials if used else 1):
                break
            # Row i of the outcomes is what `closest` would become with accepted candidate i as a centre.
            outcomes = torch.minimum(torch.stack([distances[place] for place in accepted.tolist()]), closest)
            # One copy brings all that the host needs to go on, so a GPU is waited for once a centre.
            report = torch.column_stack([outcomes @ mass, outcomes[:, pool_index]]).cpu().numpy()
            best = int(report[:, 0].argmin())
            closest = outcomes[best]
            left = report[best, 1:]
            chosen.append(int(pool[accepted[best]]))
            used = int(accepted[-1]) + 1
        # Free these before the next pool's are made.
        del distances
    return chosen


def _draw(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` rows by their shares. This runs on the host, where a running sum repeats exactly."""
    return rng.choice(len(shares), count, p=shares / shares.sum())


def _distances(x: Tensor, rows: Tensor | list[int]) -> Tensor:
    """Compute the squared distances from some rows of `x` to all its rows, as (rows, n)."""
    result = torch.empty(len(rows), len(x), dtype=torch.float64, device=x.device)
    for part, distances in distance_blocks(x, x[rows].double()):
        result[:, part] = distances.T
    return result
