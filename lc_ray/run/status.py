"""A run's figures and how far it has come, as plain JSON values."""

import os
from typing import Any

from lc_ray.run.lock import is_busy
from lc_ray.run.manifest import REPORT, State, require_manifest
from lc_ray.run.records import Slot
from lc_ray.run.resolved import RunResolved
from lc_ray.run.stored import Stored
from lc_ray.store.folder import Folder
from lc_ray.tags.catalogue import SETUP_COMMAND

STAGES = (
    "corpus",
    "sentences",
    "occurrences",
    "vectors",
    "clusters",
    "concepts",
    "stability",
    "tags",
    "alignment",
)


def counts(stored: Stored) -> dict[str, int]:
    info: dict[str, Any] = {}
    for name in ("sentences", "occurrences"):
        info |= result.info if (result := stored.find(name)) else {}
    found = {name: info[name] for name in ("sentences", "words", "occurrences", "word_types") if name in info}
    return found | {name: info[name]["occurrences"] for name in ("erased", "unknown") if name in info}


def layer_figures(stored: Stored, layer: int) -> dict[str, Any]:
    """A row of the paper's Table 1, with the two warning signs about K."""
    concepts = stored[f"concepts/{layer}"]
    names = {name: f"alignment/{layer}/{name}" for name in stored.tagsets}

    def concepts_in(table: str) -> set[int]:
        held = (stored.table(result, table, ["concept"]) for result in names.values() if table in stored[result].tables)
        return {concept for rows in held for concept in rows["concept"].to_pylist()}

    aligned = concepts_in("pairs")
    by_union = concepts_in("unions") - aligned
    return {
        "layer": layer,
        "clustering": concepts.digest,
        **concepts.info,
        "aligned": len(aligned),
        "by_union": len(by_union),
        "unexplained": concepts.info["k"] - len(aligned) - len(by_union),
        "tagsets": {name: stored[result].info for name, result in names.items()},
    }


def status(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The newest pass's settings and progress, and the figures of the last one that ended."""
    folder = Folder(path)
    manifest = require_manifest(folder, RunResolved)
    newest = Stored(folder, manifest.pending or manifest.current or State({}, RunResolved()))
    ended = Stored(folder, manifest.current or State({}, RunResolved()))
    state, left_out = newest.state, newest.state.resolved.tagsets_left_out or []
    return {
        "run": folder.url,
        "state": "complete"
        if manifest.current and not manifest.pending
        else "running"
        if is_busy(folder)
        else "unfinished",
        "report": folder.shown(REPORT) if manifest.current else None,
        **{name: state.resolved.to_json().get(name) for name in ("model", "dtype", "backend")},
        "settings": state.settings,
        "counts": counts(newest),
        "stages": {
            stage: _progress(newest, stage) for stage in STAGES if stage != "stability" or state.settings.get(stage)
        },
        "computed": state.computed,
        "tagsets": list(newest.tagsets),
        "tagsets_left_out": dict.fromkeys(left_out, f"run `{SETUP_COMMAND}`"),
        "layers": [layer_figures(ended, layer) for layer in ended.layers],
        "notes": state.notes,
    }


def _progress(stored: Stored, stage: str) -> dict[str, Any]:
    """`done` runs from 0 to 1. `seconds` and `rate` are from the last pass in which the stage had work."""

    def share(name: str) -> float:
        slot = Slot(stored.folder, stored.state.results[name])
        if slot.finished():
            return 1.0
        total = counts(stored).get("occurrences") if stage in ("vectors", "tags") else None
        return min(0.999, sum(part.stop - part.start for part in slot.parts()) / total) if total else 0.0

    shares = [share(name) for name in stored.state.results if name.split("/")[0] == stage]
    reached = any(name.startswith("alignment/") for name in stored.state.results)  # `ngram` alone has no tags
    done = sum(shares) / len(shares) if shares else float(reached)
    seconds, rate = (held.get(stage) if done == 1 else None for held in (stored.state.timings, stored.state.rates))
    return {"done": round(done, 3), "seconds": seconds, "rate": rate}
