"""Choosing and loading the library that does a computation."""

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from lc_ray.devices import gpu_count
from lc_ray.errors import InputError

if TYPE_CHECKING:
    import torch

METHODS = ("ward", "kmeans", "single")
BACKENDS = ("auto", "torch", "sklearn", "cuml", "faiss")

# The first of each is what `auto` takes on a CPU. It is never an optional library, so that
# installing one doesn't change results there. scikit-learn's k-means is somewhat faster than
# torch's, but its float32 sums depend on the order in which its threads finish.
_BACKENDS_FOR = {
    "ward": ("torch",),
    "kmeans": ("torch", "sklearn", "cuml", "faiss"),
    "single": ("sklearn", "cuml"),
    "pca": ("torch", "sklearn", "cuml"),
}
_WHY_NOT = {
    ("ward", "cuml"): "cuML's agglomerative clustering has single linkage only",
    ("ward", "sklearn"): "scikit-learn's Ward needs memory quadratic in the number of vectors",
    ("ward", "faiss"): "faiss has no hierarchical clustering",
    ("single", "faiss"): "faiss has no hierarchical clustering",
    ("single", "torch"): "single linkage is left to scikit-learn and cuML",
    ("pca", "faiss"): "faiss is used only for k-means",
}
_INSTALL = {
    "torch": "`pip install torch`",
    "sklearn": "`pip install scikit-learn`",
    "cuml": "`pip install cuml-cu13` (it needs Linux and an NVIDIA GPU)",
    "faiss": "`pip install faiss-cpu`, or for an NVIDIA GPU `pip install faiss-gpu`, but not both",
}


def resolve_backend(method: str, backend: str, device: "str | torch.device | None") -> str:
    """Name the back end that runs `method` on `device`, given the user's choice, which may be "auto".

    `method` is one of METHODS, or "pca". A named device need not exist in this process, so a driver can choose
    for its workers.

    Raises:
        InputError: If the chosen back end can't do the method, or isn't installed.
    """
    if method not in _BACKENDS_FOR:
        raise InputError(f"method must be one of {', '.join(METHODS)}; got {method!r}.")
    if backend not in BACKENDS:
        raise InputError(f"backend must be one of {', '.join(BACKENDS)}; got {backend!r}.")
    able = _BACKENDS_FOR[method]
    if backend == "auto":
        if not _is_gpu(device):
            return able[0]
        if "cuml" in able and is_installed("cuml"):
            return "cuml"
        return "torch" if "torch" in able else able[0]
    if backend not in able:
        raise InputError(
            f"The {backend} back end can't do {method}: {_WHY_NOT[method, backend]}. "
            f"Set backend to auto or {' or '.join(able)}."
        )
    if not is_installed(backend):
        raise InputError(f"The {backend} back end isn't installed. Run {_INSTALL[backend]}.")
    return backend


def is_installed(backend: str) -> bool:
    """Tell whether a back end's library can be found, without the cost of importing it."""
    if backend in sys.modules:
        return sys.modules[backend] is not None
    return importlib.util.find_spec(backend) is not None


def load(backend: str, submodule: str = "") -> ModuleType:
    """Import a back end's library, or one of its modules."""
    try:
        return importlib.import_module(f"{backend}.{submodule}" if submodule else backend)
    except (ImportError, OSError, RuntimeError) as error:
        # A GPU library without its driver raises any of these.
        raise InputError(
            f"The {backend} back end failed to load: {error}. "
            f"Name another back end, or install it again with {_INSTALL[backend]}."
        ) from error


def _is_gpu(device: "str | torch.device | None") -> bool:
    if device is None:
        return gpu_count() > 0
    return str(device).startswith("cuda")
