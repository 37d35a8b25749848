import csv
import html
import json
import math
import random
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from qa_jax import Collection, Passage, Reader, write_report
from qa_jax.cli import main
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.errors import UserError
from qa_jax.inference.answers import Answer
from qa_jax.inference.evaluation import Evaluation
from qa_jax.report.analysis import Outcome, breakdowns, outcomes_of
from qa_jax.report.charts import line_chart
from qa_jax.report.page import Training, write_page
from qa_jax.storage.record import RunRecord
from qa_jax.storage.run import Run
from tests.inference.test_reader import FACTS, OTHERS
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
    ) == (3, 0, 4, 3)
    links = [to for _, attributes in tags for key, to in attributes if key in ("src", "href")]
    assert {link[0] for link in links} == {"#"}
    (records,) = (json.loads(text) for text in texts if text.startswith('{"passages"'))
    assert [error["id"] for error in records["errors"]] == ["mislabelled", MARKUP]


def case(id_, question, context, gold, best, no_answer=0.1):
    golds = (Gold(gold, context.find(gold)),) if gold else ()
    start = context.index(best)
    answer = Answer(best, start, start + len(best), 0.5, no_answer)
    return Example(id_, question, context, golds), answer


def open_report(page, folder, cases, threshold=0.5, **extras):
    evaluation = Evaluation(*zip(*cases, strict=True))
    extras |= {
        "scores": evaluation.scores(threshold),
        "outcomes": outcomes_of(evaluation, threshold),
    }
    write_page(folder / "report.html", title="t", evaluation=evaluation, **extras)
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
    for values in ("rhine,,who,,,", ",,who,,,", ",,,,,"):
        page.go_back()
        assert state()[0] == values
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


def listed(page):
    return re.findall(r"Id: (\S+)", page.inner_text("#list"))


def place_of(threshold):
    """On an axis of log-odds, from a million to one against to a million to one on."""
    odds = min(max(threshold, 1e-12) / max(1 - threshold, 1e-12), 1e6)
    return max(0, 0.5 + math.log(odds, 1e12))


@pytest.mark.browser
def test_the_counts_follow_the_threshold(page, tmp_path):
    choose = random.Random(1).choice
    rows = [
        (choose(["", "ab", "ab cd"]), choose(["ab", "ef", ""]), choose([0, 1e-7, 0.25, 0.7, 1]))
        for _ in range(200)
    ]
    cases = [case(str(at), "Who?", "ab cd ef", *row) for at, row in enumerate(rows)]
    open_report(page, tmp_path, cases, threshold=0.24999)

    def check(threshold):
        given = [(gold, best if doubt <= threshold else "") for gold, best, doubt in rows]
        right, partly, silent = (given.count(p) for p in [("ab", "ab"), ("ab cd", "ab"), ("", "")])
        abstained = sum(not text for _, text in given)
        expected = [right, 200 - right - abstained, partly, abstained, silent]
        assert list(map(int, page.locator("[data-count]").all_inner_texts())) == expected
        assert page.inner_text("[data-share=right]") == f"{right / 2:.1f}%"
        f1 = (right + silent + partly * 2 / 3) / 2
        assert float(page.inner_text("[data-f1]")) == pytest.approx(f1, abs=0.051)
        assert float(page.inner_text("#threshold code").split()[1]) == threshold
        for chart in page.locator("#threshold svg").all():
            ticks = chart.locator("text[y='207']").all()
            left, right = (float(tick.get_attribute("x")) for tick in (ticks[0], ticks[-1]))
            at = float(chart.locator(".marker").get_attribute("x1"))
            assert (at - left) / (right - left) == pytest.approx(place_of(threshold), abs=1e-4)

    check(0.24999)  # Shown as 0.25, it would answer more.
    for log_odds, threshold in {-6: 0, -3: 0.001, 0: 0.5, 2: 0.9901, 6: 1}.items():
        page.get_by_role("slider").fill(str(log_odds))
        check(threshold)
    for threshold in (0.25, 0.699, 0.7, 1e-7):
        page.get_by_role("spinbutton").fill(str(threshold))
        check(threshold)
    for refused in ("", "2", "-1"):
        page.get_by_role("spinbutton").fill(refused)
        check(1e-7)
    page.get_by_role("button", name="Reset").click()
    check(0.24999)


@pytest.mark.browser
def test_the_threshold_charts_step_at_each_questions_own_probability(page, tmp_path):
    cases = [case("a", "Who?", "Ada", "Ada", "Ada", 0.2), case("b", "Who?", "Ada", "", "Ada", 0.9)]
    open_report(page, tmp_path, cases)
    chart = page.get_by_role("img", name="F1 at each threshold")
    points = chart.locator("path").evaluate("""path => {
        const box = path.getBBox(), length = path.getTotalLength();
        return Array.from({length: 500}, (_, at) => path.getPointAtLength(length * at / 499))
            .map(({x, y}) => [(x - box.x) / box.width, 100 - 50 * (y - box.y) / box.height]);
    }""")
    rise, fall = place_of(0.2), place_of(0.9)
    for at, f1 in points:
        if min(abs(at - rise), abs(at - fall)) > 0.001:
            assert f1 == pytest.approx(100 if rise < at < fall else 50, abs=0.01)


