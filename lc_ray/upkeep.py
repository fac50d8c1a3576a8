"""Describing any folder that lc-ray writes, and repairing it with the feature that made it."""

from dataclasses import asdict
from functools import partial
from typing import Any, NotRequired, TypedDict, cast

from lc_ray.progress import silenced
from lc_ray.run import repair as repairing
from lc_ray.run import status as describing
from lc_ray.run.damage import Damage
from lc_ray.run.reading import RunLike, path_of
from lc_ray.store.folder import Folder


class Status(TypedDict):
    """How far a folder has come. Only a run has `layers` and the other figures."""

    run: str
    kind: str | None
    made_by: str | None
    state: str
    progress: list[dict[str, Any]]
    report: str | None
    settings: dict[str, Any]
    stages: dict[str, dict[str, Any]]
    computed: list[str]
    damage: list[dict[str, str]]
    edited: list[str]
    outdated: bool
    notes: list[str]
    advice: list[str]
    files: NotRequired[list[str]]
    repaired: NotRequired[list[dict[str, str]]]
    set_aside: NotRequired[list[dict[str, str]]]
    model: NotRequired[dict[str, Any] | None]
    dtype: NotRequired[str | None]
    backend: NotRequired[str | None]
    counts: NotRequired[dict[str, int]]
    tagsets: NotRequired[list[str]]
    tagsets_left_out: NotRequired[dict[str, str]]
    layers: NotRequired[list[dict[str, Any]]]


def status(folder: RunLike, *, check: bool = False, repair: bool = False, progress: bool = True) -> Status:
    """Say how far a run or any other output folder has come, and give its figures.

    Args:
        folder: A `Run`, or the path or URL of a folder that lc-ray wrote.
        check: Whether to read every stored file, and verify its checksum.
        repair: Whether to check, then move damaged files to `damaged` in the folder, and make them again.
        progress: Whether to show the progress of a repair on stderr.

    Returns:
        The summary of `lc-ray status --json`. For a run, `layers` has each tag set's aligned concepts and chance level.
            `progress` has the rate, the time left and the devices' busy share of each stage that is under way.

    Raises:
        InputError: lc-ray didn't write the folder.

    Examples:
        >>> figures = lc_ray.status("runs/bert")["layers"][-1]["tagsets"]["casing"]
        >>> {"aligned", "chance"} <= set(figures)
        True
    """
    path = path_of(folder)
    summary = describing.status(path, check_sums=check or repair)
    advice = []
    if repair and summary["damage"]:
        with silenced(not progress):
            done = repairing.repair(Folder(path), _damage_in(summary), partial(_resume, path))
        summary = describing.status(path, check_sums=True)
        summary["repaired"] = [asdict(item) for item in done.repaired]
        summary["set_aside"] = [asdict(item) for item in done.set_aside]
        if done.failure:
            advice.append(f"It couldn't be resumed. {done.failure}")
    if summary["damage"]:
        advice += repairing.remedies(Folder(path), _damage_in(summary), repair)
    return cast(Status, summary | {"advice": advice})


def _damage_in(summary: dict[str, Any]) -> list[Damage]:
    return [Damage(**item) for item in summary["damage"]]


def _resume(path: str, manifest: dict[str, Any]) -> None:
    """Run the command that made a run, a study or a BCN again, with the settings that the folder has."""
    import lc_ray
    from lc_ray.bcn.building.opening import files_to_copy_again

    if manifest["kind"] == "concepts":
        lc_ray.discover(None, path)
    elif manifest["kind"] == "pov":
        lc_ray.pov(None, path)
    else:
        lc_ray.build_bcn(manifest["current"]["resolved"]["run"], files_to_copy_again(path) or None, path)
