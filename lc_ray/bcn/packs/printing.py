"""What `lc-ray bcn pack` and `lc-ray bcn show` print."""

from typing import Any

from lc_ray import terminal
from lc_ray.commands import Summary
from lc_ray.terminal import percent


def show_card(card: Summary) -> None:
    """Print what a pack is."""
    terminal.say(
        f"{card['pack']}: {card['concepts']:,} concepts of {card['model']} (revision {card['revision'][:12]}), "
        f"layer {card['layer']}, from {card['occurrences']:,} occurrences in {card['sentences']:,} sentences."
    )
    if card["about"]:
        terminal.say(card["about"])
    makers = "; ".join(f"{count:,} {maker}" for maker, count in card["made_by"].items())
    if makers:
        terminal.say(f"{card['labelled']:,} concepts have {card['labels']:,} different labels: {makers}.")
    else:
        terminal.say("No concept has a label.")
    terminal.say(_about_words(card["withheld"]))
    rows = []
    for row in card["thresholds"]:
        shares = [percent(row[name]) for name in ("kept", "precision", "recall", "unseen_precision", "unseen_recall")]
        mark = " (default)" if row["threshold"] == card["threshold"] else ""
        rows.append([f"{row['threshold']:g}{mark}", *shares])
    terminal.show_table(["Threshold", "Held out: kept", "Precision", "Recall", "Unseen: precision", "Recall"], rows)
    terminal.say("These measure agreement with the clustering. They don't say whether a label is apt.")


def _about_words(withheld: dict[str, int] | None) -> str:
    """Say which of its run's words a pack holds."""
    if withheld is None:
        return "It holds words of its corpus whether or not the model's vocabulary has them."
    kinds = {
        "words": "word(s) of its concepts",
        "left_out_words": "frequent word(s)",
        "phrases": "phrase(s)",
        "labels": "label(s) in which a language model quoted such a word",
    }
    counts = ", ".join(f"{withheld[kind]:,} {text}" for kind, text in kinds.items() if withheld[kind])
    return f"It holds only words that are whole entries of the model's vocabulary. Withheld: {counts or 'nothing'}."


def show_made(summary: Summary) -> None:
    """Print the card of a pack that was just made, and how its kept labels matched."""
    show_card(summary)
    matched = summary["matched"]
    if matched:
        terminal.say(
            f"{matched['rows_matched']:,} of the sheet's {matched['rows']:,} labelled rows matched by their words, "
            f"and gave their labels to {matched['concepts']:,} concepts."
        )
    terminal.show_notes(summary)
    sheet = f", and the sheet {summary['sheet']}" if summary["sheet"] else ""
    terminal.say(f"Wrote {summary['pack']} ({summary['bytes']:,} bytes){sheet}.")


def show_words(summary: Summary) -> None:
    """Print each word's concept, or the pack's card if there was no text."""
    if "words" not in summary:
        show_card(summary)
        return
    rows = [_word_row(word) for word in summary["words"]]
    columns = ["Word", "Concept", "Confidence", "Its name, and the word's labels"]
    terminal.show_table(columns, rows, left=(0, 3))
    terminal.say(
        f"* At or above the threshold, {summary['threshold']:g}. The others are only the likeliest concept. A label is "
        "listed if its concepts reach the threshold together."
    )
    terminal.show_notes(summary)


def _word_row(word: dict[str, Any]) -> list[Any]:
    if word["concept"] is None:
        is_erased = word["confidence"] is None
        return [word["word"], "", "", "The model gives it no vector." if is_erased else "Unlike anything clustered."]
    confidence = f"{word['confidence']:.2f}{'*' if word['confident'] else ' '}"
    text = word["word"] if word["like_the_run"] else f"({word['word']})"
    labels = [f"{label} {share:.2f}" for label, share in zip(word["labels"], word["label_confidences"], strict=True)]
    # In a column of their own, long labels would break in a terminal of 80 characters.
    return [text, word["concept"], confidence, "\n".join([word["name"], *labels])]
