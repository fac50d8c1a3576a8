"""Each steered concept's effect beside its control, from the texts of the test."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import stats

from lc_ray.explanation.intervals import mean_with_interval, p_values
from lc_ray.explanation.steering.prompts import Draws
from lc_ray.explanation.steering.trials import CONDITIONS, LEAST_VARIETY, TEST

_OF_INTERVALS = ("low", "high", "control_low", "control_high")
_OF_FLUENCY = ("perplexity_ratio", "variety_ratio", "control_perplexity", "unsteered_perplexity")
EFFECTS = pa.schema(
    {
        "layer": pa.int32(),
        "concept": pa.int32(),
        **dict.fromkeys(["strength", "effect", "control", "perplexity", "q_value"], pa.float64()),
        "beats_control": pa.bool_(),
        "is_fluent": pa.bool_(),
        "name": pa.string(),
        "label": pa.string(),
        **dict.fromkeys(["p_value", *_OF_INTERVALS, *_OF_FLUENCY, "rate", "control_rate"], pa.float64()),
    }
)


def by_condition(texts: pa.Table) -> dict[str, pa.Table]:
    """Take the test's texts from those of one concept, for each condition."""
    of_test = texts.filter(pc.field("part") == TEST)
    return {condition: of_test.filter(pc.field("condition") == condition) for condition in CONDITIONS}


def perplexity(texts: pa.Table) -> float:
    """Compute the unsteered model's perplexity on some texts."""
    return float(np.exp(texts["loss"].to_numpy().mean()))


def variety(texts: pa.Table) -> float:
    """Compute the mean share of a text's pieces that it hasn't had before."""
    return float(texts["variety"].to_numpy().mean())


def summarise_concept(texts: pa.Table, draws: Draws) -> dict[str, Any]:
    """Sum up the texts of one concept as a row of `EFFECTS`, but for what needs its name or the other concepts."""
    unsteered, steered, random = by_condition(texts).values()
    usual = unsteered["topic"].to_numpy()
    effect = draws.by_unit(steered["topic"].to_numpy() - usual)
    control = draws.by_unit(random["topic"].to_numpy() - usual)
    of_effect = mean_with_interval(effect)
    of_control = mean_with_interval(control)
    first = steered.slice(0, 1).to_pylist()[0]
    sign = np.sign(first["strength"])
    return {
        **{name: first[name] for name in ("layer", "concept", "strength")},
        "effect": of_effect["mean"],
        "low": of_effect["low"],
        "high": of_effect["high"],
        "control": of_control["mean"],
        "control_low": of_control["low"],
        "control_high": of_control["high"],
        # A random direction may lower the score, and merely doing no such harm isn't steering.
        "p_value": max(_p_value_of_rise(sign * (effect - control)), _p_value_of_rise(sign * effect)),
        "perplexity": perplexity(steered),
        "perplexity_ratio": perplexity(steered) / perplexity(unsteered),
        "variety_ratio": variety(steered) / variety(unsteered),
        "control_perplexity": perplexity(random),
        "unsteered_perplexity": perplexity(unsteered),
        "rate": steered["rate"].to_numpy().mean(),
        "control_rate": random["rate"].to_numpy().mean(),
    }


def _p_value_of_rise(differences: np.ndarray) -> float:
    """Test whether differences are 0 on average, by a two-sided t-test. A mean that isn't above 0 gives 1."""
    if len(differences) < 2 or differences.mean() <= 0:
        return 1.0
    return float(p_values(np.array(len(differences)), differences.mean(), stats.sem(differences)))


def effects_table(rows: list[dict[str, Any]], fdr: float, max_perplexity: float) -> pa.Table:
    """Correct the concepts' tests for their number, and put the successes first, with the larger effects ahead."""
    q_values = stats.false_discovery_control([row["p_value"] for row in rows])
    completed = []
    for row, q_value in zip(rows, q_values, strict=True):
        is_fluent = row["perplexity_ratio"] <= max_perplexity and row["variety_ratio"] >= LEAST_VARIETY
        completed.append(row | {"q_value": q_value, "beats_control": bool(q_value <= fdr), "is_fluent": is_fluent})
    completed.sort(key=lambda row: (not row["beats_control"], -np.sign(row["strength"]) * row["effect"]))
    return pa.Table.from_pylist(completed, EFFECTS)
