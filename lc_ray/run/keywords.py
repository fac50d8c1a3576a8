"""The words that set a group of sentences apart. They stand in for its members, which are too long to list."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

MOST_KEYWORDS = 60


class Keywords:
    """Finds the keywords of any group of a run's sentences.

    `sentences` are the distinct ones, with their words joined by spaces, and `counts` says how often each occurs.
    """

    def __init__(self, sentences: pa.Array, counts: np.ndarray) -> None:
        word_lists = pc.split_pattern(sentences, " ")
        # The words are numbered in order of spelling, which then breaks ties.
        self._words = word_lists.flatten().unique().sort()
        cells = (
            pc.list_parent_indices(word_lists).to_numpy(),
            pc.index_in(word_lists.flatten(), self._words).to_numpy(),
        )
        self._holds = sparse.csr_array((np.ones(len(cells[0]), bool), cells), (len(sentences), len(self._words)))
        self._share_of_all = counts @ self._holds / counts.sum()
        self._has_letter = pc.match_substring_regex(self._words, r"\pL").to_numpy(zero_copy_only=False)

    def of(self, sentences: np.ndarray, counts: np.ndarray, most: int | None = MOST_KEYWORDS) -> list[tuple[str, int]]:
        """Rank a group's words by how much commoner they are in it than in all the sentences.

        The group has `counts` of each of these distinct `sentences`. Each word comes with how many of them hold it.
        `most` is how many words are listed, or None for all.
        """
        in_group = counts @ self._holds[sentences]
        words = np.flatnonzero(in_group)
        count = in_group[words]
        # Less one, a word of a single sentence scores nothing, however rare it is elsewhere.
        share_of_all = self._share_of_all[words]
        score = (count - 1) * np.log(count / counts.sum() / share_of_all)
        # A word that much of the corpus has, such as a link in tweets, would otherwise head every other group.
        score *= -np.log(share_of_all)
        best = np.lexsort((-count, -score, ~self._has_letter[words]))[:most]
        return list(zip(self._words.take(words[best]).to_pylist(), count[best].tolist(), strict=True))


def ranked_keywords(tokens: pa.Table) -> pa.Table:
    """List each concept's keywords, the best first, as a table of `concept`, `word` and `count`.

    `tokens` has each sentence's `concept`, and its words joined by spaces as `word`.
    """
    encoded = tokens["word"].combine_chunks().dictionary_encode()
    sentence = encoded.indices.to_numpy()
    keywords = Keywords(encoded.dictionary, np.bincount(sentence))
    by_concept = sparse.csr_array((np.ones(len(sentence), np.int64), (tokens["concept"].to_numpy(), sentence)))
    rows = []
    for concept in range(by_concept.shape[0]):
        own = slice(*by_concept.indptr[concept : concept + 2])
        for word, count in keywords.of(by_concept.indices[own], by_concept.data[own]):
            rows.append({"concept": concept, "word": word, "count": count})
    return pa.Table.from_pylist(rows)
