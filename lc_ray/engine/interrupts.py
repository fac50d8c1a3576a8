"""Keeping Ctrl-C as it is while Ray Train works, and freeing the devices of a training that is cut short.

Ray Train would take the signal over for the rest of the process's life. Its handler waits for the workers, and then
exits with status 0, as if the work were done.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from unittest.mock import patch

import ray
from ray._private import state
from ray.core.generated import gcs_pb2
from ray.train.torch import TorchTrainer
from ray.util.placement_group import PlacementGroup

# A controller that is starting its workers doesn't answer.
_ABORT_SECONDS = 3.0


@contextmanager
def interruptible_training() -> Iterator[None]:
    """Let Ctrl-C raise KeyboardInterrupt inside the block, and leave no training behind if the block fails."""
    controllers: list[Any] = []
    # Ray Train has no setting for this. The method is given the actor that owns the workers.
    with patch.object(TorchTrainer, "_register_sigint_handler", staticmethod(controllers.append), create=True):
        try:
            yield
        except BaseException:
            for controller in controllers:
                ray.wait([controller.abort.remote()], timeout=_ABORT_SECONDS)
                ray.kill(controller)
                _free_devices_of(controller)
            raise


def _free_devices_of(controller: Any) -> None:
    """Remove the reservations that a dead controller has made.

    They would last as long as this process: Ray Train's own cleaner needs the dashboard. Ray's public table of them
    doesn't say who made each.
    """
    for stored in cast(Any, state.state)._connect_and_get_accessor().get_placement_group_table():
        group = cast(Any, gcs_pb2).PlacementGroupTableData.FromString(stored)
        if group.creator_actor_id == controller._actor_id.binary():
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))
