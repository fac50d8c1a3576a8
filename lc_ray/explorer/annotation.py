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


class Given(BaseModel):
    """An answer from the page. It names its clustering, which a rerun may have replaced since the page was opened."""

    layer: int
    clustering: str
    concept: int
    annotator: str
    question: Literal["q1", "q2"]
    answer: Literal["yes", "no", "unsure"] | None
    labels: list[str] = []


class Shown(BaseModel):
    layer: int
    clustering: str
    until: int  # the time of the newest answer that the page has


class Annotation:
    def __init__(self, views: Views, settings: ServeSettings) -> None:
        self._views, self._store, self._settings = views, views.store, settings

    def questions(self, number: int, annotator: str) -> Json:
        """The sample's questions with this annotator's answers, and nobody else's."""
        layer, name = self._views.layer(number), clean_annotator(annotator).casefold()
        own = {a.item: a for a in self._store.answers() if not a.model and a.annotator.casefold() == name}
        return {
            "clustering": layer.clustering.id,
            "questions": [_question(blank) | _said(own.get(item)) for item, blank in self._asked(layer).items()],
            "vocabulary": self._vocabulary(),
        }

    def shown(self, place: Place) -> Json:
        """A concept with no tag or label, which would suggest an answer."""
        sentences = self._views.sentences(place)
        card = self._views.layer(place.layer).own.card(place.concept or 0, _CLOUD_WORDS)
        return sentences | {"concept": card | {"tags": [], "unions": [], "stability": None}}

    def answer(self, given: Given) -> Json:
        """Returns only once the answer is on disk."""
        clustering = find_clustering(self._views.stored, given.layer, given.clustering)
        labels, sibling = clean_labels(given.labels, given.answer), clustering.partner(given.concept, given.question)
        name = clean_annotator(given.annotator)
        answer = Answer(given.layer, clustering.id, given.concept, name, given.question, given.answer, labels, sibling)
        self._store.add([answer])
        return _said(answer) | {"vocabulary": self._vocabulary()}

    def consolidation(self, number: int, reader: str) -> Json:
        """Everyone's answers; but none to a reader who has questions left, and could still change their own."""
        layer = self._views.layer(number)
        by_item, agreed = self._by_item(layer)
        name = clean_annotator(reader).casefold() if reader else CONSOLIDATED
        answered = {item for item, own in by_item.items() if any(a.annotator.casefold() == name for a in own)}
        hidden = by_item.keys() if name != CONSOLIDATED and self._asked(layer).keys() - answered else set()
        people = Counter(answer.annotator for own in by_item.values() for answer in own)
        return {
            "clustering": layer.clustering.id,
            "hidden": len(hidden),
            "asked": len(self._asked(layer)),
            "progress": sorted(people.items()),
            "questions": [
                _question(own[0])
                | _said(agreed.get(item))
                | {
                    "name": " + ".join(layer.own.name(n) for n in own[0].concepts),
                    "answers": [{"annotator": answer.annotator} | _said(answer) for answer in own],
                    "verdict": _verdict(own, agreed.get(item)),
                }
                for item, own in sorted(by_item.items(), key=lambda pair: pair[0][::-1])
                if item not in hidden
            ],
            "vocabulary": self._vocabulary(),
        }

    def accept_unanimous(self, shown: Shown) -> Json:
        """Those that the page listed, if they still are unanimous."""
        layer = self._views.layer(shown.layer, shown.clustering)
        by_item, agreed = self._by_item(layer)
        listed = (own for item, own in by_item.items() if max(answer.time for answer in own) <= shown.until)
        new = [
            replace(own[0], annotator=CONSOLIDATED)
            for own in listed
            if _verdict(own, agreed.get(own[0].item)) == "unanimous"
        ]
        self._store.add(new)
        return {"accepted": len(new)}

    def label_tree(self, number: int) -> Json:
        """Each label, with the concepts that carry it by consolidation, and how many concepts a model gave it."""
        layer = self._views.layer(number)
        agreed: dict[str, list[Json]] = {label: [] for label in self._vocabulary()}
        suggested: list[Json] = []
        for concept, labels in sorted(self._views.labels(layer, layer.own).items()):
            about = {"concept": concept, "name": layer.own.name(concept)}
            for label in labels:
                (suggested if label["model"] else agreed[label["label"]]).append(about | label | {"prompt": None})
        return {"labels": list(agreed.items()), "suggested": suggested}

    def _asked(self, layer: Layer) -> dict[Item, Answer]:
        """Q1 for each concept of the sample, followed by Q2 if it has a sibling and that pair hasn't been asked."""
        asked: dict[Item, Answer] = {}
        for concept in layer.clustering.sample(self._settings.sample, self._settings.seed):
            first = Answer(layer.number, layer.clustering.id, concept, "", "q1", None)
            sibling = layer.clustering.siblings[concept]
            for blank in [first] + [replace(first, question="q2", sibling=sibling)] * (sibling is not None):
                asked.setdefault(blank.item, blank)
        return asked

    def _by_item(self, layer: Layer) -> tuple[dict[Item, list[Answer]], dict[Item, Answer]]:
        own = [a for a in self._store.answers() if a.item[:2] == (layer.number, layer.clustering.id) and not a.model]
        by_item = defaultdict(list)
        for answer in sorted((a for a in own if a.is_independent), key=lambda answer: answer.annotator):
            by_item[answer.item].append(answer)
        return dict(by_item), {answer.item: answer for answer in own if not answer.is_independent}

    def _vocabulary(self) -> list[str]:
        """Every label that a person has used in this run, with no word of who did or for what."""
        return sorted({label for answer in self._store.answers() if not answer.model for label in answer.labels})


def _question(answer: Answer) -> Json:
    return {"concept": answer.concept, "question": answer.question, "sibling": answer.sibling}


def _said(answer: Answer | None) -> Json:
    return {
        "answer": answer and answer.answer,
        "labels": answer.labels if answer else [],
        "time": answer and answer.time,
    }


def _verdict(answers: list[Answer], agreed: Answer | None) -> str:
    if agreed:  # someone who disagrees afterwards opens it again
        return "disputed" if any(a.time > agreed.time and not a.says_the_same(agreed) for a in answers) else "settled"
    if len(answers) == 1:
        return "single"
    return "unanimous" if all(answer.says_the_same(answers[0]) for answer in answers) else "disputed"
