"""What each concept of a clustering is called in a data set."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lc_ray.labels.answers import CONSOLIDATED, Answer

AUTOMATIC = "automatic"
MODEL = "model"


@dataclass(frozen=True)
class Naming:
    labels: tuple[str, ...]
    source: str  # consolidated, model or automatic
    made_by: str
    meaningful: str | None  # the consolidated answer to q1
    awaits_consolidation: bool


def name_concepts(
    answers: Iterable[Answer], layer: int, clustering: str, automatic: Sequence[str], suggestions: bool
) -> list[Naming]:
    """Consolidated labels, a q2 label going to both siblings; else a model's, if asked for; else AUTO:number:words."""
    about: dict[int, list[Answer]] = defaultdict(list)
    for answer in sorted(answers, key=lambda answer: answer.question):
        if (answer.layer, answer.clustering) == (layer, clustering):
            for concept in answer.concepts:
                about[concept].append(answer)
    return [_naming(about[n], f"AUTO:{n}:{name}", suggestions) for n, name in enumerate(automatic)]


def _naming(answers: list[Answer], automatic: str, suggestions: bool) -> Naming:
    agreed = [answer for answer in answers if answer.annotator == CONSOLIDATED and not answer.model]
    people = sorted({answer.annotator for answer in answers if answer.is_independent})
    meaningful = next((answer.answer for answer in agreed if answer.question == "q1"), None)
    open_questions = {a.question for a in answers if a.is_independent} - {a.question for a in agreed}
    if labels := tuple(dict.fromkeys(label for answer in agreed for label in answer.labels)):
        made = labels, CONSOLIDATED, f"consolidated from {', '.join(people)}" if people else CONSOLIDATED
    elif suggestions and meaningful != "no" and (proposed := [a for a in answers if a.model and a.labels]):
        newest = max(proposed, key=lambda answer: answer.time)
        made = newest.labels, MODEL, f"model-labelled by {newest.model}"
    else:
        made = (automatic,), AUTOMATIC, "named after its most frequent words"
    return Naming(*made, meaningful, bool(open_questions))
