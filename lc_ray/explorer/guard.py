"""What a request must meet before the explorer looks at it."""

import ipaddress
import secrets
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY, LONGEST_QUERY = 2**16, 2**13
_HEADERS = {
    "content-security-policy": "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def is_loopback(host: str) -> bool:
    return host == "localhost" or (is_address(host) and ipaddress.ip_address(host).is_loopback)


class Guard:
    """The Host check stops a site that points its own name at this machine. The Origin check stops a site that
    sends requests here from the reader's browser."""

    def __init__(self, app: ASGIApp, names: Iterable[str], token: str | None) -> None:
        self._app, self._names, self._token = app, {name.lower() for name in names}, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *((k.encode(), v.encode()) for k, v in _HEADERS.items())]
            await send(message)

        await (self._answer_here(Request(scope)) or self._app)(scope, receive, with_headers)

    def _answer_here(self, request: Request) -> Response | None:
        headers, host = request.headers, request.headers.get("host", "").lower()
        if len(request.scope["query_string"]) > LONGEST_QUERY:
            return _refusal(414, "The address is too long.")
        if not self._knows(host):
            return _refusal(403, "The explorer doesn't answer to this host name. Start it with --allow-host NAME.")
        from_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site") and request.scope["path"] != "/"
        if from_elsewhere or headers.get("origin", f"http://{host}").lower() not in (
            f"http://{host}",
            f"https://{host}",
        ):
            return _refusal(403, "The explorer takes no requests from other sites.")
        if self._token and (response := self._without_token(request, f"lc-ray-{request.scope['server'][1]}")):
            return response
        # With a stated length, the server itself reads no more than that.
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > LARGEST_BODY:
            return _refusal(413, f"A request must state its length, of at most {LARGEST_BODY:,} bytes.")
        if request.method == "POST" and not headers.get("content-type", "").startswith("application/json"):
            return _refusal(415, "Send JSON.")
        return None

    def _knows(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return "@" not in host and (
            is_loopback(name) or name in self._names or (bool(self._token) and is_address(name))
        )

    def _without_token(self, request: Request, cookie: str) -> Response | None:
        def right(given: str) -> bool:
            return secrets.compare_digest(given.encode(), str(self._token).encode())

        if request.scope["path"] == "/" and right(request.query_params.get("token", "")):
            response = RedirectResponse("./", 303)  # takes the token out of the address bar
            response.set_cookie(cookie, str(self._token), httponly=True, samesite="lax")
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if right(request.cookies.get(cookie, "")) or right(bearer):
            return None
        return _refusal(401, "The explorer needs its token. Open the link that ends in /?token=...")


def _refusal(status: int, text: str) -> Response:
    return JSONResponse({"error": text}, status)
