"""Laying out a shard for the model: windows over the sentences, batches of similar length, pooling indices."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from lc_ray.corpus.written import PAIR
from lc_ray.encode.pieces import Splitter
from lc_ray.encode.spec import OF_SENTENCE
from lc_ray.encode.tokenising import Tokenised, are_conversations, as_pairs, as_written, word_by_word
from lc_ray.encode.tokenising import ranges as ranges
from lc_ray.encode.words import Words
from lc_ray.errors import InputError


@dataclass(frozen=True)
class Batch:
    """Some windows that the model reads together, and how their pieces are pooled into words.

    Attributes:
        first: The number of the first window, in the layout's order.
        inputs: The model's arguments, each of shape (windows, length).
        pooled: The chosen words' pieces, word after word, as indices into the flattened (windows * length) pieces.
        starts: Where each word begins in `pooled`.
        rows: Each word's row in the shard's output.
        sentences: How many sentences the batch finishes, for the progress bar.
    """

    first: int
    inputs: dict[str, np.ndarray]
    pooled: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    sentences: int


@dataclass(frozen=True)
class Pieces:
    """Where the words of a batch lie: word i has the pieces start[i]..stop[i]-1 of window[i]."""

    window: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def masks(self, length: int) -> np.ndarray:
        """Mark each word's pieces in its window, as (words, length)."""
        places = np.arange(length)
        return (self.start[:, None] <= places) & (places < self.stop[:, None])


