"""The report's example sentences, for each cluster and each end of a component."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from lc_ray.corpus.written import excerpt
from lc_ray.point_of_view import figures
from lc_ray.point_of_view.features import CLUSTERS, COMPONENTS
from lc_ray.point_of_view.study import StudyResolved
from lc_ray.run.catalogue import STRUCTURE
from lc_ray.run.facts import StructureFacts
from lc_ray.run.stored import StoredPass
from lc_ray.web.document import folding, marked, tag

_CONTEXT = 20


def quoted_examples(stored: StoredPass[StudyResolved], instances: pa.Table) -> dict[int, Markup]:
    """Quote every layer's example instances as they were written, by their numbers."""
    numbers: set[int] = set()
    for layer in stored.layers:
        for groups in STRUCTURE.facts(stored[f"structure/{layer}"]).examples.values():
            numbers.update(*groups)
    rows = instances.select(["line", "words", "position"]).take(sorted(numbers)).to_pylist()
    # An instance doesn't record its sentence, so that is found by its line, and then by its letters.
    texts = {}
    for part in stored["sentences"].parts:
        sentences = stored.folder.get_table(part.file, ["line", "text"])
        for text in sentences.filter(pc.field("line").isin([row["line"] for row in rows]))["text"].to_pylist():
            texts[_letters(text)] = text
    quoted = {}
    for number, row in zip(sorted(numbers), rows, strict=True):
        text = texts.get(_letters("".join(row["words"])))
        quoted[number] = marked(*excerpt(text, row["words"], row["position"], context=_CONTEXT))
    return quoted


def example_panels(
    quoted: dict[int, Markup], layer: int, features: pa.Table, facts: StructureFacts, unfolded: bool
) -> Iterator[Markup]:
    """Yield a folding panel of example sentences for each of a layer's components and clusterings."""
    titles = {name: f"the ends of {name}" for name in COMPONENTS}
    titles |= {name: f"{k} clusters" for name, k in CLUSTERS.items()}
    if facts.best_k not in CLUSTERS.values():
        titles["best"] = f"{facts.best_k} clusters, the best k"
    for name, title in titles.items():
        heads = ["Lowest", "Highest"] if name in COMPONENTS else _cluster_heads(features[name].to_numpy())
        groups = []
        for head, numbers in zip(heads, facts.examples[name], strict=True):
            sentences = (tag("li", quoted[number], dir="auto") for number in numbers)
            groups.append(tag("div", tag("h4", head), tag("ul", sentences)))
        is_open = unfolded and name != "best"
        yield folding(f"Layer {layer}: {title}", tag("div", groups, class_="groups"), is_open=is_open)


def _cluster_heads(clusters: np.ndarray) -> list[Any]:
    """Name each cluster, after a dot of its colour in the figure."""
    sizes = np.bincount(clusters)
    heads = []
    for number, size in enumerate(sizes):
        colour = figures.cluster_style(number)["color"]
        dot = tag("svg", tag("circle", cx="1", cy="1", r="1", fill=colour), viewBox="0 0 2 2")
        heads.append([dot, f"Cluster {number}: {size:,} instances"])
    return heads


def _letters(text: str) -> str:
    return "".join(text.split())
