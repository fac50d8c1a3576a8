"""`lc-ray tagger train` and `lc-ray tagger eval`."""

import os
import time
from collections import Counter
from functools import partial
from typing import Any, NotRequired, TypedDict, Unpack, cast

import numpy as np
import pyarrow as pa

from lc_ray.corpus.labelled import Labelled, read_labelled
from lc_ray.corpus.sample import text_hashes
from lc_ray.devices import local_device
from lc_ray.encode.model import ModelSource, find
from lc_ray.encode.precision import choose_dtype
from lc_ray.encode.spec import ModelSpec
from lc_ray.engine.base import Advance, Team
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.manifest import State, manifest_to_continue
from lc_ray.run.records import DIGEST, digest
from lc_ray.run.removal import remove_result
from lc_ray.run.resolved import parse_record
from lc_ray.settings import checked
from lc_ray.settings.options import Location, TaggerOptions, TaggerUseOptions
from lc_ray.stages.model import resolve_layers
from lc_ray.store.folder import Folder, StoredFile
from lc_ray.store.outputs import Outputs, Staged
from lc_ray.tagger.loading import find_tagger
from lc_ray.tagger.predict import Predictor
from lc_ray.tagger.scores import score
from lc_ray.tagger.settings import TaggerSettings, TaggerUse
from lc_ray.tagger.spec import TaggerResolved
from lc_ray.tagger.training import TrainingPlan, train

VERSION = 1  # Raise this when the same data and settings come to give another tagger.
MOST_TAGS = 5000


class TaggerSummary(TypedDict):
    """The tagger that `train_tagger` made."""

    tagger: str
    model: str
    fine_tuned: bool
    layers: list[int]
    sentences: int
    tags: list[str]
    dev_accuracy: float
    dev_accuracy_by_epoch: list[float]
    seconds: float
    notes: list[str]


class TaggerScores(TypedDict):
    """How well a tagger did. Spans are scored where the true tags are B-, I- and O."""

    tagger: str
    file: str
    sentences: int
    words: int
    accuracy: float
    span_precision: NotRequired[float]
    span_recall: NotRequired[float]
    span_f1: NotRequired[float]
    notes: list[str]


def train_tagger(
    file: Location, output: Location, *, progress: bool = True, **settings: Unpack[TaggerOptions]
) -> TaggerSummary:
    r"""Train a tagger on a Hugging Face encoder, for `discover(..., tagset="NAME=DIR")`. Calling again resumes.

    A finished tagger is never replaced.

    Args:
        file: Tagged sentences, such as CoNLL columns or CoNLL-U.
        output: The tagger's folder.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray tagger train` with underscores.

    Returns:
        The summary of `lc-ray tagger train --json`.

    Raises:
        InputError: The file, the model, a setting or the folder can't be used.

    Examples:
        >>> with open("tagged.conll", "w") as file:
        ...     file.writelines(f"the DT\n{number} CD\n\n" for number in range(50))
        >>> model = lc_ray.open_run("runs/bert").settings["model"]
        >>> summary = lc_ray.train_tagger("tagged.conll", "taggers/pos", model=model, epochs=1, progress=False)
    """
    return _train(os.fspath(file), os.fspath(output), checked(settings, TaggerSettings), Reporter(not progress))


def _train(url: str, output: str, settings: TaggerSettings, reporter: Reporter) -> TaggerSummary:
    folder = Folder(output)
    context = Context(folder, TaggerResolved, settings, reporter)
    finished = context.manifest.current
    state = context.state
    plan = _make_plan(folder, url, settings)
    if finished:
        if finished.results["training"] != plan.work:
            raise InputError(f"{output} holds a tagger made from other data or settings. Give -o a new folder.")
        return _summary(output, finished)

    if not settings.dev:
        state.notes.append(f"With no --dev, {len(plan.dev):,} sentences were held out to pick the best epoch.")
    reporter.say(f"{len(plan.train):,} sentences, {len(plan.tags):,} tags: {' '.join(plan.tags[:12]):.200} ...")
    state.results["training"] = plan.work
    began = time.monotonic()
    with context, context.writing():
        started = context.engine
        context.begin()
        with reporter.task("Training", plan.sentences_to_encode, "sentences") as advance:
            started.train(partial(_on_worker, plan), advance)
        _record_outcome(plan, output, state, context.outputs)
        state.timed("training", time.monotonic() - began, *reporter.counted)
    with context.holding():
        # The checkpoints go only once the tagger is safe.
        for key in filter(DIGEST.fullmatch, folder.names("training")):
            remove_result(folder, f"training/{key}")
    return _summary(output, state)


