"""Clients that stall or leave, against uvicorn on loopback with a stand-in app."""

import asyncio
import contextlib
import queue
import socket
import threading

import pytest
from starlette.requests import Request
from starlette.responses import Response

from qa_jax.server.guards import Limits, WhileConnected
from qa_jax.server.listening import make_server

LIMITS = Limits(None, [], 1000, 1, most_seconds=0.5)
HEAD = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n\r\n"


@contextlib.contextmanager
def running(app):
    """On leaving, it must shut down as it does for SIGTERM."""
    server = make_server(app, LIMITS)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        port = listener.getsockname()[1]
        thread.start()
        try:
            yield port, f"127.0.0.1:{port}"
        finally:
            server.should_exit = True
            thread.join(30)
    assert not thread.is_alive()


@pytest.fixture
def client():
    """It stays connected while the server shuts down."""
    events = queue.SimpleQueue()

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        events.put(body := await Request(scope, receive).body())
        try:
            await asyncio.sleep({b"slow": 3 * LIMITS.most_seconds, b"ever": 60}.get(body, 0))
        except asyncio.CancelledError:
            events.put("cancelled")
            raise
        await Response(bytes(2**25) if body == b"huge" else body)(scope, receive, send)

    with socket.socket() as ours, running(WhileConnected(app, LIMITS.most_seconds)) as (port, _):
        ours.settimeout(30)
        ours.connect(("127.0.0.1", port))
        yield ours, events


def all_of(connection):
    with connection.makefile("rb") as replies:
        return replies.read()


def test_a_stall_in_the_body_gets_408(client):
    client[0].sendall(HEAD + b"ha")
    assert all_of(client[0]).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("sent", [b"", HEAD[:30]])
def test_a_stall_in_the_headers_is_dropped(client, sent):
    client[0].sendall(sent)
    assert all_of(client[0]) == b""


def test_a_client_that_never_takes_its_reply_does_not_hold_up_shutting_down(client):
    client[0].sendall(HEAD + b"huge")
    assert client[0].recv(12) == b"HTTP/1.1 200"


def test_the_servers_own_time_does_not_count(client):
    client[0].sendall(HEAD + b"slow")
    assert all_of(client[0]).endswith(b"\r\n\r\nslow")


def test_work_is_cancelled_when_its_client_leaves(client):
    connection, events = client
    connection.sendall(HEAD + b"ever")
    assert events.get(timeout=30) == b"ever"
    connection.close()
    assert events.get(timeout=30) == "cancelled"
