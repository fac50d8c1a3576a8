"""Running functions over shards, in this process or on Ray. This is the only package that imports Ray."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Protocol

from lc_ray.devices import gpu_count, local_device
from lc_ray.engine.base import Engine
from lc_ray.engine.local import LocalEngine
from lc_ray.errors import InputError


def inside_ray_job() -> bool:
    """Tell whether this process was started by `ray job submit`."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def _is_connected() -> bool:
    """Tell whether the caller has connected this process to Ray already, without importing Ray."""
    ray = sys.modules.get("ray")
    return ray is not None and ray.is_initialized()


class EngineChoice(Protocol):
    """The settings that choose an engine."""

    @property
    def engine(self) -> str:
        """The value of --engine: auto, local or ray."""

    @property
    def address(self) -> str | None:
        """The address of a Ray cluster to join."""

    @property
    def workers(self) -> int | None:
        """How many workers to use, or None to fit them to the machines."""

    @property
    def device(self) -> str:
        """The value of --device."""


def start_for(settings: EngineChoice, say: Callable[[str], None], *folders: str) -> AbstractContextManager[Engine]:
    """Start the engine that a command's settings choose. `folders` are those that the workers will write to."""
    per_gpu = getattr(settings, "workers_per_gpu", 1)
    per_model = getattr(settings, "gpus_per_model", 1)
    return start(settings.engine, settings.address, settings.workers, settings.device, per_gpu, folders, say, per_model)


@contextmanager
def start(
    engine: str,
    address: str | None,
    workers: int | None,
    device: str,
    per_gpu: int = 1,
    folders: Sequence[str] = (),
    say: Callable[[str], None] = lambda _: None,
    per_model: int = 1,
) -> Iterator[Engine]:
    """Start an engine, and stop it when the block ends.

    Args:
        engine: "local", "ray" or "auto". The last means Ray if there is a cluster to join or several GPU workers.
        address: The Ray cluster to join. Without one, Ray is started on this machine.
        workers: How many workers to use, or None to fit them to the machines.
        device: The value of --device.
        per_gpu: How many workers share a GPU.
        folders: The folders that every worker must be able to see.
        say: Shows a message to the user.
        per_model: How many GPUs each worker of a pool has.

    Raises:
        InputError: If the settings contradict each other, ask for more than the machines have, or lead to a GPU
            that torch can't use.
    """
    if engine == "local" and (address or per_gpu > 1):
        flag = "--address" if address else "--workers-per-gpu"
        raise InputError(f"{flag} is for Ray, and --engine is local. Leave out one of the two.")
    if per_model > 1 and (per_gpu > 1 or not device.startswith(("auto", "cuda"))):
        other = "--workers-per-gpu" if per_gpu > 1 else f"--device {device}"
        raise InputError(f"--gpus-per-model {per_model} doesn't go with {other}. Leave out one of the two.")
    if engine == "auto":
        several_on_gpus = device in ("auto", "cuda") and workers != 1 and gpu_count() * per_gpu > 1
        engine = "ray" if address or inside_ray_job() or several_on_gpus else "local"
    if engine == "local":
        if per_model > 1:
            _check_gpus_of_model(device, per_model)
        yield LocalEngine(workers, device)
        return
    from lc_ray.engine.connect import connected
    from lc_ray.engine.setup import marked

    if not address and inside_ray_job():
        address = "auto"
    if not address and not _is_connected() and device in ("auto", "cuda"):
        # Ray would deal out any of this machine's GPUs, or take the CPUs if a broken driver hides them.
        for number in range(1, gpu_count()):
            local_device(f"cuda:{number}")
        device = local_device(device)
    with marked(folders) as setup, connected(address):
        from lc_ray.engine.metrics import published
        from lc_ray.engine.notices import repeating_warnings
        from lc_ray.engine.on_ray import RayEngine

        started = RayEngine(workers, device, per_gpu, setup, say, per_model)
        with closing(started), published(folders[0] if folders else ""), repeating_warnings(setup.channel):
            say(f"On Ray: up to {started.workers} worker(s) on {started.device}")
            yield started


def _check_gpus_of_model(device: str, count: int) -> None:
    """Raise InputError unless this machine has `count` GPUs that torch can use, from `device` on."""
    first = int(local_device(device).partition(":")[2] or 0)
    if count > gpu_count():
        raise InputError(f"--gpus-per-model is {count}, and torch sees {gpu_count()} GPU(s) here. Lower it.")
    for number in range(first + 1, min(first + count, gpu_count())):
        local_device(f"cuda:{number}")
