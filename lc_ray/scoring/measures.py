"""Concept detection as AxBench defines it, and sparse probing as SAEBench does.

Both take a matrix of (texts, features), choose features on a task's training texts, and answer for its test texts.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression

from lc_ray.scoring.tasks import Task

PROBE_SIZES = (1, 2, 5)
# Ranks are in float64, so only this many values are ranked at once.
_RANKED_AT_ONCE = 2**22


@dataclass(frozen=True)
class Answers:
    """The `features` that were chosen for a task, and the `values` that they give its test texts."""

    features: list[int]
    values: np.ndarray


def areas_under_curve(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Compute each column's AUROC: how often a text with the label has a higher value than one without.

    A tie counts half. For values that are 0 or 1 this is the balanced accuracy.
    """
    positives = int(truth.sum())
    negatives = len(truth) - positives
    step = max(1, _RANKED_AT_ONCE // len(truth))
    blocks = (values[:, start : start + step] for start in range(0, values.shape[1], step))
    rank_sums = np.concatenate([rankdata(block, axis=0)[truth].sum(0, np.float64) for block in blocks])
    return (rank_sums - positives * (positives + 1) / 2) / (positives * negatives)


def score_of(answers: Answers, task: Task) -> float:
    """Score the answers for a task's test texts: by AUROC for detection, and by balanced accuracy for a probe."""
    return float(areas_under_curve(answers.values[:, None], task.test.truth)[0])


def detect(highest: np.ndarray, task: Task) -> Answers:
    """Choose the feature with the best AUROC on the training texts. `highest` has each text's highest scores."""
    feature = int(areas_under_curve(highest[task.train.rows], task.train.truth).argmax())
    return Answers([feature], highest[task.test.rows, feature])


def probe(size: int, means: np.ndarray, task: Task) -> Answers:
    """Fit a logistic regression to the `size` features whose means differ most with the label, and predict with it.

    `means` has each text's mean scores. The chosen features are standardised, so that the regression's penalty
    doesn't favour a method whose scores are large.
    """
    train = means[task.train.rows]
    truth = task.train.truth
    differences = np.abs(train[truth].mean(0) - train[~truth].mean(0))
    features = np.argsort(-differences, kind="stable")[:size]
    chosen = train[:, features].astype(np.float64)
    centre = chosen.mean(0)
    spread = np.where(np.ptp(chosen, axis=0) > 0, chosen.std(0), 1)
    regression = LogisticRegression(class_weight="balanced", max_iter=1000).fit((chosen - centre) / spread, truth)
    predicted = regression.predict((means[np.ix_(task.test.rows, features)] - centre) / spread)
    return Answers(features.tolist(), predicted.astype(np.float32))


Answering = Callable[[np.ndarray, Task], Answers]


def cross_validated(answer: Answering, features: np.ndarray, task: Task) -> float:
    """Score a way of answering on a task's training texts alone, by choosing on each half and testing on the other."""
    return float(np.mean([score_of(answer(features, fold), fold) for fold in task.folds()]))
