"""Fitting one probe. The eval split picks the checkpoint; the test split is scored once, at the end."""

import copy
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.metrics import f1_score, r2_score
from torch import Tensor, nn

from lc_ray.point_of_view.probe_inputs import Input

TRAIN = 0
EVAL = 1
TEST = 2
_CHECK_EVERY = (40, 500)  # steps: once an epoch, within these bounds, which shrink for batches that aren't small
_SCORED_AT_ONCE = 2048
_QUICK_EPOCHS = 30
_QUICK_STEPS = (1000, 20_000)
_SMALL_BATCH = 64
_LARGE_SET = 50_000
_LARGE_SET_SCALE = 16


@dataclass(frozen=True)
class Budget:
    """A probe's size and how it is trained: its hidden width, batch size, first learning rate and most steps."""

    width: int
    batch: int
    rate: float
    steps: int
    patience: int | None  # checks without a gain, before it stops early


def quick_budget(training: int) -> Budget:
    """Return the default budget: a small probe, for about 30 epochs over `training` instances at most.

    A step costs much the same for a large batch as for a small one, since it updates every word's weights. So a large
    set is seen in fewer and larger batches, at a higher rate.
    """
    steps = int(np.clip(_QUICK_EPOCHS * math.ceil(training / _SMALL_BATCH), *_QUICK_STEPS))
    scale = _LARGE_SET_SCALE if training >= _LARGE_SET else 1
    return Budget(128, _SMALL_BATCH * scale, 2e-3 * math.sqrt(scale), steps // scale, 5)


# The paper's Table 3, for person.n.01: by input, and by whether the target is a clustering.
FULL_BUDGETS = {
    ("bow", True): Budget(1983, 21, 0.00022, 32_521, None),
    ("bow", False): Budget(518, 29, 0.00786, 40_901, None),
    ("position", True): Budget(945, 20, 0.00222, 37_165, None),
    ("position", False): Budget(1047, 19, 0.00229, 17_568, None),
    ("pos", True): Budget(923, 18, 0.00102, 24_021, None),
    ("pos", False): Budget(1075, 19, 0.02934, 18_444, None),
}


def fit(
    inputs: Input, answers: np.ndarray, split: np.ndarray, budget: Budget, seed: int, device: str
) -> dict[str, float]:
    """Train a probe, and return its scores on `eval` and `test`, and the `steps` that it took.

    Whole-numbered answers are classes, and are scored by macro-F1. Others are scored by R².
    """
    with torch.random.fork_rng([]):
        torch.manual_seed(seed % 2**63)
        probe = _Probe(inputs, answers, split, budget.width, device)
    optimizer = torch.optim.AdamW(probe.parameters(), budget.rate, fused=True)
    fewest, most = (math.ceil(steps / max(1, budget.batch / _SMALL_BATCH)) for steps in _CHECK_EVERY)
    every = int(np.clip(math.ceil(len(probe.rows[TRAIN]) / budget.batch), fewest, most))
    best = -math.inf
    best_weights = copy.deepcopy(probe.state_dict())
    checks_without_gain = 0
    step = 0
    batches = itertools.islice(_batches(probe.rows[TRAIN], budget.batch, seed), budget.steps)
    for step, batch in enumerate(_on_device(batches, every, device), 1):
        optimizer.param_groups[0]["lr"] = budget.rate * (1 - (step - 1) / budget.steps)
        optimizer.zero_grad()
        probe.loss(batch).backward()
        optimizer.step()
        if step % every == 0 or step == budget.steps:
            checks_without_gain += 1
            score = probe.score(EVAL)
            if score > best:
                best = score
                best_weights = copy.deepcopy(probe.state_dict())
                checks_without_gain = 0
            if checks_without_gain == budget.patience:
                break
    probe.load_state_dict(best_weights)
    return {"eval": probe.score(EVAL), "test": probe.score(TEST), "steps": step}


def _batches(rows: np.ndarray, size: int, seed: int) -> Iterator[np.ndarray]:
    """Yield batches of rows for ever, shuffled afresh for each epoch."""
    random = np.random.default_rng(seed)
    while True:
        yield from np.array_split(random.permutation(rows), math.ceil(len(rows) / size))


@dataclass(frozen=True)
class _Batch:
    """The numbers of some instances: `rows` on the host, and `index` on the probe's device."""

    rows: np.ndarray
    index: Tensor


def _on_device(batches: Iterator[np.ndarray], at_once: int, device: str) -> Iterator[_Batch]:
    """Copy the batches' numbers to the device, `at_once` batches in one copy."""
    while True:
        group = list(itertools.islice(batches, at_once))
        if not group:
            return
        joined = torch.from_numpy(np.concatenate(group)).to(device)
        yield from map(_Batch, group, joined.split([len(rows) for rows in group]))


class _Probe(nn.Module):
    """A small network, with its inputs and answers on its device."""

    def __init__(self, inputs: Input, answers: np.ndarray, split: np.ndarray, width: int, device: str) -> None:
        super().__init__()
        self._inputs = inputs.to(device)
        self._classes = answers.dtype.kind == "i"
        self.rows = [np.flatnonzero(split == part) for part in (TRAIN, EVAL, TEST)]
        learned = answers[self.rows[TRAIN]]
        if self._classes:
            counts = np.bincount(learned, minlength=answers.max() + 1)
            self._weights = torch.tensor(len(learned) / np.maximum(counts, 1), dtype=torch.float32, device=device)
            self._answers = torch.tensor(answers, dtype=torch.int64)
        else:
            self._answers = torch.tensor((answers - learned.mean()) / (learned.std() or 1), dtype=torch.float32)
        self._device_answers = self._answers.to(device)
        self._scored = {}
        for part in (EVAL, TEST):
            pieces = np.array_split(self.rows[part], len(self.rows[part]) // _SCORED_AT_ONCE + 1)
            self._scored[part] = list(_on_device(iter(pieces), len(pieces), device))
        output_count = len(self._weights) if self._classes else 1
        self.first = inputs.layer(width)
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, output_count))
        self.to(device)

    def forward(self, batch: _Batch) -> Tensor:
        """Return the probe's outputs for a batch."""
        return self.rest(self.first(*self._inputs.pick(batch.rows, batch.index)))

    def loss(self, batch: _Batch) -> Tensor:
        """Return the cross-entropy with balanced class weights, or for a component the squared error."""
        outputs = self(batch)
        answers = self._device_answers[batch.index]
        if self._classes:
            return nn.functional.cross_entropy(outputs, answers, self._weights)
        return nn.functional.mse_loss(outputs[:, 0], answers)

    @torch.no_grad()
    def score(self, part: int) -> float:
        """Score the probe on the EVAL or TEST split."""
        rows = self.rows[part]
        outputs = torch.cat([self(batch) for batch in self._scored[part]]).cpu()
        if not outputs.isfinite().all():  # a rate that a search tries may diverge
            return -math.inf
        if self._classes:
            return float(f1_score(self._answers[rows], outputs.argmax(1), average="macro", zero_division=0))
        return float(r2_score(self._answers[rows].double(), outputs[:, 0].double()))
