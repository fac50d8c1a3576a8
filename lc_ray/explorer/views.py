"""The explorer's answers about concepts, words and the map, as JSON values."""

from collections import defaultdict
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from lc_ray.discovery.report import overview
from lc_ray.errors import InputError, MissingPartError
from lc_ray.explorer.groups import Groups
from lc_ray.explorer.index import Index
from lc_ray.explorer.layers import Layer
from lc_ray.explorer.search import Labels, select
from lc_ray.labels.store import LabelStore
from lc_ray.progress import Reporter
from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored

Json = dict[str, Any]
# The words on a concept's card in a list, and on its own page.
_CARD_WORDS = 16
_ALL_WORDS = 80
# On a concept's page: its sentences at a time, its nearest concepts, and the concepts that it flows into.
_SENTENCES = 8
_NEAREST = 6
_DESTINATIONS = 4
# The map's colours are the top branches of the tree.
_BRANCHES = 8
# On a word's page: its concepts, the sentences for each, and other words that hold it.
_SENSES = 30
_EXAMPLES = 4
_SIMILAR = 12


class Place(BaseModel):
    """The page's state, as its URL has it."""

    layer: int
    clustering: str | None = None  # where the page must not be shown another
    k: int | None = None
    q: str = Field("", max_length=300)
    filter: str = ""
    sort: str = ""
    concept: int | None = None
    node: int | None = None
    word: str = Field("", max_length=300)
    offset: int = Field(0, ge=0)
    limit: int = Field(24, ge=1, le=200)


