"""The figures of `lc-ray find`. A filled marker is beyond chance, and a hollow one is not."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from lc_ray.align.chance import SIGNIFICANT
from lc_ray.hypotheses.describing import Row
from lc_ray.plots import COLOURS, image_files, panels

_MARKERS = "os^DvP"
# More pairs than this are drawn as a grid, since their lines would hide each other.
_MOST_LINES = 6
_LONGEST_NAME = 24
_GREY = "0.45"


def render(fits: list[Row], separation: list[Row]) -> dict[str, bytes]:
    """Draw the figures that there are rows for, and return the image files by name."""
    files = image_files("fits", partial(_fits, fits))
    if separation:
        pairs = _grouped(separation, "list", "other_list")
        draw = _separation_lines if len(pairs) <= _MOST_LINES else _separation_grid
        files |= image_files("separation", partial(draw, pairs))
    return files


def _fits(rows: list[Row]) -> Figure:
    """Draw each list's score, recall and precision by layer."""
    lists = _grouped(rows, "list")
    figure, grid = panels(1, 3, 2.35, 2.7 + 0.16 * (len(lists) // 4))
    of_score, of_recall, of_precision = grid[0]
    handles = []
    for (label, own), colour, marker in zip(lists, cycle(COLOURS), cycle(_MARKERS)):
        for axes, column in ((of_score, "score"), (of_recall, "recall"), (of_precision, "precision")):
            _draw_line(axes, own, column, colour, marker)
        of_score.axhline(own[0]["chance_high"], color=colour, ls=":", lw=1)
        handles.append(Line2D([], [], color=colour, marker=marker, ms=4, lw=1.3, label=label))
    of_score.set(title="Score, in bits a word", ylim=(0, None))
    of_recall.set(title="Recall", ylim=(0, 1.04))
    of_precision.set(title="Precision", ylim=(0, None))
    for axes in (of_recall, of_precision):
        axes.yaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
    handles.append(Line2D([], [], color=_GREY, ls=":", lw=1, label=f"Chance, at p = {SIGNIFICANT:g}"))
    _legend(figure, handles, rows, 4)
    return figure


def _separation_lines(pairs: list[tuple[str, list[Row]]]) -> Figure:
    """Draw each pair's accuracy by layer, over the range of its shuffles."""
    figure, grid = panels(1, 1, 4.6, 2.9 + 0.16 * (len(pairs) // 2))
    axes = grid[0, 0]
    handles = []
    for (label, own), colour, marker in zip(pairs, cycle(COLOURS), cycle(_MARKERS)):
        low, high = ([row[edge] for row in own] for edge in ("chance_low", "chance_high"))
        layers = [row["layer"] for row in own]
        if len(own) > 1:
            axes.fill_between(layers, low, high, color="0.87", lw=0, zorder=0)
        else:
            axes.vlines(layers, low, high, color="0.87", lw=12, zorder=0)
        _draw_line(axes, own, "accuracy", colour, marker)
        handles.append(Line2D([], [], color=colour, marker=marker, ms=4, lw=1.3, label=label))
    axes.axhline(0.5, color=_GREY, lw=0.6, zorder=1)
    axes.set(title="Nearest listed neighbours from the same list", ylim=(None, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    handles.append(Line2D([], [], color="0.87", lw=6, label="95% of shuffles"))
    _legend(figure, handles, [row for _, own in pairs for row in own], 2)
    return figure


def _separation_grid(pairs: list[tuple[str, list[Row]]]) -> Figure:
    """Draw a row for each pair and a column for each layer, with the accuracy in each cell."""
    layers = [row["layer"] for row in pairs[0][1]]
    width = 1.6 + 0.07 * max(len(label) for label, _ in pairs) + 0.45 * len(layers)
    figure, grid = panels(1, 1, width, 0.9 + 0.21 * len(pairs))
    axes = grid[0, 0]
    accuracies = np.array([[row["accuracy"] for row in own] for _, own in pairs])
    cells = axes.pcolormesh(accuracies, cmap="Blues", vmin=0.5, vmax=1, edgecolors="white", lw=0.5)
    for i, (_, own) in enumerate(pairs):
        for j, row in enumerate(own):
            text = f"{row['accuracy'] * 100:.0f}{'*' if row['significant'] else ''}"
            colour = "white" if row["accuracy"] > 0.8 else "black"
            axes.text(j + 0.5, i + 0.5, text, ha="center", va="center", color=colour, fontsize=8)
    axes.set_xticks(np.arange(len(layers)) + 0.5, layers)
    axes.set_yticks(np.arange(len(pairs)) + 0.5, [label for label, _ in pairs])
    axes.set(xlabel=f"Layer (* p ≤ {SIGNIFICANT:g})", ylim=(len(pairs), 0))
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    label = "Neighbours from the same list"
    figure.colorbar(cells, label=label, format=PercentFormatter(1, decimals=0), aspect=30).outline.set_visible(False)
    return figure


def _draw_line(axes: Any, rows: list[Row], column: str, colour: str, marker: str) -> None:
    layers = [row["layer"] for row in rows]
    values = np.array([row[column] for row in rows], float)
    faces = [colour if row["significant"] else "white" for row in rows]
    axes.plot(layers, values, color=colour, lw=1.3)
    axes.scatter(layers, values, s=18, marker=marker, facecolors=faces, edgecolors=colour, lw=1, zorder=3)
    axes.set(xlabel="Layer", xticks=layers[:: len(layers) // 9 + 1])


def _legend(figure: Figure, handles: list[Line2D], rows: list[Row], columns: int) -> None:
    if not all(row["significant"] for row in rows):
        handles.append(Line2D([], [], color=_GREY, marker="o", mfc="white", ms=4, ls="", label="Not beyond chance"))
    labels = [str(handle.get_label()) for handle in handles]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=8)


def _grouped(rows: Sequence[Row], *keys: str) -> list[tuple[str, list[Row]]]:
    """Group rows by their lists' names, and give each group its label."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return [(" / ".join(name[-_LONGEST_NAME:] for name in names), own) for names, own in groups.items()]
