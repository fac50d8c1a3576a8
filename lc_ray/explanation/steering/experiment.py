"""A steering experiment: many concepts, each tuned and tested on the workers, summed up in a table and a figure."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial

import pyarrow as pa

from lc_ray import engine
from lc_ray.engine.base import Engine
from lc_ray.explanation.figures import draw_steering, table_files
from lc_ray.explanation.settings import SteerSettings
from lc_ray.explanation.steering.effects import effects_table, summarise_concept
from lc_ray.explanation.steering.planning import drawn_concepts, make_design, make_targets
from lc_ray.explanation.steering.prompts import FEWEST_PROMPTS_AS_UNITS, split_prompts
from lc_ray.explanation.steering.trials import USUAL_STRENGTHS, Design, SteeringWorker, Trial
from lc_ray.explanation.subject import Subject
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import STEERED
from lc_ray.run.context import Context
from lc_ray.run.records import Result, Slot
from lc_ray.run.resolved import FilesResolved, SharedResolved
from lc_ray.stages.precision import dtype_on_workers, resolve_dtype
from lc_ray.store.folder import Folder

# A concept is named by its layer and its number.
_Concept = tuple[int, int]


@dataclass
class SteeringResolved(FilesResolved, SharedResolved):
    """What a pass of `lc-ray steer -o` records."""

    KIND = "steering"

    run: str | None = None


@dataclass(frozen=True)
class SteeringExperiment:
    """What steering toward many concepts did.

    Attributes:
        effects: The table of `steering.parquet`, with a row for each concept at its chosen strength. Those that beat
            their control come first, and the larger effects before the smaller.
        texts: The table of `texts.parquet`, with a row for each text that was written for a concept.
        max_perplexity: The cap on perplexity, as a multiple of the unsteered one.
        files: The paths of the tables and the figure, if they were written.
        notes: Warnings, and counts of whatever was sampled or left out.
    """

    effects: pa.Table = field(repr=False)
    texts: pa.Table = field(repr=False)
    max_perplexity: float
    files: list[str] = field(repr=False)
    notes: list[str]


def run_experiment(
    subject: Subject,
    prompts: list[str],
    output: str | os.PathLike[str] | None,
    settings: SteerSettings,
    reporter: Reporter,
    notes: list[str],
) -> SteeringExperiment:
    """Steer toward each concept that the settings name. With an `output`, finished concepts are kept there."""
    settings = settings.model_copy(update={"model": subject.stored.model.name})
    context = None if output is None else Context(Folder(output), SteeringResolved, settings, reporter)
    concepts, of_drawing = _chosen_concepts(subject, settings)
    strengths = settings.chosen_strengths or USUAL_STRENGTHS
    draws = split_prompts(len(prompts), settings.samples, len(strengths) > 1, settings.seed)
    design = make_design(subject, settings, sorted({layer for layer, _ in concepts}), prompts, draws, strengths)
    notes = [*notes, *of_drawing, *_notes_on_prompts(design)]
    run_trials = partial(_run_trials, subject, settings, design, reporter)
    if context is None:
        with engine.start_for(settings, reporter.say) as started:
            dtype = dtype_on_workers(settings.dtype, subject.source.spec, started, for_outputs=True)
            trials = sorted(run_trials(started, dtype, concepts), key=lambda trial: trial.target)
        return _summed_up(subject, settings, design, trials, notes)

    context.state.resolved.model = subject.source.spec
    with context, context.writing():
        context.state.resolved.run = subject.stored.folder.url
        trials = _stored_trials(context, subject, design, concepts, run_trials)
        found = _summed_up(subject, settings, design, trials, notes)
        context.state.notes += found.notes
        figure = partial(draw_steering, found.effects.to_pylist(), settings.max_perplexity)
        context.outputs.put(table_files("steering", found.effects, figure) | table_files("texts", found.texts))
    files = [context.folder.shown(name) for name in context.outputs.files]
    return SteeringExperiment(found.effects, found.texts, found.max_perplexity, files, context.state.notes)


def _chosen_concepts(subject: Subject, settings: SteerSettings) -> tuple[list[_Concept], list[str]]:
    """List the concepts to try, in order, and notes on those that were drawn."""
    stored = subject.stored
    if settings.layers == "auto":
        layers = [stored.chosen_layer(settings.layer)]
    else:
        layers = [stored.chosen_layer(layer) for layer in settings.layers or stored.layers]
    chosen = []
    notes = []
    for layer in layers:
        if settings.concept is not None:
            concepts = [settings.concept]
        elif settings.concepts == "auto":
            concepts, note = drawn_concepts(subject, layer, settings.seed)
            notes.append(note)
        else:
            concepts = settings.concepts or list(range(len(subject.run.summary(layer))))
        subject.check_concept(layer, concepts[-1])
        chosen += [(layer, concept) for concept in concepts]
    return chosen, notes


def _notes_on_prompts(design: Design) -> list[str]:
    notes = []
    tested = len(set(design.test.prompt))
    if len(design.prompts) == 1 and len(design.tuning):
        notes.append("There is one prompt, so the strength was chosen on other texts of that same prompt.")
    if tested < FEWEST_PROMPTS_AS_UNITS:
        notes.append(
            f"The test has only {tested} prompt(s). It is over their texts, and says nothing of other prompts."
        )
    return notes


def _run_trials(
    subject: Subject,
    settings: SteerSettings,
    design: Design,
    reporter: Reporter,
    on: Engine,
    dtype: str,
    concepts: list[_Concept],
) -> Iterator[Trial]:
    """Yield the trial of each concept, in any order."""
    by_layer = {layer: [number for of, number in concepts if of == layer] for layer in design.descriptions}
    targets = (
        target for layer, numbers in by_layer.items() for target in make_targets(subject, settings, layer, numbers)
    )
    with reporter.task("Steering", len(concepts), "concepts") as advance:
        yield from on.pool(partial(SteeringWorker, subject.loader(dtype), design), targets, advance, len(concepts))


def _stored_trials(
    context: Context[SteerSettings, SteeringResolved],
    subject: Subject,
    design: Design,
    concepts: list[_Concept],
    run_trials: Callable[[Engine, str, list[_Concept]], Iterator[Trial]],
) -> list[Trial]:
    """Return the trial of each concept, running and storing those that no earlier pass finished."""
    stored = subject.stored
    dtype = resolve_dtype(context, for_outputs=True)
    shared = {
        "dtype": dtype,
        "model": subject.source.spec.revision,
        "reading": asdict(subject.reading),
        "prompts": design.prompts,
        "strengths": design.strengths,
        "uses_context": design.usual is not None,
        "judge": design.judge and design.judge.spec.revision,
    }
    slots = {}
    for layer, concept in concepts:
        of_layer = {"vectors": stored.vectors(layer).digest, "concepts": stored[f"concepts/{layer}"].digest}
        slots[layer, concept] = context.slot(STEERED, layer=layer, concept=concept, **of_layer, **shared)

    def make(unfinished: dict[_Concept, Slot]) -> list[Result]:
        made = {}
        for trial in run_trials(context.engine, dtype, list(unfinished)):
            counts = {"lacks_context": int(trial.lacks_context)}
            made[trial.target] = unfinished[trial.target].publish(tables={"texts": trial.texts}, info=counts)
        return [made[concept] for concept in unfinished]

    results = context.results(STEERED.name, slots, make, lambda concept: f"{STEERED.name}/{concept[0]}-{concept[1]}")
    return [
        Trial(concept, context.folder.get_table(result.tables["texts"]), bool(result.counts["lacks_context"]))
        for concept, result in results.items()
    ]


def _summed_up(
    subject: Subject, settings: SteerSettings, design: Design, trials: list[Trial], notes: list[str]
) -> SteeringExperiment:
    titles = {layer: subject.titles(layer) for layer in design.descriptions}
    rows = []
    for trial in trials:
        layer, concept = trial.target
        rows.append(summarise_concept(trial.texts, design.test) | titles[layer][concept])
    lacking = sum(trial.lacks_context for trial in trials)
    if lacking:
        notes = [*notes, f"{lacking:,} concept(s) have no context of their own, and were steered by their centroids."]
    effects = effects_table(rows, settings.fdr, settings.max_perplexity)
    texts = pa.concat_tables(trial.texts for trial in trials)
    return SteeringExperiment(effects, texts, settings.max_perplexity, [], notes)
