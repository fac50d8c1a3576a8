"""Finding the stored files that are missing, cut short or changed, in any kind of folder."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from lc_ray.store.checksums import checksum_of
from lc_ray.store.folder import Folder, StoredFile
from lc_ray.urls import reaching

# Where `set_aside` puts files, so that a repair deletes nothing.
SET_ASIDE = "damaged"
_FILE_FIELDS = {field.name for field in fields(StoredFile)}


@dataclass(frozen=True)
class Damage:
    """One file that is not as its record describes it."""

    path: str  # inside the folder
    problem: str  # "missing", "cut short" or "changed"


def find_damage(folder: Folder, state: dict[str, Any], check_sums: bool = False) -> list[Damage]:
    """Compare the files of a finished pass, given as its manifest stores it, with their records.

    Only sizes are compared, unless `check_sums` is set. Every file is then read, also those of other passes.
    """
    damage = []
    records = [state["resolved"]]
    paths = {f"{place}/result.json" for place in recorded_results(state).values()}
    paths |= {f"shards/{name}" for name in folder.names("shards")}
    paths |= _classifier_records(folder)
    for path in sorted(paths):
        record = folder.get_json(path)
        if record is None:
            damage.append(Damage(path, "missing"))
        records.append(record)
    if check_sums:
        records += [folder.get_json(path) for path in _all_records(folder)]

    sizes = cache(folder.sizes)
    for name in state["resolved"].get("files", []):
        # A folder of files for people lists them by name alone, since people may edit them.
        if isinstance(name, str) and posixpath.basename(name) not in sizes(posixpath.dirname(name)):
            damage.append(Damage(name, "missing"))
    for file in dict.fromkeys(_files_in(records)):
        size = sizes(posixpath.dirname(file.path)).get(posixpath.basename(file.path))
        if size is None:
            damage.append(Damage(file.path, "missing"))
        elif size < file.size:
            damage.append(Damage(file.path, "cut short"))
        elif size > file.size or (check_sums and not _has_its_sum(folder, file)):
            damage.append(Damage(file.path, "changed"))
    return damage


def recorded_results(state: dict[str, Any]) -> dict[str, str]:
    """Select a pass's results that have records. A tagger also lists the place of its checkpoints, which has none."""
    return {name: place for name, place in state.get("results", {}).items() if not place.startswith("training/")}


def set_aside(folder: Folder, damage: list[Damage]) -> None:
    """Move the changed and shortened files into `damaged/`, so that the next pass finds them missing and makes them."""
    for item in damage:
        if item.problem != "missing":
            folder.put(f"{SET_ASIDE}/{item.path}", _read(folder, item.path))
            folder.remove(item.path)


def _classifier_records(folder: Folder) -> set[str]:
    """List the records of a run's classifiers and their weights, which no pass of the manifest names."""
    return set(_records_of_stage(folder, "classifier")) | set(_records_of_stage(folder, "fit"))


def _all_records(folder: Folder) -> list[str]:
    return [path for stage in folder.sizes() for path in _records_of_stage(folder, stage)]


def _records_of_stage(folder: Folder, stage: str) -> list[str]:
    with reaching(folder.url):
        if not folder.fs.isdir(folder.full(stage)):
            return []
    places = [f"{stage}/{key}" for key in folder.sizes(stage)]
    return [f"{place}/result.json" for place in places if "result.json" in folder.sizes(place)]


def _files_in(value: Any) -> Iterator[StoredFile]:
    """Yield every description of a stored file that is nested in JSON values."""
    if isinstance(value, dict) and value.keys() == _FILE_FIELDS:
        yield StoredFile(**value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files_in(item)


def _has_its_sum(folder: Folder, file: StoredFile) -> bool:
    return checksum_of(_read(folder, file.path)) == file.checksum


def _read(folder: Folder, path: str) -> bytes:
    with reaching(folder.url):
        return folder.fs.cat_file(folder.full(path))
