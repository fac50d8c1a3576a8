"""The training loop, the same for one worker or many, and for a frozen encoder or a learning one.

Worker r holds sentences r, r + size, ... Every worker draws the same batches, computes the gradient of its own
sentences in each, and the gradients are summed. So the number of workers changes only rounding and dropout.
"""

import math
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import safetensors.torch
import torch

from lc_ray.corpus.labelled import Labelled
from lc_ray.devices import default_dtype
from lc_ray.encode.batches import ranges
from lc_ray.encode.cpu import limit_kernel_caches
from lc_ray.encode.encoder import Encoder, is_out_of_memory
from lc_ray.encode.model import ModelSource, find, loading
from lc_ray.errors import InputError
from lc_ray.store.folder import Folder
from lc_ray.tagger.checkpoint import Checkpoint
from lc_ray.tagger.features import Fresh, Frozen, Learning, upload
from lc_ray.tagger.head import HIDDEN, Head
from lc_ray.tagger.spec import ENCODER

BATCH_SENTENCES = 32
_WARM_UP = 0.1
_CHECK_EVERY = 50  # steps between looks for divergence, each of which waits for a GPU


@dataclass(frozen=True)
class TrainingPlan:
    folder: Folder
    work: str  # where in the folder the checkpoint and the outcome go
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
    def steps(self) -> int:
        """What the progress counts: sentences through the encoder, which is nearly all of the work."""
        return len(self.train) * self.epochs if self.fine_tune else len(self.train) + len(self.dev)


class _Share:
    """One worker's sentences, with their vectors and tag numbers."""

    def __init__(self, features: Frozen | Fresh, own: Labelled, tags: list[str]) -> None:
        numbers = {tag: number for number, tag in enumerate(tags)}
        self.features, self.count = features, len(own)
        self.words = sum(map(len, own.tags))
        self._targets = torch.tensor([numbers.get(tag, -1) for row in own.tags for tag in row])[features.kept].long()

    def batch(self, ids: np.ndarray, device: str) -> tuple[torch.Tensor, torch.Tensor] | None:
        edges = self.features.edges
        rows = ranges(edges[ids], edges[ids + 1] - edges[ids])
        if not len(rows):
            return None
        return upload(self.features(ids, rows), device), upload(self._targets[rows], device)


