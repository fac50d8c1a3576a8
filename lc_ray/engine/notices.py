"""Passing the workers' warnings to the driver, such as that Ward has taken a slower path.

Ray's own forwarding of logs is off, since it would also show all that the libraries print. The warnings go through
Ray's key-value store, where one that many workers give is one key.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from ray.exceptions import RayError
from ray.experimental.internal_kv import _internal_kv_del, _internal_kv_list, _internal_kv_put

from lc_ray.watching import every

_NAMESPACE = "lc-ray-warnings"
_LOOK_SECONDS = 2.0
_PACKAGE = Path(__file__).parents[1]
_show_here = warnings.showwarning


def send_warnings(channel: str) -> None:
    """Make this worker send lc-ray's warnings to the driver that listens on `channel`, as well as log them."""

    def show(message: Warning | str, category: type[Warning], filename: str, *place: Any) -> None:
        _show_here(message, category, filename, *place)
        if category is UserWarning and Path(filename).is_relative_to(_PACKAGE):
            _send(channel, str(message))

    # Python gives each warning once in a process, and this process may serve several jobs.
    warnings.filterwarnings("always", category=UserWarning, module=r"lc_ray\.")
    warnings.showwarning = show  # type: ignore[assignment]


@cache
def _send(channel: str, text: str) -> None:
    with suppress(RayError):
        _internal_kv_put(channel + text, b"", namespace=_NAMESPACE)


@contextmanager
def repeating_warnings(channel: str) -> Iterator[None]:
    """Repeat each of the workers' warnings once in this process, while the block lasts."""
    repeated: set[bytes] = set()

    def look() -> None:
        with suppress(RayError):
            for key in sorted(set(_internal_kv_list(channel, namespace=_NAMESPACE)) - repeated):
                repeated.add(key)
                warnings.warn(key.decode().removeprefix(channel), stacklevel=1)

    with every(_LOOK_SECONDS, look):
        yield
    look()
    with suppress(RayError):
        _internal_kv_del(channel, del_by_prefix=True, namespace=_NAMESPACE)
