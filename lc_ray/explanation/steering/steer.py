"""`lc-ray steer`: write without a change, with a concept's direction, and with random directions of the same length."""

import os
from dataclasses import dataclass, field
from typing import Any, Unpack

from lc_ray.encode.tasks import Task
from lc_ray.errors import InputError
from lc_ray.explanation.explaining.texts import is_one_text
from lc_ray.explanation.intervals import mean_with_interval
from lc_ray.explanation.means import layer_means
from lc_ray.explanation.settings import SteerSettings
from lc_ray.explanation.steering.effects import by_condition, perplexity, variety
from lc_ray.explanation.steering.experiment import SteeringExperiment, run_experiment
from lc_ray.explanation.steering.planning import make_design, make_targets
from lc_ray.explanation.steering.promoting import pieces_of_whole_words, promoted_by, require_language_model
from lc_ray.explanation.steering.prompts import Prompts, read_prompts, split_prompts
from lc_ray.explanation.steering.trials import CONDITIONS, LEAST_VARIETY, USUAL_STRENGTHS, Steerer
from lc_ray.explanation.steering.writing import Filler
from lc_ray.explanation.subject import RunLike, Subject, with_model_setting
from lc_ray.progress import Reporter
from lc_ray.settings import checked
from lc_ray.settings.options import SteerOptions
from lc_ray.web.templating import fill

# These hold for one concept and one prompt, where no setting says otherwise.
_SAMPLES = 20
_STRENGTH_AT_BLANK = 1.0


@dataclass(frozen=True)
class Steering:
    """What a language model wrote with and without a concept's direction. A notebook shows it as a table.

    Attributes:
        prompt: The prompt.
        layer: The concept's layer.
        concept: The concept's number.
        name: The concept's name.
        label: The concept's label, if it has one.
        strength: How many times its direction was added.
        fills_blank: Whether the model filled a blank, and didn't continue the prompt.
        unsteered: The `texts` that the model wrote with nothing added, their mean `topic` score, the `rate` of the
            concept's words among their words, and their `perplexity` for the unsteered model. For a blank, the texts
            are its likeliest words.
        steered: The same with the concept's direction added.
        random: The same with random directions of the same length.
        gain: The `mean` by which the steered rate exceeds the random one, and the `low` and `high` ends of its 95%
            interval.
        topic_gain: The same for the topic score.
        promotes: The words that the concept's centroid promotes, as `promoted_words` lists them.
        notes: Warnings, and counts of whatever was left out.
    """

    prompt: str
    layer: int
    concept: int
    name: str
    label: str | None
    strength: float
    fills_blank: bool = field(repr=False)
    unsteered: dict[str, Any] = field(repr=False)
    steered: dict[str, Any] = field(repr=False)
    random: dict[str, Any] = field(repr=False)
    gain: dict[str, Any]
    topic_gain: dict[str, Any]
    promotes: list[str] = field(repr=False)
    notes: list[str]

    def _repr_html_(self) -> str:
        return fill("steering.html", steering=self, conditions=CONDITIONS)


