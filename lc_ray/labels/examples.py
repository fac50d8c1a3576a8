"""Choosing what a language model is shown of each concept, and which words are held back to test its label."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.letter_case import loosely_folded
from lc_ray.corpus.units import PHRASE, SENTENCE
from lc_ray.encode.words import Words
from lc_ray.labels.prompts import SHOWN_SENTENCES, SHOWN_WORDS, TRIALS, Task
from lc_ray.run.geometry import geometry
from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored

# The nearest concepts, whose words are the wrong answers in the test.
_NEIGHBOURS = 4
# The words shown on each side of an occurrence.
_CONTEXT = 6
_LONGEST_WORD = 40


class _Draw(NamedTuple):
    shown: list[str]
    trials: list[tuple[str, str]]  # a word that is held back, and a word of a neighbouring concept


def tasks_for(stored: Stored, layer: int, concepts: Sequence[int], seed: int) -> list[Task]:
    """Make each concept's task. A concept gets the same one whichever others are asked about."""
    run = Run(stored)
    places = geometry(stored, layer)
    words = [_one_of_each(listed) for listed in run.summary(layer)["words"].to_pylist()]
    tokens = run.tokens().append_column("concept", [run.concepts(layer)])
    shown_units = _words_of_sentences(tokens) if stored.unit == SENTENCE else tokens
    firsts = shown_units.group_by(["concept", "word"]).aggregate([("token_id", "min")]).to_pylist()
    first_token = {(row["concept"], row["word"]): row["token_id_min"] for row in firsts}
    sentence_id = shown_units["sentence_id"].to_numpy()
    position = shown_units["position"].to_numpy()
    length = tokens["length"].to_numpy() if stored.unit == PHRASE else np.ones_like(position)

    draws = {}
    examples = {}
    for concept in concepts:
        neighbours = [words[other] for other in places.nearest(concept, _NEIGHBOURS)]
        draws[concept] = _draw(words[concept], neighbours, np.random.default_rng([seed, concept]))
        examples[concept] = [first_token[concept, word] for word in draws[concept].shown[:SHOWN_SENTENCES]]
    sentences = stored.sentences_with(sentence_id[list(chain(*examples.values()))])

    tasks = []
    for concept, draw in draws.items():
        held_back = {loosely_folded(member) for member, _ in draw.trials}
        snippets = []
        for token in examples[concept]:
            snippets.append(_snippet(sentences[sentence_id[token]], position[token], length[token], held_back))
        tasks.append(Task(concept, [word[:_LONGEST_WORD] for word in draw.shown], snippets, draw.trials))
    return tasks


def _words_of_sentences(tokens: pa.Table) -> pa.Table:
    """Make a row for each word of some sentences, with its sentence's concept. Their keywords are among these."""
    words = Words.every(pc.split_pattern(tokens["word"], " ").combine_chunks())
    of_sentence = tokens.select(["sentence_id", "concept"]).take(words.sentence)
    own = {"token_id": np.arange(len(of_sentence)), "position": words.position, "word": words.texts}
    return pa.table(own | {name: of_sentence[name] for name in of_sentence.column_names})


def _draw(words: list[str], neighbours: list[list[str]], random: np.random.Generator) -> _Draw:
    """Hold back up to a third of a concept's words, never its commonest, and pair each with a neighbour's word."""
    members = {loosely_folded(word) for word in words}
    shuffled = []
    for neighbour in neighbours:
        outsiders = [word for word in neighbour[:SHOWN_WORDS] if loosely_folded(word) not in members]
        shuffled.append(random.permutation(outsiders).tolist())
    # The neighbours take turns to give a word.
    others = [word for word in chain(*zip_longest(*shuffled)) if word]
    trials = min(TRIALS, len(words) // 3, len(others))
    held_back = random.permutation(words[1 : SHOWN_WORDS + TRIALS])[:trials].tolist()
    shown = [word for word in words if word not in held_back][:SHOWN_WORDS]
    return _Draw(shown, list(zip(held_back, others, strict=False)))


def _one_of_each(words: list[str]) -> list[str]:
    """Keep only the first spelling of each word, or else `the` would give away a `The` that is held back."""
    first: dict[str, str] = {}
    for word in words:
        first.setdefault(loosely_folded(word), word)
    return list(first.values())


def _snippet(words: list[str], position: int, length: int, held_back: set[str]) -> str:
    """Show a word in brackets among its neighbours. A word that the label will be tested on is hidden."""
    words = [*words[:position], " ".join(words[position : position + length]), *words[position + length :]]
    shown = []
    for index in range(max(0, position - _CONTEXT), min(len(words), position + 1 + _CONTEXT)):
        word = "..." if loosely_folded(words[index]) in held_back else words[index][:_LONGEST_WORD]
        shown.append(f"[{word}]" if index == position else word)
    return "- " + " ".join(shown)
