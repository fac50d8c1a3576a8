"""The figures of `lc-ray score`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from matplotlib.ticker import MaxNLocator

from lc_ray import plots
from lc_ray.lettering import SMALL_FONT
from lc_ray.plots import COLOURS, COLUMN_WIDTH, GREY, PAGE_WIDTH, Plot
from lc_ray.scoring.card import Row
from lc_ray.scoring.wording import AHEAD, BEHIND, METHODS, UNCLEAR, measures_in, verdict

_VERDICTS: dict[str, tuple[str, dict[str, Any]]] = {
    AHEAD: ("Concepts ahead", {"color": COLOURS[0], "marker": ">", "ms": 4}),
    BEHIND: ("Concepts behind", {"color": COLOURS[1], "marker": "<", "ms": 4}),
    UNCLEAR: ("Not clearly apart", {"color": GREY, "marker": "o", "mfc": "white"}),
}
# Each of these is the first word of a measure, with what its score is.
_UNITS = {"detection": "AUROC", "probing": "balanced accuracy", "loss": "share", "variance": "share"}


def render(scores: Sequence[Row], cuts: Sequence[Row], suggested_k: int | None) -> dict[str, bytes]:
    """Draw the figures that there are rows for, and return the image files by name."""
    files = plots.image_files("leads", partial(_leads, scores)) if scores else {}
    return files | (plots.image_files("cuts", partial(_cuts, cuts, suggested_k)) if suggested_k else {})


def _panels(measures: list[str], height: float, **sharing: Any) -> tuple[Plot, list]:
    """Make a figure with a titled panel for each measure."""
    width = COLUMN_WIDTH if len(measures) == 1 else PAGE_WIDTH
    figure, grid = plots.panels(len(measures), 3, height, width, **sharing)
    for axes, measure in zip(grid, measures, strict=True):
        axes.set_title(f"{measure.capitalize()}\n({_UNITS[measure.split()[0]]})")
    return figure, grid


def _leads(scores: Sequence[Row]) -> Plot:
    """Draw the concepts' lead over each other method with its paired interval, in a panel for each measure."""
    measures = measures_in(scores)
    others = [method for method in METHODS[1:] if any(row["method"] == method for row in scores)]
    figure, grid = _panels(measures, 0.8 + 0.17 * len(others), sharey=True)
    for axes, measure in zip(grid, measures, strict=True):
        by_method = {row["method"]: row for row in scores if row["measure"] == measure}
        for place, method in enumerate(others):
            if method not in by_method:
                where = {"transform": axes.get_yaxis_transform(), "ha": "center", "va": "center"}
                axes.text(0.5, place, "not measured", **where, fontsize=SMALL_FONT, color=GREY, backgroundcolor="white")
                continue
            row = by_method[method]
            _, style = _VERDICTS[verdict(row)]
            axes.plot([row["lead_low"], row["lead_high"]], [place, place], color=style["color"])
            axes.plot(row["lead"], place, **style)
        axes.axvline(0, color="black", lw=0.6, zorder=1)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(lambda lead, _: f"{lead:z.4g}".replace("-", "−"))
    grid[0].set_yticks(range(len(others)), [method.capitalize() for method in others])
    grid[0].set_ylim(len(others) - 0.5, -0.5)
    plots.label_edges(grid, below="The concepts’ lead")
    plots.add_legend(figure, [(label, plots.key(**style)) for label, style in _VERDICTS.values()])
    figure.notes.append("A lead is the concepts’ score less the method’s. Bars are paired 95% intervals.")
    return figure


def _cuts(cuts: Sequence[Row], suggested_k: int | None) -> Plot:
    """Draw each measure against K, with a line at the suggested one."""
    measures = measures_in(cuts)
    figure, grid = _panels(measures, 1.75)
    suggested: dict[str, Any] = {"color": GREY, "ls": ":"}
    for axes, measure in zip(grid, measures, strict=True):
        sizes, values = zip(*((row["k"], row["score"]) for row in cuts if row["measure"] == measure), strict=True)
        axes.semilogx(sizes, values, "o-", color=COLOURS[0])
        axes.axvline(suggested_k, **suggested)
        labelled = sizes if sum(len(f"{k:,} ") for k in sizes) <= 25 else sizes[::2]
        axes.set_xticks(labelled, [f"{k:,}" for k in labelled])
        axes.minorticks_off()
        axes.locator_params(axis="y", nbins=4, steps=[1, 2, 5, 10])
    plots.label_edges(grid, "Concepts, K (log scale)", "Score")
    plots.add_legend(figure, [(f"Suggested K: {suggested_k:,}", plots.key(**suggested))])
    return figure
