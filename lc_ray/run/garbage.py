"""Freeing the results that later passes have superseded.

A result stays if the last pass uses it, if a label or a classifier is about it, or if one of those was made from it.
Each stage says in `run/catalogue.py` which of its results stay.
A BCN lies elsewhere and can't be asked, but refers only to a classifier and to labels. So all of those stay.
The small record of each clustering stays too: a sheet of labels may have been typed for it, and not yet imported.
"""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypedDict

from lc_ray.errors import InputError
from lc_ray.run.catalogue import BY_NAME
from lc_ray.run.clusterings import places_of
from lc_ray.run.lock import LOCK, exclusive
from lc_ray.run.manifest import MANIFEST, listed_places, read_record
from lc_ray.run.records import place_of
from lc_ray.run.removal import removable, remove_files
from lc_ray.run.stage import Kept
from lc_ray.run.upgrading import possible_sources
from lc_ray.store.folder import Folder

_KINDS_WITH_STAGES = ("concepts", "pov", "vectors")


@dataclass(frozen=True)
class _Stored:
    """A result, finished or not."""

    sizes: dict[str, int]  # of its files, by their paths
    record: dict[str, Any]  # empty if it is unfinished


class GarbageSummary(TypedDict):
    """What `collect_garbage` freed."""

    run: str
    dry_run: bool
    freed: int
    kept: int
    stages: dict[str, dict[str, int]]
    left: list[str]


def collect_garbage(run: str | os.PathLike[str], *, dry_run: bool = False) -> GarbageSummary:
    """Delete the results of a run that a change of settings has superseded, such as the vectors of a dropped layer.

    Labels and classifiers are never deleted, and neither are the concepts that they are about, nor the tree, the
    vectors and the sentences that those were made from. Nor is a file that lc-ray didn't write, or that has changed
    since. If the call is interrupted, the run stays whole.

    Args:
        run: The folder of a run. That of a point-of-view study or of `lc-ray cluster` will do too.
        dry_run: Whether to delete nothing, and only report what would go.

    Returns:
        The summary that `lc-ray gc --json` prints. `freed` and `kept` count bytes, and `stages` has the number of
            `results` and the `bytes` that each stage gave up. `left` lists the files that stay in superseded results,
            because they are not as lc-ray wrote them.

    Raises:
        InputError: lc-ray didn't make the folder, another command is writing to it, or a file of labels is damaged.

    Examples:
        >>> summary = lc_ray.collect_garbage("runs/bert", dry_run=True)
        >>> summary["kept"] > 0
        True
    """
    folder = Folder(run)
    if read_record(folder) is None:
        raise InputError(f"{folder.url} has no readable lc-ray {MANIFEST}. Give the folder that a run had as -o.")
    with exclusive(folder):
        manifest = read_record(folder) or {}
        sizes = folder.sizes_below()
        sizes.pop(LOCK, None)
        results = _results(folder, sizes) if manifest["kind"] in _KINDS_WITH_STAGES else {}
        clusterings = _records_in(folder, "clusterings")
        superseded = _superseded(folder, manifest, results, clusterings)
        removed = {place: removable(folder, place, results[place].sizes) for place in superseded}
        if not dry_run:
            for paths in removed.values():
                remove_files(folder, paths)
    freed: Counter[str] = Counter()
    emptied = [place for place in superseded if removed[place]]
    for place in emptied:
        freed[_stage(place)] += sum(sizes[path] for path in removed[place])
    counts = Counter(map(_stage, emptied))
    return {
        "run": folder.url,
        "dry_run": dry_run,
        "freed": freed.total(),
        "kept": sum(sizes.values()) - freed.total(),
        "stages": {stage: {"results": counts[stage], "bytes": size} for stage, size in freed.most_common()},
        "left": sorted(path for place in superseded for path in results[place].sizes.keys() - removed[place]),
    }


