"""The manifest: which settings and results make up the run."""

import json
import platform
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from importlib import metadata
from typing import Any

from lc_ray.errors import InputError
from lc_ray.run.lock import LOCK
from lc_ray.store.folder import TEMPORARY, Folder
from lc_ray.urls import redacted

FORMAT = 1
MANIFEST = "manifest.json"
REPORT = "report.html"
KINDS = {
    "concepts": "`lc-ray run`",
    "vectors": "`lc-ray cluster`",
    "tagger": "`lc-ray tagger train`",
    "comparison": "`lc-ray compare`",
    "bcn": "`lc-ray bcn build`",
    "export": "`lc-ray bcn export`",
    "neurons": "`lc-ray bcn neurons`",
    "interchange": "`lc-ray export`",
    "pov": "`lc-ray pov`",
}
_LIBRARIES = "lc-ray torch triton transformers tokenizers sacremoses nltk numpy scipy scikit-learn pyarrow dask ray"
_CALLED = {"concepts": "run", "bcn": "BCN"}
_LITTER = {LOCK, ".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass
class State:
    """One pass of the pipeline."""

    settings: dict[str, Any] = field(default_factory=dict)
    resolved: dict[str, Any] = field(default_factory=dict)  # what `auto` and names turned out to mean
    results: dict[str, str] = field(default_factory=dict)  # a name such as "vectors/12" → STAGE/KEY
    computed: list[str] = field(default_factory=list)  # the results that this pass made; it reused the rest
    timings: dict[str, float] = field(default_factory=dict)  # seconds a stage, when it last had work
    notes: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    rates: dict[str, dict[str, Any]] = field(default_factory=dict)  # beside timings: count, unit, per_second

    def timed(self, stage: str, seconds: float, count: int, unit: str) -> None:
        self.timings[stage] = round(seconds, 3)
        self.rates[stage] = {"count": count, "unit": unit, "per_second": round(count / max(seconds, 1e-3), 3)}

    def under(self, prefix: str) -> list[str]:
        """The rest of each result name that starts with `prefix/`."""
        return [name.split("/", 1)[1] for name in self.results if name.startswith(prefix + "/")]


@dataclass
class Manifest:
    """A pass becomes `current` only when it ends, so a failed rerun leaves the run as it was."""

    kind: str
    current: State | None = None
    pending: State | None = None

    def save(self, folder: Folder) -> None:
        record = {"application": "lc-ray", "format": FORMAT, **asdict(self)}
        folder.put(MANIFEST, redacted(json.dumps(record, indent=1)).encode())


def library_versions(*others: str) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in (*_LIBRARIES.split(), *others):
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def read_manifest(folder: Folder, kind: str) -> Manifest | None:
    """The folder's manifest, or None where the folder is not a run."""
    record = folder.get_json(MANIFEST)
    if not isinstance(record, dict) or record.get("application") != "lc-ray":
        return None
    if record["format"] > FORMAT:
        raise InputError(
            f"{folder.url} has run format {record['format']}, and this lc-ray reads up to format {FORMAT}. "
            "Upgrade lc-ray to open it."
        )
    if record["kind"] != kind:
        maker = KINDS.get(record["kind"], "a later lc-ray")
        raise InputError(f"{folder.url} was made by {maker}, not by {KINDS[kind]}. Give another folder.")
    return Manifest(record["kind"], _state(record["current"]), _state(record["pending"]))


def require_manifest(folder: Folder, kind: str = "concepts") -> Manifest:
    manifest = read_manifest(folder, kind)
    if manifest is None:
        raise InputError(
            f"{folder.url} is not an lc-ray {_CALLED.get(kind, kind)}: it has no readable {MANIFEST}. "
            f"Give the folder that {KINDS[kind]} had as -o."
        )
    return manifest


def manifest_to_continue(folder: Folder, kind: str = "concepts") -> Manifest:
    """The manifest of an output folder, or a new one if the folder is missing or empty."""
    if folder.is_file():
        raise InputError(f"{folder.url} is a file. Give -o a new or empty folder, or an earlier run.")
    manifest = read_manifest(folder, kind)
    if manifest is not None:
        return manifest
    others = sorted(n for n in folder.sizes() if n not in _LITTER and not n.startswith(TEMPORARY))
    if others:
        raise InputError(
            f"{folder.url} holds other files ({', '.join(others[:3])}) and no readable lc-ray {MANIFEST}. "
            "Nothing was changed. Give -o a new or empty folder, or an earlier run."
        )
    return Manifest(kind)


def _state(record: dict[str, Any] | None) -> State | None:
    return None if record is None else State(**{f.name: record[f.name] for f in fields(State) if f.name in record})
