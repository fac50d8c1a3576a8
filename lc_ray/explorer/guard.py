"""What a request must meet before the explorer looks at it."""

import ipaddress
import secrets
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 2**16
LONGEST_QUERY = 2**13
_HEADERS = {
    "content-security-policy": "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def is_address(host: str) -> bool:
    """Tell whether a host is given as an IP address, and not as a name."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def is_loopback(host: str) -> bool:
    """Tell whether only this machine can reach a host."""
    return host == "localhost" or (is_address(host) and ipaddress.ip_address(host).is_loopback)


class Guard:
    """A web application that lets only acceptable requests through to another.

    The Host check stops a site that points its own name at this machine. The Origin check stops a site that sends
    requests here from the reader's browser.
    """

    def __init__(self, app: ASGIApp, names: Iterable[str], token: str | None) -> None:
        self._app = app
        self._names = {name.lower() for name in names}
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = [(name.encode(), value.encode()) for name, value in _HEADERS.items()]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        responder = self._intercept(Request(scope)) or self._app
        await responder(scope, receive, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """Return the reply to a request that must not reach the explorer, or None to let it through."""
        headers = request.headers
        host = headers.get("host", "").lower()
        if len(request.scope["query_string"]) > LONGEST_QUERY:
            return _refusal(414, "The address is too long.")
        if not self._knows(host):
            return _refusal(403, "The explorer doesn't answer to this host name. Start it with --allow-host NAME.")
        if _is_from_another_site(request, host):
            return _refusal(403, "The explorer takes no requests from other sites.")
        reply = self._check_token(request) if self._token else None
        if reply:
            return reply
        # With a stated length, the server itself reads no more than that.
        if "transfer-encoding" in headers:
            return _refusal(413, "A request must state its length.")
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            return _refusal(
                413, f"That is far too long: the explorer takes no more than {LARGEST_BODY:,} bytes at once."
            )
        if request.method == "POST" and not headers.get("content-type", "").startswith("application/json"):
            return _refusal(415, "Send JSON.")
        return None

    def _knows(self, host: str) -> bool:
        """Tell whether a Host header names this server. With a token, any IP address does."""
        if "@" in host:
            return False
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return is_loopback(name) or name in self._names or (bool(self._token) and is_address(name))

    def _check_token(self, request: Request) -> Response | None:
        """Return None if a cookie or header has the token. A link with it gets a cookie, and others a refusal."""
        port = request.scope["server"][1]
        cookie = f"lc-ray-{port}"

        def is_token(given: str) -> bool:
            return secrets.compare_digest(given.encode(), str(self._token).encode())

        if request.scope["path"] == "/" and is_token(request.query_params.get("token", "")):
            response = RedirectResponse("./", 303)  # takes the token out of the address bar
            response.set_cookie(cookie, str(self._token), httponly=True, samesite="lax")
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if is_token(request.cookies.get(cookie, "")) or is_token(bearer):
            return None
        return _refusal(401, "The explorer needs its token. Open the link that ends in /?token=...")


def _is_from_another_site(request: Request, host: str) -> bool:
    """Tell whether another site made the browser send this. Following a link to the page itself is allowed."""
    foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    origin = request.headers.get("origin", f"http://{host}").lower()
    return (foreign and request.scope["path"] != "/") or origin not in (f"http://{host}", f"https://{host}")


def _refusal(status: int, text: str) -> Response:
    return JSONResponse({"error": text}, status)
