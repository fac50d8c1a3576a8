"""Setting a count beside what shuffles give: their mean, their range, and a p-value."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

# The command line prints with this module, and starts without NumPy.
if TYPE_CHECKING:
    import numpy as np

# A count is marked as beyond chance if its p-value is at most this.
SIGNIFICANT = 0.05
_MANY_OCCURRENCES = 250_000
_FIGURES = ("chance", "chance_low", "chance_high", "p_value")


def shuffle_count(occurrences: int) -> int:
    """Choose how many shuffles to make. A large run gets fewer, since each takes long and its counts vary little."""
    return 99 if occurrences <= _MANY_OCCURRENCES else 39


def hardest(counts: Mapping[str, "np.ndarray"]) -> str:
    """Name the kind of unit whose shuffles count the most. A finding must beat that one. A tie goes to the first."""
    return max(counts, key=lambda unit: counts[unit].sum())


def against_chance(count: int, shuffled: "np.ndarray | None", prefix: str = "", fewer: bool = False) -> dict[str, Any]:
    """Describe what chance gives for a count.

    Args:
        count: The true count.
        shuffled: The count in each shuffle. None stands for unknown, and makes every figure None.
        prefix: Goes before each figure's name.
        fewer: Whether the finding is a count below chance, and not above it.

    Returns:
        The shuffles' mean as `chance`, the range that holds 95% of them as `chance_low` and `chance_high`, and
        `p_value`, which is the share of the shuffles and the truth together that are as extreme as the truth.
    """
    import numpy as np

    if shuffled is None:
        return {prefix + name: None for name in _FIGURES}
    as_extreme = shuffled <= count if fewer else shuffled >= count
    values = (
        float(shuffled.mean()),
        int(np.quantile(shuffled, 0.025, method="lower")),
        int(np.quantile(shuffled, 0.975, method="higher")),
        (1 + int(as_extreme.sum())) / (1 + len(shuffled)),
    )
    return {prefix + name: value for name, value in zip(_FIGURES, values, strict=True)}


STAR_MEANING = f"A star marks a count beyond chance (p ≤ {SIGNIFICANT:g})."


def beside_chance(count: int, figures: Mapping[str, Any], prefix: str = "") -> str:
    """Spell a count for a table, as "30* (2)": a star if it is beyond chance, and chance in brackets, or "?"."""
    chance = figures[prefix + "chance"]
    if chance is None:
        return f"{count:,} (?)"
    star = "*" if figures[prefix + "p_value"] <= SIGNIFICANT else ""
    return f"{count:,}{star} ({chance:,.0f})"
