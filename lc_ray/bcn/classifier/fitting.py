"""Training a classifier, the same for one worker or many.

There are two fits. The first never sees a tenth of the word types, and exists to be scored on them. The second goes on
from it with every word, and is the classifier.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import safetensors.torch
import torch
from torch import Tensor

from lc_ray.bcn.classifier.model import Classifier
from lc_ray.bcn.classifier.passes import Crew, Passes, Space, TrainingShard
from lc_ray.bcn.classifier.solver import Solution, Solver
from lc_ray.run.records import Slot

CHECKPOINT_SECONDS = 20.0


@dataclass(frozen=True)
class FitPlan:
    slot: Slot
    shards: list[TrainingShard]
    k: int
    width: int
    normalize: str
    penalty: float

    @property
    def checkpoint(self) -> str:
        return f"{self.slot.path}/checkpoint.safetensors"


def train(plan: FitPlan, rank: int, size: int, device: str, advance: Callable[[int], None]) -> None:
    """Publishes the slot: the weights, and predictions in parts. `advance` is told of passes."""
    passes = Passes(plan.slot, plan.shards[rank::size], plan.k, plan.width, plan.normalize == "l2", device)
    crew = Crew(passes, size)
    if rank:
        crew.follow()
    else:
        _Leader(plan, crew, advance).run()
        crew.dismiss()


class _Leader:
    def __init__(self, plan: FitPlan, crew: Crew, advance: Callable[[int], None]) -> None:
        self._plan, self._crew, self._advance = plan, crew, advance
        self._fits = self._restore()  # by whether the fit sees all words
        self._saved, self._resumed = time.monotonic(), sum(fit.passes for fit in self._fits.values())
        count, sums, squares = crew.total(Passes.moments)
        mean = sums / count
        variance = squares / count - mean.square()
        scale = {
            "standardize": variance.sqrt().where(variance > 1e-13 * mean.square(), 1),
            "l2": torch.full_like(mean, 1 / math.sqrt(plan.width)),  # values of about 1, as the penalty expects
        }.get(plan.normalize, torch.ones_like(mean))
        self._space = Space(mean.float(), scale.float())

    def run(self) -> None:
        slot = self._plan.slot
        first, _ = self._fit(False)
        final, temperature = self._fit(True)
        self._crew.total(Passes.predict, final, first)
        weights = slot.folder.put_immutable(f"{slot.path}/weights", "safetensors", memoryview(final[0]), self._plan.k)
        info = {
            "passes": sum(fit.passes for fit in self._fits.values()),
            "converged": all(fit.converged for fit in self._fits.values()),
            "resumed_after": self._resumed,
            "temperature": temperature,
            "unlearned": int(self._fits[True].bias.isinf().sum()),
        }
        slot.publish(parts=slot.parts(), files={"weights": weights}, info=info, content=weights.checksum[:20])
        slot.folder.fs.rm_file(slot.folder.full(self._plan.checkpoint))

    def _fit(self, all_words: bool) -> tuple[list[bytes], float]:
        """The classifier and its nearest-centroid baseline, and the temperature."""

        def gradient(weight: Tensor, bias: Tensor) -> list[Tensor]:
            self._advance(1)
            return self._crew.total(Passes.gradient, self._space, all_words, weight, bias)

        counts, sums, outer = self._crew.total(Passes.scatter, self._space, all_words)
        solver = Solver(gradient, counts, sums, outer, self._plan.penalty)
        fit = self._fits.get(all_words)
        if fit is None or not fit.converged:
            fit = solver.solve(fit or self._fits.get(False), fit.passes if fit else 0, partial(self._keep, all_words))
        self._keep(all_words, fit, now=True)
        temperature = self._temperature(all_words, fit)
        nearness = (-solver.means.square().sum(1) / 2).where(solver.learned, -torch.inf)
        pairs = (fit.weight / temperature, fit.bias / temperature), (solver.means, nearness)
        unit = self._plan.normalize == "l2"
        return [Classifier(w / self._space.scale, b, self._space.mean, unit).to_bytes() for w, b in pairs], temperature

    def _temperature(self, all_words: bool, fit: Solution) -> float:
        """The one that fits the calibration split best, from a wide grid and then a narrow one."""
        best = 1.0
        for reach in (4.0, 0.5):
            heats = best * 2 ** torch.linspace(-reach, reach, 17, device=self._crew.device)
            count, own, mean = self._crew.total(Passes.log_loss, self._space, all_words, fit.weight, fit.bias, heats)
            # One imagined mistake, as in Platt scaling: a split with none would drive the temperature to 0.
            best = float(heats[(own * (count + 1) + mean).argmin()]) if count else best
        return best

    def _keep(self, all_words: bool, fit: Solution, now: bool = False) -> None:
        self._fits[all_words] = fit
        if now or time.monotonic() - self._saved > CHECKPOINT_SECONDS:
            tensors = {
                f"{int(which)}/{name}": torch.as_tensor(value).cpu()
                for which, own in self._fits.items()
                for name, value in vars(own).items()
            }
            self._plan.slot.folder.put(self._plan.checkpoint, safetensors.torch.save(tensors))
            self._saved = time.monotonic()

    def _restore(self) -> dict[bool, Solution]:
        folder = self._plan.slot.folder
        if "checkpoint.safetensors" not in folder.sizes(self._plan.slot.path):
            return {}
        saved = safetensors.torch.load(folder.fs.cat_file(folder.full(self._plan.checkpoint)))
        return {
            bool(n): Solution(
                saved[f"{n}/weight"].to(self._crew.device),
                saved[f"{n}/bias"].to(self._crew.device),
                int(saved[f"{n}/passes"]),
                bool(saved[f"{n}/converged"]),
            )
            for n in (0, 1)
            if f"{n}/weight" in saved
        }
