"""Character n-grams. They belong to a concept and not to an occurrence, so `align/ngrams.py` finds them."""

from lc_ray.tags.rules import Rule
from lc_ray.tags.tag_set import NGRAM

RULE = Rule(NGRAM, "A run of two or more characters that the words share", apply=None, order=10)
