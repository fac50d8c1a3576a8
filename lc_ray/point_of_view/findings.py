"""What a study found, in sentences. The rules of thumb behind their words are here, and the report states them."""

from typing import Any, NamedTuple

import numpy as np

# With fewer test instances than this, a score is too uncertain to rely on.
FEW_TEST_INSTANCES = 100
# A probe's gain is how far it gets from its control towards a perfect score.
GAINS = {"well": 0.5, "partly": 0.2}
SILHOUETTES = {"well separated": 0.5, "weakly separated": 0.25}
PREDICTED = {
    "k2": "the 2 clusters",
    "k5": "the 5 clusters",
    "pc1": "the first component",
    "pc2": "the second component",
}
SEES = {
    "bow": "the sentence’s other words",
    "pos": "the other words’ parts of speech",
    "position": "the target’s position",
    "window": "the three words on each side",
}
_SHUFFLES = 20


class Separation(NamedTuple):
    """How far some clusters keep the targets apart.

    Attributes:
        counts: The instances by cluster and target.
        purity: The share of the instances that have their cluster's commonest target.
        by_chance: The mean purity with the targets shuffled.
    """

    counts: np.ndarray
    purity: float
    by_chance: float


def separation(clusters: np.ndarray, targets: np.ndarray) -> Separation:
    """Measure how far clusters separate targets, given each instance's number for both."""

    def count(dealt: np.ndarray) -> np.ndarray:
        counts = np.zeros((clusters.max() + 1, targets.max() + 1), np.int64)
        np.add.at(counts, (clusters, dealt), 1)
        return counts

    def purity(dealt: np.ndarray) -> float:
        return float(count(dealt).max(1).sum() / len(dealt))

    random = np.random.default_rng(0)
    by_chance = np.mean([purity(random.permutation(targets)) for _ in range(_SHUFFLES)])
    return Separation(count(targets), purity(targets), float(by_chance))


def gain(score: float, control: float) -> float:
    """Measure how far a score gets from its control towards 1. A control below 0 counts as 0, the mean's R²."""
    floor = max(control, 0)
    return (score - floor) / (1 - floor) if floor < 1 else 0


def verdict(score: float, control: float) -> str | None:
    """Say whether a score shows something to be predicted "well" or "partly", or give None for neither."""
    return next((word for word, least in GAINS.items() if gain(score, control) >= least), None)


def few_test_instances(count: int) -> str | None:
    """Warn of scores that come from few instances, or give None if there are enough."""
    if count >= FEW_TEST_INSTANCES:
        return None
    # This is two standard errors of a share that is near a half.
    margin = 1 / count**0.5
    return (
        f"The test scores come from only {count} instances, so chance alone can move a score by about {margin:.1f}, "
        f"and an R² by more. A study of about {7 * FEW_TEST_INSTANCES} instances has {FEW_TEST_INSTANCES} to test on."
    )


def about_clusters(info: dict[str, Any]) -> str:
    """Say how many clusters a layer has at best, and how distinct they are."""
    best_k = info["best_k"]
    silhouette = info["silhouettes"].get(str(best_k))
    if silhouette is None:
        return "The vectors are too alike to form clusters."
    how = next((words for words, least in SILHOUETTES.items() if silhouette >= least), "hardly separated")
    return f"The vectors divide best into {best_k} clusters, which are {how} (silhouette {silhouette:.2f})."


def about_targets(by_clustering: dict[str, Separation]) -> str:
    """Say how far a layer's clusters keep the targets apart, at the k where they do so best."""
    best = max(by_clustering.values(), key=lambda found: gain(found.purity, found.by_chance))
    how = verdict(best.purity, best.by_chance)
    finding = f"The clusters separate the targets {how}" if how else "The clusters don’t separate the targets"
    return (
        f"{finding}: at k = {len(best.counts)}, {best.purity:.0%} of the instances have their cluster’s commonest "
        f"target, against {best.by_chance:.0%} by chance."
    )


def about_probes(test_scores: list[dict[str, Any]], tested: int) -> list[str]:
    """Say, for each thing that one layer's probes predict, which part of the text predicts it best."""
    sentences = []
    unexplained = []
    for name, predicted in PREDICTED.items():
        rows = [row for row in test_scores if row["target"] == name]
        if not rows:
            continue
        best = max(rows, key=lambda row: gain(row["score"], row["control"]))
        how = verdict(best["score"], best["control"])
        if how is None:
            unexplained.append(predicted)
            continue
        sentences.append(
            f"The best predictor of {predicted} is {SEES.get(best['probe'], best['probe'])}, which does so {how} "
            f"({best['score']:z.2f}, against {best['control']:z.2f} when shuffled)."
        )
    if unexplained:
        sentences.append(f"No probe predicts {' or '.join(unexplained)} clearly better than its control.")
    if sentences and tested < FEW_TEST_INSTANCES:
        sentences.append(f"With only {tested} test instances, the probes give hints and not results.")
    return sentences