def evaluate_tagger(
    tagger: Location, file: Location, *, progress: bool = True, **settings: Unpack[TaggerUseOptions]
) -> TaggerScores:
    """Score a tagger on tagged sentences. By default the true tags are in the column that it was trained on.

    Args:
        tagger: A folder from `train_tagger`, or a Hugging Face model for token classification.
        file: Tagged sentences, such as CoNLL columns or CoNLL-U.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray tagger eval` with underscores.

    Returns:
        The summary of `lc-ray tagger eval --json`, with the `accuracy`.

    Raises:
        InputError: The tagger, the file or a setting can't be used.

    Examples:
        >>> lc_ray.evaluate_tagger("taggers/pos", "tagged.conll", progress=False)["words"]
        100
    """
    chosen = checked(settings, TaggerUse)
    name = os.fspath(tagger)
    url = os.fspath(file)
    found = find_tagger(name, chosen.trust_remote_code)
    device = local_device(chosen.device)
    training = manifest_to_continue(Folder(name), TaggerResolved).current if found.head else None
    training_column = TaggerSettings.of_record(training.settings).column if training else None
    data = read_labelled(url, chosen.column or training_column, chosen.labels, chosen.encoding)
    predictor = Predictor({name: found}, chosen.trust_remote_code, choose_dtype("auto", found.encoder, device), device)
    with Reporter(not progress).task("Tagging", len(data), "sentences") as advance:
        predicted = predictor.tag_sentences(name, data.words, advance)

    notes = []
    known = set(found.tags)
    unknown = Counter({tag: count for tag, count in _count_tags(data).items() if tag not in known})
    if unknown:
        examples = ", ".join(tag[:40] for tag, _ in unknown.most_common(3))
        notes.append(f"{unknown.total():,} word(s) have a tag that the tagger lacks, such as {examples}.")
    erased = sum(sentence_tags.count(None) for sentence_tags in predicted)
    if erased:
        notes.append(f"The tokenizer erases {erased:,} word(s), which count as wrong.")
    return cast(TaggerScores, {"tagger": name, "file": url, **score(data.tags, predicted), "notes": notes})


def _make_plan(folder: Folder, url: str, settings: TaggerSettings) -> TrainingPlan:
    """Read the data, find the model, and settle the settings that were left to their defaults."""
    data, dev = _read_train_and_dev(url, settings)
    tags = [tag for tag, _ in _count_tags(data).most_common()]
    if not 2 <= len(tags) <= MOST_TAGS:
        raise InputError(
            f"{url} has {len(tags):,} distinct tag(s), and a tagger takes 2 to {MOST_TAGS:,}. Check --column."
        )
    spec = find(settings.model, settings.revision, settings.trust_remote_code)
    source = ModelSource(spec, settings.trust_remote_code)
    if settings.fine_tune and source.config().is_encoder_decoder:
        raise InputError(f"{spec.name} is an encoder-decoder, which can only be used frozen. Leave out --fine-tune.")
    if settings.fine_tune and spec.is_quantised:
        raise InputError(f"{spec.name} has quantised weights, which can only be used frozen. Leave out --fine-tune.")
    hyperparameters = _hyperparameters(settings, spec)
    key_settings = settings.key_inputs("training") | hyperparameters
    key = digest(VERSION, spec.revision, key_settings, data.words, data.tags, dev.words, dev.tags)
    return TrainingPlan(folder, f"training/{key}", source, data, dev, tags, **hyperparameters)


