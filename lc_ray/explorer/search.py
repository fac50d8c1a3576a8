"""Which concepts a search, a filter and an order select. The static report does the same in `search.js`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lc_ray.corpus.letter_case import loosely_lowered
from lc_ray.errors import InputError
from lc_ray.explorer.groups import Groups, TrialConcepts
from lc_ray.explorer.index import Index
from lc_ray.labels.answers import is_under

Labels = Mapping[int, list[dict[str, Any]]]
_MOST_TERMS = 16
_MOST_COMPLETIONS = 8
_LABEL = "label:"  # the rest of such a search is one label, which may hold spaces


class Selection(NamedTuple):
    """What a search found.

    Attributes:
        concepts: The concepts that were selected, in order.
        words: The numbers of the words that it found, in sets from the closest match down.
        held: If one word was sought and the run has it, how many of its occurrences each concept has.
    """

    concepts: list[int]
    words: list[np.ndarray]
    held: np.ndarray | None


def select(index: Index, groups: Groups, labels: Labels, query: str, only: str, sort: str) -> Selection:
    """Select the concepts that pass the filter `only` and match the query.

    Every term of the query must be the concept's number, or part of a word, tag, union or label. Concepts in which
    more terms match whole come first. Unless the reader has chosen an order, those that hold most of the words lead:
    of the words as they were typed, then of those in any letter case, and then of the words that contain them.
    """
    keep = _passing(groups, labels, only)
    label = sought_label(query)
    if label is not None:
        keep &= _among(groups, _under_label(labels, label))
        query = ""
    terms = search_terms(query)
    texts = _texts(groups, labels) if terms else []
    whole_matches = np.zeros(groups.k)
    # Each concept's shares of the words as typed, in any case, and within other words, summed over the terms.
    shares = np.zeros((3, groups.k))
    found: list[tuple[np.ndarray, ...]] = []
    held = None
    for typed in terms:
        term = loosely_lowered(typed)
        like = index.words_like(term)
        found.append((index.spelled_as(typed), like.whole, like.holding))
        counts = np.array([_count_in_each(index, groups, words) for words in found[-1]])
        as_typed, in_any_case, within_others = counts
        is_whole = (in_any_case > 0) | _among(groups, _numbered(groups, term))
        if term == "unexplained":
            is_whole |= _passing(groups, labels, "unexplained")
        is_whole |= [f"\n{term}\n" in text for text in texts]
        keep &= is_whole | (within_others > 0) | [term in text for text in texts]
        whole_matches += is_whole
        shares += counts / np.maximum(counts.sum(1, keepdims=True), 1)
        if len(terms) == 1 and as_typed.any():
            held = as_typed

    # Rounding keeps the order in which shares were added from breaking a tie.
    by_words = list(shares[::-1].round(9)) if sort in ("", "suggested") else []
    keys = [*_sort_keys(groups, sort), *by_words, whole_matches]
    order = np.lexsort([-key.astype(float) for key in keys])
    closest_first = [np.concatenate(of_terms) for of_terms in zip(*found, strict=True)]
    return Selection(order[keep[order]].tolist(), closest_first, held)


def search_terms(query: str) -> list[str]:
    """Split a query into its terms. A name's commas are dropped, and "concept 7" means "#7"."""
    query = re.sub(r"\bconcept\s+#?(\d+)\b", r"#\1", query, flags=re.IGNORECASE)
    terms = list(dict.fromkeys(term.removesuffix(",") or term for term in query.split()))
    if len(terms) > _MOST_TERMS:
        raise InputError(f"A search takes up to {_MOST_TERMS} terms. The Sentence view reads a whole sentence.")
    return terms


def sought_label(query: str) -> str | None:
    """Return the label that a query such as label:SEM:time asks for, or None if it is another kind of query."""
    if not query.strip().lower().startswith(_LABEL):
        return None
    levels = query.strip()[len(_LABEL) :].split(":")
    return ":".join(level.strip() for level in levels).rstrip(":")


