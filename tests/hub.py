"""A stand-in for the Hugging Face hub's data sets, on loopback. It answers the requests that the hub's client makes."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_stand_in"
PAGE = 2


class Hub:
    """`sets` has each data set's files by their paths. The first request of each kind in `limited` gets a 429."""

    def __init__(self):
        self.sets = {}
        self.gated = set()
        self.limited = set()
        self.fetched = set()
        self.url = ""

    def answer(self, target, headers):
        """Return a request's status, headers and body."""
        parts = urlsplit(target)
        query = parse_qs(parts.query)
        pattern = r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/(tree|resolve|revision)/main/?(.*))?"
        name, kind, path = re.fullmatch(pattern, unquote(parts.path)).groups()
        kind = "later page" if "cursor" in query else kind or "revision"
        if kind in self.limited:
            self.limited.remove(kind)
            return 429, {"Retry-After": "0"}, b""
        if name not in self.sets:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        files = self.sets[name]
        if kind == "revision":
            return 200, {}, json.dumps({"id": name, "sha": "0" * 40}).encode()
        if kind != "resolve":
            return self._listing(files, path, parts.path, query)
        if name in self.gated and headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        self.fetched.add(path)
        first, last = map(int, re.findall(r"\d+", headers["Range"]))
        return 206, {}, files[path][first : last + 1]

    def _listing(self, files, folder, address, query):
        prefix = folder + "/" if folder else ""
        is_recursive = query["recursive"][0].lower() == "true"
        entries = {}
        for path, content in sorted(files.items()):
            steps = path.removeprefix(prefix).split("/") if path.startswith(prefix) else []
            for depth in range(1, len(steps) + 1)[: None if is_recursive else 1]:
                entry = prefix + "/".join(steps[:depth])
                is_file = entry == path
                oid = hashlib.sha1(content if is_file else entry.encode()).hexdigest()
                kind = "file" if is_file else "directory"
                entries[entry] = {"type": kind, "path": entry, "oid": oid, "size": len(content) * is_file}
        if not entries:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        start = int(query.get("cursor", [0])[0])
        link = f'<{self.url}{address}?recursive={is_recursive}&cursor={start + PAGE}>; rel="next"'
        page = list(entries.values())[start : start + PAGE]
        return 200, {"Link": link} if start + PAGE < len(entries) else {}, json.dumps(page).encode()


@contextmanager
def serving():
    hub = Hub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = hub.answer(self.path, self.headers)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
