"""The page of one word: the concepts that its occurrences fall in."""

import numpy as np
import pyarrow.compute as pc

from lc_ray.explorer.index import Index
from lc_ray.explorer.views import Json, Place, Views

# A word's concepts at a time, the sentences for each, and other words that hold it.
_SENSES = 30
_EXAMPLES = 4
_SIMILAR = 12


def word(views: Views, place: Place) -> Json:
    """Show a stretch of a word's concepts, from that with most of its occurrences down. Only this spelling counts."""
    layer = views.layer(place.layer)
    index = views.index
    typed = " ".join(place.word.split())
    exact = index.spelled_as(typed)
    members = np.flatnonzero(index.occurrences_of(exact))
    concept_of = layer.concepts.assignment()[members]
    concepts, counts = np.unique(concept_of, return_counts=True)
    in_order = concepts[np.argsort(-counts, kind="stable")].tolist()

    senses = []
    for card in views.cards(layer, in_order[place.offset : place.offset + _SENSES], sought=[exact]):
        own = members[concept_of == card["concept"]]
        senses.append({"concept": card, "count": len(own), "sentences": index.in_context(own[:_EXAMPLES])})
    by_layer = []
    for other in views.layers.values():
        _, sizes = np.unique(other.concepts.assignment()[members], return_counts=True)
        by_layer.append({"layer": other.number, "counts": sorted(sizes.tolist(), reverse=True)})
    return {
        "occurrences": len(members),
        "concepts": len(concepts),
        "order": in_order,
        "senses": senses,
        "byLayer": by_layer,
        "spellings": [
            (other, int(index.occurrences_of(index.spelled_as(other)).sum())) for other in index.other_spellings(typed)
        ],
        "similar": _longer_words(index, typed),
    }


def _longer_words(index: Index, typed: str) -> list[str]:
    """List the commonest words that hold the typed one. Its capitals, if it has any, must be theirs too."""
    # The other sentences that hold the word's letters are no words to offer.
    if index.words.of_sentences:
        return []
    matches = index.words_like(typed)
    longer = index.words.spellings.take(np.setdiff1d(matches.holding, matches.whole))
    if typed != typed.lower():
        longer = longer.filter(pc.match_substring(longer, typed))
    return longer[:_SIMILAR].to_pylist()
