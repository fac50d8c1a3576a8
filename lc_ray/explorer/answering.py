"""Storing the answers that the pages send, and offering to take them back."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field

from lc_ray.explorer.views import Json, OutdatedError, Views
from lc_ray.labels.answers import (
    CONSOLIDATED,
    LONGEST_NAME,
    Answer,
    clean_annotator,
    clean_labels,
    refuse_answers_as_labels,
)
from lc_ray.labels.changes import ANSWER, CONSOLIDATION, Change
from lc_ray.labels.history import History
from lc_ray.labels.names import Names
from lc_ray.run.clusterings import find_clustering


class Sent(BaseModel):
    """What comes with every change from a page."""

    # The page makes this id. A request that is repeated after its reply was lost has the same, and is stored once.
    change: str | None = Field(None, pattern=r"^[0-9a-f]{8,64}$")
    by: str = Field("", max_length=LONGEST_NAME)  # the name that the browser keeps

    def as_change(self, kind: str = "", text: str = "") -> Change:
        """Describe the change for the store."""
        change = Change(kind, self.by.strip().casefold(), text)
        return replace(change, id=self.change) if self.change else change


class GivenAnswer(Sent):
    """An answer from the page. It names its clustering, which a rerun may have replaced since the page was opened."""

    layer: int
    clustering: str
    concept: int
    annotator: str
    question: Literal["q1", "q2"]
    answer: Literal["yes", "no", "unsure"] | None
    labels: list[str] = []
    as_of: int | None = None  # When the page got its labels. What has been renamed since is saved under its new name.
    # For a consolidated answer: the times of the answers that the page was showing, and whether it showed the
    # annotators' at all. A concept's own page doesn't, so a label given there settles no dispute.
    seen: list[int] | None = None
    settles: bool = True


def store_answer(views: Views, given: GivenAnswer) -> Json:
    """Store an answer, and return only once it is on disk."""
    layer = views.layers.get(given.layer)
    if layer and layer.clustering.id == given.clustering:
        clustering = layer.clustering
    else:
        clustering = find_clustering(views.stored, given.layer, given.clustering)
    labels = clean_labels(given.labels, given.answer)
    refuse_answers_as_labels(labels)
    sibling = clustering.partner(given.concept, given.question)
    name = clean_annotator(given.annotator)
    answer = Answer(given.layer, clustering.id, given.concept, name, given.question, given.answer, labels, sibling)
    with views.store.lock:
        history = views.store.history(recent_only=True)
        as_of = history.latest_time if given.as_of is None else given.as_of
        answer = history.respelled(answer, as_of)
        change = given.as_change(CONSOLIDATION if name == CONSOLIDATED else ANSWER, described(answer))
        if change.id not in history.changes:
            answer = _as_consolidation(answer, given, history) if name == CONSOLIDATED else _as_own(answer, history)
            views.store.add([answer], change)
        stored = history.changes[change.id]
        return {
            **said(history.respelled(history.of_change(stored)[0].answer)),
            "vocabulary": vocabulary(history),
            "undo": _offer(history, stored),
            "renamed": history.has_respelled_since(as_of),
        }


def _as_own(answer: Answer, history: History) -> Answer:
    """Spell an annotator's name as their earlier answers do, so that one person doesn't appear as two."""
    name = Names(history).annotator(answer.annotator)
    for earlier in reversed(history.standing()):
        if earlier.is_independent and earlier.annotator.casefold() == name.casefold():
            return replace(answer, annotator=earlier.annotator)
    return replace(answer, annotator=name)


def _as_consolidation(answer: Answer, given: GivenAnswer, history: History) -> Answer:
    """Raise OutdatedError if a consolidated answer would override one that its author hasn't seen."""
    about_item = [other for other in history.standing() if other.item == answer.item and not other.model]
    overridden = [other for other in about_item if given.settles or not other.is_independent]
    # A rename stores the answers again, and that makes none of them new.
    seen = [history.respelled(entry.answer) for time in given.seen or [] for entry in history.of_time(time)]
    for other in overridden:
        was_seen = given.seen is None or any(shown.key == other.key and shown.says_the_same(other) for shown in seen)
        if not was_seen and not other.says_the_same(answer):
            who = f"{other.annotator} has answered" if other.is_independent else "The consolidated answer has become"
            raise OutdatedError(f"{who} “{other.text}” since this was shown. Look at it, and save again.")
    if given.settles or not about_item:
        return answer
    settled_until = [other.since for other in about_item if not other.is_independent]
    return replace(answer, given=max(settled_until, default=min(other.since for other in about_item) - 1))


def last_to_undo(history: History, is_wanted: Callable[[Change, Answer], bool]) -> Json | None:
    """Offer the newest change that can be taken back. `is_wanted` gets each change with its first answer."""
    change = history.last_to_undo(lambda change: is_wanted(change, _first_answer(history, change)))
    return _offer(history, change) if change else None


def _first_answer(history: History, change: Change) -> Answer:
    """Give the first answer that a change stored, with its names as they are spelled now."""
    return history.respelled(history.of_change(change)[0].answer)


def _offer(history: History, change: Change) -> Json:
    first = _first_answer(history, change)
    is_one_answer = change.text in ("", described(history.of_change(change)[0].answer))
    return {"change": change.id, "text": described(first) if is_one_answer else change.text, **question_of(first)}


def described(answer: Answer) -> str:
    """Describe an answer and what it is about, for the Undo button."""
    return f"{answer.text} for {' + '.join(f'#{concept}' for concept in answer.concepts)}"


def vocabulary(history: History) -> list[str]:
    """List every label that a person has used in this run, with no word of who did or for what."""
    return sorted({label for answer in history.standing() if not answer.model for label in answer.labels})


def spellings(history: History) -> Json:
    """Give a page the labels in use, and the time `as_of` which it then knows their spellings."""
    return {"vocabulary": vocabulary(history), "as_of": history.latest_time}


def question_of(answer: Answer) -> Json:
    """Say what an answer is about."""
    return {"concept": answer.concept, "question": answer.question, "sibling": answer.sibling}


def said(answer: Answer | None) -> Json:
    """Say what an answer is, or that there is none."""
    if answer is None:
        return {"answer": None, "labels": [], "time": None}
    return {"answer": answer.answer, "labels": answer.labels, "time": answer.time}
