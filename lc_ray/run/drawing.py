"""The figures that a `Run` draws: a layer's map, and a concept's words."""

import io
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from lc_ray.plots import COLOURS
from lc_ray.run.concepts import Concept

_LONGEST_NAME = 28
_NO_TAG_COLOUR = "0.75"
# A name on the map needs about this much room, as a share of the map's side.
_NAME_WIDTH = 0.2
_NAME_HEIGHT = 0.035


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def draw_map(places: np.ndarray, summary: pa.Table, groups: Sequence[str | None], names: int, title: str) -> Figure:
    """Draw a dot for each concept at its place, coloured by its group, and name some of the largest."""
    figure = NotebookFigure(figsize=(9, 7), layout="constrained")
    axes = figure.subplots()
    sizes = summary["size"].to_numpy()
    areas = 8 + 220 * sizes / sizes.max()
    commonest = [group for group, _ in Counter(filter(None, groups)).most_common(len(COLOURS))]
    colours = dict(zip(commonest, COLOURS, strict=False))
    dot_colours = [colours.get(group or "", _NO_TAG_COLOUR) for group in groups]
    axes.scatter(places[:, 0], places[:, 1], s=areas, c=dot_colours, alpha=0.75, linewidths=0)
    if colours:
        handles = [axes.scatter([], [], s=40, color=colour) for colour in [*colours.values(), _NO_TAG_COLOUR]]
        legend = figure.legend(handles, [*colours, "other or none"], loc="outside right upper", frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)

    named: list[int] = []
    for concept in np.argsort(-sizes, kind="stable").tolist():
        distances = np.abs(places[named] - places[concept])
        is_crowded = ((distances[:, 0] < _NAME_WIDTH) & (distances[:, 1] < _NAME_HEIGHT)).any()
        if len(named) < names and not is_crowded:
            named.append(concept)
            name = summary["name"][concept].as_py()[:_LONGEST_NAME]
            axes.annotate(f"{concept}: {name}", places[concept], ha="center", fontsize=8, parse_math=False)
    axes.set_title(title, parse_math=False)
    axes.margins(0.1)
    axes.set_axis_off()
    return figure


def draw_words(concept: Concept, count: int) -> Figure:
    """Draw a bar for each of a concept's first words."""
    words = [word[:_LONGEST_NAME] for word in concept.words[:count]]
    figure = NotebookFigure(figsize=(5, 1 + 0.22 * len(words)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(words)), concept.counts[:count], color=COLOURS[0])
    axes.set_yticks(range(len(words)), words, parse_math=False)
    axes.invert_yaxis()
    axes.locator_params(axis="x", integer=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlabel="occurrences", title=f"Layer {concept.layer}, concept {concept.concept}")
    return figure
