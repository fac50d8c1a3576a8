"""Steering toward one concept: finding its direction, choosing a strength, and writing the texts of the test."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import torch
from scipy import stats

from lc_ray.devices import BUSY
from lc_ray.encode.intervening import Intervention
from lc_ray.encode.model import ModelSource
from lc_ray.encode.tasks import Task
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.explanation.steering.directions import Surroundings, context_direction, random_directions, surroundings
from lc_ray.explanation.steering.prompts import Draws
from lc_ray.explanation.steering.topics import Topics, outside_judge, own_judge
from lc_ray.explanation.steering.writing import Continuer, Filler, Writer, Written

CONDITIONS = ("unsteered", "steered", "random")
USUAL_STRENGTHS = [0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0]
TUNING = "tuning"
TEST = "test"
# A model finds its own repetitions unsurprising, so perplexity can't tell that "Queen Queen Queen" is no text.
# Fluent texts must also keep this share of the unsteered ones' variety.
LEAST_VARIETY = 0.85
TEXTS = pa.schema(
    {
        "layer": pa.int32(),
        "concept": pa.int32(),
        "part": pa.string(),
        "condition": pa.string(),
        "strength": pa.float64(),
        "prompt": pa.string(),
        "text": pa.string(),
        "topic": pa.float64(),
        "rate": pa.float64(),
        "loss": pa.float64(),
        "variety": pa.float64(),
    }
)


@dataclass(frozen=True)
class Design:
    """What is done for every concept.

    Attributes:
        prompts: All the prompts.
        tuning: The texts on which a strength is chosen. There are none if only one is given.
        test: The texts of the test.
        strengths: The strengths to choose from, the weakest first.
        max_perplexity: How many times the unsteered perplexity a strength may cost.
        length: The pieces in a continuation.
        seed: Decides the draws of pieces, and the random directions.
        descriptions: The commonest words of each concept, by layer.
        usual: Occurrences that stand for the whole run, or None if a concept's direction is that of its centroid.
        judge: The model that scores topics, or None for the steered model's own embeddings.
    """

    prompts: list[str]
    tuning: Draws
    test: Draws
    strengths: list[float]
    max_perplexity: float
    length: int
    seed: int
    descriptions: dict[int, list[list[str]]]
    usual: Words | None
    judge: ModelSource | None


@dataclass(frozen=True)
class Target:
    """A concept to steer toward.

    Attributes:
        layer: Its layer.
        concept: Its number.
        words: All its words.
        step: The step from the layer's mean to its centroid.
        occurrences: Some of its occurrences, or None if `step` is its direction.
    """

    layer: int
    concept: int
    words: list[str]
    step: np.ndarray
    occurrences: Words | None


@dataclass(frozen=True)
class Trial:
    """The outcome for one concept.

    Attributes:
        target: The concept's layer and number.
        texts: A row of `TEXTS` for each text that was written.
        lacks_context: Whether its occurrences gave no direction, so that its centroid's was used.
    """

    target: tuple[int, int]
    texts: pa.Table
    lacks_context: bool


class Steerer:
    """Runs the trials of concepts on a whole model. What they share is worked out once."""

    def __init__(self, model: WholeModel, design: Design) -> None:
        self.model = model
        self._design = design
        self.writer: Writer
        if model.task is Task.MASKED:
            self.writer = Filler(model, design.prompts)
        else:
            self.writer = Continuer(model, design.prompts, design.length, design.seed)
        judge = outside_judge(design.judge, str(model.device)) if design.judge else own_judge(model)
        self.intervention = cache(lambda layer: Intervention(model, layer, model.reader.reading.site))
        self._topics = cache(lambda layer: Topics(judge, design.descriptions[layer]))
        self._usual: dict[int, Surroundings] = {}
        self._unsteered: dict[str, Written] = {}

    def trial(self, target: Target) -> tuple[Trial, dict[str, Written]]:
        """Choose a concept's strength, and test it. Also return what was written in each condition of the test."""
        design = self._design
        of_context = self._context_direction(target)
        direction = target.step if of_context is None else of_context
        strength, tables = self._choose_strength(target, direction)
        added = strength * direction
        seed = [design.seed, 1, target.layer, target.concept]
        written = {
            "unsteered": self._write_unsteered(target, TEST),
            "steered": self._write(target, TEST, added),
            "random": self._write(target, TEST, random_directions(added, len(design.test), seed)),
        }
        tables += [self._scored(target, TEST, condition, strength, written[condition]) for condition in CONDITIONS]
        lacks_context = target.occurrences is not None and of_context is None
        return Trial((target.layer, target.concept), pa.concat_tables(tables), lacks_context), written

    def _context_direction(self, target: Target) -> np.ndarray | None:
        if target.occurrences is None or self._design.usual is None:
            return None
        intervention = self.intervention(target.layer)
        if target.layer not in self._usual:
            self._usual[target.layer] = surroundings(self.model, intervention, self._design.usual)
        of_concept = surroundings(self.model, intervention, target.occurrences)
        return context_direction(of_concept, self._usual[target.layer], float(np.linalg.norm(target.step)))

    def _choose_strength(self, target: Target, direction: np.ndarray) -> tuple[float, list[pa.Table]]:
        """Raise the strength until the texts aren't fluent, and keep the one that moves the topic score furthest.

        The weakest is kept if none is fluent. Also return the texts that were written.
        """
        design = self._design
        if not len(design.tuning):
            return design.strengths[0], []
        unsteered = self._write_unsteered(target, TUNING)
        tables = [self._scored(target, TUNING, "unsteered", 0, unsteered)]
        gains = {}
        for strength in design.strengths:
            written = self._write(target, TUNING, strength * direction)
            tables.append(self._scored(target, TUNING, "steered", strength, written))
            if not self._is_fluent(written, unsteered):
                break
            gains[strength] = np.sign(strength) * tables[-1]["topic"].to_numpy().mean()
        return max(gains, key=gains.__getitem__, default=design.strengths[0]), tables

    def _is_fluent(self, written: Written, unsteered: Written) -> bool:
        """Tell whether the tuning's texts keep to the cap on perplexity and to their variety, by a standard error.

        Without that margin, half of the strengths that just pass would fail on the test's prompts.
        """
        costs = written.losses - unsteered.losses - math.log(self._design.max_perplexity)
        repeats = LEAST_VARIETY * unsteered.variety - written.variety
        excesses = map(self._design.tuning.by_unit, (costs, repeats))
        return all(excess.mean() + (stats.sem(excess) if len(excess) > 1 else 0) <= 0 for excess in excesses)

    def _draws(self, part: str) -> Draws:
        return self._design.tuning if part == TUNING else self._design.test

    def _write(self, target: Target, part: str, added: np.ndarray) -> Written:
        """Write a part's texts with one vector added to them all, or with a vector for each."""
        draws = self._draws(part)
        for_each = np.broadcast_to(added, (len(draws), len(target.step))).astype(np.float32)
        return self.writer.write(self.intervention(target.layer), draws, for_each)

    def _write_unsteered(self, target: Target, part: str) -> Written:
        if part not in self._unsteered:
            self._unsteered[part] = self._write(target, part, np.zeros_like(target.step))
        return self._unsteered[part]

    def _scored(self, target: Target, part: str, condition: str, strength: float, written: Written) -> pa.Table:
        """Score some texts for a concept, as rows of `TEXTS`."""
        shared = {"layer": target.layer, "concept": target.concept, "part": part, "condition": condition}
        shared["strength"] = 0 if condition == "unsteered" else strength
        columns = {
            "prompt": [self._design.prompts[number] for number in self._draws(part).prompt],
            "text": written.texts,
            "topic": self._topics(target.layer).scores(written.words, target.concept),
            "rate": self.writer.rates(written, target.words),
            "loss": written.losses,
            "variety": written.variety,
        }
        return pa.table({name: [value] * len(written.texts) for name, value in shared.items()} | columns, TEXTS)


class SteeringWorker:
    """Holds the model, and runs the trial of one concept at a time."""

    def __init__(self, load_model: Callable[[str], WholeModel], design: Design, device: str) -> None:
        self._steerer = Steerer(load_model(device), design)
        self._lock = threading.Lock()
        self._threads = torch.get_num_threads()

    def __call__(self, job: Target, advance: Advance) -> Trial:
        with self._lock, BUSY.working():
            torch.set_num_threads(self._threads)
            trial, _ = self._steerer.trial(job)
        advance(1)
        return trial

    def close(self) -> None:
        """Abandon the trial under way."""
        self._steerer.model.cancelled.set()
