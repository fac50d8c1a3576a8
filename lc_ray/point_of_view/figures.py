"""The study's figures."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lc_ray.plots import COLOURS, image_files, panels
from lc_ray.run.facts import StructureFacts

MOST_POINTS = 20_000
# R² has no lower limit, and one very bad score must not flatten all the others.
LOWEST_SCORE = -1
_ROWS = {"offset": "by position", "k2": "by cluster, k = 2", "k5": "k = 5", "best": "the best k"}
_LAYERS_A_FIGURE = 4
Layers = Mapping[int, tuple[pa.Table, StructureFacts]]  # each layer's features, and its figures
Targets = tuple[list[str], np.ndarray]  # the targets' names, and each instance's place among those


def render(layers: Layers, offsets: np.ndarray, scores: Sequence[dict[str, Any]], targets: Targets) -> dict[str, bytes]:
    """Draw the study's figures, and return the image files by name."""
    files: dict[str, bytes] = {}
    numbers = list(layers)
    for page, first in enumerate(range(0, len(numbers), _LAYERS_A_FIGURE), 1):
        on_page = {layer: layers[layer] for layer in numbers[first : first + _LAYERS_A_FIGURE]}
        name = "components" if page == 1 else f"components-{page}"
        files |= image_files(name, partial(_components, on_page, offsets, targets))
    files |= image_files("silhouettes", partial(_silhouettes, layers))
    if scores:
        files |= image_files("scores", partial(_scores, scores))
    return files


def _components(layers: Layers, offsets: np.ndarray, targets: Targets) -> Figure:
    """Draw each layer's instances on its two components, coloured by target, by position and by each clustering."""
    target_names, target_numbers = targets
    columns = {"target": "by target"} | _ROWS if len(target_names) > 1 else _ROWS
    figure, grid = panels(len(layers), len(columns), 2.9, 2.7)
    shown = np.random.default_rng(0).permutation(len(offsets))[:MOST_POINTS]
    size = float(np.clip(12_000 / len(shown), 0.8, 12))
    for (layer, (table, facts)), row in zip(layers.items(), grid, strict=True):
        x, y = (table[name].to_numpy()[shown] for name in ("pc1", "pc2"))
        for (column, title), axes in zip(columns.items(), row, strict=True):
            if column == "offset":
                dots = axes.scatter(x, y, size, offsets[shown], cmap="viridis", vmin=0, vmax=1, lw=0, rasterized=True)
                figure.colorbar(dots, ax=axes, ticks=[0, 1], format=lambda at, _: "end" if at else "start", shrink=0.7)
            elif column == "target":
                axes.scatter(
                    x, y, size, _target_colours(len(target_names))[target_numbers[shown]], lw=0, rasterized=True
                )
            else:
                clusters = table[column].to_numpy()
                colours = cluster_colours(int(clusters.max()) + 1)[clusters[shown]]
                axes.scatter(x, y, size, colours, lw=0, rasterized=True)
            ending = f" = {facts.best_k}" if column == "best" else ""
            axes.set(title=f"Layer {layer}, {title}{ending}", xticks=[], yticks=[])
            axes.set_xlabel(f"pc1 ({facts.variance[0]:.1%})")
        row[0].set_ylabel(f"pc2 ({facts.variance[1]:.1%})")
    if len(target_names) > 1:
        dots = [Line2D([], [], marker="o", lw=0, color=colour) for colour in _target_colours(len(target_names))]
        figure.legend(dots, target_names, loc="outside upper left", ncols=6, frameon=False)
    return figure


def _target_colours(count: int) -> np.ndarray:
    """Return colours that the first five clusters don't have, so that no target is taken for a cluster."""
    return np.resize(["#332288", "#ddaa33", *cluster_colours(46)[5:]], count)


def cluster_colours(count: int) -> np.ndarray:
    """Return `count` colours that are easy to tell apart. They repeat after 46."""
    from matplotlib import colormaps, colors

    more = [
        colors.to_hex(colour) for name in ("tab20b", "tab20c") for colour in colormaps[name](np.arange(20) * 7 % 20)
    ]
    return np.resize([*COLOURS[:-1], *more], count)


def _silhouettes(layers: Layers) -> Figure:
    figure, ((axes,),) = panels(1, 1, 6.4, 2.9)
    for (layer, (_, facts)), colour in zip(layers.items(), cluster_colours(len(layers)), strict=True):
        found = {int(k): value for k, value in facts.silhouettes.items()}
        axes.plot(list(found), list(found.values()), "o-", ms=2.5, lw=1.2, color=colour, label=f"layer {layer}")
        if facts.best_k in found:
            axes.plot(facts.best_k, found[facts.best_k], "o", ms=9, mfc="none", color=colour)
    axes.set(xlabel="k, the number of clusters", ylabel="silhouette (higher is better)")
    bottom, top = axes.get_ylim()
    axes.set_ylim(min(0, bottom), max(0.01, 1.1 * top))
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure


def _scores(scores: Sequence[dict[str, Any]]) -> Figure:
    """Draw the test scores as bars, with a line across each for its control."""
    rows = [row for row in scores if row["split"] == "test"]
    layers, probes, targets = (list(dict.fromkeys(row[key] for row in rows)) for key in ("layer", "probe", "target"))
    across = min(len(layers), 3)
    step = 0.8 / len(probes)
    lowest = max(LOWEST_SCORE, min(0, *(min(row["score"], row["control"]) for row in rows)))
    figure, grid = panels(math.ceil(len(layers) / across), across, 4.2, 2.9)
    for axes in grid.flat[len(layers) :]:
        axes.set_visible(False)
    for layer, axes in zip(layers, grid.flat, strict=False):
        for i, (probe, colour) in enumerate(zip(probes, cluster_colours(len(probes)), strict=True)):
            bars = [row for row in rows if (row["layer"], row["probe"]) == (layer, probe)]
            at = np.array([targets.index(row["target"]) - 0.4 + (i + 0.5) * step for row in bars])
            axes.bar(at, [max(row["score"], LOWEST_SCORE) for row in bars], step * 0.92, color=colour, label=probe)
            controls = [max(row["control"], LOWEST_SCORE) for row in bars]
            axes.hlines(
                controls,
                at - step * 0.46,
                at + step * 0.46,
                "k",
                lw=1.5,
                label="control (shuffled)" if probe == probes[-1] else None,
                clip_on=False,
            )
            is_cut_off = [min(row["score"], row["control"]) < LOWEST_SCORE for row in bars]
            axes.plot(at[is_cut_off], [LOWEST_SCORE - 0.04] * sum(is_cut_off), "kv", ms=3)
        axes.axhline(0, color="0.4", lw=0.8)
        axes.set(
            title=f"Layer {layer}",
            ylim=(lowest - 0.08 if lowest else 0, 1),
            ylabel="test macro-F1 (k), R² (pc)",
            xticks=range(len(targets)),
            xticklabels=targets,
        )
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure
