"""The page of a comparison of groups. In the summary that it is made from, an example is still a list of pieces."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from markupsafe import Markup

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.differing.odds import MOST_WEIGHT
from lc_ray.corpus.units import SENTENCE
from lc_ray.web.document import definitions, folding, joined, note, paragraph, table, tag
from lc_ray.web.page import render_document

CONCEPTS_FILE = "differences.parquet"
LABELS_FILE = "label_differences.parquet"
# With more groups than this, each one's differences are folded away at first.
_MOST_UNFOLDED = 4
_BAR_WIDTH = 130

Row = Mapping[str, Any]


def render_page(summary: Mapping[str, Any], bcn: Bcn) -> bytes:
    """Make the page from the summary of `diff_bcn`."""
    groups = summary["groups"]
    names = [group["group"] for group in groups]
    title = f"{names[0]} and {names[1]}" if len(names) == 2 else f"{len(names):,} groups by {summary['by']}"
    unit = "sentence" if bcn.spec.reading.unit == SENTENCE else "word"
    model = bcn.spec.model
    model_name = model.name if model.origin == "hub" else PurePath(model.name).name
    shown = summary["concepts"] + summary["labels"]
    # All the bars have one scale. An end that is set by a side without instances may lie far beyond it.
    reach = math.ceil(max((abs(row["log_odds"]) for row in shown), default=0) + 0.5)
    parts = [
        tag("p", "What differs", class_="eyebrow"),
        tag("h1", title),
        paragraph(
            f"Of the {bcn.spec.k:,} concepts in layer {summary['layer']} of {model_name}, "
            f"{summary['differing_concepts']:,} differ by {summary['by']}. Of their labels, "
            f"{summary['differing_labels']:,} do. A concept is a cluster of {unit}s in context. "
            "A label names one concept or several."
        ),
        map(note, summary["notes"]),
        table(
            ["Group", "Documents", "Words in each", "With a concept", "Concepts commoner, rarer", "Labels likewise"],
            (_group_cells(group, number, shown) for number, group in enumerate(groups)),
        ),
        (_group_section(summary, number, unit, reach) for number in range(len(groups))),
        tag("h2", "How to read this"),
        _terms(summary, unit),
        tag("h2", "The files beside this page"),
        table(
            ["File", "Holds"],
            [
                [tag("a", CONCEPTS_FILE, href=CONCEPTS_FILE), "Every concept in every group, ranked as here."],
                [tag("a", LABELS_FILE, href=LABELS_FILE), "The same for every label, at each of its levels."],
            ],
        ),
    ]
    return render_document(f"{title} · differences", joined(parts)).encode()


def _group_cells(group: Row, number: int, shown: Sequence[Row]) -> list[str]:
    """Describe a group, with a link to its differences if any are `shown`."""
    has_section = any(row["group"] == group["group"] for row in shown)
    return [
        tag("a", group["group"], href=f"#group-{number}") if has_section else group["group"],
        f"{group['documents']:,}",
        f"{group['words'] / group['documents']:,.0f}",
        f"{group['with_concept']:.0%}",
        *(f"{group[f'commoner_{kind}']:,} and {group[f'rarer_{kind}']:,}" for kind in ("concepts", "labels")),
    ]


def _group_section(summary: Mapping[str, Any], number: int, unit: str, reach: int) -> Iterator[Markup]:
    """Show one group's first differences, if it has any."""
    name = summary["groups"][number]["group"]
    tables = []
    for kind, heading in (("labels", "Label"), ("concepts", "Concept")):
        rows = [row for row in summary[kind] if row["group"] == name]
        if rows:
            head = [heading, "Log-odds", f"In 1,000 {unit}s", "Examples"]
            cells = ([_what(row), _odds(row, reach), _shares(row), _examples(row)] for row in rows)
            tables.append(tag("div", table(head, cells), class_="differences"))
    if not tables:
        return
    if len(summary["groups"]) > _MOST_UNFOLDED:
        yield tag("div", folding(name, tables), id=f"group-{number}")
    else:
        yield tag("h2", f"Commoner in {name}" if len(summary["groups"]) == 2 else name, id=f"group-{number}")
        yield from tables


def _what(row: Row) -> Markup:
    """Name a concept or a label, with its commonest words in the group."""
    words = f"{', '.join(row['words']):.200}"
    if "label" in row:
        return tag("div", tag("b", row["label"]), tag("small", words), class_="concept")
    name = tag("b", words or row["name"], " ", tag("small", f"concept {row['concept']}"))
    return tag("div", name, tag("small", "; ".join(row["labels"])), class_="concept")


def _odds(row: Row, reach: int) -> Markup:
    """Write and draw a log-odds with its interval. The bar goes from -`reach` to `reach`, with a tick at 0."""

    def across(value: float) -> str:
        return f"{_BAR_WIDTH / 2 * (1 + min(max(value / reach, -1), 1)):.1f}"

    marks = [
        tag("line", x1=across(-reach), x2=across(reach), y1="7", y2="7", class_="axis"),
        tag("line", x1=across(0), x2=across(0), y1="0", y2="14", class_="axis"),
        tag("line", x1=across(row["low"]), x2=across(row["high"]), y1="7", y2="7"),
        tag("circle", cx=across(row["log_odds"]), cy="7", r="3"),
    ]
    return joined(
        [
            tag("b", f"{row['log_odds']:+.1f} "),
            tag("small", f"{row['low']:.1f} to {row['high']:.1f}"),
            tag("svg", marks, width=str(_BAR_WIDTH), height="14"),
            tag("small", f"q = {row['q_value']:.1g}" if row["q_value"] >= 1e-6 else "q < 0.000001"),
        ]
    )


def _shares(row: Row) -> Markup:
    own, rest = (f"{float(f'{1000 * row[name]:.2g}'):g}" for name in ("share", "rest_share"))
    shares = f"{own}, against {rest}"
    return joined(
        [tag("div", shares), tag("small", f"in {row['documents']:,} and {row['rest_documents']:,} documents")]
    )


def _examples(row: Row) -> Markup:
    def item(pieces: Sequence[tuple[str, bool]]) -> Markup:
        return tag("li", (tag("mark", text) if is_marked else text for text, is_marked in pieces), dir="auto")

    return tag("ul", map(item, row["examples"])) if row["examples"] else tag("small", "This group has none.")


def _terms(summary: Mapping[str, Any], unit: str) -> Markup:
    return definitions(
        {
            "Share": f"The part of a group’s {unit}s that are instances. A document of over {MOST_WEIGHT} {unit}s "
            f"weighs as much as one of {MOST_WEIGHT}, and its copies in the group are left out.",
            "Log-odds": "The natural logarithm of the odds of that share in the group, over its odds in all the other "
            "groups’ documents. For a small share, +0.7 is twice as common and +2.3 is ten times.",
            "Interval": "The 95% confidence interval, with the document as the unit. The lists are ranked by its end "
            "that is nearer to 0, and show only each group’s first differences.",
            "Differs": f"The q-value is {summary['fdr']:g} or less. Of the concepts that differ, at most that part is "
            "expected to do so by chance, and likewise of the labels (Benjamini and Yekutieli’s method).",
            "Examples": "These are from documents of the group that were drawn at random. The words beside them are "
            "the commonest in up to 200 such documents.",
        }
    )
