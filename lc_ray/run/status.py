"""A run's figures and how far it has come, as plain JSON values."""

import os
from dataclasses import asdict
from typing import Any

from lc_ray.run.lock import is_busy
from lc_ray.run.manifest import REPORT, Manifest, State, require_manifest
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
    """Count a run's sentences, words and occurrences, as far as it has come."""
    info: dict[str, Any] = {}
    for name in ("sentences", "occurrences"):
        result = stored.find(name)
        if result:
            info |= result.info
    totals: dict[str, int] = {
        name: info[name] for name in ("sentences", "words", "occurrences", "word_types") if name in info
    }
    by_tokenizer: dict[str, int] = {name: info[name]["occurrences"] for name in ("erased", "unknown") if name in info}
    return totals | by_tokenizer


def layer_figures(stored: Stored, layer: int) -> dict[str, Any]:
    """Count a layer's aligned concepts as in the paper's Table 1, and those that suggest a poor choice of K."""
    concepts = stored[f"concepts/{layer}"]
    alignments = {name: stored[f"alignment/{layer}/{name}"] for name in stored.tagsets}

    def concepts_in(table: str) -> set[int]:
        found: set[int] = set()
        for result in alignments.values():
            if table in result.tables:
                found.update(stored.folder.get_table(result.tables[table], ["concept"])["concept"].to_pylist())
        return found

    aligned = concepts_in("pairs")
    by_union = concepts_in("unions") - aligned
    return {
        "layer": layer,
        "clustering": concepts.digest,
        **concepts.info,
        "aligned": len(aligned),
        "by_union": len(by_union),
        "unexplained": concepts.info["k"] - len(aligned) - len(by_union),
        "tagsets": {name: result.info for name, result in alignments.items()},
    }


def status(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Report the settings and progress of a run's newest pass, and the figures of the last pass that ended."""
    folder = Folder(path)
    manifest = require_manifest(folder, RunResolved)
    no_pass = State({}, RunResolved())
    newest = Stored(folder, manifest.newest or no_pass)
    ended = Stored(folder, manifest.current or no_pass)
    state = newest.state
    resolved = state.resolved
    stages = [stage for stage in STAGES if stage != "stability" or state.settings.get("stability")]
    return {
        "run": folder.url,
        "state": _condition(folder, manifest),
        "report": folder.shown(REPORT) if manifest.current else None,
        "model": asdict(resolved.model) if resolved.model else None,
        "dtype": resolved.dtype,
        "backend": resolved.backend,
        "settings": state.settings,
        "counts": counts(newest),
        "stages": {stage: _progress(newest, stage) for stage in stages},
        "computed": state.computed,
        "tagsets": list(newest.tagsets),
        "tagsets_left_out": dict.fromkeys(resolved.tagsets_left_out or [], f"run `{SETUP_COMMAND}`"),
        "layers": [layer_figures(ended, layer) for layer in ended.layers],
        "notes": state.notes,
    }


def _condition(folder: Folder, manifest: Manifest[RunResolved]) -> str:
    if manifest.current and not manifest.pending:
        return "complete"
    return "running" if is_busy(folder) else "unfinished"


def _progress(stored: Stored, stage: str) -> dict[str, Any]:
    """Say what share of a stage is done and, once all is, its seconds and rate in the last pass where it had work."""
    state = stored.state
    shares = [_share_done(stored, stage, path) for name, path in state.results.items() if name.split("/")[0] == stage]
    if shares:
        done = sum(shares) / len(shares)
    elif state.under("alignment"):
        # The last stage has begun, so this one had nothing to do, as `tags` has with `ngram` alone.
        done = 1.0
    else:
        done = 0.0
    if done < 1:
        return {"done": round(done, 3), "seconds": None, "rate": None}
    return {"done": done, "seconds": state.timings.get(stage), "rate": state.rates.get(stage)}


def _share_done(stored: Stored, stage: str, path: str) -> float:
    """Measure how much of one result is stored. Only vectors and tags are stored a few occurrences at a time."""
    slot = Slot(stored.folder, path)
    if slot.finished():
        return 1.0
    total = counts(stored).get("occurrences") if stage in ("vectors", "tags") else None
    if not total:
        return 0.0
    return min(0.999, sum(part.stop - part.start for part in slot.parts()) / total)
