"""What the commands print for people. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from lc_ray.progress import printable

Summary = dict[str, Any]
_LAYERS_SHOWN, _CONCEPTS_SHOWN, _WORDS_SHOWN = 7, 8, 7


def say(text: str = "") -> None:
    _console().print(printable(text), soft_wrap=True)


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def show_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], left: Sequence[int] = (0,)) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for i, header in enumerate(headers):
        table.add_column(header, justify="left" if i in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    _console().print(table)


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


def show_bench(summary: Summary) -> None:
    columns = {
        "seconds": ("Seconds", "{:,.2f}", 1),
        "median_seconds": ("Median", "{:,.3f}", 1),
        "first_seconds": ("First call", "{:,.2f}", 1),
        "rate": ("A second", "{:,.1f}", 1),
        "cpu_seconds": ("CPU seconds", "{:,.2f}", 1),
        "rate_a_core": ("A second a core", "{:,.0f}", 1),
        "cores_for_h100": ("Cores for an H100", "{:,.0f}", 1),
        "peak_bytes": ("RAM GiB", "{:.2f}", 2**30),
        "peak_gpu_bytes": ("GPU GiB", "{:.2f}", 2**30),
        "error": ("Error", "{:.5g}", 1),
        "agreement": ("ARI", "{:.3f}", 1),
        "aligned": ("Aligned", "{:,.0f}", 1),
        "accuracy": ("Accuracy", "{:.2%}", 1),
        "instances": ("Instances", "{:,.0f}", 1),
        "difference": ("Difference", "{:.0e}", 1),
    }
    done = [row for row in summary["rows"] if row["status"] == "ok"]
    columns = {key: column for key, column in columns.items() if any(row.get(key) is not None for row in done)}
    rows = [
        [row["contender"], f"{row['size']:,}"]
        + ["" if row.get(key) is None else form.format(row[key] / unit) for key, (_, form, unit) in columns.items()]
        for row in done
    ]
    say(f"Data: {summary['data']}")
    show_table(["", summary["unit"].capitalize(), *(column[0] for column in columns.values())], rows)
    for row in summary["rows"]:
        if row not in done:
            say(f"{row['contender']}, {row['size']:,}: {row['status']}")
    say(f"Saved: {', '.join(summary['files'])}")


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
    from lc_ray.results.run import open_run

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


def show_notes(summary: Summary) -> None:
    for note in summary["notes"]:
        say(f"Note: {note}")


def _show_ending(summary: Summary) -> None:
    show_notes(summary)
    if summary["report"]:
        say(f"Report: {summary['report']}")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)
