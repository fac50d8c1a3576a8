"""The rules that give occurrences their tags, one module each.

To add a rule, add a module here that defines a `Rule`. It becomes a built-in tag set of the same name, and nothing
else has to list it. `casing.py` is a short example. Every module here is imported whenever the tag sets are listed, so
a slow import belongs inside a function.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from lc_ray.declarations import declared_in
from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.of_spans import Combine, of_every_word
from lc_ray.tags.tag_set import TagSet

TagsByOccurrence = Iterator[list[str]]


@dataclass(frozen=True)
class Rule:
    """A way to tag occurrences.

    Attributes:
        name: The rule's name, which is also that of its built-in tag set.
        description: What the tags say, as a report shows it.
        apply: Yields the list of tags of each occurrence in a batch. It is None if the tags are made elsewhere.
        needs: The NLTK packages that the rule reads. A rule that needs any is used only for English.
        order: The tag set's place among the built-in ones, lowest first. By default it comes after the package's.
        built_in: False for a rule that has no tag set until the user names a source, such as a lexicon.
        takes_affixes: Whether the rule matches a list of affixes, which the user may replace.
        of_phrase: Makes a phrase's tags from those of its words.
    """

    name: str
    description: str
    apply: Callable[[OccurrenceBatch, TagSet], TagsByOccurrence] | None
    needs: tuple[str, ...] = ()
    order: int = 1000
    built_in: bool = True
    takes_affixes: bool = False
    of_phrase: Combine = of_every_word


def all_rules() -> list[Rule]:
    """List the rules that this folder's modules declare, by their order and then by name."""
    rules = declared_in(sys.modules[__name__], Rule)
    return sorted(rules, key=lambda rule: (rule.order, rule.name))


def at_most_one(tags: Iterable[str | None]) -> TagsByOccurrence:
    """Turn each occurrence's only tag, or None, into its list of tags."""
    return ([] if tag is None else [tag] for tag in tags)
