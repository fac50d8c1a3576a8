"""The study's figures."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.patches import Patch

from lc_ray import lettering, plots
from lc_ray.plots import COLOURS, COLUMN_WIDTH, GREY, MARKERS, PAGE_WIDTH, Plot
from lc_ray.run.facts import StructureFacts

MOST_POINTS = 20_000
# R² has no lower limit, and one very bad score must not flatten all the others.
LOWEST_SCORE = -1
_COLUMNS = {"offset": "By position", "k2": "By cluster, k = 2", "k5": "By cluster, k = 5", "best": "Best k"}
_LAYERS_A_FIGURE = 4
# The targets take the styles that follow these clusters', so that no target is taken for a cluster.
_CLUSTERS_IN_LEGEND = 5
_HATCHES = ("", "//////", "......", "xxxxxx")
# The dots are drawn in so many turns, so that no group lies wholly on top of another.
_TURNS = 4
Layers = Mapping[int, tuple[pa.Table, StructureFacts]]  # each layer's features, and its figures
Targets = tuple[list[str], np.ndarray]  # the targets' names, and each instance's place among those


def render(
    layers: Layers, offsets: np.ndarray, scores: Sequence[dict[str, Any]], targets: Targets, most_k: int
) -> dict[str, bytes]:
    """Draw the study's figures, and return the image files by name. `most_k` is the largest k that was tried."""
    files: dict[str, bytes] = {}
    numbers = list(layers)
    for page, first in enumerate(range(0, len(numbers), _LAYERS_A_FIGURE), 1):
        on_page = {layer: layers[layer] for layer in numbers[first : first + _LAYERS_A_FIGURE]}
        name = "components" if page == 1 else f"components-{page}"
        files |= plots.image_files(name, partial(_components, on_page, offsets, targets))
    files |= plots.image_files("silhouettes", partial(_silhouettes, layers, most_k))
    if scores:
        files |= plots.image_files("scores", partial(_scores, scores))
    return files


def cluster_style(number: int) -> dict[str, Any]:
    """Choose a cluster's colour and marker. No two of the first 161 have both alike."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def _components(layers: Layers, offsets: np.ndarray, targets: Targets) -> Plot:
    """Draw each layer's instances on its two components, coloured by target, by position and by each clustering."""
    target_names, target_numbers = targets
    columns = {"target": "By target"} | _COLUMNS if len(target_names) > 1 else _COLUMNS
    figure, grid = plots.panels(len(layers) * len(columns), len(columns), 0.45 + 5.9 / len(columns))
    shown = np.random.default_rng(0).permutation(len(offsets))[:MOST_POINTS]
    dots: dict[str, Any] = {"s": float(np.clip(3000 / len(shown), 0.4, 8)), "lw": 0, "rasterized": True}
    for number, (layer, (table, facts)) in enumerate(layers.items()):
        row = grid[number * len(columns) : (number + 1) * len(columns)]
        places = np.stack([table[name].to_numpy()[shown] for name in ("pc1", "pc2")], axis=1)
        for (column, title), axes in zip(columns.items(), row, strict=True):
            if column == "offset":
                axes.scatter(*places.T, c=offsets[shown], cmap="viridis", vmin=0, vmax=1, **dots)
            elif column == "target":
                _draw_groups(axes, places, _CLUSTERS_IN_LEGEND + target_numbers[shown], dots)
            else:
                _draw_groups(axes, places, table[column].to_numpy()[shown], dots)
            ending = f" = {facts.best_k}" if column == "best" else ""
            axes.set(title=title + ending, xlabel=f"PC1 ({facts.variance[0]:.1%})", xticks=[], yticks=[])
        row[0].set_ylabel(f"Layer {layer}\nPC2 ({facts.variance[1]:.1%})")
    _draw_position_key(grid[-len(_COLUMNS)])

    of_targets = lettering.legible_names(target_names, 1.5).values() if len(target_names) > 1 else []
    labels = [*(f"Cluster {number}" for number in range(_CLUSTERS_IN_LEGEND)), *of_targets]
    entries = [(label, plots.key(**cluster_style(number), ls="", ms=4.5)) for number, label in enumerate(labels)]
    plots.add_legend(figure, entries, most_columns=_CLUSTERS_IN_LEGEND)
    figure.notes.append("A dot is an instance. In brackets is each principal component’s share of the variance.")
    if len(shown) < len(offsets):
        figure.notes.append(f"A random {len(shown):,} of {len(offsets):,} are drawn.")
    return figure


def _draw_groups(axes: Axes, places: np.ndarray, groups: np.ndarray, dots: dict[str, Any]) -> None:
    """Draw a dot at each place, in the `cluster_style` of its group's number."""
    markers = groups % len(MARKERS)
    colours = np.array(COLOURS)[groups % len(COLOURS)]
    for turn in np.array_split(np.arange(len(groups)), _TURNS):
        for marker in np.unique(markers[turn]):
            members = turn[markers[turn] == marker]
            axes.scatter(places[members, 0], places[members, 1], c=colours[members], marker=MARKERS[marker], **dots)


