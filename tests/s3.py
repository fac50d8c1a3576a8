"""An S3 server on loopback that can be made to fail, and to do something when a file is written."""

import logging
import threading
import uuid
from contextlib import contextmanager

SECRET = "s3-secret-" + uuid.uuid4().hex


class Store:
    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self._moto = DomainDispatcherApplication(create_backend_app)
        self.failing, self.failed, self._triggers, self._lock = 0, 0, [], threading.Lock()

    def on_put(self, fragment, count, action):
        """Do `action` once, just before the `count`-th file from now whose path has `fragment` is stored."""
        self._triggers.append([fragment, count, action])

    def __call__(self, environ, respond):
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
def serving():
    """The keys, region and endpoint are explicit, so that no client asks a metadata service."""
    import pytest
    import s3fs
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, store := Store(), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    store.variables = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_MAX_ATTEMPTS": "3",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in store.variables.items():
            patch.setenv(name, value)
        store.fs = s3fs.S3FileSystem(use_listings_cache=False)
        yield store
    server.shutdown()
