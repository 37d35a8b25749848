"""Labels as people keep them: tables, and `qa-jax check`."""

import datetime
import gzip
import json
import re
import tracemalloc

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.sources.formats import read_examples, read_rows
from qa_jax.errors import UserError
from tests.samples import finish, start

CONTEXT = "The mill, in Årby, opened in 1998."
EXPECTED = [Example("0", "When?", CONTEXT, (Gold("1998"),)), Example("1", "Why?", CONTEXT)]
CSV = f'question,context,answer\nWhen?,"{CONTEXT}",1998\nWhy?,"{CONTEXT}",\n'
TABLES = {
    "plain": CSV,
    "semicolons": f"question;context;answer\nWhen?;{CONTEXT};1998\nWhy?;{CONTEXT};",
    "tabs": f"Question\tContext\tAnswer\nWhen?\t{CONTEXT}\t1998\nWhy?\t{CONTEXT}\t",
    "untidy header": CSV.replace("question,context,answer", " QUESTION ,Context,Answer Text"),
    "byte-order mark": "\ufeff" + CSV.replace("\n", "\r\n"),
    "empty rows": CSV.replace("\n", "\n,,\n\n"),
    "title": f'Our "best questions,,\n\n{CSV}',
    "flattened": CSV.replace("answer", "text"),
    "a number": CSV.replace(",1998\n", ",1998.0\n"),
}


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read the next sheet"])
    sheet = workbook.create_sheet("Labels")
    for row in rows:
        sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("form", TABLES)
def test_a_table_as_people_save_it_reads_as_the_clean_one(form, tmp_path):
    (tmp_path / "labels.csv").write_bytes(TABLES[form].encode())
    assert read_examples(tmp_path / "labels.csv") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_excels_unicode_text(encoding, tmp_path):
    text = "\ufeff" + TABLES["tabs"].replace("\n", "\r\n") + "\r\n"
    (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
    assert read_examples(tmp_path / "labels.txt") == EXPECTED


def test_a_workbook_and_a_parquet_file_read_as_the_csv_does(tmp_path):
    rows = [["Labels"], [], ["Question", "Context", "Answer"], ["When?", CONTEXT, 1998], []]
    assert (
        read_examples(write_workbook(tmp_path / "a.xlsx", [*rows, ["Why?", CONTEXT]])) == EXPECTED
    )
    answers = [{"text": ["1998"], "answer_start": [-1]}, {"text": [], "answer_start": []}]
    columns = {"question": ["When?", "Why?"], "context": [CONTEXT] * 2, "answers": answers}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    assert read_examples(tmp_path / "a.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        (0.12, "12%"),
        (1200, "1,200"),
        (3.5, "3.50"),
        (7, "007"),
        (datetime.date(1998, 3, 4), "4 March 1998"),
        (datetime.time(9, 30), "9:30"),
    ],
)
def test_what_a_spreadsheet_made_of_an_answer_is_undone(cell, written, tmp_path):
    rows = [["question", "context", "answer"], ["What?", f"It says {written} there.", cell]]
    assert read_examples(write_workbook(tmp_path / "a.xlsx", rows))[0].answers == (Gold(written),)


@pytest.mark.parametrize(
    ("saved", "context", "answer"),
    [
        ("04/03/2021", "On 4 March 2021.", "4 March 2021"),
        ("04/03/2021", "On April 3, 2021.", "April 3, 2021"),
        ("04/03/2021", "From 4 March 2021 to 3 April 2021.", "04/03/2021"),
        ("04.03.2021", "In March 2021.", "04.03.2021"),
        ("Mar-21", "In March 2021.", "March 2021"),
        ("44259", "On 2021-03-04.", "2021-03-04"),
        ("44259", "On 2021-03-04, 44,259 came.", "44,259"),
    ],
)
def test_a_date_that_went_through_a_csv_is_found_if_the_context_settles_it(saved, context, answer):
    (example,) = read_rows([{"question": "When?", "context": context, "answer": saved}])
    assert example.gold_text == answer


def test_pandas_nan_is_an_empty_answer(tmp_path):
    row = {"question": "Why?", "context": CONTEXT, "answer": float("nan"), "start": float("nan")}
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    assert read_examples(tmp_path / "a.jsonl")[0].answers == ()


def test_mrqa(tmp_path):
    detected = [{"text": "1998", "char_spans": [[29, 32]], "token_spans": [[8, 8]]}]
    question = {
        "qid": "q",
        "question": "When?",
        "answers": ["in 1998"],
        "detected_answers": detected,
    }
    lines = [{"header": {"dataset": "Mine"}}, {"context": CONTEXT, "qas": [question]}]
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, lines)).encode()))
    expected = Example("q", "When?", CONTEXT, (Gold("1998", 29), Gold("in 1998")))
    assert read_examples(tmp_path / "a.jsonl.gz") == [expected]


