"""The occurrences that are tagged together, as the rules see them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from lc_ray.tags.lexicon import Lexicon
    from lc_ray.tags.tag_set import TagSet


class OccurrenceBatch:
    """Some occurrences with their sentences. What several rules need is computed once.

    Occurrence i is word `position[i]` in row `sentence[i]` of the table `sentences`.

    Attributes:
        table: The sentences, with all the corpus's columns.
        lexicons: The lexicon of each tag set that has one, by the tag set's name.
        sentences: The words of each sentence.
        places: The row and the position of each occurrence.
        words: The word of each occurrence.
    """

    def __init__(
        self,
        sentences: "pa.Table",
        sentence: "np.ndarray",
        position: "np.ndarray",
        lexicons: Mapping[str, "Lexicon"],
        language: str = "en",
    ) -> None:
        self.table = sentences
        self._language = language
        self.lexicons = lexicons
        self.sentences: list[list[str]] = sentences["words"].to_pylist()
        self.places: list[tuple[int, int]] = list(zip(sentence.tolist(), position.tolist(), strict=True))
        self.words: list[str] = self.pick(self.sentences)

    @cached_property
    def languages(self) -> list[str]:
        """Each sentence's language: its own if the table has that, or else the batch's."""
        from lc_ray.corpus.languages import LANGUAGE_CODE

        if LANGUAGE_CODE in self.table.column_names:
            return self.table[LANGUAGE_CODE].to_pylist()
        return [self._language] * len(self.sentences)

    def pick(self, by_sentence: Sequence[Sequence[str] | None]) -> list:
        """Pick each occurrence's value from a list for each sentence. A sentence without a list gives None."""
        picked = []
        for sentence, position in self.places:
            values = by_sentence[sentence]
            picked.append(None if values is None else values[position])
        return picked

    def tag_by_type(self, tags_of: Callable[[str], list[str]]) -> Iterator[list[str]]:
        """Tag each occurrence by its spelling alone, calling `tags_of` once for each word type."""
        tags = {word: tags_of(word) for word in set(self.words)}
        return (tags[word] for word in self.words)

    def only_in_english(
        self, rule: "Callable[[OccurrenceBatch, TagSet], Iterator[list[str]]]", tagset: "TagSet"
    ) -> Iterator[list[str]]:
        """Tag the occurrences in English sentences by a rule, and give the others no tags."""
        from lc_ray.corpus.languages import LANGUAGE_CODE

        if LANGUAGE_CODE not in self.table.column_names:
            return rule(self, tagset)
        is_english, english = self._english_part
        tags = rule(english, tagset)
        return (next(tags) if is_english[sentence] else [] for sentence, _ in self.places)

    @cached_property
    def _english_part(self) -> "tuple[np.ndarray, OccurrenceBatch]":
        """Mark the English sentences, and make a batch of those alone."""
        import numpy as np

        from lc_ray.corpus.languages import LANGUAGE_CODE
        from lc_ray.corpus.words import ENGLISH

        is_english = np.array(self.table[LANGUAGE_CODE].to_pylist()) == ENGLISH
        sentence, position = np.array(self.places, np.int64).reshape(-1, 2).T
        kept = is_english[sentence]
        new_row = np.cumsum(is_english) - 1
        part = OccurrenceBatch(self.table.filter(is_english), new_row[sentence[kept]], position[kept], self.lexicons)
        return is_english, part

    @cached_property
    def parts_of_speech(self) -> list[str]:
        """The Penn Treebank tag that NLTK gives each occurrence."""
        from lc_ray.tags.nltk_tags import part_of_speech

        return self.pick([part_of_speech(words) for words in self.sentences])
