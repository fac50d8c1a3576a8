"""The tables and figures of `ablate` and `steer`: the largest effects, each beside its control."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lc_ray.explanation.wording import was_tested
from lc_ray.plots import COLOURS, image_files, panels
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import parquet_bytes

_ABLATED_SHOWN = 20
_STEERED_SHOWN = 60
_LONGEST_NAME = 32
_GREY = "0.55"
_LEGEND = "Bars are 95% intervals. A star marks a concept that beats its control."


def table_files(name: str, table: pa.Table, draw: Callable[[], Figure] | None = None) -> dict[str, bytes]:
    """Make the files of a table, and of its figure if it has one, and return their contents by name."""
    files = {f"{name}.parquet": bytes(parquet_bytes(table))}
    files[f"{name}.csv"] = csv_bytes(table.to_pylist(), table.column_names)
    if draw:
        with warnings.catch_warnings():
            # A name may have a character that the font lacks, such as an emoji. It is drawn as a box.
            warnings.filterwarnings("ignore", "Glyph")
            files |= image_files(name, draw)
    return files


def draw_ablation(rows: list[dict[str, Any]], measured: str) -> Figure:
    """Draw the first of some rows of effects.parquet, with their intervals. `measured` labels the axis."""
    shown = [row for row in rows if was_tested(row)][:_ABLATED_SHOWN]
    figure, grid = panels(1, 1, 6.5, 1.3 + 0.24 * len(shown))
    axes = grid[0, 0]
    _draw_effects(axes, shown, with_layers=False)
    axes.set_xlabel(f"{measured}\n{_LEGEND}")
    axes.legend(frameon=False, loc="lower right")
    return figure


def draw_steering(rows: list[dict[str, Any]], max_perplexity: float) -> Figure:
    """Draw the first of some rows of steering.parquet: each effect with its interval, and what it cost."""
    shown = rows[:_STEERED_SHOWN]
    figure, grid = panels(1, 2, 3.75, 1.4 + 0.2 * len(shown))
    effects, costs = grid[0]
    effects.get_gridspec().set_width_ratios([5, 2])
    _draw_effects(effects, shown, with_layers=len({row["layer"] for row in rows}) > 1)
    effects.set_xlabel("change in the topic score")
    places = np.arange(len(shown))
    of_control = [row["control_perplexity"] / row["unsteered_perplexity"] for row in shown]
    costs.plot([row["perplexity_ratio"] for row in shown], places, "o", ms=3.5, color=COLOURS[0])
    costs.plot(of_control, places, "s", ms=3.5, color=_GREY)
    costs.axvline(1, color="0.3", lw=0.6)
    costs.axvline(max_perplexity, color=COLOURS[1], lw=1, ls="--", label="cap on perplexity")
    costs.set(xlabel="perplexity\n÷ unsteered", ylim=effects.get_ylim())
    costs.set_yticks(places, [""] * len(shown))
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    left_out = f" These are the first {len(shown)} of {len(rows):,}." if len(shown) < len(rows) else ""
    figure.supxlabel(_LEGEND + left_out, fontsize="medium")
    return figure


def _draw_effects(axes: Axes, rows: list[dict[str, Any]], with_layers: bool) -> None:
    """Draw each row's effect and control on a line of its own, from the top down."""
    places = np.arange(len(rows))
    series = (
        ("effect", "high", "the concept", COLOURS[0], "o", -0.15),
        ("control", "control_high", "random control", _GREY, "s", 0.15),
    )
    for mean, high, label, colour, marker, shift in series:
        values = [row[mean] for row in rows]
        reaches = [0 if row[high] is None else row[high] - row[mean] for row in rows]
        axes.errorbar(values, places + shift, xerr=reaches, fmt=marker, ms=3.5, lw=1, color=colour, label=label)
    axes.set_yticks(places, [_tick(row, with_layers) for row in rows])
    axes.set_ylim(max(1, len(rows)) - 0.4, -0.6)
    axes.axvline(0, color="0.3", lw=0.6)


def _tick(row: dict[str, Any], with_layer: bool) -> str:
    layer = f"layer {row['layer']}, " if with_layer else ""
    number = "" if row["concept"] is None else f" ({layer}{row['concept']})"
    return f"{row['name'][:_LONGEST_NAME]}{number}{'*' * row['beats_control']}"
