"""The categories that a user's lexicon gives to words and phrases."""

from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.rules import Rule, TagsByOccurrence
from lc_ray.tags.tag_set import TagSet


def _tag(batch: OccurrenceBatch, tagset: TagSet) -> TagsByOccurrence:
    lexicons = {language: batch.lexicons[tagset.name].for_language(language) for language in set(batch.languages)}
    for sentence, position in batch.places:
        yield lexicons[batch.languages[sentence]].tags(batch.sentences[sentence], position)


DICTIONARY = Rule("dic", "The categories of a dictionary in LIWC's format", _tag, built_in=False)
TABLE = Rule("table", "The categories of a table of words", _tag, built_in=False)
