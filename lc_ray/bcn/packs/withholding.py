"""Taking out of a pack all of its run's text but the words that are whole entries of the model's vocabulary.

Hashing the other words would not hide them: an address or a record number can be guessed, and the guess then checked.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from lc_ray.bcn.packs.record import PackedConcept, PackRecord, Withheld
from lc_ray.corpus.letter_case import loosely_folded
from lc_ray.corpus.select import closed_class_spellings
from lc_ray.labels.consolidated import AUTOMATIC, MODEL


def withhold(record: PackRecord, among: Callable[[Sequence[str]], list[str]]) -> PackRecord:
    """Return the record with only the words that `among` selects, and with counts of what that leaves out."""
    of_concepts = {word for concept in record.concepts for word in concept.words}
    phrases = record.phrases or []
    entries = set(among([*of_concepts, *record.left_out_words, *phrases]))
    concepts = [_with_only(entries, concept) for concept in record.concepts]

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


def _with_only(entries: set[str], concept: PackedConcept) -> PackedConcept:
    """Keep those of a concept's words that are entries, and drop a language model's label that quotes another.

    People choose their labels for others to read, but nobody may have seen what a model wrote.
    """
    counts = dict(zip(concept.words, concept.counts, strict=True))
    kept = [word for word in concept.words if word in entries]
    changes: dict[str, Any] = {"words": kept, "counts": [counts[word] for word in kept]}
    if concept.label_source == MODEL:
        labels = quoting_none(concept.labels, [word for word in concept.words if word not in entries])
        changes["labels"] = labels
        if not labels:
            changes |= {"label_source": AUTOMATIC, "made_by": ""}
    return concept.model_copy(update=changes)


def quoting_none(labels: Sequence[str], words: Sequence[str]) -> list[str]:
    """Select the labels that quote none of the words, in any letter case and with any punctuation."""
    spelled = [_letters(word) for word in words]
    return [label for label in labels if not any(word in _letters(label) for word in spelled)]


def _letters(text: str) -> str:
    """Spell a text as its runs of letters and digits in lower case, with a space on both sides of each."""
    runs = re.findall(r"[^\W_]+", loosely_folded(text))
    return f" {' '.join(runs)} "


def _count_labels(concepts: Sequence[PackedConcept]) -> int:
    return sum(len(concept.labels) for concept in concepts)
