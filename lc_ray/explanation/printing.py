"""Printing explanations, ablations and steered texts in a terminal."""

from typing import Any

from lc_ray.commands import Summary
from lc_ray.explanation.wording import (
    class_shares,
    concept_title,
    doubt,
    faithfulness,
    headline,
    in_context,
    was_tested,
)
from lc_ray.terminal import percent, say, show_notes, show_table

_ROWS = 12
_TEXTS = 3


def show_explanation(summary: Summary) -> None:
    """Print the explanation of one text, or of a file."""
    if "words" in summary:
        _show_text(summary)
    else:
        _show_file(summary)
    show_notes(summary)


def _show_text(summary: Summary) -> None:
    say(headline(summary))
    rows = []
    for unit in sorted(summary["words"] + summary["phrases"], key=lambda unit: unit["position"]):
        if unit["position"] == summary["second_starts"] and "length" not in unit:
            rows.append(["(second text)", "", ""])
        no_concept = "" if unit["confidence"] is None else "(unlike anything clustered)"
        concept = no_concept if unit["concept"] is None else concept_title(unit) + doubt(unit)
        rows.append([unit["word"], f"{unit['attribution']:+.2f}", concept])
    show_table(["Word", "Attribution", f"Concept of layer {summary['layer']}"], rows, left=(0, 2))
    for concept in summary["concepts"]:
        words = [repr(unit["word"]) + doubt(unit) for unit in summary["top"] if unit["concept"] == concept["concept"]]
        source = f" ({concept['label_source']})" if concept["label"] else ""
        shares = f" Predicted: {class_shares(concept)}." if concept["class_shares"] else ""
        say(f"{', '.join(words)} → {concept_title(concept)}{source}.{shares}")
        for example in concept["examples"]:
            say(f"    {in_context(example)}")
    say(faithfulness(summary))


def _show_file(summary: Summary) -> None:
    concepts = summary["concepts"][:_ROWS]
    explained = f"{len(summary['texts']):,} texts are explained"
    if summary["wrong"]:
        say(f"{explained}, and {summary['wrong']:,} predictions are wrong.")
        say(f"The concepts of layer {summary['layer']} behind those, by their share of the attribution:")
        rows = []
        for row in filter(lambda row: row["wrong_share"], concepts):
            shares = [percent(row["wrong_share"]), percent(row["right_share"])]
            rows.append([concept_title(row), *shares, ", ".join(row["wrong_words"][:3])[:60]])
        show_table(["Concept", "If wrong", "If right", "Words in wrong ones"], rows, left=(0, 3))
    else:
        say(f"{explained}." if summary["wrong"] is None else f"{explained}, and no prediction is wrong.")
        say(f"The concepts of layer {summary['layer']} behind the predictions, by their share of the attribution:")
        rows = [[concept_title(row), percent(row["share"]), row["texts"], row["speaks_for"]] for row in concepts]
        show_table(["Concept", "Share", "Texts", "Speaks for"], rows, left=(0, 3))
    drops = summary["faithfulness"]
    if drops:
        say(
            f"Without its top words a text's probability or score falls by {drops['top']:.3f}, and without random "
            f"ones by {drops['random']:.3f}.{_verdict(drops, 'The attributions', '.3f')}"
        )
    _show_files(summary)


def _verdict(interval: dict[str, Any], subject: str, number_format: str) -> str:
    """Say whether a difference from the control is above zero, by its interval."""
    if interval["low"] is None:
        return ""
    ends = f"{interval['low']:{number_format}} to {interval['high']:{number_format}}"
    beats = "beat" if interval["low"] > 0 else "don't beat"
    return f" {subject} {beats} the control (95% interval of the difference: {ends})."


def show_ablation(summary: Summary) -> None:
    """Print the largest effects of an ablation."""
    effects = summary["effects"]
    tested = sum(map(was_tested, effects))
    beating = sum(row["beats_control"] for row in effects)
    kind = "sets of concepts" if any(row["concept"] is None for row in effects) else "concepts"
    say(
        f"Layer {summary['layer']}, {summary['sentences']:,} sentences: {beating:,} of {tested:,} {kind} beat their "
        "control (*), after correcting for the many tests."
    )
    say(f"An effect is the {summary['measured']}.")
    rows = []
    for row in effects[:_ROWS]:
        figures = ["–" if row[name] is None else f"{row[name]:.3f}" for name in ("effect", "low", "high", "control")]
        rows.append([concept_title(row), f"{row['occurrences']:,}", *figures, "*" * row["beats_control"]])
    show_table(["Concept", "Occurrences", "Effect", "Low", "High", "Control", ""], rows)
    show_notes(summary)
    _show_files(summary)


def show_steering(summary: Summary) -> None:
    """Print the effects of an experiment, or what a model wrote for one concept."""
    if "effects" in summary:
        _show_experiment(summary)
    else:
        _show_written(summary)


def _show_experiment(summary: Summary) -> None:
    effects = summary["effects"]
    beating = [row for row in effects if row["beats_control"]]
    fluent = sum(row["is_fluent"] for row in beating)
    say(
        f"{len(beating):,} of {len(effects):,} concepts beat their control (*), after correcting for the many tests. "
        f"{fluent:,} of those stay fluent: within {summary['max_perplexity']:g} times the unsteered perplexity, and "
        "hardly more repetitive."
    )
    say("An effect is the change in the topic score, which runs from 0 to 1.")
    rows = []
    for row in effects[:_ROWS]:
        figures = [f"{row['strength']:g}", f"{row['effect']:+.2f}", f"{row['control']:+.2f}"]
        cost = f"{row['perplexity_ratio']:.1f} times" if row["is_fluent"] else "not fluent"
        rows.append([concept_title(row), row["layer"], *figures, cost, "*" * row["beats_control"]])
    show_table(["Concept", "Layer", "Strength", "Effect", "Control", "Perplexity", ""], rows)
    if len(effects) > _ROWS:
        say(f"Those are the first {_ROWS}. {'The table' if summary['files'] else '--json'} has them all.")
    show_notes(summary)
    _show_files(summary)


def _show_written(summary: Summary) -> None:
    say(f"Layer {summary['layer']}, concept {concept_title(summary)}, at strength {summary['strength']:g}.")
    conditions = ("unsteered", "steered", "random")
    for condition in conditions:
        texts = summary[condition]["texts"]
        say(f"{condition.capitalize()}:")
        if summary["fills_blank"]:
            say(f"    {', '.join(texts)}")
            continue
        for text in texts[:_TEXTS]:
            say(f"    {' '.join((summary['prompt'] + text).split())}")
    rows = []
    for name in conditions:
        found = summary[name]
        rows.append([name, f"{found['topic']:.2f}", percent(found["rate"]), f"{found['perplexity']:,.1f}"])
    show_table(["", "Topic score", "The concept's words", "Perplexity"], rows)
    if summary["strength"] > 0 and summary["topic_gain"]["low"] is not None:
        say(_verdict(summary["topic_gain"], "The steered texts", ".2f").strip())
    if summary["promotes"]:
        say(f"The centroid promotes: {', '.join(summary['promotes'][:_ROWS])}")
    show_notes(summary)


def _show_files(summary: Summary) -> None:
    if summary["files"]:
        folder = summary["files"][0].rpartition("/")[0]
        say(f"In {folder}: {', '.join(path.rpartition('/')[2] for path in summary['files'])}")