def labels_beginning(labels: Labels, query: str) -> list[str]:
    """List a few of the labels that a query may be the half-typed beginning of."""
    typed = sought_label(query)
    if typed is None:
        return []
    in_use = {label["label"] for own in labels.values() for label in own}
    return sorted(label for label in in_use if label.casefold().startswith(typed.casefold()))[:_MOST_COMPLETIONS]


def _numbered(groups: Groups, term: str) -> list[int]:
    """List the concept that a term such as #7 names, if there is one."""
    number = re.fullmatch(r"#?([0-9]{1,9})", term)
    if number and int(number[1]) < groups.k:
        return [int(number[1])]
    return []


def _under_label(labels: Labels, sought: str) -> list[int]:
    """List the concepts that have a label or one below it. Nothing at all stands for any label."""
    return [n for n in labels if any(not sought or is_under(label["label"], sought) for label in labels[n])]


def _among(groups: Groups, concepts: Iterable[int]) -> np.ndarray:
    """Tell for each concept whether it is one of these."""
    return np.bincount(np.fromiter(concepts, np.int64), minlength=groups.k) > 0


def _count_in_each(index: Index, groups: Groups, words: np.ndarray) -> np.ndarray:
    """Count the occurrences of these words in each concept."""
    if not len(words):
        return np.zeros(groups.k, np.int64)
    return np.bincount(groups.assignment().compress(index.occurrences_of(words)), minlength=groups.k)


def _passing(groups: Groups, labels: Labels, only: str) -> np.ndarray:
    """Tell for each concept whether it passes a filter. A filter that isn't known passes all."""
    if only.startswith("tagset:"):
        tagset = only.removeprefix("tagset:")
        return np.array([any(tag[0] == tagset for tag in one.tags) for one in groups.explanations()])
    if only == "aligned":
        return np.array([bool(one.tags) for one in groups.explanations()])
    if only == "union":
        return np.array([bool(one.unions) for one in groups.explanations()])
    if only == "unexplained":
        return np.array([not (one.tags or one.unions) for one in groups.explanations()])
    if only in ("labelled", "unlabelled"):
        labelled = _among(groups, (n for n in labels if any(not label["model"] for label in labels[n])))
        return labelled if only == "labelled" else ~labelled
    return np.ones(groups.k, bool)


def _sort_keys(groups: Groups, sort: str) -> list[np.ndarray]:
    """Return the keys of an order. The last key counts most, and a higher value comes first."""
    sizes = groups.sizes
    types = groups.types
    if sort == "types":
        return [sizes, types]
    if sort == "size":
        return [types, sizes]
    if sort == "stability":
        scores = np.array(groups.stability or [0] * groups.k, float)
        return [types, np.nan_to_num(scores, nan=-1)]
    # A concept reads best if it has several words, each of which comes up often.
    appeal = np.where(types >= 5, sizes / np.maximum(types, 15), 0)
    if sort == "unexplained":
        return [sizes, appeal, _passing(groups, {}, "unexplained")]
    if isinstance(groups, TrialConcepts):
        # Putting aligned concepts first would mean explaining them all before the first could be shown.
        return [sizes, types, appeal]
    return [sizes, types, np.where(_passing(groups, {}, "aligned"), appeal, 0)]


def _texts(groups: Groups, labels: Labels) -> list[str]:
    """Write each concept's tags, unions and labels one to a line, so that matching a whole line is an exact match."""
    texts = []
    for concept, explanation in enumerate(groups.explanations()):
        lines = [label["label"] for label in labels.get(concept, [])]
        for tagset, tag, _ in explanation.tags:
            lines += [tag, f"{tagset}:{tag}"]
        for tagset, tags, _ in explanation.unions:
            lines += [*tags, f"{tagset}:{' + '.join(tags)}"]
        texts.append(loosely_lowered("\n".join(["", *lines, ""])))
    return texts
