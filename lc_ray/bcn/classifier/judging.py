"""The stage `classifier`: choosing a fit's threshold, scoring the fit at it, and writing the report."""

from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.classifier.passes import GROUPS
from lc_ray.bcn.classifier.scores import Predictions, threshold_for
from lc_ray.bcn.classifier.solver import MOST_PASSES
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.bcn.figures import curve_files
from lc_ray.bcn.settings import DEFAULT_THRESHOLD, TrainSettings
from lc_ray.corpus.sample import copy_hashes, first_copies
from lc_ray.run.catalogue import CLASSIFIER, CONCEPTS, FIT
from lc_ray.run.facts import ClassifierFacts, FitFacts
from lc_ray.run.records import Result
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_table, take_rows
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import Folder

REPORT_FILES = ("concepts.csv", "curve.csv", "curve.png", "curve.svg")
BOUNDED_BY_SENTENCE = "bounded on distinct held-out sentences"
# The calibration split chose the temperature, so only these groups are a fair test.
_TEST_GROUPS = ("held_out", "unseen")


@dataclass(frozen=True)
class FitScores:
    """How well a fit does at one threshold."""

    figures: dict[str, Any]  # The accuracy, precision and so on of each group.
    concepts: pa.Table  # The same for each concept.
    curves: dict[str, pa.Table]  # Each test group's precision, recall and share kept, at every threshold.


def judge_fit(stored: Stored, layer: int, fit: Result, settings: TrainSettings) -> Result:
    """Make a finished classifier of a fit: settle its threshold, and store its spec, its scores and its report."""
    folder = stored.folder
    clustering = stored[f"concepts/{layer}"]
    run_settings = stored.settings
    threshold = DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
    from_run: dict[str, Any] = {
        "layer": layer,
        "clustering": clustering.digest,
        "dtype": run_settings.dtype,
        "trained_in": stored.state.resolved.dtype,
    }
    # With --precision the threshold is an outcome, so the key names the way to find it.
    given_threshold = BOUNDED_BY_SENTENCE if settings.precision else threshold
    inputs: dict[str, Any] = {"fit": fit.path, "weights": fit.digest, "threshold": given_threshold}
    inputs["model"] = stored.model.key | {"width": stored.width}
    # The rest of the reading shows in the digest of the vectors that were fitted.
    inputs |= {name: getattr(stored.reading, name) for name in ("pooling", "pretokenized", "language")}
    slot = CLASSIFIER.slot(folder, settings, **inputs, **from_run)
    result = slot.finished()
    if result and set(REPORT_FILES) <= set(folder.sizes(slot.path)):
        return result

    if settings.precision:
        calibration = _read_predictions(folder, fit, "calibration")
        threshold = threshold_for(settings.precision, calibration, *_distinct_held_out(stored, fit))
    scores = score_fit(folder, fit, stored.names(layer), threshold)
    tables = {"concepts": scores.concepts, "curve": _stack_curves(scores.curves)}
    files = {f"{name}.csv": csv_bytes(table.to_pylist()) for name, table in tables.items()}
    files |= curve_files(scores.curves, scores.figures, threshold)
    # The key decides what these hold, so one that is there is either right or somebody's edit.
    for name in files.keys() - folder.names(slot.path):
        folder.put(f"{slot.path}/{name}", files[name])
    spec = ClassifierSpec(
        k=CONCEPTS.facts(clustering).k,
        threshold=threshold,
        weights=fit.tables["weights"],
        model=stored.model,
        reading=stored.reading,
        phrases=stored["occurrences"].tables.get("phrases"),
        **from_run,
    )
    threshold_from = BOUNDED_BY_SENTENCE if settings.precision else None
    info = ClassifierFacts(asdict(spec), fit.path, scores.figures, _fit_notes(FIT.facts(fit)), threshold_from)
    return slot.publish(tables=tables, info=info)


def score_fit(folder: Folder, fit: Result, names: pa.Array, threshold: float) -> FitScores:
    """Score the predictions that a fit stored, at a threshold. `names` holds a name for each concept."""
    k = len(names)
    predictions = {group: _read_predictions(folder, fit, group) for group in GROUPS}
    columns = {"concept": np.arange(k, dtype=np.int32), "name": names}
    for group in _TEST_GROUPS:
        for score, values in predictions[group].by_concept(k, threshold).items():
            columns[f"{group}_{score}"] = values
    return FitScores(
        figures={group: predictions[group].figures(threshold) for group in GROUPS},
        concepts=pa.table(columns),
        curves={group: predictions[group].curve() for group in _TEST_GROUPS},
    )


def _read_predictions(folder: Folder, fit: Result, group: str) -> Predictions:
    """Read what a fit predicted for one of GROUPS."""
    table = _read_group(folder, fit, group, [field.name for field in fields(Predictions)])
    return Predictions(*(column.to_numpy() for column in table.columns))


def _read_group(folder: Folder, fit: Result, group: str, columns: list[str]) -> pa.Table:
    parts = (read_table(folder, [part]).filter(pc.field("group") == group).select(columns) for part in fit.parts)
    return pa.concat_tables(parts)


def _distinct_held_out(stored: Stored, fit: Result) -> tuple[Predictions, np.ndarray]:
    """Read the held-out predictions without those in copies of a sentence, and the number of each one's sentence."""
    token_ids = _read_group(stored.folder, fit, "held_out", ["token_id"])["token_id"]
    tokens = stored.table("occurrences", "tokens", ["sentence_id"]).take(token_ids)
    sentence_ids, sentence = np.unique(tokens["sentence_id"].to_numpy(), return_inverse=True)
    read_texts = partial(stored.folder.get_table, columns=["text"])
    texts = take_rows(read_texts, stored["sentences"].parts, sentence_ids)["text"]
    is_distinct = first_copies(copy_hashes(texts))[sentence]
    return _read_predictions(stored.folder, fit, "held_out").take(is_distinct), sentence[is_distinct]


def _stack_curves(curves: dict[str, pa.Table]) -> pa.Table:
    """Join the groups' curves into one table, whose first column names the group."""
    tables = [curve.add_column(0, "group", pa.repeat(group, len(curve))) for group, curve in curves.items()]
    return pa.concat_tables(tables)


def _fit_notes(fit: FitFacts) -> list[str]:
    """List what the user should know about how the fit went."""
    notes = []
    if not fit.converged:
        notes.append(
            f"The fit had not converged after {MOST_PASSES:,} passes. Raise --penalty, or make the run with "
            "--normalize standardize."
        )
    if fit.unlearned:
        notes.append(f"{fit.unlearned:,} concept(s) have no training occurrence, and are never assigned.")
    if fit.resumed_after:
        notes.append(f"Training resumed after {fit.resumed_after:,} passes.")
    return notes
