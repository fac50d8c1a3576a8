"""Means with 95% confidence intervals, by Student's t."""

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


def standard_errors(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Compute the standard error of each mean from the sums of its values and of their squares. One value gives inf."""
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.maximum(squares - total**2 / count, 0) / (count - 1)
        return np.where(count > 1, np.sqrt(variance / count), np.inf)


def half_widths(count: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Compute how far each interval reaches on either side of its mean."""
    return stats.t.ppf((1 + CONFIDENCE) / 2, np.maximum(count - 1, 1)) * errors


def p_values(count: np.ndarray, means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Test whether each mean is 0, by a two-sided t-test."""
    # The smallest float keeps a mean of 0 with no spread from giving 0 / 0.
    with np.errstate(over="ignore"):
        t = np.abs(means) / np.maximum(errors, np.finfo(float).tiny)
    return 2 * stats.t.sf(t, np.maximum(count - 1, 1))


def mean_with_interval(values: np.ndarray) -> dict[str, float | None]:
    """Give the `mean` of some values, and the `low` and `high` ends of its interval. One value has no interval."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return {"mean": mean, "low": None, "high": None}
    reach = float(half_widths(np.array(len(values)), stats.sem(values)))
    return {"mean": mean, "low": mean - reach, "high": mean + reach}
