"""A classifier's recall, which follows from two figures that every classifier and pack has stored."""


def recall_of(kept: float | None, precision: float | None) -> float | None:
    """Give the share of all occurrences that are kept and right, from the share `kept` and the `precision` of those."""
    return None if kept is None else kept * (precision or 0)
