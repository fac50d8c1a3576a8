"""A run's occurrences, words, sentences and tags, held for quick questions. None of it is stored."""

from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored
from lc_ray.run.tables import take_rows

_CONTEXT = 40  # words shown on each side of an occurrence


class Index:
    """Safe for several threads. Users' text reaches a query only as a parameter."""

    def __init__(self, stored: Stored) -> None:
        run = Run(stored)
        tokens = run.tokens()
        self.n, self.settings = tokens.num_rows, stored.state.settings
        self._position = tokens["position"].to_numpy()
        # Numbered in the order that breaks ties in a concept's name.
        vocabulary = stored.table("occurrences", "vocabulary").sort_by([("count", "descending"), ("word", "ascending")])
        self.words: list[str] = vocabulary["word"].to_pylist()
        self.word_id = pc.index_in(tokens["word"], vocabulary["word"].combine_chunks()).to_numpy()
        self.tag_names, self.tags = _tag_matrix(run, self.n)

        self._database = duckdb.connect(config={"enable_external_access": False, "threads": 2})
        self._database.from_arrow(
            pa.table({"id": np.arange(len(self.words)), "lower": [w.lower() for w in self.words]})
        ).create("words")
        # Only the sentences that hold an occurrence. They are looked up by number, which needs no query.
        ids, self._sentence = np.unique(tokens["sentence_id"].to_numpy(), return_inverse=True)
        self._sentences = take_rows(
            lambda file: stored.folder.get_table(file, ["words"]), stored["sentences"].parts, ids
        )["words"]

    def words_like(self, term: str) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the words that hold the term, in any letter case, and which of those are the term."""
        query = "SELECT id, lower = $1 AS whole FROM words WHERE contains(lower, $1) ORDER BY id"
        with self._database.cursor() as cursor:
            found = cursor.sql(query, params=[term.lower()]).to_arrow_table()
        return found["id"].to_numpy(), found["whole"].to_numpy()

    def has_word(self, ids: np.ndarray) -> np.ndarray:
        """For each occurrence, whether it is of one of these words."""
        chosen = np.zeros(len(self.words), bool)
        chosen[ids] = True
        return chosen[self.word_id]

    def in_context(self, token_ids: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        """{words, position} for each occurrence."""
        return [_shortened(self._sentences[int(self._sentence[t])].as_py(), int(self._position[t])) for t in token_ids]


def _shortened(words: list[str], at: int) -> dict[str, Any]:
    before = ["…"] * (at > _CONTEXT) + words[max(0, at - _CONTEXT) : at]
    after = words[at : at + 1 + _CONTEXT] + ["…"] * (len(words) > at + 1 + _CONTEXT)
    return {"words": before + after, "position": len(before)}


def _tag_matrix(run: Run, n: int) -> tuple[list[tuple[str, str]], sparse.csr_array]:
    """Every tag of every tag set, and which occurrences carry each."""
    names: list[tuple[str, str]] = []
    blocks = [sparse.csr_array((n, 0), dtype=np.float32)]
    for tagset in (name for name in run.tagsets if name != "ngram"):
        table = run.tags(tagset)
        tags = table["tag"].combine_chunks().dictionary_encode()
        names += [(tagset, tag) for tag in tags.dictionary.to_pylist()]
        places = table["token_id"].to_numpy().astype(np.int32), tags.indices.to_numpy()
        blocks.append(sparse.csr_array((np.ones(len(table), np.float32), places), (n, len(tags.dictionary))))
    return names, sparse.hstack(blocks, "csr")
