"""Random generators that know their device."""

import threading
from contextlib import contextmanager

import torch

from simulated_cuda.memory import unobserved

_RealGenerator = torch.Generator
# CUDA draws other numbers from a seed than the CPU does, so a test must not pass because the two agree.
_SEED_MASK = 0x5EED

_swapping = threading.RLock()


class _AnyGenerator(type(_RealGenerator)):
    def __instancecheck__(cls, instance):
        return isinstance(instance, _RealGenerator)


class Generator(_RealGenerator, metaclass=_AnyGenerator):
    """Stands in for torch.Generator."""

    def __new__(cls, device="cpu"):
        if torch.device(device).type != "cuda":
            return _RealGenerator(device)
        return super().__new__(cls, "cpu")

    def __init__(self, device="cpu"):
        pass

    @property
    def device(self):
        return torch.device("cuda", 0)

    def manual_seed(self, seed):
        return super().manual_seed(int(seed) ^ _SEED_MASK)

    def initial_seed(self):
        return super().initial_seed() ^ _SEED_MASK


@contextmanager
def drawing_from(generator):
    """Make torch's default generator draw the numbers of `generator`, and leave its own state as it was."""
    default = torch.default_generator
    with _swapping:
        with unobserved():
            saved = default.get_state()
            default.set_state(generator.get_state())
        try:
            yield
        finally:
            with unobserved():
                generator.set_state(default.get_state())
                default.set_state(saved)
