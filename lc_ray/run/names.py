"""The automatic name of a concept: the three words that most set it apart from the corpus.

A run keeps only a few occurrences of each word, so a concept's commonest words mostly tie, and say little.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_WORDS_IN_NAME = 3
# A name's words are among this many of the best, since some of those may differ only in letter case.
CANDIDATES = 12


def distinctiveness(counts: np.ndarray, size: np.ndarray | int, share_of_corpus: np.ndarray) -> np.ndarray:
    """Score words that have these `counts` in a group of `size` occurrences.

    A word's score is its count times the logarithm of how much commoner it is in the group than in the corpus.
    """
    return counts * np.log(counts / size / share_of_corpus)


def words_of_name(ranked: Iterable[str]) -> list[str]:
    """Choose the first three of some ranked words, but none that repeats an earlier one in another letter case."""
    by_letters: dict[str, str] = {}
    for word in ranked:
        by_letters.setdefault(word.casefold(), word)
    return list(by_letters.values())[:_WORDS_IN_NAME]


def name_of(ranked: Iterable[str]) -> str:
    """Make a name of the first of some ranked words."""
    return ", ".join(words_of_name(ranked))


def by_distinctiveness(counted: pa.Table, vocabulary: pa.Table) -> pa.Table:
    """Sort a table of `concept`, `word` and `count` by concept, and then from the most distinctive word down.

    `vocabulary` has each `word` with its `count` in the corpus.
    """
    concepts = counted["concept"].to_numpy()
    counts = counted["count"].to_numpy()
    in_corpus = vocabulary["count"].to_numpy()
    rows = pc.index_in(counted["word"], vocabulary["word"].combine_chunks()).to_numpy()
    scores = distinctiveness(counts, np.bincount(concepts, counts)[concepts], in_corpus[rows] / in_corpus.sum())
    order = [("concept", "ascending"), ("score", "descending"), ("count", "descending"), ("word", "ascending")]
    return counted.append_column("score", [scores]).sort_by(order).drop_columns("score")


def name_of_group(words: pa.Array, counts: np.ndarray, vocabulary: pa.Table) -> str:
    """Name one group, which has these `counts` of these different `words`."""
    counted = pa.table({"concept": np.zeros(len(words), np.int32), "word": words, "count": counts})
    return name_of(by_distinctiveness(counted, vocabulary)["word"][:CANDIDATES].to_pylist())
