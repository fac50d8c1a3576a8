"""Multinomial logistic regression by L-BFGS over all the data, to convergence.

The objective is scikit-learn's: the summed cross-entropy, plus penalty/2 times the squared weights. It is convex, so
the answer doesn't depend on the shards, the workers, or where a run was interrupted.

Each step costs a pass over the data, so the steps are made few by a preconditioner. Concept k's block of the Hessian
is the sum of p(1 - p) x xᵀ. That is taken as one number for the concept times the covariance of all the vectors,
with the bias measured near the concept's own mean, where most of that sum comes from. It changes only the speed.
Adding one vector to every concept's weights changes no probability, so the steps leave out that direction.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from lc_ray.bcn.classifier.spread import Spread

MOST_PASSES = 1000
_NEGLIGIBLE_STEPS = 3  # The fit has converged when this many steps in a row are negligible.
_REMEMBERED_STEPS = 12
_LEAST_CURVATURE_SHARE = 0.04
_TOWARD_MEAN = 0.65  # This is below 1 because the vectors still in doubt lie between their concept and the others.

# A function from the weights and the biases to the four sums that `Passes.gradient` returns.
Gradient = Callable[[Tensor, Tensor], list[Tensor]]


@dataclass(frozen=True)
class Solution:
    """The weights that a fit has reached, and how many passes over the data it has taken."""

    weight: Tensor
    bias: Tensor
    passes: int
    converged: bool


@dataclass(frozen=True)
class _Evaluation:
    """What one pass over the data says about a point."""

    loss: float
    slope: Tensor  # The gradient, in the shape of a point.
    curvature: Tensor  # The preconditioner's number for each concept.


@dataclass(frozen=True)
class _PastStep:
    """A step that L-BFGS remembers. Textbooks call the first two fields s and y."""

    point_change: Tensor
    slope_change: Tensor
    product: float  # The dot product of the two changes.


class Solver:
    """Minimises the objective. A point is a (K, d + 1) matrix: the weights, and then a column of biases.

    `counts`, `sums` and `outer` are the statistics of the training vectors that `Passes.scatter` returns. A step is
    negligible if it promises to gain less than the share `tolerance` of the objective.
    """

    def __init__(
        self, gradient: Gradient, counts: Tensor, sums: Tensor, outer: Tensor, penalty: float, tolerance: float
    ) -> None:
        self._tolerance = tolerance
        self._gradient = gradient
        self._penalty = penalty
        self.loss: float | None = None  # The objective at the point that `solve` has reached.
        self._history: deque[_PastStep] = deque(maxlen=_REMEMBERED_STEPS)
        self.learned = counts > 0  # Whether each concept has a vector to learn from.
        means = sums / counts.clamp(min=1)[:, None]
        self.means = means.float()
        self._spread = Spread(outer / counts.sum())
        # With these biases and no weights, every concept is predicted as often as it occurs.
        biases = counts.clamp(min=1).log()
        self._first_point = torch.cat([torch.zeros_like(means), biases[:, None]], 1).float()

    def remember_steps_of(self, other: "Solver") -> None:
        """Take over what another solver has learned of the curvature, on nearly the same vectors."""
        self._history = other._history.copy()

    def solve(self, start: Solution | None, passes: int, on_step: Callable[[Solution], None]) -> Solution:
        """Take steps until the fit converges or has used `MOST_PASSES`.

        Args:
            start: The weights to go on from, or None to begin afresh.
            passes: How many passes this fit has already used.
            on_step: Called with the solution so far after every step.
        """
        point = self._first_point
        if start is not None:
            point = torch.cat([start.weight, start.bias.nan_to_num(neginf=0)[:, None]], 1)
        history = self._history
        here = self._evaluate(point)
        passes += 1
        negligible_steps = 0
        while passes < MOST_PASSES:
            self.loss = here.loss
            direction = self._direction(here, history)
            promised_gain = -_dot(here.slope, direction)
            if promised_gain < self._tolerance * max(here.loss, 1):
                negligible_steps += 1
            else:
                negligible_steps = 0
            if negligible_steps == _NEGLIGIBLE_STEPS:
                return self._solution(point, passes, converged=True)

            # Try a whole step, and shorten it until it gains enough.
            # The loss can't fall below 0, so a step that promises more than that is cut at once.
            size = here.loss / promised_gain if promised_gain > here.loss else 1.0
            while True:
                there = self._evaluate(point + size * direction)
                passes += 1
                if _gains_enough(here.loss, there.loss, size, promised_gain) or passes >= MOST_PASSES:
                    break
                size *= _shortening(here.loss, there.loss, size, promised_gain)

            point_change = size * direction
            slope_change = there.slope - here.slope
            product = _dot(point_change, slope_change)
            if product > 0:
                history.append(_PastStep(point_change, slope_change, product))
            point = point + point_change
            here = there
            on_step(self._solution(point, passes, converged=False))
        return self._solution(point, passes, converged=False)

    def _solution(self, point: Tensor, passes: int, converged: bool) -> Solution:
        """Split a point into weights and biases. A bias of -inf rules out a concept that has no vectors."""
        weight = point[:, :-1].contiguous()
        bias = point[:, -1].where(self.learned, -torch.inf)
        return Solution(weight, bias, passes, converged)

    def _evaluate(self, point: Tensor) -> _Evaluation:
        """Compute the penalised loss, its gradient and the curvature at a point, in one pass over the data."""
        solution = self._solution(point, passes=0, converged=False)
        weight = solution.weight
        loss, by_weight, by_bias, errors = self._gradient(weight, solution.bias)
        slope = torch.cat([by_weight + self._penalty * weight, by_bias[:, None]], 1).float()
        penalised_loss = float(loss) + self._penalty / 2 * _dot(weight, weight)
        # The errors stand in for p(1 - p), which vanishes where a step overshoots.
        # Adding their mean keeps the step of a lone concept small.
        curvature = (errors + errors.mean()).float().clamp(min=1e-2) / 2
        return _Evaluation(penalised_loss, slope * self.learned[:, None], curvature)

    def _direction(self, here: _Evaluation, history: deque[_PastStep]) -> Tensor:
        """Choose the next step by the two-loop recursion of L-BFGS."""
        direction = -here.slope
        shares = []
        for past in reversed(history):
            share = _dot(past.point_change, direction) / past.product
            direction.add_(past.slope_change, alpha=-share)
            shares.append(share)
        # Near the end, what is left to gain lies where few vectors are in doubt, so the curvature there is far lower.
        last_gain = history[-1].product / max(here.loss, 1) if history else 1
        curvature = here.curvature * min(1, max(_LEAST_CURVATURE_SHARE, math.sqrt(last_gain) / 2))
        direction = self._precondition(direction, curvature)
        if history:
            last = history[-1]
            direction *= last.product / _dot(last.slope_change, self._precondition(last.slope_change, curvature))
        for past, share in zip(history, reversed(shares), strict=True):
            direction.add_(past.point_change, alpha=share - _dot(past.slope_change, direction) / past.product)
        return direction

    def _precondition(self, slope: Tensor, curvature: Tensor) -> Tensor:
        """Multiply a slope by the inverse of the approximate Hessian that the module's docstring describes."""
        slope = self._without_mean(slope)
        by_weight = slope[:, :-1]
        by_bias = slope[:, -1:]
        origins = _TOWARD_MEAN * self.means
        weight = self._spread.divide(by_weight - by_bias * origins, curvature, self._penalty)
        bias = by_bias / curvature[:, None] - (weight * origins).sum(1, keepdim=True)
        return self._without_mean(torch.cat([weight, bias], 1))

    def _without_mean(self, point: Tensor) -> Tensor:
        """Subtract the mean of the learned concepts' rows from each of those. The other rows become 0."""
        is_learned = self.learned[:, None]
        return (point - (point * is_learned).sum(0) / is_learned.sum()) * is_learned


def _gains_enough(loss: float, new_loss: float, size: float, promised_gain: float) -> bool:
    """Tell whether a step has gained a small share of what the slope promised (Armijo's condition)."""
    # The allowance is for float32's rounding, which near the end is as large as a step's gain.
    allowance = 1e-7 * max(loss, 1)
    return new_loss <= loss - 1e-4 * size * promised_gain + allowance


def _shortening(loss: float, new_loss: float, size: float, promised_gain: float) -> float:
    """Return the factor, from 0.1 to 0.5, that takes a failed step to the bottom of a parabola fitted to it."""
    shortfall = new_loss - loss + promised_gain * size
    factor = promised_gain * size / (2 * shortfall)
    return min(0.5, max(0.1, factor))


def _dot(a: Tensor, b: Tensor) -> float:
    return float((a * b).sum(1).sum(dtype=torch.float64))