def _read_train_and_dev(url: str, settings: TaggerSettings) -> tuple[Labelled, Labelled]:
    """Read the training set and the dev set. Without --dev, a tenth of the sentences is held out, by their hashes."""
    data = read_labelled(url, settings.column, settings.labels, settings.encoding)
    if settings.dev:
        return data, read_labelled(settings.dev, settings.column, settings.dev_labels, settings.encoding)
    texts = pa.chunked_array([[" ".join(words) for words in data.words]])
    is_held_out = text_hashes(texts, settings.seed) % 10 == 0
    training = data.take(np.flatnonzero(~is_held_out).tolist())
    dev = data.take(np.flatnonzero(is_held_out).tolist())
    if not len(training) or not len(dev):
        raise InputError(f"{url} has too few sentences to hold out a tenth. Give more, or --dev.")
    return training, dev


def _count_tags(data: Labelled) -> Counter[str]:
    counts: Counter[str] = Counter()
    for sentence_tags in data.tags:
        counts.update(sentence_tags)
    return counts


def _hyperparameters(settings: TaggerSettings, model: ModelSpec) -> dict[str, Any]:
    """Return the fields of `TrainingPlan` that say how to train. Their defaults depend on --fine-tune."""
    if settings.fine_tune:
        default_layers = [model.depth]
        default_epochs = 3
        default_rate = 5e-5
    else:
        default_layers = sorted({round(model.depth / 3), round(2 * model.depth / 3)})
        default_epochs = 8
        default_rate = 1e-3
    # For --layers, None means all layers, so it can't also mean that the flag was left out.
    layers = settings.layers if "layers" in settings.model_fields_set else default_layers
    return {
        "layers": resolve_layers(layers, model),
        "fine_tune": settings.fine_tune,
        "epochs": settings.epochs or default_epochs,
        "learning_rate": settings.learning_rate or default_rate,
        "seed": settings.seed,
    }


def _on_worker(plan: TrainingPlan, team: Team, advance: Advance) -> None:
    """Do one worker's share of the training. The engine calls this on every worker."""
    train(plan, team.rank, team.size, team.device, advance)


def _record_outcome(plan: TrainingPlan, output: str, state: State[TaggerResolved], outputs: Outputs) -> None:
    """Read the `outcome.json` that worker 0 wrote, and put what it says into the state, its notes and the outputs."""
    outcome = plan.folder.get_json(f"{plan.work}/outcome.json")
    if outcome is None:
        raise InputError(f"The workers' files are missing from {output}. Every node must see the same folder.")
    for temporary, file in outcome.pop("encoder_files").items():
        outputs.add(Staged(temporary, StoredFile(**file)))
    erased = outcome.pop("erased")
    if erased:
        state.notes.append(f"The tokenizer erases {erased:,} word(s): they teach nothing, and count as wrong.")
    resumed_after = outcome.pop("resumed_after")
    if resumed_after:
        state.notes.append(f"Training resumed after epoch {resumed_after}.")
    outcome |= {"layers": plan.layers, "tags": plan.tags, "sentences": len(plan.train)}
    state.resolved = parse_record(TaggerResolved, outcome)


def _summary(output: str, state: State[TaggerResolved]) -> TaggerSummary:
    """Gather what `train_tagger` returns."""
    trained = state.resolved
    return {
        "tagger": output,
        "model": TaggerSettings.of_record(state.settings).model,
        "fine_tuned": trained.head is not None and trained.head.fine_tuned,
        "layers": trained.layers,
        "sentences": trained.sentences,
        "tags": trained.tags,
        "dev_accuracy": max(trained.dev_accuracy),
        "dev_accuracy_by_epoch": trained.dev_accuracy,
        "seconds": state.timings["training"],
        "notes": state.notes,
    }
