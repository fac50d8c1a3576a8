"""What all figures share: a size and a style for print, and series that can be told apart.

A function that draws takes its figure from `panels`, and passes every name through `lettering.legible`. It is called
through `image_files` or `drawn`, which give it the style and the fonts.
"""

import io
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lc_ray.lettering import SMALL_FONT, Lettering, current_lettering, set_fonts, text_width, usual_families, wrapped

# These are in inches: a paper's text, and one of its two columns. At those widths no text is under 7 points.
PAGE_WIDTH = 6.3
COLUMN_WIDTH = 3.05
DOTS_AN_INCH = 300

# Okabe and Ito's seven come first. The others were chosen to be far from those and from each other in CIELAB, also
# for red-green blindness.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#bbcc77", "#dd1144", "#774488", "#775500", "#337777", "#ff8899", "#112299", "#00ddee"),
    *("#8877ff", "#224400", "#770055", "#99dd55", "#bb9944", "#0055bb", "#773344", "#557744"),
)
GREY = "0.45"
# The numbers of colours, markers and dashes have no common factor, so their combinations don't repeat.
MARKERS = "os^DvPX"
_DASHES = ("-", "--", "-.")

_FONT_SIZE = 8
_STYLE: Any = {
    # Names are the users' text, not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    # Unhinted text has the same width in every format, so one layout fits all.
    "text.hinting": "no_hinting",
    "font.size": _FONT_SIZE,
    "axes.titlesize": _FONT_SIZE,
    "axes.labelsize": _FONT_SIZE,
    "xtick.labelsize": SMALL_FONT,
    "ytick.labelsize": SMALL_FONT,
    "legend.fontsize": SMALL_FONT,
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
    "savefig.dpi": DOTS_AN_INCH,
    # Publishers refuse Matplotlib's usual Type 3 fonts. This is TrueType.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "lc-ray",
}
# Without dates, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_NOTE_LINE_HEIGHT = 0.125


class Plot(Figure):
    """A figure that keeps its style when it is saved, and that a notebook shows without pyplot.

    Attributes:
        notes: Sentences that say how to read the figure. They are printed under it.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.notes: list[str] = []

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Write the figure, as Matplotlib does."""
        with rc_context(_STYLE):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=140)
        return image.getvalue()


def image_files(name: str, draw: Callable[[], Plot]) -> dict[str, bytes]:
    """Draw a figure, and return it as PNG, PDF and SVG, by file name."""
    lettering = Lettering()
    figure = _drawn(draw, lettering)
    files = {f"{name}.{suffix}": _saved(figure, suffix) for suffix in ("png", "pdf")}
    if lettering.without_font or lettering.outlined:
        # An SVG's text is drawn with its viewer's fonts, which may have what this machine lacks.
        figure = _drawn(draw, Lettering(is_for_viewer=True))
    return files | {f"{name}.svg": _saved(figure, "svg")}


def drawn(draw: Callable[[], Plot]) -> Plot:
    """Draw a figure for a program to show, change or save."""
    return _drawn(draw, Lettering())


def _drawn(draw: Callable[[], Plot], lettering: Lettering) -> Plot:
    with lettering.in_use(), rc_context(_STYLE | {"font.family": usual_families()}):
        figure = draw()
        finish(figure)
    return figure


def _saved(figure: Plot, suffix: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=suffix, metadata=_METADATA[suffix])
    # The layout takes as long as the drawing, and the other formats can use this one's.
    with rc_context({"figure.constrained_layout.use": False, "figure.autolayout": False}):
        figure.set_layout_engine(None)
    return image.getvalue()


def finish(figure: Plot) -> None:
    """Give a figure's text its fonts, and print its notes. Call this before measuring anything in the figure."""
    current_lettering().forget_unused(figure, figure.notes)
    room = figure.get_figwidth() - 0.15
    lines = [*wrapped(figure.notes, room), *wrapped(current_lettering().notes(), room)]
    if lines:
        added_lines = len(lines) - len(figure.get_supxlabel().splitlines())
        figure.supxlabel("\n".join(lines), fontsize=SMALL_FONT, color="0.25")
        figure.set_figheight(figure.get_figheight() + _NOTE_LINE_HEIGHT * added_lines)
    set_fonts(figure)


