"""The paper's search for a probe's budget (appendix D), and its pooling."""

from collections.abc import Callable, Iterator, Sequence
from statistics import mean
from typing import Any

import optuna
from optuna.distributions import FloatDistribution, IntDistribution

from lc_ray.point_of_view.fitting import Budget

SETTINGS_SEARCHED = 3  # pairs of layer and target, for each input and kind of target
SPACE: dict[str, Any] = {
    "width": IntDistribution(128, 2048),
    "batch": IntDistribution(8, 64),
    "rate": FloatDistribution(1e-5, 1e-1, log=True),
    "steps": IntDistribution(5000, 50_000),
}
EXTRA_STEPS = 5000
_WORST = -1e9

Trial = dict[str, Any]  # the values of SPACE, and `score`, on the eval split


def more_trials(done: Sequence[Trial], count: int, seed: int, score: Callable[[Trial], float]) -> Iterator[Trial]:
    """Yield new trials until there are `count`. Each follows from those before it, so a resumed search is the same."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    trials = list(done)
    while len(trials) < count:
        sampler = optuna.samplers.TPESampler(seed=(seed + len(trials)) % 2**32)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in trials:
            values = {name: trial[name] for name in SPACE}
            study.add_trial(optuna.trial.create_trial(params=values, distributions=SPACE, value=trial["score"]))
        values = study.ask(SPACE).params
        trials.append(values | {"score": max(score(values), _WORST)})
        yield trials[-1]


def pooled(searches: Sequence[Sequence[Trial]], patience: int | None) -> Budget:
    """Make one budget of the best trials of several searches, by the paper's rule."""
    best = [max(trials, key=lambda trial: trial["score"]) for trials in searches]
    return Budget(
        width=max(trial["width"] for trial in best),
        batch=round(mean(trial["batch"] for trial in best)),
        rate=mean(trial["rate"] for trial in best),
        steps=max(trial["steps"] for trial in best) + EXTRA_STEPS,
        patience=patience,
    )
