"""What a cluster has, what its autoscaler may add, and how workers fit on that."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from lc_ray.errors import InputError

_CPUS_A_WORKER = 4
VARIABLE, _EXAMPLE = "LC_RAY_NODES", "nodes=8,cpus=8,gpus=1"
_IF_IT_GROWS = f"If an autoscaler can add nodes, say how many, as in {VARIABLE}={_EXAMPLE}."
Node = tuple[int, int]  # CPUs, GPUs


@dataclass(frozen=True)
class Placement:
    device: str
    workers: int
    threads: int
    needs: dict[str, float]  # of one worker, as Ray's options

    def room(self, nodes: Sequence[Node]) -> int:
        """How many of these workers the nodes hold."""
        kind, option = (1, "num_gpus") if self.device == "cuda" else (0, "num_cpus")
        return sum(int(node[kind] / self.needs[option]) for node in nodes)


def alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def present() -> list[Node]:
    return [_shape(node["Resources"]) for node in alive()]


def possible() -> list[Node]:
    """The nodes at the autoscaler's maximum, which Ray doesn't tell; or else those that there are."""
    planned: list[Node] = []
    for group in os.environ.get(VARIABLE, "").split():
        if not (found := re.fullmatch(r"nodes=(\d{1,4}),cpus=(\d{1,4}),gpus=(\d{1,2})", group)):
            raise InputError(f"{VARIABLE} has {group!r:.60}. Give groups such as {_EXAMPLE}, with spaces between.")
        planned += [(int(found[2]), int(found[3]))] * int(found[1])
    return max(present(), planned, key=lambda nodes: (sum(n[1] for n in nodes), sum(n[0] for n in nodes)))


def place(nodes: Sequence[Node], workers: int | None, device: str, per_gpu: int = 1) -> Placement:
    """Raises InputError for what these nodes can never give."""
    cpus, gpus = sum(node[0] for node in nodes), sum(node[1] for node in nodes)
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device is {device}, but Ray deals out the devices. Give auto, cpu or cuda.")
    if not cpus:
        raise InputError(f"The Ray cluster has no node with CPUs. Start one. {_IF_IT_GROWS}")
    if device == "cuda" or (device == "auto" and gpus):
        if (needed := -(-(workers or 1) // per_gpu)) > gpus:
            raise InputError(
                f"The Ray cluster has {gpus} GPUs at most, and this run needs {needed}. "
                f"Lower --workers, raise --workers-per-gpu, add GPUs, or use --device cpu. {_IF_IT_GROWS}"
            )
        threads = max(1, min(own // (count * per_gpu) for own, count in nodes if count))
        share = 10_000 // per_gpu / 10_000  # Ray counts in ten-thousandths
        return Placement("cuda", workers or gpus * per_gpu, threads, {"num_gpus": share, "num_cpus": 0})
    workers = workers or max(1, cpus // _CPUS_A_WORKER)
    # The largest share at which every worker finds room on some node; past one a CPU, they share CPUs.
    fits = [n for n in range(1, max(nodes)[0] + 1) if sum(own // n for own, _ in nodes) >= workers]
    return Placement("cpu", workers, max(fits, default=1), {"num_cpus": max(fits, default=0.99 / -(-workers // cpus))})


def bundle(needs: dict[str, float]) -> dict[str, float]:
    """A worker's needs, as placement groups and Ray Train spell them."""
    return {name: needs[option] for name, option in (("CPU", "num_cpus"), ("GPU", "num_gpus")) if needs.get(option)}


def _shape(resources: Any) -> Node:
    return int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
