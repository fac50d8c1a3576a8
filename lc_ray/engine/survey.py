"""Asking every node of a cluster about itself."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from lc_ray.engine.connect import connected
from lc_ray.engine.setup import marked

_SECONDS = 180


def survey(address: str, look: Callable[[], dict[str, Any]], folders: list[str]) -> list[dict[str, Any]]:
    """Call `look` on every node, and list each node's address and resources with what `look` returned there.

    A node that doesn't answer, or doesn't share the `folders`, has an `error` in place of that.
    """
    with connected(address), marked(folders) as setup:
        import ray

        from lc_ray.engine import capacity
        from lc_ray.engine.on_ray import on_each_node

        nodes = {node["NodeID"]: node for node in capacity.alive()}
        found = []
        for node_id, call in on_each_node(setup, partial(_seeing_gpus, look)).items():
            node = nodes.get(node_id, {})
            resources = node.get("Resources", {})
            about: dict[str, Any] = {
                "node": f"{node.get('NodeManagerAddress')} ({node_id[:6]})",
                "ray_cpus": int(resources.get("CPU", 0)),
                "ray_gpus": int(resources.get("GPU", 0)),
            }
            try:
                found.append(about | ray.get(call, timeout=_SECONDS))
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)
                last_line = str(cause).strip().splitlines()[-1]
                found.append(about | {"error": last_line})
        return found


def _seeing_gpus(look: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Call `look` with the node's GPUs visible. Ray may hide them from a task that reserves none."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        del os.environ["CUDA_VISIBLE_DEVICES"]
    return look()
