"""Removing a result. Only the files that lc-ray wrote there go, and only if they are as it wrote them."""

import posixpath
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from lc_ray.store.folder import Folder

# The records and checkpoints that a result may have, by their paths in its directory.
_RECORDS = re.compile(r"result\.json|parts/\d+-\d+\.json")
_CHECKPOINTS = re.compile(
    r"trials\.json|outcome\.json|checkpoint\.safetensors"
    r"|checkpoint/(last\.json|\d+-\d+\.json|\d+-\d+-[0-9a-f]{8}\.safetensors)"
    r"|cells-\d+/\d+-[a-z]+-\d+\.bundles"
)
_FILES_AT_ONCE = 8


def removable(folder: Folder, place: str, paths: Iterable[str]) -> list[str]:
    """Select those of the files under a result's STAGE/KEY that may be removed. This reads its data files.

    Whatever names a file comes before that file, so that no record ever promises one that is gone.
    """
    names = {path: path.removeprefix(f"{place}/") for path in paths}
    # The result's own record sorts after those of its parts, and must go first.
    record_paths = sorted((path for path, name in names.items() if _RECORDS.fullmatch(name)), reverse=True)
    places = dict(zip(record_paths, map(_place_named_by, folder.get_jsons(record_paths)), strict=True))
    if set(places.values()) - {place, None}:
        # This is somebody's copy of a result.
        return []
    records = [path for path, named in places.items() if named == place]
    checkpoints = [path for path, name in names.items() if _CHECKPOINTS.fullmatch(name)]
    data = [path for path, name in names.items() if "/" not in name]
    with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
        unchanged = [path for path, is_so in zip(data, threads.map(folder.is_as_named, data), strict=True) if is_so]
    return records + checkpoints + unchanged


def remove_files(folder: Folder, paths: list[str]) -> None:
    """Remove the files that `removable` has selected, in their order, and the directories that this empties."""
    for path in paths:
        folder.remove(path)
    folder.remove_empty_directories(paths)


def remove_result(folder: Folder, place: str) -> list[str]:
    """Remove what may be removed under a result's STAGE/KEY, and list the files that stay."""
    paths = folder.sizes_below(place)
    removed = removable(folder, place, paths)
    remove_files(folder, removed)
    return sorted(paths.keys() - removed)


def _place_named_by(record: Any) -> str | None:
    """Read from the record of a result or of a part which STAGE/KEY it was written for. None means it is neither."""
    try:
        return posixpath.dirname(record["file"]["path"]) if "file" in record else record["path"]
    except (KeyError, TypeError):
        return None
