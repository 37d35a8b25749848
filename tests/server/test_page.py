"""The page in Chromium, at a phone's size, against the real command."""

import re

import pytest

from tests.inference.test_reader import FACTS, OTHERS
from tests.server.conftest import API_KEY, MARKUP

pytestmark = pytest.mark.browser
WHEN = "When was Dorfiju born?"


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def ask(page, address, expect):
    """Signs in by keyboard, and gives a function that asks and returns the page's status."""
    fetched, status = [], page.get_by_role("status")
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(f"http://{address}")
    expect(page.get_by_label("Question")).to_be_focused()
    page.keyboard.type(f"{WHEN}\n")
    expect(status).to_have_text("This server needs an API key.")
    page.keyboard.type("ключ\n")
    expect(status).to_have_text("That API key is wrong.")
    page.keyboard.type(f" {API_KEY} \n")
    expect(page.locator("mark").first).to_have_text("1931")

    def ask(question):
        page.get_by_label("Question").fill(question)
        page.keyboard.press("Enter")
        return expect(status)

    yield ask
    assert all(url.startswith((f"http://{address}", "data:")) for url in fetched)


def test_an_answer_sends_people_to_its_passage_and_the_key_lasts_for_the_tab(page, ask, expect):
    page.reload()
    ask(WHEN).to_contain_text("from the documents. Check the passage")
    first = page.get_by_role("listitem").first
    expect(first).to_contain_text("<b>facts.txt")
    expect(first).to_contain_text(MARKUP)
    assert not re.search("confiden|%", page.inner_text("main"))
    assert page.evaluate("[document.documentElement.scrollWidth, localStorage.length]") == [360, 0]


def test_no_answer_says_where_it_looked(page, ask, expect):
    ask("Zzz?").to_contain_text("no passage in the documents has the question's words")
    page.get_by_label("Only in these files").fill("others*")
    ask(WHEN).to_contain_text("No answer found in the files that match “others*”")
    page.get_by_text("others.txt").click()
    expect(page.get_by_text(OTHERS)).to_be_visible()


def test_a_pasted_text_is_used_just_while_it_is_chosen(page, ask, expect):
    page.get_by_label("In a text of my own").check()
    expect(page.locator("#about")).to_contain_text("the text that you paste")
    page.get_by_label("Text", exact=True).fill(OTHERS)
    ask(WHEN).to_have_text("No answer found in your text.")
    page.get_by_label("In the documents").check()
    expect(page.get_by_label("Text", exact=True)).to_be_hidden()
    expect(page.locator("#about")).to_contain_text("the server's documents")
    ask(WHEN).to_contain_text("from the documents")


def test_a_passage_keeps_its_lines_comes_into_view_and_opens_in_full(page, ask, expect):
    text = "🙂🙂.\n" + "\n".join([OTHERS] * 2 + FACTS.replace(". ", ".|").split("|") + [OTHERS] * 2)
    page.get_by_label("In a text of my own").check()
    page.get_by_label("Text", exact=True).fill(text)
    ask(WHEN).to_contain_text("from your text")
    first = page.get_by_role("listitem").first
    expect(first.locator("mark")).to_be_in_viewport(ratio=1)
    assert "\nDorfiju was born in 1931.\n" in first.locator("blockquote").inner_text()
    first.get_by_role("button", name="Show the whole text").click()
    assert first.locator("blockquote").inner_text() == text


def test_a_long_wait_counts_seconds_and_can_be_stopped_but_not_repeated(page, ask, expect):
    held = []
    page.route("**/answer", lambda route: held.append(route))
    ask(WHEN).to_contain_text("Searching the documents")
    expect(page.get_by_role("button", name="Ask")).to_be_disabled()
    page.keyboard.press("Enter")
    expect(page.locator("#seconds")).to_have_text(re.compile(r"[1-9]\d* s"))
    assert len(held) == 1
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    page.route("**/answer", lambda route: route.abort())
    ask(WHEN).to_have_text("The server did not answer. Try again.")


def test_without_documents_there_is_only_a_text_to_paste(page, address, expect):
    page.route("**/health", lambda route: route.fulfill(json={"status": "ok", "documents": False}))
    page.goto(f"http://{address}")
    expect(page.get_by_label("Text", exact=True)).to_be_visible()
    assert "document" not in page.inner_text("main")
