"""How well a classifier agrees with the clustering, on occurrences that it didn't learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.stats import beta

from lc_ray.errors import InputError

THRESHOLDS = np.array([*np.arange(990) / 1000, *np.arange(9900, 10_000) / 10_000, 0.99999, 0.999999])
SURENESS = 0.9  # that a chosen threshold meets its target on new data
_CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Predictions:
    concept: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    nearest_centroid: np.ndarray

    @property
    def right(self) -> np.ndarray:
        return self.predicted == self.concept

    def kept(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many reach each threshold, and how many of those are right."""
        ordered = (np.sort(values).astype(np.float64) for values in (self.confidence, self.confidence[self.right]))
        kept, right = (len(values) - np.searchsorted(values, thresholds) for values in ordered)
        return kept, right

    def figures(self, threshold: float) -> dict[str, Any]:
        n, (kept, right) = len(self.concept), self.kept(np.array([threshold]))
        bins = np.minimum(self.confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        return {
            "occurrences": n,
            "accuracy": _share(self.right.sum(), n),
            "precision": _share(right[0], kept[0]),
            "kept": _share(kept[0], n),
            "nearest_centroid": _share((self.nearest_centroid == self.concept).sum(), n),
            "calibration_error": _share(np.abs(np.bincount(bins, self.right - self.confidence)).sum(), n),
        }

    def curve(self) -> pa.Table:
        kept, right = self.kept(THRESHOLDS)
        shares = _shares(kept, np.full_like(kept, len(self.concept)))
        return pa.table({"threshold": THRESHOLDS, "kept": shares, "precision": _shares(right, kept)})

    def by_concept(self, k: int, threshold: float) -> dict[str, Any]:
        sure = reaches(self.confidence, threshold)
        size, right, assigned, rightly = (
            np.bincount(concepts, minlength=k)
            for concepts in (
                self.concept,
                self.concept[self.right],
                self.predicted[sure],
                self.predicted[sure & self.right],
            )
        )
        return {
            "occurrences": size,
            "accuracy": _shares(right, size),
            "assigned": assigned,
            "precision": _shares(rightly, assigned),
            "recall": _shares(rightly, size),
        }

    def threshold_for(self, precision: float) -> tuple[float, bool]:
        """The lowest threshold that surely gives this precision, or failing that the lowest that gives it here."""
        kept, right = self.kept(THRESHOLDS)
        bound = np.where(right > 0, beta.ppf(1 - SURENESS, np.maximum(right, 1), kept - right + 1), 0)
        seen = right / np.maximum(kept, 1)
        for sure, reached in ((True, bound >= precision), (False, seen >= precision)):
            if reached.any():
                return float(THRESHOLDS[reached.argmax()]), sure
        raise InputError(
            f"No threshold gives a precision of {precision:g} on the calibration split; the most is {seen.max():.4f}. "
            "Lower --precision, or cut the run into fewer concepts."
        )


def reaches(confidence: np.ndarray, threshold: float) -> np.ndarray:
    """In float64, or a float32 just under the threshold would pass."""
    return confidence.astype(np.float64) >= threshold


def _share(part: float, whole: int) -> float | None:
    return float(part / whole) if whole else None


def _shares(parts: np.ndarray, wholes: np.ndarray) -> pa.Array:
    return pa.array(parts / np.maximum(wholes, 1), mask=wholes == 0)
