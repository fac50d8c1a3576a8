"""Turning logits into the one number that is explained or measured."""

import torch

PROBABILITY = "probability"
LOG_ODDS = "log-odds"
LOG_PROBABILITY = "log-probability"


def value_of(logits: torch.Tensor, classes: torch.Tensor, measure: str, is_multi_label: bool) -> torch.Tensor:
    """Measure one class for each row of logits. `classes` has the shape of `logits` without its last axis.

    A head with one output gives a score, which is its own measure.
    """
    chosen = logits.gather(-1, classes[..., None])[..., 0]
    if is_multi_label:
        return chosen.sigmoid() if measure == PROBABILITY else chosen
    if logits.shape[-1] == 1:
        return chosen
    if measure == LOG_ODDS:
        return chosen - logits.scatter(-1, classes[..., None], -torch.inf).logsumexp(-1)
    log_probability = chosen - logits.logsumexp(-1)
    return log_probability.exp() if measure == PROBABILITY else log_probability
