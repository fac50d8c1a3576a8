"""Tagging a batch of occurrences, as a table with a row for each tag that an occurrence has."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from lc_ray.corpus.spans import Spans
from lc_ray.corpus.units import SENTENCE, WORD
from lc_ray.tags.coarse import coarse
from lc_ray.tags.of_spans import Combine, of_any_word, of_every_word
from lc_ray.tags.rules import all_rules
from lc_ray.tags.tag_set import TagSet, tags_in

# These are the functions that tag a batch, by the name of their rule.
RULES = {rule.name: rule.apply for rule in all_rules() if rule.apply}
_OF_PHRASES = {rule.name: rule.of_phrase for rule in all_rules()}


class Occurrences:
    """Some consecutive occurrences, and the words to tag for them. A phrase or a sentence covers several.

    The first occurrence has the id `first_token`. `length` is None where `unit` is "word".

    Attributes:
        sentence: The row in `sentences` of each word to tag.
        position: The position of each word to tag.
    """

    def __init__(
        self,
        sentences: pa.ListArray,
        sentence: np.ndarray,
        position: np.ndarray,
        length: np.ndarray | None = None,
        unit: str = WORD,
        first_token: int = 0,
    ) -> None:
        self._unit = unit
        self._first_token = first_token
        self._sentence_of_occurrence = sentence
        self._rows_by_span = None
        self.sentence = sentence
        self.position = position
        if length is not None:
            self.sentence, self.position, self._rows_by_span = Spans(sentence, position, length).words(sentences)

    def from_words(self, by_word: Iterable[list[str]], tagset: TagSet) -> pa.Table:
        """Make the table of `token_id` and `tag`, given the tags of each word to tag."""
        tag_lists = _coarsened(by_word, tagset)
        if self._rows_by_span is None:
            return _table(tag_lists, self._first_token)
        combine: Combine = of_any_word if self._unit == SENTENCE else _OF_PHRASES.get(tagset.rule, of_every_word)
        by_span = [combine([tag_lists[row] for row in rows]) for rows in self._rows_by_span]
        return _table(by_span, self._first_token)

    def from_sentences(self, by_sentence: list[list[str]]) -> pa.Table:
        """Make the table of `token_id` and `tag`, given the tags of each sentence."""
        return _table([by_sentence[row] for row in self._sentence_of_occurrence], self._first_token)

    def from_labels(self, labels: Iterable[str | None], tagset: TagSet) -> pa.Table:
        """Make the table of `token_id` and `tag` from a label for each word to tag, as a file or a tagger gives it."""
        return self.from_words(map(tags_in, labels), tagset)


def from_labels(labels: Iterable[str | None], tagset: TagSet, first_token: int) -> pa.Table:
    """Make the table of `token_id`, from `first_token` on, and `tag`, given a label for each of some words."""
    return _table(_coarsened(map(tags_in, labels), tagset), first_token)


def _coarsened(by_word: Iterable[list[str]], tagset: TagSet) -> list[list[str]]:
    if tagset.coarse:
        return [sorted(set(map(coarse, tags))) for tags in by_word]
    return list(by_word)


def _table(tag_lists: list[list[str]], first_token: int) -> pa.Table:
    token_ids = np.repeat(np.arange(len(tag_lists)) + first_token, [len(tags) for tags in tag_lists])
    all_tags = [name for tags in tag_lists for name in tags]
    return pa.table({"token_id": token_ids, "tag": pa.array(all_tags, pa.string())})
