"""How far annotators agree. Models' answers never count."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from nltk.metrics.agreement import AnnotationTask
from statsmodels.stats.inter_rater import fleiss_kappa

from lc_ray.labels.answers import ANSWERS, CONSOLIDATED, QUESTIONS, Answer, Item


def agreement(answers: Sequence[Answer]) -> dict[str, Any]:
    """Measure, for each question, how far all annotators agree, and how far each agrees with the consolidation."""
    by_question = {}
    for question in QUESTIONS:
        from_people = [answer for answer in answers if answer.question == question and not answer.model]
        consolidated = {answer.item: answer for answer in from_people if answer.annotator == CONSOLIDATED}
        by_item: dict[Item, list[Answer]] = defaultdict(list)
        by_person: dict[str, list[Answer]] = defaultdict(list)
        for answer in from_people:
            if answer.is_independent:
                by_item[answer.item].append(answer)
                by_person[answer.annotator.casefold()].append(answer)
        by_question[question] = figures(_counts(by_item.values())) | {
            "annotators": len(by_person),
            "against_consolidated": _against_consolidated(by_person, consolidated),
        }
    return by_question


def figures(counts: np.ndarray) -> dict[str, Any]:
    """Compute Fleiss' kappa, Krippendorff's alpha and the observed agreement.

    `counts[i, j]` is how many annotators gave answer j about item i. A figure is None where it is undefined, as when
    everyone always says yes.

    Alpha and observed agreement use every item with two answers or more. Kappa needs the same number of answers
    for each item, so it uses the items that have the commonest such number.
    """
    counts = counts[counts.sum(1) >= 2]
    answers_given = counts.sum(1)
    commonest = max(set(answers_given.tolist()), key=lambda n: ((answers_given == n).sum(), n), default=0)
    kappa_counts = counts[answers_given == commonest]
    agreeing_pairs = (counts * (counts - 1)).sum(1)
    all_pairs = answers_given * (answers_given - 1)
    return {
        "fleiss_kappa": float(fleiss_kappa(kappa_counts)) if _varies(kappa_counts) else None,
        "krippendorff_alpha": _alpha(counts) if _varies(counts) else None,
        "observed": float((agreeing_pairs / all_pairs).mean()) if len(counts) else None,
        "items": len(counts),
        "kappa_items": len(kappa_counts),
    }


def _alpha(counts: np.ndarray) -> float:
    """Compute Krippendorff's alpha. It doesn't matter who gave which answer, so the annotators are just numbered."""
    judgements = []
    for item, row in enumerate(counts):
        values = np.repeat(np.arange(len(row)), row).tolist()
        judgements += [(annotator, item, value) for annotator, value in enumerate(values)]
    return float(AnnotationTask(judgements).alpha())


def _against_consolidated(by_person: Mapping[str, list[Answer]], consolidated: Mapping[Item, Answer]) -> dict[str, Any]:
    """Give each annotator's agreement with the consolidated answers, under the name as they last spelled it."""
    by_name = {}
    for _, answers in sorted(by_person.items()):
        pairs = [(answer, consolidated[answer.item]) for answer in answers if answer.item in consolidated]
        if pairs:
            by_name[answers[-1].annotator] = figures(_counts(pairs))
    return by_name


def _counts(items: Iterable[Sequence[Answer]]) -> np.ndarray:
    """Count each item's yes, no and unsure, as a row an item."""
    rows = [[sum(answer.answer == value for answer in answers) for value in ANSWERS] for answers in items]
    return np.array(rows, np.int64).reshape(-1, len(ANSWERS))


def _varies(counts: np.ndarray) -> bool:
    """Tell whether more than one kind of answer was ever given."""
    return bool(np.count_nonzero(counts.sum(0)) > 1)
