"""The notes for layers whose variance lies mostly in a few dimensions, or in the sentences' first words."""

from lc_ray.corpus.units import SENTENCE
from lc_ray.discovery.context import RunContext
from lc_ray.encode.spec import ModelSpec
from lc_ray.run.settings import PRESETS

_TRY_PRESET = "Try --preset decoder, which includes --normalize standardize and --drop-first-word."


def lacks_decoder_preset(context: RunContext, model: ModelSpec | None) -> bool:
    """Tell whether a run studies a decoder's words without --preset decoder, or the settings that it stands for."""
    settings = context.settings
    has_its_settings = all(getattr(settings, name) == value for name, value in PRESETS["decoder"].items())
    is_for_words = bool(model and model.is_decoder) and settings.unit != SENTENCE
    return is_for_words and settings.preset != "decoder" and not has_its_settings


def suggest_preset(context: RunContext, model: ModelSpec) -> None:
    """Name --preset decoder to a user who lacks it, before any work is done."""
    if lacks_decoder_preset(context, model):
        context.note(
            f"{model.name} is a decoder. A few huge dimensions and each sentence's first word usually swamp the "
            "distances of such a model. --preset decoder deals with both."
        )


def concentration_note(
    in_dimensions: dict[int, float],
    dimensions: int,
    in_first_words: dict[int, float],
    normalize: str,
    lacks_preset: bool = False,
) -> str | None:
    """Write one note with one piece of advice, since a run has one --normalize. Return None if all is well.

    Args:
        in_dimensions: The share of the variance that the largest `dimensions` hold, for each layer to warn of.
        dimensions: How many dimensions those shares are of.
        in_first_words: The share that sentences' first words hold, for each layer to warn of.
        normalize: The run's --normalize.
        lacks_preset: Whether the model is a decoder, and the run is without the preset for those.
    """
    findings = []
    if in_dimensions:
        findings.append(f"in {dimensions} dimension(s) at layer {_listed(in_dimensions)}")
    if in_first_words:
        findings.append(f"in sentences' first words at layer {_listed(in_first_words)}")
    if not findings:
        return None
    advice = _TRY_PRESET if lacks_preset else _advice(bool(in_dimensions), normalize)
    return f"Most of the variance lies {', and '.join(findings)}, which will shape the concepts. {advice}"


def _advice(has_large_dimensions: bool, normalize: str) -> str:
    """Name the one --normalize to try next. `standardize` evens out dimensions, and `l2` evens out long vectors."""
    remedy = "standardize" if has_large_dimensions else "l2"
    if normalize == "none":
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
