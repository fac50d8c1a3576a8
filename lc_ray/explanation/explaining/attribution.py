"""Integrated gradients: how much each piece of a text adds to one of the model's outputs.

The pieces' embeddings move in a straight line from a blank text to the real one, and Captum adds up the gradients on
the way. The attributions sum to the difference between the two texts' outputs, up to the error of the steps.
"""

from dataclasses import dataclass

import numpy as np
import torch
from captum.attr import IntegratedGradients

from lc_ray.encode.layers import Inputs
from lc_ray.encode.whole import WholeModel
from lc_ray.explanation.readout import LOG_ODDS, value_of


@dataclass(frozen=True)
class Output:
    """One output of a model: a class, and the piece at which it is read. A text classifier has no such piece."""

    number: int
    piece: int | None


@dataclass(frozen=True)
class Attributed:
    """Each piece's attribution in log-odds, and the change from the blank text that they should sum to."""

    pieces: np.ndarray
    change: float


def attribute(model: WholeModel, inputs: Inputs, is_text: np.ndarray, output: Output, steps: int) -> Attributed:
    """Attribute an output for one window to the pieces that `is_text` marks. The others are never blanked."""
    embed = model.module.get_input_embeddings()
    piece_ids = inputs["input_ids"]

    def log_odds(embeddings: torch.Tensor) -> torch.Tensor:
        # The model still gets the real ids, from which some models find the positions and the last piece.
        repeated = {name: values.repeat(len(embeddings), 1) for name, values in inputs.items()}
        with embed.register_forward_hook(lambda _, __, real: embeddings.to(real.dtype).clone()):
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
        ends = log_odds(torch.cat([real, blank])).cpu().numpy()
    at_once = max(1, model.budget // piece_ids.shape[1])
    attributions = IntegratedGradients(log_odds).attribute(real, blank, n_steps=steps, internal_batch_size=at_once)
    return Attributed(model.check_finite(attributions[0].sum(-1).detach().cpu().numpy()), float(ends[0] - ends[1]))
