"""The scorecard as it is filled in: the scores, the tasks behind them, the trials of K, and what was left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from lc_ray.scoring.intervals import Estimate, averaged, rows_of
from lc_ray.scoring.measures import PROBE_SIZES
from lc_ray.scoring.methods import Entry
from lc_ray.scoring.wording import KEPT_SHARE, METHODS, measures_in

# These are the measures' names in the results.
DETECTION = "detection"
PROBING = {size: f"probing with {size}" for size in PROBE_SIZES}
LOSS = "loss recovered"
VARIANCE = "variance explained"
# A measure that isn't listed here has 0 for its chance.
CHANCE = dict.fromkeys([DETECTION, *PROBING.values()], 0.5)

_FIGURES = dict.fromkeys(["score", "low", "high", "lead", "lead_low", "lead_high"], pa.float64())
SCORES = pa.schema({"measure": pa.string(), "method": pa.string(), **_FIGURES})
TASKS = pa.schema(
    {
        "measure": pa.string(),
        "task": pa.string(),
        "method": pa.string(),
        "score": pa.float64(),
        "features": pa.list_(pa.int32()),
    }
)
CUTS = pa.schema({"measure": pa.string(), "k": pa.int32(), "score": pa.float64()})
Row = dict[str, Any]


@dataclass
class Card:
    """The rows of the three tables, and what must be said with them.

    Attributes:
        scores: The rows of `SCORES`.
        tasks: The rows of `TASKS`.
        cuts: The rows of `CUTS`, which come from training texts alone.
        basis: For each measure, a sentence on the texts and the interval.
        left_out: For each measure or method that is missing, the reason.
    """

    scores: list[Row] = field(default_factory=list)
    tasks: list[Row] = field(default_factory=list)
    cuts: list[Row] = field(default_factory=list)
    basis: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def add(self, measure: str, estimates: Mapping[Entry, Estimate]) -> None:
        """Add a measure's row for each method, whose draws are averaged."""
        by_method = {}
        for method in METHODS:
            draws = [estimate for entry, estimate in estimates.items() if entry.method == method]
            if draws:
                by_method[method] = averaged(draws)
        self.scores += rows_of(measure, by_method)

    def tables(self) -> dict[str, pa.Table]:
        """Make the three tables, and return them by name."""
        rows = {"scores": (self.scores, SCORES), "tasks": (self.tasks, TASKS), "cuts": (self.cuts, CUTS)}
        return {name: pa.Table.from_pylist(own, schema) for name, (own, schema) in rows.items()}

    def suggestion(self) -> Row | None:
        """Choose the smallest K that keeps `KEPT_SHARE` of the best K's gain over chance, in each deciding measure.

        The measures with labels decide if there are any. The others tend to rise for as long as K does.

        Returns:
            The `k`, the `measures` that decided, and whether it is the `largest_tried`. None if no cut beat chance.
        """
        measured = measures_in([row for row in self.cuts if _gain(row) > 0])
        deciding = [measure for measure in measured if measure in CHANCE] or measured[:1]
        if not deciding:
            return None
        k = max(self._enough_for(measure) for measure in deciding)
        return {"k": k, "measures": deciding, "largest_tried": k == max(row["k"] for row in self.cuts)}

    def _enough_for(self, measure: str) -> int:
        gains = {row["k"]: _gain(row) for row in self.cuts if row["measure"] == measure}
        best = max(gains.values())
        return min(k for k, gain in gains.items() if gain >= KEPT_SHARE * best)


def _gain(cut: Row) -> float:
    return cut["score"] - CHANCE.get(cut["measure"], 0)
