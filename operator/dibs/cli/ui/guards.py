"""Which requests the server takes, and what a browser may do with its replies."""

import hashlib
import re
import secrets
from typing import Protocol

from aiohttp import web

from dibs.cli.errors import Failure
from dibs.cli.ui.refusals import Refusal

TOKEN_HEADER = "X-Dibs-Token"
PUBLIC_URL = re.compile(r"(https?)://([-.\w]+(?::\d+)?)((?:/[-.~\w]+)*)/?", re.ASCII | re.IGNORECASE)
DEFAULT_PORTS = {"http": ":80", "https": ":443"}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Site(Protocol):
    """Where the page is served."""

    prefix: str  # of its paths, with no slash at the end

    def origin(self, host: str) -> str:
        """That of the page, if this Host header is one of the site's. Otherwise it raises a Refusal."""

    def check_token(self, token: str) -> None: ...


class Local:
    prefix = ""

    def __init__(self, token: str) -> None:
        self._token = token.encode()
        self._ticket = ticket(token)

    def origin(self, host: str) -> str:
        # Any port will do, as a tunnel may change it. Another name may be a site that resolves to loopback.
        name, _, port = host.partition(":")
        if name not in ("127.0.0.1", "localhost") or (port and not port.isdigit()):
            raise Refusal(403, "this server answers only as 127.0.0.1 or localhost")
        return f"http://{host}"

    def check_token(self, token: str) -> None:
        if not secrets.compare_digest(token.encode(errors="replace"), self._token):
            raise Refusal(401, "the launch token is not valid: open the address that `dibs ui` printed last")

    async def redeem(self, request: web.Request) -> web.Response:
        """Send the browser that dibs has started on to the page, once."""
        if not (
            self._ticket
            and secrets.compare_digest(request.query_string.encode(errors="replace"), self._ticket.encode())
        ):
            raise Refusal(401, "this address works only once: open the one that `dibs ui` printed")
        self._ticket = ""
        return web.Response(status=302, headers={"Location": f"/#token={self._token.decode()}"})


def ticket(token: str) -> str:
    """It stands in for the token on a browser's command line, which other users of the machine can read."""
    return hashlib.sha256(token.encode()).hexdigest()


class Public:
    """Behind a login proxy, which has no launch token to give."""

    def __init__(self, url: str) -> None:
        if not (parts := PUBLIC_URL.fullmatch(url.strip())):
            raise Failure(f'--public-url: expected an address such as https://example.com/dibs, not "{url}"')
        self._scheme, self.prefix = parts[1].lower(), parts[3]
        self._host = parts[2].lower().removesuffix(DEFAULT_PORTS[self._scheme])

    def origin(self, host: str) -> str:
        if host.removesuffix(DEFAULT_PORTS[self._scheme]) != self._host:
            raise Refusal(403, f"this server answers only as {self._host}: the proxy must pass Host on")
        return f"{self._scheme}://{self._host}"

    def check_token(self, token: str) -> None:
        pass


def check_sender(site: Site, request: web.Request) -> None:
    origin = site.origin(request.headers.get("Host", "").lower())
    if request.headers.get("Origin", origin) != origin:
        raise Refusal(403, "requests from other sites are refused")


def check_call(site: Site, request: web.Request) -> None:
    """A browser lets another site send the header or JSON only with CORS, which is never granted."""
    if TOKEN_HEADER not in request.headers:
        raise Refusal(401, f"the header {TOKEN_HEADER} is missing")
    site.check_token(request.headers[TOKEN_HEADER])
    if request.method == "POST" and request.content_type != "application/json":
        raise Refusal(415, "the body must be application/json")


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    response.headers["Server"] = "dibs"
