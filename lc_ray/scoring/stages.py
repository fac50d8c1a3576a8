"""`lc-ray score`: make the methods' dictionaries, take each measure that the inputs allow, and write the page."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from lc_ray.corpus.sample import copy_hashes
from lc_ray.corpus.units import SENTENCE
from lc_ray.encode.autoencoder_files import read_autoencoder
from lc_ray.encode.autoencoder_hooks import check_fits, hook_of
from lc_ray.encode.model import ModelSource, recall
from lc_ray.encode.precision import choose_dtype
from lc_ray.encode.spec import NOTES
from lc_ray.encode.tasks import CLASSIFIERS, task_of
from lc_ray.errors import InputError
from lc_ray.explanation.subject import with_model_setting
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.manifest import REPORT
from lc_ray.run.reading import Run, RunLike, path_of
from lc_ray.run.resolved import FilesResolved
from lc_ray.run.stored import Stored, open_finished
from lc_ray.run.tables import read_phrase_list
from lc_ray.scoring.benchmarks import Benchmark, read_benchmark
from lc_ray.scoring.card import DETECTION, LOSS, VARIANCE, Card
from lc_ray.scoring.dictionaries import AutoencoderFeatures
from lc_ray.scoring.methods import Clustered, Entry, Methods
from lc_ray.scoring.page import files_of
from lc_ray.scoring.passes import NO_WORDS, Passes
from lc_ray.scoring.rebuilding import Rebuilder
from lc_ray.scoring.recognising import Recogniser
from lc_ray.scoring.settings import ScoreSettings
from lc_ray.scoring.summaries import Place
from lc_ray.scoring.tasks import rows_of_tasks
from lc_ray.scoring.texts import hashes_of_sentences
from lc_ray.scoring.unseen import Unseen, find_unseen
from lc_ray.scoring.wording import AUTOENCODER
from lc_ray.settings import checked
from lc_ray.settings.options import ScoreOptions
from lc_ray.stages.autoencoder_inputs import AutoencoderInputs, layer_read
from lc_ray.store.folder import Folder
from lc_ray.urls import redacted

_NOTES = {
    **NOTES,
    "erased": "{:,} word(s) are erased by the tokenizer, and get no scores.",
    "first_words": "Each text's first word gets no scores and is never replaced, in every method.",
    NO_WORDS: "{:,} text(s) have no word that gets a vector, and so score 0 for every feature.",
}
# An autoencoder that keeps less of the variance than this was probably trained on other vectors, or too little.
_LEAST_VARIANCE = 0.5
_FEW_TEST_TEXTS = 100


@dataclass
class ScoreResolved(FilesResolved):
    """What a pass of `lc-ray score` records."""

    KIND = "scorecard"


@dataclass(frozen=True)
class Scorecard:
    """What `score` found.

    Attributes:
        scores: A row for each `measure` and `method`: its `score` with the interval `low` to `high`, and the concepts'
            `lead` over it with the paired interval `lead_low` to `lead_high`.
        tasks: A row for each measure, label (`task`) and method: its `score`, and the `features` that were chosen.
        cuts: A row for each measure and each `k` that was tried, with its `score` on training texts.
        summary: What `lc-ray score --json` prints beside the scores. It has the `layer`, `k` and `suggested_k`, the
            measures that were `left_out` with their reasons, and the `notes`.
    """

    scores: pa.Table
    tasks: pa.Table = field(repr=False)
    cuts: pa.Table = field(repr=False)
    summary: dict[str, Any]


_Context = Context[ScoreSettings, ScoreResolved]


def score(
    run: RunLike,
    output: str | os.PathLike[str],
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[ScoreOptions],
) -> Scorecard:
    """Measure a layer's concepts as sparse autoencoders are measured, beside other methods and random controls.

    The measures are concept detection, sparse probing, loss recovered and variance explained. One that the inputs
    don't allow is left out, with its reason.

    Args:
        run: A finished run, or the path of its folder.
        output: A folder for the page `report.html`, its figures, and the tables as Parquet and CSV.
        model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
        tokenizer: The tokenizer of a loaded model.
        progress: Whether to show progress and notes on stderr.
        **settings: The flags of `lc-ray score` with underscores, such as `probing="intents.csv"` and `layer=6`.

    Returns:
        The tables, and a summary with the suggested K.

    Raises:
        InputError: A file, the autoencoder, a setting or the folder can't be used, or nothing can be measured.
        MissingPartError: The run has no vectors, or no tree to cut for another `k`.

    Examples:
        >>> card = lc_ray.score("runs/bert", "scorecard", text="news.txt", progress=False)
        >>> card.scores.column_names
        ['measure', 'method', 'score', 'low', 'high', 'lead', 'lead_low', 'lead_high']
    """
    model, given = with_model_setting(settings, model)
    chosen = checked(given, ScoreSettings)
    stored = open_finished(path_of(run))
    if model is None and isinstance(run, Run) and run._loaded:
        model, tokenizer = run._loaded
    source = recall(stored.model, model, tokenizer, chosen.trust_remote_code, chosen.gpus_per_model)
    with Context(Folder(output), ScoreResolved, chosen, Reporter(not progress)) as context:
        layer, autoencoder = _layer_and_autoencoder(context, stored, source)
        methods = Methods(context, stored, layer)
        clustered = methods.of_run(chosen.k)
        detection, probing = (_benchmark(context, stored, urls) for urls in (chosen.detection, chosen.probing))
        unseen = find_unseen(stored, chosen, [one for one in (detection, probing) if one], context.note)
        if not (detection or probing or unseen):
            raise InputError(
                f"{stored.folder.url} has too few sentences to set some aside, so nothing can be measured. "
                "Give --text with other sentences, or --detection or --probing."
            )
        with context.writing():
            if unseen and unseen.others is not None:
                clustered = _without_unseen(context, methods, unseen, clustered.k)
            dictionaries = methods.side_by_side(clustered) | ({Entry(AUTOENCODER): autoencoder} if autoencoder else {})
            cuts = methods.cuts(clustered)
            passes = Passes(context, _place(context, stored, source, layer))
            card = Card()
            recogniser = Recogniser(passes, dictionaries, cuts, stored.width, chosen.seed, context.reporter, card)
            _recognise(recogniser, detection, probing)
            if unseen:
                context.note(f"Vectors are rebuilt for {len(unseen.test):,} texts {unseen.origin}.")
                _rebuild(Rebuilder(passes, dictionaries, cuts, unseen, chosen.seed, card), stored, source)
            else:
                card.left_out |= dict.fromkeys(
                    [LOSS, VARIANCE], "The run has all these texts. Give --text with others."
                )
            _add_notes(context, passes, card)
            features = {entry.method: one.features for entry, one in dictionaries.items()}
            summary = _summary(context, stored, layer, clustered, features, card)
            names = Run(stored).summary(layer, chosen.k)["name"].to_pylist() if card.tasks else []
            context.outputs.put(files_of(summary, card, names))
    return Scorecard(**card.tables(), summary=summary)


def _layer_and_autoencoder(
    context: _Context, stored: Stored, source: ModelSource
) -> tuple[int, AutoencoderFeatures | None]:
    """Load the autoencoder of --sae if there is one, and settle the layer."""
    settings = context.settings
    if settings.sae is None:
        return stored.chosen_layer(settings.layer), None
    name = redacted(settings.sae)
    loaded = read_autoencoder(settings.sae)
    check_fits(loaded, stored.model, stored.reading, name)
    layer = layer_read(loaded, name, stored, settings.layer)
    inputs = AutoencoderInputs.of(loaded, layer, stored.model, stored.reading, "float32", lambda: source)
    for note in loaded.notes:
        context.note(note)
    if inputs.rereading:
        context.note("The autoencoder's texts began with an opening piece, so for it every text is read with one.")
    if hook_of(loaded) is None:
        context.note("The checkpoint names no place that lc-ray knows. Check the run's layer and its --site.")
    if stored.reading.pooling.endswith("mean"):
        context.note("An autoencoder learns from single pieces, and this run's vectors are means. See --pooling last.")
    return layer, AutoencoderFeatures(inputs.autoencoder, inputs.rereading.opening if inputs.rereading else None)


def _benchmark(context: _Context, stored: Stored, urls: list[str]) -> Benchmark | None:
    if not urls:
        return None
    benchmark = read_benchmark(urls, context.settings, stored.reading)
    for note in benchmark.notes:
        if note not in context.state.notes:
            context.note(note)
    is_in_run = np.isin(copy_hashes(benchmark.texts["text"]), hashes_of_sentences(stored))
    test_rows = rows_of_tasks(task.test for task in benchmark.tasks)
    if len(test_rows) < _FEW_TEST_TEXTS:
        context.note(f"With only {len(test_rows)} test texts, the intervals are rough and may be too narrow.")
    clustered = int(is_in_run[test_rows].sum())
    if clustered:
        context.note(
            f"{clustered:,} test text(s) are in the run, so the concepts have seen them, without their labels."
        )
    return benchmark


def _without_unseen(context: _Context, methods: Methods, unseen: Unseen, k: int) -> Clustered:
    """Cluster the run's occurrences again, without the sentences that were set aside."""
    assert unseen.others is not None
    context.note(
        f"The run has all of its corpus, so {len(unseen.test) + len(unseen.choosing):,} sentences are set aside and "
        "the others are clustered again. Give --text with other sentences to score the run's own concepts."
    )
    return methods.clustered_again(unseen.others, k)


