"""The files of `lc-ray score`: report.html, its figures and its tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from lc_ray.run.manifest import REPORT
from lc_ray.scoring import figures, wording
from lc_ray.scoring.card import DETECTION, LOSS, VARIANCE, Card, Row
from lc_ray.scoring.dictionaries import ACTIVE
from lc_ray.scoring.methods import DRAWS
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import parquet_bytes
from lc_ray.web.document import definitions, figure, folding, joined, note, paragraph, table, tag
from lc_ray.web.page import render_document

_MEASURES = {
    DETECTION: "For each label, one feature is chosen on the training texts, and a text is scored by that feature’s "
    "highest value among its words. The AUROC is how often a test text with the label scores above one without. "
    "Chance gives 0.5.",
    "probing": "For each label, a logistic regression is fitted to the 1, 2 or 5 features whose mean scores differ "
    "most with the label. The figure is its balanced accuracy on the test texts. Chance gives 0.5.",
    LOSS: "The layer’s vectors are replaced by what the method rebuilds of them, and the model goes on. 1 means that "
    "its loss is unchanged, and 0 that it is as bad as with vectors of zeros.",
    VARIANCE: "The share of the variance of the words’ vectors that the rebuilt vectors keep. The mean of all gives 0.",
}
_METHODS = {
    wording.CONCEPTS: f"The means of the run’s clusters. A word gets a graded score for the {ACTIVE} that it is most "
    "like, and is rebuilt as the nearest one alone.",
    wording.KMEANS: "As many clusters of the same occurrences, by k-means, and used in the same way.",
    wording.AUTOENCODER: "A sparse autoencoder’s features. It rebuilds a vector from all those that fire on it.",
    wording.DIFFERENCE_OF_MEANS: "One direction for each label, made from the labelled training texts themselves. "
    "The other methods find their features without labels.",
    wording.RANDOM_OCCURRENCES: "As many of the run’s own vectors, drawn at random and used as the concepts are. A "
    f"lead over them is what clustering adds. The score is the mean of {DRAWS} draws.",
    wording.RANDOM_DIRECTIONS: "As many random vectors, each as far from the layer’s mean as a concept is. The score "
    f"is the mean of {DRAWS} draws.",
}
_TASKS_SHOWN = 200


def files_of(summary: Mapping[str, Any], card: Card, names: Sequence[str]) -> dict[str, bytes]:
    """Make every file, and return the contents by name. `names` are the concepts' names."""
    files = figures.render(card.scores, card.cuts, summary["suggested_k"])
    for name, whole in card.tables().items():
        files[f"{name}.parquet"] = bytes(parquet_bytes(whole))
        files[f"{name}.csv"] = csv_bytes(list(map(_with_features_as_text, whole.to_pylist())), whole.column_names)
    return files | {REPORT: _page(summary, card, names, files)}


def _with_features_as_text(row: Row) -> Row:
    return row | {"features": list(map(str, row["features"]))} if "features" in row else row


def _page(summary: Mapping[str, Any], card: Card, names: Sequence[str], images: Mapping[str, bytes]) -> bytes:
    title = f"{summary['model']}, layer {summary['layer']}"
    methods = {method.capitalize(): text for method, text in _METHODS.items() if _has_method(card, method)}
    leads = "The concepts’ lead over each method, with its paired 95% interval. Blue is a win, orange a loss, and a "
    leads += "hollow dot is not clearly either. The intervals aren’t corrected for their number."
    parts = [
        tag("p", "Scorecard", class_="eyebrow"),
        tag("h1", title),
        paragraph(_introduction(summary)),
        table(*wording.overview(card.scores)),
        paragraph(wording.MARKS_MEANING),
        tag("ul", (tag("li", text) for text in wording.findings(card.scores)), class_="findings panel"),
        (note(f"Left out: {name}. {reason}") for name, reason in summary["left_out"].items()),
        figure(images, "leads", "The concepts’ leads", leads),
        _on_k(summary, images),
        (_section(name, basis, card, names) for name, basis in summary["basis"].items()),
        tag("h2", "The methods"),
        definitions(methods),
        tag("h2", "Notes") if summary["notes"] else None,
        map(note, summary["notes"]),
        paragraph("All the rows are beside this page, in ", _links("scores.csv", "tasks.csv", "cuts.csv"), "."),
    ]
    return render_document(f"{title} · scorecard", joined(parts)).encode()