def panels(count: int, columns: int, height: float, width: float = PAGE_WIDTH, **sharing: Any) -> tuple[Plot, list]:
    """Make a figure of `count` panels in rows, and return it with them.

    Args:
        count: The number of panels.
        columns: The most panels in a row.
        height: Each row's height, in inches. A legend and notes add their own.
        width: The whole figure's width, in inches.
        **sharing: Arguments for Matplotlib's `subplots`, such as `sharey`.
    """
    rows = math.ceil(count / columns)
    figure = Plot(figsize=(width, height * rows), layout="constrained")
    grid = list(figure.subplots(rows, math.ceil(count / rows), squeeze=False, **sharing).flat)
    for unused in grid[count:]:
        unused.remove()
    for axes in grid[:count]:
        axes.grid(axis="y")
        axes.tick_params(length=2.5, width=0.6, pad=2)
    return figure, grid[:count]


def label_edges(grid: Sequence[Axes], below: str = "", beside: str = "") -> None:
    """Label the x axis of the lowest panel in each column, and the y axis of the first in each row."""
    columns = grid[0].get_gridspec().ncols  # type: ignore[union-attr]
    for axes in grid[-columns:]:
        axes.set_xlabel(below)
    for axes in grid[::columns]:
        axes.set_ylabel(beside)


def whole_ticks(axes: Axes, places: Iterable[int], most: int = 7) -> None:
    """Put the x axis's ticks at some places, such as layers, or at round numbers if those lie too near each other."""
    numbers = sorted(set(places))
    span = numbers[-1] - numbers[0]
    gaps = [upper - lower for lower, upper in pairwise(numbers)]
    if min(gaps, default=0) * (most - 1) >= span:
        axes.set_xticks(numbers)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(most - 1, integer=True, steps=[1, 2, 4, 5, 10]))
    margin = max(0.06 * span, 0.4)
    axes.set_xlim(numbers[0] - margin, numbers[-1] + margin)


def series(number: int) -> dict[str, Any]:
    """Choose the style of a figure's line by its number. Markers and dashes tell lines apart in grey print."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": _DASHES[number // len(MARKERS) % len(_DASHES)],
    }


def draw_tested(axes: Axes, x: Sequence[Any], y: Sequence[Any], is_beyond: Sequence[bool], **style: Any) -> None:
    """Draw a line whose markers are filled where a value is beyond chance, and hollow elsewhere."""
    # A marker at 0 is drawn whole, over the axis.
    style |= {"clip_on": False, "in_layout": False, "zorder": 3}
    axes.plot(x, y, **style, markerfacecolor="white")
    filled = [number for number, beyond in enumerate(is_beyond) if beyond]
    if filled:
        style["linestyle"] = ""
        axes.plot(x, y, **style, markevery=filled)


def key(**style: Any) -> Line2D:
    """Make a line that stands only in a legend."""
    return Line2D([], [], **style)


def add_legend(figure: Plot, entries: Iterable[tuple[str, Any]], most_columns: int | None = None) -> None:
    """Put a legend of (label, handle) above the panels, in as few rows as fit, and make room for it."""
    listed = list(entries)
    if not listed:
        return
    labels, handles = zip(*listed, strict=True)
    widths = [text_width(label, SMALL_FONT) + 4.3 * SMALL_FONT / 72 for label in labels]
    most = min(len(labels), most_columns or len(labels))
    fitting = [
        count
        for count in range(1, most + 1)
        if sum(max(widths[first::count]) for first in range(count)) <= figure.get_figwidth()
    ] or [1]
    # Of the ways with the fewest rows, that with the fewest columns has the most even ones.
    columns = fitting[-1] if most_columns else min(fitting, key=lambda count: math.ceil(len(labels) / count))
    # Matplotlib fills a legend by columns, and people read it by rows.
    order = sorted(range(len(labels)), key=lambda number: number % columns)
    figure.legend([handles[i] for i in order], [labels[i] for i in order], loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.15 * math.ceil(len(labels) / columns))
