"""The study's figures."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from lc_ray.plots import COLOURS, image_files, panels

MOST_POINTS = 20_000
_ROWS = {"offset": "by position", "k2": "by cluster, k = 2", "k5": "k = 5", "best": "the best k"}
_LAYERS_A_FIGURE = 4
Layers = Mapping[int, tuple[pa.Table, dict[str, Any]]]  # each layer's features, and its figures


def render(layers: Layers, offsets: np.ndarray, scores: Sequence[dict[str, Any]]) -> dict[str, bytes]:
    """Draw the study's figures, and return the image files by name."""
    files: dict[str, bytes] = {}
    numbers = list(layers)
    for page, first in enumerate(range(0, len(numbers), _LAYERS_A_FIGURE), 1):
        on_page = {layer: layers[layer] for layer in numbers[first : first + _LAYERS_A_FIGURE]}
        name = "components" if page == 1 else f"components-{page}"
        files |= image_files(name, partial(_components, on_page, offsets))
    files |= image_files("silhouettes", partial(_silhouettes, layers))
    if scores:
        files |= image_files("scores", partial(_scores, scores))
    return files


def _components(layers: Layers, offsets: np.ndarray) -> Figure:
    """Draw each layer's instances on its two components, coloured by position and by each clustering."""
    figure, grid = panels(len(layers), len(_ROWS), 2.9, 2.7)
    shown = np.random.default_rng(0).permutation(len(offsets))[:MOST_POINTS]
    size = float(np.clip(12_000 / len(shown), 0.8, 12))
    for (layer, (table, info)), row in zip(layers.items(), grid, strict=True):
        x, y = (table[name].to_numpy()[shown] for name in ("pc1", "pc2"))
        for (column, title), axes in zip(_ROWS.items(), row, strict=True):
            if column == "offset":
                dots = axes.scatter(x, y, size, offsets[shown], cmap="viridis", vmin=0, vmax=1, lw=0, rasterized=True)
                figure.colorbar(dots, ax=axes, ticks=[0, 1], format=lambda at, _: "end" if at else "start", shrink=0.7)
            else:
                clusters = table[column].to_numpy()
                colours = cluster_colours(int(clusters.max()) + 1)[clusters[shown]]
                axes.scatter(x, y, size, colours, lw=0, rasterized=True)
            ending = f" = {info['best_k']}" if column == "best" else ""
            axes.set(title=f"Layer {layer}, {title}{ending}", xticks=[], yticks=[])
            axes.set_xlabel(f"pc1 ({info['variance'][0]:.1%})")
        row[0].set_ylabel(f"pc2 ({info['variance'][1]:.1%})")
    return figure


def cluster_colours(count: int) -> np.ndarray:
    """Return `count` colours that are easy to tell apart. They repeat after 46."""
    from matplotlib import colormaps, colors

    more = [
        colors.to_hex(colour) for name in ("tab20b", "tab20c") for colour in colormaps[name](np.arange(20) * 7 % 20)
    ]
    return np.resize([*COLOURS[:-1], *more], count)


def _silhouettes(layers: Layers) -> Figure:
    figure, ((axes,),) = panels(1, 1, 6.4, 2.9)
    for (layer, (_, info)), colour in zip(layers.items(), cluster_colours(len(layers)), strict=True):
        found = {int(k): value for k, value in info["silhouettes"].items()}
        axes.plot(list(found), list(found.values()), "o-", ms=2.5, lw=1.2, color=colour, label=f"layer {layer}")
    axes.set(xlabel="k", ylabel="silhouette")
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure


def _scores(scores: Sequence[dict[str, Any]]) -> Figure:
    """Draw the test scores as bars, with a line across each for its control."""
    rows = [row for row in scores if row["split"] == "test"]
    layers, probes, targets = (list(dict.fromkeys(row[key] for row in rows)) for key in ("layer", "probe", "target"))
    across = min(len(layers), 3)
    step = 0.8 / len(probes)
    figure, grid = panels(math.ceil(len(layers) / across), across, 4.2, 2.9)
    for axes in grid.flat[len(layers) :]:
        axes.set_visible(False)
    for layer, axes in zip(layers, grid.flat, strict=False):
        for i, (probe, colour) in enumerate(zip(probes, cluster_colours(len(probes)), strict=True)):
            bars = [row for row in rows if (row["layer"], row["probe"]) == (layer, probe)]
            at = np.array([targets.index(row["target"]) - 0.4 + (i + 0.5) * step for row in bars])
            axes.bar(at, [max(row["score"], 0) for row in bars], step * 0.92, color=colour, label=probe)
            controls = [max(row["control"], 0) for row in bars]
            axes.hlines(
                controls,
                at - step * 0.46,
                at + step * 0.46,
                "k",
                lw=1.5,
                label="shuffled" if probe == probes[-1] else None,
                clip_on=False,
            )
        axes.set(
            title=f"Layer {layer}",
            ylim=(0, 1),
            ylabel="test macro-F1 (k), R² (pc)",
            xticks=range(len(targets)),
            xticklabels=targets,
        )
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure
