"""The direction that steers toward a concept.

A centroid stands for "this word was just read", so adding it makes a decoder write what follows the word. The states
that lead up to the word are one place before it, and those that hold its topic are all over its sentence.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from lc_ray.encode.intervening import Intervention
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.explanation.subject import Subject
from lc_ray.run.tables import take_rows

# At most so many occurrences are read again, of a concept and of the whole run.
OCCURRENCES_OF_CONCEPT = 100
OCCURRENCES_OF_RUN = 400


def drawn_occurrences(subject: Subject, ids: np.ndarray, most: int, seed: int) -> Words:
    """Draw at most so many of the occurrences that have these ids, each in its sentence."""
    drawn = np.sort(np.random.default_rng([seed, 4]).permutation(ids)[:most])
    tokens = subject.run.tokens().take(drawn)
    sentence_ids, sentence = np.unique(tokens["sentence_id"].to_numpy(), return_inverse=True)
    stored = subject.stored
    sentences = take_rows(partial(stored.folder.get_table), stored["sentences"].parts, sentence_ids)
    position = tokens["position"].to_numpy().astype(np.int64)
    return Words(sentences["words"].combine_chunks(), sentence, position).written_as(sentences)


@dataclass(frozen=True)
class Surroundings:
    """Two means of a layer's states around some occurrences. Neither counts a text's first piece, whose state is huge.

    Attributes:
        before: The mean of the states one place before the occurrences, or None if all of those are first pieces.
        sentence: The mean of their sentences' mean states, or None if each sentence is one piece.
    """

    before: np.ndarray | None
    sentence: np.ndarray | None


def surroundings(model: WholeModel, intervention: Intervention, occurrences: Words) -> Surroundings:
    """Read some occurrences' sentences up to a layer, and average the states around the occurrences."""
    layout = model.reader.layout(occurrences)
    before = []
    sentence = []
    with torch.inference_mode():
        for batch in model.batches(layout):
            state = intervention.states(model.upload(batch.inputs)).float()
            pieces = layout.pieces_of(batch)
            has_before = pieces.start > 1
            places = model.upload(
                {"window": pieces.window, "with_before": pieces.window[has_before], "at": pieces.start[has_before] - 1}
            )
            before.append(state[places["with_before"], places["at"]].cpu().numpy())
            if state.shape[1] > 1:
                sentence.append(state[:, 1:].mean(1)[places["window"]].cpu().numpy())
    return Surroundings(_mean(model, before), _mean(model, sentence))


def _mean(model: WholeModel, blocks: list[np.ndarray]) -> np.ndarray | None:
    if not sum(map(len, blocks)):
        return None
    return model.check_finite(np.concatenate(blocks).mean(0, dtype=np.float64))


def context_direction(of_concept: Surroundings, of_run: Surroundings, length: float) -> np.ndarray | None:
    """Add the two steps from the run's means to a concept's, at equal length, and give the sum this `length`.

    None means that there is no such step, as when every sentence is one word.
    """
    pairs = ((of_concept.before, of_run.before), (of_concept.sentence, of_run.sentence))
    steps = [own - usual for own, usual in pairs if own is not None and usual is not None]
    total = np.sum([step / np.linalg.norm(step) for step in steps if step.any()], axis=0)
    return (length * total / np.linalg.norm(total)).astype(np.float32) if total.any() else None


def random_directions(direction: np.ndarray, count: int, seed: list[int]) -> np.ndarray:
    """Draw `count` directions that have the length of this one, as (count, width)."""
    random = np.random.default_rng(seed).standard_normal((count, len(direction)), np.float32)
    return random * (np.linalg.norm(direction) / np.linalg.norm(random, axis=1, keepdims=True))
