"""Joining a Ray cluster, or starting an embedded one that listens on loopback only and contacts nothing."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lc_ray.errors import InputError

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
# Without this, Ray finds its address by a route to 8.8.8.8 and listens there. Despite its name it works on
# Linux. It rules out other nodes, so it is never set when joining a cluster.
_SINGLE_HOST = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# A task on a node that has gone silent is tried again only once its connection times out, which by default takes 7
# minutes. Ray's servers allow a ping every 60 s.
_KEEPALIVE = {"RAY_grpc_client_keepalive_time_ms": "65000", "RAY_grpc_client_keepalive_timeout_ms": "60000"}
# A token keeps this machine's other users out. Ray caches it, so there is one for the life of the process.
_TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Connect to the Ray cluster at `address`, or to an embedded one, while the block lasts.

    A connection that the caller has made already is used as it is, and left open.
    """
    try:
        import ray
    except ImportError:
        raise InputError("Ray is not installed. Run `pip install ray`, or use --engine local.") from None
    if ray.is_initialized():
        yield
        return
    with _joined(ray, address) if address else _embedded(ray):
        yield


@contextmanager
def _joined(ray: Any, address: str) -> Iterator[None]:
    if address.startswith(("http://", "https://")):
        raise InputError(
            f"--address {address} is a dashboard. Give the head node's HOST:PORT (often 6379) or `auto`, "
            "or run this command through `lc-ray submit`."
        )
    try:
        with _environment({name: os.environ.get(name, value) for name, value in _KEEPALIVE.items()}):
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"Can't join Ray at {address}: {error} Check --address.") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(ray: Any) -> Iterator[None]:
    """Start Ray on this machine, in such a way that it neither reaches nor listens to any other."""
    from ray._private import ray_constants

    uses_token = os.environ.get("RAY_AUTH_MODE", "token") == "token"
    token = _TOKEN if uses_token else {}
    with tempfile.TemporaryDirectory(prefix="lc-ray-") as home, _environment(_QUIET | _SINGLE_HOST | token):
        # Ray asks three clouds' metadata services where it runs, unless this file is in its home folder.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # The workers get the real home folder back, because the model cache lives there.
        real_home = {"HOME": str(Path.home())}
        # Ray read the variable into this constant when it was imported.
        was_cluster = ray_constants.ENABLE_RAY_CLUSTER
        ray_constants.ENABLE_RAY_CLUSTER = False
        try:
            with _environment({"HOME": home}):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    runtime_env={"env_vars": real_home},
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                )
            yield
        finally:
            ray.shutdown()
            ray_constants.ENABLE_RAY_CLUSTER = was_cluster


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables while the block lasts."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
