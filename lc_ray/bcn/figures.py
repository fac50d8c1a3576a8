"""The plots of `lc-ray bcn train` and `lc-ray bcn neurons`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from lc_ray.bcn.classifier.recall import with_recall
from lc_ray.plots import COLOURS, image_files, panels


def curve_files(curves: Mapping[str, pa.Table], figures: Mapping[str, Any], threshold: float) -> dict[str, bytes]:
    """Plot each group's precision against its recall, and return the image files by name.

    `figures` holds each group's scores at `threshold`, which are drawn as dots.
    """

    def draw() -> Any:
        figure, grid = panels(1, 1, 4.8, 3.4)
        axes = grid[0][0]
        names = {"held_out": "held-out occurrences", "unseen": "word types never seen"}
        for (group, name), colour in zip(names.items(), COLOURS, strict=False):
            points = curves[group].drop_null()
            axes.plot(points["recall"], points["precision"], color=colour, label=name)
            if figures[group]["kept"]:
                axes.plot(with_recall(figures[group])["recall"], figures[group]["precision"], "o", color=colour)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), title=f"Dots: the threshold, {threshold:g}")
        axes.legend(frameon=False)
        return figure

    return image_files("curve", draw)


def neuron_files(summary: Mapping[str, Any]) -> dict[str, bytes]:
    """Plot the summary of `lc-ray bcn neurons`, and return the image files by name."""

    def draw() -> Any:
        figure, grid = panels(1, 2, 4.2, 3.5)
        left, right = grid[0]
        _draw_accuracy(left, summary)
        _draw_layers(right, summary)
        return figure

    return image_files("neurons", draw)


def _draw_accuracy(axes: Any, summary: Mapping[str, Any]) -> None:
    """Draw how a probe's accuracy grows with the number of neurons, for the best ones and for random ones."""
    sizes = [row["neurons"] for row in summary["curve"]]
    for column, label, colour in (("ranked", "best neurons", COLOURS[0]), ("random", "random neurons", "0.5")):
        accuracies = [row[column] for row in summary["curve"]]
        axes.semilogx(sizes, accuracies, "o-", color=colour, ms=3, label=label)
    axes.axhline(summary["accuracy"], color=COLOURS[2], ls="--", lw=1, label=f"all {summary['neurons']:,}")
    axes.axhline(summary["control"], color=COLOURS[1], ls=":", lw=1.3, label="control task, all")
    axes.axvline(summary["fewest"], color=COLOURS[0], lw=0.7)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="neurons", ylabel="test accuracy", title=summary["target"][:60])
    axes.legend(frameon=False, fontsize=8, loc="lower right")


def _draw_layers(axes: Any, summary: Mapping[str, Any]) -> None:
    """Draw how many of the chosen neurons each layer holds."""
    chosen_in_layer = Counter(neuron["layer"] for neuron in summary["chosen"])
    names = [str(layer) for layer in summary["layers"]]
    heights = [chosen_in_layer[layer] for layer in summary["layers"]]
    axes.bar(names, heights, color=COLOURS[0])
    axes.set(xlabel="layer", ylabel="neurons", title=f"The {summary['fewest']:,} that suffice")
    axes.yaxis.get_major_locator().set_params(integer=True)
