"""A run's words, sentences and tags, held for quick questions. Each is read when it is first needed."""

import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.letter_case import all_loosely_lowered
from lc_ray.explorer.explaining import Explainer
from lc_ray.explorer.lazy import lazy_property
from lc_ray.run.excerpts import Excerpts, Quote
from lc_ray.run.stored import Stored
from lc_ray.run.word_index import WordIndex

_CONTEXT = 40  # words given on each side of an occurrence
_FEW_WORDS = 8


class Matches(NamedTuple):
    """The numbers of the words that hold a term, and of those that are the whole term.

    Among sentences, the whole matches are those that have the term as a word.
    """

    holding: np.ndarray
    whole: np.ndarray


class Index:
    """What the explorer's pages look up, for all layers. Several threads may use it at once.

    Attributes:
        n: The number of occurrences.
        words_like: Gives the `Matches` of a term, in any letter case.
    """

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self.n = stored["occurrences"].tables["tokens"].rows
        self.words_like = lru_cache(32)(self._words_like)

    @lazy_property
    def words(self) -> WordIndex:
        """Each occurrence's word."""
        return WordIndex(self._stored)

    @lazy_property
    def excerpts(self) -> Excerpts:
        """Each occurrence's sentence."""
        return Excerpts(self._stored, keep=True)

    @lazy_property
    def explainer(self) -> Explainer:
        """Each occurrence's tags."""
        return Explainer(self._stored, self.words)

    def spelled_as(self, word: str) -> np.ndarray:
        """Find the word with exactly this spelling. Among sentences, find those that have it as a word."""
        word = unicodedata.normalize("NFC", word)
        any_case = self.words_like(word).whole
        is_exact = self._are_whole(pc.utf8_normalize(self.words.spellings.take(any_case), "NFC"), word)
        return any_case[is_exact.to_numpy(zero_copy_only=False)]

    def other_spellings(self, word: str) -> list[str]:
        """List the run's words that differ from this one only in letter case, or in an apostrophe's shape."""
        found = self.words.spellings.take(self.words_like(word).whole)
        if self.words.of_sentences:
            found = pc.split_pattern(found, " ").flatten().unique()
            found = found.filter(pc.equal(_folded(found), _folded(pa.array([word], pa.string()))[0]))
        typed = unicodedata.normalize("NFC", word)
        return [other for other in found.to_pylist() if unicodedata.normalize("NFC", other) != typed]

    def occurrences_of(self, words: np.ndarray) -> np.ndarray:
        """Mark the occurrences of some words."""
        if len(words) <= _FEW_WORDS:
            found = np.zeros(self.n, bool)
            for word in words.tolist():
                found |= self.words.of_occurrence == word
            return found
        is_chosen = np.zeros(len(self.words.spellings), bool)
        is_chosen[words] = True
        return is_chosen[self.words.of_occurrence]

    def in_context(self, token_ids: np.ndarray) -> list[dict[str, Any]]:
        """Give each occurrence's sentence as it was `written`, and as `words` with the occurrence's `position`."""
        return [_shortened(quote) for quote in self.excerpts.quote(token_ids)]

    @lazy_property
    def _folded_spellings(self) -> pa.Array:
        return _folded(self.words.spellings)

    def _words_like(self, term: str) -> Matches:
        term = _folded(pa.array([term], pa.string()))[0].as_py()
        holding = pc.indices_nonzero(pc.match_substring(self._folded_spellings, term)).to_numpy().astype(np.int64)
        is_whole = self._are_whole(self._folded_spellings, term)
        return Matches(holding, pc.indices_nonzero(is_whole).to_numpy().astype(np.int64))

    def _are_whole(self, spellings: pa.Array, term: str) -> pa.Array:
        """Tell which spellings are the term, or among sentences which have it as a word."""
        if self.words.of_sentences:
            return pc.match_substring(pc.binary_join_element_wise("", spellings, "", " "), f" {term} ")
        return pc.equal(spellings, term)


def _folded(texts: pa.Array) -> pa.Array:
    """Spell texts so that letter case doesn't count, nor an apostrophe's shape, nor how an accent is encoded."""
    small = all_loosely_lowered(pc.utf8_normalize(texts, "NFC"))
    return pc.replace_substring(pc.utf8_normalize(small, "NFD"), "’", "'")


def _shortened(quote: Quote) -> dict[str, Any]:
    """Cut a long sentence down to the words around its occurrence, with an ellipsis where some are left out."""
    start = max(0, quote.position - _CONTEXT)
    stop = quote.position + 1 + _CONTEXT
    opening = ["…"] if start > 0 else []
    closing = ["…"] if stop < len(quote.words) else []
    return {
        "written": quote.written,
        "words": opening + quote.words[start:stop] + closing,
        "position": len(opening) + quote.position - start,
    }
