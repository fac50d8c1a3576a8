"""Which device to compute on, and how long it has had work. torch is imported only when the answer needs it."""

import os
import re
import socket
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lc_ray.errors import FaultError, InputError

# The oldest NVIDIA driver for each major release of CUDA, from NVIDIA's guide to compatibility.
_OLDEST_DRIVER = {"12": 525, "13": 580}
_DRIVER_VERSION = Path("/proc/driver/nvidia/version")
_DEVICE_FILES = Path("/dev")


class BusyClock:
    """Adds up the time in which a device has work. Work that overlaps counts once, and no device is asked."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._under_way = 0
        self._since = 0.0
        self._seconds = 0.0

    @contextmanager
    def working(self) -> Iterator[None]:
        """Count the block as a time in which the device has work. On a GPU it must end with the wait for results."""
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def seconds(self) -> float:
        """Return the time so far, with that of the work under way."""
        return self._count(0)

    def _count(self, change: int) -> float:
        with self._lock:
            now = time.monotonic()
            if self._under_way:
                self._seconds += now - self._since
            self._since = now
            self._under_way += change
            return self._seconds


# A process holds one worker, so one clock serves it.
BUSY = BusyClock()


def known_device(device: str) -> str:
    """Return a value of --device unchanged, or raise ValueError if it has the wrong form."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise ValueError("give auto, cpu, cuda, cuda:N or mps")
    return device


def gpu_count() -> int:
    """Count the CUDA GPUs that torch sees."""
    import torch

    return torch.cuda.device_count()


def gpu_problem(device: str | None = None) -> str | None:
    """Say why torch can't compute on this machine's GPUs, and what to do. Return None if it can, or if there are none.

    `device` is "cuda" or "cuda:N", to ask about that GPU alone. No memory is taken on any GPU.
    """
    import torch

    # torch counts GPUs without starting CUDA, so it also counts those that it can't use.
    count = gpu_count()
    if not count and not _is_offered_a_gpu():
        return None
    if not count and not torch.version.cuda:
        return (
            f"This machine has an NVIDIA GPU, and torch {torch.__version__} was built without CUDA. "
            "Install a CUDA build of torch."
        )
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:
        return _why_cuda_fails(error)
    numbers = range(gpu_count()) if device is None else [_number(device)]
    return next(filter(None, (_lack_of_kernels(number) for number in numbers if number < gpu_count())), None)


def _is_offered_a_gpu() -> bool:
    """Tell without torch whether Linux lets this process open an NVIDIA GPU that the user hasn't hidden."""
    if not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get("CUDA_VISIBLE_DEVICES", "0")):
        return False
    return any(os.access(path, os.R_OK | os.W_OK) for path in _DEVICE_FILES.glob("nvidia[0-9]*"))


def _why_cuda_fails(error: Exception) -> str:
    """Explain the error with which CUDA failed to start, naming the driver that this build of torch needs."""
    import torch

    needed = _OLDEST_DRIVER.get(str(torch.version.cuda).partition(".")[0])
    installed = driver_version()
    build = f"torch {torch.__version__} was built for CUDA {torch.version.cuda}"
    if needed and installed and int(installed.partition(".")[0]) < needed:
        return (
            f"The NVIDIA driver is {installed}, and {build}, which needs {needed} or later. "
            "Update the driver, or install a build of torch for an older CUDA."
        )
    need = f" {build}, which needs the NVIDIA driver {needed} or later." if needed else ""
    return f"This machine has a GPU, and CUDA doesn't start: {_cause(error)}.{need} See whether `nvidia-smi` works."


def raise_if_gpu_failed(error: Exception) -> None:
    """Raise FaultError if an error is CUDA's own, so that a caller who explains other errors won't blame the model.

    A failed assertion on the device is left to the caller, since a wrong index in the model causes it.
    """
    cause = _cause(error)
    if cause.startswith(("CUDA error", "cuDNN error")) and "device-side assert" not in cause:
        raise FaultError(
            f"The GPU of {socket.gethostname()} failed: {cause}. See in `nvidia-smi` whether another process holds "
            "it, and check the machine with `lc-ray doctor`."
        ) from error


def _cause(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def driver_version() -> str | None:
    """Read the NVIDIA driver's version, such as "580.82.07". Only Linux tells it."""
    try:
        found = re.search(r"\s(\d{3,}(\.\d+)+)\s", _DRIVER_VERSION.read_text(encoding="utf-8"))
    except OSError:
        return None
    return found[1] if found else None


def _lack_of_kernels(number: int) -> str | None:
    """Say so if this build of torch holds no code that a GPU can run."""
    import torch

    # A build for AMD's GPUs names its code otherwise, and is not judged.
    names = (re.fullmatch(r"(sm|compute)_(\d+)[af]?", name) for name in torch.cuda.get_arch_list())
    built = [(name[1], divmod(int(name[2]), 10)) for name in names if name]
    major, minor = torch.cuda.get_device_capability(number)
    # Machine code (sm) runs on later GPUs of its own generation. PTX (compute) is compiled for any later GPU.
    if not built or any(code <= (major, minor) and (kind == "compute" or code[0] == major) for kind, code in built):
        return None
    codes = sorted({code for _, code in built})
    return (
        f"GPU {number}, {torch.cuda.get_device_name(number)}, has compute capability {major}.{minor}, and torch "
        f"{torch.__version__} has kernels only for {', '.join('.'.join(map(str, code)) for code in codes)}. "
        f"Install a build of torch for {'an older' if (major, minor) < codes[0] else 'a newer'} CUDA, "
        "or hide that GPU with CUDA_VISIBLE_DEVICES."
    )


def _number(device: str) -> int:
    """Return the number of the GPU that "cuda" or "cuda:N" names."""
    return int(device.partition(":")[2] or 0)


def local_device(device: str, for_the_cpu: str = "--device cpu") -> str:
    """Return the torch device on this machine that a value of --device means.

    "auto" means the CPU only where there is no GPU, or with a warning where torch was installed without CUDA.
    `for_the_cpu` is how the caller's user asks for the CPU.

    Raises:
        InputError: If the device isn't there, or torch can't use it.
    """
    if device == "auto" or device.startswith("cuda"):
        import torch

        problem = gpu_problem("cuda" if device == "auto" else device)
        if problem and device == "auto" and not gpu_count() and not torch.version.cuda:
            warnings.warn(f"{problem} Until then the CPU computes; {for_the_cpu} chooses it unwarned.", stacklevel=2)
        elif problem:
            raise InputError(f"{problem} To compute on the CPU, give {for_the_cpu}.")
    if device == "auto":
        return "cuda" if gpu_count() else "cpu"
    if device.startswith("cuda") and _number(device) >= gpu_count():
        raise InputError(f"The device is {device}, and torch sees {gpu_count()} GPUs here. Try {for_the_cpu}.")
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


def lack_of_tensor_cores(device: str) -> str | None:
    """Say so if Ward can't use a GPU's tensor cores. Triton compiles for those only from the A100 on."""
    import torch

    major, minor = torch.cuda.get_device_capability(device)
    if major >= 8:
        return None
    return (
        "Ward runs in plain torch, which is slower, because its search needs the tensor cores of compute capability "
        f"8.0 or later, as an A100 or an L4 has. {torch.cuda.get_device_name(device)} has {major}.{minor}."
    )


def clustering_device(device: str) -> str:
    """Return the device that clusters. Apple's GPUs have no float64, which clustering needs, so the CPU does."""
    return "cpu" if device == "mps" else device
