"""`lc-ray tagger train` and `lc-ray tagger eval`."""

import time
from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray import engine
from lc_ray.corpus.labelled import read_labelled
from lc_ray.corpus.sample import text_hashes
from lc_ray.devices import default_dtype, local_device
from lc_ray.encode.model import ModelSource, find
from lc_ray.engine.base import Advance, Team
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.manifest import State, library_versions, manifest_to_continue
from lc_ray.run.passes import start_pass
from lc_ray.run.records import digest
from lc_ray.run.resolved import parse_record
from lc_ray.stages.model import resolve_layers
from lc_ray.store.folder import Folder
from lc_ray.tagger.loading import find_tagger
from lc_ray.tagger.predict import Predictor
from lc_ray.tagger.scores import score
from lc_ray.tagger.settings import TaggerSettings, TaggerUse
from lc_ray.tagger.spec import TaggerResolved
from lc_ray.tagger.training import TrainingPlan, train

VERSION = 1
MOST_TAGS = 5000


def train_tagger(url: str, output: str, settings: TaggerSettings) -> dict[str, Any]:
    """The same command resumes from the last epoch that ended. A finished tagger is never replaced."""
    folder, reporter = Folder(output), Reporter()
    manifest = manifest_to_continue(folder, TaggerResolved)
    state = State(settings.to_record(), TaggerResolved(), versions=library_versions())
    plan = _plan(folder, url, settings, state.notes)
    if manifest.current and manifest.current.results["training"] != plan.work:
        raise InputError(f"{output} holds a tagger made from other data or settings. Give -o a new folder.")
    if manifest.current:
        return _summary(output, manifest.current)

    reporter.say(f"{len(plan.train):,} sentences, {len(plan.tags):,} tags: {' '.join(plan.tags[:12]):.200} ...")
    state.results["training"], began = plan.work, time.monotonic()
    with (
        start_pass(folder, TaggerResolved) as this_pass,
        engine.start_for(settings, reporter.say, folder.url) as started,
    ):
        this_pass.begin(state)
        this_pass.save()
        with reporter.task("Training", plan.steps, "sentences") as advance:
            started.train(partial(_on_worker, plan), advance)
        if (outcome := folder.get_json(f"{plan.work}/outcome.json")) is None:
            raise InputError(f"The workers' files are missing from {output}. Every node must see the same folder.")
        if erased := outcome.pop("erased"):
            state.notes.append(f"The tokenizer erases {erased:,} word(s): they teach nothing, and count as wrong.")
        if resumed := outcome.pop("resumed_after"):
            state.notes.append(f"Training resumed after epoch {resumed}.")
        outcome |= {"layers": plan.layers, "tags": plan.tags, "sentences": len(plan.train)}
        state.resolved = parse_record(TaggerResolved, outcome)
        state.timed("training", time.monotonic() - began, *reporter.counted)
        this_pass.commit()
        folder.remove("training", recursive=True)
    return _summary(output, state)


def evaluate(name: str, url: str, settings: TaggerUse) -> dict[str, Any]:
    """Scores for one of our taggers, or a Hugging Face one. Without --column, the training column is used."""
    tagger, device = find_tagger(name, settings.trust_remote_code), local_device(settings.device)
    trained = manifest_to_continue(Folder(name), TaggerResolved).current if tagger.head else None
    column = settings.column or (trained.settings["column"] if trained else None)
    data = read_labelled(url, column, settings.labels, settings.encoding)
    predictor = Predictor({name: tagger}, settings.trust_remote_code, default_dtype(device), device)
    with Reporter().task("Tagging", len(data), "sentences") as advance:
        predicted = predictor.sentences(name, data.words, advance)
    known = set(tagger.tags)
    unknown = Counter(tag for row in data.tags for tag in row if tag not in known)
    notes = []
    if unknown:
        examples = ", ".join(tag[:40] for tag, _ in unknown.most_common(3))
        notes.append(f"{unknown.total():,} word(s) have a tag that the tagger lacks, such as {examples}.")
    if erased := sum(row.count(None) for row in predicted):
        notes.append(f"The tokenizer erases {erased:,} word(s), which count as wrong.")
    return {"tagger": name, "file": url, **score(data.tags, predicted), "notes": notes}


def _plan(folder: Folder, url: str, settings: TaggerSettings, notes: list[str]) -> TrainingPlan:
    data = read_labelled(url, settings.column, settings.labels, settings.encoding)
    if settings.dev:
        dev = read_labelled(settings.dev, settings.column, settings.dev_labels, settings.encoding)
    else:
        held = text_hashes(pa.chunked_array([[" ".join(words) for words in data.words]]), settings.seed) % 10 == 0
        data, dev = data.take(np.flatnonzero(~held).tolist()), data.take(np.flatnonzero(held).tolist())
        if not len(data) or not len(dev):
            raise InputError(f"{url} has too few sentences to hold out a tenth. Give more, or --dev.")
        notes.append(f"With no --dev, {len(dev):,} sentences were held out to pick the best epoch.")
    tags = [tag for tag, _ in Counter(tag for row in data.tags for tag in row).most_common()]
    if not 2 <= len(tags) <= MOST_TAGS:
        raise InputError(
            f"{url} has {len(tags):,} distinct tag(s), and a tagger takes 2 to {MOST_TAGS:,}. Check --column."
        )
    spec, tuning = find(settings.model, settings.revision, settings.trust_remote_code), settings.fine_tune
    source = ModelSource(spec, settings.trust_remote_code)
    if tuning and source.config().is_encoder_decoder:
        raise InputError(f"{spec.name} is an encoder-decoder, which can only be used frozen. Leave out --fine-tune.")
    usual = [spec.depth] if tuning else sorted({round(spec.depth / 3), round(2 * spec.depth / 3)})
    recipe: dict[str, Any] = {
        "layers": resolve_layers(settings.layers if "layers" in settings.model_fields_set else usual, spec),
        "fine_tune": tuning,
        "epochs": settings.epochs or (3 if tuning else 8),
        "learning_rate": settings.learning_rate or (5e-5 if tuning else 1e-3),
        "seed": settings.seed,
    }
    key = digest(
        VERSION, spec.revision, settings.key_inputs("training") | recipe, data.words, data.tags, dev.words, dev.tags
    )
    return TrainingPlan(folder, f"training/{key}", source, data, dev, tags, **recipe)


def _on_worker(plan: TrainingPlan, team: Team, advance: Advance) -> None:
    train(plan, team.rank, team.size, team.device, advance)


def _summary(output: str, state: State[TaggerResolved]) -> dict[str, Any]:
    made = state.resolved
    history = made.dev_accuracy
    return {
        "tagger": output,
        "model": state.settings["model"],
        "fine_tuned": bool(made.head and made.head.fine_tuned),
        "layers": made.layers,
        "sentences": made.sentences,
        "tags": made.tags,
        "dev_accuracy": max(history),
        "dev_accuracy_by_epoch": history,
        "seconds": state.timings["training"],
        "notes": state.notes,
    }
