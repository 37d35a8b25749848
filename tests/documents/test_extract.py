"""Fields to a table. A stand-in reads the passages, except in the command's own test."""

import csv
import datetime
import json
import math
import os
import random
import re
from types import SimpleNamespace

import openpyxl
import pytest
from scipy.stats import binomtest

from qa_jax import Reader, UserError, extract
from qa_jax.documents.answers import PassageAnswer
from qa_jax.documents.extraction import cells
from qa_jax.documents.extraction.inputs import read_fields
from qa_jax.documents.extraction.review import CutOff, choose_cut_off, is_right
from qa_jax.documents.extraction.table import Extraction
from tests.documents.samples import write, write_pdf
from tests.inference.test_reader import FACTS

FIELDS = {"total": "Total", "seller": "Seller"}
FORMULA = '=HYPERLINK("x")'


class StandIn:
    """Answers "Total" from "Total is 5 at 0.9.", with that score."""

    threshold, name = 0.5, "one"

    def __init__(self):
        self.read, self.patience = [], math.inf

    def pools(self, searched):
        if searched and len(self.read) >= self.patience:
            raise KeyboardInterrupt
        self.read += [(question, passages[0].file) for question, passages in searched]
        return [SimpleNamespace(best=lambda _, pair=pair: self.answer(*pair)) for pair in searched]

    def answer(self, question, passages):
        for passage in passages:
            if found := re.search(rf"{question} is (.*?) at (0\.\d+)\.", passage.text):
                place = {"sentence_start": found.start(), "page": passage.page_at(found.start())}
                return PassageAnswer(
                    found[1], *found.span(1), float(found[2]), 0, sentence=found[0], **place
                )
        return PassageAnswer("", 0, 0, 0.99, 1)


@pytest.fixture
def reader(monkeypatch):
    monkeypatch.setattr(cells, "read_passages", StandIn.pools)
    monkeypatch.setattr(cells, "_identify", lambda reader: reader.name)
    return StandIn()


@pytest.fixture
def docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(
        tmp_path / "docs",
        {"a.txt": f"Total is 5 at 0.9. Seller is {FORMULA} at 0.4.", "c.docx": "PK"},
    )
    write_pdf(tmp_path / "docs/b.pdf", [["A cover."], ["Total is 7 at 0.6."], []])
    return "docs"


def test_each_document_has_a_row_even_if_it_cannot_be_read(reader, docs):
    first, second, third = extract(reader, docs, FIELDS).rows
    assert list(first)[:5] == ["file", "total", "total_score", "total_page", "total_sentence"]
    assert list(first.values())[:6] == ["docs/a.txt", "5", 0.9, None, "Total is 5 at 0.9.", FORMULA]
    assert (second["total"], second["total_page"], second["seller"]) == ("7", 2, "")
    assert "no text on page 3" in second["problem"]
    assert (third["file"], third["total_score"]) == ("docs/c.docx", None)
    assert "cannot be read" in third["problem"]


def test_a_link_that_leaves_the_folder_gets_no_row(reader, docs, tmp_path, caplog):
    (tmp_path / "docs/d.txt").symlink_to(write(tmp_path, {"e.txt": "Total is 9 at 0.9."}) / "e.txt")
    assert len(extract(reader, docs, FIELDS).rows) == 3
    assert "docs/d.txt links outside" in caplog.text


def test_a_long_document_is_searched_for_each_field(reader, tmp_path):
    filler = "Nothing is said here. " * 300
    write(tmp_path, {"a.txt": f"{filler}Total is 5 at 0.9. {filler}Seller is Ada at 0.8. {filler}"})
    (row,) = extract(reader, tmp_path, FIELDS | {"buyer": "Buyer"}, passages=1).rows
    assert (row["total"], row["seller"], row["buyer_score"]) == ("5", "Ada", 0.99)


