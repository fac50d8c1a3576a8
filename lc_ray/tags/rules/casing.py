"""The use of capital letters in a word."""

from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.rules import Rule, TagsByOccurrence
from lc_ray.tags.tag_set import TagSet


def casing(word: str) -> list[str]:
    """Tag a word as title (Oslo, I, Wal-Mart), upper (NATO, U.S.) or mixed (iPod, McCain). Lower case has no tag."""
    is_capital = [letter.isupper() for letter in word if letter.isupper() or letter.islower()]
    if not any(is_capital):
        return []
    if all(is_capital) and len(is_capital) > 1:
        return ["upper"]
    only_first_is_capital = is_capital[0] and not any(is_capital[1:])
    if word.istitle() or only_first_is_capital:
        return ["title"]
    return ["mixed"]


def _tag(batch: OccurrenceBatch, tagset: TagSet) -> TagsByOccurrence:
    return batch.tag_by_type(casing)


RULE = Rule("casing", "Title, upper or mixed case", _tag, order=40)