def train(plan: TrainingPlan, rank: int, size: int, device: str, advance: Callable[[int], None]) -> None:
    """Leaves the best epoch's weights in the folder, and `outcome.json` in `plan.work`."""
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
    def __init__(self, plan: TrainingPlan, rank: int, size: int, device: str, advance: Callable[[int], None]) -> None:
        self.plan, self.rank, self.size, self.device, self.advance = plan, rank, size, device, advance
        own = [data.take(range(rank, len(data), size)) for data in (plan.train, plan.dev)]
        torch.manual_seed(plan.seed % 2**63)
        self.hidden = 0 if plan.fine_tune else HIDDEN
        self.head = Head(len(plan.layers) * plan.source.spec.width, self.hidden, len(plan.tags)).to(device)
        self.network = torch.nn.ModuleDict({"head": self.head})
        features: list[Frozen | Fresh]
        if plan.fine_tune:
            self.network["encoder"] = self.encoder = Learning(plan.source, plan.layers, device)
            features = [Fresh(self.encoder, data.words) for data in own]
        else:
            frozen = Encoder(plan.source, default_dtype(device), device)
            features = [Frozen(frozen, data.words, plan.layers, advance) for data in own]
            self._standardise(cast(Frozen, features[0]).all)
        self.train, self.dev = (_Share(*both, plan.tags) for both in zip(features, own, strict=True))
        self.optimizer = torch.optim.AdamW(self.network.parameters(), plan.learning_rate, weight_decay=0.01, fused=True)

    def run(self) -> None:
        plan = self.plan
        checkpoint = Checkpoint(plan.folder, f"{plan.work}/checkpoint.safetensors", self.network, self.optimizer)
        best, history = checkpoint.restore()
        resumed = len(history)
        for epoch in range(resumed, plan.epochs):
            self._epoch(epoch)
            history.append(self._dev_accuracy())
            if self.rank == 0:
                if history[-1] == max(history):
                    best = {name: t.detach().cpu().clone() for name, t in self.network.state_dict().items()}
                checkpoint.save(best, history)
        erased = self._total(torch.tensor([s.words - len(s.features.kept) for s in (self.train, self.dev)]))
        if self.rank == 0:
            self.network.load_state_dict(best)
            outcome = self._store() | {"dev_accuracy": history, "resumed_after": resumed, "erased": int(erased.sum())}
            plan.folder.put_json(f"{plan.work}/outcome.json", outcome)

    def _epoch(self, epoch: int) -> None:
        plan, random = self.plan, np.random.default_rng([self.plan.seed, epoch])
        order, lengths = random.permutation(len(plan.train)), np.array([len(row) for row in plan.train.tags])
        torch.manual_seed(int(random.integers(2**62)) + self.rank)
        steps = math.ceil(len(order) / BATCH_SENTENCES)
        self.network.train()
        finite = torch.ones((), dtype=torch.bool, device=self.device)
        for step, ids in enumerate(np.array_split(order, steps)):
            done = (epoch * steps + step + 0.5) / (plan.epochs * steps)
            self.optimizer.param_groups[0]["lr"] = plan.learning_rate * min(
                done / _WARM_UP, (1 - done) / (1 - _WARM_UP)
            )
            self.optimizer.zero_grad()
            own = np.sort(ids[ids % self.size == self.rank]) // self.size
            if batch := self.train.batch(own, self.device):
                loss = torch.nn.functional.cross_entropy(self.head(batch[0]), batch[1], reduction="sum")
                (loss / lengths[ids].sum()).backward()
            self._sum_gradients(self.network.parameters())
            norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            # A step without words has no gradients, and then torch gives a norm of 0 on the CPU.
            finite &= upload(norm, self.device).isfinite()
            is_time_to_check = (step + 1) % _CHECK_EVERY == 0 or step + 1 == steps
            if is_time_to_check and not finite:
                raise InputError(f"Training diverged in epoch {epoch + 1}. Lower --learning-rate.")
            self.optimizer.step()
            if plan.fine_tune:
                self.advance(len(own))

    def _dev_accuracy(self) -> float:
        self.network.eval()
        matches = torch.zeros((), dtype=torch.int64, device=self.device)
        with torch.no_grad():
            for first in range(0, self.dev.count, 4 * BATCH_SENTENCES):
                if batch := self.dev.batch(
                    np.arange(first, min(first + 4 * BATCH_SENTENCES, self.dev.count)), self.device
                ):
                    matches += (self.head(batch[0]).argmax(1) == batch[1]).sum()
        right, words = self._total(torch.tensor([int(matches), self.dev.words])).tolist()
        return right / words

    def _standardise(self, x: torch.Tensor) -> None:
        moments = torch.zeros(3, x.shape[1], dtype=torch.float64)
        for rows in (block.double() for block in x.split(1024)):
            moments += torch.stack([torch.full_like(moments[0], len(rows)), rows.sum(0), rows.square().sum(0)])
        count, sums, squares = self._total(moments)
        self.head.mean.copy_(sums / count)
        self.head.scale.copy_((squares / count - (sums / count).square()).clamp(min=1e-8).sqrt())

    def _sum_gradients(self, parameters: Iterable[torch.nn.Parameter]) -> None:
        if self.size > 1:
            for parameter in parameters:
                parameter.grad = self._total(torch.zeros_like(parameter) if parameter.grad is None else parameter.grad)

    def _total(self, own: torch.Tensor) -> torch.Tensor:
        """The sum over the workers."""
        if self.size > 1:
            torch.distributed.all_reduce(own := own.to(self.device))
        return own

    def _store(self) -> dict:
        plan, spec = self.plan, self.plan.source.spec
        if plan.fine_tune:
            with tempfile.TemporaryDirectory(prefix="lc-ray-") as scratch:
                with loading(spec.name):
                    self.encoder.model.save_pretrained(scratch)
                    self.encoder.tokenizer.save_pretrained(scratch)
                spec = replace(find(scratch, None, plan.source.trust_remote_code), name=ENCODER)
                for path in Path(scratch).glob("*.*"):
                    plan.folder.put(f"{ENCODER}/{path.name}", path.read_bytes())
        weights = safetensors.torch.save({name: t.cpu() for name, t in self.head.state_dict().items()})
        file = plan.folder.put_immutable("head", "safetensors", memoryview(weights), len(plan.tags))
        return {
            "encoder": asdict(spec),
            "head": {"hidden": self.hidden, "fine_tuned": plan.fine_tune, "file": asdict(file)},
        }
