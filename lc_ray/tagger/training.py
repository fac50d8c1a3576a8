"""The training loop, which is the same for one worker or many, and for a frozen encoder or a fine-tuned one.

With n workers, worker r holds sentences r, r + n, r + 2n and so on. Every worker draws the same batches and computes
the gradient of its own sentences in each, and the gradients are summed. So the number of workers changes only rounding
and dropout.
"""

import math
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from lc_ray.corpus.labelled import Labelled
from lc_ray.encode.cpu import limit_kernel_caches
from lc_ray.encode.encoder import Encoder, is_out_of_memory
from lc_ray.encode.model import ModelSource, find, loading
from lc_ray.encode.precision import choose_dtype
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import ModelSpec
from lc_ray.errors import InputError
from lc_ray.store.folder import Folder
from lc_ray.store.outputs import Staged, stage
from lc_ray.tagger.checkpoint import Checkpoint
from lc_ray.tagger.examples import Examples
from lc_ray.tagger.features import FineTunedFeatures, FrozenFeatures, TrainableEncoder, upload
from lc_ray.tagger.head import HIDDEN, Head
from lc_ray.tagger.spec import ENCODER

BATCH_SENTENCES = 32
_DEV_BATCH_SENTENCES = 4 * BATCH_SENTENCES
_WARM_UP = 0.1  # The learning rate rises during this share of the training.
_CHECK_EVERY = 50  # Looking for divergence waits for a GPU, so it is done only once in this many steps.


@dataclass(frozen=True)
class TrainingPlan:
    """All that a worker needs to take part in training a tagger."""

    folder: Folder
    work: str  # The path in the folder where the checkpoint and the outcome go.
    source: ModelSource
    train: Labelled
    dev: Labelled
    tags: list[str]
    layers: list[int]
    fine_tune: bool
    epochs: int
    learning_rate: float
    seed: int

    @property
    def sentences_to_encode(self) -> int:
        """The total of the progress bar. It counts sentences through the encoder, which is nearly all of the work."""
        if self.fine_tune:
            return len(self.train) * self.epochs
        return len(self.train) + len(self.dev)


def train(plan: TrainingPlan, rank: int, size: int, device: str, advance: Callable[[int], None]) -> None:
    """Do the work of worker number `rank`, out of `size` workers, and report the encoded sentences to `advance`.

    Worker 0 leaves the best epoch's weights in the folder, and `outcome.json` in `plan.work`.

    Raises:
        InputError: The training diverges, or runs out of memory.
    """
    limit_kernel_caches()
    try:
        with torch.random.fork_rng([device] if device.startswith("cuda") else []):
            _Worker(plan, rank, size, device, advance).run()
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        lighter = "leave out --fine-tune" if plan.fine_tune else "read fewer --layers"
        raise InputError(
            f"Training ran out of memory on {device}. Share it among more --workers on Ray, "
            f"use a smaller model, or {lighter}."
        ) from error


