"""The figures that a `Run` draws: a layer's map, and a concept's words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D, Bbox, ScaledTranslation

from lc_ray import lettering, plots
from lc_ray.lettering import SMALL_FONT
from lc_ray.plots import COLOURS, COLUMN_WIDTH, MARKERS, Plot
from lc_ray.run.concepts import Concept

_OTHER_TAG = {"color": "0.5", "marker": "*"}
_NO_TAG = {"color": "0.78", "marker": "o"}
_NAME_INCHES = 1.5
# A name is tried at each of these offsets from its dot, in points.
_OFFSETS = [
    (distance * across, distance * up)
    for distance in (8, 16, 26)
    for across, up in ((0, 1), (0, -1), (1, 0), (-1, 0), (0.7, 0.7), (-0.7, 0.7), (0.7, -0.7), (-0.7, -0.7))
]
# A name goes this many points further from its own dot to hide one other dot less.
_POINTS_A_DOT = 4
# A hidden dot can't be named, so one of the largest counts as this many.
_WEIGHT_OF_A_NAME = 10
_CLEARANCE = 1  # around a name and its pointer, in points
# So many smaller concepts may stand in for those whose names find no room.
_SPARE_NAMES = 60


class _Spot(NamedTuple):
    """A place for a name beside its dot."""

    offset: np.ndarray  # from the dot to the end of the line that points at it, in points
    shift: np.ndarray  # from the dot to the name's centre, in points
    box: Bbox  # the name's, in pixels
    pointer: Bbox  # that of the line and the dot, in pixels

    def is_free(self, taken: list[Bbox], frame: Bbox) -> bool:
        """Say whether the name lies within the frame, and it and its pointer touch nothing that is taken."""
        is_inside = frame.contains(*self.box.min) and frame.contains(*self.box.max)
        return is_inside and not self.box.count_overlaps(taken) and not self.pointer.count_overlaps(taken)

    def cost(self, dots: np.ndarray, dots_to_name: np.ndarray) -> float:
        """Weigh the dots that the name would hide against its distance from its own."""
        hidden = self.box.count_contains(dots) + _WEIGHT_OF_A_NAME * self.box.count_contains(dots_to_name)
        return float(hidden + np.hypot(*self.offset) / _POINTS_A_DOT)


def draw_map(places: np.ndarray, summary: pa.Table, groups: Sequence[str | None], names: int, title: str) -> Plot:
    """Draw a dot for each concept at its place, styled by its group, and name some of the largest."""
    return plots.drawn(partial(_map, places, summary, groups, names, title))


def draw_words(concept: Concept, count: int) -> Plot:
    """Draw a bar for each of a concept's first words."""
    return plots.drawn(partial(_words, concept, count))


def _map(places: np.ndarray, summary: pa.Table, groups: Sequence[str | None], names: int, title: str) -> Plot:
    figure, (axes,) = plots.panels(1, 1, 5.4)
    sizes = summary["size"].to_numpy()
    areas = 4 + 130 * sizes / sizes.max()
    tags = [tag for tag, _ in Counter(filter(None, groups)).most_common()]
    shown = lettering.legible_names(tags[: len(MARKERS)], 1.4)
    # Each kind of dot has a label, its tags and a style. The commonest tag is drawn last, on top.
    kinds: list[tuple[str, Sequence[str | None], dict[str, Any]]]
    kinds = [("No tag", [None], _NO_TAG if tags else {"color": COLOURS[5], "marker": "o"})]
    if len(tags) > len(shown):
        kinds.append((f"Other tags ({len(tags) - len(shown):,})", tags[len(shown) :], _OTHER_TAG))
    for number, (tag, label) in reversed(list(enumerate(shown.items()))):
        kinds.append((label, [tag], {"color": COLOURS[number], "marker": MARKERS[number]}))
    for _, members, style in kinds:
        is_member = np.array([group in members for group in groups])
        axes.scatter(*places[is_member].T, s=areas[is_member], alpha=0.8, linewidths=0, **style)
    if tags:
        plots.add_legend(figure, [(label, plots.key(**style, ls="", ms=5)) for label, _, style in reversed(kinds)])
    axes.set_title(title)
    axes.margins(0.08)
    axes.set_axis_off()
    figure.notes.append(
        f"A larger dot is a concept of more occurrences ({sizes.min():,} to {sizes.max():,}). "
        "Near ones are alike; long distances mean little."
    )
    _name_largest(figure, axes, places, summary, names)
    return figure


