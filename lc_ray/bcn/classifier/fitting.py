"""Training a classifier, in the same way for one worker or many.

There are two fits. The first never sees a tenth of the word types, and exists to be scored on them. The second goes on
from the first with every word, and is the classifier. The flag `all_words` is False for the first and True for the
second.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import safetensors.torch
import torch
from torch import Tensor

from lc_ray.bcn.classifier.crew import Crew
from lc_ray.bcn.classifier.model import Classifier
from lc_ray.bcn.classifier.passes import Fitted, Passes, Space, TrainingShard
from lc_ray.bcn.classifier.solver import Solution, Solver
from lc_ray.run.facts import FitFacts
from lc_ray.run.records import Slot

CHECKPOINT_SECONDS = 20.0
_TOLERANCE = 1e-4
# The first fit gives only a score and a start for the second, and neither needs its last digits.
_FIRST_TOLERANCE = 5e-3
_CHECKPOINT_NAME = "checkpoint.safetensors"


@dataclass(frozen=True)
class FitPlan:
    """All that a worker needs to take part in a training."""

    slot: Slot  # Where the result goes.
    shards: list[TrainingShard]
    k: int
    width: int
    normalize: str  # The run's setting --normalize.
    penalty: float

    @property
    def checkpoint(self) -> str:
        """The path, in the run's folder, of the file from which an interrupted training resumes."""
        return f"{self.slot.path}/{_CHECKPOINT_NAME}"


def train(plan: FitPlan, rank: int, size: int, device: str, advance: Callable[[int], None]) -> None:
    """Do the work of worker number `rank`, out of `size` workers.

    Worker 0 publishes the plan's slot, which holds the weights and a part of predictions for each shard. It also
    reports each pass over the data to `advance`.
    """
    passes = Passes(plan.slot, plan.shards[rank::size], plan.k, plan.width, plan.normalize == "l2", device)
    crew = Crew(passes, size)
    if rank == 0:
        _Leader(plan, crew, advance).run()
        crew.dismiss()
    else:
        crew.follow()


