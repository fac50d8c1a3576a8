"""A comparison's report.html."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from markupsafe import Markup

from lc_ray.align.chance import STAR_MEANING
from lc_ray.comparison.differences import counts_by_layer
from lc_ray.comparison.matching import VERDICTS, Row, Side
from lc_ray.comparison.settings import CompareSettings
from lc_ray.run.excerpts import Excerpts
from lc_ray.web.document import definitions, figure, folding, joined, marked, note, paragraph, table, tag
from lc_ray.web.page import render_document

_FILES = {
    "totals.csv": "How many of a layer’s concepts are aligned at all, explained by a union, or unexplained.",
    "alignment.csv": "Aligned concepts by layer and tag set, with chance, coverage and unions.",
    "flow.csv": "How many concepts are kept, split or merged in the next layer.",
    "matching.csv": "How many concepts are shared, particular or unstable, beside the baseline.",
    "matches.csv": "Every concept with its best match, their overlap, their tags, its stability and the verdict.",
    "unions.csv": "The concepts that only several tags together explain.",
    "unexplained.csv": "The concepts that nothing explains.",
}
# Of each kind in a layer, this many concepts are shown with their words, and this many more by name and tags.
_SHOWN = 10
_NAMED = 1000
_WORDS = 12
_TAGS = 5
# This makes the cards of some concepts of a layer.
_Show = Callable[[int, list[int]], list[Markup]]


def render_page(
    sides: list[Side],
    tables: dict[str, list[Row]],
    files: dict[str, bytes],
    differences: list[str],
    notes: list[str],
    settings: CompareSettings,
) -> bytes:
    """Make the page of a comparison, from its tables and the files that were made of them."""
    title = " and ".join(side.name for side in sides)
    models = "; ".join(f"{side.name} is {side.stored.settings.model}" for side in sides)
    parts = [
        tag("p", "A comparison of latent concepts", class_="eyebrow"),
        tag("h1", title),
        paragraph(f"{models}. A concept is a cluster of word occurrences in one layer of a model."),
        map(note, notes),
        _matching(sides, tables, files, settings) if tables["matches"] else None,
        _alignment(tables, files, differences),
        _flow(files) if tables["flow"] else None,
        tag("h2", "The files beside this page"),
        table(["File", "Holds"], ([tag("a", name, href=name), text] for name, text in _FILES.items() if name in files)),
        paragraph(
            "Each figure is there too, as PNG, PDF and SVG. ",
            tag("code", "lc-ray serve RUN"),
            " shows any concept in full.",
        ),
    ]
    return render_document(f"{title} · comparison", joined(parts)).encode()


def _matching(
    sides: list[Side], tables: dict[str, list[Row]], files: dict[str, bytes], settings: CompareSettings
) -> Iterator[Markup | None]:
    yield tag("h2", "Which concepts the models share")
    yield definitions(
        {
            "Overlap": "The occurrences that two concepts have in common, as a share of those in either. A concept’s "
            "best match is the other model’s concept with the largest overlap, in the layer at the same share of "
            "that model’s depth.",
            "Shared": f"The concept overlaps its best match by {settings.overlap:g} or more.",
            "Particular": "It isn’t shared, although its own model finds it again and again: when part of the "
            f"occurrences is clustered anew, it comes back with a mean overlap of {settings.stable:g} or more.",
            "Unstable": "It is neither. Even its own model doesn’t find it reliably, so its absence says little.",
            "Baseline": "The same counts for a model against itself, clustered again on 80% of its occurrences. "
            "Particular concepts there are false alarms.",
            "Tags": "Under a concept are the tags that nearly all its occurrences carry, each after its tag set. "
            "A plus joins tags that do so only together. A concept with neither is unexplained.",
        }
    )
    rows = []
    for row in tables["matching"]:
        counts = [[f"{row[name]:,} ", tag("small", f"({row[name + '_against_itself']:,})")] for name in VERDICTS]
        rows.append([f"{row['run']}, layer {row['layer']}", f"{row['other_run']}, layer {row['other_layer']}", *counts])
    yield table(["The concepts of", "Against", *(name.capitalize() for name in VERDICTS)], rows)
    yield paragraph("In brackets is each count’s baseline.")
    caption = "The same counts by layer, on one scale. The dotted line is the baseline."
    yield figure(files, "matching", "Shared and particular concepts by layer", caption)
    yield from _matched_concepts(sides, tables["matches"])


def _alignment(
    tables: dict[str, list[Row]], files: dict[str, bytes], differences: list[str]
) -> Iterator[Markup | None]:
    counts = counts_by_layer(tables["totals"], tables["alignment"])
    yield tag("h2", "What the concepts align with")
    yield paragraph(
        "A concept aligns with a tag set, such as the parts of speech, when nearly all its occurrences carry one of "
        "that set’s tags. The table counts such concepts in each layer. In brackets is the count by chance, when whole "
        f"words or sentences swap their tags. {STAR_MEANING}",
        " These are the largest differences between layers at the same depth:" if differences else None,
    )
    if differences:
        yield tag("ul", (tag("li", text) for text in differences), class_="panel findings")
    rows = ([*key, *(own.get(layer) for layer in counts.layers)] for key, own in counts.rows.items())
    yield table(["Tag set", "Run", *(f"Layer {layer}" for layer in counts.layers)], rows)
    if counts.never_aligned:
        yield paragraph(f"No concept in any layer aligns with {', '.join(counts.never_aligned)}.")
    caption = (
        "The same counts, on one scale for every tag set. The scale is of square roots, so that small counts show. "
        "The shading holds 95% of what chance gives, and a hollow marker is not beyond chance."
    )
    yield figure(files, "alignment", "Aligned concepts by layer and tag set", caption)


def _flow(files: dict[str, bytes]) -> Iterator[Markup | None]:
    caption = (
        "A concept is split if no concept of the next layer takes more than half of its occurrences. Otherwise it is "
        "kept if they are most of that concept, and merged if they aren’t."
    )
    yield tag("h2", "What becomes of them in the next layer")
    yield figure(files, "flow", "Kept, split and merged concepts by layer", caption)


class _Cards:
    """Makes the cards of one run's concepts."""

    def __init__(self, side: Side) -> None:
        self._run = side.run
        self._excerpts = Excerpts(side.stored, keep=False)

    def of(self, layer: int, concepts: list[int]) -> list[Markup]:
        """Show each of some concepts by its name, its commonest words, its first occurrence and its tags."""
        rows = self._run.summary(layer).take(np.array(concepts, np.int64)).to_pylist()
        _, first_occurrences = np.unique(self._run.concepts(layer), return_index=True)
        cards = []
        for row, quote in zip(rows, self._excerpts.quote(first_occurrences[concepts]), strict=True):
            others = f" +{row['types'] - _WORDS:,} more" if row["types"] > _WORDS else None
            words = [[tag("bdi", word), " "] for word in row["words"][:_WORDS]]
            sentence = tag("small", marked(*quote.written), dir="auto")
            cards.append(tag("div", _heading(row), words, others, sentence, _tags(row), class_="concept"))
        return cards

    def brief(self, layer: int, concepts: list[int]) -> list[Markup]:
        """Show each of some concepts by its name and its tags."""
        columns = self._run.summary(layer).select(["concept", "name", "size", "tags", "unions"])
        rows = columns.take(np.array(concepts, np.int64)).to_pylist()
        return [tag("div", _heading(row), _tags(row), class_="concept") for row in rows]


