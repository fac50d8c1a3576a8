"""A run's classifiers. Each clustering of a layer has at most one in use, which is the one trained last."""

from typing import Any

from lc_ray.errors import MissingPartError
from lc_ray.run.records import Result, Slot, digest
from lc_ray.run.stored import Stored


def use_classifier(stored: Stored, layer: int, result: Result, settings: dict[str, Any]) -> None:
    """Put a classifier in use for a layer's present concepts, and keep the settings that the next training inherits."""
    stored.folder.put_json(_pointer_path(stored, layer), {"classifier": result.path, "settings": settings})


def trained_with(stored: Stored, layer: int) -> dict[str, Any]:
    """Read the settings of the classifier that a layer uses. They are empty if it has none."""
    pointer = stored.folder.get_json(_pointer_path(stored, layer)) or {}
    return pointer.get("settings", {})


def classifiers(stored: Stored, layers: list[int] | None = None) -> dict[int, Result]:
    """Find the classifier in use for each layer that has one, among `layers` or among all the run's."""
    found = {}
    for layer in layers or stored.layers:
        if not stored.find(f"concepts/{layer}"):
            continue
        pointer = stored.folder.get_json(_pointer_path(stored, layer))
        result = Slot(stored.folder, pointer["classifier"]).record() if pointer else None
        if result:
            found[layer] = result
    return found


def classifier_of(stored: Stored, layer: int | None) -> Result:
    """Find a layer's classifier, or for None that of the last layer which has one. Raises MissingPartError."""
    found = classifiers(stored)
    if layer is None and found:
        return found[max(found)]
    if layer in found:
        return found[layer]
    where = "" if layer is None else f" at layer {layer}"
    option = "" if layer is None else f" --layer {layer}"
    raise MissingPartError(
        f"{stored.folder.url} has no classifier for its present concepts{where}. "
        f"Train one: lc-ray bcn train {stored.folder.url}{option}"
    )


def _pointer_path(stored: Stored, layer: int) -> str:
    """Name the file that says which classifier a layer's present concepts use.

    The file is outside the manifest, so that the classifier is found again when a run goes back to an earlier K.
    """
    concepts = stored[f"concepts/{layer}"]
    vectors = stored.vectors(layer)
    return f"classifiers/{layer}-{digest(concepts.digest, vectors.digest, stored.normalize(layer))}.json"
