"""`lc-ray steer`: write without a change, with a concept's direction, and with random directions of the same length."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from lc_ray.encode.intervening import Intervention
from lc_ray.encode.tasks import Task
from lc_ray.errors import InputError
from lc_ray.explanation.intervals import mean_with_interval
from lc_ray.explanation.means import layer_means
from lc_ray.explanation.settings import SteerSettings
from lc_ray.explanation.steering.promoting import promoted_by, require_language_model
from lc_ray.explanation.steering.writing import Continuer, Filler, Written
from lc_ray.explanation.subject import RunLike, Subject, with_model_setting
from lc_ray.progress import Reporter
from lc_ray.settings import checked
from lc_ray.settings.options import SteerOptions
from lc_ray.web.templating import fill

CONDITIONS = ("unsteered", "steered", "random")
_LONGEST_PROMPT = 100_000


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
        unsteered: The `texts` that the model wrote with nothing added, the `rate` of the concept's words among their
            words, and their `perplexity` for the unsteered model. For a blank, the texts are its likeliest words.
        steered: The same with the concept's direction added.
        random: The same with random directions of the same length.
        gain: The `mean` by which the steered rate exceeds the random one, and the `low` and `high` ends of its 95%
            interval.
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
    promotes: list[str] = field(repr=False)
    notes: list[str]

    def _repr_html_(self) -> str:
        return fill("steering.html", steering=self, conditions=CONDITIONS)


def steer(
    run: RunLike,
    prompt: str,
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[SteerOptions],
) -> Steering:
    """Add a concept's direction to its layer while a decoder continues a prompt, or a masked model fills its blank.

    The direction is the step from the layer's mean to the concept's centroid.

    Args:
        run: A run of a decoder or a masked language model, or the path of its folder.
        prompt: The text to continue, or in a run of conversations a user's turn to reply to. For a masked
            language model, a text with one [MASK] or ___ in it.
        model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
        tokenizer: The tokenizer of a loaded model.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray steer`, such as `layer=3`, `concept=7` and `strength=2`.

    Returns:
        What the model wrote unsteered, steered, and with random directions, and the figures of each.

    Raises:
        InputError: The model has no head that predicts words, or the prompt or a setting can't be used.

    Examples:
        >>> steering = lc_ray.steer("runs/gpt2", "The city", layer=2, concept=0, strength=0, length=5, progress=False)
        >>> steering.steered["texts"] == steering.unsteered["texts"]
        True
    """
    model, given = with_model_setting(settings, model)
    chosen = checked(given, SteerSettings)
    if chosen.concept is None:
        raise InputError("Give --concept: the number of the concept to steer toward.")
    if not isinstance(prompt, str) or not prompt.strip() or len(prompt) > _LONGEST_PROMPT:
        raise InputError(f"Give a prompt: a text of at most {_LONGEST_PROMPT:,} characters.")
    subject = Subject.of(run, model, tokenizer, chosen, "steer")
    require_language_model(subject)
    layer = subject.stored.chosen_layer(chosen.layer)
    subject.check_concept(layer, chosen.concept)
    means = layer_means(subject, layer)
    whole = subject.load(chosen.dtype, chosen.device)
    intervention = Intervention(whole, layer, subject.reading.site)

    words = subject.run.summary(layer)["words"][chosen.concept].as_py()
    notes = []
    write: Callable[[np.ndarray], Written]
    if subject.task is Task.MASKED:
        write = Filler(whole, intervention, prompt, words)
        if write.whole_words < len(words):
            notes.append(
                f"Only {write.whole_words:,} of the concept's {len(words):,} words are one piece, and fit a blank."
            )
    else:
        write = Continuer(whole, intervention, prompt, words, chosen.length, chosen.seed)

    written = {}
    with Reporter(not progress).task("Steering", len(CONDITIONS), "conditions") as advance:
        for condition, added in _added_vectors(chosen.strength * means.direction(chosen.concept), chosen).items():
            written[condition] = write(added)
            advance(1)
    try:
        promotes = [found["word"] for found in promoted_by(whole, intervention, means, chosen.concept)]
    except InputError as error:
        promotes = []
        notes.append(f"The promoted words are left out. {error}")
    title = subject.titles(layer)[chosen.concept]
    return Steering(
        prompt=prompt,
        layer=layer,
        concept=chosen.concept,
        name=title["name"],
        label=title["label"],
        strength=chosen.strength,
        fills_blank=subject.task is Task.MASKED,
        unsteered=_figures(written["unsteered"]),
        steered=_figures(written["steered"]),
        random=_figures(written["random"]),
        gain=mean_with_interval(written["steered"].rates - written["random"].rates),
        promotes=promotes,
        notes=notes,
    )


def _added_vectors(direction: np.ndarray, settings: SteerSettings) -> dict[str, np.ndarray]:
    """Make the vectors that each condition adds, as (samples, width). Each sample has its own random direction."""
    steered = np.tile(direction, (settings.samples, 1))
    # The second number keeps these draws apart from those that choose the pieces.
    random = np.random.default_rng([settings.seed, 1]).standard_normal(steered.shape, np.float32)
    random *= np.linalg.norm(direction) / np.linalg.norm(random, axis=1, keepdims=True)
    return dict(zip(CONDITIONS, (np.zeros_like(steered), steered, random), strict=True))


def _figures(written: Written) -> dict[str, Any]:
    perplexity = float(np.exp(written.losses.mean(dtype=np.float64)))
    return {"texts": written.texts, "rate": float(written.rates.mean()), "perplexity": perplexity}
