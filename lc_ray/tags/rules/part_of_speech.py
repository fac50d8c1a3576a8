"""Parts of speech, from NLTK's tagger."""

from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.of_spans import of_last_word
from lc_ray.tags.rules import Rule, TagsByOccurrence, at_most_one
from lc_ray.tags.tag_set import COARSE_POS, NLTK_TAGGER, TagSet


def _tag(batch: OccurrenceBatch, tagset: TagSet) -> TagsByOccurrence:
    return at_most_one(batch.parts_of_speech)


# The last word of an English compound, as in `prime minister`, says what kind of word the whole is.
FINE = Rule(
    "pos",
    "Penn Treebank part of speech, by NLTK's tagger",
    _tag,
    needs=(NLTK_TAGGER,),
    order=70,
    of_phrase=of_last_word,
)
# A run replaces this tag set by a coarsened copy of its `pos`, which may come from a column or a tagger.
COARSE = Rule(COARSE_POS, "Made from whichever tag set is called pos", apply=None, order=80)
