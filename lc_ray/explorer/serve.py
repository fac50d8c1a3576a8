"""Starting the explorer."""

import gc
import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

from lc_ray.errors import InputError
from lc_ray.explorer.guard import is_loopback
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.site import Site
from lc_ray.run.manifest import read_record
from lc_ray.run.reading import RunLike, path_of
from lc_ray.run.stored import Stored, open_finished
from lc_ray.settings import checked
from lc_ray.settings.options import ServeOptions
from lc_ray.store.folder import Folder

if TYPE_CHECKING:
    import uvicorn

    from lc_ray.explorer.bcn_pages import BcnPages

TOKEN_VARIABLE = "LC_RAY_TOKEN"


@dataclass(frozen=True)
class Explorer:
    """A server that is listening already. Requests wait until `run` is called."""

    url: str
    needs_token: bool
    site: Site | None  # None for a BCN that was built from a pack, and so has no run
    _server: "uvicorn.Server"
    _listener: socket.socket

    def run(self) -> None:
        """Answer requests until Ctrl-C, or until `in_thread` ends."""
        gc.freeze()  # going through the libraries' objects again would hold up a request now and then
        self._server.run([self._listener])

    @contextmanager
    def in_thread(self) -> Iterator[str]:
        """Serve in a thread until the block ends, and give the block the URL."""
        thread = threading.Thread(target=self.run)
        thread.start()
        try:
            yield self.url
        finally:
            self._server.should_exit = True
            thread.join()


class Server(ExitStack):
    """An explorer that is serving in the background. `close()` stops it, as does the end of a `with` block.

    Attributes:
        url: The address to open in a browser.
    """

    url: str

    def __repr__(self) -> str:
        return f"<lc-ray explorer at {self.url}>"


def serve(run: RunLike, **settings: Unpack[ServeOptions]) -> Server:
    """Start the explorer in the background.

    Args:
        run: A `Run`, or the path or URL of its folder. A BCN's folder opens that BCN, with its run if it has one.
        **settings: The flags of `lc-ray serve` with underscores. `port=0` takes any free port.

    Returns:
        The server, with its `url`.

    Raises:
        InputError: The run is unfinished, the port is taken, or a setting can't be used.

    Examples:
        >>> with lc_ray.serve("runs/bert", port=0) as server:
        ...     server.url.startswith("http://127.0.0.1:")
        True
    """
    explorer = open_explorer(path_of(run), checked(settings, ServeSettings))
    server = Server()
    server.url = server.enter_context(explorer.in_thread())
    return server


def open_explorer(run: str, settings: ServeSettings, prepare: bool = False) -> Explorer:
    """Open a finished run and start listening. Raise InputError if the port is taken or a token is lacking.

    With `prepare`, the pages are made ready in the background. Otherwise each waits until it is asked for.
    """
    stored, bcn = _open_folders(run, settings)
    token = _token(settings)
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"Can't listen on {settings.host}, port {settings.port}: {os.strerror(error.errno or 0)}. "
            "Give another --port, or check --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    site = Site(stored) if stored else None
    if site and prepare:
        site.prepare_in_background()
    # Importing the web libraries takes half a second, during which the first page's files are being read.
    import uvicorn

    from lc_ray.explorer.app import create_app

    config = uvicorn.Config(
        create_app(site, bcn, settings, token),
        http="h11",
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,  # a request may hold the token
        timeout_graceful_shutdown=5,
    )
    address = f"[{settings.host}]" if family == socket.AF_INET6 else settings.host
    host = settings.allow_host[0] if settings.allow_host else address
    port = listener.getsockname()[1]
    return Explorer(f"http://{host}:{port}/", bool(token), site, uvicorn.Server(config), listener)


def _open_folders(path: str, settings: ServeSettings) -> tuple[Stored | None, "BcnPages | None"]:
    """Open the run and the BCN that are served. `path` is a run's, or else that of a BCN, which names its own run."""
    is_bcn = (read_record(Folder(path)) or {}).get("kind") == "bcn"
    if not is_bcn and settings.bcn is None:
        return open_finished(path), None
    from lc_ray.bcn.building.ledger import open_bcn
    from lc_ray.explorer.bcn_pages import BcnPages

    if is_bcn and settings.bcn is not None:
        raise InputError(f"{path} is a BCN, and --bcn names another. Give a run with --bcn, or one BCN alone.")
    bcn = open_bcn(settings.bcn or path)
    if not is_bcn:
        stored = open_finished(path)
    elif bcn.pins.pack:
        return None, BcnPages(path, None, settings)
    else:
        try:
            stored = bcn.run(None)
        except InputError:
            raise InputError(
                f"{path} takes its labels from the run that it was built from, which is no longer at {bcn.pins.run}. "
                f"Give `lc-ray serve RUN --bcn {path}`."
            ) from None
    return stored, BcnPages(bcn.folder.url, stored.folder.url if bcn.made_from(stored) else None, settings)


def _token(settings: ServeSettings) -> str | None:
    """Read the token from the environment. One is needed whenever others could reach the server."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    shared = not all(map(is_loopback, [settings.host, *settings.allow_host]))
    if (token or shared) and not re.fullmatch(r"[\w.~-]{16,200}", token, re.ASCII):
        raise InputError(
            ("Others could reach this explorer, so it needs a token. " if shared else "")
            + f"Set {TOKEN_VARIABLE} to 16 or more random letters and digits, as from `openssl rand -hex 16`."
        )
    return token or None