class Layout:
    """A shard's sentences as pieces, cut into windows.

    A window is a run of whole words that the model sees at once, which is nearly always a whole sentence. What is
    said here of a chosen word holds for a chosen phrase or sentence too.

    Attributes:
        kept: For each row of output, which of the chosen words it is.
        pieces: The piece ids of all the sentences, laid end to end.
        word_start: For each output row, the first of `pieces` that is pooled.
        word_length: For each output row, how many pieces are pooled.
        windows: A row for each window, longest first. Its five columns are the start and stop of its pieces, the
            start and stop of its output rows, and 1 if it is the last window of its sentence.
        windowed: The number of sentences that are too long for one window.
        truncated: The number of chosen words that are too long for one window.
        cut_short: The number of sentences of which only the first window is read.
        counts: Those three numbers, and what tokenising counted, by their names in `spec.NOTES`.
    """

    def __init__(
        self,
        splitter: Splitter,
        words: Words,
        max_length: int,
        pooling: str,
        written: pa.Table | None = None,
        one_window: bool = False,
    ) -> None:
        """Lay out the chosen words, each as a row of output.

        With `written`, the model is given the sentences as that table has them, and not word by word. With
        `one_window`, it is given only a long sentence's beginning, and the chosen words after that get no row.
        """
        self.splitter = splitter
        sentence = words.sentence
        self.kept = np.arange(len(sentence))
        self.windowed = 0
        self.truncated = 0
        self.cut_short = 0
        # A chat template puts in the special pieces itself, and so does tokenising a pair.
        are_pairs = written is not None and PAIR in written.column_names
        is_chat = splitter.chat_template is not None and are_conversations(written)
        self._before = [] if is_chat or are_pairs else splitter.before
        self._after = [] if is_chat or are_pairs else splitter.after
        room = max_length - len(self._before) - len(self._after)
        if written is None:
            tokenised = word_by_word(splitter, words.sentences, room)
        elif are_pairs:
            tokenised = as_pairs(splitter, words.sentences, written, room)
        else:
            tokenised = as_written(splitter, words.sentences, written, room)
        self.pieces = tokenised.pieces
        self._segments = tokenised.segments

        if pooling.startswith(OF_SENTENCE):
            windows = self._pool_sentences(tokenised.bounds[sentence], tokenised.bounds[sentence + 1], room, pooling)
        else:
            windows = self._pool_words(tokenised, words, room, pooling, one_window)
        too_long = {"windowed": self.windowed, "truncated": self.truncated, "cut_short": self.cut_short}
        self.counts = too_long | tokenised.counts
        # With the longest first, memory that runs out does so at once, and later batches reuse the first one's.
        self.windows = windows[np.argsort(windows[:, 0] - windows[:, 1], kind="stable")]

    @property
    def rows(self) -> int:
        """The number of rows of output."""
        return len(self.kept)

    @property
    def closing_pieces(self) -> int:
        """The number of special pieces that follow each window's text."""
        return len(self._after)

    def _pool_words(self, tokenised: Tokenised, words: Words, room: int, pooling: str, one_window: bool) -> np.ndarray:
        """Choose the pieces to pool for each chosen word, and return the windows that hold them."""
        sentence = words.sentence
        offsets = words.sentences.offsets.to_numpy()
        chosen = offsets[sentence] - offsets[0] + words.position
        start = tokenised.start[chosen]
        if (start < 0).any():
            raise InputError("The run chose words that the chat template leaves out. Name the corpus again.")
        stop = tokenised.stop[chosen if words.length is None else chosen + words.length - 1]
        self.truncated = int((tokenised.is_too_long[chosen] | (stop - start > room)).sum())
        if words.length is not None:
            # A phrase that is too long keeps the whole words that fit.
            cuts = tokenised.cuts
            stop = cuts[np.searchsorted(cuts, np.minimum(stop, start + room), "right") - 1]
        bounds = tokenised.bounds
        begins = bounds[:-1]
        ends = bounds[1:]
        if tokenised.is_cut_off is not None:
            last = chosen + words.spans.length - 1
            self.kept = np.flatnonzero(~tokenised.is_cut_off[chosen] & ~tokenised.is_cut_off[last])
        elif one_window:
            self.cut_short = int((ends - begins > room)[np.unique(sentence)].sum())
            begins, ends = self._cut_to_fit(begins, ends, room)
            self.kept = np.flatnonzero((begins[sentence] <= start) & (stop <= ends[sentence]))
        if self.rows < len(sentence):
            sentence, start, stop = (values[self.kept] for values in (sentence, start, stop))
        self._covered = (start, stop)
        self.word_start = stop - 1 if pooling == "last" else start
        self.word_length = stop - start if pooling == "mean" else np.ones_like(start)
        return self._word_windows(tokenised, begins, ends, sentence, start, stop, room)

    def _cut_to_fit(self, begin: np.ndarray, end: np.ndarray, room: int) -> tuple[np.ndarray, np.ndarray]:
        """Shorten ranges of pieces to at most `room`, on the side where the tokenizer cuts a text."""
        if self.splitter.tokenizer.truncation_side == "left":
            return np.maximum(begin, end - room), end
        return begin, np.minimum(end, begin + room)

    def pieces_of(self, batch: Batch) -> Pieces:
        """Find all the pieces of each of a batch's words, whichever of them are pooled."""
        begin, _, first_row, end_row, _ = self.windows[batch.first : batch.first + len(batch.inputs["input_ids"])].T
        window = np.repeat(np.arange(len(begin)), end_row - first_row)
        start, stop = (places[batch.rows] - begin[window] + len(self._before) for places in self._covered)
        return Pieces(window, start, stop)

    def _pool_sentences(self, begin: np.ndarray, end: np.ndarray, room: int, pooling: str) -> np.ndarray:
        """Choose the pieces to pool for the sentences between these bounds, and return a window for each."""
        before = len(self._before)
        after = len(self._after)
        self.cut_short = int((end - begin > room).sum())
        begin, end = self._cut_to_fit(begin, end, room)
        if not before + after:
            # A model can't read nothing, so a sentence without any piece is read as one piece of padding.
            is_empty = begin == end
            begin = np.where(is_empty, len(self.pieces), begin)
            end = np.where(is_empty, len(self.pieces) + 1, end)
        self.pieces = np.append(self.pieces, self.splitter.pad_id)
        # In a batch, the special pieces lie just outside a window's bounds.
        start = begin - before
        stop = end + after
        self.word_start = stop - 1 if pooling.endswith("last") else start
        self.word_length = stop - start if pooling.endswith("mean") else np.ones_like(start)
        self._covered = (self.word_start, self.word_start + self.word_length)
        rows = np.arange(self.rows)
        return np.stack([begin, end, rows, rows + 1, np.ones_like(rows)], 1)

    def _word_windows(
        self,
        tokenised: Tokenised,
        begins: np.ndarray,
        ends: np.ndarray,
        sentence: np.ndarray,
        start: np.ndarray,
        stop: np.ndarray,
        room: int,
    ) -> np.ndarray:
        """Make the windows for chosen words whose pieces go from `start` up to `stop`. Other sentences get none.

        `begins` and `ends` say which pieces of each sentence are read.
        """
        first_row = np.flatnonzero(np.diff(sentence, prepend=-1))
        end_row = first_row + np.diff(first_row, append=len(sentence))
        needed = sentence[first_row]
        begin = begins[needed]
        end = ends[needed]
        whole = np.stack([begin, end, first_row, end_row, np.ones_like(begin)], 1)
        too_long = end - begin > room
        self.windowed = int(too_long.sum())
        partial: list[tuple[int, ...]] = []
        for number, row, stop_row in zip(needed[too_long], first_row[too_long], end_row[too_long], strict=True):
            sentence_edges = tokenised.cuts_of(number)
            # A chat template may write the messages in another order, and `_windows` only moves on.
            going_back = row + 1 + np.flatnonzero(np.diff(start[row:stop_row]) < 0)
            for first, after in pairwise([row, *going_back, stop_row]):
                in_order = _windows(sentence_edges, start[first:after], stop[first:after], first, room)
                partial += [(*window, window[-1] == stop_row) for window in in_order]
        return np.concatenate([whole[~too_long], np.array(partial, np.int64).reshape(-1, 5)])

    def batches(self, budget: int, padding: float, first: int = 0, end: int | None = None) -> Iterator[Batch]:
        """Group the windows from `first` up to `end` into batches.

        A batch has at most `budget` pieces, unless it is one window. At most the share `padding` of a row is padding.
        """
        special_pieces = len(self._before) + len(self._after)
        # The lengths descend, and searchsorted needs ascending values.
        negated_lengths = self.windows[:end, 0] - self.windows[:end, 1] - special_pieces
        while first < len(negated_lengths):
            longest = -negated_lengths[first]
            end_of_similar = np.searchsorted(negated_lengths, -longest * (1 - padding), "right")
            end_of_budget = first + budget // longest
            stop = int(max(first + 1, min(end_of_budget, end_of_similar)))
            yield self._batch(first, stop)
            first = stop

    def _batch(self, first: int, stop: int) -> Batch:
        """Make the model's inputs and the pooling indices for the windows from `first` up to `stop`."""
        begin, end, first_row, end_row, last = self.windows[first:stop].T
        before = self._before
        after = self._after
        size = end - begin
        lead = len(before)
        length = lead + size[0] + len(after)
        # This is where each window's text starts in the flattened batch.
        origin = np.arange(len(size)) * length + lead
        text_at = ranges(origin, size)

        def framed(opening: list[int], text: np.ndarray | int, closing: list[int], pad: int) -> np.ndarray:
            """Fill a row for each window with the opening, the window's share of `text`, the closing and padding."""
            grid = np.full((len(size), length), pad, np.int64)
            grid[:, :lead] = opening
            grid.reshape(-1)[text_at] = text
            grid.reshape(-1)[(origin + size)[:, None] + np.arange(len(after))] = closing
            return grid

        # Padding goes on the right whatever the tokenizer prefers, so that positions are those of a lone sentence.
        inputs = {"input_ids": framed(before, self.pieces[ranges(begin, size)], after, self.splitter.pad_id)}
        inputs["attention_mask"] = framed([1] * lead, 1, [1] * len(after), 0)
        if self._segments is not None:
            inputs["token_type_ids"] = framed([], self._segments[ranges(begin, size)], [], 0)
        elif self.splitter.segments and (before or after):
            inputs["token_type_ids"] = framed(*self.splitter.segments, 0)
        rows = ranges(first_row, end_row - first_row)
        widths = self.word_length[rows]
        shift_into_batch = np.repeat(origin - begin, end_row - first_row)
        pooled = ranges(self.word_start[rows] + shift_into_batch, widths)
        return Batch(first, inputs, pooled, np.cumsum(widths) - widths, rows, int(last.sum()))


def _windows(edge: np.ndarray, starts: np.ndarray, stops: np.ndarray, row: int, room: int) -> Iterator[tuple[int, ...]]:
    """Cut one long sentence into windows of at most `room` pieces, as the first columns of `Layout.windows`.

    `edge` holds the bounds of the sentence's words among the pieces. `starts` and `stops` are those of its chosen
    words, of which the first gives the output row `row`. Each gets a quarter of a window as context on each side.
    """
    margin = room // 4
    done = 0
    # A phrase ends after the words inside it, which come later.
    ends = np.maximum.accumulate(stops)
    while done < len(starts):
        context = min(margin, (room - (stops[done] - starts[done])) // 2)
        begin = edge[np.searchsorted(edge, min(starts[done] - context, edge[-1] - room))]
        end = edge[np.searchsorted(edge, begin + room, "right") - 1]
        # The window also serves the later chosen words that have their full context in it.
        reach = end if end == edge[-1] else end - margin
        stop = max(done + 1, int(np.searchsorted(ends, reach, "right")))
        yield begin, end, row + done, row + stop
        done = stop
