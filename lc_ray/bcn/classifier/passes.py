"""One worker's passes over its shards of training data. Each pass returns sums, which add up over the workers.

A pass holds one shard at a time, beside a cache of fixed size, so the memory needed doesn't grow with the vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from lc_ray.bcn.classifier.model import LOWEST_LOG_PROBABILITY, Classifier
from lc_ray.bcn.classifier.products import linear
from lc_ray.bcn.classifier.splits import CALIBRATION, HELD_OUT, TRAIN
from lc_ray.run.records import Part, Slot

_LOGITS_AT_ONCE = {"cpu": 2**20, "cuda": 2**27}
_GPU_SHARE = 0.5  # This share of a GPU's free memory is for shards that stay there between passes.
_HOST_CACHE_BYTES = 2**27  # On a CPU, this much is for training vectors that stay ready between passes.
# The groups of occurrences whose predictions are stored. The last is the word types that the first fit never sees.
GROUPS = ("calibration", "held_out", "unseen")


@dataclass(frozen=True)
class TrainingShard:
    """A stored shard of vectors, and the table that says what to learn from each vector."""

    vectors: Part
    targets: Part  # The columns are concept, split and unseen.


@dataclass(frozen=True)
class Space:
    """How to centre the vectors and scale them as the clustering did: (x - mean) / scale."""

    mean: Tensor
    scale: Tensor


@dataclass(frozen=True)
class Fitted:
    """The outcome of one fit. The classifiers are serialised, so that they can be sent to every worker."""

    classifier: bytes
    baseline: bytes  # The classifier that picks the concept with the nearest centroid.
    temperature: float


@dataclass(frozen=True)
class _LoadedShard:
    """A `TrainingShard` on the device. Each tensor has a row for each occurrence."""

    vectors: Tensor
    concepts: Tensor
    split: Tensor
    unseen: Tensor


class Passes:
    """The computations that read a worker's training data.

    `unit` says whether the vectors are first scaled to length 1. Where a method takes `all_words`, False leaves out
    the occurrences that are marked as unseen.
    """

    def __init__(
        self, slot: Slot, shards: Sequence[TrainingShard], k: int, width: int, unit: bool, device: str
    ) -> None:
        self._slot = slot
        self._shards = shards
        self._k = k
        self._width = width
        self._unit = unit
        self.device = torch.device(device)
        logits_at_once = _LOGITS_AT_ONCE.get(self.device.type, 2**20)
        self._block_rows = max(256, logits_at_once // max(k, width))
        self._free_cache_bytes = 0.0
        if self.device.type == "cuda":
            self._free_cache_bytes = torch.cuda.mem_get_info(device)[0] * _GPU_SHARE
        # In both caches a shard is known by its first token_id.
        self._cached_shards: dict[int, _LoadedShard] = {}
        self._cached_rows: dict[tuple[int, int | None, bool], Tensor] = {}
        # These are the blocks that `gradient` reads, by shard, for the value of `all_words` that it last had.
        self._ready_blocks: dict[int, list[tuple[Tensor, Tensor]]] = {}
        self._ready_for_all_words = False

    def moments(self) -> list[Tensor]:
        """Return the number of vectors in all splits, their sum, and the sum of their squares."""
        count = self._zeros()
        sums = self._zeros(self._width)
        squares = self._zeros(self._width)
        for block, _ in self._blocks(space=None, split=None, all_words=True):
            vectors = block.double()
            count += len(vectors)
            sums += vectors.sum(0)
            squares += vectors.square().sum(0)
        return [count, sums, squares]

    def scatter(self, space: Space, all_words: bool) -> list[Tensor]:
        """Return each concept's number of training vectors, their sums, and the sum of all their outer products."""
        counts = self._zeros(self._k)
        sums = self._zeros(self._k, self._width)
        outer = self._zeros(self._width, self._width)
        for vectors, concepts in self._blocks(space, TRAIN, all_words):
            counts += torch.bincount(concepts, minlength=self._k)
            sums.index_add_(0, concepts, vectors.double())
            outer += linear(vectors.T, vectors.T)
        return [counts, sums, outer]

    def gradient(self, space: Space, all_words: bool, weight: Tensor, bias: Tensor) -> list[Tensor]:
        """Return the training split's cross-entropy, its gradients by weight and by bias, and each concept's error.

        A concept's error is the sum of |p - y|, where p is its probability, and y is 1 for its occurrences and else 0.
        """
        loss = self._zeros()
        by_weight = self._zeros(self._k, self._width)
        by_bias = self._zeros(self._k)
        errors = self._zeros(self._k)
        for vectors, concepts in self._training_blocks(space, all_words):
            # With a row for each concept and a column for each vector, neither product has to transpose the logits.
            logits = linear(weight, vectors).add_(bias[:, None])
            log_probabilities = logits.log_softmax(0)
            columns = torch.arange(len(concepts), device=self.device)
            loss -= log_probabilities[concepts, columns].double().sum()
            # These two lines compute p - y in place.
            residuals = log_probabilities.clamp_(min=LOWEST_LOG_PROBABILITY).exp_()
            residuals[concepts, columns] -= 1
            by_weight += linear(residuals, vectors.T)
            by_bias += residuals.sum(1)
            errors += residuals.abs_().sum(1)
        return [loss, by_weight, by_bias, errors]

    def log_loss(
        self, space: Space, all_words: bool, weight: Tensor, bias: Tensor, temperatures: Tensor
    ) -> list[Tensor]:
        """Return the number of calibration vectors, and two sums of their losses for each temperature.

        The first sum takes each vector's loss for its true concept, and the second its mean loss over all concepts.
        Concepts that had nothing to learn from are left out, and so are their vectors.
        """
        count = self._zeros()
        true_loss = self._zeros(len(temperatures))
        mean_loss = self._zeros(len(temperatures))
        learned = bias.isfinite()
        for all_vectors, all_concepts in self._blocks(space, CALIBRATION, all_words):
            usable = learned[all_concepts]
            vectors = all_vectors[usable]
            concepts = all_concepts[usable]
            logits = torch.addmm(bias, vectors, weight.T)
            logits -= logits.amax(1, keepdim=True)
            true_logits = logits.gather(1, concepts[:, None]).double().sum()
            mean_logits = logits[:, learned].mean(1).double().sum()
            for index, temperature in enumerate(temperatures):
                exponentials = (logits / temperature).clamp_(min=LOWEST_LOG_PROBABILITY).exp_()
                log_normalisers = exponentials.sum(1).log().double().sum()
                true_loss[index] += log_normalisers - true_logits / temperature
                mean_loss[index] += log_normalisers - mean_logits / temperature
            count += len(concepts)
        return [count, true_loss, mean_loss]

    def predict(self, final: Fitted, first: Fitted) -> list[Tensor]:
        """Store what the classifiers and their baselines say of the occurrences that they didn't learn from.

        The final fit answers for the calibration and held-out splits, and the first fit for the unseen words.
        """
        device = str(self.device)
        fits = (final, final, first)  # There is one for each of GROUPS.
        classifiers = [Classifier.from_bytes(fit.classifier, device) for fit in fits]
        baselines = [Classifier.from_bytes(fit.baseline, device) for fit in fits]
        for shard in self._shards:
            predictions = self._predict_shard(shard, classifiers, baselines)
            self._slot.add_part(shard.vectors.start, shard.vectors.stop, predictions)
        # Summing this over the workers makes the leader wait until all have stored their parts.
        return [self._zeros()]

    def _predict_shard(
        self, shard: TrainingShard, classifiers: list[Classifier], baselines: list[Classifier]
    ) -> pa.Table:
        """Make the table of a shard's predictions, with a classifier and a baseline for each of GROUPS."""
        loaded = self._load(shard)
        group_masks = (loaded.split == CALIBRATION, loaded.split == HELD_OUT, loaded.unseen)
        group_rows = [mask.nonzero()[:, 0] for mask in group_masks]
        predicted = []
        confidences = []
        nearest = []
        for classifier, baseline, rows in zip(classifiers, baselines, group_rows, strict=True):
            for block in rows.split(self._block_rows):
                vectors = loaded.vectors[block]
                concept, confidence = classifier(vectors)
                nearest_concept, _ = baseline(vectors)
                predicted.append(concept)
                confidences.append(confidence)
                nearest.append(nearest_concept)
        all_rows = torch.cat(group_rows)
        group_numbers = np.repeat(np.arange(len(GROUPS), dtype=np.int8), [len(rows) for rows in group_rows])
        return pa.table(
            {
                "token_id": all_rows.cpu().numpy() + shard.vectors.start,
                "group": pa.DictionaryArray.from_arrays(group_numbers, GROUPS),
                "concept": loaded.concepts[all_rows].int().cpu().numpy(),
                "predicted": torch.cat(predicted).cpu().numpy().astype(np.int32),
                "confidence": torch.cat(confidences).cpu().numpy(),
                "nearest_centroid": torch.cat(nearest).cpu().numpy().astype(np.int32),
            }
        )

    def _training_blocks(self, space: Space, all_words: bool) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the training split as `_blocks` does, and keep the first shards' blocks for the fit's later passes."""
        if all_words != self._ready_for_all_words:
            self._ready_blocks.clear()
            self._ready_for_all_words = all_words
        # A GPU keeps whole shards instead, and scales them in no time.
        room = _HOST_CACHE_BYTES if self.device.type == "cpu" else 0
        for shard in self._shards:
            start = shard.vectors.start
            room -= 4 * self._width * (shard.vectors.stop - start)
            if room < 0:
                yield from self._blocks_of_shard(shard, space, TRAIN, all_words)
                continue
            if start not in self._ready_blocks:
                blocks = self._blocks_of_shard(shard, space, TRAIN, all_words)
                # Both of the gradient's products are quicker when the vectors lie column by column in memory.
                self._ready_blocks[start] = [(vectors.T.contiguous().T, concepts) for vectors, concepts in blocks]
            yield from self._ready_blocks[start]

    def _blocks(self, space: Space | None, split: int | None, all_words: bool) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield a split's vectors and their concepts, a block at a time.

        If `split` is None, all splits are read. If `space` is None, the vectors are not centred or scaled by it.
        """
        for shard in self._shards:
            yield from self._blocks_of_shard(shard, space, split, all_words)

    def _blocks_of_shard(
        self, shard: TrainingShard, space: Space | None, split: int | None, all_words: bool
    ) -> Iterator[tuple[Tensor, Tensor]]:
        loaded = self._load(shard)
        chosen_rows = self._rows_in_split(shard.vectors.start, loaded, split, all_words)
        if not len(chosen_rows):
            return
        for rows in chosen_rows.split(self._block_rows):
            vectors = loaded.vectors.index_select(0, rows).float()
            if self._unit:
                vectors = torch.nn.functional.normalize(vectors)
            if space is not None:
                vectors.sub_(space.mean).div_(space.scale)
            yield vectors, loaded.concepts[rows]

    def _rows_in_split(self, start: int, loaded: _LoadedShard, split: int | None, all_words: bool) -> Tensor:
        """Find the rows that a pass reads in the shard whose first token_id is `start`."""
        key = (start, split, all_words)
        if key in self._cached_rows:
            return self._cached_rows[key]
        in_split = loaded.split >= 0 if split is None else loaded.split == split
        is_visible = ~loaded.unseen | all_words
        rows = (in_split & is_visible).nonzero()[:, 0]
        # Finding the rows waits for a GPU, so they are kept as long as their shard is.
        if start in self._cached_shards:
            self._cached_rows[key] = rows
        return rows

    def _load(self, shard: TrainingShard) -> _LoadedShard:
        """Put a shard on the device, and keep it there for later passes if there is room."""
        start = shard.vectors.start
        if start in self._cached_shards:
            return self._cached_shards[start]
        folder = self._slot.folder
        targets = folder.get_table(shard.targets.file)
        loaded = _LoadedShard(
            vectors=torch.tensor(folder.get_vectors(shard.vectors.file), device=self.device),
            concepts=torch.tensor(targets["concept"].to_numpy().astype(np.int64), device=self.device),
            split=torch.tensor(targets["split"].to_numpy(), device=self.device),
            unseen=torch.tensor(targets["unseen"].to_numpy(), device=self.device),
        )
        size = sum(tensor.nbytes for tensor in vars(loaded).values())
        if size < self._free_cache_bytes:
            self._cached_shards[start] = loaded
            self._free_cache_bytes -= size
        return loaded

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64, device=self.device)
