"""What a study found, in sentences. The rules of thumb behind their words are here, and the report states them."""

from typing import Any, NamedTuple

import numpy as np

from lc_ray.run.facts import StructureFacts
from lc_ray.web.citations import in_prose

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
# The tags stand in slots around the target, so their probe sees all that the probe of the position does.
INCLUDES = {"pos": "position"}
# Two fits of one probe differ by about this much, however many instances they are tested on.
_LEAST_MARGIN = 0.02
_SHUFFLES = 20
Row = dict[str, Any]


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


def verdict(gained: float) -> str | None:
    """Say whether a gain shows something to be predicted "well" or "partly", or give None for neither."""
    return next((word for word, least in GAINS.items() if gained >= least), None)


def margin(tested: int) -> float:
    """Say how far chance alone can move a score on so many instances: two standard errors of a share near a half."""
    return max(_LEAST_MARGIN, 1 / tested**0.5)


def included_row(row: Row, scores: list[Row]) -> Row | None:
    """Find the score, on the same question, of the probe whose whole input this row's probe sees too."""
    wanted = (INCLUDES.get(row["probe"]), row["layer"], row["target"], row["split"])
    matching = (one for one in scores if (one["probe"], one["layer"], one["target"], one["split"]) == wanted)
    return next(matching, None)


def credit(row: Row, scores: list[Row]) -> float:
    """Measure the gain that a probe owes to its own input: what it adds to any probe that it includes."""
    included = included_row(row, scores)
    already = max(gain(included["score"], included["control"]), 0) if included else 0
    return gain(row["score"], row["control"]) - already


def few_test_instances(count: int) -> str | None:
    """Warn of scores that come from few instances, or give None if there are enough."""
    if count >= FEW_TEST_INSTANCES:
        return None
    return (
        f"The test scores come from only {count} instances, so chance alone can move a score by about "
        f"{margin(count):.1f}, and an R² by more. "
        f"A study of about {7 * FEW_TEST_INSTANCES} instances has {FEW_TEST_INSTANCES} to test on."
    )


def about_clusters(facts: StructureFacts, most_k: int) -> str:
    """Say how many clusters a layer has at best, how distinct they are, and whether the search ended there."""
    best_k = facts.best_k
    silhouette = facts.silhouettes.get(str(best_k))
    if silhouette is None:
        return "The vectors are too alike to form clusters."
    how = next((words for words, least in SILHOUETTES.items() if silhouette >= least), "hardly separated")
    text = f"The vectors divide best into {best_k} clusters, which are {how} (silhouette {silhouette:.2f})."
    if best_k == most_k:
        text += " That is the largest k that was tried (--max-k), and a larger one may do better."
    return text


def about_targets(by_clustering: dict[str, Separation]) -> str:
    """Say how far a layer's clusters keep the targets apart, at the k where they do so best."""
    best = max(by_clustering.values(), key=lambda found: gain(found.purity, found.by_chance))
    how = verdict(gain(best.purity, best.by_chance))
    finding = f"The clusters separate the targets {how}" if how else "The clusters don’t separate the targets"
    return (
        f"{finding}: at k = {len(best.counts)}, {best.purity:.0%} of the instances have their cluster’s commonest "
        f"target, against {best.by_chance:.0%} by chance."
    )


def about_probes(test_scores: list[Row], tested: int) -> list[str]:
    """Say, for each thing that one layer's probes predict, which parts of the text predict it best."""
    sentences = []
    unexplained = []
    for name, predicted in PREDICTED.items():
        rows = [row for row in test_scores if row["target"] == name]
        if not rows:
            continue
        finding = _best_predictors(rows, predicted, margin(tested))
        if finding:
            sentences.append(finding)
        else:
            unexplained.append(predicted)
    if unexplained:
        sentences.append(f"No probe predicts {' or '.join(unexplained)} clearly better than its control.")
    if sentences and tested < FEW_TEST_INSTANCES:
        sentences.append(f"With only {tested} test instances, the probes give hints and not results.")
    return sentences


def _best_predictors(rows: list[Row], predicted: str, within: float) -> str | None:
    """Name the probe with the most credit for one thing, and those `within` a margin of it, if any probe succeeds."""
    if not any(verdict(gain(row["score"], row["control"])) for row in rows):
        return None
    ranked = sorted(rows, key=lambda row: -credit(row, rows))
    best = ranked[0]
    most = credit(best, rows)
    # The margin is one of scores, and a gain is a score over the room that its control leaves.
    within /= max(1 - max(best["control"], 0), _LEAST_MARGIN)
    tied = [row for row in ranked if row is best or credit(row, rows) > max(most - within, within)]
    how = verdict(most) or "weakly"
    if len(tied) == 1:
        text = f"The best predictor of {predicted} is {_input(best, rows)}, which does so {how} ({_score(best, rows)})."
    else:
        listed = in_prose([f"{_input(row, rows)} ({_score(row, rows)})" for row in tied])
        text = f"No one probe is best for {predicted}. These are too close to rank, and the first does {how}: {listed}."
    for row in ranked:
        included = included_row(row, rows)
        if included and row not in tied and verdict(gain(row["score"], row["control"])):
            added = f"{row['score'] - included['score']:.2f}" if credit(row, rows) > within else "nothing clear"
            text += f" The probe {row['probe']} scores {row['score']:z.2f}, but it sees {SEES[included['probe']]} too, "
            text += f"and adds {added} to that."
    return text


def _input(row: Row, rows: list[Row]) -> str:
    """Say what a probe is credited for. Without a score for the probe that it includes, that is both their inputs."""
    sees: str = SEES.get(row["probe"], "") or row["probe"]
    if row["probe"] in INCLUDES and not included_row(row, rows):
        return f"{sees} together with {SEES[INCLUDES[row['probe']]]}"
    return sees


def _score(row: Row, rows: list[Row]) -> str:
    included = included_row(row, rows)
    if included and included["score"] > row["control"]:
        return f"{row['score']:z.2f}, against {included['score']:z.2f} from {SEES[included['probe']]} alone"
    return f"{row['score']:z.2f}, against {row['control']:z.2f} when shuffled"