def _place(context: _Context, stored: Stored, source: ModelSource, layer: int) -> Place:
    """Say how new text becomes vectors: as in the run, but never with the first word of a decoder's plain text."""
    reading = stored.reading
    if source.spec.is_decoder and reading.unit != SENTENCE and reading.chat_template is None:
        # Its huge vector would swamp a difference of means, and no autoencoder is trained on it.
        reading = replace(reading, drops_first_word=True)
    dtype = choose_dtype(context.settings.dtype, source.spec, context.engine.device, for_outputs=True)
    phrases = read_phrase_list(stored.folder, stored["occurrences"].tables.get("phrases"))
    return Place(source, dtype, reading, phrases, layer)


def _recognise(recogniser: Recogniser, detection: Benchmark | None, probing: Benchmark | None) -> None:
    if detection:
        recogniser.detection(detection)
    else:
        recogniser.card.left_out[DETECTION] = "It needs labelled texts. Give --detection FILE."
    if probing:
        recogniser.probing(probing)
    else:
        recogniser.card.left_out["probing"] = "It needs labelled texts. Give --probing FILE."


def _rebuild(rebuilder: Rebuilder, stored: Stored, source: ModelSource) -> None:
    task = task_of(source)
    if stored.unit == SENTENCE:
        rebuilder.card.left_out[LOSS] = "A sentence's vector can't stand in for those of its words."
    elif task is None or task in CLASSIFIERS:
        rebuilder.card.left_out[LOSS] = f"{source.spec.name} has no head that predicts words, and so no such loss."
    else:
        rebuilder.loss_recovered(task)
    rebuilder.variance_explained(stored.width)


