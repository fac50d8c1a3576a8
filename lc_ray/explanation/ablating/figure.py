"""The figure of an ablation: the largest effects, each beside its control."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lc_ray.explanation.wording import was_tested
from lc_ray.plots import COLOURS, panels

_SHOWN = 20
_LONGEST_NAME = 32


def draw_effects(rows: list[dict[str, Any]], measured: str) -> Figure:
    """Draw the first of some rows of effects.parquet, with their intervals. `measured` labels the axis."""
    shown = [row for row in rows if was_tested(row)][:_SHOWN]
    figure, grid = panels(1, 1, 6.5, 1.3 + 0.24 * len(shown))
    axes = grid[0, 0]
    places = np.arange(len(shown))
    series = (
        ("effect", "high", "the concept", COLOURS[0], "o", -0.15),
        ("control", "control_high", "random control", "0.55", "s", 0.15),
    )
    for mean, high, label, colour, marker, shift in series:
        values = [row[mean] for row in shown]
        reaches = [row[high] - row[mean] for row in shown]
        axes.errorbar(values, places + shift, xerr=reaches, fmt=marker, ms=3.5, lw=1, color=colour, label=label)
    names = [f"{row['name'][:_LONGEST_NAME]} ({row['concept']}){'*' * row['beats_control']}" for row in shown]
    axes.set_yticks(places, names)
    axes.invert_yaxis()
    axes.axvline(0, color="0.3", lw=0.6)
    axes.set_xlabel(f"{measured}\nBars are 95% intervals. A star marks a concept that beats its control.")
    axes.legend(frameon=False, loc="lower right")
    return figure
