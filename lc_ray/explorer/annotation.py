"""The annotators' side of the explorer: their questions, the consolidation, and the label tree."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from lc_ray.explorer.layers import Layer
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Json, Place, Views
from lc_ray.labels.answers import CONSOLIDATED, Answer, Item, clean_annotator, clean_labels
from lc_ray.run.clusterings import find_clustering

_CLOUD_WORDS = 60


class GivenAnswer(BaseModel):
    """An answer from the page. It names its clustering, which a rerun may have replaced since the page was opened."""

    layer: int
    clustering: str
    concept: int
    annotator: str
    question: Literal["q1", "q2"]
    answer: Literal["yes", "no", "unsure"] | None
    labels: list[str] = []


class ShownAnswers(BaseModel):
    """Which answers the consolidation page was showing when its reader accepted the unanimous ones."""

    layer: int
    clustering: str
    until: int  # the time of the newest answer that the page has


class Annotation:
    """The answers to the requests of the pages for annotating, consolidating and listing labels."""

    def __init__(self, views: Views, settings: ServeSettings) -> None:
        self._views = views
        self._store = views.store
        self._settings = settings

    def questions(self, number: int, annotator: str) -> Json:
        """List a layer's sampled questions with this annotator's answers, and nobody else's."""
        layer = self._views.layer(number)
        name = clean_annotator(annotator).casefold()
        from_people = [answer for answer in self._store.answers() if not answer.model]
        theirs = {answer.item: answer for answer in from_people if answer.annotator.casefold() == name}
        questions = self._sampled_questions(layer)
        return {
            "clustering": layer.clustering.id,
            "questions": [_question(blank) | _said(theirs.get(item)) for item, blank in questions.items()],
            "vocabulary": self._vocabulary(),
        }

    def shown(self, place: Place) -> Json:
        """Show a concept to an annotator. Its tags and labels are left out, since they would suggest an answer."""
        sentences = self._views.sentences(place)
        card = self._views.layer(place.layer).concepts.card(place.concept or 0, _CLOUD_WORDS)
        return sentences | {"concept": card | {"tags": [], "unions": [], "stability": None}}

    def answer(self, given: GivenAnswer) -> Json:
        """Store an answer, and return only once it is on disk."""
        clustering = find_clustering(self._views.stored, given.layer, given.clustering)
        labels = clean_labels(given.labels, given.answer)
        sibling = clustering.partner(given.concept, given.question)
        name = clean_annotator(given.annotator)
        answer = Answer(given.layer, clustering.id, given.concept, name, given.question, given.answer, labels, sibling)
        self._store.add([answer])
        return _said(answer) | {"vocabulary": self._vocabulary()}

    def consolidation(self, number: int, reader: str) -> Json:
        """List everyone's answers side by side.

        A reader who has questions left sees none of them, because they could still be swayed.
        """
        layer = self._views.layer(number)
        by_item, consolidated = self._answers_about(layer)
        sampled = self._sampled_questions(layer)
        name = clean_annotator(reader).casefold() if reader else CONSOLIDATED
        everyones = [answer for answers in by_item.values() for answer in answers]
        answered = {answer.item for answer in everyones if answer.annotator.casefold() == name}
        must_hide = name != CONSOLIDATED and bool(sampled.keys() - answered)
        # Reversing an item sorts by concept, and then by question.
        items = [] if must_hide else sorted(by_item, key=lambda item: item[::-1])
        return {
            "clustering": layer.clustering.id,
            "hidden": len(by_item) if must_hide else 0,
            "asked": len(sampled),
            "progress": sorted(Counter(answer.annotator for answer in everyones).items()),
            "questions": [_side_by_side(layer, by_item[item], consolidated.get(item)) for item in items],
            "vocabulary": self._vocabulary(),
        }

    def accept_unanimous(self, shown: ShownAnswers) -> Json:
        """Consolidate each question that the page listed as unanimous, unless a newer answer to it has come in."""
        layer = self._views.layer(shown.layer, shown.clustering)
        by_item, consolidated = self._answers_about(layer)
        accepted = []
        for item, answers in by_item.items():
            was_shown = max(answer.time for answer in answers) <= shown.until
            if was_shown and _verdict(answers, consolidated.get(item)) == "unanimous":
                accepted.append(replace(answers[0], annotator=CONSOLIDATED))
        self._store.add(accepted)
        return {"accepted": len(accepted)}

    def label_tree(self, number: int) -> Json:
        """List each label with the concepts that carry it by consolidation, and apart from those the models' labels."""
        layer = self._views.layer(number)
        agreed: dict[str, list[Json]] = {label: [] for label in self._vocabulary()}
        suggested: list[Json] = []
        for concept, labels in sorted(self._views.labels(layer, layer.concepts).items()):
            for label in labels:
                entry = {"concept": concept, "name": layer.concepts.name(concept)} | label | {"prompt": None}
                if label["model"]:
                    suggested.append(entry)
                else:
                    agreed[label["label"]].append(entry)
        return {"labels": list(agreed.items()), "suggested": suggested}

    def _sampled_questions(self, layer: Layer) -> dict[Item, Answer]:
        """Make a blank answer to q1 for each sampled concept, and to q2 for each pair of siblings among them."""
        questions: dict[Item, Answer] = {}
        for concept in layer.clustering.sample(self._settings.sample, self._settings.seed):
            first = Answer(layer.number, layer.clustering.id, concept, "", "q1", None)
            questions.setdefault(first.item, first)
            sibling = layer.clustering.siblings[concept]
            if sibling is not None:
                second = replace(first, question="q2", sibling=sibling)
                questions.setdefault(second.item, second)
        return questions

    def _answers_about(self, layer: Layer) -> tuple[dict[Item, list[Answer]], dict[Item, Answer]]:
        """Return, by item, the annotators' answers in the order of their names, and the consolidated answer."""
        by_item = defaultdict(list)
        consolidated = {}
        for answer in sorted(self._store.answers(), key=lambda answer: answer.annotator):
            if answer.model or not layer.is_subject_of(answer):
                continue
            if answer.is_independent:
                by_item[answer.item].append(answer)
            else:
                consolidated[answer.item] = answer
        return dict(by_item), consolidated

    def _vocabulary(self) -> list[str]:
        """List every label that a person has used in this run, with no word of who did or for what."""
        return sorted({label for answer in self._store.answers() if not answer.model for label in answer.labels})


