"""`lc-ray bcn train`: stages `splits`, `fit` and `classifier`, in the run's own folder."""

import os
import time
from dataclasses import asdict, fields
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray import engine
from lc_ray.bcn import figures
from lc_ray.bcn.classifier import scores, splits
from lc_ray.bcn.classifier.fitting import FitPlan, train
from lc_ray.bcn.classifier.passes import GROUPS, TrainingShard
from lc_ray.bcn.classifier.solver import MOST_PASSES
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.bcn.settings import DEFAULT_THRESHOLD, TrainSettings
from lc_ray.devices import clustering_device
from lc_ray.engine.base import Advance, Team
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.classifiers import trained_with, use_classifier
from lc_ray.run.lock import exclusive
from lc_ray.run.reading import Run
from lc_ray.run.records import Result, Slot
from lc_ray.run.stage import Stage
from lc_ray.run.stored import Stored, open_finished
from lc_ray.run.tables import in_parts, read_table, take_rows
from lc_ray.settings import checked
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import Folder

SPLITS = Stage("splits", version=1)
FIT = Stage("fit", version=1)
CLASSIFIER = Stage("classifier", version=1)
_FILES = ("concepts.csv", "curve.csv", "curve.png", "curve.svg")


def train_classifier(run: Run | str | os.PathLike[str], *, progress: bool = True, **settings: Any) -> dict[str, Any]:
    """Train the classifier that `Run.assign` and `build_bcn` use, and return its figures.

    `settings` are the flags of `lc-ray bcn train`. Calling again resumes, and inherits those left out.
    Another threshold needs no new fit.
    """
    chosen, reporter = checked(settings, TrainSettings), Reporter(not progress)
    if chosen.threshold is not None and chosen.precision is not None:
        raise InputError("--precision picks the threshold. Give it or --threshold, not both.")
    stored = open_finished(run.path if isinstance(run, Run) else run)
    layer = stored.chosen_layer(chosen.layer)
    stored.vectors(layer)
    if stored[f"concepts/{layer}"].info["k"] < 2:
        raise InputError(f"Layer {layer} has one concept, so there is nothing to tell apart. Cut it with a higher -k.")
    replaced = {"threshold", "precision"} if settings.keys() & {"threshold", "precision"} else set()
    inherited = {name: value for name, value in trained_with(stored, layer).items() if name not in replaced}
    chosen = checked(inherited | settings, TrainSettings)
    began = time.monotonic()
    with exclusive(stored.folder):
        targets = split_layer(stored, layer, chosen)
        fit = fit_layer(stored, layer, targets, chosen, reporter)
        result = _judge(stored, layer, fit, chosen)
        use_classifier(stored, layer, result, chosen.model_dump(include={"threshold", "precision", "penalty", "seed"}))
    return {
        "run": stored.folder.url,
        **{name: result.info["spec"][name] for name in ("layer", "clustering", "k", "threshold")},
        **result.info["figures"],
        **{name: fit.info[name] for name in ("passes", "converged", "temperature")},
        "seconds": round(time.monotonic() - began, 3),
        "files": [stored.folder.shown(f"{result.path}/{name}") for name in _FILES],
        "notes": result.info["notes"],
    }


def split_layer(stored: Stored, layer: int, settings: TrainSettings) -> Result:
    """Assign a layer's occurrences to the training, calibration and test splits."""
    vectors = stored.vectors(layer)
    concepts = stored[f"concepts/{layer}"]
    slot = SPLITS.slot(stored.folder, settings, vectors=vectors.digest, concepts=concepts.digest)
    return slot.finished() or _split(stored, layer, slot, settings.seed)


def fit_layer(stored: Stored, layer: int, targets: Result, settings: TrainSettings, reporter: Reporter) -> Result:
    """Fit the classifier's weights to a layer. `targets` is the result of `split_layer`."""
    vectors = stored.vectors(layer)
    concepts = stored[f"concepts/{layer}"]
    normalize = stored.state.settings["normalize"]
    slot = FIT.slot(stored.folder, settings, splits=targets.digest, normalize=normalize)
    if not slot.finished():
        shards = [TrainingShard(*pair) for pair in zip(vectors.parts, targets.parts, strict=True)]
        width = stored.model.width
        plan = FitPlan(slot, shards, concepts.info["k"], width, normalize, settings.penalty)
        with (
            engine.start_for(settings, reporter.say, stored.folder.url) as started,
            reporter.task("Training", None, "passes") as advance,
        ):
            started.train(partial(_on_worker, plan), advance)
    fit = slot.finished()
    if fit is None or len(fit.parts) != len(vectors.parts):
        raise InputError(f"The workers' files are missing from {stored.folder.url}. Every node must see that folder.")
    return fit


def _on_worker(plan: FitPlan, team: Team, advance: Advance) -> None:
    train(plan, team.rank, team.size, clustering_device(team.device), advance)