def test_ids_offsets_and_flags_may_be_missing_or_text(tmp_path):
    row = {"question": "When?", "context": CONTEXT, "answers": ["1998"]}
    rows = [
        {**row, "id": 1, "is_impossible": "false"},
        row,
        {**row, "answers": "", "is_impossible": "True"},
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = [(e.id, len(e.answers)) for e in read_examples(tmp_path / "a.jsonl")]
    assert found == [("1", 1), ("row-1", 1), ("2", 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace('"', ""), "row 2: more cells than the header"),
        (CSV[:-8], "row 3: its quotes do not pair up"),
        (CSV.replace("answer", "Question"), "more than one column called 'question'"),
        (CSV.replace("Why?", ""), "row 3: the question is empty"),
        (CSV.replace("answer", "reply"), '"answers" is missing'),
        (CSV[:-2], "row 3: it has 2 of the header's 3 cells"),
        (f"{CSV}Who", "row 4: it has 1 of the header's 3 cells"),
        ("id,question,context,answer,notes\nWho?,Ada did.,Ada,", "row 2: it has 4 of the"),
        (CSV.replace(",1998", ",#N/A"), "row 2: the answer, in cell C2, holds the error #N/A"),
        (f"{CSV}Who?,#BEZUG!,", "row 4: the context, in cell B4, holds the error #BEZUG!"),
        ("question,context,answer,start\nWho?,To None,,3", "empty, yet it has an offset, 3"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_row(text, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode())
    with pytest.raises(UserError, match=message):
        read_examples(tmp_path / "a.csv")


def test_a_missing_or_broken_cell_is_no_fault_if_it_is_not_needed(tmp_path):
    (tmp_path / "a.csv").write_text(
        "question,context,is_impossible,answer,start,notes\n"
        "A?,one,,one\nB?,one,true\nC?,one,true,#N/A,#VALUE!,\nD?,It shows #N/A.,,#N/A,#VALUE!,#REF!"
    )
    assert [e.gold_text for e in read_examples(tmp_path / "a.csv")] == ["one", "", "", "#N/A"]
    (tmp_path / "a.csv").write_text("question,context,answer\nA?,one\nB?,one,#N/A")
    assert len(read_examples(tmp_path / "a.csv", labelled=False)) == 2


def test_where_a_column_marks_the_unanswerable_a_blank_row_is_left_out(tmp_path, caplog):
    (tmp_path / "a.csv").write_text(
        "question,context,answer,is_impossible\nA?,one,one,\nB?,one,,true\nC?,one,,\n"
    )
    assert [e.question for e in read_examples(tmp_path / "a.csv")] == ["A?", "B?"]
    assert "a.csv, row 4: its answer and" in caplog.text


def test_check_gives_a_few_of_each_kind_and_a_count(cli, tmp_path):
    rows = ["A?,,x"] * 40 + [f"B?,one,answer {number}" for number in range(7)] + [",one,one"]
    (tmp_path / "a.csv").write_text("\n".join(["question,context,answer", *rows]))
    out = cli("check", tmp_path / "a.csv").out
    kinds = ("context is empty", "is not in the context", "question is empty")
    assert [out.count(kind) for kind in kinds] == [5, 5, 1]
    assert re.findall(r"and (\d+) more", out) == ["2", "35"]
    out = cli("check", tmp_path / "a.csv", "--all").out
    assert [out.count(kind) for kind in kinds] == [40, 7, 1]


def test_check_lists_everything_in_one_pass_and_writes_clean_rows(cli, tmp_path):
    (tmp_path / "a.csv").write_text(
        "question,context,answer,answer_start\n"
        "A?,one two,two,4\nB?,one two,two,1\nC?,so so,so,\nD?,one two,six,0\n,one,one,0\nF?,one,,\n"
    )
    finished = cli("check", tmp_path / "a.csv", "--out", tmp_path / "clean.jsonl")
    for part in ("row 3: repaired", "row 4: guessed", "row 5: left out", "row 6: the question is"):
        assert part in finished.out
    assert "1 of the rows" in finished.refusal()
    rows = map(json.loads, (tmp_path / "clean.jsonl").read_text().splitlines())
    two, so = {"text": ["two"], "answer_start": [4]}, {"text": ["so"], "answer_start": [0]}
    assert [row["answers"] for row in rows] == [two, two, so, {"text": [], "answer_start": []}]
    assert "Repaired: 0; guessed: 0; left out: 0" in cli("check", tmp_path / "clean.jsonl").out


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["check", "{}/a.csv"], 0, "Questions read: 2"),
        (["eval", "--checkpoint=x/y", "--data={}/a.pdf"], 1, "CSV, TSV, Excel or Parquet"),
        (["predict", "--checkpoint=x/y", "--data={}/a.pdf"], 1, "CSV, TSV, Excel or Parquet"),
        (["train", "--config=qanet", "data.dev={}/a.pdf"], 1, "CSV, TSV, Excel or Parquet"),
    ],
)
def test_checking_a_file_and_refusing_another_kind_need_no_jax(arguments, code, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV.encode())
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.7\n\xff\xfe")
    program = "import sys; sys.modules['jax'] = None; from qa_jax.cli import main; sys.exit(main())"
    process = start(*(word.format(tmp_path) for word in arguments), program=("-c", program))
    assert message in finish(process, code)


def test_a_small_file_takes_little_memory(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(CSV.encode()))
    tracemalloc.start()
    try:
        read_examples(tmp_path / "a.gz")
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_a_letter_that_the_terminal_lacks_is_spelled_out(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_bytes("question,context,answer\nWho?,Ada,Zoë\nWho?,Bo,Bo".encode())
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"'Zo\xeb' is not in the context" in finish(start("check", tmp_path / "a.csv"))


def test_pandas_na_in_a_row_from_memory_is_an_empty_answer():
    class Missing:  # As pandas.NA behaves.
        __eq__ = __ne__ = lambda self, other: self
        __hash__ = None

        def __bool__(self):
            raise TypeError("boolean value of NA is ambiguous")

    rows = [{"question": "Why?", "context": CONTEXT, "answer": Missing()}]
    assert read_rows(rows)[0].answers == ()
