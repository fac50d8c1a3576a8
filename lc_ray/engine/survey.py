"""Asking every node of a cluster about itself."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from lc_ray.engine.connect import connected
from lc_ray.engine.setup import marked

_SECONDS = 180


def survey(address: str, look: Callable[[], dict[str, Any]], folders: list[str]) -> list[dict[str, Any]]:
    """What `look` gives on each node; or the `error` of one that doesn't answer, or doesn't share the `folders`."""
    with connected(address), marked(folders) as setup:
        import ray

        from lc_ray.engine import capacity
        from lc_ray.engine.on_ray import on_each_node

        nodes = {node["NodeID"]: node for node in capacity.alive()}
        found = []
        for key, call in on_each_node(setup, partial(_seeing_gpus, look)).items():
            node = nodes.get(key, {})
            about: dict[str, Any] = {"node": f"{node.get('NodeManagerAddress')} ({key[:6]})"}
            about |= {f"ray_{kind.lower()}s": int(node.get("Resources", {}).get(kind, 0)) for kind in ("CPU", "GPU")}
            try:
                found.append(about | ray.get(call, timeout=_SECONDS))
            except ray.exceptions.RayError as error:
                found.append(about | {"error": str(getattr(error, "cause", error)).strip().splitlines()[-1]})
        return found


def _seeing_gpus(look: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # as Ray may set it for a task that reserves none
        del os.environ["CUDA_VISIBLE_DEVICES"]
    return look()