def test_each_kind_of_file_holds_the_rows_and_no_formula(reader, docs, tmp_path):
    for name in ("t.jsonl", "t.xlsx", "t.csv"):
        rows = extract(reader, docs, FIELDS, name, cut_off=0.5).rows
    assert list(map(json.loads, (tmp_path / "t.jsonl").read_text().splitlines())) == rows
    sheet = openpyxl.load_workbook("t.xlsx").active
    assert list(sheet.values) == [
        tuple(rows[0]),
        *(tuple(None if v == "" else v for v in row.values()) for row in rows),
    ]
    assert (sheet["G2"].value, sheet["G2"].data_type) == (FORMULA, "s")
    assert [sheet[cell].fill.fill_type for cell in ("B2", "G2")] == [None, "solid"]
    first, *_ = csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())
    assert (first["seller"], first["seller_page"], first["seller_review"]) == (
        f"'{FORMULA}",
        "",
        "True",
    )


def test_a_stopped_run_resumes_and_reads_only_what_is_new(reader, tmp_path, monkeypatch):
    def read_by_a_run(fields=FIELDS):
        reader.read, reader.patience = [], math.inf
        rows = extract(reader, docs, fields, docs / "table.csv").rows
        assert rows == extract(StandIn(), sorted(docs.glob("*.txt")), fields).rows
        return len(reader.read)

    monkeypatch.setattr(cells, "_PASSAGES_AT_ONCE", 2)
    docs = write(tmp_path, {f"{n}.txt": f"Total is {n} at 0.9." for n in range(5)})
    reader.patience = 4
    with pytest.raises(KeyboardInterrupt):
        extract(reader, docs, FIELDS, docs / "table.csv")
    assert [read_by_a_run(), read_by_a_run()] == [6, 0]
    write(docs, {"3.txt": "Total is 33 at 0.9."})
    assert [read_by_a_run(), read_by_a_run(FIELDS | {"buyer": "Buyer"})] == [2, 5]
    reader.name = "another"
    assert read_by_a_run() == 10


def test_an_export_that_is_loaded_again_keeps_its_answers_in_the_journal():
    first, second = (cells._identify(Reader.load("squad2-small")) for _ in range(2))
    assert first == second


@pytest.mark.parametrize("date", [0, 2**32], ids=["put back from a copy", "saved since"])
def test_a_table_that_is_not_ours_or_was_edited_is_kept(date, reader, docs, tmp_path):
    extract(reader, docs, FIELDS, "edited.csv")
    write(tmp_path, {"edited.csv": "mine", "other.csv": "mine"})
    os.utime("edited.csv", (date, date))
    for name in ("edited.csv", "other.csv"):
        with pytest.raises(UserError, match="choose another name"):
            extract(reader, docs, FIELDS, name)
        assert (tmp_path / name).read_text() == "mine"


def test_a_table_that_is_edited_during_a_run_is_kept(reader, docs, tmp_path):
    extract(reader, docs, FIELDS, "table.csv")
    extraction = Extraction(docs, FIELDS, "table.csv", None, 0.95, None)
    write(tmp_path, {"table.csv": "mine"})
    with pytest.raises(UserError, match="move it away"):
        extraction.run(reader, 10, None, None)
    assert (tmp_path / "table.csv").read_text() == "mine"


def test_labels_choose_the_cut_off(reader, docs, tmp_path, caplog):
    write(tmp_path, {"labels.csv": "File;Total;Seller\na.txt;5.0;Ada\ndocs/b.pdf;7;\n"})
    table = extract(reader, docs, FIELDS, labels="labels.csv")
    assert (table.cut_off, table.review) == (0.6, 0.5)
    marks = [(row["total_review"], row["seller_review"]) for row in table.rows]
    assert marks == [(False, True), (False, False), (True, True)]
    assert extract(reader, docs, FIELDS, labels="labels.csv", precision=0.75).cut_off == 0.4
    assert extract(reader, docs, FIELDS, labels=[{"file": "a.txt", "total": 6}]).review == 1
    assert "No score gives 95% right" in caplog.text
    with pytest.raises(UserError, match=r"'z\.txt' is none of the documents"):
        extract(reader, docs, FIELDS, labels=[{"file": "z.txt", "total": 6}])