def _add_notes(context: _Context, passes: Passes, card: Card) -> None:
    for name, text in _NOTES.items():
        if passes.counts[name]:
            context.note(text.format(passes.counts[name]))
    for row in card.scores:
        if (row["measure"], row["method"]) == (VARIANCE, AUTOENCODER) and row["score"] < _LEAST_VARIANCE:
            context.note(
                f"The autoencoder explains only {row['score']:.0%} of the variance. Check that it was trained on this "
                "model and layer, and for long enough."
            )


def _summary(
    context: _Context, stored: Stored, layer: int, clustered: Clustered, features: dict[str, int], card: Card
) -> dict[str, Any]:
    settings = context.settings
    suggestion = card.suggestion()
    left_out = dict(card.left_out)
    if settings.sae is None:
        left_out[AUTOENCODER] = "None was named. Give --sae CHECKPOINT."
    if clustered.tree is None:
        left_out["suggested K"] = "The run has no tree to cut. Make it with --method ward."
    elif suggestion is None:
        left_out["suggested K"] = "No cut of the tree did better than chance."
    return {
        "model": stored.model.name,
        "layer": layer,
        "clustered_by": stored.settings.method,
        "k": clustered.k,
        "features": features,
        "autoencoder": settings.sae and redacted(settings.sae),
        "suggested_k": suggestion and suggestion["k"],
        "suggestion": suggestion,
        "basis": card.basis,
        "left_out": left_out,
        "notes": context.state.notes,
        "report": context.folder.shown(REPORT),
    }
