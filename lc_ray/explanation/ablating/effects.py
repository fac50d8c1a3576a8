"""Each concept's effect beside its control: means over the trials, their intervals, and the test between them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from scipy import stats

from lc_ray.explanation.intervals import half_widths, p_values, standard_errors

_SERIES = ("effect", "control", "difference")


def summarise_trials(blocks: Iterable[pa.Table], k: int, asked: list[int] | None, fdr: float) -> pa.Table:
    """Make a row for each of `k` concepts that has a trial, or for each one that was `asked` for.

    A concept beats its control if its effect is the larger in size, and a paired t-test over its sentences finds the
    two different. Benjamini and Hochberg's procedure then keeps the share of false discoveries within `fdr`.
    A row of `blocks` is one observation: a trial, or the mean of as many as its column `sentences` says.
    """
    observations = np.zeros(k, np.int64)
    sentences = np.zeros(k, np.int64)
    occurrences = np.zeros(k, np.int64)
    totals = {name: np.zeros(k) for name in _SERIES}
    squares = {name: np.zeros(k) for name in _SERIES}
    for block in blocks:
        concept = block["concept"].to_numpy()
        observations += np.bincount(concept, minlength=k)
        np.add.at(sentences, concept, block["sentences"].to_numpy() if "sentences" in block.column_names else 1)
        np.add.at(occurrences, concept, block["occurrences"].to_numpy())
        effect = block["effect"].to_numpy().astype(np.float64)
        control = block["control"].to_numpy().astype(np.float64)
        for name, values in zip(_SERIES, (effect, control, effect - control), strict=True):
            totals[name] += np.bincount(concept, values, k)
            squares[name] += np.bincount(concept, values**2, k)

    concepts = np.flatnonzero(sentences) if asked is None else np.array(asked)
    count = observations[concepts]
    means = {name: totals[name][concepts] / np.maximum(count, 1) for name in _SERIES}
    errors = {name: standard_errors(count, totals[name][concepts], squares[name][concepts]) for name in _SERIES}
    reach = {name: half_widths(count, errors[name]) for name in _SERIES}

    is_larger = np.abs(means["effect"]) > np.abs(means["control"])
    p_value = np.where(is_larger, p_values(count, means["difference"], errors["difference"]), 1.0)
    q_value = np.ones(len(concepts))
    is_tested = count > 1
    q_value[is_tested] = stats.false_discovery_control(p_value[is_tested])

    figures = {
        "effect": means["effect"],
        "control": means["control"],
        "low": means["effect"] - reach["effect"],
        "high": means["effect"] + reach["effect"],
        "control_low": means["control"] - reach["control"],
        "control_high": means["control"] + reach["control"],
        "p_value": p_value,
        "q_value": q_value,
    }
    return pa.table(
        {
            "concept": concepts.astype(np.int32),
            "occurrences": occurrences[concepts],
            **{name: pa.array(values, mask=count == 0) for name, values in figures.items()},
            "beats_control": q_value <= fdr,
            "sentences": sentences[concepts],
        }
    )


def averaged_by_document(trials: pa.Table, documents: np.ndarray) -> pa.Table:
    """Average a concept's trials within each document, whose sentences are too alike to be separate evidence."""
    trials = trials.append_column("document", [documents[trials["sentence_id"].to_numpy()]])
    groups = trials.group_by(["document", "concept"], use_threads=False)
    sums = groups.aggregate([("effect", "mean"), ("control", "mean"), ("occurrences", "sum"), ("effect", "count")])
    return pa.table(
        {
            "concept": sums["concept"],
            "effect": sums["effect_mean"],
            "control": sums["control_mean"],
            "occurrences": sums["occurrences_sum"],
            "sentences": sums["effect_count"],
        }
    )


def with_other_sentences_as_controls(trials: pa.Table, seed: int) -> pa.Table:
    """Give each trial of a run of sentences, as its control, the effect on another sentence that is drawn at random."""
    order = np.random.default_rng(seed).permutation(len(trials))
    other = np.empty_like(order)
    other[order] = np.roll(order, 1)
    return trials.drop_columns("control").append_column("control", trials["effect"].take(other))