class _Worker:
    """One worker's copy of the network, with its share of the sentences."""

    def __init__(self, plan: TrainingPlan, rank: int, size: int, device: str, advance: Callable[[int], None]) -> None:
        self.plan = plan
        self.rank = rank
        self.size = size
        self.device = device
        self.advance = advance
        train_sentences = plan.train.take(range(rank, len(plan.train), size))
        dev_sentences = plan.dev.take(range(rank, len(plan.dev), size))

        # Every worker has the same seed here, so all begin with the same weights.
        torch.manual_seed(plan.seed % 2**63)
        self.hidden = 0 if plan.fine_tune else HIDDEN
        self.head = Head(len(plan.layers) * plan.source.spec.width, self.hidden, len(plan.tags)).to(device)
        self.network = torch.nn.ModuleDict({"head": self.head})
        train_features: FrozenFeatures | FineTunedFeatures
        dev_features: FrozenFeatures | FineTunedFeatures
        if plan.fine_tune:
            self.encoder = TrainableEncoder(plan.source, plan.layers, device)
            self.network["encoder"] = self.encoder
            train_features = FineTunedFeatures(self.encoder, train_sentences.words)
            dev_features = FineTunedFeatures(self.encoder, dev_sentences.words)
        else:
            frozen_encoder = Encoder(plan.source, choose_dtype("auto", plan.source.spec, device), device, Reading())
            train_features = FrozenFeatures(frozen_encoder, train_sentences.words, plan.layers, advance)
            dev_features = FrozenFeatures(frozen_encoder, dev_sentences.words, plan.layers, advance)
            self._standardise(train_features.vectors)
        self.train = Examples(train_features, train_sentences, plan.tags)
        self.dev = Examples(dev_features, dev_sentences, plan.tags)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), plan.learning_rate, weight_decay=0.01, fused=True)

    def run(self) -> None:
        """Train for the epochs that remain, and store the weights of the epoch that did best on the dev set."""
        plan = self.plan
        checkpoint = Checkpoint(plan.folder, f"{plan.work}/checkpoint.safetensors", self.network, self.optimizer)
        best_weights, accuracies = checkpoint.restore()
        resumed_after = len(accuracies)
        for epoch in range(resumed_after, plan.epochs):
            self._epoch(epoch)
            accuracies.append(self._dev_accuracy())
            if self.rank == 0:
                if accuracies[-1] == max(accuracies):
                    weights = self.network.state_dict()
                    best_weights = {name: tensor.detach().cpu().clone() for name, tensor in weights.items()}
                checkpoint.save(best_weights, accuracies)
        erased = self._sum_over_workers(torch.tensor([self.train.erased_count, self.dev.erased_count]))
        if self.rank == 0:
            self.network.load_state_dict(best_weights)
            encoder, encoder_files = self._stage_encoder() if plan.fine_tune else (plan.source.spec, [])
            outcome = {
                "encoder": asdict(encoder),
                "encoder_files": {staged.temporary: asdict(staged.file) for staged in encoder_files},
                "head": self._store_head(),
                "dev_accuracy": accuracies,
                "resumed_after": resumed_after,
                "erased": int(erased.sum()),
            }
            plan.folder.put_json(f"{plan.work}/outcome.json", outcome)

    def _epoch(self, epoch: int) -> None:
        """Go through the training set once, in an order that follows from the seed and the epoch."""
        plan = self.plan
        random = np.random.default_rng([plan.seed, epoch])
        order = random.permutation(len(plan.train))
        lengths = np.array([len(sentence_tags) for sentence_tags in plan.train.tags])
        # Adding the rank gives each worker its own dropout.
        torch.manual_seed(int(random.integers(2**62)) + self.rank)
        steps = math.ceil(len(order) / BATCH_SENTENCES)
        self.network.train()
        all_finite = torch.ones((), dtype=torch.bool, device=self.device)
        for step, sentence_ids in enumerate(np.array_split(order, steps)):
            share_done = (epoch * steps + step + 0.5) / (plan.epochs * steps)
            self.optimizer.param_groups[0]["lr"] = plan.learning_rate * _rate_factor(share_done)
            is_held_here = sentence_ids % self.size == self.rank
            local_ids = np.sort(sentence_ids[is_held_here]) // self.size
            self._compute_gradients(local_ids, batch_words=int(lengths[sentence_ids].sum()))
            norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            # A step without words has no gradients, and then torch gives a norm of 0 on the CPU.
            all_finite &= upload(norm, self.device).isfinite()
            is_time_to_check = (step + 1) % _CHECK_EVERY == 0 or step + 1 == steps
            if is_time_to_check and not all_finite:
                raise InputError(f"Training diverged in epoch {epoch + 1}. Lower --learning-rate.")
            self.optimizer.step()
            if plan.fine_tune:
                self.advance(len(local_ids))

    def _compute_gradients(self, local_ids: np.ndarray, batch_words: int) -> None:
        """Give every parameter the gradient of a batch's mean loss.

        `local_ids` are this worker's sentences in the batch, and `batch_words` counts the words of all workers in it.
        """
        self.optimizer.zero_grad()
        batch = self.train.batch(local_ids, self.device)
        if batch is not None:
            loss = torch.nn.functional.cross_entropy(self.head(batch.vectors), batch.tags, reduction="sum")
            (loss / batch_words).backward()
        if self.size > 1:
            for parameter in self.network.parameters():
                gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                parameter.grad = self._sum_over_workers(gradient)

    def _dev_accuracy(self) -> float:
        """Measure the share of the whole dev set's words that are tagged right. An erased word counts as wrong."""
        self.network.eval()
        matches = torch.zeros((), dtype=torch.int64, device=self.device)
        with torch.no_grad():
            for first in range(0, self.dev.sentence_count, _DEV_BATCH_SENTENCES):
                stop = min(first + _DEV_BATCH_SENTENCES, self.dev.sentence_count)
                batch = self.dev.batch(np.arange(first, stop), self.device)
                if batch is not None:
                    predicted = self.head(batch.vectors).argmax(1)
                    matches += (predicted == batch.tags).sum()
        right, words = self._sum_over_workers(torch.tensor([int(matches), self.dev.word_count])).tolist()
        return right / words

    def _standardise(self, vectors: torch.Tensor) -> None:
        """Give the head the mean and standard deviation of the training vectors of all workers."""
        moments = torch.zeros(3, vectors.shape[1], dtype=torch.float64)
        for block in vectors.split(1024):
            rows = block.double()
            moments[0] += len(rows)
            moments[1] += rows.sum(0)
            moments[2] += rows.square().sum(0)
        count, sums, squares = self._sum_over_workers(moments)
        mean = sums / count
        variance = squares / count - mean.square()
        self.head.mean.copy_(mean)
        self.head.scale.copy_(variance.clamp(min=1e-8).sqrt())

    def _sum_over_workers(self, tensor: torch.Tensor) -> torch.Tensor:
        """Add up a tensor over the workers, all of which must call this together."""
        if self.size > 1:
            tensor = tensor.to(self.device)
            torch.distributed.all_reduce(tensor)
        return tensor

    def _stage_encoder(self) -> tuple[ModelSpec, list[Staged]]:
        """Save the fine-tuned encoder in the tagger's folder, under temporary names. Return its spec and its files."""
        source = self.plan.source
        # Transformers saves only to a local disk, and the tagger's folder may be elsewhere.
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
            with loading(source.spec.name):
                self.encoder.model.save_pretrained(scratch)
                self.encoder.tokenizer.save_pretrained(scratch)
            spec = find(scratch, None, source.trust_remote_code)
            paths = Path(scratch).glob("*.*")
            files = [stage(self.plan.folder, f"{ENCODER}/{path.name}", path.read_bytes()) for path in paths]
        # The model was trained and saved in float32, and still has the range of values that it came with.
        needs_range = spec.overflows_float16 or source.spec.saved_in == "bfloat16"
        return replace(spec, name=ENCODER, overflows_float16=needs_range), files

    def _store_head(self) -> dict[str, Any]:
        """Save the head's weights in the tagger's folder, and return the fields of its `HeadSpec`."""
        weights = safetensors.torch.save({name: tensor.cpu() for name, tensor in self.head.state_dict().items()})
        file = self.plan.folder.put_immutable("head", "safetensors", memoryview(weights), len(self.plan.tags))
        return {"hidden": self.hidden, "fine_tuned": self.plan.fine_tune, "file": asdict(file)}


def _rate_factor(share_done: float) -> float:
    """Return the share of the peak learning rate to use. It rises to 1 during the warm-up, and then falls to 0."""
    rising = share_done / _WARM_UP
    falling = (1 - share_done) / (1 - _WARM_UP)
    return min(rising, falling)
