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
    """Each figure that there are rows for, by file name."""
    files: dict[str, bytes] = {}
    for name, draw, rows in (
        ("alignment", _alignment, alignment),
        ("flow", _flow, flows),
        ("matching", _matching, matching),
    ):
        files |= image_files(name, partial(draw, rows)) if rows else {}
    return files


def _alignment(rows: list[Row]) -> Figure:
    """A row of panels for each run: aligned concepts by layer, as a share of each tag set's most."""
    runs, tagsets = _distinct(rows, "run"), _distinct(rows, "tagset")
    groups = [(title, [name for name in names if name in tagsets]) for title, names in _GROUPS.items()]
    rest = [name for name in tagsets if not any(name in names for names in _GROUPS.values())]
    groups += [("Meaning and others", rest[i : i + _LINES]) for i in range(0, len(rest), _LINES)]
    groups = [(title, names) for title, names in groups if names]
    figure, grid = _grid(len(runs), len(groups), 3.1)
    for run, row_of_axes in zip(runs, grid, strict=True):
        row_of_axes[0].set_ylabel(f"{run}\naligned concepts / most")
        for (title, names), axes in zip(groups, row_of_axes, strict=True):
            lines, labels = [], []
            for name, colour, marker in zip(names, cycle(COLOURS), cycle(_MARKERS)):
                if own := [row for row in rows if (row["run"], row["tagset"]) == (run, name)]:
                    most = max(row["aligned"] for row in own)
                    shares = [row["aligned"] / max(most, 1) for row in own]
                    lines += axes.plot(
                        [row["layer"] for row in own], shares, color=colour, marker=marker, ms=3.5, lw=1.3
                    )
                    labels.append(f"{name} ({most:,})")
            axes.set(title=title if run == runs[0] else "", ylim=(-0.04, 1.04))
            _legend(axes, lines, labels)
    return figure


def _flow(rows: list[Row]) -> Figure:
    runs = _distinct(rows, "run")
    figure, (row_of_axes,) = _grid(1, len(runs), 3.1)
    for run, axes in zip(runs, row_of_axes, strict=True):
        own, bars = [row for row in rows if row["run"] == run], []
        below = [0] * len(own)
        for fate, colour in zip(FATES, COLOURS, strict=False):
            bars.append(axes.bar([row["layer"] for row in own], [row[fate] for row in own], bottom=below, color=colour))
            below = [height + row[fate] for height, row in zip(below, own, strict=True)]
        axes.set(title=run, ylabel="concepts, by fate in the next layer")
        _legend(axes, bars, FATES)
    return figure


def _matching(rows: list[Row]) -> Figure:
    """For each run against each other: shared and particular concepts, and the same against itself."""
    pairs = list(dict.fromkeys((row["run"], row["other_run"]) for row in rows))
    figure, grid = _grid(len(pairs), 2, 2.7)
    for (run, other), row_of_axes in zip(pairs, grid, strict=True):
        own = [row for row in rows if (row["run"], row["other_run"]) == (run, other)]
        layers = [row["layer"] for row in own]
        for verdict, axes in zip(("shared", "particular"), row_of_axes, strict=True):
            lines = axes.plot(layers, [row[verdict] for row in own], "o-", color=COLOURS[0], ms=3.5)
            lines += axes.plot(layers, [row[f"{verdict}_against_itself"] for row in own], "s--", color="0.5", ms=3.5)
            axes.set(title=f"{run}: {verdict}", ylabel="concepts", ylim=(0, None))
            _legend(axes, lines, [f"against {other}", "itself, resampled"])
    return figure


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
