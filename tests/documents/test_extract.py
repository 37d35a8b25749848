"""Fields to a table. A stand-in reads the passages, except in the command's own test."""

import csv
import json
import math
import os
import random
import shutil
from pathlib import Path

import openpyxl
import pytest
from scipy.stats import binomtest

from qa_jax import Reader, UserError, extract
from qa_jax.documents.extraction import cells, journal
from qa_jax.documents.extraction.fields import Field
from qa_jax.documents.extraction.inputs import read_fields
from qa_jax.documents.extraction.review import CutOff, choose_cut_off
from qa_jax.documents.extraction.table import Extraction
from qa_jax.storage.fields import FittedField
from tests.documents.samples import write, write_pdf
from tests.documents.stand_in import StandIn
from tests.inference.test_reader import FACTS

FIELDS = {"total": "Total", "seller": "Seller"}
FORMULA = '=HYPERLINK("x")'


@pytest.fixture
def reader(monkeypatch):
    return StandIn.installed(monkeypatch)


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
        extraction.run(reader, 10, None)
    assert (tmp_path / "table.csv").read_text() == "mine"


def test_another_threshold_or_cut_off_parses_and_reads_nothing(reader, docs, monkeypatch):
    first = extract(reader, docs, FIELDS, "t.csv").rows
    monkeypatch.setattr(cells, "read_document", None)
    reader.patience = 0
    assert extract(reader, docs, FIELDS, "t.csv").rows == first
    rows = extract(reader, docs, FIELDS, "t.csv", threshold=0.2, cut_off=0.8).rows
    assert [(row["total"], row["total_review"]) for row in rows[:2]] == [("5", False), ("", True)]


def test_another_encoding_reads_only_the_files_that_it_changes(reader, docs, tmp_path):
    write(tmp_path, {"docs/d.txt": "Total is 9 € at 0.9.".encode("cp1252")})
    extract(reader, docs, FIELDS, "t.csv")
    reader.read = []
    assert extract(reader, docs, FIELDS, "t.csv", encoding="cp1252").rows[3]["total"] == "9 €"
    assert len(reader.read) == 2


def test_a_table_is_still_ours_after_its_folder_is_renamed(reader, tmp_path, monkeypatch):
    old = write(tmp_path / "old", {"a.txt": "Total is 5 at 0.9.", "b.txt": " "})
    extract(reader, old, FIELDS, old / "t.csv")
    new, reader.patience = old.rename(tmp_path / "new"), 0
    monkeypatch.setattr(cells, "read_document", None)
    first, second = extract(reader, new, FIELDS, new / "t.csv").rows
    assert (first["total"], second["problem"]) == ("5", f"{new}/b.txt has no text")


def test_a_table_is_ours_after_a_kill_just_as_it_appears(reader, docs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "close", None)
        with pytest.raises(TypeError):
            extract(reader, docs, FIELDS, "t.xlsx")
    reader.patience = 0
    assert Path("t.xlsx").exists()
    assert extract(reader, docs, FIELDS, "t.xlsx").rows[0]["total"] == "5"


def test_a_table_is_ours_after_the_cache_is_deleted_unless_it_is_edited(reader, docs, own_cache):
    def run():
        shutil.rmtree(own_cache / "extractions", ignore_errors=True)
        return extract(reader, docs, FIELDS, "docs/t.csv", labels=[{"file": "a.txt", "total": 6}])

    assert run() == run()
    (table := Path("docs/t.csv")).write_text("mine")
    with pytest.raises(UserError, match="move it away"):
        run()
    assert table.read_text() == "mine"


def test_a_file_that_could_not_be_opened_is_tried_again(reader, docs, monkeypatch):
    def refuse(path, *_):
        raise cells.UnreadableForNowError(f"cannot read {path}")

    with monkeypatch.context() as patch:
        patch.setattr(cells, "read_document", refuse)
        with pytest.raises(UserError, match="none of the documents could be read"):
            extract(reader, docs, FIELDS, "t.csv")
    assert extract(reader, docs, FIELDS, "t.csv").rows[0]["total"] == "5"


def test_the_opening_is_read_whatever_the_search_finds(reader, tmp_path):
    table = "| A | B |\n|---|---|\n" + "| Seller | of things |\n" * 5
    write(tmp_path, {"a.md": f"Dear Ada.\n\n{table}\n" + "A word. " * 99 + "A seller. " * 300})
    extract(reader, tmp_path, {"seller": "Seller"}, passages=2)
    assert [text.startswith("Dear Ada") for _, text in reader.read] == [False, True]


