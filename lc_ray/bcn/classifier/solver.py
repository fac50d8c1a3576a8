"""Multinomial logistic regression by L-BFGS over all the data, to convergence.

The objective is scikit-learn's: the summed cross-entropy, plus penalty/2 times the squared weights. It is convex, so
the answer doesn't depend on the shards, the workers, or where a run was interrupted.

Each step costs a pass over the data, so the steps are made few by a preconditioner. Concept k's block of the Hessian
is the sum of p(1 - p) x xᵀ. That is taken as one number for the concept times the covariance of all the vectors,
with the bias measured near the concept's own mean, where most of that sum comes from. It changes only the speed.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

TOLERANCE = 1e-5  # the share of the objective that a step must still promise
MOST_PASSES = 1000
_HISTORY = 12
_TOWARD_MEAN = 0.8  # the vectors still in doubt lie between their concept and the others

Gradient = Callable[[Tensor, Tensor], list[Tensor]]  # as Passes.gradient


@dataclass(frozen=True)
class Solution:
    weight: Tensor
    bias: Tensor
    passes: int
    converged: bool


class Solver:
    """A point is a (K, d + 1) matrix: the weights, then the biases."""

    def __init__(self, gradient: Gradient, counts: Tensor, sums: Tensor, outer: Tensor, penalty: float) -> None:
        self._gradient, self._penalty, self.learned = gradient, penalty, counts > 0
        means = sums / counts.clamp(min=1)[:, None]
        spread, axes = torch.linalg.eigh(outer / counts.sum())
        self.means, self._spread, self._axes = means.float(), spread.clamp(min=0).float(), axes.float()
        self._start = torch.cat([torch.zeros_like(means), counts.clamp(min=1).log()[:, None]], 1).float()

    def solve(self, start: Solution | None, passes: int, on_step: Callable[[Solution], None]) -> Solution:
        """Go on from `start`, counting on from `passes`."""
        point = self._start
        if start is not None:
            point = torch.cat([start.weight, start.bias.nan_to_num(neginf=0)[:, None]], 1)
        history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=_HISTORY)
        loss, slope, curvature = self._at(point)
        passes, calm = passes + 1, 0
        while passes < MOST_PASSES:
            step = self._direction(slope, curvature, history)
            promised = -_dot(slope, step)
            calm = calm + 1 if promised < TOLERANCE * max(loss, 1) else 0
            if calm == 3:
                return self._solution(point, passes, True)
            size = 1.0
            while True:
                tried, next_slope, next_curvature = self._at(point + size * step)
                passes += 1
                # The allowance is for float32's rounding, which near the end is as large as a step's gain.
                if tried <= loss - 1e-4 * size * promised + 1e-7 * max(loss, 1) or passes >= MOST_PASSES:
                    break
                size *= min(0.5, max(0.1, promised * size / (2 * (tried - loss + promised * size))))
            moved, turned = size * step, next_slope - slope
            if (product := _dot(moved, turned)) > 0:
                history.append((moved, turned, product))
            point, loss, slope, curvature = point + moved, tried, next_slope, next_curvature
            on_step(self._solution(point, passes, False))
        return self._solution(point, passes, False)

    def _solution(self, point: Tensor, passes: int, converged: bool) -> Solution:
        return Solution(point[:, :-1].contiguous(), point[:, -1].where(self.learned, -torch.inf), passes, converged)

    def _at(self, point: Tensor) -> tuple[float, Tensor, Tensor]:
        at = self._solution(point, 0, False)
        loss, by_weight, by_bias, errors = self._gradient(at.weight, at.bias)
        slope = torch.cat([by_weight + self._penalty * at.weight, by_bias[:, None]], 1).float()
        penalised = float(loss) + self._penalty / 2 * _dot(at.weight, at.weight)
        # p(1 - p) vanishes where a step overshoots. The errors don't, and their mean keeps a lone concept's step small.
        curvature = (errors + errors.mean()).float().clamp(min=1e-2) / 2
        return penalised, slope * self.learned[:, None], curvature

    def _direction(self, slope: Tensor, curvature: Tensor, history: deque[tuple[Tensor, Tensor, float]]) -> Tensor:
        step, shares = -slope, []
        for moved, turned, product in reversed(history):
            shares.append(_dot(moved, step) / product)
            step.add_(turned, alpha=-shares[-1])
        step = self._precondition(step, curvature)
        if history:
            _, turned, product = history[-1]
            step *= product / _dot(turned, self._precondition(turned, curvature))
        for (moved, turned, product), share in zip(history, reversed(shares), strict=True):
            step.add_(moved, alpha=share - _dot(turned, step) / product)
        return step

    def _precondition(self, slope: Tensor, curvature: Tensor) -> Tensor:
        by_bias, origins = slope[:, -1:], _TOWARD_MEAN * self.means
        along_axes = (slope[:, :-1] - by_bias * origins) @ self._axes
        weight = (along_axes / (curvature[:, None] * self._spread + self._penalty)) @ self._axes.T
        return torch.cat([weight, by_bias / curvature[:, None] - (weight * origins).sum(1, keepdim=True)], 1)


def _dot(a: Tensor, b: Tensor) -> float:
    return float((a * b).sum(dtype=torch.float64))
