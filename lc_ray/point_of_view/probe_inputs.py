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

from lc_ray.corpus.letter_case import all_loosely_lowered
from lc_ray.encode.batches import ranges

REACH = 64  # words on each side of the target that a frame holds
WINDOW = 3
_TAG_WIDTH = 16
_MOST_WORDS = 30_000
_WORTH_A_TABLE = 256  # instances in a batch


@dataclass(frozen=True)
class Contexts:
    """The words of all instances but their targets, in one long row. `instance` says whose each word is."""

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
        """Gather the contexts of instances whose targets are at `position`. `training` marks the training split."""
        instance = pc.list_parent_indices(words).to_numpy()
        distance = ranges(-position.astype(np.int64), np.diff(words.offsets.to_numpy()))
        is_context = distance != 0
        return cls(
            count=len(words),
            instance=instance[is_context],
            distance=distance[is_context],
            words=all_loosely_lowered(words.flatten().filter(pa.array(is_context))),
            tags=None if tags is None else tags.flatten().filter(pa.array(is_context)),
            training=training,
        )

    def frame(self, values: np.ndarray | int) -> Tensor:
        """Lay a value for each word out as (instances, slots), centred on the target, with 0 where there is no word."""
        reach = int(min(REACH, np.abs(self.distance).max(initial=0)))
        inside = np.abs(self.distance) <= reach
        grid = np.zeros((self.count, 2 * reach + 1), np.int32)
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
    """Which words a sentence has, kept as lists of word numbers. A word counts if two training instances have it."""

    reach: float = np.inf

    def __init__(self, contexts: Contexts) -> None:
        types = contexts.words.dictionary_encode()
        near = np.abs(contexts.distance) <= self.reach
        size = len(types.dictionary) + 1
        # Each pair of an instance and a word becomes one number, so that a repeated word counts once.
        pairs = contexts.instance * np.int64(size) + types.indices.to_numpy()
        instance, word = np.divmod(np.unique(pairs[near]), size)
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
        """Make a layer that sums a vector for each word, which is a linear layer over the multi-hot input."""
        bag = nn.EmbeddingBag(self._size, width, mode="sum")
        nn.init.uniform_(bag.weight, -(self._size**-0.5), self._size**-0.5)  # as a linear layer over the multi-hot
        return bag

    def pick(self, rows: np.ndarray, index: Tensor) -> tuple[Tensor, ...]:
        """Return the instances' word numbers in a row, and where each instance's begin."""
        lengths = self._lengths[index]
        offsets = lengths.cumsum(0) - lengths
        # The host counts the batch's words, so that it needn't wait for the device to tell it.
        count = int(self._host_lengths[rows].sum())
        shifts = (self._starts[index] - offsets).repeat_interleave(lengths, output_size=count)
        places = torch.arange(count, device=index.device) + shifts
        return self._words[places], offsets


class WindowedBagOfWords(BagOfWords):
    """Which words stand within three of the target."""

    reach = WINDOW


class OrderedTags(Input):
    """The parts of speech around the target, in order."""

    def __init__(self, contexts: Contexts) -> None:
        assert contexts.tags is not None
        tags = contexts.tags.fill_null("_").dictionary_encode()
        self._count = len(tags.dictionary)
        self._frame = contexts.frame(tags.indices.to_numpy() + 1)

    def layer(self, width: int) -> nn.Module:
        """Make a layer that embeds each slot's tag, and reads all the slots side by side."""
        return TagLayer(self._count, self._frame.shape[1], width)

    def pick(self, rows: np.ndarray, index: Tensor) -> tuple[Tensor, ...]:
        """Return the instances' tag numbers, slot by slot."""
        return (self._frame[index],)


class TagLayer(nn.Module):
    """An embedding of each slot's tag, and a linear layer over all the slots. Tag 0 is an empty slot."""

    def __init__(self, tags: int, slots: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tags + 1, _TAG_WIDTH, padding_idx=0)
        # Small, so that the many far slots don't drown the near ones at the start.
        self.embedding.weight.data *= 0.1
        self.linear = nn.Linear(slots * _TAG_WIDTH, width)

    def forward(self, frame: Tensor) -> Tensor:
        """Give the layer's output for tag numbers of shape (instances, slots)."""
        # Finding the filled slots would make a GPU wait.
        if len(frame) < _WORTH_A_TABLE or not frame.is_cpu:
            return self.linear(self.embedding(frame).flatten(1))
        # Most slots are empty. So work out once what each tag adds in each slot, and sum that for the filled ones.
        by_slot = self.linear.weight.T.reshape(frame.shape[1], _TAG_WIDTH, -1)
        table = self.embedding.weight @ by_slot  # (slots, tags + 1, width)
        instance, slot = frame.nonzero(as_tuple=True)
        entries = slot * table.shape[1] + frame[instance, slot]
        starts = torch.searchsorted(instance.contiguous(), torch.arange(len(frame)))
        return nn.functional.embedding_bag(entries, table.flatten(0, 1), starts, mode="sum") + self.linear.bias


class Position(Input):
    """Which slots around the target hold a word, and so where in its sentence the target stands."""

    def __init__(self, contexts: Contexts) -> None:
        self._frame = contexts.frame(1)

    def layer(self, width: int) -> nn.Module:
        """Make a linear layer over the slots."""
        return nn.Linear(self._frame.shape[1], width)

    def pick(self, rows: np.ndarray, index: Tensor) -> tuple[Tensor, ...]:
        """Return a 1 for each slot that holds a word."""
        return (self._frame[index].float(),)


INPUTS: dict[str, Callable[[Contexts], Input]] = {
    "bow": BagOfWords,
    "pos": OrderedTags,
    "position": Position,
    "window": WindowedBagOfWords,
}
