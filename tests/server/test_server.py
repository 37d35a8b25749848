"""The real command, on loopback."""

import contextlib
import http.client
import json
import os
import socket
import sqlite3
import time
import types
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from qa_jax import Collection, Reader
from qa_jax.data.text import tokenizer
from qa_jax.server import app
from tests.inference.test_reader import FACTS
from tests.samples import finish, passages
from tests.server.conftest import API_KEY, serving
from tests.server.test_clients import LIMITS, running

KEY = {"Authorization": f"Bearer {API_KEY}".encode()}
WHEN = {"question": "When was Dorfiju born?"}
# Reading waits until a line comes on a pipe, so that the test decides when requests are in flight.
HELD = """
import sys
from qa_jax.cli import main
from qa_jax.server import batching
read, pipe = batching.candidates, sys.argv.pop()
def held(*arguments):
    print("reading", flush=True)
    open(pipe).read()
    return read(*arguments)
batching.candidates = held
sys.exit(main())
"""


def post(address, body, path="/answer", headers=KEY, method="POST"):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=120)) as connection:
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def test_answers_from_the_documents_and_from_a_context(address, served):
    assert post(address, None, "/health", {}, "GET") == (200, {"status": "ok", "documents": True})
    (found,) = post(address, WHEN)[1]["answers"]
    assert (found["text"], found["sentence"]) == ("1931", "Dorfiju was born in 1931.")
    assert found["file"] == f"{served.name}/<b>facts.txt"
    assert found["link"] == f"documents/{served.name}/%3Cb%3Efacts.txt"
    assert len(post(address, WHEN | {"context": FACTS, "top_k": 3})[1]["answers"]) == 3
    unanswerable = {"question": "Where does Dorfiju live?", "context": FACTS}
    assert (
        post(address, unanswerable) == post(address, {"question": "Zzz?"}) == (200, {"answers": []})
    )
    assert post(address, unanswerable | {"threshold": 1})[1]["answers"]


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        (WHEN, {}, 401, "API key"),
        (WHEN, {"Authorization": f"Bearer {API_KEY}2"}, 401, "API key"),
        (WHEN, KEY | {"Host": "elsewhere.example"}, 421, "--allow-host"),
        (WHEN, KEY | {"Content-Type": "text/plain"}, 415, "JSON"),
        (None, KEY | {"Content-Length": "5001"}, 413, "5,000 bytes"),
        (None, KEY | {"Transfer-Encoding": "chunked"}, 411, "Content-Length"),
        ("{", KEY, 422, "JSON"),
        (b'{"question": "caf\xe9?"}', KEY, 422, "JSON in UTF-8"),
        pytest.param("[" * 4000, KEY, 422, "JSON", id="deep"),
        pytest.param("1" * 4900, KEY, 422, "JSON", id="long number"),
        ('{"question": "a", "threshold": NaN}', KEY, 422, "threshold"),
        (WHEN | {"files": [3]}, KEY, 422, "files"),
        (WHEN | {"files": "*.pdf"}, KEY, 400, "*.pdf"),
        (WHEN | {"files": "*.txt", "context": "x"}, KEY, 400, "send no context"),
        ({"question": " "}, KEY, 422, "question: it is blank"),
        (WHEN | {"top_k": 0}, KEY, 422, "top_k"),
        (WHEN | {"contxt": "x"}, KEY, 422, "contxt"),
    ],
)
def test_a_bad_request_gets_one_line(address, body, headers, status, message):
    found, reply = post(address, body, headers=headers)
    assert found == status
    assert message in reply["error"]


@pytest.mark.parametrize(("form", "encoding"), [("NFC", "latin-1"), ("NFD", "utf-8")])
def test_a_key_is_the_same_key_however_a_client_spells_it(address, form, encoding):
    key = unicodedata.normalize(form, f"Bearer {API_KEY}").encode(encoding)
    assert post(address, WHEN, headers={"Authorization": key})[0] == 200


def test_a_search_of_some_files_and_the_passages_that_it_read(address, served):
    def files_read(**limit):
        asked = {"question": "Who was born?", "return_passages": True} | limit
        return {passage["file"] for passage in post(address, asked)[1]["passages"]}

    assert files_read(files="oth*") == {f"{served.name}/others.txt"}
    both = {f"{served.name}/{path.name}" for path in served.iterdir()}
    assert files_read() == files_read(files=["oth*", "Facts"]) == both


