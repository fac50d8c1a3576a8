"""Keeping a document whole while its sentences are handled one by one.

A document is a run of sentences that have the same `line`: a table's row, a web page, or a line of a text file. Each
sentence carries its *stretch* of the document: itself as it was written, with the space before it. The last one also
has the space after it. So the stretches, end to end, are the document.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from lc_ray.corpus.text import composed
from lc_ray.corpus.written import texts_with_spans, word_spans

# This column has a sentence's stretch. It is null where that is just `text`, after one space unless it comes first.
STRETCH = "text in document"


def with_stretches(sentences: list[dict[str, Any]], document: str) -> list[dict[str, Any]]:
    """Give each of a document's sentences its stretch, in place. Their texts are composed, and have single spaces."""
    texts = [sentence["text"] for sentence in sentences]
    in_composed_form = composed(document)
    ends = _ends_of(texts, in_composed_form)
    if in_composed_form != document:
        ends = _before_composing(document, np.array(ends)).tolist()
    start = 0
    for sentence, end in zip(sentences, [*ends[:-1], len(document)], strict=False):
        stretch = document[start:end]
        usual = f" {sentence['text']}" if start else sentence["text"]
        sentence[STRETCH] = None if stretch == usual else stretch
        start = end
    return sentences


def _ends_of(sentences: Sequence[str], document: str) -> list[int]:
    """Find where each sentence ends in a document, which may have other blank space than they do."""
    ends = []
    at = 0
    for sentence in sentences:
        if document.startswith(sentence, at + 1):
            at += 1 + len(sentence)
        else:
            for piece in sentence.split():
                at = document.index(piece, at) + len(piece)
        ends.append(at)
    return ends


def _before_composing(text: str, offsets: np.ndarray) -> np.ndarray:
    """Turn offsets in the composed form of a text into offsets in the text. Composing stays within a grapheme."""
    graphemes = regex.findall(r"\X", text)
    edges = np.cumsum([0, *map(len, graphemes)])
    composed_edges = np.cumsum([0, *(len(composed(grapheme)) for grapheme in graphemes)])
    return np.interp(offsets, composed_edges, edges).astype(np.int64)


def first_sentences(lines: np.ndarray) -> np.ndarray:
    """List the rows at which a document begins, given the `line` of consecutive sentences."""
    return np.flatnonzero(np.diff(lines, prepend=-1))


class Documents:
    """The documents that a table of consecutive sentences makes up.

    Attributes:
        first_rows: The row of each document's first sentence.
        number: Each sentence's document, counted from 0.
    """

    def __init__(self, sentences: pa.Table) -> None:
        self.first_rows = first_sentences(sentences["line"].to_numpy())
        self.number = np.searchsorted(self.first_rows, np.arange(len(sentences)), "right") - 1
        texts = sentences["text"].combine_chunks()
        is_first = self.first_rows[self.number] == np.arange(len(sentences))
        usual = pc.binary_join_element_wise(pc.if_else(is_first, "", " "), texts, "")
        self._stretches = pc.coalesce(sentences[STRETCH].combine_chunks(), usual)

    def texts(self) -> pa.Array:
        """Put each document's text together."""
        edges = np.append(self.first_rows, len(self.number)).astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(edges, self._stretches), "")

    def word_offsets(self, rows: np.ndarray, words: pa.ListArray) -> np.ndarray:
        """Find where each word of some sentences starts and ends in its document, in characters, as (words, 2).

        `words` has a list for each of the `rows`. Words that aren't the pieces of their text, as in a treebank that
        spells "du" as "de le", get -1.
        """
        lengths = pc.utf8_length(self._stretches).to_numpy().astype(np.int64)
        before = np.cumsum(lengths) - lengths
        starts = (before - before[self.first_rows[self.number]])[rows]
        stretches = self._stretches.take(rows)
        searched, spans, changed = texts_with_spans(pa.table({"text": stretches}), words)
        first_words = words.offsets.to_numpy() - words.offsets[0].as_py()
        spans += np.repeat(starts, np.diff(first_words))[:, None]
        for row, stretch in enumerate(stretches.to_pylist() if changed else []):
            if stretch != searched[row]:
                found = word_spans(composed(stretch), words[row].as_py())
                offsets = _before_composing(stretch, np.array(found)) + starts[row] if found else -1
                spans[first_words[row] : first_words[row + 1]] = offsets
        return spans
