"""Laying out a shard for the model: windows over the sentences, batches of similar length, pooling indices."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lc_ray.encode.pieces import Splitter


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


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Join `arange(start, start + length)` for each pair of a start and a length."""
    edges = np.r_[0, np.cumsum(lengths)]
    # This is np.repeat of each pair's number, but np.repeat holds the GIL, which the model's thread needs.
    pair = pa.LargeListArray.from_arrays(edges, pa.nulls(edges[-1])).value_parent_indices().to_numpy()
    return np.arange(edges[-1]) + (starts - edges[:-1])[pair]


class Layout:
    """A shard's sentences as pieces, cut into windows.

    A window is a run of whole words that the model sees at once, which is nearly always a whole sentence.

    Attributes:
        rows: The number of chosen words, each of which gives one row of output.
        pieces: The piece ids of all the sentences, laid end to end.
        word_start: For each output row, the first of `pieces` that is pooled.
        word_length: For each output row, how many pieces are pooled.
        windows: A row for each window, longest first. Its five columns are the start and stop of its pieces, the
            start and stop of its output rows, and 1 if it is the last window of its sentence.
        windowed: The number of sentences that are too long for one window.
        truncated: The number of chosen words that are too long for one window.
    """

    def __init__(
        self,
        splitter: Splitter,
        words: pa.ListArray,
        sentence: np.ndarray,
        position: np.ndarray,
        max_length: int,
        pooling: str,
    ) -> None:
        """Lay out word `position[i]` of `words[sentence[i]]` as output row i. Both arrays are in corpus order."""
        self.splitter = splitter
        self.rows = len(sentence)
        room = max_length - len(splitter.before) - len(splitter.after)

        # Words are numbered through all the sentences. Each type is tokenised once.
        types = words.flatten().dictionary_encode()
        type_pieces, type_lengths = splitter.split(types.dictionary)
        type_starts = np.cumsum(type_lengths) - type_lengths
        type_of_word = types.indices.to_numpy()
        lengths = np.minimum(type_lengths, room)[type_of_word]
        self.pieces = type_pieces[ranges(type_starts[type_of_word], lengths)]

        # Word w has the pieces from edge[w] up to edge[w + 1]. Sentence s has the words from offsets[s] likewise.
        edge = np.r_[0, np.cumsum(lengths)]
        offsets = words.offsets.to_numpy() - words.offsets[0].as_py()
        chosen = offsets[sentence] + position
        self.word_start = edge[chosen + 1] - 1 if pooling == "last" else edge[chosen]
        self.word_length = lengths[chosen] if pooling == "mean" else np.ones_like(chosen)
        self.truncated = int((type_lengths[type_of_word[chosen]] > room).sum())

        # Only the sentences with a chosen word get a window.
        first_row = np.flatnonzero(np.diff(sentence, prepend=-1))
        end_row = first_row + np.diff(first_row, append=len(sentence))
        needed = sentence[first_row]
        begin = edge[offsets[needed]]
        end = edge[offsets[needed + 1]]
        whole = np.stack([begin, end, first_row, end_row, np.ones_like(begin)], 1)
        too_long = end - begin > room
        self.windowed = int(too_long.sum())
        partial: list[tuple[int, ...]] = []
        for number, row, stop in zip(needed[too_long], first_row[too_long], end_row[too_long], strict=True):
            sentence_edges = edge[offsets[number] : offsets[number + 1] + 1]
            partial += _windows(sentence_edges, position[row:stop], row, room)
        windows = np.concatenate([whole[~too_long], np.array(partial, np.int64).reshape(-1, 5)])
        # With the longest first, memory that runs out does so at once, and later batches reuse the first one's.
        self.windows = windows[np.argsort(windows[:, 0] - windows[:, 1], kind="stable")]

    def batches(self, budget: int, padding: float, first: int = 0, end: int | None = None) -> Iterator[Batch]:
        """Group the windows from `first` up to `end` into batches.

        A batch has at most `budget` pieces, unless it is one window. At most the share `padding` of a row is padding.
        """
        special_pieces = len(self.splitter.before) + len(self.splitter.after)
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
        before = self.splitter.before
        after = self.splitter.after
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
        if self.splitter.segments:
            inputs["token_type_ids"] = framed(*self.splitter.segments, 0)
        rows = ranges(first_row, end_row - first_row)
        widths = self.word_length[rows]
        shift_into_batch = np.repeat(origin - begin, end_row - first_row)
        pooled = ranges(self.word_start[rows] + shift_into_batch, widths)
        return Batch(first, inputs, pooled, np.cumsum(widths) - widths, rows, int(last.sum()))


def _windows(edge: np.ndarray, positions: np.ndarray, row: int, room: int) -> Iterator[tuple[int, ...]]:
    """Cut one long sentence into windows of at most `room` pieces, as rows for `Layout.windows`.

    `edge` holds the bounds of the sentence's words among the pieces. `positions` are its chosen words, and the first of
    them gives the output row `row`. A chosen word gets a quarter of a window as context on each side.
    """
    margin = room // 4
    done = 0
    ends = edge[positions + 1]
    while done < len(positions):
        word = positions[done]
        context = min(margin, (room - (edge[word + 1] - edge[word])) // 2)
        begin = edge[np.searchsorted(edge, min(edge[word] - context, edge[-1] - room))]
        end = edge[np.searchsorted(edge, begin + room, "right") - 1]
        # The window also serves the later chosen words that have their full context in it.
        reach = end if end == edge[-1] else end - margin
        stop = max(done + 1, int(np.searchsorted(ends, reach, "right")))
        yield begin, end, row + done, row + stop, stop == len(positions)
        done = stop
