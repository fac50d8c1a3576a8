"""Which neurons carry a distinction: an elastic-net probe ranks them, and smaller probes test the ranking."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.linear_model import LogisticRegression

TRAIN, DEV, TEST = 0, 1, 2
RANDOM_DRAWS = 5
_EVERY_SIZE_UP_TO = 30
_GROWTH = 1.15


def elastic_net(x: np.ndarray, y: np.ndarray, l1: float, l2: float) -> tuple[np.ndarray, float, np.ndarray]:
    """Minimise the mean log loss + l1·|w| + l2/2·|w|². Returns w, the bias, and the loss's gradient there.

    With w as the difference of two non-negative parts, this is smooth, and L-BFGS-B converges on 10,000 neurons in
    seconds, where scikit-learn's SAGA takes minutes.
    """
    d, sign = x.shape[1], 2.0 * y - 1

    def fit(w: np.ndarray, bias: float) -> tuple[float, np.ndarray, float]:
        margins = sign * (x @ w.astype(x.dtype) + bias)
        errors = -sign * expit(-margins) / len(y)
        return -log_expit(margins).mean(), errors.astype(x.dtype) @ x, errors.sum()

    def objective(parts: np.ndarray) -> tuple[float, np.ndarray]:
        w = parts[:d] - parts[d:-1]
        loss, slope, by_bias = fit(w, parts[-1])
        slope = slope + l2 * w
        return loss + l1 * parts[:-1].sum() + l2 / 2 * (w * w).sum(), np.r_[l1 + slope, l1 - slope, by_bias]

    bounds = [(0, None)] * (2 * d) + [(None, None)]
    parts = minimize(objective, np.zeros(2 * d + 1), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
    w = parts[:d] - parts[d:-1]
    return w, float(parts[-1]), fit(w, parts[-1])[1]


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
    """`control` is a random answer for each word type. The dev split chooses; every accuracy is the test split's."""
    train, dev, test = (x[split == part].astype(np.float32) for part in (TRAIN, DEV, TEST))
    mean, spread = train.mean(0), train.std(0)
    for own in (train, dev, test):
        own -= mean
        own /= np.where(spread > 0, spread, 1)

    def accuracies(answers: np.ndarray, columns: Any, w: np.ndarray, bias: float) -> tuple[float, float]:
        advance(1)
        on_dev, on_test = (
            float(((own[:, columns] @ w + bias > 0) == answers[split == part]).mean())
            for own, part in ((dev, DEV), (test, TEST))
        )
        return on_dev, on_test

    def refit(answers: np.ndarray, columns: np.ndarray) -> tuple[float, float]:
        """With the squared penalty alone, so that no neuron given is dropped."""
        if len(set(answers[split == TRAIN])) < 2:
            return accuracies(answers, columns, np.zeros(len(columns)), answers[split == TRAIN][0] - 0.5)
        probe = LogisticRegression(C=1 / (l2 * len(train)), max_iter=500).fit(
            train[:, columns], answers[split == TRAIN]
        )
        return accuracies(answers, columns, probe.coef_[0], probe.intercept_[0])

    weights, bias, slope = elastic_net(train, y[split == TRAIN], l1, l2)
    whole = accuracies(y, slice(None), weights, bias)
    order = np.lexsort((-np.abs(slope), -np.abs(weights)))  # among weights of 0, those nearest to being used
    best = cache(lambda size: refit(y, order[:size]) if size < len(order) else whole)
    sizes = _sizes(len(order))
    enough = next(size for size in sizes if best(size)[0] >= whole[0] - margin - 1e-9)

    random = np.random.default_rng(seed)
    drawn = cache(
        lambda size: float(np.mean([refit(y, random.permutation(len(order))[:size])[1] for _ in range(RANDOM_DRAWS)]))
    )
    shown = sorted({enough, *(2**n for n in range(11) if 2**n < len(order))})
    return {
        "neurons": len(order),
        "accuracy": whole[1],
        "control": accuracies(control, slice(None), *elastic_net(train, control[split == TRAIN], l1, l2)[:2])[1],
        "fewest": enough,
        "fewest_accuracy": best(enough)[1],
        "fewest_control": refit(control, order[:enough])[1],
        "random_accuracy": drawn(enough),
        "curve": [{"neurons": size, "ranked": best(size)[1], "random": drawn(size)} for size in shown],
        "order": order,
        "weights": weights,
    }


def _sizes(most: int) -> list[int]:
    sizes = list(range(1, min(most, _EVERY_SIZE_UP_TO) + 1))
    while sizes[-1] < most:
        sizes.append(min(most, round(sizes[-1] * _GROWTH)))
    return sizes
