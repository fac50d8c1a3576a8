"""The page of one word: the concepts that its occurrences fall in."""

import numpy as np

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
    matches = index.words_like(typed)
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
    # The other sentences that hold the word's letters are no words to offer.
    commonest = matches.holding[:0] if index.words.of_sentences else matches.holding[: _SIMILAR + len(matches.whole)]
    similar = commonest[~np.isin(commonest, matches.whole)][:_SIMILAR]
    return {
        "occurrences": len(members),
        "concepts": len(concepts),
        "order": in_order,
        "senses": senses,
        "byLayer": by_layer,
        "spellings": [
            (other, int(index.occurrences_of(index.spelled_as(other)).sum())) for other in index.other_spellings(typed)
        ],
        "similar": index.words.spellings.take(similar).to_pylist(),
    }