def _split(stored: Stored, layer: int, slot: Slot, seed: int) -> Result:
    """Beside each shard of vectors, its concepts and splits, so that a worker reads nothing else."""
    folder, shards = stored.folder, stored[f"vectors/{layer}"].parts
    tokens = folder.get_batches(stored["occurrences"].tables["tokens"], ["sentence_id", "word"])
    concepts = folder.get_batches(stored[f"concepts/{layer}"].tables["concepts"], ["concept"])
    read = lru_cache(1)(partial(folder.get_table, columns=["text"]))
    parts, sizes, seen = [], np.zeros(3, np.int64), 0
    for shard, own, labels in zip(shards, in_parts(tokens, shards), in_parts(concepts, shards), strict=True):
        ids, sentence = np.unique(own["sentence_id"].to_numpy(), return_inverse=True)
        split = splits.sentence_splits(take_rows(read, stored["sentences"].parts, ids)["text"], seed)[sentence]
        unseen = splits.unseen_words(own["word"], seed)
        table = pa.table({"concept": labels["concept"], "split": split, "unseen": unseen})
        parts.append(slot.add_part(shard.start, shard.stop, table))
        sizes += np.bincount(split, minlength=3)
        seen += int((~unseen[split == splits.TRAIN]).sum())
    if not sizes.all() or not seen:
        raise InputError(
            f"{folder.url} has too few sentences or words to set some aside for calibrating and testing. "
            "Make the run with more text."
        )
    return slot.publish(parts=parts)


def _judge(stored: Stored, layer: int, fit: Result, settings: TrainSettings) -> Result:
    threshold = DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
    state, k = stored.state, stored[f"concepts/{layer}"].info["k"]
    made: dict[str, Any] = {
        "layer": layer,
        "clustering": stored[f"concepts/{layer}"].digest,
        **{name: state.settings[name] for name in ("pooling", "pretokenized", "dtype")},
        "language": stored.language,
        "trained_in": state.resolved.dtype,
    }
    # With --precision the threshold is an outcome, and no input.
    given_threshold = None if settings.precision else threshold
    inputs = {"fit": fit.path, "weights": fit.digest, "model": asdict(stored.model), "threshold": given_threshold}
    slot = CLASSIFIER.slot(stored.folder, settings, **inputs, **made)
    if (result := slot.finished()) and set(_FILES) <= set(stored.folder.sizes(slot.path)):
        return result

    notes = _fit_notes(fit)
    if settings.precision:
        threshold, sure = _predictions(stored.folder, fit, "calibration").threshold_for(settings.precision)
        if not sure:
            notes.append(
                f"The calibration split reaches a precision of {settings.precision:g} at this threshold, but on too "
                "few occurrences to be sure of it. Go by the held-out figure."
            )
    found, concepts, curves = score(stored.folder, fit, stored.names(layer), threshold)
    curve = pa.concat_tables(t.add_column(0, "group", pa.repeat(name, len(t))) for name, t in curves.items())
    tables = {"concepts": concepts, "curve": curve}
    files = {f"{name}.csv": csv_bytes(table.to_pylist()) for name, table in tables.items()}
    for name, content in (files | figures.curve_files(curves, found, threshold)).items():
        stored.folder.put(f"{slot.path}/{name}", content)
    spec = ClassifierSpec(k=k, threshold=threshold, weights=fit.tables["weights"], model=stored.model, **made)
    return slot.publish(tables=tables, info={"spec": asdict(spec), "fit": fit.path, "figures": found, "notes": notes})


def score(
    folder: Folder, fit: Result, names: pa.Array, threshold: float
) -> tuple[dict[str, Any], pa.Table, dict[str, pa.Table]]:
    """Each group's figures at a threshold, a row a concept, and the curves."""
    groups = {name: _predictions(folder, fit, name) for name in GROUPS}
    about = {"concept": np.arange(len(names), dtype=np.int32), "name": names}
    for name in GROUPS[1:]:
        about |= {f"{name}_{key}": values for key, values in groups[name].by_concept(len(names), threshold).items()}
    found = {name: group.figures(threshold) for name, group in groups.items()}
    return found, pa.table(about), {name: groups[name].curve() for name in GROUPS[1:]}


def _predictions(folder: Folder, fit: Result, group: str) -> scores.Predictions:
    columns = [field.name for field in fields(scores.Predictions)]
    own = (read_table(folder, [part]).filter(pc.field("group") == group).select(columns) for part in fit.parts)
    return scores.Predictions(*(column.to_numpy() for column in pa.concat_tables(own).columns))


def _fit_notes(fit: Result) -> list[str]:
    texts = {
        f"The fit had not converged after {MOST_PASSES:,} passes. Raise --penalty, or make the run with "
        "--normalize standardize.": not fit.info["converged"],
        f"{fit.info['unlearned']:,} concept(s) have no training occurrence, and are never assigned.": fit.info[
            "unlearned"
        ],
        f"Training resumed after {fit.info['resumed_after']:,} passes.": fit.info["resumed_after"],
    }
    return [text for text, applies in texts.items() if applies]
