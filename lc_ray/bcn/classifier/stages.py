"""`lc-ray bcn train`: the stages `splits`, `fit` and `classifier`, whose results go into the run's own folder."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NotRequired, TypedDict, Unpack

import numpy as np
import pyarrow as pa

from lc_ray.bcn.classifier import splits
from lc_ray.bcn.classifier.fitting import FitPlan, train
from lc_ray.bcn.classifier.judging import REPORT_FILES, judge_fit
from lc_ray.bcn.classifier.passes import TrainingShard
from lc_ray.bcn.classifier.recall import with_recall
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.bcn.settings import TrainSettings
from lc_ray.devices import clustering_device
from lc_ray.engine.base import Advance, Team
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import CLASSIFIER, CONCEPTS, FIT, SPLITS
from lc_ray.run.classifiers import trained_with, use_classifier
from lc_ray.run.context import Context
from lc_ray.run.reading import RunLike, path_of
from lc_ray.run.records import Result, Slot
from lc_ray.run.resolved import RunResolved
from lc_ray.run.stored import Stored, open_finished
from lc_ray.run.tables import in_parts, take_rows
from lc_ray.settings import checked, layered
from lc_ray.settings.options import TrainOptions

_REMEMBERED_SETTINGS = {"threshold", "precision", "penalty", "seed"}


class ClassifierSummary(TypedDict):
    """The classifier that `train_classifier` made, and its scores."""

    run: str
    layer: int
    clustering: str
    k: int
    threshold: float
    calibration: dict[str, Any]
    held_out: dict[str, Any]
    unseen: dict[str, Any]
    passes: int
    loss: float | None
    converged: bool
    temperature: float
    seconds: float
    files: list[str]
    notes: list[str]
    layers: NotRequired[list["ClassifierSummary"]]


def train_classifier(run: RunLike, *, progress: bool = True, **settings: Unpack[TrainOptions]) -> ClassifierSummary:
    """Train a classifier that gives a new word's vector one of a layer's concepts.

    The classifier is stored in the run, where `Run.assign` and `build_bcn` find it. Calling again resumes an
    interrupted training, and keeps the threshold, precision, penalty and seed unless you give them anew. Another
    threshold needs no new fit.

    Args:
        run: A finished run, or the path of its folder.
        progress: Whether to show progress.
        **settings: The flags of `lc-ray bcn train`, with underscores for hyphens. `layer` is by default the run's
            last. `layers`, such as `[8, 16, 24]` or `"all"`, trains a classifier for each. `threshold` is the least
            confidence at which an occurrence is kept. Give `precision` instead to have the threshold chosen for you.

    Returns:
        The summary that `lc-ray bcn train --json` prints. `threshold` is the threshold in use. `held_out` has the
            scores on sentences that the classifier didn't learn from, and `unseen` those on word types that were
            hidden from a first fit. Both hold `accuracy`, the share `kept` at the threshold, the `precision` of what
            is kept, and the `recall`, which is the share that is both kept and right. `files` lists the report's
            tables and plots, and `notes` holds any warnings. With `layers`, that is the highest layer's summary, and
            its `layers` lists the summary of each.

    Raises:
        InputError: A setting is not valid, or both `threshold` and `precision` are given. The run is unfinished, has
            no vectors for the layer, has only one concept, or has too little text to set some aside. No threshold
            can be shown to give the precision.

    Examples:
        >>> summary = lc_ray.train_classifier("runs/bert", threshold=0.9, progress=False)
        >>> summary["threshold"]
        0.9
        >>> accuracy = summary["held_out"]["accuracy"]
    """
    layers = settings.get("layers")
    if isinstance(layers, Iterator):
        # The settings are read once for each layer, and an iterator can be gone through only once.
        settings["layers"] = list(layers)
    chosen = checked(settings, TrainSettings)
    reporter = Reporter(not progress)
    if chosen.threshold is not None and chosen.precision is not None:
        raise InputError("--precision picks the threshold. Give it or --threshold, not both.")
    stored = open_finished(path_of(run))
    by_layer = {layer: _settings_for(stored, layer, settings) for layer in _chosen_layers(stored, chosen)}

    began = time.monotonic()
    # The classifiers are kept beside the run's passes, and are no pass of their own.
    with Context(stored.folder, RunResolved, chosen, reporter) as context, context.holding():
        fits = _fit_layers(context, {layer: _plan_fit(stored, layer, own) for layer, own in by_layer.items()})
        classifiers = _judge_fits(stored, fits, by_layer)
        for layer, classifier in classifiers.items():
            use_classifier(stored, layer, classifier, by_layer[layer].model_dump(include=_REMEMBERED_SETTINGS))
        context.note_files_set_aside()
    seconds = time.monotonic() - began
    summaries = [_summary(stored, fits[layer], classifiers[layer], seconds) for layer in by_layer]
    return summaries[-1] if chosen.layers is None else {**summaries[-1], "layers": summaries}


def _chosen_layers(stored: Stored, settings: TrainSettings) -> list[int]:
    """List the layers that --layer or --layers names. Raises InputError unless each can have a classifier."""
    if settings.layers is None:
        layers = [stored.chosen_layer(settings.layer)]
    elif settings.layer is not None:
        raise InputError("Give --layer or --layers, not both.")
    else:
        # A run may also have the vectors of layers that only a tagger reads.
        clustered = [layer for layer in stored.layers if stored.find(f"concepts/{layer}")]
        layers = clustered if settings.layers == "all" else settings.layers
        lacking = [layer for layer in layers if layer not in clustered]
        if lacking:
            raise InputError(
                f"--layers has {lacking[0]}, and {stored.folder.url} has concepts at "
                f"{', '.join(map(str, clustered))}. Give some of those, or all."
            )
    for layer in layers:
        _check_trainable(stored, layer)
    return layers


def _settings_for(stored: Stored, layer: int, given: Mapping[str, Any]) -> TrainSettings:
    """Lay the given settings over those of the layer's present classifier."""
    # A threshold and a precision are two ways to set one thing, so giving either replaces both.
    replaced = {"threshold": None, "precision": None} if {"threshold", "precision"} & given.keys() else {}
    return layered(TrainSettings, {}, {**replaced, **given}, trained_with(stored, layer))


