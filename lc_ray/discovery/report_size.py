"""How much of a run its report holds. The file must stay small enough to open at once and to send."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lc_ray.run.keywords import MOST_KEYWORDS

LARGEST = 12_000_000  # bytes
# Which words have a sentence of their own: each word of each concept; each word in the concept that has most of it,
# which is where a search for it leads; or that in the last layer alone, with which the report opens.
EVERYWHERE = "everywhere"
WHERE_COMMONEST = "where commonest"
IN_LAST_LAYER = "in the last layer"
# The steps by which detail is given up, as (words, sentences, words quoted) for each concept. None stands for every
# word. The search needs the words, so sentences go first. After the last step, whole concepts go.
_STEPS = (
    (None, 5, EVERYWHERE),
    (None, 5, WHERE_COMMONEST),
    (None, 5, IN_LAST_LAYER),
    (None, 5, None),
    (None, 3, None),
    (None, 2, None),
    (200, 2, None),
    (80, 2, None),
    (40, 2, None),
    (20, 2, None),
)
_CONCEPTS_KEPT_IN_A_STEP = 0.85
# A concept takes at least this many bytes without its words and sentences, and each word at least this many.
_CONCEPT_BYTES = 220
_WORD_BYTES = 8
# A word's own sentence takes at least this many to point at.
_POINTER_BYTES = 10


@dataclass(frozen=True)
class Detail:
    """The most that a report holds: concepts for each layer, and words and sentences for each concept."""

    concepts: int
    words: int | None
    sentences: int
    quoted: str | None

    @property
    def keywords(self) -> int | None:
        """How many words a concept of sentences lists. None stands for all that its sentences have."""
        return None if self.quoted == EVERYWHERE else min(self.words or MOST_KEYWORDS, MOST_KEYWORDS)


def details(types: list[np.ndarray], vocabulary: int, in_sentences: int, largest: int) -> list[Detail]:
    """List the details to try, from the most down. `types` has each layer's concepts' numbers of word types.

    `vocabulary` is the number of word types in all, and `in_sentences` that of the words in a run of whole sentences.
    Details that can't fit in `largest` bytes are left out, so that nothing is gathered for them.
    """
    ladder = [Detail(max(map(len, types)), *step) for step in _STEPS]
    # About half of the words in a concept's sentences are different ones.
    if len(types) * in_sentences * (_WORD_BYTES + _POINTER_BYTES) / 2 > largest:
        del ladder[0]
    while ladder[-1].concepts:
        ladder.append(replace(ladder[-1], concepts=int(ladder[-1].concepts * _CONCEPTS_KEPT_IN_A_STEP)))
    return [detail for detail in ladder if _least_bytes(types, vocabulary, detail) <= largest]


def _least_bytes(types: list[np.ndarray], vocabulary: int, detail: Detail) -> int:
    total = 0
    for of_layer in types:
        fewest = np.sort(of_layer)[: detail.concepts]
        total += len(fewest) * _CONCEPT_BYTES + int(np.minimum(fewest, detail.words or fewest).sum()) * _WORD_BYTES
    quoted = {
        EVERYWHERE: sum(int(of_layer.sum()) for of_layer in types),
        WHERE_COMMONEST: len(types) * vocabulary,
        IN_LAST_LAYER: vocabulary,
        None: 0,
    }
    return total + quoted[detail.quoted] * _POINTER_BYTES


def left_out(layers: list[dict[str, Any]], detail: Detail, largest: int) -> list[str]:
    """Say which concepts and words a report lacks, given its layers. The list is empty if it has them all."""
    concepts = [concept for layer in layers for concept in layer["concepts"]]
    total = sum(layer["k"] for layer in layers)
    of_words = [concept for concept in concepts if not concept.get("ofSentences")]
    shortened = sum(len(concept["words"]) < concept["types"] for concept in of_words)
    lacks = []
    if len(concepts) < total:
        lacks.append(
            f"It has each layer’s {detail.concepts:,} largest concepts, and leaves out {total - len(concepts):,} "
            f"of the run’s {total:,}. The table counts them all."
        )
    if shortened:
        subject = "One concept has only its" if shortened == 1 else f"{shortened:,} concepts have only their"
        lacks.append(f"{subject} {detail.words} most frequent words here, and the search knows no others.")
    if len(of_words) < len(concepts) and detail.keywords:
        lacks.append(f"A concept has only its {detail.keywords} keywords here, and the search knows no other words.")
    return [f"This file is kept under {largest / 1e6:g} MB.", *lacks] if lacks else []
