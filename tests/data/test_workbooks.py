"""Only a cell that is really empty means that a question has no answer."""

import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.worksheet.formula import ArrayFormula

from qa_jax.data.sources.formats import read_contents, read_examples
from tests.data.test_labels import write_workbook

HEADER = ["question", "context", "answer", "notes"]


def outcome(path):
    contents = read_contents(path)
    problems = [str(problem).removeprefix(f"{path}, ") for problem in contents.problems]
    return [(e.question, e.context, e.gold_text) for e in contents.examples], problems


def rewrite_sheet(path, old, new):
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as before, zipfile.ZipFile(path, "w") as to:
        for name in before.namelist():
            to.writestr(name, before.read(name).replace(old, new))


def test_errors_and_formulas_that_were_never_calculated_are_named(tmp_path):
    rows = [
        ["A?", "Ada", "#DIV/0!"],
        ["B?", "Ada", "=B4"],
        ["C?", "#REF!"],
        ["D?", "Ada", None, "#N/A"],
        ["E?", "Ada", "=NOTHING"],
        ["F?", "Ada", ArrayFormula("C8:C9", "=B8:B9")],
        ["G?", "Ada"],
        [None, None, "#N/A"],
        ["=A3", "=B3"],
    ]
    path = write_workbook(tmp_path / "a.xlsx", [[], HEADER, *rows])
    rewrite_sheet(path, b'<c r="C7"><f>NOTHING', b'<c r="C7" t="str"><f>""')  # As Excel stores it.
    examples, problems = outcome(path)
    assert examples == [("D?", "Ada", ""), ("E?", "Ada", "")]
    assert [problem.split(";")[0] for problem in problems] == [
        "row 3: the answer, in cell C3, holds the error #DIV/0!",
        "row 4: the answer, in cell C4, is a formula with no stored value",
        "row 5: the context, in cell B5, holds the error #REF!",
        "row 8: the answer, in cell C8, is a formula with no stored value",
        "row 9: the answer, in cell C9, is a formula with no stored value",
        "row 11: the question, in cell A11, is a formula with no stored value",
    ]


def test_a_merged_cell_applies_to_each_of_its_rows_and_to_one_column(tmp_path):
    rows = [["A?", "Ada", "Ada"], ["B?"], ["C?"], [], ["D?", "Bo"], ["E?", "Cy", "#N/A"], ["F?"]]
    workbook = openpyxl.load_workbook(write_workbook(tmp_path / "a.xlsx", [HEADER, *rows]))
    for area in ("B2:B5", "C2:C3", "B6:C6", "B7:B8", "C7:C8"):
        workbook["Labels"].merge_cells(area)
    workbook.save(tmp_path / "a.xlsx")
    assert outcome(tmp_path / "a.xlsx") == (
        [("A?", "Ada", "Ada"), ("B?", "Ada", "Ada"), ("C?", "Ada", "")],
        [
            "row 6: the answer, in cell C6, is merged with a cell to its left",
            "row 7: the answer, in cell C7, holds the error #N/A",
            "row 8: the answer, in cell C8, holds the error #N/A",
        ],
    )


# LibreOffice saved both from one sheet, in which C2 and C3 are merged, C5 is =NA(), C6 is ="" and
# C7 is empty.
@pytest.mark.parametrize("kind", ["ods", "xls"])
def test_other_formats_of_workbook(kind):
    contents = read_contents(path := Path(__file__).with_name(f"labels.{kind}.gz"))
    answers = {example.question: example.gold_text for example in contents.examples}
    assert [answers[question] for question in ("A?", "B?", "D?", "E?")] == ["Ada", "Ada", "", ""]
    assert outcome(path)[1] == ["row 5: the answer, in cell C5, holds the error #N/A"]
    as_begun = read_examples(path, labelled="presumed")
    assert [example.gold_text for example in as_begun if example.question == "C?"] == [""]
