"""Laying out a shard for the model: windows over the sentences, batches of similar length, pooling indices."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lc_ray.encode.pieces import Splitter


@dataclass(frozen=True)
class Batch:
    first: int  # its first window, in the layout's order
    inputs: dict[str, np.ndarray]  # each (windows, length)
    pooled: np.ndarray  # indices into the flattened (windows * length) pieces, word after word
    starts: np.ndarray  # where each word begins in `pooled`
    rows: np.ndarray  # each word's row in the shard's output
    sentences: int  # how many it finishes, for the progress bar


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """arange(start, start + length) for each pair, joined."""
    edges = np.r_[0, np.cumsum(lengths)]
    # This is np.repeat of each pair's number, but np.repeat holds the GIL, which the model's thread needs.
    pair = pa.LargeListArray.from_arrays(edges, pa.nulls(edges[-1])).value_parent_indices().to_numpy()
    return np.arange(edges[-1]) + (starts - edges[:-1])[pair]


class Layout:
    """A window is a run of whole words that the model sees at once: nearly always a whole sentence."""

    def __init__(
        self,
        splitter: Splitter,
        words: pa.ListArray,
        sentence: np.ndarray,
        position: np.ndarray,
        max_length: int,
        pooling: str,
    ) -> None:
        """Word `position[i]` of `words[sentence[i]]` gives output row i. Both arrays are in corpus order."""
        self.splitter, self.rows = splitter, len(sentence)
        room = max_length - len(splitter.before) - len(splitter.after)
        types = words.flatten().dictionary_encode()
        type_pieces, type_lengths = splitter.split(types.dictionary)
        of_word = types.indices.to_numpy()
        lengths = np.minimum(type_lengths, room)[of_word]
        self.pieces = type_pieces[ranges((np.cumsum(type_lengths) - type_lengths)[of_word], lengths)]
        edge = np.r_[0, np.cumsum(lengths)]  # word w has pieces edge[w]..edge[w+1]-1
        offsets = words.offsets.to_numpy() - words.offsets[0].as_py()
        chosen = offsets[sentence] + position
        self.word_start = edge[chosen + 1] - 1 if pooling == "last" else edge[chosen]
        self.word_length = lengths[chosen] if pooling == "mean" else np.ones_like(chosen)

        first_row = np.flatnonzero(np.diff(sentence, prepend=-1))
        row_count = np.diff(first_row, append=len(sentence))
        held = sentence[first_row]
        begin, end = edge[offsets[held]], edge[offsets[held + 1]]
        # A window: first piece, end piece, first output row, end row, 1 if it is its sentence's last.
        whole = np.stack([begin, end, first_row, first_row + row_count, np.ones_like(begin)], 1)
        long = end - begin > room
        cut = [
            window
            for s, row, stop in zip(held[long], whole[long, 2], whole[long, 3], strict=True)
            for window in _windows(edge[offsets[s] : offsets[s + 1] + 1], position[row:stop], row, room)
        ]
        windows = np.concatenate([whole[~long], np.array(cut, np.int64).reshape(-1, 5)])
        # Longest first: memory that runs out does so at once, and later batches reuse the first one's.
        self.windows = windows[np.argsort(windows[:, 0] - windows[:, 1], kind="stable")]
        self.windowed = int(long.sum())
        self.truncated = int((type_lengths[of_word[chosen]] > room).sum())

    def batches(self, budget: int, padding: float, first: int = 0, end: int | None = None) -> Iterator[Batch]:
        """Batches of at most `budget` pieces, or one window. No row is more than the share `padding` padding."""
        frame = len(self.splitter.before) + len(self.splitter.after)
        negated = self.windows[:end, 0] - self.windows[:end, 1] - frame  # lengths, ascending for searchsorted
        while first < len(negated):
            similar = np.searchsorted(negated, negated[first] * (1 - padding), "right")
            stop = max(first + 1, min(first + budget // -negated[first], similar))
            yield self._batch(first, int(stop))
            first = int(stop)

    def _batch(self, first: int, stop: int) -> Batch:
        begin, end, first_row, end_row, last = self.windows[first:stop].T
        before, after = self.splitter.before, self.splitter.after
        size, lead = end - begin, len(before)
        length = lead + size[0] + len(after)
        origin = np.arange(len(size)) * length + lead  # each window's first piece in the flattened batch
        text_at = ranges(origin, size)

        def framed(opening: list[int], text: np.ndarray | int, closing: list[int], pad: int) -> np.ndarray:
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
        pooled = ranges(self.word_start[rows] + np.repeat(origin - begin, end_row - first_row), widths)
        return Batch(first, inputs, pooled, np.cumsum(widths) - widths, rows, int(last.sum()))


def _windows(edge: np.ndarray, positions: np.ndarray, row: int, room: int) -> Iterator[tuple[int, ...]]:
    """Windows over one long sentence. A chosen word gets a quarter of a window as context on each side."""
    margin, done = room // 4, 0
    ends = edge[positions + 1]
    while done < len(positions):
        word = positions[done]
        context = min(margin, (room - (edge[word + 1] - edge[word])) // 2)
        begin = edge[np.searchsorted(edge, min(edge[word] - context, edge[-1] - room))]
        end = edge[np.searchsorted(edge, begin + room, "right") - 1]
        reach = end if end == edge[-1] else end - margin
        stop = max(done + 1, int(np.searchsorted(ends, reach, "right")))
        yield begin, end, row + done, row + stop, stop == len(positions)
        done = stop
