"""See which concepts a transformer has learned.

The names below are the public API. Each is imported on first use, so importing the package is instant.
"""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lc_ray.bcn.building.estimate import estimate_bcn as estimate_bcn
    from lc_ray.bcn.building.stages import build_bcn as build_bcn
    from lc_ray.bcn.classifier.stages import train_classifier as train_classifier
    from lc_ray.bcn.differing.stages import diff_bcn as diff_bcn
    from lc_ray.bcn.exporting.stages import export_bcn as export_bcn
    from lc_ray.bcn.neurons.stages import find_neurons as find_neurons
    from lc_ray.bcn.packs.making import pack_concepts as pack_concepts
    from lc_ray.bcn.packs.pack import Pack as Pack
    from lc_ray.bcn.packs.pack import open_pack as open_pack
    from lc_ray.bcn.searching.search import search_bcn as search_bcn
    from lc_ray.cli.calling import run_command as run_command
    from lc_ray.cluster.agglomerative import AgglomerativeClustering as AgglomerativeClustering
    from lc_ray.cluster.kmeans import kmeans as kmeans
    from lc_ray.cluster.tree import cut as cut
    from lc_ray.cluster.ward import ward as ward
    from lc_ray.comparison.autoencoders.matching import compare_sae as compare_sae
    from lc_ray.comparison.compare import compare as compare
    from lc_ray.discovery.discover import discover as discover
    from lc_ray.discovery.estimate import estimate as estimate
    from lc_ray.errors import InputError as InputError
    from lc_ray.errors import MissingPartError as MissingPartError
    from lc_ray.explanation.ablating.stages import ablate as ablate
    from lc_ray.explanation.explaining.explain import explain as explain
    from lc_ray.explanation.steering.promoting import promoted_words as promoted_words
    from lc_ray.explanation.steering.steer import steer as steer
    from lc_ray.explorer.serve import serve as serve
    from lc_ray.hypotheses.finding import find as find
    from lc_ray.labels.api import rename_annotator as rename_annotator
    from lc_ray.labels.api import rename_label as rename_label
    from lc_ray.labels.api import undo_labels as undo_labels
    from lc_ray.labels.exporting import export_labels as export_labels
    from lc_ray.labels.suggestions import suggest_labels as suggest_labels
    from lc_ray.labels.transfer import import_labels as import_labels
    from lc_ray.labels.transfer import label_agreement as label_agreement
    from lc_ray.peers.exporting import export_run as export_run
    from lc_ray.peers.importing import import_run as import_run
    from lc_ray.point_of_view.stages import pov as pov
    from lc_ray.reproduction.stages import reproduce as reproduce
    from lc_ray.run.garbage import collect_garbage as collect_garbage
    from lc_ray.run.reading import Run as Run
    from lc_ray.run.reading import open_run as open_run
    from lc_ray.scoring.stages import score as score
    from lc_ray.tagger.stages import evaluate_tagger as evaluate_tagger
    from lc_ray.tagger.stages import train_tagger as train_tagger
    from lc_ray.upkeep import status as status

__version__ = "0.2.0"


def _public_homes() -> dict[str, str]:
    """Read from the imports above, which only type checkers follow, the module of each public name."""
    source = ast.parse(Path(__file__).read_text("utf-8"))
    imports = (node for node in ast.walk(source) if isinstance(node, ast.ImportFrom))
    return {name.asname: str(node.module) for node in imports for name in node.names if name.asname}


_HOMES = _public_homes()
__all__ = sorted(_HOMES)


@cache
def _public(function: FunctionType) -> FunctionType:
    """Make a function refuse arguments of the wrong kind. Pickle then finds it here, and not in its own module."""
    from lc_ray.arguments import checking_kinds

    public = checking_kinds(function)
    public.__module__ = __name__
    return public


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# Hidden from type checkers, which would otherwise take any misspelled name for one of these.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'lc_ray' has no attribute {name!r}")
        found = getattr(import_module(_HOMES[name]), name)
        return _public(found) if isinstance(found, FunctionType) else found
