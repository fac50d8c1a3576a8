"""Sets of concepts that are taken out together: those that --concepts names, or those of a label."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lc_ray.errors import InputError
from lc_ray.explanation.settings import AblateSettings
from lc_ray.explanation.subject import Subject
from lc_ray.labels.answers import clean_label, is_under


@dataclass(frozen=True)
class ConceptSet:
    """Some concepts of one layer, their name in a table, and the label that chose them, if one did."""

    concepts: list[int]
    name: str
    label: str | None = None


def find_sets(subject: Subject, layer: int, settings: AblateSettings) -> list[ConceptSet] | None:
    """List the sets that the settings ask for. None means that each concept is taken out alone."""
    if settings.together and not settings.concepts and not settings.label:
        raise InputError("--together needs --concepts: those to take out at once, such as 3,7.")
    if settings.label and settings.concepts and not settings.together:
        raise InputError("With --label, --concepts is one more set. Add --together, or leave out one of the two.")
    sets = [_of_label(subject, layer, label) for label in dict.fromkeys(map(clean_label, settings.label))]
    if settings.together and settings.concepts:
        sets.append(ConceptSet(settings.concepts, "concepts " + ", ".join(map(str, settings.concepts))))
    return sets or None


def _of_label(subject: Subject, layer: int, label: str) -> ConceptSet:
    of_concepts = subject.run.labels(layer)["labels"].to_pylist()
    concepts = [number for number, labels in enumerate(of_concepts) if any(is_under(own, label) for own in labels)]
    if not concepts:
        known = sorted({own for labels in of_concepts for own in labels})
        remedy = f"Its labels are {', '.join(known):.300}." if known else "It has no labels yet."
        raise InputError(f"No concept of layer {layer} has the label {label!r:.80}, or one below it. {remedy}")
    return ConceptSet(concepts, label, label)


def as_trials_of_sets(trials: pa.Table, sets: list[ConceptSet]) -> pa.Table:
    """Turn the trials of a run of sentences, which have one concept each, into those of the sets that hold it."""
    tables = []
    for number, found in enumerate(sets):
        own = trials.filter(np.isin(trials["concept"].to_numpy(), found.concepts))
        tables.append(own.drop_columns("concept").append_column("concept", [np.full(len(own), number, np.int32)]))
    return pa.concat_tables(tables)
