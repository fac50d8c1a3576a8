"""See which concepts a transformer has learned.

The names below are the public API. Each is imported on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lc_ray.bcn.building.estimate import estimate_bcn
    from lc_ray.bcn.building.stages import build_bcn
    from lc_ray.bcn.classifier.stages import train_classifier
    from lc_ray.bcn.packs.making import pack_concepts
    from lc_ray.bcn.packs.pack import Pack, open_pack
    from lc_ray.cluster.kmeans import kmeans
    from lc_ray.cluster.tree import cut
    from lc_ray.cluster.ward import ward
    from lc_ray.comparison.autoencoders.matching import compare_sae
    from lc_ray.comparison.compare import compare
    from lc_ray.counterparts.any_command import run_command
    from lc_ray.counterparts.data_sets import evaluate_tagger, export_bcn, find_neurons, train_tagger
    from lc_ray.counterparts.labelling import export_labels, label_agreement, suggest_labels
    from lc_ray.counterparts.runs import export_run, import_run, serve, status
    from lc_ray.discovery.discover import discover
    from lc_ray.discovery.estimate import estimate
    from lc_ray.errors import InputError, MissingPartError
    from lc_ray.explanation.ablating.stages import ablate
    from lc_ray.explanation.explaining.explain import explain
    from lc_ray.explanation.steering.promoting import promoted_words
    from lc_ray.explanation.steering.steer import steer
    from lc_ray.labels.api import import_labels, rename_annotator, rename_label, undo_labels
    from lc_ray.point_of_view.stages import pov
    from lc_ray.reproduction.stages import reproduce
    from lc_ray.run.garbage import collect_garbage
    from lc_ray.run.reading import Run, open_run

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "MissingPartError",
    "Pack",
    "Run",
    "ablate",
    "build_bcn",
    "collect_garbage",
    "compare",
    "compare_sae",
    "cut",
    "discover",
    "estimate",
    "estimate_bcn",
    "evaluate_tagger",
    "explain",
    "export_bcn",
    "export_labels",
    "export_run",
    "find_neurons",
    "import_labels",
    "import_run",
    "kmeans",
    "label_agreement",
    "open_pack",
    "open_run",
    "pack_concepts",
    "pov",
    "promoted_words",
    "rename_annotator",
    "rename_label",
    "reproduce",
    "run_command",
    "serve",
    "status",
    "steer",
    "suggest_labels",
    "train_classifier",
    "train_tagger",
    "undo_labels",
    "ward",
]

_HOMES = {
    "InputError": "errors",
    "MissingPartError": "errors",
    "Pack": "bcn.packs.pack",
    "Run": "run.reading",
    "ablate": "explanation.ablating.stages",
    "build_bcn": "bcn.building.stages",
    "collect_garbage": "run.garbage",
    "compare": "comparison.compare",
    "compare_sae": "comparison.autoencoders.matching",
    "cut": "cluster.tree",
    "discover": "discovery.discover",
    "estimate": "discovery.estimate",
    "estimate_bcn": "bcn.building.estimate",
    "evaluate_tagger": "counterparts.data_sets",
    "explain": "explanation.explaining.explain",
    "export_bcn": "counterparts.data_sets",
    "export_labels": "counterparts.labelling",
    "export_run": "counterparts.runs",
    "find_neurons": "counterparts.data_sets",
    "import_labels": "labels.api",
    "import_run": "counterparts.runs",
    "kmeans": "cluster.kmeans",
    "label_agreement": "counterparts.labelling",
    "open_pack": "bcn.packs.pack",
    "open_run": "run.reading",
    "pack_concepts": "bcn.packs.making",
    "pov": "point_of_view.stages",
    "promoted_words": "explanation.steering.promoting",
    "rename_annotator": "labels.api",
    "rename_label": "labels.api",
    "reproduce": "reproduction.stages",
    "run_command": "counterparts.any_command",
    "serve": "counterparts.runs",
    "status": "counterparts.runs",
    "steer": "explanation.steering.steer",
    "suggest_labels": "counterparts.labelling",
    "train_classifier": "bcn.classifier.stages",
    "train_tagger": "counterparts.data_sets",
    "undo_labels": "labels.api",
    "ward": "cluster.ward",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lc_ray' has no attribute {name!r}")
    return getattr(import_module(f"lc_ray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
