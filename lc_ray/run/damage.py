"""Finding the stored files that are missing, cut short or changed, in any kind of folder."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cache
from itertools import accumulate
from typing import Any

from lc_ray.run.manifest import MANIFEST, MANIFEST_COPY
from lc_ray.run.records import PLACE
from lc_ray.store.folder import Folder, StoredFile
from lc_ray.store.outputs import RECORD, WrittenRecord
from lc_ray.urls import reaching

MISSING = "missing"
CUT_SHORT = "cut short"
CHANGED = "changed"
UNREADABLE = "unreadable"
# This is said of a file that people read and may well edit, and is no damage.
EDITED = "edited"
_EDITABLE = (".md", ".csv", ".html", ".svg", "annotations.json")
# The directories of the records that no other record lists, and a key that each of their records has, if there is one.
_UNLISTED_RECORDS = {"labels": "answers", "clusterings": "concepts", "classifiers": "classifier", "ledger": None}
_PARQUET_END = b"PAR1"
_FILE_FIELDS = {field.name for field in fields(StoredFile)}

Sizes = Callable[[str], int | None]  # Gives the size of the file at a path, or None if there is none.


@dataclass(frozen=True)
class Damage:
    """One file that is not as its record describes it."""

    path: str  # inside the folder
    problem: str  # MISSING, CUT_SHORT, CHANGED, UNREADABLE or EDITED


def find_damage(folder: Folder, state: dict[str, Any], check_sums: bool = False) -> list[Damage]:
    """Compare the files of a finished pass, given as its manifest stores it, with their records.

    Only sizes are compared, unless `check_sums` is set. Every file is then read, also those of other passes.
    """
    listing = cache(folder.sizes)

    def size_of(path: str) -> int | None:
        return listing(posixpath.dirname(path)).get(posixpath.basename(path))

    records = _read_records(folder, state, check_sums)
    lost = [path for path, record in records.items() if record is None]
    damage = [Damage(path, MISSING if size_of(path) is None else UNREADABLE) for path in lost]
    for file in dict.fromkeys(_files_in([state["resolved"], *records.values()])):
        problem = _problem_of(folder, file, size_of(file.path), check_sums)
        if problem:
            damage.append(Damage(file.path, problem))
    return damage + list(_damaged_outputs(folder, state, size_of, check_sums))


def recorded_results(state: dict[str, Any]) -> dict[str, str]:
    """Select a pass's results that have records. A tagger also lists the place of its checkpoints, which has none."""
    return {name: place for name, place in state.get("results", {}).items() if not place.startswith("training/")}


def files_without_sums(folder: Folder, state: dict[str, Any]) -> list[str]:
    """List the files for people that a pass names, if the folder has no checksums for them."""
    if WrittenRecord.read(folder):
        return []
    return [name for name in state["resolved"].get("files", []) if isinstance(name, str)]


def _read_records(folder: Folder, state: dict[str, Any], of_all_passes: bool) -> dict[str, Any]:
    """Read every record that the folder should have, by its path. One that is missing or unreadable gives None."""
    records: dict[str, Any] = {}

    def read(paths: list[str], key: str | None) -> list[dict[str, Any]]:
        unread = sorted(set(paths) - records.keys())
        for path, record in zip(unread, folder.get_jsons(unread), strict=True):
            is_whole = isinstance(record, dict) and (key is None or key in record)
            records[path] = record if is_whole else None
        return [records[path] for path in paths if records[path]]

    def read_results(places: list[str]) -> list[dict[str, Any]]:
        return read([f"{place}/result.json" for place in places], "digest")

    corpus_files = [file for file in state["resolved"].get("files", []) if isinstance(file, dict)]
    read_results([*recorded_results(state).values(), *(file["corpus"] for file in corpus_files)])
    read([path for stretch in state["resolved"].get("stretches", []) for path in _shard_records(stretch)], "instances")
    unlisted = {directory: read(_jsons_in(folder, directory), key) for directory, key in _UNLISTED_RECORDS.items()}
    in_use = [pointer["classifier"] for pointer in unlisted["classifiers"]]
    classifiers = read_results(in_use + _finished_places(folder, "classifier"))
    read_results([classifier["info"]["fit"] for classifier in classifiers] + _finished_places(folder, "fit"))
    if of_all_passes:
        read_results([place for stage in folder.sizes() for place in _finished_places(folder, stage)])
        # A folder may have no copy of its manifest, and has the last record only where there are files to list.
        own = [MANIFEST, *({MANIFEST_COPY, RECORD} & folder.sizes().keys())]
        records |= {path: None for path in sorted(own) if folder.get_json(path) is None}
    # A BCN's index only repeats its shards' records, and may list shards of a build that hasn't ended.
    return {path: record for path, record in records.items() if record is None or not path.startswith("ledger/")}


def _shard_records(stretch: dict[str, Any]) -> list[str]:
    """List the paths of the records that a finished BCN has for the shards of one stretch of its ledger."""
    starts = accumulate(stretch["shard_sizes"][:-1], initial=stretch["start"])
    return [f"shards/{start:012d}.json" for start in starts]


def _jsons_in(folder: Folder, directory: str) -> list[str]:
    names = folder.names(directory)
    return [f"{directory}/{name}" for name in names if name.endswith(".json") and not name.startswith(".")]


def _finished_places(folder: Folder, stage: str) -> list[str]:
    """List each STAGE/KEY of a stage that has a `result.json`."""
    places = filter(PLACE.fullmatch, (f"{stage}/{key}" for key in folder.names(stage)))
    return [place for place in places if "result.json" in folder.names(place)]


def _files_in(value: Any) -> Iterator[StoredFile]:
    """Yield every description of a stored file that is nested in JSON values."""
    if isinstance(value, dict) and value.keys() == _FILE_FIELDS:
        yield StoredFile(**value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files_in(item)


def _problem_of(folder: Folder, file: StoredFile, size: int | None, check_sums: bool) -> str | None:
    """Say how a file of `size` bytes differs from its description, or return None if it doesn't."""
    if size is None:
        return MISSING
    if size < file.size:
        return CUT_SHORT
    if size > file.size or (check_sums and folder.checksum(file.path) != file.checksum):
        return CHANGED
    return None


def _damaged_outputs(folder: Folder, state: dict[str, Any], size_of: Sizes, check_sums: bool) -> Iterator[Damage]:
    """Yield the files for people that are not as they were written."""
    record = WrittenRecord.read(folder) or WrittenRecord()
    # While new files take their places, an earlier one may be gone already.
    for file in [] if record.incoming else record.files:
        size = size_of(file.path)
        problem = _problem_of(folder, file, size, check_sums)
        if problem:
            yield Damage(file.path, EDITED if size and file.path.endswith(_EDITABLE) else problem)
    for path in files_without_sums(folder, state):
        size = size_of(path)
        if size is None:
            yield Damage(path, MISSING)
        elif size == 0 or (check_sums and _lacks_its_end(folder, path, size)):
            yield Damage(path, CUT_SHORT)


def _lacks_its_end(folder: Folder, path: str, size: int) -> bool:
    """Tell whether a Parquet file ends in something else than all such files do."""
    if not path.endswith(".parquet"):
        return False
    with reaching(folder.url):
        return folder.fs.cat_file(folder.full(path), start=max(0, size - len(_PARQUET_END))) != _PARQUET_END
