"""The tables and figures of `ablate` and `steer`: the largest effects, each beside its control."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from lc_ray import lettering, plots
from lc_ray.explanation.wording import was_tested
from lc_ray.plots import COLOURS, Plot
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import parquet_bytes

_ABLATED_SHOWN = 20
# So many rows fit on a page.
_STEERED_SHOWN = 48
_NAME_INCHES = 1.9
_CONCEPT: dict[str, Any] = {"color": COLOURS[0], "marker": "o", "ls": "", "ms": 3.2}
_CONTROL: dict[str, Any] = {"color": "0.5", "marker": "s", "ls": "", "ms": 3, "mfc": "white"}
# The concept is drawn this far above its row's middle, and the control as far below.
_SHIFT = 0.17


def table_files(name: str, table: pa.Table, draw: Callable[[], Plot] | None = None) -> dict[str, bytes]:
    """Make the files of a table, and of its figure if it has one, and return their contents by name."""
    files = {f"{name}.parquet": bytes(parquet_bytes(table))}
    files[f"{name}.csv"] = csv_bytes(table.to_pylist(), table.column_names)
    return files | (plots.image_files(name, draw) if draw else {})


def draw_ablation(rows: list[dict[str, Any]], measured: str) -> Plot:
    """Draw the first of some rows of effects.parquet, with their intervals. `measured` labels the axis."""
    tested = [row for row in rows if was_tested(row)]
    shown = tested[:_ABLATED_SHOWN]
    figure, (axes,) = plots.panels(1, 1, 0.75 + 0.18 * len(shown))
    entries = _draw_effects(axes, shown, with_layers=False)
    # The names of classes are the users' text.
    lines = textwrap.wrap(measured[0].upper() + measured[1:], 55, max_lines=2, placeholder="…")
    axes.set_xlabel("\n".join(lettering.legible(line, 3.5, size=8) for line in lines))
    plots.add_legend(figure, entries)
    figure.notes += _notes(len(shown), len(tested))
    return figure


def draw_steering(rows: list[dict[str, Any]], max_perplexity: float) -> Plot:
    """Draw the first of some rows of steering.parquet: each effect with its interval, and what it cost."""
    shown = rows[:_STEERED_SHOWN]
    figure, (effects, costs) = plots.panels(2, 2, 0.75 + 0.155 * len(shown), sharey=True, width_ratios=[2, 1])
    entries = _draw_effects(effects, shown, with_layers=len({row["layer"] for row in rows}) > 1)
    effects.set_xlabel("Change in the topic score")
    places = np.arange(len(shown))
    of_control = [row["control_perplexity"] / row["unsteered_perplexity"] for row in shown]
    costs.plot([row["perplexity_ratio"] for row in shown], places - _SHIFT, **_CONCEPT)
    costs.plot(of_control, places + _SHIFT, **_CONTROL)
    costs.axvline(1, color="0.3", lw=0.6, zorder=1)
    cap = costs.axvline(max_perplexity, color=COLOURS[1], lw=1, ls="--")
    costs.set_xlabel("Perplexity, relative\nto unsteered")
    costs.locator_params(axis="x", nbins=4)
    plots.add_legend(figure, [*entries, ("Cap on perplexity", cap)])
    figure.notes += _notes(len(shown), len(rows))
    return figure


def _notes(shown: int, available: int) -> list[str]:
    """Say how to read the effects, and how many of them are drawn."""
    if not shown:
        return ["No concept could be tested."]
    notes = ["Bars are 95% intervals.", "A star marks a concept that beats its control."]
    return [*notes, f"These are the first {shown} of {available:,}."] if shown < available else notes


def _draw_effects(axes: Axes, rows: list[dict[str, Any]], with_layers: bool) -> list[tuple[str, Any]]:
    """Draw each row's effect and control on a line of its own, from the top down, and return the legend's entries."""
    places = np.arange(len(rows))
    series = (
        ("effect", "high", "The concept", _CONCEPT, -_SHIFT),
        ("control", "control_high", "Random control", _CONTROL, _SHIFT),
    )
    entries = []
    for mean, high, label, style, shift in series:
        values = [row[mean] for row in rows]
        reaches = [0 if row[high] is None else row[high] - row[mean] for row in rows]
        entries.append((label, axes.errorbar(values, places + shift, xerr=reaches, elinewidth=0.9, **style)))
    axes.set_yticks(places, [_tick(row, with_layers) for row in rows])
    axes.set_ylim(max(1, len(rows)) - 0.4, -0.6)
    axes.axvline(0, color="0.3", lw=0.6, zorder=1)
    axes.locator_params(axis="x", nbins=6)
    return entries


def _tick(row: dict[str, Any], with_layer: bool) -> str:
    layer = f"layer {row['layer']}, " if with_layer else ""
    number = "" if row["concept"] is None else f" ({layer}#{row['concept']})"
    name = lettering.legible(row["name"], _NAME_INCHES - 0.4 * with_layer, keep_end=row["concept"] is None)
    return f"{name}{number}{'*' * row['beats_control']}"