def _check_trainable(stored: Stored, layer: int) -> None:
    """Raise InputError unless the layer has vectors and at least two concepts."""
    stored.vectors(layer)
    if CONCEPTS.facts(stored[f"concepts/{layer}"]).k < 2:
        raise InputError(f"Layer {layer} has one concept, so there is nothing to tell apart. Cut it with a higher -k.")


def split_layer(stored: Stored, layer: int, settings: TrainSettings) -> Result:
    """Assign a layer's occurrences to the training, calibration and held-out splits."""
    vectors = stored.vectors(layer)
    concepts = stored[f"concepts/{layer}"]
    slot = SPLITS.slot(stored.folder, settings, vectors=vectors.digest, concepts=concepts.digest)
    result = slot.finished()
    if result is None:
        result = _write_targets(stored, layer, slot, settings.seed)
    return result


def _write_targets(stored: Stored, layer: int, slot: Slot, seed: int) -> Result:
    """Store a table of concepts and splits for each shard of vectors, so that a worker needs to read nothing else."""
    folder = stored.folder
    shards = stored[f"vectors/{layer}"].parts
    token_batches = folder.get_batches(stored["occurrences"].tables["tokens"], ["sentence_id", "word"])
    concept_batches = folder.get_batches(stored[f"concepts/{layer}"].tables["concepts"], ["concept"])
    tokens_by_shard = in_parts(token_batches, shards)
    concepts_by_shard = in_parts(concept_batches, shards)
    read_texts = lru_cache(1)(partial(folder.get_table, columns=["text"]))

    parts = []
    split_sizes = np.zeros(3, np.int64)
    first_fit_size = 0
    for shard, tokens, concepts in zip(shards, tokens_by_shard, concepts_by_shard, strict=True):
        sentence_ids, sentence_of_token = np.unique(tokens["sentence_id"].to_numpy(), return_inverse=True)
        texts = take_rows(read_texts, stored["sentences"].parts, sentence_ids)["text"]
        split = splits.sentence_splits(texts, seed)[sentence_of_token]
        unseen = splits.unseen_words(tokens["word"], seed)
        targets = pa.table({"concept": concepts["concept"], "split": split, "unseen": unseen})
        parts.append(slot.add_part(shard.start, shard.stop, targets))
        split_sizes += np.bincount(split, minlength=3)
        first_fit_size += int((~unseen[split == splits.TRAIN]).sum())
    if not split_sizes.all() or not first_fit_size:
        raise InputError(
            f"{folder.url} has too few sentences or words to set some aside for calibrating and testing. "
            "Make the run with more text."
        )
    return slot.publish(parts=parts)


