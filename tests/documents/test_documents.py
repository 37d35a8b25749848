"""Folders of documents: reading them, the index, and answering from it."""

import contextlib
import html
import json
import random
import re
import sqlite3
import sys

import docx
import pytest
from reportlab.pdfgen.canvas import Canvas

from qa_jax import Collection, Passage, Reader, UserError
from qa_jax.documents import updating
from qa_jax.documents.formats import Page, read_document, read_pages
from qa_jax.documents.index import Index
from qa_jax.documents.passages import PASSAGE_WORDS, passage_spans
from tests.inference.test_reader import FACTS, OTHERS
from tests.samples import finish, start

KILLED_AT_THE_THIRD_FILE = """
import os, sys
from qa_jax.cli import main
from qa_jax.documents import passages
spans = passages.passage_spans
passages.passage_spans = lambda text: os.kill(os.getpid(), 9) if "third" in text else spans(text)
main()
"""


def write_pdf(path, pages):
    canvas = Canvas(str(path))
    for lines in pages:
        canvas.rect(10, 10, 50, 50)
        for number, line in enumerate(lines):
            canvas.drawString(50, 700 - 14 * number, line)
        canvas.showPage()
    canvas.save()
    return path


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "others.txt").write_text(OTHERS)
    write_pdf(folder / "facts.pdf", [["A cover"], re.findall(r".*?\.", FACTS)])
    write_pdf(folder / "scan.pdf", [[]])
    (folder / "broken.docx").write_bytes(b"PK\x03\x04 and no more")
    (folder / "photo.png").write_bytes(b"\x89PNG")
    return folder


def test_each_format_gives_its_visible_text(tmp_path):
    document = docx.Document()
    document.add_heading("Fees")
    document.add_paragraph("Ask the ").add_run("Malmö office.").bold = True
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Tea", "3"), strict=True):
        cell.text = text
    document.save(tmp_path / "a.docx")
    (tmp_path / "a.md").write_text(
        "# Fees\nAsk the **Malmö** [office](x).\n\n|Tea|3|\n|-|-|", "utf-8"
    )
    body = "<h1>Fees</h1><p>Ask the <b>Malm&ouml;</b>\n office.<table><tr><td>Tea<td>3</table>"
    (tmp_path / "a.html").write_text(f"<style>p {{}}</style><script>x()</script><!-- no -->{body}")
    declared = f'<meta charset="windows-1252">{html.unescape(body)}'
    (tmp_path / "b.htm").write_bytes(declared.encode("cp1252"))
    for path in tmp_path.iterdir():
        (page,) = read_pages(path)
        assert page.text.startswith("Fees\n\nAsk the Malmö office.\n\nTea"), path
        assert page.text.split()[-2:] == ["Tea", "3"]


def test_text_in_another_encoding_needs_its_name(tmp_path):
    (tmp_path / "a.txt").write_bytes("Malmö".encode("cp1252"))
    with pytest.raises(UserError, match="give its --encoding"):
        read_pages(tmp_path / "a.txt")
    assert read_pages(tmp_path / "a.txt", "cp1252") == [Page("Malmö")]


@pytest.mark.parametrize("seed", range(10))
def test_passages_are_short_and_hold_every_sentence_whole(seed):
    rng = random.Random(seed)
    sentences = [
        f"S{n} " + "word " * rng.choice([3, 20, 60, 400 * (seed % 2)]) + "end." for n in range(40)
    ]
    text = " ".join(sentences)
    passages = [text[start:end] for start, end in passage_spans(text)]
    assert max(len(passage.split()) for passage in passages) <= PASSAGE_WORDS
    assert all(any(f"S{n} " in passage for passage in passages) for n in range(40))
    if not seed % 2:
        assert all(any(sentence in passage for passage in passages) for sentence in sentences)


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


def test_indexing_again_reads_only_what_changed(folder, tmp_path, monkeypatch):
    stored, read = Index(tmp_path / "index"), []
    assert stored.update([folder]) == (2, 0, 2, 0, 2)
    monkeypatch.setattr(
        updating, "read_document", lambda path, _: read.append(path.name) or read_document(path)
    )
    (folder / "others.txt").write_text("The ferries are running.")
    (folder / "facts.pdf").unlink()
    assert stored.update([folder]) == (1, 0, 2, 1, 1)
    assert stored.update([folder]) == (0, 1, 2, 0, 1)
    assert read == ["others.txt"]
    assert [p.text for p in stored.search('Who "runs" a ferry* OR (', 5)] == [
        "The ferries are running."
    ]
    assert stored.search("Selbanu Dorfiju", 5) == stored.search("?", 5) == []


def test_a_killed_indexer_keeps_the_files_that_it_finished(tmp_path, cli):
    for number, word in enumerate(["first", "second", "third"]):
        (tmp_path / f"{number}.txt").write_text(word)
    command = ["index", tmp_path, "--out", tmp_path / "index"]
    finish(start(*command, program=("-c", KILLED_AT_THE_THIRD_FILE)), -9)
    assert "1 read, 2 unchanged" in cli(*command).out


def test_a_newer_a_damaged_and_a_foreign_index_are_refused(folder, tmp_path, cli):
    Index(tmp_path / "index").update([folder])
    (path,) = (tmp_path / "index").glob("*.sqlite")
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(UserError, match="upgrade qa_jax"):
        Index.of([path.parent])
    path.write_bytes(b"damaged" * 100)
    with pytest.raises(UserError, match="is damaged"):
        Index.of([path.parent])
    assert "choose a new folder" in cli("index", folder, "--out", folder).refusal()


def test_a_missing_extra_gets_its_install_command(folder, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    assert (
        'pip install ".[documents]"' in cli("index", folder, "--out", tmp_path / "index").refusal()
    )


def test_a_search_function_of_ones_own(demo_run):
    def search(question, k):
        return [OTHERS, Passage(FACTS, "facts", 7), "Dorfiju was born in 1999."]

    collection = Collection(Reader.load(demo_run), search, passages=2)
    answer = collection.answer("When was Dorfiju born?")
    assert (answer.text, answer.passage, answer.source) == ("1931", FACTS, "facts, page 7")
    assert collection.top_answers("When was Dorfiju born?", 2)[0] == answer
    assert collection.answer("Where does Dorfiju live?").text == ""


def test_eval_tells_a_failed_search_from_a_failed_reading(demo_run, folder, cli, tmp_path):
    rows = (
        "question,answer\nWhen was Dorfiju born?,1931\nWhen was Selbanu born?,1960\nWhom?,nurse\n"
    )
    (tmp_path / "questions.csv").write_text(rows)
    command = ["eval", "--checkpoint", demo_run, "--data", tmp_path / "questions.csv"]
    scores = cli(*command, "--documents", folder).json()
    assert [scores[key] for key in ("search_recall", "f1", "f1_when_found")] == pytest.approx(
        [200 / 3, 200 / 3, 100]
    )
    assert '"context" is missing (only eval --documents' in cli(*command).refusal()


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
    ("name", "content", "expected"),
    [
        ("a.txt", "Zoë said ”so”".encode(), "Zoë said ”so”"),
        ("a.md", b"Use <script> tags.\n\nAda does.", "Use <script> tags.\n\nAda does."),
        ("a.html", b"<details><summary>Who</summary>Ada</details>", "Who\n\nAda"),
        ("a.html", b"<meta charset=iso-8859-1>It\x92s", "It’s"),
    ],
)
def test_no_text_is_lost_or_garbled(name, content, expected, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert read_pages(tmp_path / name, "cp1252") == [Page(expected)]
