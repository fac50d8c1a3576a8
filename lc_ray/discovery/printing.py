"""Printing a run's figures in a terminal."""

from typing import Any

from lc_ray.align.chance import STAR_MEANING, beside_chance
from lc_ray.commands import Summary
from lc_ray.corpus.units import SENTENCE, WORD
from lc_ray.terminal import fits_terminal, say, show_notes, show_table

# The table has the first of these numbers of layers that fits the terminal.
_LAYERS_SHOWN = (7, 5, 4)
_CONCEPTS_SHOWN = 8
_WORDS_SHOWN = 7
# The rows that follow "any" in the table of figures: each one's title, and its key in a layer's figures.
_TOTALS = {
    "  of one word": "one_word",
    "by a union": "by_union",
    "unexplained": "unexplained",
    "concepts": "k",
    "size > 1,000": "large",
    "words < 5": "narrow",
}
_ABOUT_WORDS = ("one_word", "narrow")
_SHARING = {"shared by languages": "shared", "in one language": "single"}


def show_run(summary: Summary) -> None:
    """Print a finished run's figures, some concepts of its last layer, and its notes."""
    show_figures(summary)
    _show_concepts(summary["run"], summary["layers"][-1]["layer"])
    _show_ending(summary)


def show_figures(summary: Summary) -> None:
    """Print the table of aligned concepts, with a column for each layer or for an even spread of them."""
    counts = summary["counts"]
    unit = summary["settings"].get("unit", WORD)
    clustered = f"{counts['sentences']:,} sentences"
    if unit != SENTENCE:
        types = f"{counts['word_types']:,} {'words' if unit == WORD else 'words and phrases'}"
        clustered = f"{counts['occurrences']:,} occurrences of {types}, from {clustered}"
    say(f"{summary['settings']['model']}: {clustered}.")
    all_layers = summary["layers"]
    for most in _LAYERS_SHOWN:
        layers = _evenly_spread(all_layers, most)
        head = ["Layer", *(str(layer["layer"]) for layer in layers)]
        rows = _rows_of_figures(layers, summary["tagsets"], unit)
        if fits_terminal([head, *rows]):
            break
    others = " The report has every layer." if len(layers) < len(all_layers) else ""
    say(f"Concepts that align with a tag set, and (by chance). {STAR_MEANING}{others}")
    show_table(head, rows)
    say("Those by a union align only with several tags together, and the unexplained with none.")
    if "languages" in layers[0]:
        say("For concepts shared by languages, a star marks a count below chance.")
    if unit != SENTENCE and any(layer["one_word"] for layer in layers):
        say("A concept of one word aligns easily, and groups nothing. --min-types 2 leaves those out of the counts.")


def _evenly_spread(layers: list[dict[str, Any]], most: int) -> list[dict[str, Any]]:
    if len(layers) <= most:
        return layers
    return [layers[column * (len(layers) - 1) // (most - 1)] for column in range(most)]


def _rows_of_figures(layers: list[dict[str, Any]], tagsets: list[str], unit: str) -> list[list[str]]:
    rows = []
    for name in tagsets:
        by_layer = [layer["tagsets"][name] for layer in layers]
        rows.append([name, *(beside_chance(figures["aligned"], figures) for figures in by_layer)])
    rows.append(["any", *(beside_chance(layer["aligned"], layer) for layer in layers)])
    for title, key in _TOTALS.items():
        if key == "by_union":
            rows.append([title, *(beside_chance(layer[key], layer, "by_union_") for layer in layers)])
        elif unit != SENTENCE or key not in _ABOUT_WORDS:
            rows.append([title, *(f"{layer[key]:,}" for layer in layers)])
    if "languages" in layers[0]:
        for title, kind in _SHARING.items():
            by_layer = [layer["languages"] for layer in layers]
            rows.append([title, *(beside_chance(counts[kind], counts, f"{kind}_by_") for counts in by_layer)])
    return rows


def _show_concepts(path: str, layer: int) -> None:
    from lc_ray.run.reading import open_run

    concepts = open_run(path).summary(layer).to_pylist()
    aligned = [concept for concept in concepts if concept["tags"]]
    others = [concept for concept in concepts if not concept["tags"]]
    shown = min(_CONCEPTS_SHOWN, len(concepts))
    of_aligned = round(shown * len(aligned) / len(concepts))
    # The best few would make any layer look good. So those without a tag get their share, and aren't picked.
    by_size = sorted(others, key=lambda concept: -concept["size"])
    of_others = shown - of_aligned
    typical = [by_size[(2 * row + 1) * len(by_size) // (2 * of_others)] for row in range(of_others)]
    is_scored = any(concept["stability"] is not None for concept in concepts)
    say(f"Some concepts of layer {layer}, of which {len(aligned):,} align with a tag and {len(others):,} don't:")
    header = ["#", "Size", "Words", "Tags"]
    if is_scored:
        header.append("Stability")
    rows = []
    for concept in sorted(aligned, key=_readability)[:of_aligned] + typical:
        words = " ".join(word.replace(" ", "_") for word in concept["words"][:_WORDS_SHOWN])
        tags = " ".join(concept["tags"][-3:])
        row = [concept["concept"], concept["size"], words[:200], tags[:200]]
        if is_scored:
            row.append("" if concept["stability"] is None else f"{concept['stability']:.2f}")
        rows.append(row)
    show_table(header, rows, left=(2, 3))


def _readability(concept: dict[str, Any]) -> tuple[bool, bool, float]:
    """Rank a concept for showing, lowest first. Those with several words read best."""
    is_narrow = concept["types"] < 5
    is_catch_all = concept["types"] > 40
    return is_narrow, is_catch_all, -concept["size"] / concept["types"] ** 0.5


def _show_ending(summary: Summary) -> None:
    show_notes(summary)
    if summary["report"]:
        say(f"Report: {summary['report']}")