def _question(answer: Answer) -> Json:
    return {"concept": answer.concept, "question": answer.question, "sibling": answer.sibling}


def _said(answer: Answer | None) -> Json:
    if answer is None:
        return {"answer": None, "labels": [], "time": None}
    return {"answer": answer.answer, "labels": answer.labels, "time": answer.time}


def _side_by_side(layer: Layer, answers: list[Answer], consolidated: Answer | None) -> Json:
    """Describe one question for the consolidation page."""
    return {
        **_question(answers[0]),
        **_said(consolidated),
        "name": " + ".join(layer.concepts.name(concept) for concept in answers[0].concepts),
        "answers": [{"annotator": answer.annotator} | _said(answer) for answer in answers],
        "verdict": _verdict(answers, consolidated),
    }


def _verdict(answers: list[Answer], consolidated: Answer | None) -> str:
    """Say where a question stands: settled, disputed, unanimous, or single if only one person has answered."""
    if consolidated:
        # Someone who disagrees afterwards opens the question again.
        later = [answer for answer in answers if answer.time > consolidated.time]
        return "settled" if all(answer.says_the_same(consolidated) for answer in later) else "disputed"
    if len(answers) == 1:
        return "single"
    return "unanimous" if all(answer.says_the_same(answers[0]) for answer in answers) else "disputed"
