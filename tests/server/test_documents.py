"""The route that opens a document, on loopback, with an index that changes only when told to."""

import contextlib
import http.client
import json
import os
import tarfile
import types
from pathlib import Path
from urllib.parse import quote

import pytest

from qa_jax import Collection
from qa_jax.documents.index import Index
from qa_jax.server import app
from tests.documents.samples import write, write_pdf
from tests.server.conftest import API_KEY
from tests.server.test_clients import LIMITS, running
from tests.server.test_server import KEY, post

ODD = 'zoë #1 "50%?" [a].txt'


@pytest.fixture
def docs(tmp_path):
    texts = {ODD: "A ferry.", "page.html": "<p>Hello<script>alert(1)</script>", "scan.pdf": "%PDF"}
    others = {".env": "secret", "photo.png": "secret", "../outside.txt": "secret"}
    folder = write(tmp_path / "docs", texts | others | {"in/a.md": "Boats " * 100_000})
    write_pdf(folder / "tides.pdf", [["Tides"]])
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    Index(tmp_path / "index").update([folder])
    return folder


@pytest.fixture
def serve(docs, monkeypatch):
    monkeypatch.setattr(app, "compile_programs", lambda reader: None)
    reader = types.SimpleNamespace(threshold=0.5)
    with contextlib.ExitStack() as stack:

        def serve(documents=docs.parent / "index", **limits):
            limits = LIMITS._replace(api_key=API_KEY, **limits)
            made = app.make_app(reader, Collection(reader, documents), limits, None)
            return stack.enter_context(running(made))[1]

        yield serve


def get(address, path, headers=KEY, method="GET"):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def refusal(address, label):
    status, _, body = get(address, f"/documents/{quote(label)}")
    return status, json.loads(body)["error"]


def test_a_file_comes_whole_and_in_a_form_that_cannot_run(serve, docs):
    address = serve()
    for name, kind, use in (
        (ODD, "text/plain", "inline"),
        ("in/a.md", "text/plain", "inline"),
        ("tides.pdf", "application/pdf", "inline"),
        ("page.html", "application/octet-stream", "attachment"),
    ):
        status, headers, body = get(address, f"/documents/docs/{quote(name)}")
        assert (status, body) == (200, (docs / name).read_bytes())
        assert (headers.get_content_type(), headers.get_content_disposition()) == (kind, use)
        assert headers.get_filename() == Path(name).name
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert headers["Content-Security-Policy"].startswith("sandbox;") == (name != "tides.pdf")


def test_it_is_behind_the_key_and_the_check_of_the_host(serve):
    address, path = serve(), "/documents/docs/tides.pdf"
    for headers, status in (
        ({}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        (KEY | {"Host": "elsewhere.example"}, 421),
    ):
        assert {get(address, path, headers, method)[0] for method in ("GET", "HEAD")} == {status}
    assert get(address, "/documents/docs/absent.pdf", {})[0] == 401
    assert get(serve(has_links=False), path)[0] == 403


def test_only_files_in_the_index_are_given(serve, docs):
    address, inside = serve(), [".env", "photo.png", "link.txt", "../outside.txt", "in", "*.pdf"]
    for label in ("", "tides.pdf", str(docs / "tides.pdf"), *(f"docs/{name}" for name in inside)):
        assert refusal(address, label) == (404, f"{label} is not among the documents")


@pytest.mark.parametrize("change", ["edited", "a link", "a pipe", "deleted"])
def test_what_has_taken_an_indexed_files_place_is_not_given(change, serve, docs):
    (path := docs / "tides.pdf").unlink()
    if change == "edited":
        path.write_text("secret")
    elif change == "a link":
        path.symlink_to(docs.parent / "outside.txt")
    elif change == "a pipe":
        os.mkfifo(path)
    gone = (404, "cannot read docs/tides.pdf: No such file or directory")
    changed = (409, "docs/tides.pdf has changed since it was indexed")
    assert refusal(serve(), "docs/tides.pdf") == (gone if change == "deleted" else changed)


def test_a_file_that_was_not_read_is_given_its_reason_without_the_servers_path(serve, docs):
    address = serve(docs)
    status, reply = post(address, {"question": "Zebras?", "files": "scan"})
    assert (status, reply["error"][:29]) == (400, "docs/scan.pdf cannot be read ")
    assert refusal(address, "docs/scan.pdf") == (404, reply["error"])
    (docs / "tides.pdf").unlink()
    unread = post(address, {"question": "Tides?", "return_passages": True})[1]["unread"]
    gone = "cannot read docs/tides.pdf: No such file or directory"
    assert unread == {"count": 2, "reasons": [reply["error"], gone]}


def test_an_earlier_format_gives_no_file_since_it_followed_links(serve, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/9617cf8-index.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    status, reason = refusal(serve(tmp_path / "old/index"), "docs/tides.pdf")
    assert (status, reason) == (409, "docs/tides.pdf cannot be opened until it is indexed again")
