"""Keeping Ctrl-C as it is while Ray Train works.

Ray Train would take the signal over for the rest of the process's life. Its handler waits for the workers, and then
exits with status 0, as if the work were done.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray.train.torch import TorchTrainer


@contextmanager
def interruptible_training() -> Iterator[None]:
    """Let Ctrl-C raise KeyboardInterrupt inside the block, and end a training that it interrupts."""
    controllers: list[Any] = []
    # Ray Train has no setting for this. The method is given the actor that owns the workers.
    with patch.object(TorchTrainer, "_register_sigint_handler", staticmethod(controllers.append), create=True):
        try:
            yield
        except KeyboardInterrupt:
            for controller in controllers:
                ray.kill(controller)
            raise
