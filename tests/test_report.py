import shutil
from html.parser import HTMLParser

import pytest

from qa_jax.cli import main
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.inference.answers import Answer
from qa_jax.report.analysis import Outcome, breakdowns, confusion, excerpt
from tests.inference.test_reader import FACTS
from tests.samples import write_squad

MARKUP = "</script><img src=x onerror=alert(1)>"
# The reader answers all three rightly, so the two with false labels are its errors.
EXAMPLES = [
    Example("right", "Where does Kamora live?", FACTS, (Gold("Port Elbaton", 16),)),
    Example("mislabelled", "When was Dorfiju born?", FACTS, (Gold("judge", 74),)),
    Example(MARKUP, "What does Kamora work as?", f"{FACTS} {MARKUP}"),
]


@pytest.fixture(scope="module")
def report(demo_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    data = write_squad(folder / "data.json", EXAMPLES)
    assert (
        main(
            [
                "eval",
                f"--checkpoint={demo_run}",
                f"--data={data}",
                f"--out={folder}",
                "--no-abstain",
            ]
        )
        == 0
    )
    return folder / "report.html"


def test_groups_confusion_and_overlapping_highlights():
    example = Example(
        "a", "In which year, and who?", "x " * 200 + "one two three", (Gold("one two", 400),)
    )
    partial = Outcome(example, Answer("two three", 404, 413, 1, 0), True, 0, 0.5)
    silent = Outcome(Example("b", "Name it.", "x"), Answer("x", 0, 1, 0, 1), False, 1, 1)
    assert [
        [tuple(group) for group in groups] for groups in breakdowns([partial, silent]).values()
    ] == [
        [("which", 1, 0, 50), ("other", 1, 100, 100)],
        [("no answer", 1, 100, 100), ("2", 1, 0, 50)],
        [("under 100", 1, 100, 100), ("200 to 399", 1, 0, 50)],
    ]
    assert confusion([partial, silent]) == {"Answerable": [1, 0], "Unanswerable": [0, 1]}
    assert excerpt(partial)[0].text == " … "
    assert excerpt(partial)[-3:] == [
        ("one ", True, False),
        ("two", True, True),
        (" three", False, True),
    ]


def test_the_page_is_self_contained_and_users_text_stays_text(report):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(report.read_text())
    names = [name for name, _ in tags]
    assert (
        names.count("script"),
        names.count("img"),
        names.count("svg"),
        names.count("details"),
    ) == (1, 0, 3, 3)
    assert not [key for _, attributes in tags for key, _ in attributes if key in ("src", "href")]
    assert MARKUP in texts


@pytest.mark.browser
def test_search_in_a_browser(report):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.goto(report.as_uri())
        shown = page.locator(".error:visible")
        assert shown.count() == 2
        page.fill("#search", "WHEN dorfiju")
        assert (shown.locator(".gold").inner_text(), shown.locator(".predicted").inner_text()) == (
            "judge",
            "1931",
        )
        assert page.inner_text("#count") == "1 of 2 errors"
        page.fill("#search", "<img")
        assert shown.count() == 1
        assert MARKUP in shown.inner_text()
        page.select_option("#fault", "wrong span")
        assert shown.count() == 0
        assert not problems