def _name_largest(figure: Plot, axes: Axes, places: np.ndarray, summary: pa.Table, count: int) -> None:
    """Name up to `count` concepts, from the largest down, where a name covers no other name and no named dot."""
    largest = np.argsort(-summary["size"].to_numpy(), kind="stable")[: max(count, 0) + _SPARE_NAMES].tolist()
    plots.finish(figure)
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw_without_rendering()
    pixels_a_point = figure.dpi / 72
    dots = axes.transData.transform(places)
    taken: list[Bbox] = []
    for concept in largest:
        if len(axes.texts) >= count:
            break
        name = axes.annotate(
            f"{concept}: {lettering.legible(summary['name'][concept].as_py(), _NAME_INCHES)}",
            places[concept],
            xytext=(0, 0),
            textcoords="offset points",
            fontsize=SMALL_FONT,
            ha="center",
            va="center",
            bbox={"boxstyle": "square,pad=0.1", "color": "white", "alpha": 0.75, "lw": 0},
            in_layout=False,
        )
        lettering.set_fonts(name)
        box = name.get_window_extent(renderer).padded(_CLEARANCE * pixels_a_point)
        free = [spot for spot in _spots(dots[concept], box, pixels_a_point) if spot.is_free(taken, axes.bbox)]
        if not free:
            name.remove()
            continue
        best = min(free, key=lambda spot: spot.cost(dots, dots[largest[:count]]))
        name.set_position(tuple(best.shift))
        _point_at(axes, places[concept], best.offset)
        taken += [best.box, best.pointer]


def _spots(dot: np.ndarray, box: Bbox, pixels_a_point: float) -> Iterator[_Spot]:
    """Yield the places around a dot for a name whose `box` is now centred on that dot. Both are in pixels."""
    for offset in np.array(_OFFSETS):
        shift = offset * pixels_a_point + np.sign(offset) * box.size / 2
        pointer = Bbox(np.sort([dot, dot + offset * pixels_a_point], axis=0)).padded(_CLEARANCE * pixels_a_point)
        yield _Spot(offset, shift / pixels_a_point, box.translated(*shift), pointer)


def _point_at(axes: Axes, place: np.ndarray, offset: np.ndarray) -> None:
    """Draw a line from a dot to an `offset` from it, in points."""
    at_dot = ScaledTranslation(place[0], place[1], axes.transData)  # type: ignore[arg-type]
    in_points = Affine2D().scale(1 / 72) + axes.figure.dpi_scale_trans + at_dot
    line = Line2D([0, offset[0]], [0, offset[1]], transform=in_points, color="black", lw=0.5, marker="o", ms=1.2)
    line.set(markevery=[0], in_layout=False)
    axes.add_artist(line)


def _words(concept: Concept, count: int) -> Plot:
    words = [lettering.legible(word, 1.4) for word in concept.words[:count]]
    figure, (axes,) = plots.panels(1, 1, 0.7 + 0.15 * len(words), COLUMN_WIDTH)
    axes.barh(range(len(words)), concept.counts[:count], color=COLOURS[0])
    axes.set_yticks(range(len(words)), words)
    axes.set(xlabel="Occurrences", ylim=(max(len(words), 1) - 0.4, -0.6))
    axes.locator_params(axis="x", integer=True, nbins=4)
    axes.grid(False)
    figure.suptitle(f"Layer {concept.layer}, concept {concept.concept}", fontsize="medium")
    if len(words) < len(concept.words):
        figure.notes.append(f"These are the first {len(words):,} of {len(concept.words):,} words.")
    return figure
