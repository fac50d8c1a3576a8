"""The page of one concept, or of one node of the tree: its words, sentences, relatives and fate."""

from typing import NamedTuple

import numpy as np

from lc_ray.errors import InputError, MissingPartError
from lc_ray.explorer.groups import PORTRAIT_WORDS, Groups, Portrait
from lc_ray.explorer.layers import Layer
from lc_ray.explorer.tree import Stretch
from lc_ray.explorer.views import CARD_WORDS, Json, Place, Views
from lc_ray.labels.answers import CONSOLIDATED

# A concept's sentences at a time, its nearest concepts, and the concepts that it flows into.
_SENTENCES = 8
_NEAREST = 6
_DESTINATIONS = 4
# The page of a node with this many occurrences is slow to make, and so is kept.
HUGE_NODE = 500_000


class _Subject(NamedTuple):
    """What a page is about. `stretch` is its node, unless it is one of the run's own concepts."""

    layer: Layer
    groups: Groups
    members: np.ndarray
    portrait: Portrait
    stretch: Stretch | None


def concept(views: Views, place: Place) -> Json:
    """Describe a concept or a node, with its first sentences and its fate in the layers around."""
    subject = _subject(views, place)
    page = dict(_surroundings(views, place, subject))
    if place.concept is not None:
        page |= _among_others(views, place, subject, place.concept)
    else:
        assert subject.stretch is not None
        (page["concept"],) = _node_cards(views, subject, [subject.stretch], PORTRAIT_WORDS)
    return page | relatives(views, place) if place.relatives else page


def _surroundings(views: Views, place: Place, subject: _Subject) -> Json:
    """Give a subject's first sentences, and where its occurrences are in the layers before and after."""
    layer = subject.layer
    if subject.stretch and subject.stretch in layer.huge_pages and not (place.word or place.offset):
        return layer.huge_pages[subject.stretch]
    layers = list(views.layers.values())
    at = layers.index(layer)
    page = {
        "sentences": sentences(views, place)["sentences"],
        "origin": _flow(subject.members, layers[at - 1]) if at > 0 else None,
        "flow": _flow(subject.members, layers[at + 1]) if at + 1 < len(layers) else None,
    }
    if subject.stretch and subject.stretch.size >= HUGE_NODE and not (place.word or place.offset):
        layer.huge_pages[subject.stretch] = page
    return page


def relatives(views: Views, place: Place) -> Json:
    """Give a concept's place in the tree and its nearest concepts. In a large run, the first call may take long."""
    subject = _subject(views, place)
    layer = subject.layer
    page: Json = {}
    if layer.has_tree:
        tree = layer.nodes.tree
        stretch = subject.stretch or layer.stretches(subject.groups)[place.concept or 0]
        parent = tree.parent(stretch)
        kin = {
            "parent": [parent] if parent else [],
            "sibling": [child for child in tree.children(parent) if child != stretch] if parent else [],
            "parts": tree.children(stretch),
        }
        page["tree"] = {name: _node_cards(views, subject, stretches, CARD_WORDS) for name, stretches in kin.items()}
    if place.concept is not None and subject.groups is layer.concepts and layer.has_vectors:
        page["nearest"] = views.cards(layer, layer.geometry.nearest(place.concept, _NEAREST))
    return page


def words(views: Views, place: Place) -> Json:
    """List a stretch of a concept's words, from the most frequent down."""
    counted = views.index.words.count(_subject(views, place).members)
    listed = views.index.words.spelled(counted, place.offset, place.offset + place.limit)
    return {"total": len(counted.words), "words": listed}


def sentences(views: Views, place: Place) -> Json:
    """List a page of a concept's sentences: those of `place.word`, or else each word's in turn."""
    subject = _subject(views, place)
    index = views.index
    needed = place.offset + _SENTENCES
    if place.word:
        chosen = index.spelled_as(place.word)
    elif needed <= PORTRAIT_WORDS:
        # Rarer words than these wouldn't get their turn on this page.
        chosen = subject.portrait.commonest.words[:needed]
    else:
        chosen = index.words.count(subject.members).words[:needed]
    token_ids = index.words.in_turns(subject.members, chosen)
    total = len(token_ids) if place.word else len(subject.members)
    return {"total": total, "sentences": index.in_context(token_ids[place.offset : needed])}


def _subject(views: Views, place: Place) -> _Subject:
    """Find the concept that the page shows, or failing that its node."""
    layer = views.layer(place.layer, place.clustering)
    groups = layer.at(place.k)
    if place.concept is not None:
        if 0 <= place.concept < groups.k:
            stretch = None if groups is layer.concepts else layer.stretches(groups)[place.concept]
            return _Subject(layer, groups, groups.members(place.concept), groups.portraits([place.concept])[0], stretch)
    elif place.node is None:
        raise InputError("Give a concept or a node.")
    elif layer.has_tree and 0 <= place.node <= layer.nodes.tree.root:
        stretch = layer.nodes.tree.stretch_of(place.node)
        return _Subject(layer, groups, layer.nodes.tree.members(stretch), layer.nodes.portraits([stretch])[0], stretch)
    raise MissingPartError(f"Layer {place.layer} has no such concept.")


def _among_others(views: Views, place: Place, subject: _Subject, number: int) -> Json:
    """Give a concept's full card, its neighbours in the search's results, and its agreed answer."""
    layer = subject.layer
    chosen, sought, _ = views.select(place)
    (card,) = views.cards(layer, [number], subject.groups, PORTRAIT_WORDS, sought)
    page: Json = {"concept": card | {"labels": views.labels(layer, subject.groups).get(number, [])}}
    if number in chosen:
        at = chosen.index(number)
        page["previous"] = chosen[at - 1] if at > 0 else None
        page["next"] = chosen[at + 1] if at + 1 < len(chosen) else None
    if subject.groups is layer.concepts:
        page["agreed"] = {"clustering": layer.clustering.id, "answer": None, "labels": [], "time": None}
        key = ((layer.number, layer.clustering.id, "q1", number), CONSOLIDATED, False)
        with views.store.lock:
            history = views.store.history()
            page["agreed"]["as_of"] = history.latest_time
            for entry in history.of_key(key)[-1:]:
                page["agreed"] |= {name: getattr(entry.answer, name) for name in ("answer", "labels", "time")}
    return page


def _node_cards(views: Views, subject: _Subject, stretches: list[Stretch], word_count: int) -> list[Json]:
    """Make the cards of some nodes. A node that is one of the subject's concepts gets that concept's card."""
    layer = subject.layer
    concepts = layer.stretches(subject.groups)
    cards = []
    for stretch, portrait in zip(stretches, layer.nodes.portraits(stretches), strict=True):
        if stretch in concepts:
            cards += views.cards(layer, [concepts.index(stretch)], subject.groups, word_count)
        else:
            tree = layer.nodes.tree
            place = {"concept": None, "node": tree.number_of(stretch), "k": tree.fewest_k(stretch)}
            cards.append(portrait.card(views.index, word_count) | place)
    return cards


def _flow(members: np.ndarray, other: Layer) -> Json:
    """Say which concepts of another layer these occurrences are in, and whether they stay together there."""
    groups = other.concepts
    counts = np.bincount(groups.assignment()[members], minlength=groups.k)
    largest_first = np.argsort(-counts, kind="stable")[:_DESTINATIONS].tolist()
    destinations = [number for number in largest_first if counts[number]]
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
