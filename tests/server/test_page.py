"""The page in Chromium, at a phone's size, against the real command."""

import re

import pytest

from tests.documents.samples import write, write_pdf
from tests.inference.test_reader import FACTS, OTHERS
from tests.server.conftest import API_KEY, MARKUP

pytestmark = pytest.mark.browser
WHEN = "When was Dorfiju born?"
SCRIPT = "<script>opener.document.title = document.title = 'ran'; alert(1)</script>"


@pytest.fixture(scope="module")
def served(served):
    write_pdf(served / "Harbour Tides.pdf", [["A cover."], ["The tides turn at six."]])
    texts = {
        "rooms.csv": "Room,Floor,Seats,Opened in\nHeron,<i>third</i>,30,1987\n",
        "gulls.html": f"<p>Gulls nest here.</p>{SCRIPT}",
        "terns.txt": f"<html>{SCRIPT} Terns nest here.",
        "scan.pdf": "%PDF",
    }
    return write(served, texts)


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
    assert all(
        url.startswith((f"http://{address}", f"blob:http://{address}", "data:")) for url in fetched
    )


def test_an_answer_sends_people_to_its_passage_and_the_key_lasts_for_the_tab(
    page, ask, expect, served
):
    page.reload()
    ask(WHEN).to_contain_text("from the documents. Check the passage")
    first = page.get_by_role("listitem").first
    expect(first).to_contain_text("<b>facts.txt")
    expect(first).to_contain_text(MARKUP)
    assert str(served.parent) not in page.content()
    assert not re.search("confiden|%", page.inner_text("main"))
    assert page.evaluate("[document.documentElement.scrollWidth, localStorage.length]") == [360, 0]


def test_no_answer_says_where_it_looked(page, ask, expect, served):
    ask("Zzz?").to_contain_text("The question's words are in none that could be read")
    page.get_by_text("1 file could not be read").click()
    expect(page.get_by_text(f"{served.name}/scan.pdf cannot be read")).to_be_visible()
    page.get_by_label("Only in these files").fill("Scan")
    ask(WHEN).to_contain_text(f"Could not answer: {served.name}/scan.pdf cannot be read")
    page.get_by_label("Only in these files").fill("harbour tide")
    ask("Zzz?").to_contain_text("no passage in the files that match “harbour tide” has")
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


def test_a_long_wait_counts_seconds_and_can_be_stopped(page, ask, expect):
    held = []
    page.route("**/answer", lambda route: held.append(route))
    ask(WHEN).to_contain_text("Searching the documents")
    expect(page.locator("#seconds")).to_have_text(re.compile(r"[1-9]\d* s"))
    assert len(held) == 1
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    page.route("**/answer", lambda route: route.abort())
    ask(WHEN).to_have_text("The server did not answer. Try again.")


def test_enter_replaces_a_question_that_is_pending(page, ask, expect):
    page.route("**/answer", lambda route: None, times=1)
    ask("Zzz?").to_contain_text("Searching the documents")
    with page.expect_event("requestfailed") as dropped:
        ask(WHEN).to_contain_text("from the documents. Check the passage")
    assert dropped.value.post_data_json["question"] == "Zzz?"
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()


@pytest.fixture
def card(page, ask):
    """Gives a function that forces an answer from one file, and returns its card."""

    def forced(route):
        route.continue_(post_data=route.request.post_data_json | {"threshold": 1})

    def card(question, file):
        page.get_by_label("Only in these files").fill(file)
        ask(question).to_contain_text(f"from the files that match “{file}”")
        return page.get_by_role("listitem").first

    page.route("**/answer", forced)
    return card


def test_a_row_is_shown_as_its_cells(page, card, expect):
    shown = card("When was Heron opened?", "rooms")
    expect(shown.locator("th")).to_have_text(["Room", "Floor", "Seats", "Opened in"])
    expect(shown.locator("td")).to_have_text(["Heron", "<i>third</i>", "30", "1987"])
    expect(shown.locator("table mark")).to_have_text(shown.locator("h2").inner_text())
    assert " for Heron" not in shown.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_link_opens_a_pdf_at_its_page_and_only_with_the_key(page, card, address, expect):
    page.add_init_script("window.open = () => (window.tab = {})")  # Not every Chromium shows PDFs.
    page.reload()
    link = card("When do the tides turn?", "tides").get_by_role("link")
    number = re.fullmatch(r"Open the file at page (\d)", link.inner_text())[1]
    assert page.request.get(link.evaluate("link => link.href")).status == 401
    with page.expect_response("**/documents/**") as response:
        link.click()
    assert (response.value.status, response.value.headers["content-type"]) == (
        200,
        "application/pdf",
    )
    page.wait_for_function("() => window.tab?.location")
    assert re.fullmatch(rf"blob:http://{address}/.*#page={number}", page.evaluate("tab.location"))


def test_a_document_never_runs_as_a_page_of_ours(page, card, served, address, expect):
    with page.expect_download() as download:
        card("Where do gulls nest?", "gulls").get_by_role("link").click()
    assert download.value.suggested_filename == "gulls.html"
    assert download.value.path().read_bytes() == (served / "gulls.html").read_bytes()
    with page.expect_popup() as popup:
        card("Where do terns nest?", "terns").get_by_role("link").click()
    expect(popup.value.locator("body")).to_have_text((served / "terns.txt").read_text())
    assert popup.value.evaluate("[opener, document.contentType]") == [None, "text/plain"]
    assert page.title() == "Ask a question"


def test_a_link_that_no_longer_opens_says_why(page, card, served, expect):
    shown = card("Where do terns nest?", "terns")
    (served / "terns.txt").rename(served / ".terns")
    try:
        shown.get_by_role("link").click()
        reason = re.compile("Could not open it: .*terns.txt(: No such file| is not among)")
        expect(shown.get_by_role("alert")).to_have_text(reason)
    finally:
        (served / ".terns").rename(served / "terns.txt")


def test_without_documents_there_is_only_a_text_to_paste(page, address, expect):
    page.route("**/health", lambda route: route.fulfill(json={"status": "ok", "documents": False}))
    page.goto(f"http://{address}")
    expect(page.get_by_label("Text", exact=True)).to_be_visible()
    assert "document" not in page.inner_text("main")
