"""A folder's figures and how far it has come, as plain JSON values."""

import os
from dataclasses import asdict
from typing import Any

from lc_ray.run.catalogue import OCCURRENCES, SENTENCES
from lc_ray.run.damage import EDITED, Damage, files_without_sums, find_damage, recorded_results
from lc_ray.run.figures import layer_figures
from lc_ray.run.lock import is_busy, work_under_way
from lc_ray.run.manifest import KINDS, REPORT, State, read_record, require_manifest
from lc_ray.run.outdated import outdated_files, outdated_notes
from lc_ray.run.records import Slot
from lc_ray.run.resolved import RunResolved
from lc_ray.run.stored import Stored
from lc_ray.store.folder import Folder
from lc_ray.tags.tag_set import SETUP_COMMAND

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
    totals: dict[str, int] = {}
    sentences = stored.find("sentences")
    if sentences:
        sample = SENTENCES.facts(sentences)
        totals |= {"sentences": sample.sentences, "words": sample.words}
    occurrences = stored.find("occurrences")
    if occurrences:
        chosen = OCCURRENCES.facts(occurrences)
        totals |= {"occurrences": chosen.occurrences, "word_types": chosen.word_types}
        by_tokenizer = {"erased": chosen.erased, "unknown": chosen.unknown}
        totals |= {name: tally["occurrences"] for name, tally in by_tokenizer.items() if tally}
    return totals


def status(path: str | os.PathLike[str], check_sums: bool = False) -> dict[str, Any]:
    """Describe any folder that lc-ray writes: the progress of its newest pass, and which files are damaged.

    A run also gets the figures of the last pass that ended. `check_sums` has every stored file read and verified.
    """
    folder = Folder(path)
    record = read_record(folder)
    progress = work_under_way(folder)
    if record is None and progress:
        return _without_manifest(folder, progress)
    if record is None:
        require_manifest(folder, RunResolved)  # which explains what the folder lacks
    assert record is not None
    differing = find_damage(folder, record["current"], check_sums) if record["current"] else []
    damage = [item for item in differing if item.problem != EDITED]
    is_run = record["kind"] == RunResolved.KIND
    has_figures = not any(item.path.startswith(("concepts/", "alignment/")) for item in damage)
    summary = _run_figures(folder, has_figures) if is_run else _other_figures(folder, record)
    loss = [record["loss"]] if "loss" in record else []
    unchecked = _notes_on_unchecked_files(folder, record) if check_sums else []
    outdated = summary.pop("outdated") if is_run else outdated_files(record)
    return {
        "run": folder.url,
        "kind": record["kind"],
        "made_by": KINDS.get(record["kind"], "a later lc-ray").strip("`"),
        "state": _condition(folder, record, damage),
        "progress": progress,
        "damage": [asdict(item) for item in damage],
        "edited": [item.path for item in differing if item.problem == EDITED],
        **summary,
        "outdated": bool(outdated),
        "notes": summary["notes"] + loss + unchecked + outdated,
    }


def _without_manifest(folder: Folder, progress: list[dict[str, Any]]) -> dict[str, Any]:
    """Describe a new folder whose command is at work, and hasn't yet recorded what kind of folder it makes."""
    return {
        "run": folder.url,
        "kind": None,
        "made_by": None,
        "state": "running",
        "progress": progress,
        "damage": [],
        "edited": [],
        **_other_figures(folder, {"pending": None, "current": None}),
        "outdated": False,
    }


def _notes_on_unchecked_files(folder: Folder, record: dict[str, Any]) -> list[str]:
    """Count the files whose content can't be verified."""
    unchecked = files_without_sums(folder, record["current"]) if record["current"] else []
    if not unchecked:
        return []
    return [f"{len(unchecked):,} file(s) have no checksum on record, so a change inside them would go unseen."]


def _other_figures(folder: Folder, record: dict[str, Any]) -> dict[str, Any]:
    """Describe a folder that isn't a run, from what all manifests have in common."""
    newest = record["pending"] or record["current"] or {}
    shares: dict[str, list[bool]] = {}
    for name, place in recorded_results(newest).items():
        shares.setdefault(name.split("/")[0], []).append(Slot(folder, place).finished() is not None)
    timings = newest.get("timings", {})
    stages = {}
    for stage in [*shares, *timings]:
        # A stage that lists no results, such as a BCN's labelling, is timed once it has ended.
        done = sum(shares[stage]) / len(shares[stage]) if stage in shares else 1.0
        stages[stage] = {"done": done, "seconds": timings.get(stage), "rate": newest.get("rates", {}).get(stage)}
    return {
        "report": folder.shown(REPORT) if REPORT in folder.sizes() else None,
        "settings": newest.get("settings", {}),
        "stages": stages,
        "computed": newest.get("computed", []),
        "files": [name for name in newest.get("resolved", {}).get("files", []) if isinstance(name, str)],
        "notes": newest.get("notes", []),
    }


def _run_figures(folder: Folder, has_figures: bool) -> dict[str, Any]:
    """Report the settings and progress of a run's newest pass, and the figures of the last pass that ended."""
    manifest = require_manifest(folder, RunResolved)
    no_pass = State({}, RunResolved())
    newest = Stored(folder, manifest.newest or no_pass)
    ended = Stored(folder, manifest.current or no_pass)
    state = newest.state
    resolved = state.resolved
    stages = [stage for stage in STAGES if stage != "stability" or newest.settings.stability]
    return {
        "report": folder.shown(REPORT) if manifest.current else None,
        "model": resolved.model.to_record() if resolved.model else None,
        "dtype": resolved.dtype,
        "backend": resolved.backend,
        "settings": state.settings,
        "counts": counts(newest),
        "stages": {stage: _progress(newest, stage) for stage in stages},
        "computed": state.computed,
        "tagsets": list(newest.tagsets),
        "tagsets_left_out": dict.fromkeys(resolved.tagsets_left_out or [], f"run `{SETUP_COMMAND}`"),
        "layers": [layer_figures(ended, layer) for layer in ended.layers] if has_figures else [],
        "notes": state.notes,
        "outdated": outdated_notes(ended),
    }


def _condition(folder: Folder, record: dict[str, Any], damage: list[Damage]) -> str:
    has_ended = record["current"] and not record["pending"]
    if has_ended and not damage:
        return "complete"
    if not has_ended and is_busy(folder):
        return "running"
    return "damaged" if damage else "unfinished"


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
