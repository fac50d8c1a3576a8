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
from lc_ray.labels.answers import CONSOLIDATED
from lc_ray.labels.store import LabelStore
from lc_ray.progress import Reporter
from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored

Json = dict[str, Any]
_CARD_WORDS, _ALL_WORDS, _SENTENCES, _NEAREST, _WAYS, _BRANCHES, _SENSES = 16, 80, 8, 6, 4, 8, 30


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
    def __init__(self, stored: Stored, reporter: Reporter) -> None:
        run, self.stored, self.store = Run(stored), stored, LabelStore(stored.folder)
        self.store.answers()
        self._layers: dict[int, Layer] = {}
        with reporter.task("Indexing", len(run.layers), "layers") as advance:
            self.index, alignment, unions = Index(stored), run.alignment(), run.unions()
            for number in run.layers:
                self._layers[number] = Layer(stored, self.index, number, alignment, unions)
                advance(1)
        self.overview: Json = overview(stored) | {
            "served": True,
            "hasStability": any(layer.own.stability for layer in self._layers.values()),
        }
        for row in self.overview["layers"]:
            row["mostK"] = self._layers[row["layer"]].most_k

    def layer(self, number: int, clustering: str | None = None) -> Layer:
        if number not in self._layers:
            raise MissingPartError(f"The run has no layer {number}.")
        if clustering not in (None, self._layers[number].clustering.id):
            raise InputError("The run has other concepts now. Reload the page.")
        return self._layers[number]

    def labels(self, layer: Layer, groups: Groups) -> Labels:
        """Consolidated labels and models' suggestions. An annotator's own are never among them."""
        found: dict[int, list[Json]] = defaultdict(list)
        for answer in self.store.answers() if groups is layer.own else []:
            if answer.item[:2] == (layer.number, layer.clustering.id) and (
                answer.model or answer.annotator == CONSOLIDATED
            ):
                for concept in answer.concepts:
                    about = {"model": answer.model, "score": answer.score, "prompt": answer.prompt}
                    found[concept] += [{"label": label, **about} for label in answer.labels]
        return {
            n: sorted({(x["label"], x["model"]): x for x in own}.values(), key=_by_model) for n, own in found.items()
        }

    def concepts(self, place: Place) -> Json:
        layer = self.layer(place.layer)
        groups, _ = layer.at(place.k)
        labels = self.labels(layer, groups)
        chosen, words = select(self.index, groups, labels, place.q, place.filter, place.sort)
        shown = chosen[place.offset : place.offset + place.limit]
        return {"total": len(chosen), "concepts": [_card(groups, labels, n, _CARD_WORDS, words) for n in shown]}

    def concept(self, place: Place) -> Json:
        layer = self.layer(place.layer)
        groups, nodes = layer.at(place.k)
        labels, members = self.labels(layer, groups), self._members(place)
        found: Json = {"sentences": self.sentences(place)["sentences"]}
        if (n := place.concept) is not None:
            chosen, words = select(self.index, groups, labels, place.q, place.filter, place.sort)
            found["concept"] = _card(groups, labels, n, _ALL_WORDS, words) | {"labels": labels.get(n, [])}
            if n in chosen:
                at = chosen.index(n)
                found |= {"previous": chosen[at - 1] if at else None, "next": next(iter(chosen[at + 1 :]), None)}
            if groups is layer.own and layer.has_vectors:
                found["nearest"] = [_card(groups, labels, m, _CARD_WORDS) for m in layer.geometry.nearest(n, _NEAREST)]
        if layer.tree and nodes is not None:
            node = place.node if n is None else int(nodes[n])
            assert node is not None
            found["tree"] = self._relatives(layer, groups, nodes, node)
            found.setdefault("concept", None if n is not None else self._node(layer, groups, nodes, node, _ALL_WORDS))
        numbers = list(self._layers)
        at = numbers.index(layer.number)
        found["origin"] = self._flow(members, self._layers[numbers[at - 1]]) if at else None
        found["flow"] = self._flow(members, self._layers[numbers[at + 1]]) if at + 1 < len(numbers) else None
        return found

    def sentences(self, place: Place) -> Json:
        """Different words first, from the most frequent down; or all of one word."""
        members = self._members(place)
        words, total = self.index.word_id[members], len(members)
        if place.word:
            ids, whole = self.index.words_like(place.word)
            members = members[np.isin(words, [n for n in ids[whole] if self.index.words[n] == place.word])]
            total = len(members)
        else:
            counts = np.bincount(words)
            first = np.argsort(-counts, kind="stable")[: place.offset + _SENTENCES]  # no others are reached
            needed = np.flatnonzero(np.isin(words, first))
            order = needed[np.argsort(words[needed], kind="stable")]
            members, words = members[order], words[order]
            turn = np.arange(len(words)) - np.searchsorted(words, words)
            members = members[np.lexsort((-counts[words], turn))]
        return {"total": total, "sentences": self.index.in_context(members[place.offset :][:_SENTENCES])}

    def word(self, place: Place) -> Json:
        """The concepts that a word's occurrences fall in, in any letter case."""
        layer, (ids, whole) = self.layer(place.layer), self.index.words_like(place.word.strip())
        members, labels = np.flatnonzero(self.index.has_word(ids[whole])), self.labels(layer, layer.own)
        concepts, counts = np.unique(layer.own.labels[members], return_counts=True)
        order = np.argsort(-counts, kind="stable")[:_SENSES]
        examples = [members[layer.own.labels[members] == concepts[i]][:4] for i in order]
        sentences = iter(self.index.in_context([token for own in examples for token in own]))
        return {
            "occurrences": len(members),
            "concepts": len(concepts),
            "senses": [
                {
                    "concept": _card(layer.own, labels, int(concepts[i]), _CARD_WORDS, ids[whole]),
                    "count": int(counts[i]),
                    "sentences": [next(sentences) for _ in own],
                }
                for i, own in zip(order, examples, strict=True)
            ],
            "byLayer": [
                {"layer": n, "counts": sorted(np.unique(own.own.labels[members], return_counts=True)[1].tolist())[::-1]}
                for n, own in self._layers.items()
            ],
            "similar": [self.index.words[n] for n in ids[~whole][:12]],
        }

    def map(self, place: Place) -> Json:
        layer = self.layer(place.layer)
        groups, labels = layer.own, self.labels(layer, layer.own)
        chosen, _ = select(self.index, groups, labels, place.q, place.filter, "size")
        found, branch = set(chosen), np.zeros(groups.k, np.int64)
        if layer.tree:
            branch[groups.labels] = layer.tree.cut(min(_BRANCHES, groups.k))[0]
        points = zip(
            layer.places().astype(float).round(4).tolist(), groups.sizes.tolist(), branch.tolist(), strict=True
        )
        return {
            "points": [
                {"concept": n, "x": x, "y": y, "size": size, "branch": own, "name": groups.name(n), "found": n in found}
                for n, ((x, y), size, own) in enumerate(points)
            ]
        }

    def card(self, layer: Layer, concepts: list[int]) -> list[Json]:
        labels = self.labels(layer, layer.own)
        return [_card(layer.own, labels, n, _CARD_WORDS) for n in concepts]

    def _members(self, place: Place) -> np.ndarray:
        layer = self.layer(place.layer, place.clustering)
        if place.concept is None and place.node is None:
            raise InputError("Give a concept or a node.")
        if place.concept is not None and 0 <= place.concept < (groups := layer.at(place.k)[0]).k:
            return groups.members(place.concept)
        if place.concept is None and layer.tree and place.node is not None and 0 <= place.node <= layer.tree.root:
            return layer.tree.members(place.node)
        raise MissingPartError(f"Layer {place.layer} has no such concept.")

    def _node(self, layer: Layer, groups: Groups, nodes: np.ndarray, node: int, words: int) -> Json:
        """A card that names a concept if the node is one of `groups`, and else the node."""
        assert layer.tree is not None
        if len(same := np.flatnonzero(nodes == node)):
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
        return {name: [self._node(layer, groups, nodes, n, _CARD_WORDS) for n in own] for name, own in kin.items()}

    def _flow(self, members: np.ndarray, other: Layer) -> Json:
        counts = np.bincount(other.own.labels[members], minlength=other.own.k)
        main = [n for n in np.argsort(-counts, kind="stable")[:_WAYS].tolist() if counts[n]]
        most = 2 * counts[main[0]]
        return {
            "layer": other.number,
            "fate": "split" if most <= len(members) else "kept" if most > other.own.sizes[main[0]] else "merged",
            "to": [
                {"concept": {"concept": n, "name": other.own.name(n)}, "share": round(counts[n] / len(members), 3)}
                for n in main
            ],
        }


def _by_model(label: Json) -> bool:
    return label["model"] is not None


def _card(groups: Groups, labels: Labels, concept: int, words: int, first: Any = ()) -> Json:
    short = [label | {"prompt": None} for label in labels.get(concept, [])]
    return groups.card(concept, words, first) | {"labels": short}