def steer(
    run: RunLike,
    prompt: Prompts = None,
    output: str | os.PathLike[str] | None = None,
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[SteerOptions],
) -> Steering | SteeringExperiment:
    """Add a concept's direction to its layer while a decoder continues a prompt, or a masked model fills its blank.

    One prompt and one `concept` show what the model writes. Anything more is an experiment, which chooses each
    concept's strength on some of the prompts and tests it on the others. Calling again with the same `output` resumes.

    Args:
        run: A run of a decoder or a masked language model, or the path of its folder.
        prompt: The text to continue, or in a run of conversations a user's turn to reply to. For a masked
            language model, a text with one [MASK] or ___ in it. It may also be a list of prompts, or a file with
            one a line. Without any, a decoder gets 60 openings of English sentences.
        output: A folder for an experiment's tables and figure. It is new, empty, or an earlier experiment.
        model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
        tokenizer: The tokenizer of a loaded model.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray steer` with underscores, such as `layer=3`, `concept=7` and `concepts=[3, 7]`.

    Returns:
        A `Steering` for one prompt and one `concept` without an `output`, and otherwise a `SteeringExperiment`.

    Raises:
        InputError: The model has no head that predicts words, or a prompt, a setting or the folder can't be used.

    Examples:
        >>> steering = lc_ray.steer("runs/gpt2", "The city", layer=2, concept=0, strength=0, length=5, progress=False)
        >>> steering.steered["texts"] == steering.unsteered["texts"]
        True
        >>> found = lc_ray.steer("runs/gpt2", concepts=[0, 1], strengths=[1, 2], length=2, progress=False)
        >>> found.effects.column_names[:8]
        ['layer', 'concept', 'strength', 'effect', 'control', 'perplexity', 'q_value', 'beats_control']
    """
    model, given = with_model_setting(settings, model)
    chosen = checked(given, SteerSettings)
    chosen.check_together()
    prompts, notes = read_prompts(prompt, chosen.encoding)
    is_alone = isinstance(prompt, str) and is_one_text(prompt) and output is None and not chosen.names_several
    if is_alone and chosen.concept is None:
        raise InputError("Give --concept: the number of the concept to steer toward. Or give -o DIR, to try many.")
    subject = Subject.of(run, model, tokenizer, chosen, "steer")
    require_language_model(subject)
    if prompt is None and subject.task is Task.MASKED:
        raise InputError(f"{subject.source.spec.name} fills a blank. Give prompts that each have one [MASK] or ___.")
    if prompt is None and subject.reading.language != "en":
        notes.append("The prompts are English, and the run isn't. Give a file of your own, with a prompt a line.")
    reporter = Reporter(not progress)
    if is_alone:
        return _steer_once(subject, prompts[0], chosen, reporter)
    return run_experiment(subject, prompts, output, chosen, reporter, notes)


def _steer_once(subject: Subject, prompt: str, settings: SteerSettings, reporter: Reporter) -> Steering:
    """Steer toward one concept after one prompt, in this process."""
    concept = settings.concept
    assert concept is not None
    layer = subject.stored.chosen_layer(settings.layer)
    subject.check_concept(layer, concept)
    strengths = settings.chosen_strengths or ([_STRENGTH_AT_BLANK] if subject.task is Task.MASKED else USUAL_STRENGTHS)
    draws = split_prompts(1, settings.samples or _SAMPLES, len(strengths) > 1, settings.seed)
    design = make_design(subject, settings, [layer], [prompt], draws, strengths)
    (target,) = make_targets(subject, settings, layer, [concept])
    steerer = Steerer(subject.load(settings.dtype, settings.device), design)
    with reporter.task("Steering", 1, "concept") as advance:
        trial, written = steerer.trial(target)
        advance(1)

    texts = by_condition(trial.texts)
    figures = {}
    for condition, table in texts.items():
        means = {name: float(table[name].to_numpy().mean()) for name in ("topic", "rate")}
        figures[condition] = {"texts": written[condition].texts, **means, "perplexity": perplexity(table)}
    notes = ["The concept has no context of its own, and was steered by its centroid."] if trial.lacks_context else []
    if variety(texts["steered"]) < LEAST_VARIETY * variety(texts["unsteered"]):
        notes.append("The steered texts repeat themselves, which lowers their perplexity. Try a lower --strength.")
    if isinstance(steerer.writer, Filler):
        for condition in CONDITIONS:
            figures[condition]["texts"] = steerer.writer.likeliest_overall(written[condition])
        whole = len(pieces_of_whole_words(steerer.model, target.words))
        if whole < len(target.words):
            notes.append(f"Only {whole:,} of the concept's {len(target.words):,} words are one piece, and fit a blank.")
    try:
        promoted = promoted_by(steerer.model, steerer.intervention(layer), layer_means(subject, layer), concept)
    except InputError as error:
        promoted = []
        notes.append(f"The promoted words are left out. {error}")
    title = subject.titles(layer)[concept]
    gains = {name: texts["steered"][name].to_numpy() - texts["random"][name].to_numpy() for name in ("rate", "topic")}
    return Steering(
        prompt=prompt,
        layer=layer,
        concept=concept,
        name=title["name"],
        label=title["label"],
        strength=texts["steered"]["strength"][0].as_py(),
        fills_blank=subject.task is Task.MASKED,
        **figures,
        gain=mean_with_interval(gains["rate"]),
        topic_gain=mean_with_interval(gains["topic"]),
        promotes=[found["word"] for found in promoted],
        notes=notes,
    )