def _superseded(
    folder: Folder, manifest: dict[str, Any], results: dict[str, _Stored], clusterings: dict[str, Any]
) -> list[str]:
    """List the results to delete, in the order to do so: first those that were made on demand from the others."""
    in_use = listed_places(manifest)
    always_kept = {place for place in results if _rule(place) is Kept.ALWAYS}
    kept = in_use | always_kept
    named_ids = _labelled_clusterings(folder)
    for place in always_kept:
        if results[place].record:
            facts = BY_NAME[_stage(place)].kind_of_facts.parse(results[place].record["info"])
            kept |= facts.places_needed()
            named_ids |= facts.clusterings_needed()

    for clustering in clusterings.values():
        is_current = clustering["concepts"] in in_use
        if is_current or clustering["id"] in named_ids:
            kept |= places_of(clustering)
            kept |= set() if is_current else _sources_of(clustering["concepts"], results, in_use)

    listed = [place for place in results if _rule(place) is Kept.IF_LISTED and place not in kept]
    lost_digests = _digests(results, listed) - _digests(results, results.keys() - listed)
    on_demand = []
    for place in results.keys() - kept - set(listed):
        record = results[place].record
        if not record or lost_digests & set(record.get("made_from", [])):
            on_demand.append(place)
    return sorted(on_demand) + listed


def _rule(place: str) -> Kept:
    """Say when a result is kept. One of a stage that this lc-ray doesn't know stays with its sources."""
    stage = BY_NAME.get(_stage(place))
    return stage.kept if stage else Kept.WITH_ITS_SOURCES


def _labelled_clusterings(folder: Folder) -> set[str]:
    """Collect the ids of the clusterings that any answer was ever about. Raises InputError for a damaged file."""
    ids = set()
    for path, record in _records_in(folder, "labels").items():
        try:
            imported_rows = (record.get("change") or {}).get("rows", [])
            answers = record["answers"] + [row["said"] for row in imported_rows]
            ids |= {answer["clustering"] for answer in answers}
        except (AttributeError, KeyError, TypeError):
            raise _damaged(folder, path) from None
    return ids


def _sources_of(place: str, results: dict[str, _Stored], in_use: set[str]) -> set[str]:
    """Find all the results that one was made from, directly or not, apart from those that are `in_use` anyway."""
    result = results.get(place)
    if result is None:
        return set()
    if "made_from" not in result.record:
        return possible_sources(place, {other: stored.record for other, stored in results.items()})
    wanted = set(result.record["made_from"]) - _digests(results, in_use & results.keys())
    sources = {other for other, stored in results.items() if stored.record.get("digest") in wanted} - {place}
    return sources.union(*(_sources_of(source, results, in_use | {place}) for source in sources))


def _results(folder: Folder, sizes: dict[str, int]) -> dict[str, _Stored]:
    """Group a folder's files by the result that they belong to, and read the results' records."""
    files: dict[str, dict[str, int]] = {}
    for path, size in sorted(sizes.items()):
        place = place_of(path)
        if place:
            files.setdefault(place, {})[path] = size
    records = folder.get_jsons([f"{place}/result.json" for place in files])
    return {place: _Stored(files[place], _as_record(record)) for place, record in zip(files, records, strict=True)}


def _as_record(value: Any) -> dict[str, Any]:
    """Return what a `result.json` holds, or nothing if that is no result's record."""
    return value if isinstance(value, dict) and "digest" in value else {}


def _records_in(folder: Folder, directory: str) -> dict[str, Any]:
    """Read a directory's JSON files, by their paths. Raises InputError for a damaged one, which may name anything."""
    paths = [f"{directory}/{name}" for name in folder.names(directory) if name.endswith(".json") and name[0] != "."]
    records = dict(zip(paths, folder.get_jsons(paths), strict=True))
    for path, record in records.items():
        if record is None:
            raise _damaged(folder, path)
    return records


def _damaged(folder: Folder, path: str) -> InputError:
    return InputError(f"{folder.shown(path)} is damaged, so nothing was deleted. Restore it, or move it away.")


def _digests(results: dict[str, _Stored], places: Iterable[str]) -> set[str]:
    return {results[place].record["digest"] for place in places if results[place].record}


def _stage(place: str) -> str:
    return place.partition("/")[0]
