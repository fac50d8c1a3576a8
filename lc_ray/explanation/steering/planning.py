"""Settling what a steering experiment does: which concepts it tries, and what the workers need for them."""

import numpy as np

from lc_ray.corpus.units import SENTENCE
from lc_ray.encode.model import ModelSource, find
from lc_ray.encode.tasks import Task
from lc_ray.errors import InputError
from lc_ray.explanation.means import layer_means
from lc_ray.explanation.settings import SteerSettings
from lc_ray.explanation.steering.directions import OCCURRENCES_OF_CONCEPT, OCCURRENCES_OF_RUN, drawn_occurrences
from lc_ray.explanation.steering.prompts import Draws
from lc_ray.explanation.steering.topics import DESCRIBING_WORDS, is_content_word
from lc_ray.explanation.steering.trials import Design, Target
from lc_ray.explanation.subject import Subject

DRAWN_CONCEPTS = 30
# A concept of content words has at least so many of them, and they make up this share of its occurrences.
_FEWEST_CONTENT_WORDS = 5
_CONTENT_SHARE = 0.9


def drawn_concepts(subject: Subject, layer: int, seed: int) -> tuple[list[int], str]:
    """Draw concepts of content words from a layer, or any concepts if it has none. Also say what was drawn."""
    summary = subject.run.summary(layer).select(["words", "counts"]).to_pylist()
    suitable = [concept for concept, row in enumerate(summary) if _is_of_content_words(row["words"], row["counts"])]
    among = suitable or range(len(summary))
    drawn = np.sort(np.random.default_rng([seed, 5]).permutation(among)[:DRAWN_CONCEPTS]).tolist()
    kind = "concepts of content words" if suitable else "concepts, none of which is of content words"
    return drawn, f"{len(drawn):,} of layer {layer}'s {len(among):,} {kind} are tried. --concepts names others."


def _is_of_content_words(words: list[str], counts: list[int]) -> bool:
    of_content = [count for word, count in zip(words, counts, strict=True) if is_content_word(word)]
    return len(of_content) >= _FEWEST_CONTENT_WORDS and sum(of_content) >= _CONTENT_SHARE * sum(counts)


def uses_context(subject: Subject, settings: SteerSettings) -> bool:
    """Tell whether the directions come from the occurrences' surroundings, and not from the centroids."""
    is_possible = subject.task is Task.CAUSAL and subject.stored.unit != SENTENCE
    if settings.direction == "context" and not is_possible:
        raise InputError("--direction context is for a decoder's words and phrases. Give auto or centroid.")
    return is_possible and settings.direction != "centroid"


def find_judge(settings: SteerSettings) -> ModelSource | None:
    """Find the model that --judge names, if any."""
    if settings.judge is None:
        return None
    return ModelSource(find(settings.judge, None, settings.trust_remote_code), settings.trust_remote_code)


def make_design(
    subject: Subject,
    settings: SteerSettings,
    layers: list[int],
    prompts: list[str],
    draws: tuple[Draws, Draws],
    strengths: list[float],
) -> Design:
    """Gather what is done for every concept of these layers. `draws` are the texts for tuning and for the test."""
    descriptions = {}
    for layer in layers:
        descriptions[layer] = [words[:DESCRIBING_WORDS] for words in subject.run.summary(layer)["words"].to_pylist()]
    usual = None
    if uses_context(subject, settings):
        usual = drawn_occurrences(subject, np.arange(len(subject.run.tokens())), OCCURRENCES_OF_RUN, settings.seed)
    return Design(
        prompts=prompts,
        tuning=draws[0],
        test=draws[1],
        strengths=strengths,
        max_perplexity=settings.max_perplexity,
        length=settings.length,
        seed=settings.seed,
        descriptions=descriptions,
        usual=usual,
        judge=find_judge(settings),
    )


def make_targets(subject: Subject, settings: SteerSettings, layer: int, concepts: list[int]) -> list[Target]:
    """Gather what is needed to steer toward each of these concepts of a layer."""
    means = layer_means(subject, layer)
    words = subject.run.summary(layer)["words"]
    assignment = subject.run.concepts(layer)
    targets = []
    for concept in concepts:
        occurrences = None
        if uses_context(subject, settings):
            ids = np.flatnonzero(assignment == concept)
            occurrences = drawn_occurrences(subject, ids, OCCURRENCES_OF_CONCEPT, settings.seed)
        targets.append(Target(layer, concept, words[concept].as_py(), means.direction(concept), occurrences))
    return targets
