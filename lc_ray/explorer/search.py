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
_LABEL = "label:"  # the rest of such a search is one label, which may hold spaces


class Selection(NamedTuple):
    """The concepts that were selected, in order, and the numbers of the words that the search found."""

    concepts: list[int]
    words: np.ndarray


def select(index: Index, groups: Groups, labels: Labels, query: str, only: str, sort: str) -> Selection:
    """Select the concepts that pass the filter `only` and match the query.

    Every term of the query must be the concept's number, or part of a word, tag, union or label. Concepts in which
    more terms match whole come first.
    """
    keep = _passing(groups, labels, only)
    if query.strip().lower().startswith(_LABEL):
        keep &= _among(groups, _under_label(labels, query.strip()[len(_LABEL) :]))
        query = ""
    terms = search_terms(query)
    texts = _texts(groups, labels) if terms else []
    whole_matches = np.zeros(groups.k)
    found_words = [np.empty(0, np.int64)]
    for term in terms:
        words = index.words_like(term)
        is_whole = _holding(index, groups, words.whole) | _among(groups, _numbered(groups, term))
        if term == "unexplained":
            is_whole |= _passing(groups, labels, "unexplained")
        is_whole |= [f"\n{term}\n" in text for text in texts]
        keep &= is_whole | _holding(index, groups, words.holding) | [term in text for text in texts]
        whole_matches += is_whole
        found_words.append(words.holding)

    keys = [*_sort_keys(groups, sort), whole_matches]
    order = np.lexsort([-key.astype(float) for key in keys])
    return Selection(order[keep[order]].tolist(), np.concatenate(found_words))


def search_terms(query: str) -> list[str]:
    """Split a query into terms in lower case. A name's commas are dropped, and "concept 7" means "#7"."""
    query = re.sub(r"\bconcept\s+#?(\d+)\b", r"#\1", loosely_lowered(query))
    terms = list(dict.fromkeys(term.removesuffix(",") or term for term in query.split()))
    if len(terms) > _MOST_TERMS:
        raise InputError(f"A search takes up to {_MOST_TERMS} terms. The Sentence view reads a whole sentence.")
    return terms


def _numbered(groups: Groups, term: str) -> list[int]:
    """List the concept that a term such as #7 names, if there is one."""
    number = re.fullmatch(r"#?([0-9]{1,9})", term)
    if number and int(number[1]) < groups.k:
        return [int(number[1])]
    return []


def _under_label(labels: Labels, typed: str) -> list[int]:
    """List the concepts with a label at or below a level. Failing any, the level is taken to be half typed."""
    levels = [level.strip() for level in typed.split(":")]
    prefix = ":".join(levels).rstrip(":")
    found = [n for n in labels if any(is_under(label["label"], prefix) for label in labels[n])]
    return found or [n for n in labels if any(label["label"].lower().startswith(prefix.lower()) for label in labels[n])]


def _among(groups: Groups, concepts: Iterable[int]) -> np.ndarray:
    """Tell for each concept whether it is one of these."""
    return np.bincount(np.fromiter(concepts, np.int64), minlength=groups.k) > 0


def _holding(index: Index, groups: Groups, words: np.ndarray) -> np.ndarray:
    """Tell for each concept whether it has one of these words."""
    if not len(words):
        return np.zeros(groups.k, bool)
    return np.bincount(groups.assignment().compress(index.occurrences_of(words)), minlength=groups.k) > 0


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
