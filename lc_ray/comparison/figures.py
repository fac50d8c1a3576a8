"""The comparison's figures. Their markers suit print."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lc_ray.align.overlap import FATES
from lc_ray.plots import COLOURS, image_files, panels

Row = dict[str, Any]
_MARKERS = "os^DvP"
# As the paper groups them. Tag sets with other names go with the lexicons, or in panels of their own.
_GROUPS = {
    "Spelling": ("ngram", "prefix", "suffix", "casing"),
    "Parts of speech": ("pos", "pos_coarse", "pos_nltk", "upos", "xpos"),
    "Syntax and position": ("ccg", "chunk", "first_word", "last_word"),
}
_LINES = 5


def render(alignment: list[Row], flows: list[Row], matching: list[Row]) -> dict[str, bytes]:
    """Draw each figure that there are rows for, and return the image files by name."""
    figures = {"alignment": (_alignment, alignment), "flow": (_flow, flows), "matching": (_matching, matching)}
    files: dict[str, bytes] = {}
    for name, (draw, rows) in figures.items():
        if rows:
            files |= image_files(name, partial(draw, rows))
    return files


def _alignment(rows: list[Row]) -> Figure:
    """Draw a row of panels for each run: aligned concepts by layer, as a share of each tag set's highest in any run.

    A dotted line under each tag set's is its chance level.
    """
    runs = _distinct(rows, "run")
    groups = _panel_groups(_distinct(rows, "tagset"))
    # Scaled to its own highest count, a run with a tenth of another's aligned concepts would look the same.
    highest = {row["tagset"]: row["aligned"] for row in sorted(rows, key=lambda row: row["aligned"])}
    figure, grid = _grid(len(runs), len(groups), 3.1)
    for run, row_of_axes in zip(runs, grid, strict=True):
        row_of_axes[0].set_ylabel(f"{run}\naligned concepts / most")
        run_rows = [row for row in rows if row["run"] == run]
        for (title, tagsets), axes in zip(groups, row_of_axes, strict=True):
            _draw_tagsets(axes, run_rows, tagsets, highest)
            axes.set(title=title if run == runs[0] else "", ylim=(-0.04, 1.04))
    return figure


def _panel_groups(tagsets: list[str]) -> list[tuple[str, list[str]]]:
    """Deal the tag sets out to panels, and return each panel's title and tag sets."""
    groups = [(title, [name for name in names if name in tagsets]) for title, names in _GROUPS.items()]
    rest = [name for name in tagsets if not any(name in names for names in _GROUPS.values())]
    groups += [("Meaning and others", rest[start : start + _LINES]) for start in range(0, len(rest), _LINES)]
    return [(title, names) for title, names in groups if names]


def _draw_tagsets(axes: Any, rows: list[Row], tagsets: list[str], highest: dict[str, int]) -> None:
    lines = []
    labels = []
    for name, colour, marker in zip(tagsets, cycle(COLOURS), cycle(_MARKERS)):
        own = [row for row in rows if row["tagset"] == name]
        layers = [row["layer"] for row in own]
        counts = [row["aligned"] for row in own]
        if counts:
            most = max(counts)
            shares = [count / max(highest[name], 1) for count in counts]
            lines += axes.plot(layers, shares, color=colour, marker=marker, ms=3.5, lw=1.3)
            labels.append(f"{name} ({most:,})")
            if all(row["chance"] is not None for row in own):
                by_chance = [min(row["chance"] / max(highest[name], 1), 1) for row in own]
                axes.plot(layers, by_chance, color=colour, ls=":", marker="_", ms=3.5, lw=1)
    _legend(axes, lines, labels)


def _flow(rows: list[Row]) -> Figure:
    """Draw, for each run, how many of a layer's concepts are kept, split or merged in the next."""
    runs = _distinct(rows, "run")
    figure, (row_of_axes,) = _grid(1, len(runs), 3.1)
    for run, axes in zip(runs, row_of_axes, strict=True):
        selected = [row for row in rows if row["run"] == run]
        bars = []
        below = [0] * len(selected)
        for fate, colour in zip(FATES, COLOURS, strict=False):
            bars.append(
                axes.bar(
                    [row["layer"] for row in selected], [row[fate] for row in selected], bottom=below, color=colour
                )
            )
            below = [height + row[fate] for height, row in zip(below, selected, strict=True)]
        axes.set(title=run, ylabel="concepts, by fate in the next layer")
        _legend(axes, bars, FATES)
    _share_the_y_axis(figure)
    return figure


def _matching(rows: list[Row]) -> Figure:
    """Draw each run's shared and particular concepts against each other run, and against itself resampled."""
    pairs = list(dict.fromkeys((row["run"], row["other_run"]) for row in rows))
    figure, grid = _grid(len(pairs), 2, 2.7)
    for (run, other), row_of_axes in zip(pairs, grid, strict=True):
        selected = [row for row in rows if (row["run"], row["other_run"]) == (run, other)]
        layers = [row["layer"] for row in selected]
        for verdict, axes in zip(("shared", "particular"), row_of_axes, strict=True):
            lines = axes.plot(layers, [row[verdict] for row in selected], "o-", color=COLOURS[0], ms=3.5)
            lines += axes.plot(
                layers, [row[f"{verdict}_against_itself"] for row in selected], "s--", color="0.5", ms=3.5
            )
            axes.set(title=f"{run}: {verdict}", ylabel="concepts")
            _legend(axes, lines, [f"against {other}", "itself, resampled"])
    _share_the_y_axis(figure)
    return figure


def _share_the_y_axis(figure: Figure) -> None:
    """Give all panels one scale from 0, so that equal heights mean equal counts."""
    top = 1.05 * max(1, *(axes.dataLim.y1 for axes in figure.axes))
    for axes in figure.axes:
        axes.set_ylim(0, top)
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))


def _grid(rows: int, columns: int, height: float) -> tuple[Figure, Any]:
    figure, grid = panels(rows, columns, 3.2, height)
    for axes in grid.flat:
        axes.set_xlabel("layer")
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    return figure, grid


def _legend(axes: Any, handles: Sequence[Any], labels: Sequence[str]) -> None:
    if handles:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.24)}
        axes.legend(handles, labels, **place, ncols=2, frameon=False, fontsize=8, columnspacing=1, handlelength=1.6)


def _distinct(rows: list[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))
