"""Printing a run's figures and its status in a terminal."""

from lc_ray.commands import Summary
from lc_ray.terminal import say, show_notes, show_table

_LAYERS_SHOWN, _CONCEPTS_SHOWN, _WORDS_SHOWN = 7, 8, 7


def show_run(summary: Summary) -> None:
    _show_figures(summary)
    _show_concepts(summary["run"], summary["layers"][-1]["layer"])
    _show_ending(summary)


def show_status(summary: Summary) -> None:
    resume = f" `lc-ray run -o {summary['run']}` resumes it." if summary["state"] == "unfinished" else ""
    say(f"{summary['run']} is {summary['state']}.{resume}")
    stages = summary["stages"].items()
    rows = [
        (
            name,
            f"{int(s['done'] * 100)}%",
            "" if s["seconds"] is None else f"{s['seconds']:.1f}",
            "{per_second:,.1f} {unit}".format(**s["rate"]) if s["rate"] else "",
        )
        for name, s in stages
    ]
    show_table(["Stage", "Done", "Seconds", "A second"], rows, left=(0, 3))
    if summary["state"] == "complete":
        _show_figures(summary)
    _show_ending(summary)


def _show_figures(summary: Summary) -> None:
    counts, layers = summary["counts"], summary["layers"]
    say(
        f"{summary['settings']['model']}: {counts['occurrences']:,} occurrences of {counts['word_types']:,} words, "
        f"from {counts['sentences']:,} sentences."
    )
    which = ""
    if len(layers) > _LAYERS_SHOWN:
        layers = [layers[i * (len(layers) - 1) // (_LAYERS_SHOWN - 1)] for i in range(_LAYERS_SHOWN)]
        which = " The report has every layer."
    say(f"Concepts that align with a tag set, and (by chance).{which}")
    rows = [
        [name, *(f"{(t := n['tagsets'][name])['aligned']:,} ({t['chance']:.0f})" for n in layers)]
        for name in summary["tagsets"]
    ]
    totals = {
        "any": "aligned",
        "by a union": "by_union",
        "unexplained": "unexplained",
        "concepts": "k",
        "size > 1,000": "large",
        "words < 5": "narrow",
    }
    rows += [[label, *(f"{n[key]:,}" for n in layers)] for label, key in totals.items()]
    show_table(["Layer", *(str(n["layer"]) for n in layers)], rows)


def _show_concepts(path: str, layer: int) -> None:
    from lc_ray.run.reading import open_run

    concepts = open_run(path).summary(layer).to_pylist()
    # Explained concepts with several words read best; the very largest tend to be catch-alls.
    concepts.sort(key=lambda c: (c["types"] < 5, not c["tags"], c["types"] > 40, -c["size"] / c["types"] ** 0.5))
    scored = any(c["stability"] is not None for c in concepts)
    say(f"Some concepts of layer {layer}:")
    rows = [
        [c["concept"], c["size"], " ".join(c["words"][:_WORDS_SHOWN])[:200], " ".join(c["tags"][-3:])[:200]]
        + ([] if not scored else ["" if c["stability"] is None else f"{c['stability']:.2f}"])
        for c in concepts[:_CONCEPTS_SHOWN]
    ]
    show_table(["#", "Size", "Words", "Tags", *["Stability"] * scored], rows, left=(2, 3))


def _show_ending(summary: Summary) -> None:
    show_notes(summary)
    if summary["report"]:
        say(f"Report: {summary['report']}")
