"""The comparison's figures."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from lc_ray import lettering, plots
from lc_ray.align.chance import SIGNIFICANT
from lc_ray.align.overlap import FATES
from lc_ray.plots import COLOURS, GREY, PAGE_WIDTH, Plot

Row = dict[str, Any]
# This is the paper's order: spelling, parts of speech, syntax and position. Other tag sets follow.
_FIRST_TAGSETS = (
    *("ngram", "prefix", "suffix", "casing"),
    *("pos", "pos_coarse", "pos_nltk", "upos", "xpos"),
    *("ccg", "chunk", "first_word", "last_word"),
)
_COUNT_LABEL = "Aligned concepts (square-root scale)"
_CHANCE_OPACITY = 0.22
# From dark to light, so that they differ in grey print too.
_FATE_COLOURS = ("#004c7a", COLOURS[1], "#bfe0f5")
_LEGEND_INCHES = 1.8


def render(alignment: list[Row], flows: list[Row], matching: list[Row]) -> dict[str, bytes]:
    """Draw each figure that there are rows for, and return the image files by name."""
    figures = {"alignment": (_alignment, alignment), "flow": (_flow, flows), "matching": (_matching, matching)}
    files: dict[str, bytes] = {}
    for name, (draw, rows) in figures.items():
        if rows:
            files |= plots.image_files(name, partial(draw, rows))
    return files


def _alignment(rows: list[Row]) -> Plot:
    """Draw each run's aligned concepts over what chance gives, with one scale for every tag set."""
    present = _distinct(rows, "tagset")
    tagsets = [name for name in _FIRST_TAGSETS if name in present]
    tagsets += [name for name in present if name not in _FIRST_TAGSETS]
    runs = lettering.legible_names(_distinct(rows, "run"), _LEGEND_INCHES)
    has_one_layer = len(_distinct(rows, "layer")) == 1
    figure = (_alignment_in_one_layer if has_one_layer else _alignment_by_layer)(rows, tagsets, list(runs))

    entries: list[tuple[str, Any]] = []
    for number, (run, label) in enumerate(runs.items()):
        most = max(row["concepts"] for row in _where(rows, run=run))
        entries.append((f"{label}, K = {most:,}", plots.key(**plots.series(number))))
    if any(row["chance"] is not None for row in rows):
        colour = COLOURS[0] if len(runs) == 1 else GREY
        band = Patch(color=colour, alpha=_CHANCE_OPACITY, lw=0)
        mean = plots.key(color=colour, ls="", marker="|") if has_one_layer else plots.key(color=colour, ls=":")
        entries.append(("Chance: mean and 95% range", (band, mean)))
    hollow = plots.key(color=GREY, marker="o", mfc="white", ls="")
    entries.append((f"Not beyond chance (p > {SIGNIFICANT:g})", hollow))
    plots.add_legend(figure, entries)
    outdated = [label for run, label in runs.items() if any(row["chance"] is None for row in _where(rows, run=run))]
    if outdated:
        figure.notes.append(f"Chance is not known for {', '.join(outdated)}, whose markers are all hollow.")
    return figure


def _alignment_by_layer(rows: list[Row], tagsets: list[str], runs: list[str]) -> Plot:
    """Draw a panel for each tag set, with a line for each run."""
    columns = 4 if len(tagsets) <= 16 else 5
    height = 2.1 if len(tagsets) <= columns else 1.5
    figure, grid = plots.panels(len(tagsets), columns, height, _width_for(len(tagsets)), sharey=True)
    titles = lettering.legible_names(tagsets, 5.3 / min(columns, max(len(tagsets), 2)), size=8)
    for tagset, axes in zip(tagsets, grid, strict=True):
        for number, run in enumerate(runs):
            _draw_counts(axes, _where(rows, run=run, tagset=tagset), plots.series(number))
        axes.set_title(titles[tagset])
        plots.whole_ticks(axes, _distinct(rows, "layer"), most=5 if len(tagsets) > 3 else 7)
    grid[0].set_yscale("function", functions=(_root, np.square))
    grid[0].set_ylim(0, _set_count_ticks(grid[0].yaxis, rows))
    plots.label_edges(grid, below="Layer")
    figure.supylabel(_COUNT_LABEL, fontsize="medium")
    return figure


def _draw_counts(axes: Axes, rows: list[Row], style: dict[str, Any]) -> None:
    """Draw one run's counts for one tag set, over the band of its chance level."""
    known = [row for row in rows if row["chance"] is not None]
    layers, low, mean, high = (_column(known, name) for name in ("layer", "chance_low", "chance", "chance_high"))
    shade = {"color": style["color"], "alpha": _CHANCE_OPACITY}
    if len(known) == 1:
        axes.vlines(layers, low, high, lw=6, **shade)
        axes.plot(layers, mean, "_", color=style["color"], ms=6)
    elif known:
        axes.fill_between(layers, low, high, lw=0, **shade)
        axes.plot(layers, mean, ":", color=style["color"], lw=0.9)
    size = 3.2 if len(rows) < 10 else 2.4
    plots.draw_tested(axes, _column(rows, "layer"), _column(rows, "aligned"), _beyond(rows), **style, ms=size)