class Views:
    """One method for each kind of request about concepts. Each takes the page's state and returns what it shows."""

    def __init__(self, stored: Stored, reporter: Reporter) -> None:
        run = Run(stored)
        self.stored = stored
        self.store = LabelStore(stored.folder)
        self.store.answers()
        self._layers: dict[int, Layer] = {}
        with reporter.task("Indexing", len(run.layers), "layers") as advance:
            self.index = Index(stored)
            alignment = run.alignment()
            unions = run.unions()
            for number in run.layers:
                self._layers[number] = Layer(stored, self.index, number, alignment, unions)
                advance(1)
        self.overview: Json = overview(stored) | {
            "served": True,
            "hasStability": any(layer.concepts.stability for layer in self._layers.values()),
        }
        for row in self.overview["layers"]:
            row["mostK"] = self._layers[row["layer"]].most_k

    def layer(self, number: int, clustering: str | None = None) -> Layer:
        """Return a layer. Raise InputError if the page names a `clustering` that the layer no longer has."""
        if number not in self._layers:
            raise MissingPartError(f"The run has no layer {number}.")
        if clustering not in (None, self._layers[number].clustering.id):
            raise InputError("The run has other concepts now. Reload the page.")
        return self._layers[number]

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

    def concepts(self, place: Place) -> Json:
        """List one page of the concepts that the search and the filter select."""
        layer = self.layer(place.layer)
        groups, _ = layer.at(place.k)
        labels = self.labels(layer, groups)
        chosen, words = select(self.index, groups, labels, place.q, place.filter, place.sort)
        shown = chosen[place.offset : place.offset + place.limit]
        return {"total": len(chosen), "concepts": [_card(groups, labels, n, _CARD_WORDS, words) for n in shown]}

    def concept(self, place: Place) -> Json:
        """Describe a concept, or a node of the tree: its words, sentences, relatives, and fate in the layers around."""
        layer = self.layer(place.layer)
        groups, nodes = layer.at(place.k)
        members = self._members(place)
        page: Json = {"sentences": self.sentences(place)["sentences"]}
        if place.concept is not None:
            page |= self._concept_among_others(layer, groups, place, place.concept)
        if layer.tree and nodes is not None:
            node = place.node if place.concept is None else int(nodes[place.concept])
            assert node is not None
            page["tree"] = self._relatives(layer, groups, nodes, node)
            if place.concept is None:
                page["concept"] = self._node(layer, groups, nodes, node, _ALL_WORDS)
        layers = list(self._layers.values())
        at = layers.index(layer)
        page["origin"] = self._flow(members, layers[at - 1]) if at > 0 else None
        page["flow"] = self._flow(members, layers[at + 1]) if at + 1 < len(layers) else None
        return page

    def _concept_among_others(self, layer: Layer, groups: Groups, place: Place, concept: int) -> Json:
        """Give a concept's full card, its neighbours in the search's results, and the concepts nearest to it."""
        labels = self.labels(layer, groups)
        chosen, words = select(self.index, groups, labels, place.q, place.filter, place.sort)
        page: Json = {
            "concept": _card(groups, labels, concept, _ALL_WORDS, words) | {"labels": labels.get(concept, [])}
        }
        if concept in chosen:
            at = chosen.index(concept)
            page["previous"] = chosen[at - 1] if at > 0 else None
            page["next"] = chosen[at + 1] if at + 1 < len(chosen) else None
        if groups is layer.concepts and layer.has_vectors:
            nearest = layer.geometry.nearest(concept, _NEAREST)
            page["nearest"] = [_card(groups, labels, other, _CARD_WORDS) for other in nearest]
        return page

    def sentences(self, place: Place) -> Json:
        """List a page of a concept's sentences: those of `place.word`, or else each word's in turn."""
        members = self._members(place)
        words = self.index.word_id[members]
        if place.word:
            word_ids, is_whole = self.index.words_like(place.word)
            same_case = [word for word in word_ids[is_whole] if self.index.words[word] == place.word]
            members = members[np.isin(words, same_case)]
            total = len(members)
        else:
            total = len(members)
            members = members[_in_turns(words, place.offset + _SENTENCES)]
        return {"total": total, "sentences": self.index.in_context(members[place.offset :][:_SENTENCES])}

    def word(self, place: Place) -> Json:
        """Show the concepts that a word's occurrences fall in. Letter case doesn't count."""
        layer = self.layer(place.layer)
        word_ids, is_whole = self.index.words_like(place.word.strip())
        members = np.flatnonzero(self.index.has_word(word_ids[is_whole]))
        labels = self.labels(layer, layer.concepts)
        concept_of = layer.concepts.labels[members]
        concepts, counts = np.unique(concept_of, return_counts=True)
        senses = [
            {
                "concept": _card(layer.concepts, labels, int(concepts[sense]), _CARD_WORDS, word_ids[is_whole]),
                "count": int(counts[sense]),
                "sentences": self.index.in_context(members[concept_of == concepts[sense]][:_EXAMPLES]),
            }
            for sense in np.argsort(-counts, kind="stable")[:_SENSES]
        ]
        by_layer = []
        for other in self._layers.values():
            _, sizes = np.unique(other.concepts.labels[members], return_counts=True)
            by_layer.append({"layer": other.number, "counts": sorted(sizes.tolist(), reverse=True)})
        return {
            "occurrences": len(members),
            "concepts": len(concepts),
            "senses": senses,
            "byLayer": by_layer,
            "similar": [self.index.words[word] for word in word_ids[~is_whole][:_SIMILAR]],
        }

    def map(self, place: Place) -> Json:
        """Give each concept's point on the map, and whether the search finds it."""
        layer = self.layer(place.layer)
        groups = layer.concepts
        chosen, _ = select(self.index, groups, self.labels(layer, groups), place.q, place.filter, "size")
        found = set(chosen)
        branches = np.zeros(groups.k, np.int64)
        if layer.tree:
            branch_of_occurrence, _ = layer.tree.cut(min(_BRANCHES, groups.k))
            branches[groups.labels] = branch_of_occurrence
        points = [
            {
                "concept": concept,
                "x": x,
                "y": y,
                "size": int(groups.sizes[concept]),
                "branch": int(branches[concept]),
                "name": groups.name(concept),
                "found": concept in found,
            }
            for concept, (x, y) in enumerate(layer.places().astype(float).round(4).tolist())
        ]
        return {"points": points}

    def cards(self, layer: Layer, concepts: list[int]) -> list[Json]:
        """Make the short cards of some of a layer's concepts."""
        labels = self.labels(layer, layer.concepts)
        return [_card(layer.concepts, labels, n, _CARD_WORDS) for n in concepts]

    def _members(self, place: Place) -> np.ndarray:
        """Return the token_ids of the concept that the page shows, or failing that of its node."""
        layer = self.layer(place.layer, place.clustering)
        if place.concept is not None:
            groups, _ = layer.at(place.k)
            if 0 <= place.concept < groups.k:
                return groups.members(place.concept)
        elif place.node is None:
            raise InputError("Give a concept or a node.")
        elif layer.tree and 0 <= place.node <= layer.tree.root:
            return layer.tree.members(place.node)
        raise MissingPartError(f"Layer {place.layer} has no such concept.")

    def _node(self, layer: Layer, groups: Groups, nodes: np.ndarray, node: int, words: int) -> Json:
        """Make a node's card. If the node is one of `groups`, that is the concept's card."""
        assert layer.tree is not None
        same = np.flatnonzero(nodes == node)
        if len(same):
            return _card(groups, self.labels(layer, groups), int(same[0]), words)
        members = layer.tree.members(node)
        card = Groups(self.index, np.zeros(len(members), np.int32), members).card(0, words)
        return card | {"concept": None, "node": node, "k": layer.tree.fewest_k(node)}

    def _relatives(self, layer: Layer, groups: Groups, nodes: np.ndarray, node: int) -> Json:
        assert layer.tree is not None
        parent = layer.tree.parent(node)
        kin = {
            "parent": [] if parent is None else [parent],
            "sibling": [] if parent is None else [n for n in layer.tree.children(parent) if n != node],
            "parts": layer.tree.children(node),
        }
        return {name: [self._node(layer, groups, nodes, n, _CARD_WORDS) for n in kin[name]] for name in kin}

    def _flow(self, members: np.ndarray, other: Layer) -> Json:
        """Say which concepts of another layer these occurrences are in, and whether they stay together there."""
        groups = other.concepts
        counts = np.bincount(groups.labels[members], minlength=groups.k)
        largest_first = np.argsort(-counts, kind="stable")[:_DESTINATIONS].tolist()
        destinations = [concept for concept in largest_first if counts[concept]]
        main = destinations[0]
        if 2 * counts[main] <= len(members):
            fate = "split"
        elif 2 * counts[main] > groups.sizes[main]:
            fate = "kept"
        else:
            fate = "merged"
        shares = [
            {"concept": {"concept": n, "name": groups.name(n)}, "share": round(counts[n] / len(members), 3)}
            for n in destinations
        ]
        return {"layer": other.number, "fate": fate, "to": shares}


def _in_turns(words: np.ndarray, needed: int) -> np.ndarray:
    """Order occurrences so that their words take turns, from the most frequent down, and return their places.

    Only the first `needed` places are sure to be complete: rarer words, which wouldn't be reached, are left out.
    """
    counts = np.bincount(words)
    reached = np.argsort(-counts, kind="stable")[:needed]
    places = np.flatnonzero(np.isin(words, reached))
    places = places[np.argsort(words[places], kind="stable")]
    sorted_words = words[places]
    turn = np.arange(len(places)) - np.searchsorted(sorted_words, sorted_words)
    return places[np.lexsort((-counts[sorted_words], turn))]


def _is_by_model(label: Json) -> bool:
    return label["model"] is not None


def _card(groups: Groups, labels: Labels, concept: int, words: int, sought: Any = ()) -> Json:
    """Make a concept's card with its labels, but without the long prompts behind a model's."""
    short_labels = [label | {"prompt": None} for label in labels.get(concept, [])]
    return groups.card(concept, words, sought) | {"labels": short_labels}
