"""Which device to compute on. torch is imported only when the answer needs it."""

import re

from lc_ray.errors import InputError


def known_device(device: str) -> str:
    """Return a value of --device unchanged, or raise ValueError if it has the wrong form."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise ValueError("give auto, cpu, cuda, cuda:N or mps")
    return device


def gpu_count() -> int:
    """Count the CUDA GPUs that torch sees."""
    import torch

    return torch.cuda.device_count()


def local_device(device: str) -> str:
    """Return the torch device on this machine that a value of --device means. Raise InputError if there is none."""
    if device == "auto":
        return "cuda" if gpu_count() else "cpu"
    if device.startswith("cuda") and int(device.partition(":")[2] or 0) >= gpu_count():
        raise InputError(f"--device is {device}, and torch sees {gpu_count()} GPUs here. Try --device cpu.")
    if device == "mps":
        import torch

        if not torch.backends.mps.is_available():
            raise InputError("--device is mps, and torch sees no Apple GPU here. Try --device cpu.")
    return device


def has_bfloat16(device: str) -> bool:
    """Tell whether a GPU of this machine computes in bfloat16 itself, as NVIDIA's do from the A100 on."""
    import torch

    if device == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    with torch.cuda.device(device):
        return torch.cuda.is_bf16_supported(including_emulation=False)


def clustering_device(device: str) -> str:
    """Return the device that clusters. Apple's GPUs have no float64, which clustering needs, so the CPU does."""
    return "cpu" if device == "mps" else device
