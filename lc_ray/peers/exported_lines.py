"""A run as lines of text and of labels, a block of sentences at a time. What was imported keeps its own lines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.peers.conceptx import NO_LABEL


def without_spaces(texts: pa.Array) -> pa.Array:
    """Put _ for the spaces in words or labels, since the files separate them by spaces."""
    encoded = texts.dictionary_encode()
    spellings = ["_".join(text.split()) or "_" for text in encoded.dictionary.to_pylist()]
    return pa.array(spellings, pa.string()).take(encoded.indices)


def joined(offsets: pa.Array | np.ndarray, items: pa.Array) -> pa.Array:
    """Join the items from each offset up to the next with spaces."""
    return pc.binary_join(pa.ListArray.from_arrays(offsets, items), " ")


@dataclass(frozen=True)
class Block:
    """Consecutive sentences, and their occurrences.

    Attributes:
        sentences: Their rows of the run's table of sentences.
        line: Each sentence's line in the files, from 0.
        tokens: The ids of their occurrences.
        sentence: Each occurrence's row in `sentences`.
        position: Each occurrence's position in its sentence.
    """

    sentences: pa.Table
    line: np.ndarray
    tokens: slice
    sentence: np.ndarray
    position: np.ndarray

    @cached_property
    def words(self) -> pa.ListArray:
        """Each sentence's words, without spaces in them."""
        words = self.sentences["words"].combine_chunks()
        return pa.ListArray.from_arrays(words.offsets, without_spaces(words.values))

    @property
    def places(self) -> np.ndarray:
        """Where each occurrence is among all the block's words."""
        return self.words.offsets.to_numpy()[self.sentence] + self.position

    def changed_words(self) -> int:
        """Count the words that `without_spaces` has changed."""
        return pc.sum(pc.not_equal(pc.list_flatten(self.sentences["words"]), self.words.values)).as_py() or 0

    def label_lines(self, labels: pa.Array) -> pa.Array:
        """Lay out a label for each occurrence as a line for each sentence. Every other word gets NO_LABEL."""
        labels = pc.if_else(pc.equal(labels, ""), NO_LABEL, labels).fill_null(NO_LABEL)
        choices = pa.concat_arrays([without_spaces(labels), pa.array([NO_LABEL])])
        choice_of_word = np.full(len(self.words.values), len(labels))
        choice_of_word[self.places] = np.arange(len(labels))
        return joined(self.words.offsets, choices.take(choice_of_word))

    def in_context(self, reach: int) -> pa.Array:
        """Quote up to `reach` words on each side of each occurrence, which is put in brackets."""
        offsets = self.words.offsets.to_numpy()
        places = self.places
        first = np.maximum(places - reach, offsets[self.sentence])
        lengths = np.minimum(places + reach + 1, offsets[self.sentence + 1]) - first
        edges = np.r_[0, np.cumsum(lengths)]
        quoted = np.arange(edges[-1]) + np.repeat(first - edges[:-1], lengths)
        # The words in brackets are put after the block's own, and each takes the place of its occurrence.
        words = self.words.values
        bracketed = pc.binary_join_element_wise("[", words.take(places), "]", "")
        quoted[edges[:-1] + places - first] = len(words) + np.arange(len(places))
        return joined(edges.astype(np.int32), pa.concat_arrays([words, bracketed]).take(quoted))


def file_lines(blocks: Iterator[Block], text_of: Callable[[Block], pa.Array], count: int) -> Iterator[str]:
    """Yield the `count` lines of a file that has `text_of` each sentence on that sentence's line."""
    next_line = 0
    for block in blocks:
        for line, text in zip(block.line.tolist(), text_of(block).to_pylist(), strict=True):
            yield from [""] * (line - next_line)
            yield text
            next_line = line + 1
    yield from [""] * (count - next_line)