def test_a_long_line_keeps_its_peak():
    points = [(step, 9.0 if step == 5003 else 1.0) for step in range(20_000)]
    chart = line_chart("step", "loss", {"loss": points}, 0)
    heights = {label: y for y, label in chart.y_ticks}
    assert f"V{(heights['8'] + heights['10']) / 2}" in chart.paths["loss"]


@pytest.mark.browser
def test_the_search_matches_whole_words_and_an_id_only_when_asked(page, tmp_path):
    texts = {
        "art": "A party began in 1931.",
        "7": "Modern art's price is 5,950.",
        "17": "The art modern people like, at 5 or 7.",
        "cafe": "A cafe\u0301 in 北京市 and 서울은.",
    }
    cases = [case(id_, "What?", f"{text} x", "", "x") for id_, text in texts.items()]
    open_report(page, tmp_path, cases)
    for search, expected in {
        "art": ["7", "17"],
        "7": ["17"],
        "5": ["17"],
        "950": [],
        "193": [],
        "cafe": [],
        "café": ["cafe"],
        "北京 서울": ["cafe"],
        "part*": ["art"],
        "modern art": ["7", "17"],
        '"modern art"': ["7"],
        "art\u2019s": ["7"],
        "id:7": ["7"],
        '* "': list(texts),
    }.items():
        page.get_by_label("Search").fill(search)
        assert listed(page) == expected, search


@pytest.mark.browser
def test_back_returns_to_the_same_place_in_the_list(page, tmp_path):
    open_report(page, tmp_path, random_cases())
    page.get_by_role("button", name="Show more").click()
    page.get_by_role("button", name="Show the whole passage").first.click()
    card = page.locator(".error").nth(70)
    card.scroll_into_view_if_needed()
    place = listed(page), page.locator(".whole").count(), card.bounding_box()["y"]

    def check():
        page.go_back()
        page.wait_for_function(
            "y => Math.abs(list.children[70]?.getBoundingClientRect().y - y) < 2", arg=place[2]
        )
        assert (listed(page), page.locator(".whole").count()) == place[:2]

    page.goto("about:blank")
    check()
    page.get_by_label("Kind of error").select_option("abstained")
    check()
    page.get_by_label("Search").focus()
    place = *place[:2], card.bounding_box()["y"]
    page.keyboard.type("rhine")
    check()


@pytest.mark.browser
def test_the_filters_work_in_a_notebooks_frame(page, tmp_path):
    open_report(page, tmp_path, cases := list(random_cases()))
    source = html.escape((tmp_path / "report.html").read_text("utf-8"))
    (tmp_path / "notebook.html").write_text(f'<iframe srcdoc="{source}"></iframe>', "utf-8")
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="why").click()
    frame.get_by_label("Search").fill("rhine")
    errors = [example for example, answer in cases if is_error(example, answer)]
    wanted = sum(e.question == "Why so?" and "Rhine" in e.context for e in errors)
    assert frame.locator("#count").inner_text() == f"{wanted} of {len(errors)} errors"


@pytest.mark.browser
def test_every_gold_answer_is_marked(page, tmp_path):
    text = f"Ada Byron wrote it. {'Some filler. ' * 80}Ada was Lady Lovelace."
    golds = Gold("Ada Byron", 0), Gold("Lady Lovelace"), Gold("Ada", text.rindex("Ada"))
    example = Example("a", "Who?", text, (Gold("absent"), *golds))
    open_report(page, tmp_path, [(example, Answer("wrote", 10, 15, 0.5, 0.1))])
    marked = page.locator(".passage .gold").all_inner_texts()
    assert marked == ["Ada Byron", "Ada", "Lady Lovelace"]


@pytest.mark.browser
def test_the_training_charts_say_what_they_show(page, tmp_path):
    log = [{"step": 1, "loss": 7.0}, {"step": 2, "loss": float("nan")}, {"step": 4, "loss": 3.0}]
    log += [{"step": 3, "f1": 60.0}, {"step": 4, "f1": 55.0}]
    open_report(page, tmp_path, random_cases(), training=Training(log, 3, "dev.json"))
    loss, dev = page.locator("#training .chart").all()
    assert re.match(r"Loss on the training questions\n.*Lower is better", loss.inner_text(), re.S)
    assert re.match(r"F1 on the run's dev set, dev.json\n.*Higher is", dev.inner_text(), re.S)
    assert "Dashed: step 3, which this report scores" in dev.inner_text()
    assert dev.locator("text").all_text_contents()[-7:] == [*"01234", "training step", "F1"]
    best = dev.locator("circle").first.get_attribute("cx")
    assert dev.locator(".marker").get_attribute("x1") == best


BORN = "When was Dorfiju born?"
DECOY = Passage(f"{OTHERS}Kamora was born in 1931.", file="decoy.txt")
TRUE = Passage(FACTS, file="true.txt")


