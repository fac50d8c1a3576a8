"""Integrated gradients: how much each piece of a text adds to one of the model's outputs.

The pieces' embeddings move in a straight line from a blank text to the real one, and Captum adds up the gradients on
the way. The attributions sum to the difference between the two texts' outputs, up to the error of the steps.

That holds for each stretch of the line too. Nearly all of the error comes from a few short stretches where the output
turns sharply, so those are halved until the error is small, and the others keep their few steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from captum.attr import IntegratedGradients

from lc_ray.encode.layers import Inputs
from lc_ray.encode.whole import WholeModel
from lc_ray.errors import InputError
from lc_ray.explanation.readout import LOG_ODDS, value_of

# The stretches' errors may add up to this share of the change. Past the second share, the user is told.
_TOLERANCE = 0.01
_ROUGH = 0.05
_FIRST_STRETCHES = 4
_STEPS_IN_STRETCH = 8
MOST_STEPS = 2048
NOT_CONVERGED = "The output may jump on the way, as with experts or rounding. Leave out --steps if you gave it."


@dataclass(frozen=True)
class Output:
    """One output of a model: a class, and the piece at which it is read. A text classifier has no such piece."""

    number: int
    piece: int | None


@dataclass(frozen=True)
class Attributed:
    """Each piece's attribution in log-odds, and the change from the blank text that they should sum to.

    `steps` counts the gradients that were computed, and `is_rough` says whether the sum is still far from the change.
    """

    pieces: np.ndarray
    change: float
    steps: int
    is_rough: bool


@dataclass(frozen=True)
class _Stretch:
    """A part of the line, from `start` to `stop` as shares of it, with the attributions and the change over it."""

    start: float
    stop: float
    pieces: np.ndarray
    change: float

    @property
    def error(self) -> float:
        """How far the attributions are from summing to the change."""
        return abs(float(self.pieces.sum()) - self.change)


def attribute(model: WholeModel, inputs: Inputs, is_text: np.ndarray, output: Output, steps: int | None) -> Attributed:
    """Attribute an output for one window to the pieces that `is_text` marks. The others are never blanked.

    Without a number of `steps`, as many are taken as the attributions need to converge.
    """
    if any(type(module).__module__.startswith("torch.ao.nn.quant") for module in model.module.modules()):
        raise InputError("torch's quantised layers have no gradients, which explain needs. `ablate` needs none.")
    embed = model.module.get_input_embeddings()
    piece_ids = inputs["input_ids"]

    def log_odds(embeddings: torch.Tensor) -> torch.Tensor:
        # The model still gets the real ids, from which some models find the positions and the last piece.
        repeated = {name: values.repeat(len(embeddings), 1) for name, values in inputs.items()}
        given = embeddings.transpose(0, 1) if model.embeds_length_first else embeddings
        with embed.register_forward_hook(lambda _, __, real: given.to(real.dtype).clone()):
            logits = model.logits(repeated)
        if output.piece is not None:
            logits = logits[:, output.piece]
        classes = torch.full((len(logits),), output.number, device=model.device)
        return value_of(logits, classes, LOG_ODDS, model.is_multi_label)

    with torch.no_grad():
        real = embed(piece_ids).float()
        pad_id = model.tokenizer.pad_token_id
        padding = torch.zeros_like(real) if pad_id is None else embed(torch.full_like(piece_ids, pad_id)).float()
        blank = torch.where(torch.tensor(is_text, device=model.device)[None, :, None], padding, real)
        at_ends = model.check_finite(log_odds(torch.cat([blank, real])).cpu().numpy())
    at_once = max(1, model.budget // piece_ids.shape[1])
    values = {0.0: float(at_ends[0]), 1.0: float(at_ends[1])}

    def integrate(start: float, stop: float, count: int = _STEPS_IN_STRETCH) -> _Stretch:
        points = {share: torch.lerp(blank, real, share) for share in (start, stop)}
        with torch.no_grad():
            values.update({share: log_odds(point).item() for share, point in points.items() if share not in values})
        method = IntegratedGradients(log_odds)
        found = method.attribute(points[stop], points[start], n_steps=count, internal_batch_size=at_once)
        pieces = model.check_finite(found[0].sum(-1).detach().cpu().numpy())
        return _Stretch(start, stop, pieces, values[stop] - values[start])

    # The outputs themselves are no more exact than this, which matters in 16 bits.
    rounding = 4 * torch.finfo(embed.weight.dtype).eps * max(1.0, float(np.abs(at_ends).max()))
    stretches = [integrate(0.0, 1.0, steps)] if steps else _until_converged(integrate, rounding)
    whole = _joined(stretches)
    is_rough = whole.error > _ROUGH * _size(whole) + 2 * rounding
    # Each halving throws the steps of one stretch away.
    taken = steps or (2 * len(stretches) - _FIRST_STRETCHES) * _STEPS_IN_STRETCH
    return Attributed(whole.pieces, values[1.0] - values[0.0], taken, is_rough)


def _until_converged(integrate: Callable[[float, float], _Stretch], rounding: float) -> list[_Stretch]:
    """Halve the stretch with the largest error until the errors are small. They count apart, so none can cancel."""
    stretches = [integrate(*ends) for ends in pairwise(np.linspace(0, 1, _FIRST_STRETCHES + 1).tolist())]
    for _ in range((MOST_STEPS // _STEPS_IN_STRETCH - _FIRST_STRETCHES) // 2):
        whole = _joined(stretches)
        errors = sum(max(0.0, stretch.error - rounding) for stretch in stretches)
        if max(errors, whole.error - rounding) <= _TOLERANCE * _size(whole):
            break
        stretches.sort(key=lambda stretch: stretch.error)
        worst = stretches.pop()
        middle = (worst.start + worst.stop) / 2
        stretches += [integrate(worst.start, middle), integrate(middle, worst.stop)]
    return stretches


def _joined(stretches: list[_Stretch]) -> _Stretch:
    pieces = np.array([stretch.pieces for stretch in stretches], np.float64).sum(0)
    return _Stretch(0.0, 1.0, pieces, sum(stretch.change for stretch in stretches))


def _size(whole: _Stretch) -> float:
    """Give what errors are set against: the change, or a share of the attributions where those cancel each other."""
    return max(abs(whole.change), 0.05 * float(np.abs(whole.pieces).sum()))
