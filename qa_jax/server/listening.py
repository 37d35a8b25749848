"""The socket, and the server's life on it."""

import asyncio
import functools
import ipaddress
import logging
import signal
import socket
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from qa_jax.errors import UserError, first_line
from qa_jax.server.guards import Limits

log = logging.getLogger(__name__)


def bind(host: str, port: int, limits: Limits) -> socket.socket:
    """Bind the socket. That comes before the reader loads, so a port in use is refused at once."""
    try:
        if not 0 <= port < 2**16:
            raise OSError("a port is from 0 to 65535")
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not ipaddress.ip_address(address[0]).is_loopback and not limits.api_key:
            raise UserError(f"others could reach {host}, so give --api-key or set QA_JAX_API_KEY")
        return socket.create_server(address, family=family)
    except OSError as error:
        raise UserError(f"cannot listen on {host}, port {port} ({first_line(error)})") from error


def make_server(app: FastAPI, limits: Limits) -> uvicorn.Server:
    http: Any = functools.partial(ImpatientProtocol, seconds=limits.most_seconds)
    # Its own logging configuration would close every handler that the process has.
    logs: Any = {"log_config": None, "log_level": "warning"}
    return uvicorn.Server(uvicorn.Config(app, http=http, ws="none", proxy_headers=False, **logs))


def serve_until_stopped(app: FastAPI, listener: socket.socket, limits: Limits) -> None:
    """Serve until SIGTERM or Ctrl-C, and then wait for the requests in flight."""
    host, port, *_ = listener.getsockname()
    server = make_server(app, limits)
    # uvicorn takes this over while it runs, and raises the signal again once it has finished.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    server.run([listener])


class ImpatientProtocol(H11Protocol):
    """An HTTP protocol that drops a client who stalls in its headers, or in taking a reply."""

    def __init__(self, *, seconds: float, **options: Any) -> None:
        super().__init__(**options)
        self._seconds = seconds

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch(None, self.loop.time())

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _watch(self, request: object, since: float) -> None:
        is_our_turn = self.cycle and not (self.cycle.response_complete or self.flow.write_paused)
        if is_our_turn or self.cycle is not request:
            since = self.loop.time()
        self._timer = self.loop.call_later(self._seconds / 10, self._watch, self.cycle, since)
        if self.loop.time() - since > self._seconds:
            self.transport.abort()
