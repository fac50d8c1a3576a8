"""A run's occurrences, words, sentences and tags, held for quick questions. None of it is stored."""

from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lc_ray.results.run import Run
from lc_ray.results.stored import Stored

_CONTEXT = 40  # words shown on each side of an occurrence


class Index:
    """Safe for several threads. Users' text reaches a query only as a parameter."""

    def __init__(self, stored: Stored) -> None:
        run = Run(stored)
        tokens = run.tokens()
        self.n, self.settings = tokens.num_rows, stored.state.settings
        self.sentence_id, self.position = tokens["sentence_id"].to_numpy(), tokens["position"].to_numpy()
        # Numbered in the order that breaks ties in a concept's name.
        vocabulary = stored.table("occurrences", "vocabulary").sort_by([("count", "descending"), ("word", "ascending")])
        self.words: list[str] = vocabulary["word"].to_pylist()
        self.word_id = pc.index_in(tokens["word"], vocabulary["word"].combine_chunks()).to_numpy()
        self.tag_names, self.tags = _tag_matrix(run, self.n)

        self._database = duckdb.connect(config={"enable_external_access": False, "threads": 2})
        self._load("words", pa.table({"id": np.arange(len(self.words)), "lower": [w.lower() for w in self.words]}))
        for part in stored["sentences"].parts:
            block = stored.folder.get_table(part.file, ["sentence_id", "words"])
            held = self.sentence_id[slice(*np.searchsorted(self.sentence_id, [part.start, part.stop]))]
            self._load("sentences", block.take(np.unique(held) - part.start))

    def words_like(self, term: str) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the words that hold the term, in any letter case, and which of those are the term."""
        found = self._ask(
            "SELECT id, lower = $1 AS whole FROM words WHERE contains(lower, $1) ORDER BY id", term.lower()
        )
        return found["id"].to_numpy(), found["whole"].to_numpy()

    def has_word(self, ids: np.ndarray) -> np.ndarray:
        """For each occurrence, whether it is of one of these words."""
        chosen = np.zeros(len(self.words), bool)
        chosen[ids] = True
        return chosen[self.word_id]

    def in_context(self, token_ids: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        """{words, position} for each occurrence."""
        ids, positions = self.sentence_id[token_ids].tolist(), self.position[token_ids].tolist()
        if not ids:
            return []
        query = f"SELECT sentence_id, words FROM sentences WHERE sentence_id IN ({', '.join('?' * len(ids))})"
        sentences = dict(zip(*self._ask(query, *ids).to_pydict().values(), strict=True))
        return [_shortened(sentences[n], at) for n, at in zip(ids, positions, strict=True)]

    def _load(self, name: str, table: pa.Table) -> None:
        self._database.register("given", table)
        self._database.execute(
            f"CREATE TABLE IF NOT EXISTS {name} AS FROM given LIMIT 0; INSERT INTO {name} FROM given"
        )
        self._database.unregister("given")

    def _ask(self, query: str, *parameters: Any) -> pa.Table:
        with self._database.cursor() as cursor:
            return cursor.sql(query, params=parameters).to_arrow_table()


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
        places = table["token_id"].to_numpy(), tags.indices.to_numpy()
        blocks.append(sparse.csr_array((np.ones(len(table), np.float32), places), (n, len(tags.dictionary))))
    return names, sparse.hstack(blocks, "csr")
