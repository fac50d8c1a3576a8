"""A classifier's recall, which follows from two figures that every classifier and pack has stored."""

from typing import Any


def recall_of(kept: float | None, precision: float | None) -> float | None:
    """Give the share of all occurrences that are kept and right, from the share `kept` and the `precision` of those."""
    return None if kept is None else kept * (precision or 0)


def with_recall(figures: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Add `recall` to figures that have `kept` and `precision`. All three names start with `prefix`."""
    return figures | {f"{prefix}recall": recall_of(figures[f"{prefix}kept"], figures[f"{prefix}precision"])}
