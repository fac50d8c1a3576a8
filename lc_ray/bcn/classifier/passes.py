"""One worker's passes over its shards. Each returns sums, which add up over the workers.

A pass holds one shard, so memory doesn't follow the number of vectors.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from lc_ray.bcn.classifier.model import FAINTEST, Classifier
from lc_ray.bcn.classifier.splits import CALIBRATION, HELD_OUT, TRAIN
from lc_ray.run.records import Part, Slot

_LOGITS_AT_ONCE = {"cpu": 2**20, "cuda": 2**27}
_GPU_SHARE = 0.5  # of its free memory, for shards that stay there between passes
GROUPS = ("calibration", "held_out", "unseen")


@dataclass(frozen=True)
class TrainingShard:
    vectors: Part
    targets: Part  # concept, split, unseen


@dataclass(frozen=True)
class Space:
    """The vectors as they were clustered, centred: (x - mean) / scale."""

    mean: Tensor
    scale: Tensor


class Passes:
    def __init__(
        self, slot: Slot, shards: Sequence[TrainingShard], k: int, width: int, unit: bool, device: str
    ) -> None:
        self._slot, self._shards, self._k, self._width, self._unit = slot, shards, k, width, unit
        self.device = torch.device(device)
        self._rows = max(256, _LOGITS_AT_ONCE.get(self.device.type, 2**20) // max(k, width))
        self._room = torch.cuda.mem_get_info(device)[0] * _GPU_SHARE if self.device.type == "cuda" else 0
        self._kept: dict[int, tuple[Tensor, ...]] = {}
        self._chosen: dict[tuple[int, int | None, bool], Tensor] = {}

    def moments(self) -> list[Tensor]:
        """Of all the vectors: their number, sum and sum of squares."""
        count, sums, squares = self._zeros(), self._zeros(self._width), self._zeros(self._width)
        for x, _ in self._blocks(None, None, True):
            x = x.double()
            count, sums, squares = count + len(x), sums + x.sum(0), squares + x.square().sum(0)
        return [count, sums, squares]

    def scatter(self, space: Space, all_words: bool) -> list[Tensor]:
        """Of the training vectors: each concept's number and sum, and the sum of outer products."""
        counts, sums = self._zeros(self._k), self._zeros(self._k, self._width)
        outer = self._zeros(self._width, self._width)
        for x, y in self._blocks(space, TRAIN, all_words):
            counts += torch.bincount(y, minlength=self._k)
            sums.index_add_(0, y, x.double())
            outer += x.T @ x
        return [counts, sums, outer]

    def gradient(self, space: Space, all_words: bool, weight: Tensor, bias: Tensor) -> list[Tensor]:
        """The cross-entropy, its gradients by weight and by bias, and each concept's summed |p - y|."""
        loss, by_bias, errors = self._zeros(), self._zeros(self._k), self._zeros(self._k)
        by_weight = self._zeros(self._k, self._width)
        for x, y in self._blocks(space, TRAIN, all_words):
            own = (torch.arange(len(y), device=self.device), y)
            logs = torch.addmm(bias, x, weight.T).log_softmax(1)
            loss -= logs[own].double().sum()
            p = logs.clamp_(min=FAINTEST).exp_()
            p[own] -= 1
            by_weight += p.T @ x
            by_bias += p.sum(0)
            errors += p.abs_().sum(0)
        return [loss, by_weight, by_bias, errors]

    def log_loss(self, space: Space, all_words: bool, weight: Tensor, bias: Tensor, heats: Tensor) -> list[Tensor]:
        """Of the calibration vectors: their number, and at each temperature the loss for their own concept and
        the mean loss over all concepts."""
        count, own, mean = self._zeros(), self._zeros(len(heats)), self._zeros(len(heats))
        learned = bias.isfinite()
        for x, y in self._blocks(space, CALIBRATION, all_words):
            x, y = x[learned[y]], y[learned[y]]
            logits = torch.addmm(bias, x, weight.T)
            logits -= logits.amax(1, keepdim=True)
            right, usual = logits.gather(1, y[:, None]).double().sum(), logits[:, learned].mean(1).double().sum()
            for i, heat in enumerate(heats):
                total = (logits / heat).clamp_(min=FAINTEST).exp_().sum(1).log().double().sum()
                own[i] += total - right / heat
                mean[i] += total - usual / heat
            count += len(y)
        return [count, own, mean]

    def predict(self, final: Sequence[bytes], first: Sequence[bytes]) -> list[Tensor]:
        """Store what a classifier and its nearest-centroid baseline say of the occurrences they didn't learn."""
        pairs = [[Classifier.from_bytes(data, str(self.device)) for data in pair] for pair in (final, final, first)]
        for shard in self._shards:
            x, y, split, unseen = self._read(shard)
            chosen = [mask.nonzero()[:, 0] for mask in (split == CALIBRATION, split == HELD_OUT, unseen)]
            said = [
                (*classifier(x[rows]), baseline(x[rows])[0])
                for (classifier, baseline), own in zip(pairs, chosen, strict=True)
                for rows in own.split(self._rows)
            ]
            predicted, confidence, nearest = (torch.cat(column).cpu().numpy() for column in zip(*said, strict=True))
            rows = torch.cat(chosen)
            table = {
                "token_id": rows.cpu().numpy() + shard.vectors.start,
                "group": pa.DictionaryArray.from_arrays(
                    np.repeat(np.arange(3, dtype=np.int8), [len(own) for own in chosen]), GROUPS
                ),
                "concept": y[rows].int().cpu().numpy(),
                "predicted": predicted.astype(np.int32),
                "confidence": confidence,
                "nearest_centroid": nearest.astype(np.int32),
            }
            self._slot.add_part(shard.vectors.start, shard.vectors.stop, pa.table(table))
        return [self._zeros()]  # summing it waits for every worker

    def _blocks(self, space: Space | None, wanted: int | None, all_words: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for shard in self._shards:
            x, y, split, unseen = self._read(shard)
            key = (shard.vectors.start, wanted, all_words)
            chosen = self._chosen.get(key)
            if chosen is None:
                in_split = split >= 0 if wanted is None else split == wanted
                chosen = (in_split & (~unseen | all_words)).nonzero()[:, 0]
                # Finding the rows waits for a GPU, so they are kept as long as their shard is.
                if shard.vectors.start in self._kept:
                    self._chosen[key] = chosen
            for rows in filter(len, chosen.split(self._rows)):
                block = x.index_select(0, rows).float()
                block = torch.nn.functional.normalize(block) if self._unit else block
                yield block.sub_(space.mean).div_(space.scale) if space else block, y[rows]

    def _read(self, shard: TrainingShard) -> tuple[Tensor, ...]:
        if kept := self._kept.get(shard.vectors.start):
            return kept
        targets = self._slot.folder.get_table(shard.targets.file)
        arrays = [self._slot.folder.get_vectors(shard.vectors.file), targets["concept"].to_numpy().astype(np.int64)]
        arrays += [targets["split"].to_numpy(), targets["unseen"].to_numpy()]
        tensors = tuple(torch.tensor(array, device=self.device) for array in arrays)
        if (size := sum(tensor.nbytes for tensor in tensors)) < self._room:
            self._kept[shard.vectors.start], self._room = tensors, self._room - size
        return tensors

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64, device=self.device)


