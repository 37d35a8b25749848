"""Clients that stall, and clients that have gone."""

import asyncio
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from qa_jax.server.guards import refusal


class WhileConnected:
    """Gives the body so many seconds to arrive, and cancels the work if its client then leaves."""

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


class ImpatientProtocol(H11Protocol):
    """Drops a client that stalls where no app can see it: in its headers, or in taking a reply."""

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
