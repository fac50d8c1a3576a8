"""The words of some sentences that are to be encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.corpus.phrases import PhraseList
from lc_ray.corpus.spans import Spans
from lc_ray.corpus.units import SENTENCE
from lc_ray.corpus.written import WRITTEN, edited
from lc_ray.encode.pieces import MASK, Splitter
from lc_ray.encode.tokenising import are_conversations, ranges


@dataclass(frozen=True)
class Words:
    """Some chosen words in their sentences.

    Row i is word `position[i]` of `sentences[sentence[i]]`. Both arrays are in corpus order. Where the units are
    phrases or sentences, row i is the `length[i]` words from there on. `written` says how each sentence was
    written, for a model that is given its text whole.
    """

    sentences: pa.ListArray
    sentence: np.ndarray
    position: np.ndarray
    length: np.ndarray | None = None
    written: pa.Table | None = None

    @classmethod
    def every(cls, sentences: Sequence[Sequence[str]] | pa.ListArray) -> "Words":
        """Choose every word of these sentences."""
        listed = sentences if isinstance(sentences, pa.ListArray) else pa.array(sentences, pa.list_(pa.string()))
        lengths = np.diff(listed.offsets.to_numpy()).astype(np.int64)
        sentence = np.repeat(np.arange(len(lengths)), lengths)
        position = ranges(np.zeros_like(lengths), lengths)
        return cls(listed, sentence, position)

    @classmethod
    def of_sentences(cls, block: pa.Table) -> "Words":
        """Choose each sentence of a table whole, with the way that it was written."""
        return cls.every_unit(block["words"].combine_chunks(), SENTENCE, None).written_as(block)

    @classmethod
    def every_unit(cls, sentences: pa.ListArray, unit: str, phrases: PhraseList | None) -> "Words":
        """Choose all that a run with this --unit would study: each sentence, or each word and each of `phrases`."""
        if unit == SENTENCE:
            return cls(sentences, *Spans.whole(sentences))
        words = cls.every(sentences)
        if phrases is None:
            return words
        sentence, position, length = np.hstack([words.spans, phrases.find(sentences)])
        order = np.lexsort((length, position, sentence))
        return cls(sentences, sentence[order], position[order], length[order])

    @property
    def spans(self) -> Spans:
        """The chosen words as spans."""
        return Spans(self.sentence, self.position, np.ones_like(self.position) if self.length is None else self.length)

    @property
    def texts(self) -> pa.Array:
        """The spelling of each chosen word."""
        if self.length is not None:
            return self.spans.texts(self.sentences)
        return self.sentences.values.take(self.sentences.offsets.to_numpy()[self.sentence] + self.position)

    def by_type(self) -> "Words":
        """Return the same words with their text dictionary-encoded, so that later steps needn't hash it again."""
        encoded = pa.ListArray.from_arrays(self.sentences.offsets, self.sentences.values.dictionary_encode())
        return replace(self, sentences=encoded)

    def written_as(self, sentences: pa.Table) -> "Words":
        """Return the same words with the way that they were written. The table has a row for each sentence."""
        columns = [name for name in WRITTEN if name in sentences.column_names]
        return replace(self, written=sentences.select(columns) if columns else None)

    def as_written(self) -> pa.Table:
        """Say how the sentences were written. Where that isn't known, their words have spaces between."""
        if self.written is not None:
            return self.written
        return pa.table({"text": [" ".join(words) for words in self.sentences.to_pylist()]})

    def masked(self) -> "Words":
        """Put the word that stands for the mask token in place of each chosen word. A sentence has one of those."""
        chosen = np.zeros(len(self.sentences.values), bool)
        chosen[self.sentences.offsets.to_numpy()[self.sentence] + self.position] = True
        sentences = pa.ListArray.from_arrays(self.sentences.offsets, pc.if_else(chosen, MASK, self.sentences.values))
        if self.written is None:
            return Words(sentences, self.sentence, self.position)
        rows = zip(self.written.to_pylist(), self.sentences.to_pylist(), self.position.tolist(), strict=True)
        written = pa.Table.from_pylist([edited(row, words, {position: MASK}) for row, words, position in rows])
        return Words(sentences, self.sentence, self.position, written=written)

    def take(self, rows: np.ndarray) -> "Words":
        """Keep only these rows chosen. The sentences stay whole."""
        length = None if self.length is None else self.length[rows]
        return Words(self.sentences, self.sentence[rows], self.position[rows], length, self.written)

    def readable(self, splitter: Splitter) -> tuple["Words", np.ndarray]:
        """Drop the words that the model isn't given, and return the others with their former row numbers."""
        kept = np.flatnonzero(self.have_pieces(splitter) & ~self.are_hidden(splitter))
        return self.take(kept), kept

    def are_hidden(self, splitter: Splitter) -> np.ndarray:
        """Mark the chosen words that a chat template doesn't show, and the phrases with one. No sentence is marked."""
        if self.written is None or splitter.chat_template is None or not are_conversations(self.written):
            return np.zeros(len(self.sentence), bool)
        hidden_before = np.r_[0, np.cumsum(splitter.chat_template.hidden_words(self.sentences, self.written))]
        offsets = self.sentences.offsets.to_numpy()
        first_words = offsets[self.sentence] - offsets[0] + self.position
        has_hidden = hidden_before[first_words + self.spans.length] > hidden_before[first_words]
        return has_hidden if self.length is None else has_hidden & (self.length < np.diff(offsets)[self.sentence])

    def have_pieces(self, splitter: Splitter) -> np.ndarray:
        """Mark the chosen words that the tokenizer doesn't erase."""
        if self.length is None:
            pieces = _count_pieces(self.texts, splitter)
        else:
            pieces_before = np.r_[0, np.cumsum(_count_pieces(self.sentences.values, splitter))]
            first_words = self.sentences.offsets.to_numpy()[self.sentence] + self.position
            pieces = pieces_before[first_words + self.length] - pieces_before[first_words]
        return pieces > 0


def _count_pieces(words: pa.Array, splitter: Splitter) -> np.ndarray:
    types = words.dictionary_encode()
    _, pieces_of_type = splitter.split(types.dictionary)
    return pieces_of_type[types.indices.to_numpy()]