def blame(reader, folder, gold, found, elsewhere=(), **columns):
    """The search finds `elsewhere` only when it is given the answer."""
    collection = Collection(reader, lambda query, _: found if query == BORN else elsewhere)
    write_report(collection, folder, [{"question": BORN, "answer": gold, **columns}])
    (row,) = csv.DictReader((folder / "answers.csv").read_text("utf-8-sig").splitlines())
    return row["At fault"]


@pytest.mark.parametrize(
    ("gold", "found", "elsewhere", "expected"),
    [
        ("1931", [TRUE], [], ""),
        ("1931", [OTHERS], [TRUE], "search"),
        ("1931", [], [TRUE], "search"),
        ("1931", [DECOY], [TRUE], "search"),  # Its words, but not the answer.
        ("judge", [TRUE], [], "reader"),
        ("judge", [TRUE], [f"{OTHERS}Tihoel works as a judge."], "reader"),
        ("born in 1931", [TRUE], [FACTS[30:]], "reader"),
        ("nineteen thirty-one", [TRUE], [TRUE], "label or document"),
        ("", [TRUE], [], "reader"),
    ],
)
def test_an_error_is_traced_to_its_cause(demo_run, tmp_path, gold, found, elsewhere, expected):
    assert blame(Reader.load(demo_run), tmp_path, gold, found, elsewhere) == expected


@pytest.mark.parametrize(("is_read", "expected"), [(True, "reader"), (False, "search")])
def test_a_questions_own_context_says_which_passage_is_meant(demo_run, tmp_path, is_read, expected):
    meant = f"{OTHERS}The twins, says the register, date from 1931 or so."
    found, elsewhere = ([meant], [TRUE]) if is_read else ([DECOY], [meant])
    reader = Reader.load(demo_run)
    assert blame(reader, tmp_path, "1931", found, elsewhere, context=meant) == expected


@pytest.mark.parametrize("gold", ["the judge", "1,931"])
def test_the_search_is_not_blamed_for_what_scoring_ignores(demo_run, tmp_path, gold):
    assert blame(Reader.load(demo_run), tmp_path, gold, [TRUE]) in ("reader", "")


def test_a_passage_that_was_found_but_never_read_is_the_searchs_error(demo_run, tmp_path):
    reader = Reader.load(demo_run)
    # Of two passages that the reader is sure of, it stops at the less convincing one.
    years = {year: FACTS.replace("1931", year) for year in ("1931", "1944")}
    doubts = {year: reader.answer(BORN, text).no_answer_probability for year, text in years.items()}
    surer, other = sorted(doubts, key=doubts.get)
    assert doubts[surer] < doubts[other] <= 0.01
    assert blame(reader, tmp_path, surer, [years[other], OTHERS, OTHERS, years[surer]]) == "search"
    assert "ranked it too low to be read" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.browser
def test_a_collections_report_shows_the_passage_that_was_needed(page, demo_run, tmp_path):
    blame(Reader.load(demo_run), tmp_path, "1931", [DECOY], [TRUE])
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".causes b").all_inner_texts() == ["1", "0", "0"]
    page.get_by_role("link", name="The reader's").click()
    assert page.inner_text("#count") == "0 of 1 errors"
    page.get_by_role("link", name="The search's").click()
    assert "Gold: 1931 (in true.txt)" in page.inner_text("#list")
    labels = page.locator(".source").all_inner_texts()
    assert labels == ["[decoy.txt]", "[Not found by the search: true.txt]"]
    before = page.locator(".passage .gold").evaluate("mark => mark.previousSibling.textContent")
    assert before.strip() == FACTS[: FACTS.index(" 1931")]


def test_a_report_never_overwrites_its_questions(demo_run, tmp_path):
    text = f"question,context,answer\n{BORN},Dorfiju was born in 1931.,1931\n"
    (data := tmp_path / "answers.csv").write_text(text)
    with pytest.raises(UserError, match="would overwrite"):
        write_report(Reader.load(demo_run), tmp_path, data)
    assert data.read_text() == text


def reseeded(run, folder, seed, **changes):
    record = RunRecord.load(shutil.copytree(run, folder) / "run.json")
    settings = record.settings | {"train.seed": seed}
    replace(record, settings=settings, **changes).save(folder / "run.json")
    return folder


def test_compare_averages_only_finished_runs(demo_run, cli, tmp_path):
    finished, begun = (reseeded(demo_run, tmp_path / str(seed), seed) for seed in (1, 2))
    shutil.rmtree(begun / "checkpoints")
    mean = cli("compare", demo_run, finished, begun).out.splitlines()[-1]
    assert mean.split("|")[1].strip() == f"Mean of {demo_run}, {finished}"


def test_compare_tells_apart_dev_sets_of_one_name(demo_run, cli, tmp_path):
    name, _ = Run(demo_run).record().sets[0]
    other = reseeded(demo_run, tmp_path / "other", 1, sets=[[name, "edited since"]])
    _, _, first, second = cli("compare", demo_run, other).out.splitlines()
    assert f"{name} (version 1)" in first
    assert f"{name} (version 2)" in second
