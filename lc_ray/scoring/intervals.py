"""Scores with paired 95% intervals: every method is judged on the same labels, or on the same resampled texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lc_ray.explanation.intervals import CONFIDENCE, mean_with_interval
from lc_ray.scoring.measures import Answers, score_of
from lc_ray.scoring.tasks import Task, rows_of_tasks

# With fewer tasks than this, their spread says too little, and the test texts are resampled instead.
FEWEST_TASKS = 5
_RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A method's score, and what its interval is made from. Subtracting another method's keeps the pairs.

    Attributes:
        value: The score.
        parts: The score on each task, or in each resample of the texts.
        is_resampled: Which of those two `parts` holds.
    """

    value: float
    parts: np.ndarray
    is_resampled: bool

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.parts - other.parts, self.is_resampled)

    def interval(self) -> tuple[float, float]:
        """Give the interval's ends: by Student's t over the tasks, or from the percentiles of the resamples."""
        if self.is_resampled:
            low, high = np.quantile(self.parts, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
            return low, high
        ends = mean_with_interval(self.parts)
        assert ends["low"] is not None and ends["high"] is not None
        return ends["low"], ends["high"]


def averaged(draws: Sequence[Estimate]) -> Estimate:
    """Average the estimates of a random method's draws."""
    value = float(np.mean([draw.value for draw in draws]))
    return Estimate(value, np.mean([draw.parts for draw in draws], axis=0), draws[0].is_resampled)


def resampling_weights(texts: int, seed: int) -> np.ndarray:
    """Weigh the texts at random, as (resamples, texts). This is the Bayesian bootstrap, which never loses a class."""
    return np.random.default_rng(seed).exponential(size=(_RESAMPLES, texts))


def of_ratio(gained: np.ndarray, possible: np.ndarray, seed: int) -> Estimate:
    """Estimate the share that was gained of what was possible, from each text's two amounts."""
    weights = resampling_weights(len(gained), seed)
    return Estimate(float(gained.sum() / possible.sum()), (weights @ gained) / (weights @ possible), is_resampled=True)


def of_tasks(answers: Sequence[Answers], tasks: Sequence[Task], seed: int) -> Estimate:
    """Estimate the mean score over some tasks, from a method's answers for each."""
    scores = np.array([score_of(given, task) for given, task in zip(answers, tasks, strict=True)])
    if len(tasks) >= FEWEST_TASKS:
        return Estimate(float(scores.mean()), scores, is_resampled=False)
    # Tasks share their test texts, so a text has the same weight in all of them.
    test_rows = rows_of_tasks(task.test for task in tasks)
    weights = resampling_weights(len(test_rows), seed)
    resampled = []
    for given, task in zip(answers, tasks, strict=True):
        own_weights = weights[:, np.searchsorted(test_rows, task.test.rows)]
        resampled.append(weighted_areas(given.values, task.test.truth, own_weights))
    return Estimate(float(scores.mean()), np.mean(resampled, axis=0), is_resampled=True)


def weighted_areas(values: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the AUROC of some values under each row of `weights`, which has a column for each text."""
    level = np.unique(values, return_inverse=True)[1]
    texts = np.arange(len(values))
    at_level = csr_array((np.ones(len(values)), (texts, level)))
    positives = (weights * truth) @ at_level
    negatives = (weights * ~truth) @ at_level
    beaten = np.cumsum(negatives, axis=1) - negatives / 2
    return (positives * beaten).sum(1) / (positives.sum(1) * negatives.sum(1))


def rows_of(measure: str, estimates: Mapping[str, Estimate]) -> list[dict[str, object]]:
    """Make a row of the scorecard for each method. Its `lead` is the first method's score less its own."""
    first = next(iter(estimates.values()))
    rows = []
    for method, estimate in estimates.items():
        low, high = estimate.interval()
        row: dict[str, object] = {"measure": measure, "method": method, "score": estimate.value}
        # Student's interval knows no bounds, and a score over tasks lies between 0 and 1.
        row |= {"low": low, "high": high} if estimate.is_resampled else {"low": max(low, 0), "high": min(high, 1)}
        if estimate is not first:
            lead = first - estimate
            lead_low, lead_high = lead.interval()
            row |= {"lead": lead.value, "lead_low": lead_low, "lead_high": lead_high}
        rows.append(row)
    return rows
