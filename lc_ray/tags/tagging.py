"""Tagging the chosen occurrences of a shard. A new kind of tag set is one more entry in RULES."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from lc_ray.tags import lexical
from lc_ray.tags.catalogue import LEXICONS, TagSet
from lc_ray.tags.coarse import coarse
from lc_ray.tags.lexicon import Lexicon

_NO_TAG = {"", "O", "_", "N/A"}


class Shard:
    """Occurrence i is word `position[i]` of row `sentence[i]`. What several tag sets need is computed once."""

    def __init__(
        self, sentences: pa.Table, sentence: np.ndarray, position: np.ndarray, lexicons: Mapping[str, Lexicon]
    ) -> None:
        self.table, self.lexicons = sentences, lexicons
        self.sentences: list[list[str]] = sentences["words"].to_pylist()
        self.places: list[tuple[int, int]] = list(zip(sentence.tolist(), position.tolist(), strict=True))
        self.words: list[str] = self.pick(self.sentences)

    def pick(self, by_sentence: Sequence[Sequence[str] | None]) -> list:
        """Each occurrence's entry in lists that run parallel to the sentences; None where a list is absent."""
        return [None if (row := by_sentence[s]) is None else row[p] for s, p in self.places]

    @cached_property
    def pos(self) -> list[str]:
        from lc_ray.tags.nltk_tags import part_of_speech

        return self.pick([part_of_speech(words) for words in self.sentences])


def tag(shard: Shard, tagset: TagSet, first_token: int) -> pa.Table:
    """token_id, tag: a row for each tag that an occurrence has."""
    return _table(RULES[tagset.rule](shard, tagset), tagset, first_token)


def from_labels(labels: Iterable[str | None], tagset: TagSet, first_token: int) -> pa.Table:
    """As `tag`, from each occurrence's label."""
    return _table(map(tags_in, labels), tagset, first_token)


def tags_in(label: str | None) -> list[str]:
    """`a|||b` is two tags. `O`, `N/A` and the like are none."""
    tags = dict.fromkeys((label or "").split("|||"))
    return [tag for tag in tags if tag not in _NO_TAG and not tag.endswith("_UNK")]


def _table(by_occurrence: Iterable[list[str]], tagset: TagSet, first_token: int) -> pa.Table:
    found = [sorted(set(map(coarse, tags))) for tags in by_occurrence] if tagset.coarse else list(by_occurrence)
    token_ids = np.repeat(np.arange(len(found)) + first_token, [len(tags) for tags in found])
    return pa.table({"token_id": token_ids, "tag": pa.array([t for tags in found for t in tags], pa.string())})


def _by_type(shard: Shard, rule: Callable[[str], list[str]]) -> Iterator[list[str]]:
    tags = {word: rule(word) for word in set(shard.words)}
    return (tags[word] for word in shard.words)


def _affixes(match: Callable[[str, Set[str], int], list[str]], shard: Shard, tagset: TagSet) -> Iterator[list[str]]:
    listed = set(tagset.affixes or ())
    longest = max(map(len, listed))
    return _by_type(shard, lambda word: match(word, listed, longest))


def _at_most_one(tags: Iterable[str | None]) -> Iterator[list[str]]:
    return ([] if tag is None else [tag] for tag in tags)


def _first_word(shard: Shard, _: TagSet) -> Iterator[list[str]]:
    return _at_most_one("first_word" if p == 0 else None for _, p in shard.places)


def _last_word(shard: Shard, _: TagSet) -> Iterator[list[str]]:
    last = [lexical.last_position(words) for words in shard.sentences]
    return _at_most_one("last_word" if p == last[s] else None for s, p in shard.places)


def _wordnet(shard: Shard, _: TagSet) -> Iterator[list[str]]:
    from lc_ray.tags.nltk_tags import lexicographer_class

    return _at_most_one(map(lexicographer_class, shard.words, shard.pos))


def _column(shard: Shard, tagset: TagSet) -> Iterator[list[str]]:
    if tagset.content not in shard.table.column_names:  # these sentences are from a file without it
        return _at_most_one(None for _ in shard.places)
    return map(tags_in, shard.pick(shard.table[tagset.content].to_pylist()))


def _lexicon(shard: Shard, tagset: TagSet) -> Iterator[list[str]]:
    return (shard.lexicons[tagset.name].tags(shard.sentences[s], p) for s, p in shard.places)


RULES: dict[str, Callable[[Shard, TagSet], Iterator[list[str]]]] = {
    "prefix": partial(_affixes, lexical.prefixes),
    "suffix": partial(_affixes, lexical.suffixes),
    "casing": lambda shard, _: _by_type(shard, lexical.casing),
    "first_word": _first_word,
    "last_word": _last_word,
    "pos": lambda shard, _: _at_most_one(shard.pos),
    "wordnet": _wordnet,
    "column": _column,
    **dict.fromkeys(LEXICONS, _lexicon),
}
