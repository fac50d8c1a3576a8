"""Repairing a damaged folder, and saying what to do about the damage that is left. A repair deletes nothing."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lc_ray.errors import InputError
from lc_ray.run.clusterings import places_of
from lc_ray.run.damage import EDITED, MISSING, Damage, find_damage
from lc_ray.run.lock import exclusive
from lc_ray.run.manifest import KINDS, MANIFEST, MANIFEST_COPY, listed_places, read_record
from lc_ray.run.records import place_of
from lc_ray.store.folder import DAMAGED, Folder

# What a file belongs to, which decides how it can be had again.
_LABELS = "labels"
_CLASSIFIER = "classifier"
_IMPORT = "import"
_EARLIER_CLUSTERING = "earlier clustering"
_SPARE = "spare"  # a result that no pass uses now, and that is made again when one does
_LAST_PASS = "last pass"
_OWNER_OF_STAGE = {"labels": _LABELS, "classifier": _CLASSIFIER, "fit": _CLASSIFIER, "imported": _IMPORT}
# The kinds of folder that say all that is needed to resume them.
_RESUMABLE = ("concepts", "pov", "bcn")


@dataclass(frozen=True)
class Repair:
    """What a repair did.

    Attributes:
        repaired: The damage that is gone, because the file has been made again.
        set_aside: The damaged files that were moved into `damaged/`, and not made again.
        failure: Why the folder couldn't be resumed, if it couldn't.
    """

    repaired: list[Damage]
    set_aside: list[Damage]
    failure: str | None


def repair(folder: Folder, damage: list[Damage], resume: Callable[[dict[str, Any]], object]) -> Repair:
    """Set the damaged files aside, and make again those of the last pass if the folder says how.

    A file of labels stays where it is, since a run without it would pass for whole. `resume` runs the folder's
    command again, and gets its manifest.
    """
    record = _manifest_of(folder)
    owner_of = _owners(folder, record)
    moved = [item for item in damage if item.problem != MISSING and owner_of(item.path) != _LABELS]
    with exclusive(folder):
        for item in moved:
            folder.set_aside(item.path, DAMAGED)
        _restore_manifest(folder)

    failure = None
    if record["kind"] in _RESUMABLE and any(owner_of(item.path) == _LAST_PASS for item in damage):
        try:
            resume(record)
        except InputError as error:
            failure = str(error)

    record = _manifest_of(folder)
    left = {item.path for item in find_damage(folder, record["current"], check_sums=True) if item.problem != EDITED}
    _forget_spare_results(folder, record, left)

    def is_made_again(item: Damage) -> bool:
        # A data file may come back under another name. A record that is gone may just no longer be looked for.
        is_lost_record = item.path.endswith(".json") and folder.version(item.path) is None
        return item.path not in left and not is_lost_record and owner_of(item.path) != _SPARE

    repaired = [item for item in damage if is_made_again(item)]
    return Repair(repaired, [item for item in moved if item not in repaired], failure)


def remedies(folder: Folder, damage: list[Damage], was_repaired: bool) -> list[str]:
    """Say how each kind of damaged file can be had again. `was_repaired` tells whether a repair has been tried."""
    record = _manifest_of(folder)
    owner_of = _owners(folder, record)
    found = []
    for item in damage:
        owner = owner_of(item.path)
        can_resume = owner == _LAST_PASS and record["kind"] in _RESUMABLE
        is_in_the_way = item.problem != MISSING and owner != _LABELS
        if not was_repaired and (can_resume or is_in_the_way or owner == _SPARE or item.path == MANIFEST):
            found.append(
                f"`lc-ray status {folder.url} --repair` sets damaged files aside, and makes what it can again."
            )
        else:
            found.append(_remedy(folder.url, record["kind"], owner, item.path))
    return list(dict.fromkeys(found))


def _remedy(url: str, kind: str, owner: str, path: str) -> str:
    """Say how to get a file back that a repair can't make."""
    if owner == _LABELS:
        return (
            "Answers can't be made again. Restore the file of labels from a copy, or move it out of "
            f"{posixpath.join(url, 'labels')} to go on without its answers."
        )
    if owner == _CLASSIFIER:
        return f"`lc-ray bcn train {url}` makes a classifier again, given the concepts and the settings that it had."
    if owner == _IMPORT:
        return "Give the `lc-ray import` command that made it again."
    if owner == _EARLIER_CLUSTERING:
        return (
            f"`lc-ray run -o {url}` makes an earlier clustering again, given the settings that it had. "
            f"`lc-ray gc {url}` frees one that no label or classifier is about."
        )
    if kind == "tagger":
        return "A finished tagger is never changed. Restore its files, or train it again into a new folder."
    if kind == "bcn" and path.startswith("corpus/"):
        return f"`lc-ray bcn build RUN CORPUS -o {url}` copies the corpus files that it is given again."
    if kind == "bcn":
        return f"`lc-ray bcn build RUN -o {url}` makes the rest again, given the run or the pack, and its model."
    return f"Give the {KINDS.get(kind, 'lc-ray')} command that made it again, in full."


def _manifest_of(folder: Folder) -> dict[str, Any]:
    record = read_record(folder)
    assert record
    return record


def _owners(folder: Folder, record: dict[str, Any]) -> Callable[[str], str]:
    """Make the function that says what the file at a path belongs to."""
    in_use = listed_places(record)
    clusterings = folder.get_jsons([f"clusterings/{name}" for name in folder.names("clusterings")])
    of_clusterings = {place for found in clusterings if isinstance(found, dict) for place in places_of(found)}

    def owner_of(path: str) -> str:
        stage = path.partition("/")[0]
        place = place_of(path)
        if stage in _OWNER_OF_STAGE:
            return _OWNER_OF_STAGE[stage]
        if place is None or place in in_use:
            return _LAST_PASS
        return _EARLIER_CLUSTERING if place in of_clusterings else _SPARE

    return owner_of


def _restore_manifest(folder: Folder) -> None:
    """Put back the manifest from its copy, or the copy from the manifest, if one of them is gone."""
    for lost, other in ((MANIFEST, MANIFEST_COPY), (MANIFEST_COPY, MANIFEST)):
        if folder.version(lost) is None:
            folder.put_json(lost, folder.get_json(other))


def _forget_spare_results(folder: Folder, record: dict[str, Any], lost: set[str]) -> None:
    """Set aside the record of each spare result that has lost a file. It then counts as unfinished, and not damaged."""
    owner_of = _owners(folder, record)
    records = {f"{place_of(path)}/result.json" for path in lost if owner_of(path) == _SPARE}
    with exclusive(folder):
        for path in sorted(filter(folder.version, records)):
            folder.set_aside(path, DAMAGED)
