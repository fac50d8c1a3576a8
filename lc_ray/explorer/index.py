"""A run's occurrences, words, sentences and tags, held for quick questions. None of it is stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored
from lc_ray.run.tables import take_rows

_CONTEXT = 40  # words shown on each side of an occurrence


class Index:
    """What the explorer's pages look up, for all layers. It is only read, so several threads may use it.

    Attributes:
        words: The vocabulary. A word's id is its place in this list.
        word_id: Each occurrence's word.
        tags: A sparse matrix of occurrences by tags, whose columns `tag_names` names as (tag set, tag).
    """

    def __init__(self, stored: Stored) -> None:
        run = Run(stored)
        tokens = run.tokens()
        self.n = tokens.num_rows
        self.settings = stored.state.settings
        self._position = tokens["position"].to_numpy()
        # Numbered in the order that breaks ties in a concept's name.
        vocabulary = stored.table("occurrences", "vocabulary").sort_by([("count", "descending"), ("word", "ascending")])
        self.words: list[str] = vocabulary["word"].to_pylist()
        self.word_id = pc.index_in(tokens["word"], vocabulary["word"].combine_chunks()).to_numpy()
        self.tag_names, self.tags = _tag_matrix(run, self.n)

        self._lower_case = pa.array([word.lower() for word in self.words], pa.string())
        # Only the sentences that hold an occurrence are kept.
        ids, self._sentence = np.unique(tokens["sentence_id"].to_numpy(), return_inverse=True)
        self._sentences = take_rows(
            lambda file: stored.folder.get_table(file, ["words"]), stored["sentences"].parts, ids
        )["words"]

    def words_like(self, term: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of the words that hold the term in any letter case, and which of those are the whole term."""
        term = term.lower()
        ids = pc.indices_nonzero(pc.match_substring(self._lower_case, term))
        is_whole = pc.equal(self._lower_case.take(ids), term)
        return ids.to_numpy().astype(np.int64), is_whole.to_numpy(zero_copy_only=False)

    def has_word(self, ids: np.ndarray) -> np.ndarray:
        """Tell for each occurrence whether it is of one of these words."""
        chosen = np.zeros(len(self.words), bool)
        chosen[ids] = True
        return chosen[self.word_id]

    def in_context(self, token_ids: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        """Give each occurrence's sentence as `words`, and its `position` among them."""
        contexts = []
        for token_id in token_ids:
            words = self._sentences[int(self._sentence[token_id])].as_py()
            contexts.append(_shortened(words, int(self._position[token_id])))
        return contexts


def _shortened(words: list[str], position: int) -> dict[str, Any]:
    """Cut a long sentence down to the words around one position, with an ellipsis where some are left out."""
    start = max(0, position - _CONTEXT)
    stop = position + 1 + _CONTEXT
    opening = ["…"] if start > 0 else []
    closing = ["…"] if stop < len(words) else []
    return {"words": opening + words[start:stop] + closing, "position": len(opening) + position - start}


def _tag_matrix(run: Run, n: int) -> tuple[list[tuple[str, str]], sparse.csr_array]:
    """Return every tag of every tag set, and a sparse matrix of which occurrences carry each."""
    names: list[tuple[str, str]] = []
    blocks = [sparse.csr_array((n, 0), dtype=np.float32)]
    for tagset in (name for name in run.tagsets if name != "ngram"):
        table = run.tags(tagset)
        tags = table["tag"].combine_chunks().dictionary_encode()
        names += [(tagset, tag) for tag in tags.dictionary.to_pylist()]
        places = table["token_id"].to_numpy().astype(np.int32), tags.indices.to_numpy()
        blocks.append(sparse.csr_array((np.ones(len(table), np.float32), places), (n, len(tags.dictionary))))
    return names, sparse.hstack(blocks, "csr")
