"""What the file of results says about where they came from. It names no host, user or folder."""

import os
import platform
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import torch

import lc_ray
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.devices import driver_version, gpu_problem

Result = TypeVar("Result")


def describe_machine(device: str) -> dict[str, Any]:
    """Name the GPU and the libraries' versions. Raise ValueError if torch has no GPU that it can use."""
    problem = gpu_problem(device)
    if problem:
        raise ValueError(problem)
    if not torch.cuda.is_available():
        raise ValueError(f"torch {torch.__version__} sees no CUDA GPU.")
    card = torch.cuda.get_device_properties(device)
    return {
        "gpu": card.name,
        "gpu memory, GiB": round(card.total_memory / 2**30, 1),
        "compute capability": f"{card.major}.{card.minor}",
        "driver": driver_version(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "cuda": torch.version.cuda,
        "lc-ray": lc_ray.__version__,
        **{library: _version(library) for library in ("torch", "triton", "transformers")},
    }


def describe_inputs(inputs: Inputs) -> dict[str, Any]:
    """Say what was checked and timed."""
    return {
        "quick": inputs.quick,
        "vectors": Path(inputs.vectors).name if inputs.vectors else "synthetic",
        "corpus": Path(inputs.corpus).name if inputs.corpus else "the shipped sample, repeated",
        "model": Path(inputs.model).name if inputs.model else "random weights",
        "decoder": Path(inputs.decoder).name if inputs.decoder else "random weights",
    }


def timed(work: Callable[[], Result], device: str) -> tuple[Result, float]:
    """Return the result of `work`, and the seconds until the GPU had finished it."""
    torch.cuda.synchronize(device)
    began = time.perf_counter()
    result = work()
    torch.cuda.synchronize(device)
    return result, time.perf_counter() - began


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