@pytest.mark.parametrize(
    ("type", "text", "expected"),
    [
        ("date", "It is the 1st day of October, 2019 at 0.8.", "2019-10-01"),
        ("date", "It is soon at 0.9. It is 5 May 2031 at 0.6.", "2031-05-05"),
        ("date", "It is 4/1/20 at 0.8. We met on 25/12/19.", "2020-01-04"),
        ("date", "It is 4/1/20 at 0.8. We met on 12/25/19.", "2020-04-01"),
        ("duration", "It is for two (2) more years at 0.8.", "2 years"),
        ("duration", "It is long at 0.9. We waited 3 days.", ""),
        ("number", "It is EUR 1.488 at 0.8. Postage was 4,50.", "1488"),
        ("list", "It is Ada at 0.7. It is Bo and Cy at 0.9. It is ADA at 0.6.", "Bo; Cy; Ada"),
        ("text", "It is TERMS OF USE These Terms of Use at 0.9.", "Terms of Use"),
        ("yes/no", "It is so at 0.9.", "Yes"),
        ("yes/no", "Nothing is said.", "No"),
    ],
)
def test_a_cell_is_a_value_of_its_type(type, text, expected, reader, tmp_path):
    (row,) = extract(reader, write(tmp_path, {"a.txt": text}), {"x": ("It", type)}).rows
    assert (row["x"], row["problem"]) == (expected, "")
    assert bool(row["x_sentence"]) == (expected not in ("", "No"))


@pytest.mark.parametrize(
    ("clause", "expected"),
    [
        ("The deposit is refundable", "Yes"),
        ("The deposit is not refundable", "No"),
        ("The deposit is non-refundable", "No"),
        ("The deposit is refundable: no", "No"),
        ("The deposit is not refundable without a receipt", "Yes"),
    ],
)
def test_a_clause_may_show_that_the_answer_is_no(clause, expected, reader, tmp_path):
    reader.subject = "The deposit"
    write(tmp_path, {"a.txt": f"{clause} at 0.9."})
    (row,) = extract(reader, tmp_path, {"x": ("Is the deposit refundable?", "yes/no")}).rows
    assert (row["x"], row["x_sentence"]) == (expected, f"{clause} at 0.9.")


def test_a_date_that_nothing_settles_is_left_as_written_and_marked(reader, tmp_path):
    write(tmp_path, {"a.txt": "It is 4/1/20 at 0.9."})
    (row,) = extract(reader, tmp_path, {"x": ("It", "date")}, cut_off=0.1).rows
    assert (row["x"], row["x_review"]) == ("4/1/20", True)
    assert row["problem"] == "x is unsure: 4/1/20 may be 2020-04-01 or 2020-01-04"


def test_a_workbook_has_numbers_and_dates_as_such(reader, tmp_path):
    docs = write(tmp_path / "docs", {"a.txt": "Sum is $1,200.50 at 0.9. Day is 5 May 2031 at 0.9."})
    fields = {"sum": ("Sum", "number"), "day": ("Day", "date"), "text": "Sum"}
    extract(reader, docs, fields, tmp_path / "t.xlsx")
    row = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.values)[1]
    assert (row[1], f"{row[5]:%F}", row[9]) == (1200.5, "2031-05-05", "$1,200.50")


def test_only_the_unsure_number_stays_text_in_a_workbook(reader, tmp_path):
    docs = write(tmp_path / "docs", {"a.txt": "Net is (1,200) at 0.9. Sum is 7 at 0.9."})
    fields = {"subtotal": ("Net", "number"), "total": ("Sum", "number")}
    extract(reader, docs, fields, tmp_path / "t.xlsx")
    row = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.values)[1]
    assert (row[1], row[5]) == ("(1,200)", 7)
    assert row[-1] == "subtotal is unsure: (1,200) may be 1200 or -1200"


@pytest.mark.parametrize(("other", "right"), [("25/12/19", 1), ("12/25/19", 0), ("1/2/19", 1)])
def test_a_sheets_other_dates_settle_its_own(other, right, reader, tmp_path, caplog):
    write(tmp_path, {"a.txt": "It is 4 January 2020 at 0.9."})
    labels = [{"file": "a.txt", "x": "4/1/20", "y": other}]
    table = extract(reader, tmp_path, {"x": ("It", "date"), "y": ("Not", "date")}, labels=labels)
    assert table.accuracy["x"] == right
    assert ("4/1/20 may be 2020-04-01 or 2020-01-04" in caplog.text) == (other == "1/2/19")