def _alignment_in_one_layer(rows: list[Row], tagsets: list[str], runs: list[str]) -> Plot:
    """Draw a row for each tag set, with a dot for each run."""
    figure, (axes,) = plots.panels(1, 1, 0.7 + len(tagsets) * (0.1 + 0.1 * len(runs)))
    for number, run in enumerate(runs):
        style = plots.series(number) | {"linestyle": ""}
        for row in _where(rows, run=run):
            place = tagsets.index(row["tagset"]) + 0.8 * ((number + 0.5) / len(runs) - 0.5)
            if row["chance"] is not None:
                shade = {"color": style["color"], "alpha": _CHANCE_OPACITY}
                axes.hlines(place, row["chance_low"], row["chance_high"], lw=6, **shade)
                axes.plot(row["chance"], place, "|", color=style["color"], ms=6)
            plots.draw_tested(axes, [row["aligned"]], [place], _beyond([row]), **style, ms=4)
    axes.set_yticks(range(len(tagsets)), lettering.legible_names(tagsets, 1.8).values())
    axes.set_xscale("function", functions=(_root, np.square))
    axes.set_xlim(0, _set_count_ticks(axes.xaxis, rows))
    axes.set(xlabel=_COUNT_LABEL, ylim=(len(tagsets) - 0.5, -0.5), title=f"Layer {rows[0]['layer']}")
    return figure


def _root(counts: Any) -> Any:
    return np.sqrt(np.maximum(counts, 0))


def _set_count_ticks(axis: Axis, rows: list[Row]) -> float:
    """Put round ticks on an axis of square roots, and return the end at which it holds every count and chance range."""
    end = 1.08 * max(4, *(max(row["aligned"], row["chance_high"] or 0) for row in rows))
    ticks = [0]
    round_numbers = (step * 10**power for power in range(len(str(int(end)))) for step in (1, 2, 5))
    for count in round_numbers:
        if count <= end and math.sqrt(count) - math.sqrt(ticks[-1]) >= 0.15 * math.sqrt(end):
            ticks.append(count)
    axis.set_ticks(ticks, [f"{tick:,}" for tick in ticks])
    return end


def _beyond(rows: list[Row]) -> list[bool]:
    return [row["p_value"] is not None and row["p_value"] <= SIGNIFICANT for row in rows]


def _flow(rows: list[Row]) -> Plot:
    """Draw, for each run, how many of a layer's concepts are kept, split or merged in the next."""
    runs = _distinct(rows, "run")
    figure, grid = plots.panels(len(runs), 2, 2, _width_for(len(runs)), sharey=True)
    for (run, title), axes in zip(lettering.legible_names(runs, 2.3, size=8).items(), grid, strict=True):
        own = _where(rows, run=run)
        below = np.zeros(len(own))
        for fate, colour in zip(FATES, _FATE_COLOURS, strict=True):
            axes.bar(range(len(own)), _column(own, fate), bottom=below, color=colour)
            below = below + _column(own, fate)
        steps = [f"{row['layer']}→{row['next_layer']}" for row in own]
        every = math.ceil(len(own) / 6)
        axes.set_xticks(range(0, len(own), every), steps[::every])
        axes.set_title(title)
    _count_from_zero(grid)
    plots.label_edges(grid, "From one layer to the next", "Concepts")
    fates = zip(FATES, _FATE_COLOURS, strict=True)
    plots.add_legend(figure, [(fate.capitalize(), Patch(color=colour)) for fate, colour in fates])
    return figure


def _matching(rows: list[Row]) -> Plot:
    """Draw each run's shared and particular concepts against each other run, and against itself resampled."""
    runs = _distinct(rows, "run")
    others = list(dict.fromkeys([*runs, *_column(rows, "other_run")]))
    titles = lettering.legible_names(runs, 1.9, size=8)
    figure, grid = plots.panels(2 * len(runs), 2, 1.6, sharey=True)
    panels = ((run, verdict) for run in runs for verdict in ("shared", "particular"))
    baseline = {"color": GREY, "ls": ":", "marker": "x"}
    for (run, verdict), axes in zip(panels, grid, strict=True):
        own = _where(rows, run=run)
        for number, other in enumerate(others):
            against = _where(own, other_run=other)
            if against:
                axes.plot(_column(against, "layer"), _column(against, verdict), **plots.series(number), clip_on=False)
        # A layer's baseline is the same whichever run it is set beside.
        by_layer = {row["layer"]: row[f"{verdict}_against_itself"] for row in own}
        axes.plot(*zip(*sorted(by_layer.items()), strict=True), **baseline, clip_on=False)
        axes.set_title(f"{titles[run]}: {verdict}")
        plots.whole_ticks(axes, by_layer)
    _count_from_zero(grid)
    plots.label_edges(grid, "Layer", "Concepts")
    labels = lettering.legible_names(others, _LEGEND_INCHES).values()
    entries = [(f"Against {label}", plots.key(**plots.series(number))) for number, label in enumerate(labels)]
    plots.add_legend(figure, [*entries, ("Against itself, resampled", plots.key(**baseline))])
    return figure


def _count_from_zero(grid: list[Axes]) -> None:
    """Start the panels' shared scale at 0, so that equal heights mean equal counts."""
    grid[0].set_ylim(0, 1.05 * max(1, *(axes.dataLim.y1 for axes in grid)))
    grid[0].yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))


def _width_for(panels: int) -> float:
    return plots.COLUMN_WIDTH if panels == 1 else PAGE_WIDTH


def _where(rows: list[Row], **values: Any) -> list[Row]:
    return [row for row in rows if all(row[name] == value for name, value in values.items())]


def _column(rows: list[Row], name: str) -> list[Any]:
    return [row[name] for row in rows]


def _distinct(rows: list[Row], name: str) -> list[Any]:
    return list(dict.fromkeys(_column(rows, name)))
