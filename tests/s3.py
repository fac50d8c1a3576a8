"""An S3 server that can be made slow or to fail, and to do something when a file is written."""

import io
import logging
import threading
import time
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

SECRET = "s3-secret-" + uuid.uuid4().hex


class Store:
    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self._moto = DomainDispatcherApplication(create_backend_app)
        self.failing, self.failed, self._triggers, self._lock = 0, 0, [], threading.Lock()
        self.seconds_a_request = 0
        # Each request to change a file, as (the client's address, the path, whether it was done).
        self.changes = []
        self._holds = []

    def hold(self, fragment, clients=None):
        """Hold up the next PUT whose path has `fragment`, as a broken network might, until `release` is set.

        Only the addresses in `clients` count, if it is given. The result's `arrived`, `path` and `client` are set once
        there is such a request, and its `status` once that has been answered.
        """
        held = SimpleNamespace(fragment=fragment, clients=clients, status=None)
        held.arrived = threading.Event()
        held.release = threading.Event()
        self._holds.append(held)
        return held

    def on_put(self, fragment, count, action):
        """Do `action` once, just before the `count`-th file from now whose path has `fragment` is stored."""
        self._triggers.append([fragment, count, action])

    def __call__(self, environ, respond):
        time.sleep(self.seconds_a_request)
        held = self._hold_up(environ) if environ["REQUEST_METHOD"] == "PUT" else None

        def note(status, *headers):
            if environ["REQUEST_METHOD"] in ("PUT", "DELETE"):
                self.changes.append((environ["REMOTE_ADDR"], environ["PATH_INFO"], status.startswith("2")))
            if held:
                held.status = int(status[:3])
            return respond(status, *headers)

        return self._answer(environ, note)

    def _hold_up(self, environ):
        with self._lock:
            for held in self._holds:
                is_watched = held.clients is None or environ["REMOTE_ADDR"] in held.clients
                if is_watched and held.fragment in environ["PATH_INFO"]:
                    self._holds.remove(held)
                    break
            else:
                return None
        environ["wsgi.input"] = io.BytesIO(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
        held.path = environ["PATH_INFO"]
        held.client = environ["REMOTE_ADDR"]
        held.arrived.set()
        held.release.wait()
        return held

    def _answer(self, environ, respond):
        with self._lock:
            for trigger in self._triggers:
                if environ["REQUEST_METHOD"] == "PUT" and trigger[0] in environ["PATH_INFO"]:
                    trigger[1] -= 1
                    if trigger[1] == 0:
                        trigger[2]()
            if self.failing:
                self.failing, self.failed = self.failing - 1, self.failed + 1
                environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
                respond("500 Internal Server Error", [("Content-Type", "application/xml")])
                return [b"<Error><Code>InternalError</Code><Message>The store is down.</Message></Error>"]
            return self._moto(environ, respond)

    def bucket(self):
        self.fs.mkdir(name := uuid.uuid4().hex)
        return f"s3://{name}"


@contextmanager
def serving(address="127.0.0.1"):
    """The keys, region and endpoint are explicit, so that no client asks a metadata service."""
    import pytest
    import s3fs
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server(address, 0, store := Store(), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    store.variables = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://{address}:{server.port}",
        "AWS_MAX_ATTEMPTS": "3",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in store.variables.items():
            patch.setenv(name, value)
        store.fs = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        yield store
    server.shutdown()
