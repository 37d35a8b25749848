"""Answering from a folder, and scoring that."""

import csv
import dataclasses
import json
import re

import openpyxl
import pyarrow.parquet
import pytest

from qa_jax import Collection, Passage, Reader, extract, write_report
from tests.documents.samples import write, write_pdf
from tests.inference.test_reader import FACTS, OTHERS

ESCAPED = FACTS.replace("1931", "19=\n31")
QUESTIONS = (
    "question,answer\nWhen was Dorfiju born?,1931\nWhen was Selbanu born?,1960\nWhom?,nurse\n"
)


@pytest.fixture
def folder(tmp_path):
    folder = write(
        tmp_path / "docs", {"others.txt": OTHERS, "broken.docx": b"PK\x03\x04 and no more"}
    )
    write_pdf(folder / "facts.pdf", [["A cover"], re.findall(r".*?\.", FACTS)])
    write_pdf(folder / "scan.pdf", [[]])
    return folder


def test_ask_names_the_file_and_page_and_what_it_skipped(demo_run, folder, cli):
    ask = ["ask", "--checkpoint", demo_run, "-q", "When was Dorfiju born?"]
    finished = cli(*ask, folder)
    assert re.match(
        r"1931  \(score .*facts.pdf, page 2\)\n    Dorfiju was born in \[1931\]\.\n", finished.out
    )
    skipped = finished.err.splitlines()
    assert len(skipped) == 2
    assert "broken.docx cannot be read" in skipped[0]
    assert "scan.pdf has no text; if it is a scan" in skipped[1]
    assert cli("index", folder, "--out", folder.parent / "index").code == 0
    answer = cli(*ask, "--json", folder.parent / "index").json()
    assert (answer["file"], answer["page"]) == (str(folder / "facts.pdf"), 2)
    assert answer["passage"][answer["start"] : answer["end"]] == "1931"


def test_a_search_function_of_ones_own(demo_run):
    def search(question, k):
        return [OTHERS, Passage(FACTS, "facts", 7), "Dorfiju was born in 1999."]

    collection = Collection(Reader.load(demo_run), search, passages=2)
    answer = collection.answer("When was Dorfiju born?")
    assert (answer.text, answer.passage, answer.source) == ("1931", FACTS, "facts, page 7")
    assert collection.top_answers("When was Dorfiju born?", 2)[0] == answer
    assert collection.answer("Where does Dorfiju live?").text == ""
    assert [passage.file for passage in collection.search("Who?", files="fact*")] == ["facts"]


def test_all_answers_are_those_of_every_passage_or_none(demo_run):
    reader, texts = Reader.load(demo_run), [FACTS, OTHERS, FACTS.replace("1931", "1944"), FACTS]
    collection = Collection(reader, lambda *_: texts)
    for question, years in [
        ("When was Dorfiju born?", ["1931", "1944"]),
        ("Where does Dorfiju live?", []),
    ]:
        for answers in (collection.all_answers(question), reader.all_answers(question, texts)):
            assert sorted(answer.text for answer in answers) == years


def test_reading_stops_at_the_first_passage_that_the_reader_is_sure_of(demo_run):
    reader, texts = Reader.load(demo_run), [OTHERS, OTHERS, OTHERS, FACTS, OTHERS]
    collection = Collection(reader, lambda *_: texts)
    questions = ["When was Dorfiju born?", "When was Selbanu born?", "Where does Dorfiju live?"]
    sure = [[reader.answer(q, t).no_answer_probability <= 0.01 for t in texts] for q in questions]
    expected = [max(3, row.index(True) + 1) if any(row) else len(texts) for row in sure]
    assert expected == [4, 3, 5]
    assert [answer.passages_read for answer in collection.answer_many(questions)] == expected
    assert collection.answer(questions[0], threshold=0).passages_read == 5
    assert collection.top_answers(questions[0], 1)[0].passages_read == 5


def test_the_reader_sees_a_heading_but_never_answers_from_it(demo_run):
    passage = Passage("Selbanu was born in 1960.", heading="Dorfiju was born in 1931.")
    collection = Collection(Reader.load(demo_run), lambda *_: [passage])
    answers = collection.top_answers("When was Dorfiju born?", 5)
    assert answers
    for answer in answers:
        assert answer.text == passage.text[answer.start : answer.end] != "1931"
        assert (answer.sentence, answer.sentence_start) == (passage.text, 0)
    whole = collection.reader.top_answers("When was Dorfiju born?", passage.context, 5)
    same = next(one for one in whole if one.text == answers[0].text)
    assert whole[0].text == "1931"
    assert answers[0].score > same.score


