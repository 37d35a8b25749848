import json
import random
import re
from html.parser import HTMLParser

import pytest

from qa_jax.cli import main
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.inference.answers import Answer
from qa_jax.inference.evaluation import Evaluation
from qa_jax.report.analysis import Outcome, breakdowns, outcomes_of
from qa_jax.report.page import write_page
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


def test_groups():
    example = Example(
        "a", "In which year, and who?", "x " * 200 + "one two three", (Gold("one two", 400),)
    )
    partial = Outcome(example, Answer("two three", 404, 413, 1, 0), True, 0, 0.5)
    silent = Outcome(Example("b", "Name it.", "x"), Answer("x", 0, 1, 0, 1), False, 1, 1)
    assert [breakdown.groups for breakdown in breakdowns([partial, silent])] == [
        [("which", 1, 0, 50, 1), ("other", 1, 100, 100, 0)],
        [("no answer", 1, 100, 100, 0), ("2", 1, 0, 50, 1)],
        [("under 100", 1, 100, 100, 0), ("200 to 399", 1, 0, 50, 1)],
        [("answerable, answered", 1, 0, 50, 1), ("unanswerable, abstained", 1, 100, 100, 0)],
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
    ) == (2, 0, 3, 3)
    links = [to for _, attributes in tags for key, to in attributes if key in ("src", "href")]
    assert {link[0] for link in links} == {"#"}
    (records,) = (json.loads(text) for text in texts if text.startswith('{"passages"'))
    assert [error["id"] for error in records["errors"]] == ["mislabelled", MARKUP]


def case(id_, question, context, gold, best, no_answer=0.1):
    golds = (Gold(gold, context.find(gold)),) if gold else ()
    start = context.index(best)
    answer = Answer(best, start, start + len(best), 0.5, no_answer)
    return Example(id_, question, context, golds), answer


def open_report(page, folder, cases):
    evaluation = Evaluation(*zip(*cases, strict=True))
    results = {"scores": evaluation.scores(0.5), "outcomes": outcomes_of(evaluation, 0.5)}
    write_page(folder / "report.html", title="t", evaluation=evaluation, **results)
    page.goto((folder / "report.html").as_uri())


def random_cases():
    """Every word is distinct, so an answer is right only if it is the gold one."""
    choose = random.Random(0).choice
    for number in range(150):
        words = [f"w{at}w" for at in range(choose([20, 120, 450]))]
        gold = choose(["", *(" ".join(words[:length]) for length in (1, 2, 7))])
        context = " ".join([*words, choose(["Rhine", "Danube"])])
        question = choose(["Who is it?", "Why so?", "Name it."])
        best = choose([gold or "w1w", "w0w", "w15w"])
        yield case(f"q{number}", question, context, gold, best, choose([0.1, 0.1, 0.9]))


def is_error(example, answer):
    return example.gold_text != (answer.text if answer.no_answer_probability < 0.5 else "")


@pytest.mark.browser
def test_each_row_lists_as_many_errors_as_it_says(page, tmp_path):
    open_report(page, tmp_path, cases := list(random_cases()))
    errors = [example for example, answer in cases if is_error(example, answer)]
    page.get_by_label("Search").fill("danube")  # A row replaces this.
    for table in page.locator(".breakdown tbody").all():
        counts = []
        for row in table.get_by_role("row").all():
            counts.append(int(row.get_by_role("cell").last.inner_text()))
            row.get_by_role("cell").last.click()
            assert page.inner_text("#count") == f"{counts[-1]} of {len(errors)} errors"
            assert page.locator(".error").count() == min(counts[-1], 50)
        assert sum(counts) == len(errors)

    page.get_by_role("link", name="why").press("Enter")
    assert 0 < page.locator("#count").bounding_box()["y"] < page.viewport_size["height"]
    page.get_by_label("Search").fill("RHINE")  # Most are far from any answer.
    wanted = [e.id for e in errors if e.question == "Why so?" and "Rhine" in e.context]
    assert re.findall(r"Id: (\w+)", page.inner_text("#list")) == wanted
    assert page.locator(".passage .match").all_inner_texts() == ["Rhine"] * len(wanted)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.mark.browser
def test_the_controls_and_the_list_agree_after_back_and_reload(page, tmp_path):
    def state():
        values = page.evaluate("Array.from(filters.elements, control => control.value).join()")
        return values, page.inner_text("#count"), page.inner_text("#list")

    open_report(page, tmp_path, random_cases())
    page.get_by_role("button", name="Show more").click()
    assert page.locator(".error").count() > 50
    everything = state()
    page.get_by_role("link", name="who").click()
    page.get_by_label("Search").fill("rhine")
    page.get_by_label("Kind of error").select_option("abstained")
    assert (narrowed := state()) != everything
    page.goto("about:blank")
    page.go_back()
    assert state() == narrowed
    page.reload()
    assert state() == narrowed
    page.go_back()
    assert state() == everything
    page.go_forward()
    page.get_by_role("link", name="Show all").click()
    assert state()[:2] == everything[:2]


@pytest.mark.browser
def test_a_passage_is_marked_cut_between_words_and_opens_in_full(page, tmp_path):
    filler = " ".join(f"🙂word{number}" for number in range(90))
    long = f"{filler} one two three {filler}\nC++ Zu\u0308rich {MARKUP}"
    cases = [
        case("partly", "What?", long, "one two", "two three"),
        case("silent", "Who?", long, "one", "three", no_answer=0.9),
        case("unspaced", "谁?", "图书馆" * 200 + "北京" + "图书馆" * 200, "absent", "北京"),
    ]
    open_report(page, tmp_path, cases)
    partly, silent, unspaced = page.locator(".error").all()
    assert partly.locator(".gold").all_inner_texts() == ["one ", "two"]
    assert partly.locator(".predicted").all_inner_texts() == ["two", " three"]
    assert silent.locator(".withheld").all_inner_texts() == ["three"]
    assert not silent.locator(".predicted").count()
    first, *words, last = partly.locator(".passage").inner_text().split()
    assert first == last == "…"
    assert set(words) < set(long.split())
    assert len(unspaced.locator(".passage").inner_text()) < 400
    assert "absent (not in the passage)" in unspaced.inner_text()

    partly.get_by_role("button", name="Show the whole passage").click()
    assert partly.locator(".passage").inner_text() == long
    page.get_by_label("Search").fill("c++ zürich <img")
    assert page.inner_text("#count") == "2 of 3 errors"
    assert MARKUP in partly.inner_text()
    page.get_by_label("Search").fill("probability")  # The page's own words are not searched.
    assert page.inner_text("#count") == "0 of 3 errors"


@pytest.mark.browser
def test_each_score_says_which_questions_it_covers(page, tmp_path):
    cases = [case("a", "Who?", "Ada", "Ada", "Ada", 0.9), case("b", "Who?", "Ada", "", "Ada")]
    open_report(page, tmp_path, cases)
    everything, answerable = page.locator(".scopes section").all_inner_texts()
    assert re.match(r"On all 2 questions\s+0.0\s+F1\n", everything)
    assert re.match(r"On the 1 answerable.*100.0\s+Answerable F1, never abs", answerable, re.S)
    assert all(page.locator(".figure small").all_inner_texts())
