"""Word, Excel and PowerPoint files."""

import datetime

import docx
import openpyxl
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from qa_jax import UserError
from qa_jax.documents.formats import office_xml, read_document
from tests.documents.samples import passages_of, texts_of, write


@pytest.fixture
def read(tmp_path):
    def saved(document):
        document.save(tmp_path / "a.docx")
        return texts_of(tmp_path / "a.docx")

    return saved


def test_word_text_is_raised_lowered_or_hidden_by_its_own_font_or_by_its_style(read):
    document = docx.Document()
    document.styles.add_style("Note", WD_STYLE_TYPE.CHARACTER).font.superscript = True
    line = document.add_paragraph("$45")
    line.add_run("2").font.superscript = True
    line.add_run(" or $6")
    line.add_run("3", "Note")
    line.add_run(" for CO")
    line.add_run("2").font.subscript = True
    line.add_run(" secret").font.hidden = True
    line.add_run(" wrong").font.strike = True
    line.add_run(" tests").font.hidden = False
    assert read(document) == ["$45² or $6³ for CO₂ tests"]


def test_word_gives_numbering_fields_equations_and_its_margins_once(read):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Policy QP-7\tPage 1 of 2"
    document.sections[0].header.paragraphs[0].runs[0].font.hidden = False
    document.sections[0].footer.paragraphs[0].text = "1"
    for text in ("Pay", "Leave"):
        document.add_paragraph(text, "List Number")
    line = document.add_paragraph("Up to ")._p
    field = (
        '<w:fldSimple {} w:instr="DOCPROPERTY Limit"><w:r><w:t>9 euros</w:t></w:r></w:fldSimple>'
    )
    line.append(parse_xml(field.format(nsdecls("w"))))
    equation = f"<m:oMath {nsdecls('m')}><m:r><m:t>y=7</m:t></m:r></m:oMath>"
    document.add_paragraph("So ")._p.append(parse_xml(equation))
    assert read(document) == ["Policy QP-7\n\n1. Pay\n\n2. Leave\n\nUp to 9 euros\n\nSo y=7"]


@pytest.mark.parametrize(
    ("grid", "seen"),
    [
        ([["Drink", "Price"], ["Tea", "3"]], "Drink: Tea. The price for Tea is 3."),
        ([["No.", "A-1"], ["Due date", "3 May"]], "No.: A-1.\n\nThe due date is 3 May."),
    ],
)
def test_a_word_table(grid, seen, read):
    document = docx.Document()
    for row, texts in zip(document.add_table(2, 2).rows, grid, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    assert read(document) == [seen]


def test_a_sheets_values_are_as_excel_shows_them(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = "Drinks"
    for row in (["Prices"], [], ["Item", "Price", "Tax", "Since"]):
        sheet.append(row)
    sheet.append(["Tea", 3.5, 0.12, datetime.date(2031, 5, 1)])
    sheet["B4"].number_format, sheet["C4"].number_format = '"€"0.00', "0%"
    workbook.create_sheet("Notes").append(["None"])
    workbook.save(tmp_path / "a.xlsx")
    row = passages_of(tmp_path / "a.xlsx")[0]
    assert row.heading == "Drinks"
    assert row.text == (
        "Item: Tea. The price for Tea is €3.50. The tax for Tea is 12%. "
        "The since for Tea is 2031-05-01."
    )


def test_slides(tmp_path):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Targets", "Sell 10"
    power = slide.placeholders[1].text_frame.paragraphs[0].add_run()
    power.text = "6"
    power.font._element.set("baseline", "30000")
    deck.save(tmp_path / "a.pptx")
    assert texts_of(tmp_path / "a.pptx") == ["Targets\n\nSell 10⁶"]


def test_an_old_a_damaged_and_an_overlarge_file_are_each_named(tmp_path, read, monkeypatch):
    write(tmp_path, {"b.doc": "", "c.xlsx": b"PK\x03\x04 and no more"})
    with pytest.raises(UserError, match=r"b\.doc .* save it as \.docx"):
        read_document(tmp_path / "b.doc")
    with pytest.raises(UserError, match=r"c\.xlsx cannot be read"):
        read_document(tmp_path / "c.xlsx")
    monkeypatch.setattr(office_xml, "MOST_XML_BYTES", 1000)
    with pytest.raises(UserError, match=r"a\.docx .* unpacks to over the limit"):
        read(docx.Document())