def test_new_edited_and_deleted_files_are_noticed(address, served):
    def wait_for_passages(*texts):
        asked, deadline = {"question": "Zebras?", "return_passages": True}, time.monotonic() + 60
        while tuple(passage["text"] for passage in post(address, asked)[1]["passages"]) != texts:
            assert time.monotonic() < deadline
            time.sleep(0.05)

    for text in ("Zebras graze here.", "Zebras sleep here."):
        (served / "new.txt").write_text(text)
        wait_for_passages(text)
    (served / "new.txt").unlink()
    wait_for_passages()


def test_hugging_faces_client(address, monkeypatch):
    from huggingface_hub import InferenceClient, constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)  # It would refuse even loopback.
    client = InferenceClient(f"http://{address}", headers=KEY)
    found = client.question_answering(WHEN["question"], FACTS)
    assert (found.answer, FACTS[found.start : found.end]) == ("1931", "1931")
    assert len(client.question_answering(WHEN["question"], FACTS, top_k=2, doc_stride=9)) == 2


def test_sixteen_clients_get_the_serial_answers(address, demo_run):
    rows = [{"question": e.question, "context": e.context} for e in passages()[:64]]
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda row: post(address, row)[1]["answers"], rows))
    expected = [answer.text for answer in Reader.load(demo_run).answer_many(rows)]
    assert [answers[0]["text"] if answers else "" for answers in replies] == expected


@pytest.mark.slow
def test_a_full_queue_refuses_at_once_and_sigterm_finishes_what_is_in_flight(demo_run, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    arguments = ["--checkpoint", demo_run, "--max-queue=1", pipe]
    with (
        serving(*arguments, program=("-c", HELD)) as (process, address),
        ThreadPoolExecutor() as pool,
    ):
        assert "no documents" in post(address, WHEN)[1]["error"]
        first = pool.submit(post, address, WHEN | {"context": FACTS})
        assert process.stdout.readline() == "reading\n"
        assert post(address, WHEN | {"context": FACTS})[0] == 503
        process.terminate()
        with contextlib.suppress(OSError):
            while True:  # Until it has stopped listening.
                post(address, None, "/health", {}, "GET")
        pipe.write_text("")
        assert first.result()[1]["answers"][0]["text"] == "1931"
        finish(process)


def test_a_vanished_index_is_the_servers_fault_and_its_path_is_not_told(
    cli, served, tmp_path, monkeypatch
):
    cli("index", served, "--out", index := tmp_path / "index")
    monkeypatch.setattr(app, "compile_programs", lambda reader: None)
    reader = types.SimpleNamespace(threshold=0.5)
    with running(app.make_app(reader, Collection(reader, index), LIMITS, None)) as (_, address):
        moved = index.rename(tmp_path / "moved")
        for status, reply in (post(address, WHEN), post(address, None, "/health", {}, "GET")):
            assert status == 503
            assert "cannot be searched" in reply["error"]
            assert tmp_path.name not in str(reply)
        moved.rename(index)
        assert post(address, None, "/health", {}, "GET")[0] == 200
        with contextlib.closing(sqlite3.connect(next(index.glob("*.sqlite")))) as database:
            database.execute("PRAGMA user_version = 99")
        assert post(address, WHEN) == (503, {"error": reply["error"]})


def test_an_open_address_without_a_key_and_a_port_in_use_are_refused_before_loading(
    cli, monkeypatch
):
    monkeypatch.delenv("QA_JAX_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = ["serve", "--checkpoint=absent", f"--port={taken.getsockname()[1]}"]
        assert "cannot listen" in cli(*command).refusal()
        monkeypatch.setattr(socket, "create_server", None)  # So that a fault here opens no port.
        assert "give --api-key" in cli(*command, "--host=0.0.0.0").refusal()


def test_the_tokenizer_forgets_old_words(monkeypatch):
    monkeypatch.setattr(tokenizer, "_MOST_REMEMBERED_WORDS", 3000)
    for batch in range(9):
        words = [f"w{batch}x{number}" for number in range(500)]
        assert [word for word, _ in tokenizer.tokenize(" ".join(words))] == words
    assert len(tokenizer._spacy_tokenizer().vocab) <= 3500
