"""The manifest: the file that says which settings and results make up a folder."""

import json
import platform
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass, field, fields
from importlib import metadata
from typing import Any, Generic, TypeVar

from lc_ray import __version__
from lc_ray.errors import InputError
from lc_ray.run.lock import LEASE_ON_DISK, LOCK
from lc_ray.run.resolved import Resolved, parse_record
from lc_ray.run.upgrading import upgrade_manifest
from lc_ray.store.folder import TEMPORARY, Folder, StoredFile
from lc_ray.store.outputs import WrittenRecord
from lc_ray.urls import redacted

FORMAT = 2
MANIFEST = "manifest.json"
# The same bytes again, from which a manifest that is lost or cut short is restored.
MANIFEST_COPY = ".manifest-copy.json"
REPORT = "report.html"
# The command that makes each kind of folder.
KINDS = {
    "concepts": "`lc-ray run`",
    "vectors": "`lc-ray cluster`",
    "tagger": "`lc-ray tagger train`",
    "comparison": "`lc-ray compare`",
    "findings": "`lc-ray find`",
    "autoencoder": "`lc-ray sae`",
    "scorecard": "`lc-ray score`",
    "bcn": "`lc-ray bcn build`",
    "export": "`lc-ray bcn export`",
    "neurons": "`lc-ray bcn neurons`",
    "differences": "`lc-ray bcn diff`",
    "interchange": "`lc-ray export`",
    "pov": "`lc-ray pov`",
    "reproduction": "`lc-ray reproduce`",
    "explanation": "`lc-ray explain`",
    "ablation": "`lc-ray ablate`",
    "steering": "`lc-ray steer`",
}
_LIBRARIES = (
    "torch triton transformers tokenizers sacremoses regex icu4py nltk numpy scipy scikit-learn pyarrow dask ray"
)
_NAMES_IN_MESSAGES = {"concepts": "run", "bcn": "BCN"}
# These kinds keep all their results under keys, so their commands find them again without a manifest.
_TELLTALE_STAGES = {"concepts": "occurrences", "pov": "instances"}
# A folder that holds only these counts as empty.
_LITTER = {LOCK, LEASE_ON_DISK, ".DS_Store", "Thumbs.db", "desktop.ini"}
# The files for people that a kind of folder may have and its manifest doesn't list, as patterns by directory.
_UNLISTED_FILES = {
    "concepts": {"": r"report\.html"},
    "vectors": {"": r"(concepts|tree)\.parquet"},
    "pov": {"": r"report\.html|scores\.csv", "figures": r"(components(-\d+)?|silhouettes|scores)\.(png|svg)"},
    "reproduction": {"work": r"(sem|ccg|chunk)\.conll", "work/layers": r"alignment\.(png|svg)"},
}

R = TypeVar("R", bound=Resolved)


@dataclass
class State(Generic[R]):
    """What one pass was asked to do, and what it did."""

    settings: dict[str, Any]
    resolved: R
    results: dict[str, str] = field(default_factory=dict)  # a name such as "vectors/12" → STAGE/KEY
    computed: list[str] = field(default_factory=list)  # the results that this pass made; it reused the rest
    timings: dict[str, float] = field(default_factory=dict)  # each stage's seconds, when it last had work
    notes: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    rates: dict[str, dict[str, Any]] = field(default_factory=dict)  # beside timings: count, unit, per_second

    def timed(self, stage: str, seconds: float, count: int, unit: str) -> None:
        """Record that a stage took `seconds` for `count` of `unit`, such as 800 "sentences"."""
        self.timings[stage] = round(seconds, 3)
        per_second = round(count / max(seconds, 1e-3), 3)
        self.rates[stage] = {"count": count, "unit": unit, "per_second": per_second}

    def under(self, prefix: str) -> list[str]:
        """List a stage's results without the stage's name: "vectors" gives "12" for "vectors/12"."""
        return [name.split("/", 1)[1] for name in self.results if name.startswith(prefix + "/")]


@dataclass
class Manifest(Generic[R]):
    """A folder's last pass that ended, and a later one that hasn't. `run/context.py` changes them."""

    kind: type[R]
    current: State[R] | None = None
    pending: State[R] | None = None
    loss: str | None = None  # what the user must be told, if manifest.json itself couldn't be read

    @property
    def newest(self) -> State[R] | None:
        """The last pass that began, whether or not it ended."""
        return self.pending or self.current

    def save(self, folder: Folder) -> None:
        """Write the manifest into the folder, without any secrets that its URLs hold."""
        record = {
            "application": "lc-ray",
            "format": FORMAT,
            "kind": self.kind.KIND,
            "current": _state_to_json(self.current),
            "pending": _state_to_json(self.pending),
        }
        content = redacted(json.dumps(record, indent=1)).encode()
        folder.put(MANIFEST, content)
        folder.put(MANIFEST_COPY, content)


