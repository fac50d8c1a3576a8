"""`lc-ray ablate`: read a corpus, run its trials on the workers, and sum them up by concept."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.corpus.pairs import Partner, both_texts, pair_note
from lc_ray.corpus.sample import copy_hashes, first_copies
from lc_ray.corpus.units import SENTENCE
from lc_ray.encode.spec import NOTES
from lc_ray.encode.tasks import CLASSIFIERS, Task
from lc_ray.errors import InputError
from lc_ray.explanation.ablating.effects import averaged_by_document, summarise_trials, with_other_sentences_as_controls
from lc_ray.explanation.ablating.outcomes import Outcome, find_outcome
from lc_ray.explanation.ablating.sets import ConceptSet, as_trials_of_sets, find_sets
from lc_ray.explanation.ablating.trials import Design, head_reads_words
from lc_ray.explanation.ablating.worker import TrialJob, TrialWorker
from lc_ray.explanation.figures import draw_ablation, table_files
from lc_ray.explanation.means import layer_means
from lc_ray.explanation.settings import AblateSettings
from lc_ray.explanation.subject import RunLike, Subject, with_model_setting
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import SENTENCES, TRIALS
from lc_ray.run.context import Context
from lc_ray.run.records import Result, gaps
from lc_ray.run.resolved import FilesResolved, SharedResolved
from lc_ray.run.shuffling import read_documents
from lc_ray.settings import borrowed, checked
from lc_ray.settings.options import AblateOptions
from lc_ray.stages.ingest import ingest
from lc_ray.stages.precision import resolve_dtype
from lc_ray.stages.sentences import split_sentences
from lc_ray.stages.shards import whole_parts
from lc_ray.stages.sources import Corpus
from lc_ray.store.folder import Folder

# A sentence has about as many trials as words, so a shard is far shorter than one of extraction.
_SHARD_SENTENCES = {"cpu": 128, "gpu": 2048}
_TITLES = pa.schema({"name": pa.string(), "label": pa.string()})
_TITLES_OF_SETS = _TITLES.append(pa.field("concepts", pa.list_(pa.int32())))
_NOTES = {
    **NOTES,
    "unreadable": "{:,} sentence(s) have no word that gets a concept, and are left out.",
    "unfamiliar": "{:,} word(s) are unlike anything clustered, and are in no concept. See --words.",
    "no_outcome": "{:,} sentence(s) lack two continuations that differ, and are left out.",
    "no_room": "{:,} sentence(s) are too long for the model to read a continuation after them, and are left out.",
    "all_layers": "The lower layers can't be left out for this model or --site, so every trial ran them again.",
}


@dataclass
class AblationResolved(FilesResolved, SharedResolved):
    """What a pass of `lc-ray ablate` records."""

    KIND = "ablation"

    run: str | None = None


@dataclass(frozen=True)
class Ablation:
    """What `ablate` found.

    Attributes:
        path: The output folder.
        layer: The layer whose concepts were taken out.
        measured: What `effect` and `control` are, in words.
        sentences: How many sentences were read.
        effects: The table of `effects.parquet`, with a row for each concept or set. Those that beat their control
            come first, and the larger effects before the smaller.
        files: The paths of the tables and the figure.
        notes: Warnings, and counts of whatever was sampled or left out.
    """

    path: str
    layer: int
    measured: str
    sentences: int
    effects: pa.Table = field(repr=False)
    files: list[str] = field(repr=False)
    notes: list[str]


class _InForce(AblateSettings):
    """The settings together with those that come from the run."""

    language: str = borrowed("language")
    word_splitter: str = borrowed("word_splitter")


_Context = Context[_InForce, AblationResolved]


def ablate(
    run: RunLike,
    corpus: Corpus,
    output: str | os.PathLike[str],
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[AblateOptions],
) -> Ablation:
    """Test whether a model uses a layer's concepts, by taking each out of the sentences that have it.

    A concept's vectors are replaced by the layer's mean, and the rest of the model is run. The change in its output
    is set beside that from replacing as many random words. Calling again with the same arguments resumes.

    Args:
        run: A run whose model has a head, or the path of its folder.
        corpus: The text to test on, in any form that `discover` takes.
        output: The folder to write to. It is new, empty, or an earlier ablation.
        model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
        tokenizer: The tokenizer of a loaded model.
        progress: Whether to show progress and notes on stderr.
        **settings: The flags of `lc-ray ablate` with underscores, such as `layer=4` and `concepts=[3, 7]`.

    Returns:
        The table of effects, and the names of the files.

    Raises:
        InputError: The model has no head, its head can't be affected from this layer, or the corpus, a setting or the
            folder can't be used.
        MissingPartError: The layer has no classifier, and `assign` isn't "nearest".

    Examples:
        >>> ablation = lc_ray.ablate("runs/sst", "reviews.csv", "ablated", layer=1, progress=False)
        >>> ablation.effects.column_names[:7]
        ['layer', 'concept', 'occurrences', 'effect', 'control', 'low', 'high']
    """
    model, given = with_model_setting(settings, model)
    chosen = checked(given, AblateSettings)
    subject = Subject.of(run, model, tokenizer, chosen, "measure")
    stored = subject.stored
    layer = stored.chosen_layer(chosen.layer)
    _check_can_be_affected(subject, layer)
    folder = Folder(output)
    reading = stored.reading
    if chosen.pretokenized is not None:
        reading = replace(reading, pretokenized=chosen.pretokenized)
    from_run = {"layer": layer, "model": stored.model.name}
    from_run |= {name: getattr(reading, name) for name in ("language", "word_splitter", "pretokenized")}
    in_force = checked(given | from_run, _InForce)
    context = Context(folder, AblationResolved, in_force, Reporter(not progress), given)
    sources = subject.sources(folder, corpus, chosen)
    sets = find_sets(subject, layer, chosen)
    design = _design(subject, layer, chosen, sets, find_outcome(subject, chosen, sources))
    partners = subject.partners(sources, chosen.text_column, chosen.pair_column)

    context.state.resolved.model = subject.source.spec
    with context, context.writing():
        context.state.resolved.reading = reading
        context.state.resolved.run = stored.folder.url
        sentences = split_sentences(context, ingest(context, sources))
        if partners:
            context.note(pair_note(partners))
        is_tried = _without_copies(context, sentences, partners)
        trials = _run_trials(context, subject, design, sentences, partners, is_tried)
        effects = _effects(context, subject, sentences, trials, is_tried, sets)
        measured = _measured(subject, design)
        context.outputs.put(table_files("effects", effects, partial(draw_ablation, effects.to_pylist(), measured)))
    files = [folder.shown(name) for name in context.outputs.files]
    return Ablation(
        folder.url, layer, measured, SENTENCES.facts(sentences).sentences, effects, files, context.state.notes
    )


def _check_can_be_affected(subject: Subject, layer: int) -> None:
    """Raise InputError where every effect would be zero, whatever the concepts."""
    name = subject.source.spec.name
    if subject.stored.unit == SENTENCE:
        if subject.task is not Task.SEQUENCE:
            raise InputError(
                f"{name} is a {subject.task.value}, whose head reads no sentence's vector. Ablate a run of words."
            )
        return
    if layer < subject.source.spec.depth or subject.task in (Task.TOKEN, Task.CAUSAL):
        return
    if subject.task is Task.MASKED:
        reads = "the masked word's own vector"
        other_way = ""
    elif head_reads_words(replace(subject, source=replace(subject.source, gpus=1)).load("auto", "cpu")):
        return
    else:
        reads = "the vector of its special piece, such as [CLS]"
        other_way = " To test that vector's concepts, make a run with --unit sentence."
    lower = [str(other) for other in subject.stored.layers if other < layer]
    remedy = f"Give --layer one of {', '.join(lower)}." if lower else "Add a lower one to the run's --layers."
    raise InputError(
        f"Layer {layer} is the last, and there the head of {name} reads only {reads}. "
        f"Replacing the vectors of words can't affect its output. {remedy}{other_way}"
    )


def _design(
    subject: Subject, layer: int, settings: AblateSettings, sets: list[ConceptSet] | None, outcome: Outcome | None
) -> Design:
    for concept in settings.concepts or []:
        subject.check_concept(layer, concept)
    return Design(
        target=subject.class_number(settings.target),
        assigner=Assigner.of_run(subject.stored, layer, settings.assign, settings.words),
        mean=layer_means(subject, layer).of_layer,
        concepts=settings.concepts,
        sets=[found.concepts for found in sets] if sets else None,
        outcome=outcome,
        measure=settings.measure,
        spares_first_piece=subject.first_piece_is_special,
        seed=settings.seed,
    )


def _without_copies(context: _Context, sentences: Result, partners: list[Partner]) -> np.ndarray:
    """Mark the sentences that repeat no earlier one. A copy's trials would pass for further evidence."""
    columns = ["text", *(partner.column for partner in partners)]
    blocks = (context.folder.get_table(part.file, columns) for part in sentences.parts)
    is_first = first_copies(np.concatenate([copy_hashes(both_texts(block, partners)) for block in blocks]))
    if not is_first.all():
        context.note(f"{(~is_first).sum():,} sentence(s) repeat an earlier one, and are left out.")
    return is_first


