"""Running functions over shards, in process or on Ray. The only package that imports Ray."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from lc_ray.devices import gpu_count
from lc_ray.engine.base import Engine
from lc_ray.engine.local import LocalEngine
from lc_ray.errors import InputError


def inside_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


@contextmanager
def start(engine: str, address: str | None, workers: int | None, device: str) -> Iterator[Engine]:
    if engine == "local" and address:
        raise InputError("--address is for Ray, and --engine is local. Leave out one of the two.")
    if engine == "auto":
        several_gpus = device in ("auto", "cuda") and workers != 1 and gpu_count() > 1
        engine = "ray" if address or inside_ray_job() or several_gpus else "local"
    if engine == "local":
        yield LocalEngine(workers, device)
        return
    from lc_ray.engine.connect import connected

    with connected(address or ("auto" if inside_ray_job() else None)):
        from lc_ray.engine.on_ray import RayEngine

        yield RayEngine(workers, device)
