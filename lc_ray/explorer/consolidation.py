"""The consolidation page: everyone's answers side by side, and the agreed ones."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from lc_ray.explorer.annotation import OF_YOUR_OWN, sampled_questions
from lc_ray.explorer.answering import Sent, last_to_undo, question_of, said, spellings
from lc_ray.explorer.layers import Layer
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Json, Views
from lc_ray.labels.answers import CONSOLIDATED, Answer, Item, clean_annotator
from lc_ray.labels.changes import CONSOLIDATION, Change
from lc_ray.labels.history import History
from lc_ray.labels.names import Names
from lc_ray.labels.settling import is_settled


class ShownAnswers(Sent):
    """Which answers a page was showing when its reader accepted some of them in one go."""

    layer: int
    clustering: str
    until: int  # the time of the newest answer that the page has


@dataclass
class _Question:
    """People's answers to one question. Either kind may be lacking."""

    answers: list[Answer] = field(default_factory=list)
    consolidated: Answer | None = None
    has_dissent: bool = False  # Whether an answer differs from the consolidated one, whose author hasn't seen it.

    @property
    def annotators(self) -> set[str]:
        """The names of those who have answered, in lower case."""
        return {answer.annotator.casefold() for answer in self.answers}

    @property
    def verdict(self) -> str:
        """Where the question stands: settled, disputed, unanimous, or single if only one person has answered."""
        if self.consolidated:
            return "disputed" if self.has_dissent else "settled"
        if len(self.answers) == 1:
            return "single"
        return "unanimous" if all(answer.says_the_same(self.answers[0]) for answer in self.answers) else "disputed"


def consolidation(views: Views, settings: ServeSettings, number: int, reader: str, by: str) -> Json:
    """List everyone's answers side by side, and offer to undo the last consolidation made as `by`.

    A `reader` who has questions left sees no other annotator's answers, because they could still be swayed.
    """
    layer = views.layer(number)

    def is_theirs(change: Change, answer: Answer) -> bool:
        return (change.kind, change.by) == (CONSOLIDATION, by.strip().casefold()) and layer.is_subject_of(answer)

    with views.store.lock:
        history = views.store.history()
        by_item = _questions(layer, history)
        name = Names(history).annotator(clean_annotator(reader)).casefold() if reader else CONSOLIDATED
        shared = spellings(history) | {"undo": last_to_undo(history, is_theirs)}
        shared["alone"] = lone_answers(views, number, by) if by else None
    sampled = sampled_questions(layer, settings)
    everyones = [answer for question in by_item.values() for answer in question.answers]
    answered = {answer.item for answer in everyones if answer.annotator.casefold() == name}
    must_hide = name != CONSOLIDATED and bool(sampled.keys() - answered)
    shown = [item for item, question in by_item.items() if not must_hide or question.annotators <= {name}]
    # Reversing an item sorts by concept, and then by question.
    shown.sort(key=lambda item: item[::-1])
    return {
        "clustering": layer.clustering.id,
        "hidden": len(by_item) - len(shown),
        "asked": len(sampled),
        "progress": _progress(everyones),
        "questions": [_side_by_side(layer, by_item[item]) for item in shown],
        "notes": views.earlier_answers(layer),
        **shared,
    }


def accept_unanimous(views: Views, shown: ShownAnswers) -> Json:
    """Consolidate each question that the page listed as unanimous, unless a newer answer to it has come in."""
    layer = views.layer(shown.layer, shown.clustering)
    with views.store.lock:
        history = views.store.history(recent_only=True)
        unanimous = [question for question in _questions(layer, history).values() if question.verdict == "unanimous"]
        return _accept(views, history, unanimous, shown, "unanimous")


def lone_answers(views: Views, number: int, annotator: str) -> Json | None:
    """Count the answers that a layer's only annotator has yet to accept. Return None unless `annotator` is that one."""
    if number not in views.layers:
        return None
    with views.store.lock:
        questions = _lone_questions(views.layer(number), views.store.history(recent_only=True), annotator)
    if not questions:
        return None
    return {"count": len(questions), "until": max(question.answers[0].time for question in questions)}


def accept_lone_answers(views: Views, shown: ShownAnswers) -> Json:
    """Consolidate the answers of someone who works alone, as they stand. Once another has answered, none is."""
    layer = views.layer(shown.layer, shown.clustering)
    with views.store.lock:
        history = views.store.history(recent_only=True)
        return _accept(views, history, _lone_questions(layer, history, shown.by), shown, OF_YOUR_OWN)


def _lone_questions(layer: Layer, history: History, annotator: str) -> list[_Question]:
    """List the questions that await only the word of a layer's one annotator, if `annotator` is that one."""
    questions = _questions(layer, history).values()
    name = Names(history).annotator(clean_annotator(annotator)).casefold()
    if not all(question.annotators <= {name} for question in questions):
        return []

    def is_corrected(question: _Question) -> bool:
        # A consolidated answer is replaced only if it was one of the annotator's own. Any other has to be seen first.
        assert question.consolidated is not None
        earlier = [history.respelled(entry.answer) for entry in history.of_key(question.answers[0].key)]
        return any(answer.says_the_same(question.consolidated) for answer in earlier)

    return [
        question
        for question in questions
        if question.verdict == "single" or (question.verdict == "disputed" and is_corrected(question))
    ]


def _accept(views: Views, history: History, questions: list[_Question], shown: ShownAnswers, what: str) -> Json:
    """Consolidate each question as its annotators have answered it, unless an answer is newer than the page."""
    accepted = [
        replace(question.answers[0], annotator=CONSOLIDATED, given=None)
        for question in questions
        if max(answer.time for answer in question.answers) <= shown.until
    ]
    change = shown.as_change(CONSOLIDATION, f"accepting {len(accepted):,} {what}")
    views.store.add(accepted, change)
    return {"accepted": len(history.of_change(change)) if change.id in history.changes else 0}


def _questions(layer: Layer, history: History) -> dict[Item, _Question]:
    """Group people's answers about a layer's concepts by question, in the order of the annotators' names."""
    by_item: dict[Item, _Question] = defaultdict(_Question)
    for answer in sorted(history.standing(), key=lambda answer: answer.annotator):
        if answer.model or not layer.is_subject_of(answer):
            continue
        if answer.is_independent:
            by_item[answer.item].answers.append(answer)
        else:
            by_item[answer.item].consolidated = answer
    for question in by_item.values():
        agreed = question.consolidated
        if agreed:
            question.has_dissent = not all(is_settled(answer, agreed, history) for answer in question.answers)
    return dict(by_item)


def _progress(answers: list[Answer]) -> list[tuple[str, int]]:
    """Count each person's answers. Names that differ only in letter case are one person."""
    names = {answer.annotator.casefold(): answer.annotator for answer in answers}
    return sorted(Counter(names[answer.annotator.casefold()] for answer in answers).items())


def _side_by_side(layer: Layer, question: _Question) -> Json:
    first = question.answers[0] if question.answers else question.consolidated
    assert first is not None
    return {
        **question_of(first),
        **said(question.consolidated),
        "name": " + ".join(layer.concepts.name(concept) for concept in first.concepts),
        "answers": [{"annotator": answer.annotator} | said(answer) for answer in question.answers],
        "verdict": question.verdict,
    }
