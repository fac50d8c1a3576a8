"""The figures of `lc-ray find`. A filled marker is beyond chance, and a hollow one is not."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from lc_ray import lettering, plots
from lc_ray.align.chance import SIGNIFICANT
from lc_ray.hypotheses.describing import Row
from lc_ray.lettering import SMALL_FONT
from lc_ray.plots import COLUMN_WIDTH, GREY, PAGE_WIDTH, Plot

# More pairs than this are drawn as a grid, since their lines would hide each other.
_MOST_LINES = 6
# A grid of more layers than this has no room for numbers in its cells.
_MOST_NUMBERED_LAYERS = 13
_ACCURACY = "Neighbours from the same list"
_SHUFFLES_COLOUR = "0.87"


def render(fits: list[Row], separation: list[Row]) -> dict[str, bytes]:
    """Draw the figures that there are rows for, and return the image files by name."""
    files = plots.image_files("fits", partial(_fits, fits))
    if separation:
        pairs = {(row["list"], row["other_list"]) for row in separation}
        draw = _separation_lines if len(pairs) <= _MOST_LINES else _separation_grid
        files |= plots.image_files("separation", partial(draw, separation))
    return files


def _fits(rows: list[Row]) -> Plot:
    """Draw each list's score, recall and precision by layer."""
    figure, grid = plots.panels(3, 3, 2)
    of_score, of_recall, of_precision = grid
    entries = []
    for number, (label, own) in enumerate(_grouped(rows, 1.6, "list")):
        style = plots.series(number)
        for axes, column in zip(grid, ("score", "recall", "precision"), strict=True):
            _draw_line(axes, own, column, style)
        of_score.axhline(own[0]["chance_high"], color=style["color"], ls=":", lw=0.9)
        entries.append((label, plots.key(**style)))
    of_score.set(ylabel="Score (bits a word)", ylim=(0, None))
    of_recall.set(ylabel="Recall", ylim=(0, 1.04))
    of_precision.set(ylabel="Precision", ylim=(0, None))
    for axes in (of_recall, of_precision):
        axes.yaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
    entries.append((f"Chance, at p = {SIGNIFICANT:g}", plots.key(color=GREY, ls=":")))
    _legend(figure, entries, rows)
    return figure


def _separation_lines(rows: list[Row]) -> Plot:
    """Draw each pair's accuracy by layer, over the range of its shuffles."""
    figure, (axes,) = plots.panels(1, 1, 2.3, COLUMN_WIDTH)
    entries: list[tuple[str, Any]] = []
    for number, (label, own) in enumerate(_grouped(rows, 1.15, "list", "other_list")):
        layers, low, high = ([row[name] for row in own] for name in ("layer", "chance_low", "chance_high"))
        if len(own) > 1:
            axes.fill_between(layers, low, high, color=_SHUFFLES_COLOUR, lw=0, zorder=0)
        else:
            axes.vlines(layers, low, high, color=_SHUFFLES_COLOUR, lw=12, zorder=0)
        _draw_line(axes, own, "accuracy", plots.series(number))
        entries.append((label, plots.key(**plots.series(number))))
    axes.axhline(0.5, color=GREY, lw=0.6, zorder=1)
    axes.set(ylabel=_ACCURACY, ylim=(None, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend(figure, [*entries, ("95% of shuffles", Patch(color=_SHUFFLES_COLOUR))], rows)
    return figure


def _separation_grid(rows: list[Row]) -> Plot:
    """Draw a row for each pair and a column for each layer, with the accuracy in each cell."""
    pairs = _grouped(rows, 0.85, "list", "other_list")
    layers = [row["layer"] for row in pairs[0][1]]
    width = min(2.8 + 0.35 * len(layers), PAGE_WIDTH)
    figure, (axes,) = plots.panels(1, 1, max(0.5 + 0.16 * len(pairs), 2.2), width)
    accuracies = np.array([[row["accuracy"] for row in own] for _, own in pairs])
    cells = axes.pcolormesh(accuracies, cmap="Blues", vmin=0.5, vmax=1, edgecolors="white", lw=0.5)
    for i, (_, own) in enumerate(pairs):
        for j, row in enumerate(own):
            percent = f"{row['accuracy'] * 100:.0f}" if len(layers) <= _MOST_NUMBERED_LAYERS else ""
            colour = "white" if row["accuracy"] > 0.8 else "black"
            text = percent + "*" * row["significant"]
            axes.text(j + 0.5, i + 0.5, text, ha="center", va="center_baseline", color=colour, fontsize=SMALL_FONT)
    every = math.ceil(len(layers) / _MOST_NUMBERED_LAYERS)
    axes.set_xticks(np.arange(0, len(layers), every) + 0.5, layers[::every])
    axes.set_yticks(np.arange(len(pairs)) + 0.5, [label for label, _ in pairs])
    axes.set(xlabel="Layer", ylim=(len(pairs), 0))
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    scale = figure.colorbar(cells, label=_ACCURACY, format=PercentFormatter(1, decimals=0), aspect=30, pad=0.03)
    scale.outline.set_visible(False)
    figure.notes.append(f"A star marks a pair that is separated beyond chance (p ≤ {SIGNIFICANT:g}).")
    return figure


def _draw_line(axes: Axes, rows: list[Row], column: str, style: dict[str, Any]) -> None:
    layers = [row["layer"] for row in rows]
    values = [math.nan if row[column] is None else row[column] for row in rows]
    plots.draw_tested(axes, layers, values, [row["significant"] for row in rows], **style)
    axes.set_xlabel("Layer")
    plots.whole_ticks(axes, layers)


def _legend(figure: Plot, entries: list[tuple[str, Any]], rows: list[Row]) -> None:
    if not all(row["significant"] for row in rows):
        entries.append(("Not beyond chance", plots.key(color=GREY, marker="o", mfc="white", ls="")))
    plots.add_legend(figure, entries)


def _grouped(rows: Sequence[Row], inches: float, *keys: str) -> list[tuple[str, list[Row]]]:
    """Group rows by their lists' names, and give each group its label. A name takes at most `inches` of that."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    labels = lettering.legible_names(dict.fromkeys(name for names in groups for name in names), inches)
    return [(" / ".join(labels[name] for name in names), own) for names, own in groups.items()]
