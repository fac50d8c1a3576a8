"""Copying again what a BCN has pinned, where a copy is lost or damaged."""

import posixpath
import tempfile
from dataclasses import replace

from lc_ray.bcn.building.ledger import Bcn, BcnPins
from lc_ray.bcn.building.pinning import has_other_pack, pin_layer, pin_pack, pin_tables
from lc_ray.bcn.classifier.familiarity import Familiarity
from lc_ray.bcn.packs.pack import Pack
from lc_ray.bcn.settings import BuildSettings
from lc_ray.engine.local import LocalEngine
from lc_ray.errors import InputError
from lc_ray.run.records import Slot
from lc_ray.run.stored import Stored
from lc_ray.settings import checked
from lc_ray.store.folder import DAMAGED, Folder, StoredFile

# These are made from the run's sentences, which may have changed. The others are made from the classifier alone.
_OF_THE_RUNS_TEXT = ("training", "words", "listed")
# A pinned file is known by the name that its path starts with, and by its layer if it has one.
_Key = tuple[str, int | None]


def restore_pins(bcn: Bcn, origin: Stored | Pack) -> tuple[BcnPins, list[str]]:
    """Return the BCN's pins with all their files whole, and any note for the user. `origin` is what it was built from.

    Raises:
        InputError: A lost table was made from sentences that the run no longer has.
    """
    folder = bcn.folder
    files = _pinned_files(bcn.pins)
    lost = [key for key, file in files.items() if folder.checksum(file.path) != file.checksum]
    if not lost:
        return bcn.pins, []
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as directory:
        scratch = Folder(directory)
        copies = _pinned_files(_pin_again(scratch, bcn, origin))
        for key in lost:
            name, _ = key
            copy = copies[key]
            if copy != files[key] and name in _OF_THE_RUNS_TEXT:
                _check_same_text(bcn, origin, files[key])
            if folder.checksum(files[key].path) not in (None, files[key].checksum):
                folder.set_aside(files[key].path, DAMAGED)
            suffix = posixpath.splitext(copy.path)[1].removeprefix(".")
            content = memoryview(scratch.get_checked(copy))
            files[key] = folder.put_immutable(f"pinned/{name}", suffix, content, copy.rows)
    layers = []
    for number, layer in zip(bcn.layers, bcn.pins.layers, strict=True):
        spec = replace(layer.spec, weights=files["weights", number], phrases=files.get(("phrases", number)))
        layers.append(replace(layer, spec=spec, concepts=files["concepts", number]))
    tables = {name: files[name, None] for name in bcn.pins.tables}
    note = f"{len(lost):,} pinned file(s) were missing or damaged, and have been copied again."
    return replace(bcn.pins, layers=layers, tables=tables), [note]


def _pinned_files(pins: BcnPins) -> dict[_Key, StoredFile]:
    """Gather all the files that a BCN has pinned."""
    files: dict[_Key, StoredFile] = {(name, None): file for name, file in pins.tables.items()}
    for layer in pins.layers:
        own = {"weights": layer.spec.weights, "phrases": layer.spec.phrases, "concepts": layer.concepts}
        files |= {(name, layer.spec.layer): file for name, file in own.items() if file}
    return files


def _pin_again(scratch: Folder, bcn: Bcn, origin: Stored | Pack) -> BcnPins:
    """Pin the BCN's own classifiers, with the BCN's own settings, in another folder."""
    pins = bcn.pins
    settings = checked({"threshold": bcn.spec.threshold, "words": pins.words, "dtype": pins.dtype}, BuildSettings)
    engine = LocalEngine(None, "cpu")
    if isinstance(origin, Pack):
        if has_other_pack(bcn, origin):
            raise InputError(
                f"A file in {bcn.folder.shown('pinned')} is missing or damaged, and {origin.name} has been rebuilt "
                "since it was copied. Restore the file, or give the earlier pack's file in place of that name."
            )
        return pin_pack(scratch, origin, settings, engine)
    layers = []
    for layer in pins.layers:
        classifier = Slot(origin.folder, layer.classifier).record()
        known = Familiarity.read(Slot(origin.folder, layer.familiarity)) if layer.familiarity else None
        if classifier is None or (layer.familiarity and known is None):
            raise InputError(f"{origin.folder.url} no longer has the classifier of layer {layer.spec.layer}.")
        layers.append(pin_layer(scratch, origin, classifier, layer.spec.threshold, known))
    return replace(pins, layers=layers, tables=pin_tables(scratch, origin, pins.words, known))


def _check_same_text(bcn: Bcn, origin: Stored | Pack, file: StoredFile) -> None:
    """Raise InputError unless the run still has the concepts that the BCN was built on, and so their sentences."""
    if isinstance(origin, Pack):
        return
    concepts = origin.find(f"concepts/{bcn.spec.layer}")
    if concepts is None or concepts.digest != bcn.spec.clustering:
        raise InputError(
            f"{bcn.folder.shown(file.path)} is missing or damaged, and {origin.folder.url} no longer has the sentences "
            "that it was made from. Restore the file, or first give the run its earlier settings again."
        )
