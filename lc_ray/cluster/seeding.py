"""Greedy k-means++: each centre is the best of a few rows drawn by their squared distance."""

import math

import numpy as np
import torch
from torch import Tensor

from lc_ray.cluster.distances import distance_blocks

_MOST_CANDIDATES = 256


def kmeans_plus_plus(x: Tensor, k: int, rng: np.random.Generator, weights: Tensor | None = None) -> np.ndarray:
    """`k` different rows of `x` as float64, or all of them if there are fewer. Weights must be positive.

    Candidates are drawn a pool at a time, so that one pass over `x` serves many centres. Each is then
    accepted with the share of its distance that is left, which makes it a draw by the current distances.
    """
    n = len(x)
    mass = torch.ones(n, dtype=torch.float64, device=x.device) if weights is None else weights.double()
    trials = 2 + int(math.log(k))
    # The pool's distances, (pool, n) float64, take 256 MiB on a CPU and 1 GiB on a GPU, or `trials` rows.
    room = max(trials, min(_MOST_CANDIDATES, (2**25 if x.device.type == "cpu" else 2**27) // n))

    chosen = _draw(mass, 1, rng).tolist()
    closest = _distances(x, chosen)[0]
    while len(chosen) < k and closest.any():
        # Early centres change the distances most, and would waste a large pool.
        pool = _draw(closest * mass, min(room, 2 * trials * min(len(chosen), k - len(chosen))), rng)
        distances = _distances(x, pool)
        thresholds = closest[pool] * torch.as_tensor(rng.random(len(pool)), device=x.device)
        used = 0
        while len(chosen) < k:
            accepted = used + (closest[pool[used:]] > thresholds[used:]).nonzero()[:trials, 0]
            # A fresh pool always gives a centre, so that the search ends.
            if len(accepted) < (trials if used else 1):
                break
            outcomes = torch.minimum(distances[accepted], closest)
            best = int((outcomes @ mass).argmin())
            closest = outcomes[best]
            chosen.append(int(pool[accepted[best]]))
            used = int(accepted[-1]) + 1
        del distances  # before the next pool's are made
    return x[chosen].double().cpu().numpy()


def _draw(weights: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    # On the host, where a running sum repeats exactly.
    shares = weights.cpu().numpy()
    return torch.as_tensor(rng.choice(len(shares), count, p=shares / shares.sum()), device=weights.device)


def _distances(x: Tensor, rows: Tensor | list[int]) -> Tensor:
    result = torch.empty(len(rows), len(x), dtype=torch.float64, device=x.device)
    for part, distances in distance_blocks(x, x[rows].double()):
        result[:, part] = distances.T
    return result