def _run_trials(
    context: _Context,
    subject: Subject,
    design: Design,
    sentences: Result,
    partners: list[Partner],
    is_tried: np.ndarray,
) -> Result:
    """Return the outcome of every trial, running those of the shards that no earlier pass stored."""
    settings = context.settings
    total = SENTENCES.facts(sentences).sentences
    dtype = resolve_dtype(context, for_outputs=True)
    slot = context.slot(
        TRIALS,
        dtype=dtype,
        pairs=[astuple(partner) for partner in partners] or None,
        sets=design.sets,
        sentences=sentences.digest,
        model=subject.source.spec.revision,
        vectors=subject.stored.vectors(design.assigner.layer).digest,
        assignment=design.assigner.digest,
        reading=asdict(subject.reading),
    )

    def make() -> Result:
        engine = context.engine
        usual_size = _SHARD_SENTENCES["cpu" if engine.device == "cpu" else "gpu"]
        size = settings.shard_size or min(usual_size, max(1, total // engine.workers))
        jobs = []
        for gap in gaps({slot.path: slot.parts()}, total):
            for start in range(gap.start, gap.stop, size):
                stop = min(start + size, gap.stop)
                ids = start + np.flatnonzero(is_tried[start:stop])
                jobs.append(TrialJob(start, stop, sentences.covering(start, stop), ids))
        make_worker = partial(
            TrialWorker, slot, subject.loader(dtype), design, partners, context.state.resolved.reading
        )
        with context.reporter.task("Ablating", sum(len(job.ids) for job in jobs), "sentences") as advance:
            if jobs:
                for _ in engine.pool(make_worker, jobs, advance):
                    pass
        parts = whole_parts(slot, total)
        return slot.publish(parts=parts, info=dict(sum((part.counts for part in parts), Counter())))

    result = context.result(TRIALS.name, slot, make)
    for name, text in _NOTES.items():
        if result.counts[name]:
            context.note(text.format(result.counts[name]))
    if design.outcome:
        preferred = f"{result.counts['preferred']:,} of {result.counts['asked']:,} sentences"
        context.note(f"Unchanged, the model prefers {design.outcome[0]} to {design.outcome[1]} after {preferred}.")
    if subject.reading.drops_first_word:
        context.note("Each sentence's first word is left alone, since the run left such words out.")
    elif design.spares_first_piece:
        context.note("No control replaces a sentence's first word: this model keeps a vector of another kind there.")
    return result


def _effects(
    context: _Context,
    subject: Subject,
    sentences: Result,
    trials: Result,
    is_tried: np.ndarray,
    sets: list[ConceptSet] | None,
) -> pa.Table:
    """Sum the trials up by concept or by set, and name those."""
    settings = context.settings
    layer = subject.stored.chosen_layer(settings.layer)
    named = [asdict(found) for found in sets] if sets else subject.titles(layer)
    titles = pa.Table.from_pylist(named, _TITLES_OF_SETS if sets else _TITLES)
    asked = list(range(len(sets))) if sets else settings.concepts
    tables = (context.folder.get_table(part.file) for part in trials.parts)
    # Stored trials may include those of copies.
    blocks: Iterable[pa.Table] = (table.filter(is_tried[table["sentence_id"].to_numpy()]) for table in tables)
    if subject.stored.unit == SENTENCE:
        controlled = with_other_sentences_as_controls(pa.concat_tables(blocks), settings.seed)
        blocks = [as_trials_of_sets(controlled, sets) if sets else controlled]
    if settings.split_sentences:
        blocks = [averaged_by_document(pa.concat_tables(blocks), read_documents(context.folder, sentences))]
        context.note("The sentences that were split from one line or row are averaged, and count once in the test.")
    effects = summarise_trials(blocks, len(titles), asked, settings.fdr)

    kind = "set" if sets else "concept"
    counts = effects["sentences"].to_numpy()
    absent = len(asked or titles) - int((counts > 0).sum())
    if absent:
        context.note(f"{absent:,} {kind}(s) don't occur in these sentences, and so have no effect to report.")
    untested = int(np.isinf(effects["high"].to_numpy()).sum())
    if untested:
        unit = "line or row" if settings.split_sentences else "sentence"
        context.note(f"{untested:,} {kind}(s) occur in only one {unit}, and so can't be tested.")
    effects = effects.add_column(0, "layer", pa.repeat(pa.scalar(layer, pa.int32()), len(effects)))
    for name in titles.column_names:
        effects = effects.append_column(name, titles[name].take(effects["concept"]))
    if sets:
        effects = effects.set_column(1, "concept", pa.nulls(len(effects), pa.int32()))
    rows = effects.to_pylist()
    order = sorted(range(len(rows)), key=lambda row: (not rows[row]["beats_control"], -abs(rows[row]["effect"] or 0)))
    return effects.take(pa.array(order, pa.int64()))


def _measured(subject: Subject, design: Design) -> str:
    """Say in words what an effect is."""
    if design.outcome:
        return f"drop in the log-odds of {design.outcome[0]} against {design.outcome[1]}"
    if subject.task not in CLASSIFIERS:
        return "rise in the loss of a piece, in nats"
    if len(subject.classes) == 1:
        return "drop in the model's score"
    which = "the predicted class" if design.target is None else subject.classes[design.target]
    over_words = ", averaged over the words" if subject.task is Task.TOKEN else ""
    return f"drop in the {design.measure} of {which}{over_words}"
