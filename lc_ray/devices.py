"""Which device to compute on. torch is imported only when the answer needs it."""

import re

from lc_ray.errors import InputError


def known_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise ValueError("give auto, cpu, cuda, cuda:N or mps")
    return device


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count()


def local_device(device: str) -> str:
    """The torch device on this machine that `--device` means."""
    if device == "auto":
        return "cuda" if gpu_count() else "cpu"
    if device.startswith("cuda") and int(device.partition(":")[2] or 0) >= gpu_count():
        raise InputError(f"--device is {device}, and torch sees {gpu_count()} GPUs here. Try --device cpu.")
    if device == "mps":
        import torch

        if not torch.backends.mps.is_available():
            raise InputError("--device is mps, and torch sees no Apple GPU here. Try --device cpu.")
    return device


def default_dtype(device: str) -> str:
    return "float32" if device == "cpu" else "float16"


def dtype_on(device: str, setting: str) -> str:
    """For new text, on whatever device there is. A GPU's nearest to int16 is its default."""
    return default_dtype(device) if setting == "auto" or (setting == "int16" and device != "cpu") else setting


def clustering_device(device: str) -> str:
    """Apple's GPUs have no float64, which clustering needs."""
    return "cpu" if device == "mps" else device
