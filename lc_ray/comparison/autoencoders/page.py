"""The report.html of `lc-ray sae`."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from lc_ray.web.document import definitions, folding, joined, note, paragraph, table, tag
from lc_ray.web.page import render_document

_ROWS_SHOWN = 100
_SCORES = ("precision", "recall", "f1")


def render_page(model: str, summary: dict[str, Any], concepts: pa.Table, features: pa.Table) -> bytes:
    """Make the page from the summary and the two tables of `FeatureMatches`."""
    title = f"{model}, layer {summary['layer']}"
    meanings = {
        "Concept": "A cluster of word occurrences. Each occurrence is in exactly one.",
        "Feature": "A direction that the sparse autoencoder has learned. Several fire on each occurrence. It is shown "
        "by the words on which it fires most strongly.",
        "Precision": "The share of a feature’s firings that lie in the concept.",
        "Recall": "The share of the concept’s occurrences on which the feature fires.",
        "Match": f"A concept and a feature whose F1, the harmonic mean of those two, is at least {summary['match']:g}.",
        "By chance": "The mean number of matches when whole words or sentences swap the features that fire on them, "
        "and the range that holds 95% of those shuffles. A concept and a feature that each hold one word match easily.",
        "p": "The share of the shuffles that match as many, with the truth counted as one of them.",
    }
    parts = [
        tag("p", "Concepts beside a sparse autoencoder", class_="eyebrow"),
        tag("h1", title),
        paragraph(f"The autoencoder is {summary['autoencoder']}. {quality(summary)}"),
        map(note, summary["notes"]),
        table(SIDES_HEAD, sides_rows(summary)),
        definitions(meanings),
        _lists(summary["match"], concepts, features),
        paragraph(
            "All the rows are beside this page, in ",
            tag("a", "concepts.csv", href="concepts.csv"),
            " and ",
            tag("a", "features.csv", href="features.csv"),
            ".",
        ),
    ]
    return render_document(f"{title} · sparse autoencoder", joined(parts)).encode()


SIDES_HEAD = ["", "In all", "Matched", "By chance", "p", "The other side lacks"]


def sides_rows(summary: Mapping[str, Any]) -> list[list[str]]:
    """Make a row under `SIDES_HEAD` for the concepts, and one for the features."""
    rows = []
    for side in ("concepts", "features"):
        counts = summary[side]
        lacking = "–" if counts["share_unmatched"] is None else f"{counts['share_unmatched']:.0%}"
        chance = f"{counts['by_chance']:,.0f} ({counts['chance_low']:,} to {counts['chance_high']:,})"
        totals = [f"{counts[name]:,}" for name in ("total", "matched")]
        rows.append([side.capitalize(), *totals, chance, f"{counts['p_value']:.2g}", lacking])
    return rows


def quality(summary: Mapping[str, Any]) -> str:
    """Say how sparse the autoencoder is on the run's vectors, and how well it reconstructs them."""
    firing = summary["features_a_vector"]
    text = f"Of its {summary['all_features']:,} features, {firing:,.1f} fire on an average occurrence"
    explained = summary["variance_explained"]
    return f"{text}." if explained is None else f"{text}, and they explain {explained:.0%} of the variance."


def _lists(match: float, concepts: pa.Table, features: pa.Table) -> Iterator[Markup]:
    best = concepts.filter(pc.field("rank").is_null() | (pc.field("rank") == 1))
    is_match = pc.field("f1").is_valid() & (pc.field("f1") >= match)
    matched = best.filter(is_match).sort_by([("f1", "descending")])
    yield _list("Concepts that a feature matches, the best first", matched, is_open=True)
    yield _list(
        "Concepts that no feature matches, the largest first", best.filter(~is_match).sort_by([("size", "descending")])
    )
    yield _list(
        "Features that no concept matches, the commonest first",
        features.filter(~is_match).sort_by([("firings", "descending")]),
    )


def _list(title: str, pairs: pa.Table, is_open: bool = False) -> Markup:
    """Show the first rows of a table whose rows each pair a concept with a feature."""
    rows = []
    for pair in pairs.slice(0, _ROWS_SHOWN).to_pylist():
        feature = "None fires" if pair["feature"] is None else f"f{pair['feature']}: {pair['words']}"
        scores = ["" if pair[name] is None else f"{pair[name]:.2f}" for name in _SCORES]
        rows.append([f"#{pair['concept']}: {pair['name']}", feature, *scores])
    shown = f"{len(rows):,} of {len(pairs):,}" if len(rows) < len(pairs) else f"{len(pairs):,}"
    return folding(
        f"{title} ({shown})", table(["Concept", "Feature", "Precision", "Recall", "F1"], rows), is_open=is_open
    )