class _Leader:
    """Worker 0, which runs the solver, saves the checkpoints and publishes the result."""

    def __init__(self, plan: FitPlan, crew: Crew, advance: Callable[[int], None]) -> None:
        self._plan = plan
        self._crew = crew
        self._advance = advance
        self._solutions = self._restore()  # The key is `all_words`.
        self._last_solver: Solver | None = None
        self._saved_at = time.monotonic()
        self._resumed_after = self._total_passes()
        self._space = self._measure_space()

    def run(self) -> None:
        """Make both fits, store their predictions, and publish the slot."""
        slot = self._plan.slot
        first = self._fit(all_words=False)
        final = self._fit(all_words=True)
        self._crew.total(Passes.predict, final, first)
        content = memoryview(final.classifier)
        weights = slot.folder.put_immutable(f"{slot.path}/weights", "safetensors", content, self._plan.k)
        info = FitFacts(
            passes=self._total_passes(),
            converged=all(solution.converged for solution in self._solutions.values()),
            loss=self._last_solver.loss if self._last_solver else None,
            resumed_after=self._resumed_after,
            temperature=final.temperature,
            unlearned=int(self._solutions[True].bias.isinf().sum()),
        )
        slot.publish(parts=slot.parts(), files={"weights": weights}, info=info, content=weights.checksum[:20])
        slot.folder.remove(self._plan.checkpoint)

    def _total_passes(self) -> int:
        return sum(solution.passes for solution in self._solutions.values())

    def _measure_space(self) -> Space:
        """Find how to centre the vectors, and how to scale them as the clustering did."""
        count, sums, squares = self._crew.total(Passes.moments)
        mean = sums / count
        if self._plan.normalize == "standardize":
            variance = squares / count - mean.square()
            varies = variance > 1e-13 * mean.square()
            scale = variance.sqrt().where(varies, 1)
        elif self._plan.normalize == "l2":
            # This makes the values about 1, which is the size that the penalty expects.
            scale = torch.full_like(mean, 1 / math.sqrt(self._plan.width))
        else:
            scale = torch.ones_like(mean)
        return Space(mean.float(), scale.float())

    def _fit(self, all_words: bool) -> Fitted:
        """Make or resume one of the two fits, and calibrate it."""

        def gradient(weight: Tensor, bias: Tensor) -> list[Tensor]:
            self._advance(1)
            return self._crew.total(Passes.gradient, self._space, all_words, weight, bias)

        counts, sums, outer = self._crew.total(Passes.scatter, self._space, all_words)
        solver = Solver(
            gradient, counts, sums, outer, self._plan.penalty, _TOLERANCE if all_words else _FIRST_TOLERANCE
        )
        if self._last_solver is not None:
            solver.remember_steps_of(self._last_solver)
        self._last_solver = solver
        on_step = partial(self._keep, all_words)
        solution = self._solutions.get(all_words)
        if solution is None:
            # The second fit starts where the first ended.
            solution = solver.solve(self._solutions.get(False), 0, on_step)
        elif not solution.converged:
            solution = solver.solve(solution, solution.passes, on_step)
        self._keep(all_words, solution, now=True)

        temperature = self._temperature(all_words, solution)
        # The mean m that is nearest to x has the highest x·m - |m|²/2, so the baseline is a linear classifier too.
        baseline_bias = (-solver.means.square().sum(1) / 2).where(solver.learned, -torch.inf)
        return Fitted(
            classifier=self._serialise(solution.weight / temperature, solution.bias / temperature),
            baseline=self._serialise(solver.means, baseline_bias),
            temperature=temperature,
        )

    def _serialise(self, weight: Tensor, bias: Tensor) -> bytes:
        """Turn weights for scaled vectors into the bytes of a `Classifier`, which takes vectors as they come."""
        unit = self._plan.normalize == "l2"
        return Classifier(weight / self._space.scale, bias, self._space.mean, unit).to_bytes()

    def _temperature(self, all_words: bool, solution: Solution) -> float:
        """Find the number by which to divide the logits, so that the probabilities fit the calibration split best.

        The search tries a wide grid, and then a narrow one around the best of that.
        """
        best = 1.0
        for doublings in (4.0, 0.5):
            temperatures = best * 2 ** torch.linspace(-doublings, doublings, 17, device=self._crew.device)
            count, true_loss, mean_loss = self._crew.total(
                Passes.log_loss, self._space, all_words, solution.weight, solution.bias, temperatures
            )
            if count:
                # One mistake is imagined, as in Platt scaling: a split with none would drive the temperature to 0.
                losses = true_loss * (count + 1) + mean_loss
                best = float(temperatures[losses.argmin()])
        return best

    def _keep(self, all_words: bool, solution: Solution, now: bool = False) -> None:
        """Remember a fit's latest solution. Write a checkpoint if one is due, or if `now` is set."""
        self._solutions[all_words] = solution
        if now or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
            self._save()

    def _save(self) -> None:
        """Write the checkpoint. The names of the first fit's tensors start with 0/, and the second's with 1/."""
        tensors = {}
        for all_words, solution in self._solutions.items():
            for name, value in vars(solution).items():
                tensors[f"{int(all_words)}/{name}"] = torch.as_tensor(value).cpu()
        self._plan.slot.folder.put(self._plan.checkpoint, safetensors.torch.save(tensors))
        self._saved_at = time.monotonic()

    def _restore(self) -> dict[bool, Solution]:
        """Read the solutions in the checkpoint, if there is one."""
        folder = self._plan.slot.folder
        if _CHECKPOINT_NAME not in folder.sizes(self._plan.slot.path):
            return {}
        saved = safetensors.torch.load(folder.fs.cat_file(folder.full(self._plan.checkpoint)))
        solutions = {}
        for all_words in (False, True):
            prefix = int(all_words)
            if f"{prefix}/weight" in saved:
                solutions[all_words] = Solution(
                    weight=saved[f"{prefix}/weight"].to(self._crew.device),
                    bias=saved[f"{prefix}/bias"].to(self._crew.device),
                    passes=int(saved[f"{prefix}/passes"]),
                    converged=bool(saved[f"{prefix}/converged"]),
                )
        return solutions