def _plan_fit(stored: Stored, layer: int, settings: TrainSettings) -> FitPlan:
    """Split a layer's occurrences, and gather what the workers need to fit its weights."""
    targets = split_layer(stored, layer, settings)
    normalize = stored.normalize(layer)
    slot = FIT.slot(stored.folder, settings, splits=targets.digest, normalize=normalize)
    shards = [TrainingShard(*pair) for pair in zip(stored.vectors(layer).parts, targets.parts, strict=True)]
    k = CONCEPTS.facts(stored[f"concepts/{layer}"]).k
    return FitPlan(slot, shards, k, stored.width, normalize, settings.penalty)


def _fit_layers(context: Context[TrainSettings, RunResolved], plans: dict[int, FitPlan]) -> dict[int, Result]:
    """Make the fits that are unfinished, and return each layer's. A team is slow to start, so one makes all."""
    unfinished = [plan for plan in plans.values() if not plan.slot.finished()]
    if unfinished:
        started = context.engine
        title = "Training" if len(unfinished) == 1 else f"Training {len(unfinished)} layers"
        with context.reporter.task(title, None, "passes") as advance:
            started.train(partial(_each_in_turn, _on_worker, unfinished), advance)
    fits = {}
    for layer, plan in plans.items():
        fit = plan.slot.finished()
        if fit is None or len(fit.parts) != len(plan.shards):
            url = context.folder.url
            raise InputError(f"The workers' files are missing from {url}. Every node must see that folder.")
        fits[layer] = fit
    return fits


def _each_in_turn(
    take_part: Callable[[FitPlan, Team, Advance], None], plans: list[FitPlan], team: Team, advance: Advance
) -> None:
    """Take part in one fit after another. The engine calls this on every worker, and again after one is lost."""
    for plan in plans:
        # All the workers find the same, since a fit can't end before each has joined it.
        if not plan.slot.finished():
            take_part(plan, team, advance)


def _judge_fits(stored: Stored, fits: dict[int, Result], settings: dict[int, TrainSettings]) -> dict[int, Result]:
    """Score each layer's fit, and settle its threshold. Raises one InputError for all the layers that are refused."""
    classifiers = {}
    refusals = []
    for layer, fit in fits.items():
        try:
            classifiers[layer] = judge_fit(stored, layer, fit, settings[layer])
        except InputError as error:
            if len(fits) == 1:
                raise
            refusals.append(f"Layer {layer}: {error}")
    if refusals:
        raise InputError("\n".join([*refusals, "No layer's classifier was changed. The fits are kept for a rerun."]))
    return classifiers


def _on_worker(plan: FitPlan, team: Team, advance: Advance) -> None:
    """Do one worker's share of a fit."""
    train(plan, team.rank, team.size, clustering_device(team.device), advance)


def _summary(stored: Stored, fit: Result, classifier: Result, seconds: float) -> ClassifierSummary:
    """Gather what `train_classifier` returns."""
    judged = CLASSIFIER.facts(classifier)
    fitted = FIT.facts(fit)
    spec = ClassifierSpec.parse(judged.spec)
    # A classifier from an earlier version has no PDF, and isn't judged again for one.
    later_files = {"curve.pdf"}.intersection(stored.folder.names(classifier.path))
    return {
        "run": stored.folder.url,
        "layer": spec.layer,
        "clustering": spec.clustering,
        "k": spec.k,
        "threshold": spec.threshold,
        "calibration": with_recall(judged.figures["calibration"]),
        "held_out": with_recall(judged.figures["held_out"]),
        "unseen": with_recall(judged.figures["unseen"]),
        "passes": fitted.passes,
        "loss": fitted.loss,
        "converged": fitted.converged,
        "temperature": fitted.temperature,
        "seconds": round(seconds, 3),
        "files": [stored.folder.shown(f"{classifier.path}/{name}") for name in (*REPORT_FILES, *later_files)],
        "notes": judged.notes,
    }
