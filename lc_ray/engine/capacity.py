"""Finding what a cluster has or its autoscaler may add, and fitting workers on that."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from lc_ray.errors import InputError

VARIABLE = "LC_RAY_NODES"
_CPUS_A_WORKER = 4
_EXAMPLE = "nodes=8,cpus=8,gpus=1"
_NODE_GROUP = re.compile(r"nodes=(?P<nodes>\d{1,4}),cpus=(?P<cpus>\d{1,4}),gpus=(?P<gpus>\d{1,2})")
_IF_IT_GROWS = f"If an autoscaler can add nodes, say how many, as in {VARIABLE}={_EXAMPLE}."
# A node is its number of CPUs and its number of GPUs.
Node = tuple[int, int]


@dataclass(frozen=True)
class Placement:
    """A plan for the workers on a cluster.

    Attributes:
        device: "cpu" or "cuda".
        workers: How many workers there are.
        threads: How many threads each computes with.
        needs: What one worker reserves, as Ray's options `num_cpus` and `num_gpus`.
    """

    device: str
    workers: int
    threads: int
    needs: dict[str, float]

    def room(self, nodes: Sequence[Node]) -> int:
        """Count how many such workers fit on these nodes."""
        if self.device == "cuda":
            return sum(int(gpus / self.needs["num_gpus"]) for _, gpus in nodes)
        return sum(int(cpus / self.needs["num_cpus"]) for cpus, _ in nodes)


def alive() -> list[dict[str, Any]]:
    """List Ray's records of the nodes that are up."""
    return [node for node in ray.nodes() if node["Alive"]]


def present() -> list[Node]:
    """List the sizes of the nodes that are up."""
    resources = [node["Resources"] for node in alive()]
    return [(int(offered.get("CPU", 0)), int(offered.get("GPU", 0))) for offered in resources]


def possible() -> list[Node]:
    """List the nodes at the autoscaler's maximum, or the present ones if those offer more.

    Ray doesn't tell that maximum, so it is read from the variable LC_RAY_NODES.
    """
    planned: list[Node] = []
    for text in os.environ.get(VARIABLE, "").split():
        group = _NODE_GROUP.fullmatch(text)
        if not group:
            raise InputError(f"{VARIABLE} has {text!r:.60}. Give groups such as {_EXAMPLE}, with spaces between.")
        node = (int(group["cpus"]), int(group["gpus"]))
        planned += [node] * int(group["nodes"])
    return max(present(), planned, key=lambda nodes: (total_gpus(nodes), total_cpus(nodes)))


def total_cpus(nodes: Sequence[Node]) -> int:
    """Add up the nodes' CPUs."""
    return sum(cpus for cpus, _ in nodes)


def total_gpus(nodes: Sequence[Node]) -> int:
    """Add up the nodes' GPUs."""
    return sum(gpus for _, gpus in nodes)


def place(nodes: Sequence[Node], workers: int | None, device: str, per_gpu: int = 1, per_model: int = 1) -> Placement:
    """Plan the workers for these nodes. If `workers` is None, they fill the nodes.

    `per_gpu` workers share a GPU, or else each has `per_model` GPUs of one node.

    Raises:
        InputError: If the nodes can never give what is asked for.
    """
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device is {device}, but Ray deals out the devices. Give auto, cpu or cuda.")
    if not total_cpus(nodes):
        raise InputError(f"The Ray cluster has no node with CPUs. Start one. {_IF_IT_GROWS}")
    if per_model > 1:
        return _place_on_several_gpus(nodes, workers, per_model)
    if device == "cuda" or (device == "auto" and total_gpus(nodes)):
        return _place_on_gpus(nodes, workers, per_gpu)
    return _place_on_cpus(nodes, workers)


def _place_on_gpus(nodes: Sequence[Node], workers: int | None, per_gpu: int) -> Placement:
    available = total_gpus(nodes)
    needed = math.ceil((workers or 1) / per_gpu)
    if needed > available:
        raise InputError(
            f"The Ray cluster has {available} GPUs at most, and this run needs {needed}. "
            f"Lower --workers, raise --workers-per-gpu, add GPUs, or use --device cpu. {_IF_IT_GROWS}"
        )
    cpus_a_worker = min(cpus // (gpus * per_gpu) for cpus, gpus in nodes if gpus)
    # Ray counts in ten-thousandths, so the share is rounded down to those.
    share = 10_000 // per_gpu / 10_000
    return Placement("cuda", workers or available * per_gpu, max(1, cpus_a_worker), {"num_gpus": share, "num_cpus": 0})


def _place_on_several_gpus(nodes: Sequence[Node], workers: int | None, per_model: int) -> Placement:
    room = sum(gpus // per_model for _, gpus in nodes)
    if (workers or 1) > room:
        raise InputError(
            f"The Ray cluster has room for {room} worker(s) with {per_model} GPUs of one node each, and this run needs "
            f"{workers or 1}. Lower --workers or --gpus-per-model, or add GPUs. {_IF_IT_GROWS}"
        )
    cpus_a_worker = min(cpus * per_model // gpus for cpus, gpus in nodes if gpus >= per_model)
    return Placement("cuda", workers or room, max(1, cpus_a_worker), {"num_gpus": per_model, "num_cpus": 0})


def _place_on_cpus(nodes: Sequence[Node], workers: int | None) -> Placement:
    """Give each worker the most CPUs at which all of them still find room on some node."""
    available = total_cpus(nodes)
    workers = workers or max(1, available // _CPUS_A_WORKER)
    largest_node = max(cpus for cpus, _ in nodes)
    for share in range(largest_node, 0, -1):
        if sum(cpus // share for cpus, _ in nodes) >= workers:
            return Placement("cpu", workers, share, {"num_cpus": share})
    # There are more workers than CPUs, so several share each one.
    workers_a_cpu = math.ceil(workers / available)
    return Placement("cpu", workers, 1, {"num_cpus": 0.99 / workers_a_cpu})


def bundle(needs: dict[str, float]) -> dict[str, float]:
    """Spell a worker's needs as placement groups and Ray Train do, leaving out those that are zero."""
    amounts = {"CPU": needs.get("num_cpus"), "GPU": needs.get("num_gpus")}
    return {name: amount for name, amount in amounts.items() if amount}
