"""The phrases that the terminal and a notebook share. Each is plain text, made from JSON values."""

import math
from collections.abc import Mapping
from typing import Any

_SHOWN_CLASSES = 3
_LONGEST_SENTENCE = 200
_VERDICTS = {
    "passed": "The explanation passes its own check.",
    "failed": "The explanation fails its own check, so don't rely on it.",
    "unclear": "The explanation's own check can't confirm it, since the prediction hardly moves.",
}


def headline(explanation: Mapping[str, Any]) -> str:
    """State a text's prediction, and what is explained if that is another class."""
    position = explanation["position"]
    where = "" if position is None else f" for {explanation['words'][position]['word']!r} (word {position})"
    is_score = len(explanation["probabilities"]) == 1
    how_sure = f"{explanation['probability']:.3f}" if is_score else f"{explanation['probability']:.1%}"
    other = "" if explanation["explained"] == explanation["prediction"] else f" Explaining {explanation['explained']}."
    # A language model may predict a line break.
    prediction = explanation["prediction"].strip() or repr(explanation["prediction"])
    if not explanation["prediction"] or "|||" in prediction:
        chosen = [f"{name} ({share:.1%})" for name, share in explanation["probabilities"].items() if share > 0.5]
        return f"Prediction{where}: {', '.join(chosen) or 'no class'}.{other}"
    return f"Prediction{where}: {prediction} ({how_sure}).{other}"


def concept_title(concept: Mapping[str, Any]) -> str:
    """Call a concept by its number and its name, with its label if it has one. A set of concepts has only a name."""
    if concept["concept"] is None:
        return concept["name"][:60]
    label = f" [{concept['label']}]" if concept["label"] else ""
    return f"{concept['concept']}: {concept['name'][:60]}{label}"


def doubt(unit: Mapping[str, Any]) -> str:
    """Mark a word's concept if the classifier is not sure of it."""
    return f" (only {math.floor(100 * unit['confidence'])}% sure)" if unit["is_doubtful"] else ""


def faithfulness(explanation: Mapping[str, Any]) -> str:
    """Say whether an explanation passes its own check, with the figures."""
    falls = explanation["faithfulness"]
    if not falls:
        return "The text is too short for the explanation to be checked."
    output = "score" if len(explanation["probabilities"]) == 1 else "probability"
    words = "word" if falls["removed"] == 1 else f"{falls['removed']:,} words"
    return (
        f"{_VERDICTS[falls['verdict']]} Without the top {words} the {output} {_movement(falls['top'])}, and without "
        f"as many random ones it {_movement(falls['random'])}."
    )


def _movement(fall: float) -> str:
    if not round(fall, 3):
        return "stays as it is"
    return f"{'falls' if fall > 0 else 'rises'} by {abs(fall):.3f}"


def class_shares(concept: dict[str, Any]) -> str:
    """List the classes that a concept most often goes with."""
    shares = list(concept["class_shares"].items())[:_SHOWN_CLASSES]
    return ", ".join(f"{name} {share:.0%}" for name, share in shares)


def in_context(example: dict[str, str]) -> str:
    """Show an occurrence in brackets among its neighbours. A whole sentence needs no brackets."""
    if not example["before"] and not example["after"]:
        return example["marked"][:_LONGEST_SENTENCE]
    return f"{example['before']}[{example['marked']}]{example['after']}"


def was_tested(row: dict[str, Any]) -> bool:
    """Tell whether an ablated concept had more than one observation, and so has an interval and a test."""
    return row["high"] is not None and math.isfinite(row["high"])
