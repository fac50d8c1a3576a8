"""How far annotators agree. Models' answers never count."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from nltk.metrics.agreement import AnnotationTask
from statsmodels.stats.inter_rater import fleiss_kappa

from lc_ray.labels.answers import ANSWERS, CONSOLIDATED, QUESTIONS, Answer, Item


def agreement(answers: Sequence[Answer]) -> dict[str, Any]:
    """For each question: the figures among all annotators, and each one's against the consolidation."""
    found = {}
    for question in QUESTIONS:
        own = [answer for answer in answers if answer.question == question and not answer.model]
        agreed = {answer.item: answer for answer in own if answer.annotator == CONSOLIDATED}
        by_item: dict[Item, list[Answer]] = defaultdict(list)
        by_person: dict[str, list[Answer]] = defaultdict(list)
        for answer in filter(lambda answer: answer.is_independent, own):
            by_item[answer.item].append(answer)
            by_person[answer.annotator.casefold()].append(answer)
        found[question] = figures(_counts(by_item.values())) | {
            "annotators": len(by_person),
            "against_consolidated": _against(by_person, agreed),
        }
    return found


def figures(counts: np.ndarray) -> dict[str, Any]:
    """From (items, answers) counts. A figure is None where it is undefined, as when everyone always says yes.

    Alpha and observed agreement use every item with two answers or more. Kappa needs the same number of answers
    for each item, so it uses those with the commonest such number.
    """
    counts = counts[counts.sum(1) >= 2]
    given = counts.sum(1)
    usual = max(set(given.tolist()), key=lambda n: ((given == n).sum(), n), default=0)
    equal = counts[given == usual]
    return {
        "fleiss_kappa": float(fleiss_kappa(equal)) if _varies(equal) else None,
        "krippendorff_alpha": _alpha(counts) if _varies(counts) else None,
        "observed": float(((counts * (counts - 1)).sum(1) / (given * (given - 1))).mean()) if len(counts) else None,
        "items": len(counts),
        "kappa_items": len(equal),
    }


def _alpha(counts: np.ndarray) -> float:
    """Alpha doesn't ask who gave which answer, so they are dealt out in order."""
    answers = (np.repeat(np.arange(len(row)), row).tolist() for row in counts)
    return float(
        AnnotationTask(
            [(who, item, value) for item, own in enumerate(answers) for who, value in enumerate(own)]
        ).alpha()
    )


def _against(by_person: Mapping[str, list[Answer]], agreed: Mapping[Item, Answer]) -> dict[str, Any]:
    return {
        own[-1].annotator: figures(_counts(pairs))
        for _, own in sorted(by_person.items())
        if (pairs := [(answer, agreed[answer.item]) for answer in own if answer.item in agreed])
    }


def _counts(items: Iterable[Sequence[Answer]]) -> np.ndarray:
    rows = [[sum(answer.answer == value for answer in own) for value in ANSWERS] for own in items]
    return np.array(rows, np.int64).reshape(-1, len(ANSWERS))


def _varies(counts: np.ndarray) -> bool:
    return bool(np.count_nonzero(counts.sum(0)) > 1)
