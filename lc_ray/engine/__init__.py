"""Running functions over shards, in process or on Ray. The only package that imports Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from lc_ray.devices import gpu_count
from lc_ray.engine.base import Engine
from lc_ray.engine.local import LocalEngine
from lc_ray.errors import InputError


def inside_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


class Wishes(Protocol):
    """The settings that choose an engine."""

    @property
    def engine(self) -> str: ...
    @property
    def address(self) -> str | None: ...
    @property
    def workers(self) -> int | None: ...
    @property
    def device(self) -> str: ...


def start_for(settings: Wishes, say: Callable[[str], None], *folders: str) -> AbstractContextManager[Engine]:
    """`folders` are those that the workers will write to."""
    per_gpu = getattr(settings, "workers_per_gpu", 1)
    return start(settings.engine, settings.address, settings.workers, settings.device, per_gpu, folders, say)


@contextmanager
def start(
    engine: str,
    address: str | None,
    workers: int | None,
    device: str,
    per_gpu: int = 1,
    folders: Sequence[str] = (),
    say: Callable[[str], None] = lambda _: None,
) -> Iterator[Engine]:
    if engine == "local" and (address or per_gpu > 1):
        flag = "--address" if address else "--workers-per-gpu"
        raise InputError(f"{flag} is for Ray, and --engine is local. Leave out one of the two.")
    if engine == "auto":
        several_on_gpus = device in ("auto", "cuda") and workers != 1 and gpu_count() * per_gpu > 1
        engine = "ray" if address or inside_ray_job() or several_on_gpus else "local"
    if engine == "local":
        yield LocalEngine(workers, device)
        return
    from lc_ray.engine.connect import connected
    from lc_ray.engine.setup import marked

    with marked(folders) as setup, connected(address or ("auto" if inside_ray_job() else None)):
        from lc_ray.engine.on_ray import RayEngine

        started = RayEngine(workers, device, per_gpu, setup, say)
        say(f"On Ray: up to {started.workers} worker(s) on {started.device}")
        yield started