@pytest.mark.parametrize("seed", range(20))
def test_the_cut_off_is_the_lowest_that_gives_the_precision(seed):
    rng = random.Random(seed)
    graded = [(score, rng.random() < score) for score in rng.choices([0.2, 0.5, 0.8, 0.95], k=20)]

    def precision(least):
        marks = [right for score, right in graded if score >= least]
        return sum(marks) / len(marks)

    chosen = choose_cut_off(graded, 0.8)
    assert chosen.score == min((s for s, _ in graded if precision(s) >= 0.8), default=math.inf)
    assert chosen.review == pytest.approx(sum(score < chosen.score for score, _ in graded) / 20)


def test_the_least_precision_is_wilsons_bound():
    expected = binomtest(19, 20, alternative="greater").proportion_ci(method="wilson").low
    assert CutOff(0.5, 30, 20, 19).least_precision == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "label", "expected"),
    [
        ("€1,488.00", 1488, True),
        ("5 June 2031", datetime.datetime(2031, 6, 5), True),
        ("the Warden", "warden.", True),
        ("", "", True),
        ("1.5", "15", False),
        ("-5", "5", False),
        ("€5 or €6", 5, False),
        ("A", "", False),
    ],
)
def test_a_cell_is_right_whatever_a_spreadsheet_did_to_its_label(text, label, expected):
    assert is_right(text, label) == expected


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("field,question\na,Who?", "no header row with 'name' and 'question'"),
        ("name,question\n", "there are no fields"),
        ("name,question\na,Who?\nb", "row 3: the question is empty"),
        ("name,question\na,Who, then?", "row 2: more cells than the header"),
        ('name,question\na,"Who', "quotes do not pair up"),
        ("name,question\na,Who?\nA,Why?", "two columns called 'a'"),
        ("name,question\na,Who?\na_page,Why?", "two columns called 'a_page'"),
        ("name,question\nfile,Who?", "two columns called 'file'"),
    ],
)
def test_a_faulty_file_of_fields_is_refused(content, problem, tmp_path):
    with pytest.raises(UserError, match=problem):
        read_fields(write(tmp_path, {"fields.csv": content}) / "fields.csv")


def test_fields_may_be_saved_as_a_spreadsheet_saves_them(tmp_path):
    rows = [
        ["Our fields"],
        [],
        ["Question", "Note", " Name"],
        ["Who, then?", "", "Zoë"],
        ["", "", ""],
    ]
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    for name, separator, codec in (("b.csv", ";", "utf-8-sig"), ("c.txt", "\t", "utf-16")):
        write(tmp_path, {name: "\r\n".join(map(separator.join, rows)).encode(codec)})
    assert [read_fields(path) for path in tmp_path.iterdir()] == [{"Zoë": "Who, then?"}] * 3


def test_the_command(demo_run, cli, tmp_path):
    docs = write(tmp_path, {"a.txt": FACTS, "b.txt": FACTS.replace("1931", "1944")})
    write(
        docs,
        {
            "fields.csv": "name,question\nborn,When was Dorfiju born?",
            "labels.csv": "file,born\na.txt,1931",
        },
    )
    command = ["extract", "--checkpoint", demo_run, "--fields", docs / "fields.csv", docs, "--out"]
    assert "must end in .csv" in cli(*command, docs / "table.txt").refusal()
    finished = cli(*command, docs / "table.jsonl", "--labels", docs / "labels.csv")
    assert "1 of 1 labelled cells are right" in finished.err
    rows = list(map(json.loads, (docs / "table.jsonl").read_text().splitlines()))
    assert [row["born_sentence"] for row in rows] == [
        f"Dorfiju was born in {y}." for y in (1931, 1944)
    ]
    assert [row["born"] for row in rows] == ["1931", "1944"]