def test_many_questions_get_the_answers_that_each_gets_alone(demo_run, folder):
    collection = Collection(Reader.load(demo_run), folder)
    questions = ["When was Dorfiju born?", "Zebras?", "When was Selbanu born?"]
    answers = collection.answer_many(iter(questions))
    assert [answer.text for answer in answers] == ["1931", "", "1960"]
    assert [a.score for a in answers] == pytest.approx(
        [collection.answer(q).score for q in questions], abs=1e-4
    )
    assert (answers[1].score, answers[1].passages_read) == (0, 0)
    assert collection.answer_many(questions, files="*.txt")[0].text == ""
    with pytest.raises(TypeError):
        collection.answer_many("Who?")


def test_ask_can_be_limited_to_some_files(demo_run, folder, cli):
    write(folder, {"copy.txt": FACTS.replace("1931", "1944")})
    ask = ["ask", "--checkpoint", demo_run, "-q", "When was Dorfiju born?", folder, "--files"]
    assert [cli(*ask, files).out[:4] for files in ("*.pdf", "copy.*")] == ["1931", "1944"]
    assert "error: no document matches" in cli(*ask, "*.md").err


def test_eval_tells_a_failed_search_from_a_failed_reading(demo_run, folder, cli, tmp_path):
    write(tmp_path, {"questions.csv": f"{QUESTIONS}When was Dorfiju born?,Kamora\n"})
    command = ["eval", "--checkpoint", demo_run, "--data", tmp_path / "questions.csv"]
    scores = cli(*command, "--documents", folder, "--out", tmp_path / "out").json()
    assert [scores[key] for key in ("search_recall", "f1", "f1_when_found")] == pytest.approx(
        [75, 50, 200 / 3]
    )
    assert '"context" is missing (only distill and eval' in cli(*command).refusal()

    rows = list(csv.DictReader((tmp_path / "out/answers.csv").read_text("utf-8-sig").splitlines()))
    assert [row["Found by the search"] for row in rows] == ["1", "1", "0", "1"]
    assert rows[0]["Source"].endswith("facts.pdf, page 2")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    records = json.loads(re.search(r'id="records">(.*?)</script>', page)[1])
    missed, misread = records["errors"]
    assert [e["groups"]["fault"] for e in (missed, misread)] == [
        "missed by the search",
        "wrong span",
    ]
    shown = records["passages"][misread["passage"]]
    spans = [misread["bestSpan"], *misread["goldSpans"]]
    assert [shown[slice(*span)] for span in spans] == ["1931", "Kamora"]
    assert misread["sources"] == [str(folder / "facts.pdf"), f"{folder / 'facts.pdf'}, page 2"]
    collection = Collection(Reader.load(demo_run), folder)
    assert write_report(collection, tmp_path / "again", tmp_path / "questions.csv") == scores


def test_a_report_marks_a_gold_answer_only_where_the_search_found_it(demo_run, tmp_path):
    found = [Passage(FACTS, file="nurse-porter.txt"), Passage("Ask the porter.", file="b.txt")]
    rows = [{"question": "Who?", "answer": answer} for answer in ("porter", "nurse-porter", "193")]
    write_report(Collection(Reader.load(demo_run), lambda *_: found), tmp_path, rows)
    page = (tmp_path / "report.html").read_text("utf-8")
    records = json.loads(re.search(r'id="records">(.*?)</script>', page)[1])
    misread, *missed = records["errors"]
    assert records["passages"][0][misread["goldSpans"][0][0] :] == "porter."
    assert misread["sources"][0] == "b.txt"
    assert [error["goldSpans"] for error in missed] == [[], []]


def test_ask_says_when_the_search_found_nothing(demo_run, folder, cli):
    command = ["ask", "--checkpoint", demo_run, "--top=2", folder, "-q"]
    assert "found no passage" in cli(*command, "Zebras?").err
    assert "found no passage" not in cli(*command, "When was Dorfiju born?").err


def test_an_answer_has_its_sentence_and_shows_users_text_as_text(demo_run):
    text = FACTS.replace("in 1931.", "in 1931 <img>.")
    answer = Reader.load(demo_run).answer_from("When was Dorfiju born?", {"<b>": text}, threshold=1)
    assert answer.sentence == "Dorfiju was born in 1931 <img>."
    assert json.loads(json.dumps(answer.to_dict()))["sentence"] == answer.sentence
    shown = answer._repr_html_()
    assert "born in <mark>1931</mark> &lt;img&gt;." in shown
    assert "&lt;b&gt;" in shown


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", f"<!-- Dorfiju was born in 1944. -->\n\n{FACTS.replace('1931', '**1931**')}"),
        ("a.MARKDOWN", f"---\nnote: Dorfiju was born in 1944.\n---\n{FACTS}"),
        ("a.html", f"<p hidden>Dorfiju was born in 1944.</p>{FACTS}"),
        ("a.csv", "Name,Born,Home\nDorfiju,1931,Elbaton\n"),
        ("a.eml", f"X-Note: 1944\nContent-Transfer-Encoding: quoted-printable\n\n{ESCAPED}"),
    ],
    ids=["comment", "front matter", "hidden", "table", "mail"],
)
def test_a_file_named_alone_is_read_as_in_its_folder(name, content, demo_run, cli, tmp_path):
    ask = ["ask", "--checkpoint", demo_run, "-q", "When was Dorfiju born?", "--top=1", "--json"]
    alone = cli(*ask, write(tmp_path, {name: content}) / name).json()
    assert alone == cli(*ask, tmp_path).json()
    assert "1931" in alone["passage"]
    assert "1944" not in alone["passage"]
    assert "standard input cannot" in cli(*ask, tmp_path / name, "-").refusal()