def _has_method(card: Card, method: str) -> bool:
    return any(row["method"] == method for row in card.scores)


def _introduction(summary: Mapping[str, Any]) -> str:
    by = {"ward": "Ward", "kmeans": "k-means", "single": "single linkage"}[summary["clustered_by"]]
    text = f"These are the scores of {summary['k']:,} concepts, clustered by {by}, beside other methods."
    if summary["autoencoder"]:
        text += (
            f" The autoencoder is {summary['autoencoder']}, with {summary['features'][wording.AUTOENCODER]:,} features."
        )
    return f"{text} Higher is better, and each measure is defined below."


def _links(*files: str) -> list[object]:
    links = [tag("a", file, href=file) for file in files]
    return [*([link, ", "] for link in links[:-2]), links[-2], " and ", links[-1]]


def _on_k(summary: Mapping[str, Any], images: Mapping[str, bytes]) -> Iterator[Markup | None]:
    advice = wording.advice_on_k(summary)
    if advice:
        caption = "Each measure at other cuts of the tree. The dotted line is the suggested K. These figures come from "
        caption += "other texts than the test’s, so they differ from those above."
        yield tag("h2", "How many concepts")
        yield tag("p", advice, class_="prose")
        yield figure(images, "cuts", "The scores by K", caption)


def _section(name: str, basis: str, card: Card, names: Sequence[str]) -> Iterator[Markup]:
    """Show a measure's meaning, its intervals and its tasks. Probing is three measures under one name."""
    yield tag("h2", name.capitalize())
    yield paragraph(f"{_MEASURES[name]} It is measured on {basis}")
    for measure in wording.measures_in([row for row in card.scores if row["measure"].startswith(name)]):
        if measure != name:
            yield tag("h3", measure.capitalize())
        rows = [_score_cells(row) for row in card.scores if row["measure"] == measure]
        yield table(
            ["Method", "Score (95% interval)", "The concepts’ lead (paired interval)", "The concepts are"], rows
        )
        tasks = [row for row in card.tasks if row["measure"] == measure]
        if tasks:
            yield _tasks(tasks, names)


def _score_cells(row: Row) -> list[str]:
    cells = [row["method"].capitalize(), f"{row['score']:.3f} ({row['low']:.3f} to {row['high']:.3f})"]
    if row.get("lead") is None:
        return [*cells, "", ""]
    outcome = wording.verdict(row)
    lead = f"{row['lead']:+.3f} ({row['lead_low']:+.3f} to {row['lead_high']:+.3f})"
    return [*cells, lead, "not clearly apart" if outcome == wording.UNCLEAR else outcome]


def _tasks(tasks: Sequence[Row], names: Sequence[str]) -> Markup:
    """List each label with the concepts that were chosen for it, and each method's score."""
    methods = list(dict.fromkeys(row["method"] for row in tasks))
    # A task's rows are consecutive, and the concepts' comes first.
    groups = [tasks[start : start + len(methods)] for start in range(0, len(tasks), len(methods))]
    rows = []
    for own in groups[:_TASKS_SHOWN]:
        chosen = "; ".join(f"#{concept}: {names[concept]}" for concept in own[0]["features"])
        rows.append([own[0]["task"], chosen, *(f"{row['score']:.2f}" for row in own)])
    shown = f"{len(rows):,} of {len(groups):,}" if len(rows) < len(groups) else f"{len(groups):,}"
    head = ["Label", "The chosen concepts", *(method.capitalize() for method in methods)]
    return folding(f"Each label ({shown})", table(head, rows))
