"""What a probe may see of a sentence. A new kind of input is one class here, and its entry in INPUTS.

A class is made from the contexts, which hold neither the target's word nor its tag, so no input can. It keeps its data
in tensors, so that a probe moves it to the device once, and picks each batch there.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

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


class Input(ABC):
    """One kind of input, for every instance."""

    @abstractmethod
    def layer(self, width: int) -> nn.Module:
        """Make the probe's first layer."""

    @abstractmethod
    def pick(self, rows: np.ndarray, index: Tensor) -> tuple[Tensor, ...]:
        """Return the first layer's arguments for some instances, without a copy or a wait.

        `rows` numbers the instances on the host, and `index` holds the same numbers on this input's device.
        """

    def batch(self, rows: np.ndarray) -> tuple[Tensor, ...]:
        """Return the first layer's arguments for some instances, from an input that is on the CPU."""
        return self.pick(rows, torch.tensor(rows))

    def to(self, device: str) -> Self:
        """Return a copy of this input whose tensors are on `device`."""
        moved = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(moved, name, value.to(device))
        return moved


class BagOfWords(Input):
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
        self._size = max(1, len(known))
        self._words = torch.from_numpy(numbers[word[kept]])
        edges = np.searchsorted(instance[kept], np.arange(contexts.count + 1))
        self._host_lengths = np.diff(edges)
        self._lengths = torch.from_numpy(self._host_lengths)
        self._starts = torch.from_numpy(edges[:-1])

    def layer(self, width: int) -> nn.Module:
        bag = nn.EmbeddingBag(self._size, width, mode="sum")
        nn.init.uniform_(bag.weight, -(self._size**-0.5), self._size**-0.5)  # as a linear layer over the multi-hot
        return bag

    def pick(self, rows: np.ndarray, index: Tensor) -> tuple[Tensor, ...]:
        lengths = self._lengths[index]
        offsets = lengths.cumsum(0) - lengths
        # The host counts the batch's words, so that it needn't wait for the device to tell it.
        count = int(self._host_lengths[rows].sum())
        shifts = (self._starts[index] - offsets).repeat_interleave(lengths, output_size=count)
        places = torch.arange(count, device=index.device) + shifts
        return self._words[places], offsets


class WindowedBagOfWords(BagOfWords):
    reach = WINDOW


class OrderedTags(Input):
    def __init__(self, contexts: Contexts) -> None:
        assert contexts.tags is not None
        tags = contexts.tags.fill_null("_").dictionary_encode()
        self._count, self._frame = len(tags.dictionary), contexts.frame(tags.indices.to_numpy() + 1)

    def layer(self, width: int) -> nn.Module:
        embedding = nn.Embedding(self._count + 1, _TAG_WIDTH, padding_idx=0)
        # Small, so that the many far slots don't drown the near ones at the start.
        embedding.weight.data *= 0.1
        return nn.Sequential(embedding, nn.Flatten(), nn.Linear(self._frame.shape[1] * _TAG_WIDTH, width))

    def pick(self, rows: np.ndarray, index: Tensor) -> tuple[Tensor, ...]:
        return (self._frame[index],)


class Position(Input):
    def __init__(self, contexts: Contexts) -> None:
        self._frame = contexts.frame(1)

    def layer(self, width: int) -> nn.Module:
        return nn.Linear(self._frame.shape[1], width)

    def pick(self, rows: np.ndarray, index: Tensor) -> tuple[Tensor, ...]:
        return (self._frame[index].float(),)


INPUTS: dict[str, Callable[[Contexts], Input]] = {
    "bow": BagOfWords,
    "pos": OrderedTags,
    "position": Position,
    "window": WindowedBagOfWords,
}