def library_versions(*others: str) -> dict[str, str]:
    """Find the versions of Python, of the libraries that shape results, and of `others`, where installed."""
    versions = {"python": platform.python_version(), "lc-ray": __version__}
    for library in (*_LIBRARIES.split(), *others):
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def read_record(folder: Folder) -> dict[str, Any] | None:
    """Read a manifest of any kind as JSON values, or return None if lc-ray didn't make the folder.

    If only the manifest's copy can be read, the record's "loss" says so. Raises InputError for a later format.
    """
    record = folder.get_json(MANIFEST)
    if record is None:
        record = folder.get_json(MANIFEST_COPY)
        if isinstance(record, dict):
            record["loss"] = f"{MANIFEST} was missing or unreadable, so its copy was used."
    if not isinstance(record, dict) or record.get("application") != "lc-ray":
        return None
    if record["format"] > FORMAT:
        raise InputError(
            f"{folder.url} has run format {record['format']}, and this lc-ray reads up to format {FORMAT}. "
            "Upgrade lc-ray to open it."
        )
    upgrade_manifest(record)
    return record


def listed_places(record: dict[str, Any]) -> set[str]:
    """Collect each STAGE/KEY that a manifest of any kind lists, in its current pass or its pending one."""
    places: set[str] = set()
    for state in filter(None, (record["current"], record["pending"])):
        places.update(state.get("results", {}).values())
        if record["kind"] == "bcn":
            places.update(file["corpus"] for file in state["resolved"].get("files", []))
    return places


def read_manifest(folder: Folder, kind: type[R]) -> Manifest[R] | None:
    """Read a folder's manifest, or return None if lc-ray didn't make the folder.

    `kind` is the record of the kind of folder that is expected. Raises InputError for another kind or a later format.
    """
    record = read_record(folder)
    if record is None:
        return None
    if record["kind"] != kind.KIND:
        maker = KINDS.get(record["kind"], "a later lc-ray")
        raise InputError(f"{folder.url} was made by {maker}, not by {KINDS[kind.KIND]}. Give another folder.")
    current = _parse_state(record["current"], kind)
    pending = _parse_state(record["pending"], kind)
    return Manifest(kind, current, pending, record.get("loss"))


def _has_results_of(folder: Folder, kind: type[R]) -> bool:
    """Tell whether a folder without a manifest holds a result that only this kind of folder has."""
    stage = _TELLTALE_STAGES.get(kind.KIND)
    if stage is None:
        return False
    records = (folder.get_json(f"{stage}/{key}/result.json") for key in folder.sizes(stage))
    return any(isinstance(record, dict) and "digest" in record for record in records)


def require_manifest(folder: Folder, kind: type[R]) -> Manifest[R]:
    """Read the manifest of a folder that is an input. Raises InputError if it has none of this kind."""
    manifest = read_manifest(folder, kind)
    if manifest is None and _has_results_of(folder, kind):
        raise InputError(
            f"{folder.url} has its results, but no readable {MANIFEST}. "
            f"Give it the {KINDS[kind.KIND]} command that made it again, in full. That reuses them all."
        )
    if manifest is None:
        name = _NAMES_IN_MESSAGES.get(kind.KIND, kind.KIND)
        raise InputError(
            f"{folder.url} is not an lc-ray {name}: it has no readable {MANIFEST}. "
            f"Give the folder that {KINDS[kind.KIND]} had as -o."
        )
    return manifest


def manifest_to_continue(folder: Folder, kind: type[R]) -> Manifest[R]:
    """Read an output folder's manifest, or make one for a missing or empty folder. Raises InputError for any other."""
    if folder.is_file():
        raise InputError(f"{folder.url} is a file. Give -o a new or empty folder, or an earlier run.")
    manifest = read_manifest(folder, kind)
    if manifest is not None:
        return manifest
    if _has_results_of(folder, kind):
        loss = f"{MANIFEST} was missing or unreadable. The stored results are reused, but no setting is inherited."
        return Manifest(kind, loss=loss)
    others = sorted(name for name in folder.sizes() if name not in _LITTER and not name.startswith(TEMPORARY))
    if others:
        raise InputError(
            f"{folder.url} holds other files ({', '.join(others[:3])}) and no readable lc-ray {MANIFEST}. "
            "Nothing was changed. Give -o a new or empty folder, or an earlier run."
        )
    return Manifest(kind)


def files_without_checksums(folder: Folder, kind: type[R]) -> WrittenRecord:
    """Work out which files for people a folder has, if it has no record of them."""
    record = read_record(folder) or {}
    states = [record[name]["resolved"] for name in ("current", "pending") if record.get(name)]
    paths = [path for resolved in states for path in resolved.get("files", []) if isinstance(path, str)]
    for directory, pattern in _UNLISTED_FILES.get(kind.KIND, {}).items():
        paths += [posixpath.join(directory, name) for name in folder.names(directory) if re.fullmatch(pattern, name)]
    # The audit of `bcn export` is the one file whose checksum the manifest had.
    audits = [StoredFile("audit.csv", 0, 0, resolved["audit"]) for resolved in states if "audit" in resolved]
    verified = {audit.path for audit in audits}
    return WrittenRecord(files=audits, unverified=sorted(set(paths) - verified))


def _state_to_json(state: State[R] | None) -> dict[str, Any] | None:
    if state is None:
        return None
    return vars(state) | {"resolved": state.resolved.to_json()}


def _parse_state(record: dict[str, Any] | None, kind: type[R]) -> State[R] | None:
    if record is None:
        return None
    known = {item.name: record[item.name] for item in fields(State) if item.name in record}
    known["resolved"] = parse_record(kind, record["resolved"])
    return State(**known)