def test_an_answer_has_its_own_sections_heading(demo_run, tmp_path):
    write(tmp_path, {"town.md": f"# People\n## Others\n{OTHERS}\n## Elders\n{FACTS}"})
    answer = Collection(Reader.load(demo_run), tmp_path).answer(
        "When was Dorfiju born?", threshold=1
    )
    assert OTHERS.strip() in answer.passage
    assert (answer.text, answer.heading) == ("1931", "town > People > Elders")


def test_a_row_is_quoted_as_it_stands(demo_run, cli, tmp_path):
    docs = write(tmp_path / "docs", {"a.csv": "Name,Born in,Wed in\nDorfiju,1931,1931\n"})
    question, reader = "When was Dorfiju born?", Reader.load(demo_run)
    out = cli("ask", "--checkpoint", demo_run, "--threshold=1", "-q", question, docs).out
    assert out.endswith("\n    Name: Dorfiju | Born in: [1931] | Wed in: 1931\n")
    (row,) = extract(reader, docs, {"born": question}, threshold=1).rows
    assert row["born_sentence"] == "Name: Dorfiju | Born in: 1931 | Wed in: 1931"
    answer = Collection(reader, docs).answer(question, threshold=1)
    assert "Born in: <mark>1931</mark> | Wed" in answer._repr_html_()
    start = answer.passage.rindex("1931")
    second = dataclasses.replace(answer, start=start, end=start + 4)
    assert "1931 | Wed in: <mark>1931</mark>" in second._repr_html_()


@pytest.fixture
def twins(tmp_path):
    """Two files that answer one question differently, and a question about each."""
    texts = {"a.txt": FACTS, "old/b.txt": FACTS.replace("1931", "1944"), "scan.pdf": "%PDF"}
    rows = [("a.txt", "1931"), ("old/B.txt", "1944"), ("a.txt", "1944"), ("scan.pdf", "1931")]
    asked = [{"file": f, "question": "When was Dorfiju born?", "answer": a} for f, a in rows]
    other = {"file": None, "question": "Where does Kamora live?", "answer": "Port Elbaton"}
    return write(tmp_path / "docs", texts), [*asked, other]


@pytest.mark.parametrize("form", ["rows", "csv", "xlsx", "parquet", "jsonl", "squad"])
def test_a_question_that_names_its_file_is_answered_from_that_file(form, twins, demo_run, tmp_path):
    (docs, rows), data = twins, tmp_path / f"questions.{form}"
    cells = [[], ["File", "Question", "Answer"], [], *(list(row.values()) for row in rows)]
    if form == "csv":
        with data.open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows(cells)
    elif form == "xlsx":
        workbook = openpyxl.Workbook()
        for row in cells:
            workbook.active.append(row)
        workbook.save(data)
    elif form == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), data)
    elif form == "jsonl":
        data.write_text("\n".join(map(json.dumps, rows)))
    elif form == "squad":
        articles = [{"file": row.pop("file"), "paragraphs": [{"qas": [row]}]} for row in rows]
        data.write_text(json.dumps({"data": articles}))
    scores = Collection(Reader.load(demo_run), docs).evaluate(rows if form == "rows" else data)
    assert [scores[key] for key in ("search_recall", "f1", "f1_when_found")] == [60, 60, 100]


def test_a_questions_file_must_be_one_of_the_documents(twins, demo_run, cli, tmp_path):
    write(twins[0], {"b.txt": FACTS})
    command = ["eval", "--checkpoint", demo_run, "--documents", twins[0], "--data"]
    for file, count in (("c.txt", "none"), ("b.txt", "several")):
        write(tmp_path, {"q.csv": f"question,answer,file\nWho?,Ada,a.txt\nWho?,Ada,{file}"})
        assert f"q.csv, row 3: '{file}' is {count} of" in cli(*command, tmp_path / "q.csv").err


def test_eval_does_not_search_its_own_labels_or_reports(demo_run, cli, tmp_path):
    write(tmp_path, {"a.txt": FACTS, "q.csv": "question,answer\nWhen was Dorfiju born?,1944"})
    command = ["eval", "--checkpoint", demo_run, "--documents", tmp_path, "--data"]
    for _ in range(2):
        scores = cli(*command, tmp_path / "q.csv", "--out", tmp_path / "results").json()
        assert scores["search_recall"] == 0