class Crew:
    """The first worker decides everything and calls the passes; the others only take part in them.

    So workers whose arithmetic rounds differently can't drift apart.
    """

    def __init__(self, passes: Passes, size: int) -> None:
        self._passes, self._size, self.device = passes, size, passes.device

    def total(self, method: Callable[..., list[Tensor]], *args: object) -> list[Tensor]:
        """A method of Passes, summed over the workers."""
        self._tell([method.__name__, [_moved(arg, "cpu") for arg in args] if self._size > 1 else []])
        return self._join(method.__name__, args)

    def dismiss(self) -> None:
        self._tell([None, []])

    def follow(self) -> None:
        while (order := self._tell([None, []]))[0]:
            self._join(order[0], [_moved(arg, self.device) for arg in order[1]])

    def _tell(self, order: list) -> list:
        if self._size > 1:
            torch.distributed.broadcast_object_list(order, 0, device=self.device)
        return order

    def _join(self, name: str, args: Sequence[object]) -> list[Tensor]:
        sums: list[Tensor] = getattr(self._passes, name)(*args)
        for tensor in sums if self._size > 1 else []:
            torch.distributed.all_reduce(tensor)
        return sums


def _moved(value: object, device: str | torch.device) -> object:
    if isinstance(value, Space):
        return Space(value.mean.to(device), value.scale.to(device))
    return value.to(device) if isinstance(value, Tensor) else value
