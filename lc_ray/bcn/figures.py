"""The classifier's curve, and the neurons' plot."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from lc_ray.plots import COLOURS, image_files, panels


def curve_files(curves: Mapping[str, pa.Table], figures: Mapping[str, Any], threshold: float) -> dict[str, bytes]:
    def draw() -> Any:
        figure, ((axes,),) = panels(1, 1, 4.8, 3.4)
        names = {"held_out": "held-out occurrences", "unseen": "word types never seen"}
        for (group, name), colour in zip(names.items(), COLOURS, strict=False):
            points = curves[group].drop_null()
            axes.plot(points["kept"], points["precision"], color=colour, label=name)
            if figures[group]["kept"]:
                axes.plot(figures[group]["kept"], figures[group]["precision"], "o", color=colour)
        axes.set(xlabel="share kept", ylabel="precision", xlim=(0, 1), title=f"Dots: the threshold, {threshold:g}")
        axes.legend(frameon=False)
        return figure

    return image_files("curve", draw)


def neuron_files(found: Mapping[str, Any]) -> dict[str, bytes]:
    def draw() -> Any:
        figure, ((left, right),) = panels(1, 2, 4.2, 3.5)
        sizes = [row["neurons"] for row in found["curve"]]
        for name, label, colour in (("ranked", "best neurons", COLOURS[0]), ("random", "random neurons", "0.5")):
            left.semilogx(sizes, [row[name] for row in found["curve"]], "o-", color=colour, ms=3, label=label)
        left.axhline(found["accuracy"], color=COLOURS[2], ls="--", lw=1, label=f"all {found['neurons']:,}")
        left.axhline(found["control"], color=COLOURS[1], ls=":", lw=1.3, label="control task, all")
        left.axvline(found["fewest"], color=COLOURS[0], lw=0.7)
        left.xaxis.set_major_formatter("{x:,.0f}")
        left.set(xlabel="neurons", ylabel="test accuracy", title=found["target"][:60])
        left.legend(frameon=False, fontsize=8, loc="lower right")
        layers = [str(layer) for layer in found["layers"]]
        right.bar(
            layers, [sum(str(n["layer"]) == layer for n in found["chosen"]) for layer in layers], color=COLOURS[0]
        )
        right.set(xlabel="layer", ylabel="neurons", title=f"The {found['fewest']:,} that suffice")
        right.yaxis.get_major_locator().set_params(integer=True)
        return figure

    return image_files("neurons", draw)
