"""The words that a row of a data set shows around its instance.

That is the instance's sentence. Of a very long line it is only a part, or else the data set would grow with the square
of the line's length.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa

# A line of up to this many words is shown whole.
LONGEST_WHOLE = 256
# Of a longer line, this many words are shown on either side of the instance.
REACH = 32


@dataclass(frozen=True)
class Contexts:
    """The context of each of some instances, as a stretch of its line's words.

    Attributes:
        lines: The words of each line.
        line: Each instance's row in `lines`.
        offset: How many of its line's words come before each context.
        length: The number of words in each context.
    """

    lines: pa.ListArray
    line: np.ndarray
    offset: np.ndarray
    length: np.ndarray

    @classmethod
    def of(
        cls,
        words: pa.ChunkedArray,
        line: np.ndarray,
        instances: pa.Table,
        reach: int = REACH,
        longest_whole: int = LONGEST_WHOLE,
    ) -> "Contexts":
        """Find the instances' contexts. `words` has the words of each line, and `line` each instance's row there."""
        lines = words.combine_chunks()
        line_length = lines.value_lengths().to_numpy()[line]
        position = instances["position"].to_numpy()
        span = instances["length"].to_numpy() if "length" in instances.column_names else 1
        is_whole = line_length <= longest_whole
        offset = np.where(is_whole, 0, np.maximum(position - reach, 0))
        stop = np.where(is_whole, line_length, np.minimum(position + span + reach, line_length))
        return cls(lines, line, offset.astype(np.int32), (stop - offset).astype(np.int64))

    def count_partial(self) -> int:
        """Count the contexts that are less than their whole line."""
        return int((self.length < self.lines.value_lengths().to_numpy()[self.line]).sum())

    def beside(self, instances: pa.Table, piece: slice) -> pa.Table:
        """Give some of the instances a column `offset`, and count their `position` from the start of the context."""
        chosen = instances[piece]
        position = chosen["position"].to_numpy() - self.offset[piece]
        chosen = chosen.set_column(chosen.column_names.index("position"), "position", [position])
        return chosen.append_column("offset", [self.offset[piece]])

    def words(self, piece: slice) -> pa.ListArray:
        """List the words of some of the contexts, as numbers into a dictionary. Those are cheap to repeat."""
        starts = self.lines.offsets.to_numpy()[self.line[piece]] + self.offset[piece]
        lengths = self.length[piece]
        first = int(starts.min())
        numbered = self.lines.values[first : int((starts + lengths).max())].dictionary_encode()
        edges = np.concatenate([[0], np.cumsum(lengths)])
        places = np.repeat(starts - first - edges[:-1], lengths) + np.arange(edges[-1])
        return pa.ListArray.from_arrays(edges.astype(np.int32), numbered.take(places))

    def as_json(self) -> Iterator[bytes]:
        """Yield each context as a JSON list. Instances in a row that share a context have it encoded once."""
        stretches = zip(self.line.tolist(), self.offset.tolist(), self.length.tolist(), strict=True)
        for line, of_line in groupby(stretches, key=itemgetter(0)):
            words = self.lines[line].as_py()
            for (_, offset, length), sharing in groupby(of_line):
                encoded = json.dumps(words[offset : offset + length]).encode()
                yield from (encoded for _ in sharing)
