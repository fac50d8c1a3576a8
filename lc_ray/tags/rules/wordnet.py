"""WordNet's broad classes of meaning, such as noun.food."""

from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.of_spans import of_last_word
from lc_ray.tags.rules import Rule, TagsByOccurrence, at_most_one
from lc_ray.tags.tag_set import NLTK_TAGGER, NLTK_WORDNET, TagSet


def _tag(batch: OccurrenceBatch, tagset: TagSet) -> TagsByOccurrence:
    from lc_ray.tags.nltk_tags import lexicographer_class

    return at_most_one(map(lexicographer_class, batch.words, batch.parts_of_speech))


RULE = Rule(
    "wordnet",
    "WordNet's class for the lemma's commonest sense",
    _tag,
    needs=(NLTK_TAGGER, NLTK_WORDNET),
    order=90,
    of_phrase=of_last_word,
)
