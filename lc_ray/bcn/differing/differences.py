"""The tables of a comparison: every concept and every label in every group, against all the other groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lc_ray.bcn.differing.counting import Totals
from lc_ray.bcn.differing.odds import compare_sides, q_values


@dataclass(frozen=True)
class Differences:
    """The findings, each as (groups, targets). `share` and `rest_share` are the two sides' shares."""

    log_odds: np.ndarray
    low: np.ndarray
    high: np.ndarray
    q_value: np.ndarray
    differs: np.ndarray
    share: np.ndarray
    rest_share: np.ndarray

    @classmethod
    def of(cls, totals: Totals, kinds: Sequence[slice], fdr: float) -> "Differences":
        """Test each group against the rest. False discoveries are controlled within each of the `kinds` of target."""
        rows = [(*compare_sides(own, rest), own.share, rest.share) for own, rest in totals.each_against_the_rest()]
        log_odds, low, high, p_value, share, rest_share = map(np.array, zip(*rows, strict=True))
        is_tested = np.tile(totals.holding.any(0), (len(rows), 1))
        # With two groups, the second's tests are the first's again.
        different = slice(1 if len(rows) == 2 else None)
        q_value = np.ones_like(p_value)
        for kind in kinds:
            q_value[:, kind] = q_values(p_value[different, kind], is_tested[different, kind])
        return cls(log_odds, low, high, q_value, q_value <= fdr, share, rest_share)

    def ranked(self, kind: slice) -> tuple[np.ndarray, np.ndarray]:
        """List the groups and the targets of one kind: those that differ first, and then by `low` from the highest."""
        order = np.lexsort((-self.low[:, kind].ravel(), ~self.differs[:, kind].ravel()))
        groups, targets = np.divmod(order, max(kind.stop - kind.start, 1))
        return groups, targets + kind.start

    def table(self, kind: slice, column: str, names: pa.Array, group_names: Sequence[str]) -> pa.Table:
        """Make the ranked table of one kind of target, whose `names` go in the first `column`."""
        groups, targets = self.ranked(kind)
        columns = {column: names.take(targets - kind.start), "group": pa.array(group_names).take(groups)}
        found = ("log_odds", "low", "high", "q_value", "differs")
        return pa.table(columns | {name: getattr(self, name)[groups, targets] for name in found})
