"""Detection and probing: how well a few of each method's features recognise the labels of new texts."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lc_ray.progress import Reporter
from lc_ray.scoring.benchmarks import Benchmark
from lc_ray.scoring.card import DETECTION, PROBING, Card
from lc_ray.scoring.dictionaries import Dictionary, Dimensions, Directions
from lc_ray.scoring.intervals import FEWEST_TASKS, of_tasks
from lc_ray.scoring.measures import Answering, Answers, cross_validated, detect, probe, score_of
from lc_ray.scoring.methods import Cut, Entry
from lc_ray.scoring.passes import Arrays, Passes
from lc_ray.scoring.summaries import WORD_COUNTS, Summary, Wanted
from lc_ray.scoring.tasks import Task, rows_of_tasks
from lc_ray.scoring.wording import DIFFERENCE_OF_MEANS, METHODS

_MEAN_VECTORS = "mean vectors"
_SUPERVISED = Entry(DIFFERENCE_OF_MEANS)


@dataclass(frozen=True)
class Recogniser:
    """Scores the `methods` on labelled texts, tries the tree's `cuts` on the training ones, and fills in the `card`."""

    passes: Passes
    methods: Mapping[Entry, Dictionary]
    cuts: Mapping[Cut, Dictionary]
    width: int
    seed: int
    reporter: Reporter
    card: Card

    def detection(self, benchmark: Benchmark) -> None:
        """Measure how well a single feature's highest score in a text tells whether the text has a concept."""
        tasks = benchmark.tasks
        highest = self._summaries("detection", benchmark, Summary.HIGHEST)
        # This method has one feature for each task, and so nothing to choose.
        supervised = [Answers([], highest[_SUPERVISED][task.test.rows, number]) for number, task in enumerate(tasks)]
        self._measure(DETECTION, detect, highest, tasks, supervised)
        self.card.basis[DETECTION] = _basis(tasks)

    def probing(self, benchmark: Benchmark) -> None:
        """Measure how well a logistic regression on a few features' mean scores in a text predicts its label."""
        tasks = benchmark.tasks
        means = self._summaries("probing", benchmark, Summary.MEAN)
        supervised = [Answers([], probe(1, means[_SUPERVISED][:, [i]], task).values) for i, task in enumerate(tasks)]
        for size, measure in PROBING.items():
            self._measure(measure, partial(probe, size), means, tasks, supervised if size == 1 else None)
        self.card.basis["probing"] = _basis(tasks)

    def _summaries(self, name: str, benchmark: Benchmark, summary: Summary) -> Arrays:
        """Sum up every text for each method and cut, as (texts, features). Cuts never see the test texts.

        The training texts come first, since the difference of means is made from them.
        """
        tasks = benchmark.tasks
        train = rows_of_tasks(task.train for task in tasks)
        test = rows_of_tasks(task.test for task in tasks)
        arrays: Arrays = {}

        def read(part: str, rows: np.ndarray, wanted: dict[Hashable, Wanted]) -> None:
            found = self.passes.summaries_as_trained(f"Reading {name}'s {part}", benchmark.texts.take(rows), wanted)
            while found:
                key, values = found.popitem()
                arrays.setdefault(key, np.zeros((len(benchmark.texts), *values.shape[1:]), values.dtype))[rows] = values

        of_methods: dict[Hashable, Wanted] = {entry: Wanted(one, summary) for entry, one in self.methods.items()}
        of_cuts: dict[Hashable, Wanted] = {cut: Wanted(one, summary) for cut, one in self.cuts.items()}
        read(
            "training texts",
            train,
            of_methods | of_cuts | {_MEAN_VECTORS: Wanted(Dimensions(self.width), Summary.MEAN)},
        )
        directions = np.stack(
            [_difference_of_means(arrays[_MEAN_VECTORS], arrays[WORD_COUNTS], task) for task in tasks]
        )
        # A probe is fitted to the training texts' mean products, which are the products of their mean vectors.
        arrays[_SUPERVISED] = arrays[_MEAN_VECTORS] @ directions.T
        read("test texts", test, of_methods | {_SUPERVISED: Wanted(Directions(directions), summary)})
        return arrays

    def _measure(
        self, measure: str, answer: Answering, arrays: Arrays, tasks: Sequence[Task], supervised: list[Answers] | None
    ) -> None:
        """Answer every task with every method and cut, and add the scores to the card."""
        answers = {_SUPERVISED: supervised} if supervised else {}
        with self.reporter.task(f"Scoring {measure}", len(self.methods) + len(self.cuts), "dictionaries") as advance:
            for entry in self.methods:
                answers[entry] = [answer(arrays[entry], task) for task in tasks]
                advance(1)
            for cut in self.cuts:
                score = np.mean([cross_validated(answer, arrays[cut], task) for task in tasks])
                self.card.cuts.append({"measure": measure, "k": cut.k, "score": float(score)})
                advance(1)
        self.card.add(measure, {entry: of_tasks(given, tasks, self.seed) for entry, given in answers.items()})
        for number, task in enumerate(tasks):
            for method in METHODS:
                draws = [given[number] for entry, given in answers.items() if entry.method == method]
                if draws:
                    score = np.mean([score_of(draw, task) for draw in draws])
                    features = draws[0].features if len(draws) == 1 else []
                    about = {"measure": measure, "task": task.name, "method": method}
                    self.card.tasks.append(about | {"score": float(score), "features": features})


def _difference_of_means(mean_vectors: np.ndarray, word_counts: np.ndarray, task: Task) -> np.ndarray:
    """Subtract the mean vector of the words of the training texts without a label from that of those with it."""
    means = []
    for rows in (task.train.rows[task.train.truth], task.train.rows[~task.train.truth]):
        means.append(word_counts[rows] @ mean_vectors[rows] / max(word_counts[rows].sum(), 1))
    return (means[0] - means[1]).astype(np.float32)


def _basis(tasks: Sequence[Task]) -> str:
    train = len(rows_of_tasks(task.train for task in tasks))
    test = len(rows_of_tasks(task.test for task in tasks))
    over = "are over the labels" if len(tasks) >= FEWEST_TASKS else "come from resampling the test texts"
    return f"{len(tasks):,} label(s), with {train:,} training texts and {test:,} test texts. The intervals {over}."
