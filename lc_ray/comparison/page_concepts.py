"""The part of a comparison's page that names and shows the shared and particular concepts."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from markupsafe import Markup

from lc_ray.comparison.matching import Row, Side
from lc_ray.run.excerpts import Excerpts
from lc_ray.web.document import folding, marked, paragraph, table, tag

# Of each kind in a layer, this many concepts are shown with their words, and this many more by name.
_SHOWN = 10
_NAMED = 300
_WORDS = 12


class _Cards:
    """Makes the cards of one run's concepts."""

    def __init__(self, side: Side) -> None:
        self._run = side.run
        self._excerpts = Excerpts(side.stored, keep=False)

    def of(self, layer: int, concepts: list[int]) -> list[Markup]:
        """Show each of some concepts by its name, its commonest words, and its first occurrence."""
        rows = self._run.summary(layer).take(np.array(concepts, np.int64)).to_pylist()
        _, first_occurrences = np.unique(self._run.concepts(layer), return_index=True)
        cards = []
        for row, quote in zip(rows, self._excerpts.quote(first_occurrences[concepts]), strict=True):
            about = tag("small", f" #{row['concept']} · {row['size']:,} occurrences")
            others = f" +{row['types'] - _WORDS:,} more" if row["types"] > _WORDS else None
            words = [[tag("bdi", word), " "] for word in row["words"][:_WORDS]]
            sentence = tag("small", marked(*quote.written), dir="auto")
            cards.append(
                tag("div", tag("b", tag("bdi", row["name"]), about), words, others, sentence, class_="concept")
            )
        return cards


def matched_concepts(sides: list[Side], matches: list[Row]) -> Iterator[Markup]:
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
    """Yield the largest concepts of one kind beside their best matches, and then the others' names."""
    yield tag("h4", kind)
    if not rows:
        yield paragraph("None.")
        return
    shown = rows[:_SHOWN]
    first = shown[0]
    own = cards[first["run"]].of(first["layer"], [row["concept"] for row in shown])
    best = cards[first["other_run"]].of(first["other_layer"], [row["match"] for row in shown])
    overlaps = [f"{row['overlap']:.2f}" for row in shown]
    head = [f"In {first['run']}", f"Its best match in {first['other_run']}", "Overlap"]
    yield table(head, zip(own, best, overlaps, strict=True))
    others = rows[_SHOWN:]
    if others:
        names = [[tag("bdi", row["name"]), tag("small", f" #{row['concept']}"), " · "] for row in others[:_NAMED]]
        rest = f"and {len(others) - _NAMED:,} more in matches.csv" if len(others) > _NAMED else None
        yield folding(f"{len(others):,} smaller ones", tag("p", names, rest))
