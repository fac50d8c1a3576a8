"""Starting the explorer."""

import gc
import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn

from lc_ray.errors import InputError
from lc_ray.explorer.app import create_app
from lc_ray.explorer.guard import is_loopback
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Views
from lc_ray.progress import Reporter
from lc_ray.run.stored import open_finished

TOKEN_VARIABLE = "LC_RAY_TOKEN"


@dataclass(frozen=True)
class Explorer:
    """It listens already, so requests wait for `run`."""

    url: str
    needs_token: bool
    views: Views
    _server: uvicorn.Server
    _listener: socket.socket

    def draw_maps(self) -> None:
        """They take seconds a layer, the first time that a run is served."""
        for number in reversed(self.views.stored.layers):
            if (layer := self.views.layer(number)).has_vectors:
                layer.places()

    def run(self) -> None:
        """Until Ctrl-C, or the end of `in_thread`."""
        gc.freeze()  # going through the index's objects again would hold up a request now and then
        self._server.run([self._listener])

    @contextmanager
    def in_thread(self) -> Iterator[str]:
        (thread := threading.Thread(target=self.run)).start()
        try:
            yield self.url
        finally:
            self._server.should_exit = True
            thread.join()


def open_explorer(run: str, settings: ServeSettings, reporter: Reporter) -> Explorer:
    stored, token = open_finished(run), _token(settings)
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"Can't listen on {settings.host}, port {settings.port}: {os.strerror(error.errno or 0)}. "
            "Give another --port, or check --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        views = Views(stored, reporter)
    except BaseException:
        listener.close()
        raise
    config = uvicorn.Config(
        create_app(views, settings, token),
        http="h11",
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,  # a request may hold the token
        timeout_graceful_shutdown=5,
    )
    host = next(iter(settings.allow_host), f"[{settings.host}]" if ":" in settings.host else settings.host)
    return Explorer(f"http://{host}:{listener.getsockname()[1]}/", bool(token), views, uvicorn.Server(config), listener)


def _token(settings: ServeSettings) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    shared = not all(map(is_loopback, [settings.host, *settings.allow_host]))
    if (token or shared) and not re.fullmatch(r"[\w.~-]{16,200}", token, re.ASCII):
        raise InputError(
            ("Others could reach this explorer, so it needs a token. " if shared else "")
            + f"Set {TOKEN_VARIABLE} to 16 or more random letters and digits, as from `openssl rand -hex 16`."
        )
    return token or None
