"""Copying again what a BCN has pinned, where a copy is lost or damaged."""

import posixpath
import tempfile
from dataclasses import replace

from lc_ray.bcn.building.ledger import Bcn, BcnPins
from lc_ray.bcn.building.pinning import pin, pin_pack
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


def restore_pins(bcn: Bcn, origin: Stored | Pack) -> tuple[BcnPins, list[str]]:
    """Return the BCN's pins with all their files whole, and any note for the user. `origin` is what it was built from.

    Raises:
        InputError: A lost table was made from sentences that the run no longer has.
    """
    folder = bcn.folder
    files = _pinned_files(bcn.pins)
    lost = [name for name, file in files.items() if folder.checksum(file.path) != file.checksum]
    if not lost:
        return bcn.pins, []
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as directory:
        scratch = Folder(directory)
        copies = _pinned_files(_pin_again(scratch, bcn, origin))
        for name in lost:
            copy = copies[name]
            if copy != files[name] and name in _OF_THE_RUNS_TEXT:
                _check_same_text(bcn, origin, files[name])
            if folder.version(files[name].path):
                folder.set_aside(files[name].path, DAMAGED)
            suffix = posixpath.splitext(copy.path)[1].removeprefix(".")
            content = memoryview(scratch.get_checked(copy))
            files[name] = folder.put_immutable(f"pinned/{name}", suffix, content, copy.rows)
    spec = replace(bcn.spec, weights=files.pop("weights"), phrases=files.pop("phrases", None))
    note = f"{len(lost):,} pinned file(s) were missing or damaged, and have been copied again."
    return replace(bcn.pins, spec=spec, tables=files), [note]


def _pinned_files(pins: BcnPins) -> dict[str, StoredFile]:
    """Gather all the files that a BCN has pinned, by the names that their paths start with."""
    phrases = {"phrases": pins.spec.phrases} if pins.spec.phrases else {}
    return {"weights": pins.spec.weights, **phrases, **pins.tables}


def _pin_again(scratch: Folder, bcn: Bcn, origin: Stored | Pack) -> BcnPins:
    """Pin the BCN's own classifier, with the BCN's own settings, in another folder."""
    pins = bcn.pins
    settings = checked({"threshold": bcn.spec.threshold, "words": pins.words, "dtype": pins.dtype}, BuildSettings)
    engine = LocalEngine(None, "cpu")
    if isinstance(origin, Pack):
        return pin_pack(scratch, origin, settings, engine, [])
    classifier = Slot(origin.folder, pins.classifier).record()
    assert classifier  # `check_pins` has found it.
    return pin(scratch, origin, classifier, settings, engine, [])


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
