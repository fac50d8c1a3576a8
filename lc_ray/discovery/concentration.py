"""The notes for layers whose variance lies mostly in a few dimensions, or in the sentences' first words."""


def concentration_note(
    in_dimensions: dict[int, float],
    dimensions: int,
    in_first_words: dict[int, float],
    normalize: str,
    is_decoder: bool = False,
) -> str | None:
    """Write one note with one piece of advice, since a run has one --normalize. Return None if all is well.

    Args:
        in_dimensions: The share of the variance that the largest `dimensions` hold, for each layer to warn of.
        dimensions: How many dimensions those shares are of.
        in_first_words: The share that sentences' first words hold, for each layer to warn of.
        normalize: The run's --normalize.
        is_decoder: Whether the model is a decoder, whose first words are best left out.
    """
    findings = []
    if in_dimensions:
        findings.append(f"in {dimensions} dimension(s) at layer {_listed(in_dimensions)}")
    if in_first_words:
        findings.append(f"in sentences' first words at layer {_listed(in_first_words)}")
    if not findings:
        return None
    advice = "Try --drop-first-word." if is_decoder and in_first_words else _advice(bool(in_dimensions), normalize)
    return f"Most of the variance lies {', and '.join(findings)}, which will shape the concepts. {advice}"


def _advice(has_large_dimensions: bool, normalize: str) -> str:
    """Name the one --normalize to try next. `standardize` evens out dimensions, and `l2` evens out long vectors."""
    remedy = "standardize" if has_large_dimensions else "l2"
    if normalize in ("none", "auto"):
        return f"Try --normalize {remedy}."
    if normalize == remedy:
        return f"--normalize {remedy} has not evened it out."
    # Advice that always named the other choice would send the user back and forth between the two.
    return (
        f"--normalize {normalize} has not evened it out. A run takes one --normalize, so try {remedy} in its place, "
        "and keep the one whose concepts align better."
    )


def _listed(shares: dict[int, float]) -> str:
    return ", ".join(f"{layer} ({share:.0%})" for layer, share in shares.items())
