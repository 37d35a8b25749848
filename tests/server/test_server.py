"""The real command, on loopback."""

import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qa_jax import Reader, UserError
from qa_jax.data.text import tokenizer
from qa_jax.server import batching
from tests.inference.test_reader import FACTS, OTHERS
from tests.samples import finish, passages, start

KEY = {"Authorization": "Bearer secret"}
WHEN = {"question": "When was Dorfiju born?"}
MARKUP = "🙂 <img src=x onerror=alert(1)>"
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


@contextlib.contextmanager
def serving(*arguments, **options):
    process = start("serve", "--port=0", "--api-key=secret", *arguments, **options)
    try:
        lines = []
        while not (found := re.search(r"Serving on http://(\S+)", "".join(lines))):
            lines.append(process.stdout.readline())
            assert lines[-1], "".join(lines)
        yield process, found[1]
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def address(demo_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "<b>facts.txt").write_text(f"{FACTS} {MARKUP}", "utf-8")
    (folder / "others.txt").write_text(OTHERS)
    with serving("--checkpoint", demo_run, "--max-kilobytes=5", folder) as (_, address):
        yield address


def post(address, body, path="/answer", headers=KEY, method="POST"):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=120)) as connection:
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def test_answers_from_the_documents_and_from_a_context(address):
    assert post(address, None, "/health", {}, "GET") == (200, {"status": "ok", "documents": True})
    (found,) = post(address, WHEN)[1]["answers"]
    assert (found["text"], found["sentence"]) == ("1931", "Dorfiju was born in 1931.")
    assert found["file"].endswith("facts.txt")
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
        (WHEN, {"Authorization": "Bearer secret2"}, 401, "API key"),
        (WHEN, KEY | {"Host": "elsewhere.example"}, 421, "--allow-host"),
        (WHEN, KEY | {"Content-Type": "text/plain"}, 415, "JSON"),
        (None, KEY | {"Content-Length": "5001"}, 413, "5,000 bytes"),
        (None, KEY | {"Transfer-Encoding": "chunked"}, 411, "Content-Length"),
        ("{", KEY, 422, "JSON"),
        ({"question": " "}, KEY, 422, "question: it is blank"),
        (WHEN | {"top_k": 0}, KEY, 422, "top_k"),
        (WHEN | {"contxt": "x"}, KEY, 422, "contxt"),
    ],
)
def test_a_bad_request_gets_one_line(address, body, headers, status, message):
    found, reply = post(address, body, headers=headers)
    assert found == status
    assert message in reply["error"]


def test_hugging_faces_client(address, monkeypatch):
    from huggingface_hub import InferenceClient, constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)  # It would refuse even loopback.
    client = InferenceClient(f"http://{address}", token="secret")
    found = client.question_answering(WHEN["question"], FACTS)
    assert (found.answer, FACTS[found.start : found.end]) == ("1931", "1931")
    assert len(client.question_answering(WHEN["question"], FACTS, top_k=2, doc_stride=9)) == 2


def test_sixteen_clients_get_the_serial_answers(address, demo_run):
    rows = [{"question": e.question, "context": e.context} for e in passages()[:64]]
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda row: post(address, row)[1]["answers"], rows))
    expected = [answer.text for answer in Reader.load(demo_run).answer_many(rows)]
    assert [answers[0]["text"] if answers else "" for answers in replies] == expected


def test_waiting_requests_are_read_together_and_a_bad_one_fails_alone(monkeypatch):
    calls, began, release = [], threading.Event(), threading.Event()

    def read(_, pairs):
        calls.append(texts := [text for _, text in pairs])
        began.set()
        release.wait()
        if "bad" in texts:
            raise UserError("bad")
        return texts

    monkeypatch.setattr(batching, "candidates", read)
    batcher = batching.Batcher(None)
    batcher.submit("?", ["first"])
    began.wait()
    results = [batcher.submit("?", texts) for texts in (["a", "b"], ["bad"], ["c"])]
    release.set()
    assert (results[0].result(), results[2].result()) == (["a", "b"], ["c"])
    assert isinstance(results[1].exception(), UserError)
    assert calls[1] == ["a", "b", "bad", "c"]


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


@pytest.mark.browser
def test_the_page_by_keyboard_on_a_phone(address):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, problems, fetched = browser.new_page(viewport={"width": 360, "height": 700}), [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(f"http://{address}")
        status = page.get_by_role("status")
        expect(page.get_by_label("Question")).to_be_focused()
        page.keyboard.type(f"{WHEN['question']}\n")
        expect(status).to_have_text("This server needs an API key.")
        page.keyboard.type("secret\n")
        first = page.get_by_role("listitem").first
        expect(first.locator("mark")).to_have_text("1931")
        expect(first).to_contain_text("<b>facts.txt")
        expect(first).to_contain_text(MARKUP)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.get_by_text("Ask about a text of your own").press("Enter")
        page.get_by_label("Text", exact=True).fill(f"🙂🙂. {OTHERS}")
        page.get_by_label("Question").press("Enter")
        expect(status).to_have_text("No answer found.")
        page.get_by_label("Question").fill("When was Selbanu born?")
        page.keyboard.press("Enter")
        expect(first.locator("blockquote")).to_have_text(f"🙂🙂. {OTHERS}")

        held = []
        page.route("**/answer", lambda route: held.append(route))
        with page.expect_request("**/answer"):
            page.keyboard.press("Enter")
        expect(status).to_have_text("Reading…")
        held[0].abort()
        expect(status).to_have_text("The server did not answer. Try again.")
    assert not problems
    assert all(url.startswith((f"http://{address}", "data:")) for url in fetched)
