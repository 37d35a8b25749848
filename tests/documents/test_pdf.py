"""PDFs, whose structure has to be inferred from where their letters are."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.platypus import (
    BaseDocTemplate,
    Frame,
    PageTemplate,
    Paragraph,
    SimpleDocTemplate,
    Table,
)

from qa_jax.documents.formats import read_document
from qa_jax.documents.formats.pdf.flow import join_lines
from tests.documents.samples import passages_of, texts_of, write_pdf

WORDS = ["the", "a", "boat", "is", "painted", "green", "by", "extraordinarily", "Oslo", "Bergen"]


@pytest.fixture
def read(tmp_path):
    return lambda *pages: texts_of(write_pdf(tmp_path / "a.pdf", pages))


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("is_justified", [False, True])
def test_typeset_paragraphs_come_back_whole_across_columns_and_pages(
    columns, is_justified, tmp_path
):
    def margins(canvas, _):
        canvas.setFont("Helvetica", 8)
        canvas.drawString(40, 385, "Harbour news")
        canvas.drawString(250, 15, f"Draft | {canvas.getPageNumber()}")

    rng = random.Random(columns)
    texts = [f"So {' '.join(rng.choices(WORDS, k=rng.randint(30, 90)))}." for _ in range(14)]
    frames = [Frame(30 + n * 540 / columns, 30, 540 / columns - 8, 340) for n in range(columns)]
    document = BaseDocTemplate(str(tmp_path / "a.pdf"), pagesize=(600, 400))
    document.addPageTemplates(PageTemplate(frames=frames, onPage=margins))
    style = ParagraphStyle(
        "body", fontSize=11, leading=14, spaceAfter=8, alignment=4 * is_justified
    )
    document.build([Paragraph(text, style) for text in texts])
    blocks = read_document(tmp_path / "a.pdf").blocks
    assert max(block.page for block in blocks) > 1
    assert "".join(b.gap + b.text for b in blocks).split("\n\n")[1:] == [
        "Harbour news",
        *texts,
        "Draft",
    ]


def test_a_sentence_runs_on_past_a_footnote_and_an_answer_knows_its_page(tmp_path):
    first = [(50, 120, "A tenant who has lost the key to the gate must report it to")]
    first += [(50, 90, "Keys are brass.", 8), (270, 40, "Page 1 of 2")]
    (passage,) = passages_of(
        write_pdf(tmp_path / "a.pdf", [first, ["the warden.", (270, 40, "Page 2 of 2")]])
    )
    assert passage.text.endswith("must report it to the warden.\n\nKeys are brass.")
    assert [
        passage.page_at(passage.text.index(word)) for word in ("report", "warden", "brass")
    ] == [1, 2, 1]


def test_numbers_that_differ_from_page_to_page_are_not_taken_for_page_numbers(read):
    (text,) = read(
        *([(50, 800, f"Invoice {1000 + n}"), (50, 40, f"Total {n * 7}")] for n in (1, 2))
    )
    assert text.split("\n\n") == ["Invoice 1001", "Total 7", "Invoice 1002", "Total 14"]


@pytest.mark.parametrize(
    ("before", "after", "joined"),
    [
        ("the code KT-", "4471 is", "the code KT-4471 is"),
        ("the main-", "tenance", "the maintenance"),
        ("an agree-", "ment", "an agreement"),
        ("AN AGREE-", "MENT", "AN AGREEMENT"),
        ("by e-", "mail", "by e-mail"),
        ("a land-", "hungry lord", "a land-hungry lord"),
        ("a land-", "ing", "a landing"),
        ("a full-", "price fare", "a full-price fare"),
        ("the part-", "ners", "the partners"),
        ("forty-", "two", "forty-two"),
        ("four-", "teen", "fourteen"),
        ("Anglo-", "Norman", "Anglo-Norman"),
        ("short-", "and long-term", "short- and long-term"),
        ("a dash -", "so", "a dash - so"),
        ("渡船", "很快", "渡船很快"),
    ],
)
def test_a_hyphen_goes_only_if_it_broke_a_word(before, after, joined):
    assert "".join(join_lines(before, after, {"agreement", "e-mail", "land"})) + after == joined


def test_hyphens_at_the_ends_of_real_lines(read):
    lines = [
        "The seal that fits the pump has the code ZX-",
        "1200 and it is always kept in the ware-",
        "house.",
    ]
    assert read(lines) == [
        "The seal that fits the pump has the code ZX-1200 and it is always kept in the warehouse."
    ]


@pytest.mark.parametrize(("other", "word"), [("the", "rust-proof"), ("har-", "rustproof")])
def test_a_long_text_that_breaks_no_word_keeps_its_hyphens(other, word, read):
    lines = ["each of the boats that use the harbour must pay a fee for"] * 40
    lines += [
        f"its berth and must keep to the speed limit in {other}",
        "bour and have a chain that is rust-",
        "proof.",
    ]
    assert read(lines)[-1].endswith(f"that is {word}.")


def test_columns_that_are_drawn_a_row_at_a_time(read):
    left = [
        "The boat shed by the river is",
        "looked after by a retired",
        "sailor from the next town.",
    ]
    right = ["The kiosk on the pier is run", "by two sisters and is", "shut on every wet day."]
    rows = [
        (x, 700 - 14 * n, lines[n]) for n in range(3) for x, lines in ((50, left), (320, right))
    ]
    assert read(rows) == [f"{' '.join(left)}\n\n{' '.join(right)}"]


def test_a_table_keeps_its_names_through_wrapped_and_empty_cells_and_overleaf(tmp_path):
    uses = ["Stationery and small tools for the workshop", "", "Travel"]
    rows = [(f"Grade {n}", uses[n % 3], f"£{n}50") for n in range(1, 40)]
    cells = [[Paragraph(cell) for cell in row] for row in [("Name", "Use", "Limit"), *rows]]
    SimpleDocTemplate(str(tmp_path / "a.pdf")).build(
        [Table(cells, 120, style=[("VALIGN", (0, 0), (-1, -1), "TOP")])]
    )
    blocks = read_document(tmp_path / "a.pdf").blocks
    assert [(b.cells, b.columns) for b in blocks] == [
        (row, ("Name", "Use", "Limit")) for row in rows
    ]
    assert (blocks[0].page, blocks[-1].page) == (1, 2)


def test_a_forms_values_stand_by_their_labels(read):
    def fill(canvas):
        for y, value in ((695, "Elm Hall"), (665, ""), (635, "2 June")):
            canvas.acroForm.textfield(value=value, x=200, y=y, height=18)
        canvas.acroForm.checkbox(checked=True, x=50, y=545, size=14)

    labels = [
        (50, 700, "Room:"),
        (50, 670, "Caterer:"),
        (50, 640, "Date:"),
        (70, 548, "Chairs are needed"),
    ]
    (text,) = read([*labels, fill])
    assert [line.rstrip(".") for line in text.split("\n\n")] == [
        "Room: Elm Hall",
        "Caterer:",
        "Date: 2 June",
        "☒ Chairs are needed",
    ]


def test_raised_marks_and_accents_that_are_drawn_apart(read):
    def after(text):
        return 50 + stringWidth(text, "Helvetica", 11)

    price = [(50, 700, "It is $45"), (after("It is $45"), 704, "2", 7)]
    town = [
        (50, 600, "In Malm"),
        (after("In Malm") + 1, 600, "¨"),
        (after("In Malm"), 600, "o now."),
    ]
    assert read(price + town) == ["It is $45²\n\nIn Malmö now."]


def test_a_page_on_its_side(read):
    lines = [(50, -100, "The ferry leaves from the north pier at"), (50, -114, "noon.")]
    assert read([lambda canvas: canvas.rotate(90), *lines]) == [
        "The ferry leaves from the north pier at noon."
    ]


def test_headings_are_known_by_their_size(tmp_path):
    body = [
        (50, 700 - 14 * n, "All of the boats that use the harbour must pay a fee.")
        for n in range(25)
    ]
    path = write_pdf(tmp_path / "a.pdf", [[(50, 760, "Rules", 20), (50, 730, "Fees", 15), *body]])
    assert [passage.heading for passage in passages_of(path)] == ["", "Rules > Fees"]


def test_pages_that_are_scanned_or_damaged_are_named(tmp_path):
    def scan(canvas):
        canvas.drawImage(ImageReader(Image.new("L", (4, 4))), 0, 0, 595, 842)

    path = write_pdf(tmp_path / "a.pdf", [["Open"], [scan], [scan, "Received"], ["Lost"]])
    before, _, after = path.read_bytes().rpartition(b"/Type /Page\n")
    path.write_bytes(before + b"/Type /Junk\n" + after)
    blocks, omissions = read_document(path)
    assert [block.text for block in blocks] == ["Open", "Received"]
    assert omissions == [
        "there is no text on pages 2, 3; if that is a scan, run OCR on it first",
        "page 4 could not be read, and may be damaged",
    ]


def test_many_threads_may_read_at_once(tmp_path):
    paths = [write_pdf(tmp_path / f"{n}.pdf", [[f"File {n}."]] * 5) for n in range(4)] * 10
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(texts_of, paths)) == list(map(texts_of, paths))


def test_a_line_that_two_pages_share_stays_in_its_sentences(read):
    def page(who):
        return [
            (50, 780, "The boat shed by the river is looked after by"),
            (50, 766, f"the {who}."),
        ]

    (text,) = read(page("sailor"), page("porter"))
    assert re.findall(r"looked after by the (\w+)", text) == ["sailor", "porter"]
