"""What a probe may see of a sentence. A new kind of input is one class here, and its entry in INPUTS.

A class is made from the contexts, and gives `layer(width)`, the probe's first layer, and `batch(rows)`, what that
layer is called with. The contexts hold neither the target's word nor its tag, so no input can.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from lc_ray.encode.batches import ranges

REACH = 64  # words on each side of the target that a frame holds
WINDOW = 3
_TAG_WIDTH, _MOST_WORDS = 16, 30_000


@dataclass(frozen=True)
class Contexts:
    """Every instance's other words, in a row."""

    count: int
    instance: np.ndarray
    distance: np.ndarray  # from the target; negative before it
    words: pa.Array  # in lower case
    tags: pa.Array | None
    training: np.ndarray  # by instance

    @classmethod
    def of(
        cls, words: pa.ListArray, tags: pa.ListArray | None, position: np.ndarray, training: np.ndarray
    ) -> "Contexts":
        instance, lengths = pc.list_parent_indices(words).to_numpy(), np.diff(words.offsets.to_numpy())
        distance = ranges(-position.astype(np.int64), lengths)
        others = pa.array(kept := distance != 0)
        own_tags = None if tags is None else tags.flatten().filter(others)
        return cls(
            len(words),
            instance[kept],
            distance[kept],
            pc.utf8_lower(words.flatten().filter(others)),
            own_tags,
            training,
        )

    def frame(self, values: np.ndarray | int) -> Tensor:
        """(instances, slots), centred on the target, with 0 where there is no word."""
        reach = int(min(REACH, np.abs(self.distance).max(initial=0)))
        inside, grid = np.abs(self.distance) <= reach, np.zeros((self.count, 2 * reach + 1), np.int32)
        grid[self.instance[inside], self.distance[inside] + reach] = np.broadcast_to(values, inside.shape)[inside]
        return torch.from_numpy(grid)


class Input(Protocol):
    def layer(self, width: int) -> nn.Module: ...

    def batch(self, rows: np.ndarray) -> tuple[Tensor, ...]: ...


class BagOfWords:
    """Multi-hot, kept as lists of word numbers. A word counts if two training instances have it."""

    reach: float = np.inf

    def __init__(self, contexts: Contexts) -> None:
        types, near = contexts.words.dictionary_encode(), np.abs(contexts.distance) <= self.reach
        size = len(types.dictionary) + 1
        instance, word = np.divmod(
            np.unique((contexts.instance * np.int64(size) + types.indices.to_numpy())[near]), size
        )
        counts = np.bincount(word[contexts.training[instance]], minlength=size)
        known = np.argsort(-counts, kind="stable")[: min(_MOST_WORDS, (counts >= 2).sum())]
        numbers = np.full(size, -1)
        numbers[known] = np.arange(len(known))
        kept = numbers[word] >= 0
        self._size, self._words = max(1, len(known)), numbers[word[kept]]
        self._edges = np.searchsorted(instance[kept], np.arange(contexts.count + 1))

    def layer(self, width: int) -> nn.Module:
        bag = nn.EmbeddingBag(self._size, width, mode="sum")
        nn.init.uniform_(bag.weight, -(self._size**-0.5), self._size**-0.5)  # as a linear layer over the multi-hot
        return bag

    def batch(self, rows: np.ndarray) -> tuple[Tensor, ...]:
        lengths = self._edges[rows + 1] - self._edges[rows]
        return torch.from_numpy(self._words[ranges(self._edges[rows], lengths)]), torch.from_numpy(
            np.cumsum(lengths) - lengths
        )


class WindowedBagOfWords(BagOfWords):
    reach = WINDOW


class OrderedTags:
    def __init__(self, contexts: Contexts) -> None:
        assert contexts.tags is not None
        tags = contexts.tags.fill_null("_").dictionary_encode()
        self._count, self._frame = len(tags.dictionary), contexts.frame(tags.indices.to_numpy() + 1)

    def layer(self, width: int) -> nn.Module:
        embedding = nn.Embedding(self._count + 1, _TAG_WIDTH, padding_idx=0)
        # Small, so that the many far slots don't drown the near ones at the start.
        embedding.weight.data *= 0.1
        return nn.Sequential(embedding, nn.Flatten(), nn.Linear(self._frame.shape[1] * _TAG_WIDTH, width))

    def batch(self, rows: np.ndarray) -> tuple[Tensor, ...]:
        return (self._frame[rows],)


class Position:
    def __init__(self, contexts: Contexts) -> None:
        self._frame = contexts.frame(1)

    def layer(self, width: int) -> nn.Module:
        return nn.Linear(self._frame.shape[1], width)

    def batch(self, rows: np.ndarray) -> tuple[Tensor, ...]:
        return (self._frame[rows].float(),)


INPUTS: dict[str, Callable[[Contexts], Input]] = {
    "bow": BagOfWords,
    "pos": OrderedTags,
    "position": Position,
    "window": WindowedBagOfWords,
}
