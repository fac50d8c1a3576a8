"""Turning labelled texts into tasks. A task asks of a text whether it has one label, and has its own test texts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# A task needs so many texts with its label, and as many without, both for training and for testing.
FEWEST_TEXTS = 4
# More training texts without the label would only slow the choice of features down.
MOST_NEGATIVES = 1000


class Examples(NamedTuple):
    """Some texts by their `rows` in a table, and whether each one has the label."""

    rows: np.ndarray
    truth: np.ndarray

    def take(self, kept: np.ndarray) -> "Examples":
        """Keep the examples that a mask or some indices select."""
        return Examples(self.rows[kept], self.truth[kept])

    @property
    def are_enough(self) -> bool:
        """Whether there are enough texts with the label, and enough without."""
        return min(self.truth.sum(), (~self.truth).sum()) >= FEWEST_TEXTS


@dataclass(frozen=True)
class Task:
    """One label to recognise. Every choice is made on `train`, and only the score comes from `test`."""

    name: str
    train: Examples
    test: Examples

    def folds(self) -> Iterator["Task"]:
        """Halve the training texts, and yield two tasks that each train on one half and test on the other."""
        truth = self.train.truth
        is_odd = np.where(truth, np.cumsum(truth), np.cumsum(~truth)) % 2 == 1
        for half in (is_odd, ~is_odd):
            yield Task(self.name, self.train.take(half), self.train.take(~half))


def rows_of_tasks(examples: Iterable[Examples]) -> np.ndarray:
    """List, once each and in order, the rows that some tasks' training or test examples have."""
    return np.unique(np.concatenate([own.rows for own in examples]))


def make_task(name: str, has_label: np.ndarray, lacks_label: np.ndarray, is_test: np.ndarray) -> Task:
    """Make a task from three masks over a table whose rows are in a random order.

    Only the first `MOST_NEGATIVES` of the training texts without the label are kept.
    """
    negatives = lacks_label & ~has_label
    first_negatives = negatives & (np.cumsum(negatives & ~is_test) <= MOST_NEGATIVES)
    train = np.flatnonzero((has_label | first_negatives) & ~is_test)
    test = np.flatnonzero((has_label | negatives) & is_test)
    return Task(name, Examples(train, has_label[train]), Examples(test, has_label[test]))
