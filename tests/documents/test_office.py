"""Word, Excel and PowerPoint files."""

import datetime
import unicodedata
import zipfile

import docx
import openpyxl
import pptx
import pytest
import xlsxwriter
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import RGBColor
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table
from reportlab.pdfbase import rl_codecs

from qa_jax import UserError
from qa_jax.documents.formats import office_xml, read_document
from qa_jax.documents.formats.marks import in_font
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


def test_words_symbols_and_fixed_hyphens_are_read(read):
    document = docx.Document()
    for line in (document.add_paragraph(), document.sections[0].header.paragraphs[0]):
        for text, mark in [
            ("2", "noBreakHyphen"),
            ("4 ", 'sym w:font="Symbol" w:char="F0B1"'),
            (" 1 ", 'sym w:font="Wingdings" w:char="F0FE"'),
        ]:
            line.add_run(text)._r.append(parse_xml(f"<w:{mark} {nsdecls('w')}/>"))
        line.add_run(" k")
        line.add_run("W").font.name = "Symbol"
    assert read(document) == ["2-4 ± 1 ☒ kΩ\n\n2-4 ± 1 ☒ kΩ"]


def test_the_symbol_font_is_as_reportlab_has_it():
    rl_codecs.RL_Codecs.register()
    for code in [*range(32, 127), *range(160, 230)]:
        letter = unicodedata.normalize("NFKC", bytes([code]).decode("symbol"))
        if unicodedata.category(letter[0]) != "Co" and letter not in "∆〈":  # We use their twins.
            assert unicodedata.normalize("NFKC", in_font(chr(0xF000 + code), "Symbol")) == letter


def test_a_word_style_hides_what_its_parent_does_unless_it_says_otherwise(read):
    document, parent = docx.Document(), None
    for name, is_hidden in [
        ("Secret", True),
        ("Child", None),
        ("Grandchild", None),
        ("Open", False),
    ]:
        style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.hidden, parent = parent, is_hidden, style
        document.add_paragraph(name, name)
    document.add_paragraph(style="Child").add_run("Shown").font.hidden = False
    document.sections[0].footer.add_paragraph("Footer", "Grandchild")
    assert read(document) == ["Open\n\nShown"]


def test_white_text_in_word_is_read_only_where_something_may_be_behind_it(read):
    def white(line, text):
        (run := line.add_run(text)).font.color.rgb = RGBColor(255, 255, 255)
        return run

    document, shading = docx.Document(), f'<w:shd {nsdecls("w")} w:val="clear" w:fill="002060"/>'
    band = document.styles.add_style("Band", WD_STYLE_TYPE.PARAGRAPH)
    band.element.get_or_add_pPr().append(parse_xml(shading))
    document.styles.add_style("Banner", WD_STYLE_TYPE.PARAGRAPH).base_style = band
    white(line := document.add_paragraph("Pay"), "nothing")
    line.add_run("now")
    white(document.add_paragraph(style="Banner"), "Banner")
    white(document.add_paragraph(), "Shaded")._r.rPr.append(parse_xml(shading))
    white(document.add_table(1, 1).cell(0, 0).paragraphs[0], "Cell")
    assert read(document) == ["Pay now\n\nBanner\n\nShaded\n\nCell"]
    document.element.insert(0, parse_xml(f'<w:background {nsdecls("w")} w:color="002060"/>'))
    assert "nothing" in read(document)[0]


def test_shapes_beside_a_slide_are_not_read_unless_they_reach_it(tmp_path):
    deck = pptx.Presentation()
    slide, width, height = deck.slides.add_slide(deck.slide_layouts[6]), 9144000, 6858000
    corners = {"Left": (-2000, 0), "Right": (width, 0), "Above": (0, -2000), "Below": (0, height)}
    corners |= {"Partly": (-500, 0), "Edge": (width - 1, 0), "Moved": (width, 0)}
    for text, corner in corners.items():
        (shape := slide.shapes.add_textbox(*corner, 1000, 1000)).text = text
    timing = f'<timing xmlns="{slide.element.nsmap["p"]}"><spTgt spid="{shape.shape_id}"/></timing>'
    slide.element.append(parse_xml(timing))
    slide.shapes.add_table(1, 1, width, 0, 1000, 1000).table.cell(0, 0).text = "Table"
    slide.shapes.add_group_shape().shapes.add_textbox(0, height, 9, 9).text = "Group"
    deck.save(tmp_path / "a.pptx")
    assert texts_of(tmp_path / "a.pptx") == ["Partly\n\nEdge\n\nMoved"]


@pytest.mark.parametrize("stressed", [2, 3])
def test_a_row_that_is_bold_for_emphasis_is_no_header(stressed, tmp_path):
    names = ["Ada", "Bram", "Cleo", "Dirk", "Esme"]
    rows = [("Name", "Post", "Town"), *((name, f"{name}'s post", "York") for name in names)]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet, bold = workbook.add_worksheet(), workbook.add_format({"bold": True})
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row, bold if at in (0, stressed) else None)
    found = [(row.columns, row.cells) for row in read_document(tmp_path / "a.xlsx").blocks]
    assert found == [(rows[0], row) for row in rows[1:]]


def test_a_word_form_has_its_labels_above_its_values(read):
    document = docx.Document()
    grid = [["Seller", "Buyer"], ["Acme", "Orrin"], ["Port", "Ship"], ["Bergen", "Heron"]]
    for at, (row, texts) in enumerate(zip(document.add_table(4, 2).rows, grid, strict=True)):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.paragraphs[0].add_run(text).bold = at % 2 == 0
    assert read(document) == ["Seller: Acme.\n\nBuyer: Orrin.\n\nPort: Bergen.\n\nShip: Heron."]


