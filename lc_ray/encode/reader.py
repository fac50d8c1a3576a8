"""`Reader`: a `Reading` together with a model's tokenizer. It is the one place that lays out pieces for a model."""

from typing import Any, NamedTuple

import numpy as np

from lc_ray.corpus.chat import FOR_REPLY, Chat
from lc_ray.encode.architectures import text_config
from lc_ray.encode.batches import Layout
from lc_ray.encode.chat_templates import ChatTemplate
from lc_ray.encode.pieces import Splitter
from lc_ray.encode.reading import Reading
from lc_ray.encode.tokenising import are_conversations
from lc_ray.encode.words import Words
from lc_ray.errors import InputError

_LONGEST_WINDOW = 8192
_WINDOW_IF_UNSTATED = 512


class Studied(NamedTuple):
    """Those of some words that get a vector, their rows among all of them, and counts of the others."""

    words: Words
    rows: np.ndarray
    counts: dict[str, int]


class Reader:
    """Turns words into the pieces that a model is given. Any thread may use it.

    Attributes:
        reading: How text is read.
        splitter: The tokenizer.
        max_length: The most pieces that the model takes at once.
    """

    def __init__(self, reading: Reading, tokenizer: Any, model: Any) -> None:
        """Prepare to read for `model`, which is a stack of layers without its head."""
        self.reading = reading
        self.splitter = Splitter(tokenizer, ChatTemplate.of_reading(reading, tokenizer), reading.embedder)
        of_embedder = reading.embedder and reading.embedder.max_length
        self.max_length = _max_length(model, of_embedder or tokenizer.model_max_length)
        self._vocabulary_size = model.get_input_embeddings().weight.shape[0]

    def studied(self, given: Words) -> Studied:
        """Leave out the words that the tokenizer erases or a chat template hides, and any dropped first words."""
        have_pieces = given.have_pieces(self.splitter)
        are_hidden = given.are_hidden(self.splitter)
        rows = np.flatnonzero(have_pieces & ~are_hidden)
        words = given.take(rows)
        counts = {"erased": int((~have_pieces).sum()), "hidden": int((have_pieces & are_hidden).sum())}
        if self.reading.as_written and self.splitter.chat_template is None and are_conversations(given.written):
            counts["no_template"] = len(given.sentences)
        if not self.reading.drops_first_word:
            return Studied(words, rows, counts)
        later = np.flatnonzero(words.position > 0)
        return Studied(words.take(later), rows[later], counts | {"first_words": len(rows) - len(later)})

    def layout(self, words: Words, one_window: bool = False) -> Layout:
        """Tokenise the sentences as the run did, and find the pieces that give each chosen word's vector.

        With `one_window`, only the beginning of a long sentence is read, and the chosen words after that are left out.
        """
        written = words.as_written() if self.reading.as_written else None
        return self._checked(Layout(self.splitter, words, self.max_length, self.reading.pooling, written, one_window))

    def layout_for_head(self, words: Words, pooling: str, one_window: bool = False) -> Layout:
        """Tokenise the sentences as they were written, for a pass whose result is the model's own output.

        An output belongs to the text that the user gave. Word by word, a byte-level model would be given another.
        """
        return self._checked(Layout(self.splitter, words, self.max_length, pooling, words.as_written(), one_window))

    def probe_layout(self, sentences: list[list[str]]) -> Layout:
        """Lay out the first word of some plain sentences, as a small input on which to try the model."""
        every = Words.every(sentences)
        return Layout(self.splitter, every.take(every.position == 0), self.max_length, "mean")

    def prompt(self, text: str) -> list[int]:
        """Give the pieces of a text for a decoder to go on from. In a run of conversations it is a user's turn."""
        template = self.splitter.chat_template
        if template is None or self.reading.chat_template is None:
            return self.splitter.tokenizer(text, verbose=False)["input_ids"]
        conversation = template.write_out(Chat([{"role": "user", "content": text}], {FOR_REPLY: True}))
        pieces = self.splitter.split_texts([conversation.text], [conversation.own_parts], has_special_pieces=True)
        return pieces.ids.tolist()

    def _checked(self, layout: Layout) -> Layout:
        """Return a layout, or raise InputError if it has a piece for which the model has no embedding."""
        highest = layout.pieces.max(initial=0)
        if highest >= self._vocabulary_size:
            raise InputError(
                f"The tokenizer gives piece {highest}, and the model has {self._vocabulary_size} "
                "embeddings. Save the model together with the tokenizer that it was trained with."
            )
        return layout


def _max_length(model: Any, of_tokenizer: int) -> int:
    """Find the most pieces that the model takes at once, from what its config and its tokenizer state."""
    positions = getattr(text_config(model.config), "max_position_embeddings", None) or -1
    embeddings = getattr(model, "embeddings", None)
    position_table = getattr(embeddings, "position_embeddings", None)
    padding_index = getattr(position_table, "padding_idx", None)
    # RoBERTa counts its positions from after the padding index.
    if padding_index is not None:
        positions -= padding_index + 1
    # A tokenizer that knows no limit states an enormous one.
    stated = [limit for limit in (positions, of_tokenizer) if 0 < limit < 10**9]
    return int(min(*stated, _LONGEST_WINDOW)) if stated else _WINDOW_IF_UNSTATED
