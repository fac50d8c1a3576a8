"""The plots of `lc-ray bcn train` and `lc-ray bcn neurons`."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from matplotlib.axes import Axes

from lc_ray import lettering, plots
from lc_ray.bcn.classifier.recall import with_recall
from lc_ray.plots import COLOURS, COLUMN_WIDTH, GREY, Plot

_GROUPS = {"held_out": ("Held-out occurrences", "-"), "unseen": ("Unseen word types", "--")}


def curve_files(curves: Mapping[str, pa.Table], figures: Mapping[str, Any], threshold: float) -> dict[str, bytes]:
    """Plot each group's precision against its recall, and return the image files by name.

    `figures` holds each group's scores at `threshold`, which are drawn as dots.
    """
    return plots.image_files("curve", partial(_curves, curves, figures, threshold))


def neuron_files(summary: Mapping[str, Any]) -> dict[str, bytes]:
    """Plot the summary of `lc-ray bcn neurons`, and return the image files by name."""
    return plots.image_files("neurons", partial(_neurons, summary))


def _curves(curves: Mapping[str, pa.Table], figures: Mapping[str, Any], threshold: float) -> Plot:
    figure, (axes,) = plots.panels(1, 1, 2.2, COLUMN_WIDTH)
    entries = []
    for (group, (name, dashes)), colour in zip(_GROUPS.items(), COLOURS, strict=False):
        points = curves[group].drop_null()
        if len(points):
            (line,) = axes.plot(points["recall"], points["precision"], dashes, color=colour)
            entries.append((name, line))
        if figures[group]["kept"]:
            at_threshold = with_recall(figures[group])
            axes.plot(at_threshold["recall"], at_threshold["precision"], "o", color=colour, ms=4.5, clip_on=False)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1))
    lowest = min(axes.get_ylim()[0], 0.95)
    axes.set_ylim(max(lowest, 0), 1 + 0.03 * (1 - lowest))
    plots.add_legend(figure, [*entries, (f"Threshold {threshold:.3g}", plots.key(color=GREY, marker="o", ls=""))])
    return figure


def _neurons(summary: Mapping[str, Any]) -> Plot:
    figure, (left, right) = plots.panels(2, 2, 2.2)
    _draw_accuracy(left, summary)
    _draw_layers(right, summary)
    plots.add_legend(figure, [(str(line.get_label()), line) for line in left.lines])
    return figure


def _draw_accuracy(axes: Axes, summary: Mapping[str, Any]) -> None:
    """Draw how a probe's accuracy grows with the number of neurons, for the best ones and for random ones."""
    sizes = [row["neurons"] for row in summary["curve"]]
    styles = {"ranked": ("Best neurons", COLOURS[0], "o-"), "random": ("Random neurons", "0.55", "s-")}
    for column, (label, colour, style) in styles.items():
        axes.semilogx(sizes, [row[column] for row in summary["curve"]], style, color=colour, ms=2.5, label=label)
    axes.axhline(summary["accuracy"], color=COLOURS[2], ls="--", lw=0.9, label=f"All {summary['neurons']:,}")
    axes.axhline(summary["control"], color=COLOURS[1], ls=":", label="Control task")
    axes.axvline(summary["fewest"], color="black", ls="-.", lw=0.6, label="Fewest that suffice")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    title = lettering.legible(summary["target"], 2.5, size=8, keep_end=True)
    axes.set(xlabel="Neurons (log scale)", ylabel="Test accuracy", title=title)


def _draw_layers(axes: Axes, summary: Mapping[str, Any]) -> None:
    """Draw how many of the chosen neurons each layer holds."""
    layers = summary["layers"]
    chosen_in_layer = Counter(neuron["layer"] for neuron in summary["chosen"])
    axes.bar(range(len(layers)), [chosen_in_layer[layer] for layer in layers], color=COLOURS[0])
    every = math.ceil(len(layers) / 13)
    axes.set_xticks(range(0, len(layers), every), layers[::every])
    axes.set(xlabel="Layer", ylabel="Neurons", title=f"The fewest that suffice ({summary['fewest']:,}), by layer")
    axes.locator_params(axis="y", integer=True)
