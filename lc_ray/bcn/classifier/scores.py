"""How well a classifier agrees with the clustering, on occurrences that it didn't learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.stats import beta

from lc_ray.errors import InputError

# The thresholds that are tried lie closer together near 1, where the useful ones are.
THRESHOLDS = np.array([*np.arange(990) / 1000, *np.arange(9900, 10_000) / 10_000, 0.99999, 0.999999])
SURENESS = 0.9  # The chance with which a chosen threshold should meet its target on new data.
# The shares of the calibration split that the candidates for a threshold keep.
_CANDIDATE_SHARES = np.linspace(0.05, 1, 20)
_CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Predictions:
    """What a classifier said of some occurrences. An occurrence is *kept* if its confidence reaches a threshold."""

    concept: np.ndarray  # The concept that the clustering gave, which counts as the truth.
    predicted: np.ndarray
    confidence: np.ndarray
    nearest_centroid: np.ndarray  # The baseline's prediction.

    @property
    def right(self) -> np.ndarray:
        """Whether each prediction agrees with the clustering."""
        return self.predicted == self.concept

    def take(self, rows: np.ndarray) -> "Predictions":
        """Select some of the occurrences."""
        return Predictions(self.concept[rows], self.predicted[rows], self.confidence[rows], self.nearest_centroid[rows])

    def kept(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count the occurrences that are kept at each threshold, and those that are both kept and right."""
        kept = _count_reaching(self.confidence, thresholds)
        right = _count_reaching(self.confidence[self.right], thresholds)
        return kept, right

    def figures(self, threshold: float) -> dict[str, Any]:
        """Compute the overall scores at one threshold. A share of no occurrences is None."""
        total = len(self.concept)
        kept, right = self.kept(np.array([threshold]))
        baseline_right = self.nearest_centroid == self.concept
        # Among occurrences of like confidence, a calibrated classifier is right as often as it expects to be.
        bins = np.minimum(self.confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        gaps = np.bincount(bins, self.right - self.confidence)
        return {
            "occurrences": total,
            "accuracy": _share(self.right.sum(), total),
            "precision": _share(right[0], kept[0]),
            "kept": _share(kept[0], total),
            "nearest_centroid": _share(baseline_right.sum(), total),
            "calibration_error": _share(np.abs(gaps).sum(), total),
        }

    def curve(self) -> pa.Table:
        """Tabulate the share that is kept, its precision and the recall, at each of THRESHOLDS."""
        kept, right = self.kept(THRESHOLDS)
        totals = np.full_like(kept, len(self.concept))
        shares = {"kept": _shares(kept, totals), "precision": _shares(right, kept), "recall": _shares(right, totals)}
        return pa.table({"threshold": THRESHOLDS, **shares})

    def by_concept(self, k: int, threshold: float) -> dict[str, Any]:
        """Compute the scores of each of the `k` concepts at one threshold, as columns of a table."""
        is_kept = reaches(self.confidence, threshold)
        sizes = np.bincount(self.concept, minlength=k)
        right = np.bincount(self.concept[self.right], minlength=k)
        assigned = np.bincount(self.predicted[is_kept], minlength=k)
        rightly_assigned = np.bincount(self.predicted[is_kept & self.right], minlength=k)
        return {
            "occurrences": sizes,
            "accuracy": _shares(right, sizes),
            "assigned": assigned,
            "precision": _shares(rightly_assigned, assigned),
            "recall": _shares(rightly_assigned, sizes),
        }


def threshold_for(precision: float, calibration: Predictions, held_out: Predictions, sentence: np.ndarray) -> float:
    """Find a low threshold that gives a precision on new text, with the chance SURENESS.

    The calibration split proposes some thresholds. The held-out split, which has tuned nothing, gives each of them a
    lower confidence bound of its precision. The answer is the lowest one whose bound reaches the target.
    `sentence` numbers the sentence of each held-out occurrence, since the mistakes in one sentence tend to go together.

    Raises:
        InputError: No threshold can be shown to give the precision.
    """
    calibration_kept, _ = calibration.kept(THRESHOLDS)
    kept_shares = calibration_kept / len(calibration.concept)
    candidates = np.array([THRESHOLDS[np.abs(kept_shares - share).argmin()] for share in _CANDIDATE_SHARES])
    # Each candidate is another chance to be lucky, so they share the risk between them.
    risk = (1 - SURENESS) / len(candidates)
    lower_bounds = np.array([_lower_bound(held_out, sentence, threshold, risk) for threshold in candidates])
    reliable = candidates[lower_bounds >= precision]
    if not len(reliable):
        most = np.floor(lower_bounds.max() * 10_000) / 10_000
        raise InputError(
            f"No threshold gives a precision of {precision:g} with {SURENESS:.0%} confidence. The "
            f"{len(held_out.concept):,} distinct held-out occurrences vouch for {most:.4f} at most. "
            "Lower --precision, give --threshold instead, or make the run on more text."
        )
    return float(reliable.min())


def _lower_bound(held_out: Predictions, sentence: np.ndarray, threshold: float, risk: float) -> float:
    """Find a precision that the true one at a threshold is under only with the chance `risk`.

    This is Clopper and Pearson's bound, for as many independent occurrences as would vary as much as these sentences
    do (Korn and Graubard's effective sample size). That is never more than the occurrences that are kept.
    """
    is_kept = reaches(held_out.confidence, threshold)
    kept = np.bincount(sentence[is_kept])
    right = np.bincount(sentence[is_kept], held_out.right[is_kept])
    if not right.sum():
        return 0.0
    precision = right.sum() / kept.sum()
    size = float(kept.sum())
    if precision < 1:
        variance = np.square(right - precision * kept).sum()
        size /= max(1, variance / (size * precision * (1 - precision)))
    return float(beta.ppf(risk, precision * size, (1 - precision) * size + 1))


def reaches(confidence: np.ndarray, threshold: float) -> np.ndarray:
    """Mark the confidences that are at or above the threshold."""
    # Compared in float32, a confidence just under the threshold would pass.
    return confidence.astype(np.float64) >= threshold


def _count_reaching(confidence: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Count the confidences that are at or above each threshold."""
    ascending = np.sort(confidence).astype(np.float64)
    return len(ascending) - np.searchsorted(ascending, thresholds)


def _share(part: float, whole: int) -> float | None:
    return float(part / whole) if whole else None


def _shares(parts: np.ndarray, wholes: np.ndarray) -> pa.Array:
    """Divide each part by its whole, with a null where the whole is 0."""
    return pa.array(parts / np.maximum(wholes, 1), mask=wholes == 0)
