"""Keeping a model's attention from stalling a GPU.

Transformers asks the device whether a batch's mask is all ones, to leave the mask out if so. The answer comes only
when every earlier batch is done, and the GPU then idles until the next kernels are launched. The host laid the batch
out and knows the answer. So Transformers' mask makers are wrapped, and the wrapper answers for the thread that is
inside `without_stalls`. For every other caller it changes nothing.

cuDNN's attention makes a plan for each new shape, which takes longer than a batch, and nearly every batch has a new
shape. So it is turned off meanwhile, and torch's own fused kernels run.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np
import torch
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS


class _Running(threading.local):
    """The attention mask of the batch that this thread is launching, if it is launching one."""

    mask: np.ndarray | None = None


_running = _Running()


@contextmanager
def without_stalls(mask: np.ndarray) -> Iterator[None]:
    """Run a model on a GPU inside this block. `mask` is the host's copy of the batch's attention mask."""
    cudnn_was_on = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    _running.mask = mask
    try:
        yield
    finally:
        _running.mask = None
        torch.backends.cuda.enable_cudnn_sdp(cudnn_was_on)


def _answering_on_host(make_mask: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap one of Transformers' mask makers, so that it reads no value from the device."""

    @wraps(make_mask)
    def wrapped(*args: Any, **options: Any) -> Any:
        on_host = _running.mask
        on_device = options.get("attention_mask")
        if on_host is None or on_device is None:
            return make_mask(*args, **options)
        # A model that pads the batch further has a mask of another shape, which must stay.
        if on_device.shape == on_host.shape and on_host.all():
            options["attention_mask"] = None
        else:
            options["allow_is_causal_skip"] = False
            options["allow_is_bidirectional_skip"] = False
        return make_mask(*args, **options)

    return wrapped


for _name in ("sdpa", "eager"):
    ALL_MASK_ATTENTION_FUNCTIONS[_name] = _answering_on_host(ALL_MASK_ATTENTION_FUNCTIONS[_name])