def _draw_position_key(axes: Axes) -> None:
    """Draw the scale of positions in a sentence under a panel."""
    scale = axes.figure.colorbar(
        ScalarMappable(cmap="viridis"), ax=axes, location="bottom", shrink=0.7, aspect=12, pad=0.03
    )
    scale.set_ticks([0, 1], labels=["start", "end"])
    scale.outline.set_visible(False)
    scale.ax.tick_params(length=0, pad=2)


def _silhouettes(layers: Layers, most_k: int) -> Plot:
    """Draw each layer's silhouette for each k, with a ring around the best."""
    figure, (axes,) = plots.panels(1, 1, 2.3, COLUMN_WIDTH if len(layers) <= 3 else PAGE_WIDTH)
    ring: dict[str, Any] = {"marker": "o", "ms": 8, "mfc": "none", "ls": ""}
    entries = []
    for number, (layer, (_, facts)) in enumerate(layers.items()):
        found = dict(sorted((int(k), value) for k, value in facts.silhouettes.items()))
        style = plots.series(number)
        (line,) = axes.plot(list(found), list(found.values()), **style, ms=2.5)
        entries.append((f"Layer {layer}", line))
        if facts.best_k in found:
            axes.plot(facts.best_k, found[facts.best_k], color=style["color"], clip_on=False, **ring)
    axes.set(xlabel="Clusters, k", ylabel="Mean silhouette")
    bottom, top = axes.get_ylim()
    axes.set_ylim(min(0, bottom), max(0.01, 1.1 * top))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    plots.add_legend(figure, [*entries, ("Best k", plots.key(color=GREY, **ring))])
    at_the_end = [str(layer) for layer, (_, facts) in layers.items() if facts.best_k == most_k]
    if at_the_end:
        where = f"layer{'s' * (len(at_the_end) > 1)} {', '.join(at_the_end)}"
        figure.notes.append(f"In {where}, the best k is the largest that was tried, and a larger one may do better.")
    return figure


def _scores(scores: Sequence[dict[str, Any]]) -> Plot:
    """Draw the test scores as bars, with a line across each for its control."""
    rows = [row for row in scores if row["split"] == "test"]
    layers, probes, targets = (list(dict.fromkeys(row[key] for row in rows)) for key in ("layer", "probe", "target"))
    step = 0.8 / len(probes)
    lowest = min(0, *(min(row["score"], row["control"]) for row in rows))
    width = COLUMN_WIDTH if len(layers) == 1 else PAGE_WIDTH
    height = 2.1 if len(layers) <= 3 else 1.6
    figure, grid = plots.panels(len(layers), 3 if len(layers) <= 15 else 5, height, width, sharey=True)
    styles = [_bar_style(number) for number in range(len(probes))]
    for layer, axes in zip(layers, grid, strict=True):
        for number, (probe, style) in enumerate(zip(probes, styles, strict=True)):
            bars = [row for row in rows if (row["layer"], row["probe"]) == (layer, probe)]
            at = np.array([targets.index(row["target"]) - 0.4 + (number + 0.5) * step for row in bars])
            axes.bar(at, [max(row["score"], LOWEST_SCORE) for row in bars], step * 0.92, **style)
            controls = [max(row["control"], LOWEST_SCORE) for row in bars]
            axes.hlines(controls, at - step * 0.46, at + step * 0.46, "k", lw=1.3, clip_on=False)
            is_cut_off = [min(row["score"], row["control"]) < LOWEST_SCORE for row in bars]
            axes.plot(at[is_cut_off], [LOWEST_SCORE - 0.06] * sum(is_cut_off), "kv", ms=2.5)
        axes.axhline(0, color=GREY, lw=0.6)
        axes.set(title=f"Layer {layer}", xticks=range(len(targets)), xticklabels=targets)
    grid[0].set_ylim(max(lowest, LOWEST_SCORE - 0.07) - 0.05 if lowest else 0, 1)
    plots.label_edges(grid, "What is predicted", "Test score")

    entries: list[tuple[str, Any]] = [(probe, Patch(**style)) for probe, style in zip(probes, styles, strict=True)]
    entries.append(("Control (shuffled)", plots.key(color="black", lw=1.3)))
    if lowest < LOWEST_SCORE:
        entries.append((f"Below −{-LOWEST_SCORE}", plots.key(color="black", marker="v", ls="", ms=2.5)))
    plots.add_legend(figure, entries)
    figure.notes.append("The score is macro-F1 for clusters (k2, k5), and R² for principal components (pc1, pc2).")
    return figure


def _bar_style(number: int) -> dict[str, Any]:
    """Choose a probe's colour, and a pattern for grey print."""
    hatch = _HATCHES[number % len(_HATCHES)]
    return {"facecolor": COLOURS[number], "edgecolor": "white", "lw": 0, "hatch": hatch, "hatch_linewidth": 0.4}
