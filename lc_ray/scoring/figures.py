"""The figures of `lc-ray score`."""

from collections.abc import Sequence
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lc_ray.plots import COLOURS, image_files, panels
from lc_ray.scoring.card import Row
from lc_ray.scoring.wording import AHEAD, BEHIND, METHODS, UNCLEAR, measures_in, verdict

_COLOURS = {AHEAD: COLOURS[0], BEHIND: COLOURS[1], UNCLEAR: "0.45"}
_PANELS_IN_A_ROW = 3


def render(scores: Sequence[Row], cuts: Sequence[Row], suggested_k: int | None) -> dict[str, bytes]:
    """Draw the figures that there are rows for, and return the image files by name."""
    files = image_files("leads", partial(_leads, scores)) if scores else {}
    return files | (image_files("cuts", partial(_cuts, cuts, suggested_k)) if suggested_k else {})


def _grid(count: int, height: float) -> tuple[Figure, list]:
    """Make a figure with `count` panels in rows."""
    columns = min(count, _PANELS_IN_A_ROW)
    figure, grid = panels(-(-count // columns), columns, 2.6 + 1.4 / columns, height)
    figure.set_layout_engine("constrained", h_pad=0.08)
    for unused in grid.flat[count:]:
        unused.set_visible(False)
    return figure, list(grid.flat[:count])


def _leads(scores: Sequence[Row]) -> Figure:
    """Draw the concepts' lead over each other method with its paired interval, in a panel for each measure."""
    measures = measures_in(scores)
    others = [method for method in METHODS[1:] if any(row["method"] == method for row in scores)]
    figure, grid = _grid(len(measures), 0.9 + 0.24 * len(others))
    for number, (axes, measure) in enumerate(zip(grid, measures, strict=True)):
        for row in scores:
            if row["measure"] == measure and row["method"] in others:
                place = others.index(row["method"])
                colour = _COLOURS[verdict(row)]
                axes.plot([row["lead_low"], row["lead_high"]], [place, place], color=colour, lw=1.5)
                axes.plot(
                    row["lead"], place, "o", ms=4.5, color=colour, mfc="white" if verdict(row) == UNCLEAR else colour
                )
        axes.axvline(0, color="black", lw=0.7, zorder=1)
        axes.set_yticks(range(len(others)), [method.capitalize() for method in others])
        axes.tick_params(labelleft=number % _PANELS_IN_A_ROW == 0, left=False)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.set(title=measure.capitalize(), ylim=(len(others) - 0.5, -0.5))
    figure.supxlabel("The concepts’ score less the method’s", fontsize=9)
    return figure


def _cuts(cuts: Sequence[Row], suggested_k: int | None) -> Figure:
    """Draw each measure against K, with a line at the suggested one."""
    measures = measures_in(cuts)
    figure, grid = _grid(len(measures), 1.9)
    for axes, measure in zip(grid, measures, strict=True):
        sizes, values = zip(*((row["k"], row["score"]) for row in cuts if row["measure"] == measure), strict=True)
        axes.plot(sizes, values, "o-", color=COLOURS[0], ms=4, lw=1.3)
        axes.axvline(suggested_k, color=_COLOURS[UNCLEAR], ls=":", lw=1)
        axes.set(title=measure.capitalize(), xscale="log")
        axes.set_xticks(sizes, [f"{k:,}" for k in sizes], fontsize=8)
        axes.minorticks_off()
    figure.supxlabel("K, the number of concepts", fontsize=9)
    return figure