def _heading(concept: Row) -> Markup:
    about = tag("small", f" #{concept['concept']} · {concept['size']:,} occurrences")
    return tag("b", tag("bdi", concept["name"]), about)


def _tags(concept: Row) -> Markup:
    """Show the tags that a concept aligns with, or else its unions of tags, or else that it is unexplained."""
    names = concept["tags"] or concept["unions"]
    if not names:
        return tag("p", tag("span", "unexplained", class_="none"), class_="tags")
    others = tag("span", f"+{len(names) - _TAGS} more", title=", ".join(names[_TAGS:])) if names[_TAGS:] else None
    return tag("p", ([tag("bdi", name), " "] for name in names[:_TAGS]), others, class_="tags")


def _matched_concepts(sides: list[Side], matches: list[Row]) -> Iterator[Markup]:
    """Yield a folding panel for each pair of runs and of their layers. The last layer's is open."""
    cards = {side.name: _Cards(side) for side in sides}
    by_pair: dict[tuple[str, str], dict[tuple[int, int], list[Row]]] = {}
    for row in sorted(matches, key=lambda row: -row["size"]):
        by_layers = by_pair.setdefault((row["run"], row["other_run"]), {})
        by_layers.setdefault((row["layer"], row["other_layer"]), []).append(row)

    for a, b in combinations(cards, 2):
        paired = sorted(by_pair.get((a, b), {}))
        if paired:
            yield tag("h3", f"{a} and {b}")
        for layer, other_layer in paired:
            ours = by_pair[a, b][layer, other_layer]
            theirs = by_pair[b, a][other_layer, layer]
            kinds = {
                "Shared": _with(ours, "shared"),
                f"Particular to {a}": _with(ours, "particular"),
                f"Particular to {b}": _with(theirs, "particular"),
            }
            where = f"Layer {layer}" if layer == other_layer else f"Layer {layer} of {a} and layer {other_layer} of {b}"
            counts = ", ".join(f"{len(rows):,} {kind[0].lower()}{kind[1:]}" for kind, rows in kinds.items())
            lists = [_listed(kind, rows, cards) for kind, rows in kinds.items()]
            yield folding(f"{where}: {counts}", lists, is_open=(layer, other_layer) == paired[-1])


def _with(rows: list[Row], verdict: str) -> list[Row]:
    return [row for row in rows if row["verdict"] == verdict]


def _listed(kind: str, rows: list[Row], cards: dict[str, _Cards]) -> Iterator[Markup]:
    """Yield the concepts of one kind beside their best matches: the largest in full, and the others briefly."""
    yield tag("h4", kind)
    if not rows:
        yield paragraph("None.")
        return
    own = cards[rows[0]["run"]]
    other = cards[rows[0]["other_run"]]
    yield _beside_matches(rows[:_SHOWN], own.of, other.of)
    smaller = rows[_SHOWN:]
    if smaller:
        rest = paragraph(f"{len(smaller) - _NAMED:,} more are in matches.csv.") if len(smaller) > _NAMED else None
        listed = _beside_matches(smaller[:_NAMED], own.brief, other.brief)
        yield folding(f"{len(smaller):,} smaller, with their matches", listed, rest)


def _beside_matches(rows: list[Row], show_own: _Show, show_match: _Show) -> Markup:
    """Make a table of one layer's concepts, their best matches and the overlaps."""
    first = rows[0]
    own = show_own(first["layer"], [row["concept"] for row in rows])
    best = show_match(first["other_layer"], [row["match"] for row in rows])
    overlaps = [f"{row['overlap']:.2f}" for row in rows]
    head = [f"In {first['run']}", f"Its best match in {first['other_run']}", "Overlap"]
    return tag("div", table(head, zip(own, best, overlaps, strict=True)), class_="matches")