def test_labels_from_windows_give_accuracy_and_mismatches(reader, docs, tmp_path, caplog):
    sheet = "file;total;seller;Notes\r\nC:\\Me\\docs\\a.txt;5;Zoë;x\r\ndocs\\b.pdf;7;;\r\n"
    write(tmp_path, {"labels.csv": sheet.encode("cp1252")})
    for _ in range(2):  # The mismatches lie among the documents, and are not one.
        table = extract(reader, docs, FIELDS, "docs/t.csv", labels="labels.csv", encoding="cp1252")
    assert (len(table.rows), table.accuracy) == (3, {"total": 1, "seller": 0.5})
    written = tmp_path / "docs/t.mismatches.csv"
    (row,) = csv.DictReader(written.read_text("utf-8-sig").splitlines())
    assert list(row.values())[:4] == ["docs/a.txt", "seller", "Zoë", f"'{FORMULA}"]
    assert "label columns: 'notes'" in caplog.text
    written.write_text("my notes")
    with pytest.raises(UserError, match=r"mismatches\.csv exists"):
        extract(reader, docs, FIELDS, "docs/t.csv", labels="labels.csv", encoding="cp1252")


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("a.txt,Yes\ndocs/a.txt,No", "row 3: docs/a.txt is labelled in row 2 too"),
        ("a.txt,#DIV/0!", "row 2: the cell under 'paid' .*#DIV/0!"),
        ("a.txt,Perhaps", "row 2: 'paid' must be Yes or No; got 'Perhaps'"),
    ],
)
def test_a_faulty_sheet_is_refused(rows, problem, reader, docs, tmp_path):
    write(tmp_path, {"labels.csv": f"file,paid\n{rows}"})
    with pytest.raises(UserError, match=problem):
        extract(reader, docs, {"paid": ("Paid?", "yes/no")}, labels="labels.csv")


def test_a_fitted_field_has_its_own_search_threshold_and_cut_off(reader, tmp_path, caplog):
    text = "Total is 1 at 0.9. " + "Nothing is said here. " * 99 + "In all, Total is 2 at 0.3."
    write(tmp_path, {"a.txt": text})
    reader.fields = [FittedField("sum", "Total", "text", {"": -9, "in all": 9}, 0.8, 0.25)]
    (row,) = extract(reader, tmp_path, FIELDS).rows
    assert (row["total"], row["total_review"], "seller_review" in row) == ("2", False, False)
    assert [question for question, _ in reader.read].count("Total") == 1
    assert "not fitted to the question and type of 'seller'" in caplog.text
    (row,) = extract(reader, tmp_path, FIELDS, threshold=0.5, cut_off=0.9).rows
    assert (row["total"], row["total_review"]) == ("", True)
    labels = [{"file": "a.txt", "total": 3}]
    assert extract(reader, tmp_path, {"total": "Total"}, labels=labels).review == 0
    assert extract(reader, tmp_path, {"total": "Total"}, labels=labels, precision=0.9).review == 1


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
    ("content", "problem"),
    [
        ("field,question\na,Who?", "no header row with 'name' and 'question'"),
        ("name,question\n", "there are no fields"),
        ("name,question\na,Who?\nb", "row 3: the question is empty"),
        ("name,question\na,Who, then?", "row 2: more cells than the header"),
        ('name,question\na,"Who', "quotes do not pair up"),
        ("name,question\na,Who?\nA,Why?", "two columns called 'a'"),
        ("name,question\na,Who?\na_page,Why?", "two columns called 'a_page'"),
        ("name,question,type\na,Who?,person", "row 2: the type must be one of text, list"),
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
    assert [read_fields(path) for path in tmp_path.iterdir()] == [{"Zoë": Field("Who, then?")}] * 3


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
    assert "1 score that or more, and 1 of those are right" in finished.err
    assert finished.out.startswith("100% right: born\nMismatches in ")
    rows = list(map(json.loads, (docs / "table.jsonl").read_text().splitlines()))
    assert [row["born_sentence"] for row in rows] == [
        f"Dorfiju was born in {y}." for y in (1931, 1944)
    ]
    assert [row["born"] for row in rows] == ["1931", "1944"]
