"""A run's occurrences as numbers of words, which is the quick way to count the words of any group of them."""

import threading
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.units import SENTENCE
from lc_ray.corpus.words import rows_of
from lc_ray.run.keywords import MOST_KEYWORDS, Keywords
from lc_ray.run.names import CANDIDATES, distinctiveness, name_of, words_of_name
from lc_ray.run.stored import Stored


class WordCounts(NamedTuple):
    """Some words' numbers and how often each occurs, from the most frequent down."""

    words: np.ndarray
    counts: np.ndarray


def count_words(numbers: np.ndarray) -> WordCounts:
    """Count some occurrences' words, given as numbers."""
    words, counts = np.unique(numbers, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return WordCounts(words[order], counts[order])


class WordIndex:
    """The words of a run's occurrences. Several threads may use it at once.

    Attributes:
        spellings: The vocabulary. A word's number is its place here. Those commoner in the corpus come first.
        of_sentences: Whether the occurrences are sentences. Each distinct sentence then counts as a word.
    """

    def __init__(self, stored: Stored) -> None:
        vocabulary = stored.table("occurrences", "vocabulary")
        words = vocabulary["word"].combine_chunks()
        is_sorted = pc.all(pc.less(words[:-1], words[1:]), min_count=0).as_py()
        by_spelling = np.arange(len(words)) if is_sorted else pc.sort_indices(words).to_numpy()
        counts = vocabulary["count"].to_numpy()[by_spelling]
        by_count = np.argsort(-counts, kind="stable")
        self.spellings: pa.Array = words.take(by_spelling[by_count])
        self._share_of_corpus = counts[by_count] / counts.sum()
        # Each occurrence's word is held as text, until `of_occurrence` puts the numbers in its place.
        self._occurrences: pa.ChunkedArray | np.ndarray = stored.table("occurrences", "tokens", ["word"])["word"]
        self._numbering = threading.Lock()
        self.of_sentences = stored.unit == SENTENCE
        self._keywords = Keywords(self.spellings, np.bincount(self.of_occurrence)) if self.of_sentences else None

    @property
    def of_occurrence(self) -> np.ndarray:
        """Each occurrence's word number. For millions of occurrences, the first use takes a second or two."""
        with self._numbering:
            if not isinstance(self._occurrences, np.ndarray):
                self._occurrences = pc.index_in(self._occurrences, self.spellings).to_numpy()
            return self._occurrences

    def numbers(self, token_ids: np.ndarray) -> np.ndarray:
        """Give the word numbers of some occurrences, without waiting for all to be numbered."""
        occurrences = self._occurrences
        if isinstance(occurrences, np.ndarray):
            return occurrences[token_ids]
        words = occurrences.take(token_ids).combine_chunks().dictionary_encode()
        return rows_of(words.dictionary, self.spellings)[words.indices.to_numpy()]

    def count(self, token_ids: np.ndarray) -> WordCounts:
        """Count the words of some occurrences."""
        return count_words(self.of_occurrence[token_ids])

    def spelled(self, counted: WordCounts, start: int = 0, stop: int | None = None) -> list[tuple[str, int]]:
        """List a stretch of counted words as (spelling, count)."""
        spellings = self.spellings.take(counted.words[start:stop]).to_pylist()
        return list(zip(spellings, counted.counts[start:stop].tolist(), strict=True))

    def words_in_name(self, counted: WordCounts) -> list[str]:
        """Choose the words that name a group of words or phrases, given all of its counted ones."""
        scores = distinctiveness(counted.counts, int(counted.counts.sum()), self._share_of_corpus[counted.words])
        best = np.argsort(-scores, kind="stable")[:CANDIDATES]
        return words_of_name(self.spellings.take(counted.words[best]).to_pylist())

    def name(self, counted: WordCounts, keywords: list[tuple[str, int]] | None) -> str:
        """Name a group as `Run.summary` does. One of sentences is named after its `keywords`."""
        return name_of([word for word, _ in keywords[:CANDIDATES]] if keywords else self.words_in_name(counted))

    def keywords(self, counted: WordCounts, most: int | None = MOST_KEYWORDS) -> list[tuple[str, int]] | None:
        """List the words that stand for some counted sentences, or return None if the occurrences aren't sentences."""
        return self._keywords.of(counted.words, counted.counts, most) if self._keywords else None

    def in_turns(self, token_ids: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Select the occurrences of some words, and order them so that the words take turns.

        Each word's first occurrence comes first, in the order of `words`, then each one's second, and so on.
        """
        is_chosen = np.zeros(len(self.spellings), bool)
        is_chosen[words] = True
        token_ids = np.sort(token_ids[is_chosen[self.of_occurrence[token_ids]]])
        sorter = np.argsort(words)
        ranks = sorter[np.searchsorted(words, self.of_occurrence[token_ids], sorter=sorter)]
        by_word = np.argsort(ranks, kind="stable")
        turns = np.arange(len(ranks)) - np.searchsorted(ranks[by_word], ranks[by_word])
        return token_ids[by_word][np.argsort(turns, kind="stable")]


class Members:
    """The occurrences of each concept of a clustering. `members[concept]` gives their token_ids, ascending."""

    def __init__(self, assignment: np.ndarray) -> None:
        # NumPy sorts 16-bit integers several times as fast as wider ones.
        narrow = assignment.astype(np.min_scalar_type(assignment.max()), copy=False)
        self._token_ids = np.argsort(narrow, kind="stable").astype(np.int32)
        self._edges = np.r_[0, np.cumsum(np.bincount(assignment))]

    def __getitem__(self, concept: int) -> np.ndarray:
        return self._token_ids[self._edges[concept] : self._edges[concept + 1]]
