"""What each concept of a clustering is called in a data set."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lc_ray.labels.answers import CONSOLIDATED, Answer

AUTOMATIC = "automatic"
MODEL = "model"


@dataclass(frozen=True)
class Naming:
    """One concept's labels in a data set, and where they came from."""

    labels: tuple[str, ...]
    source: str  # consolidated, model or automatic
    made_by: str
    meaningful: str | None  # the consolidated answer to q1
    awaits_consolidation: bool


def name_concepts(
    answers: Iterable[Answer], layer: int, clustering: str, automatic: Sequence[str], suggestions: bool
) -> list[Naming]:
    """Choose the labels of each concept of a clustering.

    Consolidated labels come first, and a label for q2 goes to both siblings. Failing that, a language model's label
    is used if `suggestions` is on. The last resort is AUTO:number:name, with the name that `automatic` gives.
    """
    by_concept: dict[int, list[Answer]] = defaultdict(list)
    for answer in sorted(answers, key=lambda answer: answer.question):
        if (answer.layer, answer.clustering) == (layer, clustering):
            for concept in answer.concepts:
                by_concept[concept].append(answer)
    return [_naming(by_concept[number], number, name, suggestions) for number, name in enumerate(automatic)]


def automatic_naming(number: int, name: str, meaningful: str | None, awaits_consolidation: bool = False) -> Naming:
    """Name a concept that has no label. `name` is the words that set it apart."""
    label = f"AUTO:{number}:{name}"
    return Naming((label,), AUTOMATIC, "named after three of its words", meaningful, awaits_consolidation)


def is_automatic(label: str) -> bool:
    """Tell whether a label is one that `automatic_naming` makes."""
    return re.match(r"AUTO:\d+:", label) is not None


def _naming(answers: list[Answer], number: int, name: str, suggestions: bool) -> Naming:
    """Choose one concept's labels from all the answers about it."""
    agreed = [answer for answer in answers if answer.annotator == CONSOLIDATED and not answer.model]
    independent = [answer for answer in answers if answer.is_independent]
    proposed = [answer for answer in answers if answer.model and answer.labels]
    meaningful = next((answer.answer for answer in agreed if answer.question == "q1"), None)
    open_questions = {answer.question for answer in independent} - {answer.question for answer in agreed}
    awaits_consolidation = bool(open_questions)

    agreed_labels = tuple(dict.fromkeys(label for answer in agreed for label in answer.labels))
    if agreed_labels:
        people = sorted({answer.annotator for answer in independent})
        made_by = f"consolidated from {', '.join(people)}" if people else CONSOLIDATED
        return Naming(agreed_labels, CONSOLIDATED, made_by, meaningful, awaits_consolidation)
    if suggestions and proposed and meaningful != "no":
        newest = max(proposed, key=lambda answer: answer.time)
        return Naming(newest.labels, MODEL, f"model-labelled by {newest.model}", meaningful, awaits_consolidation)
    return automatic_naming(number, name, meaningful, awaits_consolidation)
