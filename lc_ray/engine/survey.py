"""Asking every node of a cluster about itself."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import ray

from lc_ray.engine import capacity
from lc_ray.engine.on_ray import on_each_node
from lc_ray.engine.setup import marked

_SECONDS = 180


def survey(look: Callable[[], dict[str, Any]], folders: list[str]) -> list[dict[str, Any]]:
    """Call `look` on every node, and list each node's address and resources with what `look` returned there.

    A node that doesn't answer, or doesn't share the `folders`, has an `error` in place of that.
    """
    with marked(folders) as setup:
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


def whole_cluster(device: str) -> tuple[str, int]:
    """Return the device and the number of workers that take in every GPU that is up, or else every node with CPUs."""
    nodes = capacity.present()
    gpus = capacity.total_gpus(nodes)
    if device == "cpu" or (device == "auto" and not gpus):
        return "cpu", sum(cpus > 0 for cpus, _ in nodes)
    return "cuda" if device == "auto" else device, gpus


def is_in_use(device: str) -> bool:
    """Tell whether other work holds any of the cluster's GPUs, or for "cpu" any of its CPUs."""
    resource = "CPU" if device == "cpu" else "GPU"
    return ray.available_resources().get(resource, 0) < ray.cluster_resources().get(resource, 0)


def _seeing_gpus(look: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Call `look` with the node's GPUs visible. Ray may hide them from a task that reserves none."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        del os.environ["CUDA_VISIBLE_DEVICES"]
    return look()
