"""One state of a run in the explorer: its layers and labels, and the cards and lists that all pages are made of."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, Field

from lc_ray.discovery.report import overview
from lc_ray.errors import InputError, MissingPartError
from lc_ray.explorer.groups import Groups
from lc_ray.explorer.index import Index
from lc_ray.explorer.layers import Layer
from lc_ray.explorer.lazy import lazy_property
from lc_ray.explorer.search import Labels, Selection, labels_beginning, select
from lc_ray.labels.earlier import earlier_answers
from lc_ray.labels.store import LabelStore
from lc_ray.run.classifiers import classifiers
from lc_ray.run.records import digest
from lc_ray.run.stored import Stored
from lc_ray.run.word_index import WordCounts

Json = dict[str, Any]
# The words on a concept's card in a list, and how many rarer ones that a search has found may follow them.
CARD_WORDS = 16
_MOST_RARER_WORDS = 5


def at_most(characters: int) -> AfterValidator:
    """Make the check that refuses typed text of more than so many characters."""

    def check(text: str) -> str:
        if len(text) > characters:
            raise InputError(f"That has {len(text):,} characters, and this field takes {characters:,}. Shorten it.")
        return text

    return AfterValidator(check)


_Sought = Annotated[str, at_most(300)]


class OutdatedError(InputError):
    """The page was showing something that has changed since."""


class Place(BaseModel):
    """The page's state, as its URL has it."""

    layer: int
    clustering: str | None = None  # where the page must not be shown another
    k: int | None = None
    q: _Sought = ""
    filter: str = ""
    sort: str = ""
    concept: int | None = None
    node: int | None = None
    word: _Sought = ""
    offset: int = Field(default=0, ge=0)
    limit: int = Field(default=24, ge=1, le=200)
    relatives: bool = True  # whether a concept comes with its place in the tree and its nearest concepts


class Views:
    """What every kind of page shares. Making it reads almost nothing.

    Attributes:
        edition: A hash of the run's results, by which a page can tell that the run has changed under it.
    """

    def __init__(self, stored: Stored, store: LabelStore) -> None:
        self.stored = stored
        self.store = store
        self.edition = digest(stored.state.results)
        self.index = Index(stored)
        self.layers = {number: Layer(stored, self.index, number) for number in stored.layers}

    @lazy_property
    def overview(self) -> Json:
        """What the page knows of the run as a whole."""
        about = overview(self.stored)
        for row in about["layers"]:
            row["mostK"] = self.layers[row["layer"]].most_k
        has_stability = bool(self.stored.state.under("stability"))
        return about | {"served": True, "edition": self.edition, "hasStability": has_stability}

    def layer(self, number: int, clustering: str | None = None) -> Layer:
        """Return a layer. Raise InputError if the page names a `clustering` that the layer no longer has."""
        if number not in self.layers:
            raise MissingPartError(f"The run has no layer {number}.")
        if clustering not in (None, self.layers[number].clustering.id):
            raise InputError("The run has other concepts now. Reload the page.")
        return self.layers[number]

    def labels(self, layer: Layer, groups: Groups) -> Labels:
        """Give each concept's consolidated labels, and after them the models' suggestions.

        An annotator's own labels are never among them. Groups at another K than the run's have no labels.
        """
        if groups is not layer.concepts:
            return {}
        by_concept: dict[int, dict[tuple[str, str | None], Json]] = defaultdict(dict)
        for answer in self.store.answers():
            if answer.is_independent or not layer.is_subject_of(answer):
                continue
            origin = {"model": answer.model, "score": answer.score, "prompt": answer.prompt}
            for concept in answer.concepts:
                by_concept[concept] |= {(label, answer.model): {"label": label, **origin} for label in answer.labels}
        return {concept: sorted(labels.values(), key=_is_by_model) for concept, labels in by_concept.items()}

    def earlier_answers(self, layer: Layer) -> list[str]:
        """Write a note for each earlier clustering of a layer that has answers."""
        return earlier_answers(self.stored, self.store.answers(), layer.number)

    def select(self, place: Place) -> Selection:
        """Select the concepts that the page's search and filter ask for."""
        layer = self.layer(place.layer)
        groups = layer.at(place.k)
        return select(self.index, groups, self.labels(layer, groups), place.q, place.filter, place.sort)

    def concepts(self, place: Place) -> Json:
        """List one page of the concepts that the search and the filter select."""
        layer = self.layer(place.layer)
        groups = layer.at(place.k)
        chosen, words, held = self.select(place)
        shown = chosen[place.offset : place.offset + place.limit]
        cards = self.cards(layer, shown, groups, sought=words)
        if held is not None:
            for card in cards:
                card["holds"] = [int(held[card["concept"]]), int(held.sum())]
        completions = [] if chosen else labels_beginning(self.labels(layer, groups), place.q)
        return {"total": len(chosen), "concepts": cards, "labels": completions, "notes": self.earlier_answers(layer)}

    def map(self, place: Place) -> Json:
        """Give each of the run's concepts its point on the map, and list in their order those that the search finds."""
        layer = self.layer(place.layer)
        order = self.select(place.model_copy(update={"k": None})).concepts
        completions = [] if order else labels_beginning(self.labels(layer, layer.concepts), place.q)
        found = set(order)
        points = [point | {"found": point["concept"] in found} for point in layer.points]
        return {"points": points, "order": order, "branches": layer.branch_nodes(), "labels": completions}

    def classifiers(self) -> tuple[str, ...]:
        """Name the classifiers that the run has now. Training one changes no edition."""
        return tuple(result.path for result in classifiers(self.stored).values())

    def cards(
        self,
        layer: Layer,
        concepts: Sequence[int],
        groups: Groups | None = None,
        words: int = CARD_WORDS,
        sought: Sequence[np.ndarray] = (),
    ) -> list[Json]:
        """Make the cards of some of a layer's concepts, or of `groups` at a trial K.

        A card has its labels, but not the long prompts behind a model's. `sought` is as `Selection.words`.
        """
        groups = groups or layer.concepts
        labels = self.labels(layer, groups)
        cards = []
        for concept, portrait in zip(concepts, groups.portraits(concepts), strict=True):
            card = portrait.card(self.index, words) | {"concept": concept}
            card["labels"] = [label | {"prompt": None} for label in labels.get(concept, [])]
            if groups.stability:
                card["stability"] = groups.stability[concept]
            cards.append(card)
        if any(map(len, sought)) and not self.index.words.of_sentences:
            self._add_rarer_words(cards, groups, sought)
        return cards

    def _add_rarer_words(self, cards: list[Json], groups: Groups, sought: Sequence[np.ndarray]) -> None:
        """Add to each card a few of the sought words that are too rare to be on it, so that it shows why it matches."""
        words = self.index.words
        closeness = np.zeros(len(words.spellings), np.int8)
        for level, numbers in enumerate(reversed(sought), 1):
            closeness[numbers] = level
        for card in cards:
            members = groups.members(card["concept"])
            counted = words.count(members[closeness[words.of_occurrence[members]] > 0])
            order = np.argsort(-closeness[counted.words], kind="stable")[: len(card["words"]) + _MOST_RARER_WORDS]
            candidates = words.spelled(WordCounts(counted.words[order], counted.counts[order]))
            card["words"] += [pair for pair in candidates if pair not in card["words"]][:_MOST_RARER_WORDS]


def _is_by_model(label: Json) -> bool:
    return label["model"] is not None
