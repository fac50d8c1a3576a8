"""What all figures share. Their colours suit colour-blind readers."""

import io
from collections.abc import Callable
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
# Names are the users' text, not mathematics. In an SVG they stay text, and the file repeats.
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "lc-ray"}
_FORMATS: dict[str, dict[str, Any]] = {"png": {"dpi": 200}, "svg": {"metadata": {"Date": None}, "dpi": 150}}


def image_files(name: str, draw: Callable[[], Figure]) -> dict[str, bytes]:
    """Draw a figure in the shared style, and return it as PNG and SVG, by file name."""
    files = {}
    with rc_context(_STYLE):
        figure = draw()
        for suffix, options in _FORMATS.items():
            image = io.BytesIO()
            figure.savefig(image, format=suffix, **options)
            files[f"{name}.{suffix}"] = image.getvalue()
    return files


def panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, Any]:
    """Make a figure with a grid of panels, each `width` by `height` inches, and return both."""
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
        axes.set_axisbelow(True)
    return figure, grid
