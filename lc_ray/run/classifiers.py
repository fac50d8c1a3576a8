"""A run's classifiers. Each layer's clustering has at most one in use: the one trained last."""

from typing import Any

from lc_ray.errors import MissingPartError
from lc_ray.run.records import Result, Slot, digest
from lc_ray.run.stored import Stored


def _pointer(stored: Stored, layer: int) -> str:
    """Outside the manifest, so that it is there again when a run goes back to an earlier K."""
    made_from = stored[f"concepts/{layer}"].digest, stored.vectors(layer).digest
    return f"classifiers/{layer}-{digest(*made_from, stored.state.settings['normalize'])}.json"


def use_classifier(stored: Stored, layer: int, result: Result, settings: dict[str, Any]) -> None:
    stored.folder.put_json(_pointer(stored, layer), {"classifier": result.path, "settings": settings})


def trained_with(stored: Stored, layer: int) -> dict[str, Any]:
    """The settings of the classifier in use, if there is one."""
    return (stored.folder.get_json(_pointer(stored, layer)) or {}).get("settings", {})


def classifiers(stored: Stored, layers: list[int] | None = None) -> dict[int, Result]:
    found = {}
    for layer in (layer for layer in layers or stored.layers if stored.find(f"concepts/{layer}")):
        pointer = stored.folder.get_json(_pointer(stored, layer))
        if pointer and (result := Slot(stored.folder, pointer["classifier"]).record()):
            found[layer] = result
    return found


def classifier_of(stored: Stored, layer: int | None) -> Result:
    """That of a layer, or of the last layer that has one."""
    found = classifiers(stored)
    if (chosen := max(found, default=None) if layer is None else layer) in found:
        return found[chosen]
    which, option = ("", "") if layer is None else (f" at layer {layer}", f" --layer {layer}")
    raise MissingPartError(
        f"{stored.folder.url} has no classifier for its present concepts{which}. "
        f"Train one: lc-ray bcn train {stored.folder.url}{option}"
    )
