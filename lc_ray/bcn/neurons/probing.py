"""Finding the neurons that tell two kinds of word apart.

A probe on all neurons ranks them by their weights. Smaller probes on the best neurons then test the ranking.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.linear_model import LogisticRegression

# The numbers of the three splits.
TRAIN = 0
DEV = 1
TEST = 2

RANDOM_DRAWS = 5
# The search for the fewest neurons tries every number up to the first of these, and then grows by the second.
_EVERY_SIZE_UP_TO = 30
_GROWTH = 1.15
_ALL_NEURONS = slice(None)


def elastic_net(x: np.ndarray, y: np.ndarray, l1: float, l2: float) -> tuple[np.ndarray, float, np.ndarray]:
    """Fit a logistic regression that minimises the mean log loss + l1·|w| + l2/2·|w|².

    The weights w are written as the difference of two non-negative parts, which makes the objective smooth. L-BFGS-B
    then converges on 10,000 neurons in seconds, where scikit-learn's SAGA takes minutes.

    Returns:
        The weights, the bias, and the gradient of the log loss by the weights at that point.
    """
    width = x.shape[1]
    sign = 2.0 * y - 1

    def log_loss(weights: np.ndarray, bias: float) -> tuple[float, np.ndarray, float]:
        """Return the mean log loss, and its gradients by the weights and by the bias."""
        margins = sign * (x @ weights.astype(x.dtype) + bias)
        errors = -sign * expit(-margins) / len(y)
        return -log_expit(margins).mean(), errors.astype(x.dtype) @ x, errors.sum()

    def weights_of(point: np.ndarray) -> np.ndarray:
        """Read the weights from a point, which holds their positive parts, their negative parts, and the bias."""
        return point[:width] - point[width:-1]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = weights_of(point)
        loss, by_weight, by_bias = log_loss(weights, point[-1])
        by_weight = by_weight + l2 * weights
        penalised_loss = loss + l1 * point[:-1].sum() + l2 / 2 * (weights * weights).sum()
        return penalised_loss, np.r_[l1 + by_weight, l1 - by_weight, by_bias]

    bounds = [(0, None)] * (2 * width) + [(None, None)]
    best = minimize(objective, np.zeros(2 * width + 1), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
    weights = weights_of(best)
    _, slope, _ = log_loss(weights, best[-1])
    return weights, float(best[-1]), slope


@dataclass(frozen=True)
class _Accuracy:
    """A probe's accuracy on the dev split and on the test split."""

    dev: float
    test: float


class _Prober:
    """Fits and scores probes on one set of vectors, which it standardises by the training split."""

    def __init__(self, x: np.ndarray, split: np.ndarray, l2: float, advance: Callable[[int], None]) -> None:
        self._split = split
        self._l2 = l2
        self._advance = advance
        self._vectors = {part: x[split == part].astype(np.float32) for part in (TRAIN, DEV, TEST)}
        self.train = self._vectors[TRAIN]
        mean = self.train.mean(0)
        spread = self.train.std(0)
        for vectors in self._vectors.values():
            vectors -= mean
            vectors /= np.where(spread > 0, spread, 1)

    def score(self, answers: np.ndarray, neurons: np.ndarray | slice, weights: np.ndarray, bias: float) -> _Accuracy:
        """Measure how often a probe that reads `neurons` gives the right answer."""
        self._advance(1)

        def accuracy_on(part: int) -> float:
            predicted = self._vectors[part][:, neurons] @ weights + bias > 0
            return float((predicted == answers[self._split == part]).mean())

        return _Accuracy(dev=accuracy_on(DEV), test=accuracy_on(TEST))

    def refit(self, answers: np.ndarray, neurons: np.ndarray) -> _Accuracy:
        """Fit a new probe on some neurons, and score it. It has only the squared penalty, so it drops none of them."""
        train_answers = answers[self._split == TRAIN]
        if len(set(train_answers)) < 2:
            # There is only one answer to learn, so the probe always gives it.
            return self.score(answers, neurons, np.zeros(len(neurons)), train_answers[0] - 0.5)
        probe = LogisticRegression(C=1 / (self._l2 * len(self.train)), max_iter=500)
        probe.fit(self.train[:, neurons], train_answers)
        return self.score(answers, neurons, probe.coef_[0], probe.intercept_[0])


def analyse(
    x: np.ndarray,
    y: np.ndarray,
    control: np.ndarray,
    split: np.ndarray,
    *,
    l1: float,
    l2: float,
    margin: float,
    seed: int,
    advance: Callable[[int], None] = lambda _: None,
) -> dict[str, Any]:
    """Rank the neurons by how much they say about `y`, and find the fewest that do nearly as well as all.

    Args:
        x: A row for each word and a column for each neuron.
        y: Each word's answer, 0 or 1.
        control: A random answer for each word type. A probe that predicts these well is memorising words.
        split: Each word's split: TRAIN, DEV or TEST. The dev split chooses the number of neurons.
        l1: The penalty on absolute weights.
        l2: The penalty on squared weights.
        margin: The accuracy that the fewest neurons may lose.
        seed: Decides the random neurons that the best are compared with.
        advance: Told of each probe that is scored.

    Returns:
        The figures of the command's summary, in which every accuracy is the test split's. Besides, `order` lists the
        columns from best to worst, and `weights` has each column's weight in the probe on all neurons.
    """
    prober = _Prober(x, split, l2, advance)
    weights, bias, slope = elastic_net(prober.train, y[split == TRAIN], l1, l2)
    with_all = prober.score(y, _ALL_NEURONS, weights, bias)
    # The slope breaks ties: among the weights of 0, it puts first those that are nearest to being used.
    order = np.lexsort((-np.abs(slope), -np.abs(weights)))
    total = len(order)
    random = np.random.default_rng(seed)

    @cache
    def with_best(size: int) -> _Accuracy:
        return prober.refit(y, order[:size]) if size < total else with_all

    @cache
    def with_random(size: int) -> float:
        accuracies = []
        for _ in range(RANDOM_DRAWS):
            neurons = random.permutation(total)[:size]
            accuracies.append(prober.refit(y, neurons).test)
        return float(np.mean(accuracies))

    good_enough = with_all.dev - margin - 1e-9
    fewest = next(size for size in _sizes_to_try(total) if with_best(size).dev >= good_enough)
    control_weights, control_bias, _ = elastic_net(prober.train, control[split == TRAIN], l1, l2)
    powers_of_two = [2**power for power in range(11) if 2**power < total]
    curve_sizes = sorted({fewest, *powers_of_two})
    return {
        "neurons": total,
        "accuracy": with_all.test,
        "control": prober.score(control, _ALL_NEURONS, control_weights, control_bias).test,
        "fewest": fewest,
        "fewest_accuracy": with_best(fewest).test,
        "fewest_control": prober.refit(control, order[:fewest]).test,
        "random_accuracy": with_random(fewest),
        "curve": [
            {"neurons": size, "ranked": with_best(size).test, "random": with_random(size)} for size in curve_sizes
        ],
        "order": order,
        "weights": weights,
    }


def _sizes_to_try(most: int) -> list[int]:
    """List the numbers of neurons to try, from 1 up to `most`."""
    sizes = list(range(1, min(most, _EVERY_SIZE_UP_TO) + 1))
    while sizes[-1] < most:
        sizes.append(min(most, round(sizes[-1] * _GROWTH)))
    return sizes
