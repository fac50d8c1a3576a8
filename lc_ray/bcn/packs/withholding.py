"""Taking out of a pack all of its run's text but the words that are whole entries of the model's vocabulary.

Hashing the other words would not hide them: an address or a record number can be guessed, and the guess then checked.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any

from lc_ray.bcn.packs.record import PackedConcept, PackRecord, Withheld
from lc_ray.corpus.letter_case import loosely_folded
from lc_ray.corpus.select import closed_class_spellings
from lc_ray.labels.consolidated import AUTOMATIC, MODEL
from lc_ray.labels.hierarchy import KINDS


def withhold(record: PackRecord, among: Callable[[Sequence[str]], list[str]], others: Sequence[str]) -> PackRecord:
    """Return the record with only the words that `among` selects, and with counts of what that leaves out.

    `others` are any further words of the run's sentences.
    """
    of_concepts = {word for concept in record.concepts for word in concept.words}
    phrases = record.phrases or []
    entries = set(among([*of_concepts, *record.left_out_words, *phrases, *others]))
    # A model was shown whole sentences, so its label for one concept may quote any word of the run.
    secrets = Secrets({*of_concepts, *record.left_out_words, *phrases, *others} - entries)
    concepts = [_with_only(entries, secrets, concept) for concept in record.concepts]

    # The function words come with lc-ray, so the pack can stand for them all without listing any.
    left_out = set(record.left_out_words)
    leaves_out_closed_class = closed_class_spellings() <= left_out
    if leaves_out_closed_class:
        left_out -= closed_class_spellings()

    withheld = Withheld(
        words=len(of_concepts - entries),
        left_out_words=len(left_out - entries),
        phrases=len(set(phrases) - entries),
        labels=_count_labels(record.concepts) - _count_labels(concepts),
    )
    changes = {
        "concepts": concepts,
        "left_out_words": sorted(left_out & entries),
        "leaves_out_closed_class": leaves_out_closed_class,
        "phrases": None if record.phrases is None else [phrase for phrase in phrases if phrase in entries],
        "withheld": withheld,
    }
    return record.model_copy(update=changes)


def _with_only(entries: set[str], secrets: "Secrets", concept: PackedConcept) -> PackedConcept:
    """Keep those of a concept's words that are entries, and drop a language model's label that quotes a secret.

    People choose their labels for others to read, but nobody may have seen what a model wrote.
    """
    counts = dict(zip(concept.words, concept.counts, strict=True))
    kept = [word for word in concept.words if word in entries]
    changes: dict[str, Any] = {"words": kept, "counts": [counts[word] for word in kept]}
    changes["name_words"] = [word for word in concept.name_words if word in entries]
    if concept.label_source == MODEL:
        labels = secrets.not_quoted_in(concept.labels)
        changes["labels"] = labels
        if not labels:
            changes |= {"label_source": AUTOMATIC, "made_by": ""}
    return concept.model_copy(update=changes)


class Secrets:
    """Words that no label may quote, in any letter case and with any punctuation."""

    def __init__(self, words: Iterable[str]) -> None:
        # Nearly every label starts with one of the kinds, which quotes nothing.
        self._spelled = set(map(_letters, words)) - {(kind,) for kind in KINDS}

    def not_quoted_in(self, labels: Sequence[str]) -> list[str]:
        """Select the labels that quote none of the words."""
        return [label for label in labels if not self._has_any(_letters(label))]

    def _has_any(self, runs: tuple[str, ...]) -> bool:
        return any(runs[start:stop] in self._spelled for start, stop in combinations(range(len(runs) + 1), 2))


def _letters(text: str) -> tuple[str, ...]:
    """Spell a text as its runs of letters and digits, in lower case."""
    return tuple(re.findall(r"[^\W_]+", loosely_folded(text)))


def _count_labels(concepts: Sequence[PackedConcept]) -> int:
    return sum(len(concept.labels) for concept in concepts)
