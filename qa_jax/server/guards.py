"""The checks that a request must pass before any work is done for it."""

import asyncio
import contextlib
import hmac
import ipaddress
import json
import socket
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PUBLIC = ("/", "/health", "/openapi.json")  # Reading these reveals no document.


class Limits(NamedTuple):
    api_key: str | None
    host_names: Sequence[str]
    most_bytes: int
    most_waiting: int
    most_seconds: float  # For a client to send a request, or to take a reply.
    has_links: bool = True  # Whether clients may open the indexed files.


def as_json(content: Any, status: int = 200, **headers: str) -> Response:
    """Reply with JSON in ASCII, since a client's text may hold a lone surrogate."""
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(json.dumps(content), status, named, "application/json")


def refusal(status: int, message: str, **headers: str) -> Response:
    """Reply with {"error": "one line"}, which is also what Hugging Face's client looks for."""
    return as_json({"error": message}, status, **headers)


class Guard:
    """Middleware that checks the host, the API key and the body's size, from the headers alone."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        own = ["localhost", socket.gethostname(), *limits.host_names]
        self._names = {name.lower() for name in own}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(scope) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, limits = Headers(scope=scope), self._limits
        if not self._is_ours(headers.get("host", "")):
            return refusal(421, "unknown Host header; start the server with --allow-host NAME")
        is_reading = scope["method"] in ("GET", "HEAD")
        if is_reading and scope["path"] in _PUBLIC:
            return None
        if limits.api_key and not _bears(headers.get("authorization", ""), limits.api_key):
            return refusal(401, "send the API key as a bearer token", WWW_Authenticate="Bearer")
        if is_reading:
            return None
        if "transfer-encoding" in headers:  # Or the size could be known only by reading it all.
            return refusal(411, "send a Content-Length")
        if int(headers.get("content-length", 0)) > limits.most_bytes:
            return refusal(413, f"the request is over the limit of {limits.most_bytes:,} bytes")
        # Another site's page can make a browser send a form here, but not JSON.
        if not headers.get("content-type", "").lower().startswith("application/json"):
            return refusal(415, "send JSON, with Content-Type: application/json")
        return None

    def _is_ours(self, host: str) -> bool:
        """Accept our names and any address. Another name may be a site that points itself at us."""
        with contextlib.suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ipaddress.ip_address(name) is not None
        return False


def _bears(header: str, key: str) -> bool:
    """Check a header for the key, which curl and our page send in UTF-8, and Python in Latin-1."""
    with contextlib.suppress(UnicodeDecodeError):
        header = header.encode("latin-1").decode()
    given, wanted = (
        unicodedata.normalize("NFC", text).encode(errors="surrogateescape")
        for text in (header, f"Bearer {key}")
    )
    return hmac.compare_digest(given, wanted)


class WhileConnected:
    """Middleware that limits a body's time to arrive, and cancels the work if its client leaves."""

    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app, self._seconds = app, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        try:
            body = await asyncio.wait_for(Request(scope, receive).body(), self._seconds)
        except ClientDisconnect:
            return None
        except TimeoutError:
            problem = f"the request took over {self._seconds:g} s to arrive"
            return await refusal(408, problem, Connection="close")(scope, receive, send)

        messages = asyncio.Queue[Message]()
        messages.put_nowait({"type": "http.request", "body": body})
        work = asyncio.ensure_future(self._app(scope, messages.get, send))
        leaving = asyncio.ensure_future(receive())  # Only a disconnection can follow the body.
        try:
            await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            leaving.cancel()
        return work.result() if work.done() else None
