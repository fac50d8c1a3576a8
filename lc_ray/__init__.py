"""See which concepts a transformer has learned.

The names below are the public API. Each is imported on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lc_ray.bcn.building.stages import build_bcn
    from lc_ray.bcn.classifier.stages import train_classifier
    from lc_ray.cluster.kmeans import kmeans
    from lc_ray.cluster.tree import cut
    from lc_ray.cluster.ward import ward
    from lc_ray.comparison.compare import compare
    from lc_ray.discovery.discover import discover
    from lc_ray.errors import InputError, MissingPartError
    from lc_ray.labels.api import import_labels, rename_annotator, rename_label, undo_labels
    from lc_ray.point_of_view.stages import pov
    from lc_ray.run.reading import Run, open_run

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "MissingPartError",
    "Run",
    "build_bcn",
    "compare",
    "cut",
    "discover",
    "import_labels",
    "kmeans",
    "open_run",
    "pov",
    "rename_annotator",
    "rename_label",
    "train_classifier",
    "undo_labels",
    "ward",
]

_HOMES = {
    "InputError": "errors",
    "MissingPartError": "errors",
    "Run": "run.reading",
    "build_bcn": "bcn.building.stages",
    "compare": "comparison.compare",
    "cut": "cluster.tree",
    "discover": "discovery.discover",
    "import_labels": "labels.api",
    "kmeans": "cluster.kmeans",
    "open_run": "run.reading",
    "pov": "point_of_view.stages",
    "rename_annotator": "labels.api",
    "rename_label": "labels.api",
    "train_classifier": "bcn.classifier.stages",
    "undo_labels": "labels.api",
    "ward": "cluster.ward",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lc_ray' has no attribute {name!r}")
    return getattr(import_module(f"lc_ray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