def test_hidden_slides_their_notes_and_hidden_shapes_are_not_read(tmp_path):
    deck = pptx.Presentation()
    shown, hidden, untitled = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (5, 5, 6))
    shown.shapes.title.text, hidden.shapes.title.text = "Doses", "Old doses"
    hidden.notes_slide.notes_text_frame.text = "Do not show"
    hidden.element.set("show", "0")
    group = shown.shapes.add_group_shape()
    group.shapes.add_textbox(0, 0, 9, 9).text = "Draft"
    group.element.xpath(".//p:cNvPr")[0].set("hidden", "1")
    run = untitled.shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0].add_run()
    run.text = "Take 5 \uf06dg"
    run.font._element.append(parse_xml(f'<a:sym {nsdecls("a")} typeface="Symbol"/>'))
    deck.save(tmp_path / "a.pptx")
    title, end, text = read_document(tmp_path / "a.pptx").blocks
    assert (title.text, text.text) == ("Doses", "Take 5 µg")
    assert end == title._replace(text="")


@pytest.mark.parametrize("is_a_table", [False, True])
def test_rows_that_a_filter_hides_are_read_but_hidden_rows_and_struck_cells_are_not(
    is_a_table, tmp_path
):
    sheet = (workbook := openpyxl.Workbook()).active
    for row in (
        ["Boat", "Pier", "Fee"],
        ["Punt", "East", 9],
        ["Skiff", "West", 7],
        ["Raft", "East", 1],
    ):
        sheet.append(row)
    holder = sheet.auto_filter
    if is_a_table:
        sheet.add_table(table := Table(displayName="Boats", ref="A1:C3"))
        table._initialise_columns()
        holder = table.autoFilter
    holder.ref = "A1:C3"
    holder.add_filter_column(1, ["East"])
    sheet.row_dimensions[3].hidden = sheet.row_dimensions[4].hidden = True
    sheet["C2"].font = Font(strike=True)
    workbook.save(tmp_path / "a.xlsx")
    rows = [row.cells for row in read_document(tmp_path / "a.xlsx").blocks]
    assert rows == [("Punt", "East", ""), ("Skiff", "West", "7")]


def test_formulas_that_were_never_calculated_are_counted(tmp_path):
    (workbook := openpyxl.Workbook()).active.append(["Total", "=1+1", "=2+2"])
    workbook.save(tmp_path / "a.xlsx")
    assert read_document(tmp_path / "a.xlsx").omissions == [
        "no value is stored for 2 of its formulas; open it and save it again"
    ]


@pytest.mark.parametrize(("value", "seen", "warnings"), [(0, "Total.", 1), (2, "Total: 2.", 0)])
def test_a_zero_that_stands_in_for_every_formula_is_no_value(value, seen, warnings, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        (sheet := workbook.add_worksheet()).write("A1", "Total")
        sheet.write_formula("B1", "=1+1", None, value)
    assert texts_of(tmp_path / "a.xlsx")[0].rstrip(".") == seen.rstrip(".")
    assert len(read_document(tmp_path / "a.xlsx").omissions) == warnings


def test_bold_rows_part_the_tables_of_a_sheet_and_carry_on_a_header(tmp_path):
    rows = [["Boat", "Home", "Hull"], ["name", "Port", "Colour"], ["Heron", "Oslo", "red"], []]
    rows += [
        ["Tern", "Bergen", "blue"],
        [],
        ["Crew"],
        ["Name", "Post", "Town"],
        ["Ada", "cook", "York"],
    ]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet, bold = workbook.add_worksheet(), workbook.add_format({"bold": True})
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row, bold if at in (0, 1, 7) else None)
    heron, tern, title, ada = read_document(tmp_path / "a.xlsx").blocks
    assert heron.columns == tern.columns == ("Boat name", "Home Port", "Hull Colour")
    assert (title.text, ada.columns) == ("Crew", ("Name", "Post", "Town"))


def test_hidden_sheets_rows_and_columns_of_opendocument_are_not_read(tmp_path):
    def row(texts, visibility="visible"):
        cells = "".join(f"<t:table-cell><x:p>{text}</x:p></t:table-cell>" for text in texts.split())
        return f'<t:table-row t:visibility="{visibility}">{cells}</t:table-row>'

    prefixes = {"o": "office", "s": "style", "t": "table", "x": "text"}
    spaces = (
        f'xmlns:{p}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for p, n in prefixes.items()
    )
    content = f"""<o:document-content {" ".join(spaces)}><o:automatic-styles>
        <s:style s:name="off"><s:table-properties t:display="false"/></s:style></o:automatic-styles>
        <o:body><o:spreadsheet><t:table t:name="Old" t:style-name="off">{row("Barge")}</t:table>
        <t:table t:name="Boats"><t:table-column t:number-columns-repeated="2"/>
        <t:table-column t:visibility="collapse"/><t:table-column/>{row("Boat Pier Cost Fee")}
        {row("Raft East 1 2", "collapse")}{row("Skiff West 3 7", "filter")}</t:table>
        </o:spreadsheet></o:body></o:document-content>"""
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        package.writestr("content.xml", content)
    assert texts_of(tmp_path / "a.ods") == [
        "Boat: Skiff. The pier for Skiff is West. The fee for Skiff is 7."
    ]
