"""What a person reads on a PDF's page: nothing that is hidden, and all that is not."""

import pytest
from PIL import Image, ImageDraw
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import cidfonts, pdfmetrics
from reportlab.pdfbase.pdfmetrics import stringWidth

from qa_jax.documents.blocks import Heading
from qa_jax.documents.formats import read_document
from tests.documents.samples import texts_of, write_pdf

SENTENCE = "The fee is 740 euros a year."
WITHOUT = "The fee is a year."
LEFT = 50 + stringWidth("The fee is ", "Helvetica", 11)
WIDTH = stringWidth("740 euros", "Helvetica", 11)
BOX = f"{LEFT - 1} 697 {WIDTH + 2} 13 re"
RECT = f"/Rect[{LEFT - 1} 697 {LEFT + WIDTH + 1} 710]"
QUAD = f"/QuadPoints[{LEFT} 710 {LEFT + WIDTH} 710 {LEFT} 697 {LEFT + WIDTH} 697]"
PICTURE = "BI/W 1/H 1/BPC 8/CS/G ID A EI"
HEBREW = "אבגדהוזחטיךכלםמןנסעףפץצקרשת"


def show(text, x=50, y=700, size=11, font="F", before=""):
    return f" q {before} BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET Q "


LINE, VISIBLE = show(SENTENCE), show("Boats pay.", y=750)
IN_PARTS = show("The fee is ") + "{}" + show(" a year.", LEFT + WIDTH)
AMOUNT = show("740 euros", LEFT)


@pytest.fixture
def read(tmp_path):
    """The text of a page that is written in PDF's own operators, which PDFium did not write."""

    def page(content, entries="", form="", form_entries="", fields=""):
        names = " ".join(f"/uni{ord(letter):04X}" for letter in HEBREW)
        font = "/Type/Font/Subtype/Type1/BaseFont"
        resources = f"""/Resources<</Font<</F<<{font}/Helvetica>>/B<<{font}/Helvetica-Bold>>
            /H<<{font}/Helvetica/FirstChar 32/LastChar 218/Widths[{"550 " * 187}]
                /Encoding<</Differences[192 {names}]>> >>
            /S<<{font}/Symbol/ToUnicode 9 0 R>> >>
            /ExtGState<</Faint<</ca 0.3>>/Clear<</ca 0>>/Marker<</BM/Multiply>> >>
            /Properties<</On 5 0 R/Off 6 0 R>>/XObject<</Form 7 0 R>> >>"""
        objects = [
            f"/Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{fields}]>>"
            "/OCProperties<</OCGs[5 0 R 6 0 R]/D<</OFF[6 0 R]>> >>",
            "/Type/Pages/Count 1/Kids[3 0 R]",
            f"/Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R{resources}{entries}",
            ("", content),
            "/Type/OCG/Name(English)",
            "/Type/OCG/Name(Draft)",
            (f"/Subtype/Form/BBox[0 0 595 842]{resources}{form_entries}", form),
            "/Subtype/Widget/FT/Ch/Ff 131072/T(berth)/V(B2)/Rect[150 695 300 713]"
            "/Opt[[(B1)(North quay)][(B2)(South quay)]]",
            ("", "1 beginbfchar <6D> <F06D> endbfchar"),
        ]
        file = "%PDF-1.7\n"
        for number, one in enumerate(objects, 1):
            head, stream = (one, None) if isinstance(one, str) else one
            tail = ">>" if stream is None else f"/Length {len(stream)}>>stream\n{stream}\nendstream"
            file += f"{number} 0 obj<<{head}{tail}\nendobj\n"
        (tmp_path / "a.pdf").write_text(f"{file}trailer<</Root 1 0 R>>\n%%EOF", "latin-1")
        return " ".join(" ".join(texts_of(tmp_path / "a.pdf")).split())

    return page


@pytest.mark.parametrize(
    "page",
    [
        pytest.param({"content": f"{LINE} {BOX} f"}, id="black box"),
        pytest.param({"content": f"{LINE} 1 g {BOX} f"}, id="white box"),
        pytest.param({"content": f"{BOX} f {LINE}"}, id="black on black"),
        pytest.param({"content": f"{LINE} 13 w {LEFT} 703 m {LEFT + WIDTH} 703 l S"}, id="pen"),
        pytest.param(
            {"content": f"{LINE} {WIDTH + 2} 0 0 13 {LEFT - 1} 697 cm {PICTURE}"},
            id="picture",
        ),
        pytest.param(
            {"content": f"{LINE} 1 0 0 1 0 -90 cm /Form Do", "form": f"1 0 0 1 0 90 cm {BOX} f"},
            id="box in a form",
        ),
        pytest.param(
            {"content": f"{LINE} {BOX} f", "entries": "/Rotate 90/CropBox[20 300 400 800]"},
            id="box on a turned and cropped page",
        ),
        pytest.param({"content": IN_PARTS.format(f"q 1 g {AMOUNT} Q")}, id="white on white"),
        pytest.param({"content": IN_PARTS.format(f"q 3 Tr {AMOUNT} Q")}, id="invisible"),
        pytest.param({"content": IN_PARTS.format(f"q /Clear gs {AMOUNT} Q")}, id="clear"),
        pytest.param({"content": IN_PARTS.format(f"q 0 0 9 9 re W n {AMOUNT} Q")}, id="clipped"),
        pytest.param({"content": IN_PARTS.format(f"/OC /Off BDC {AMOUNT} EMC")}, id="layer"),
        pytest.param(
            {"content": IN_PARTS.format("/Form Do"), "form": AMOUNT, "form_entries": "/OC 6 0 R"},
            id="form in a layer",
        ),
        pytest.param({"content": f"{LINE} {LEFT} 703 m {LEFT + WIDTH} 703 l S"}, id="line"),
        pytest.param({"content": f"{LINE} 1 0 0 rg {LEFT} 702.6 {WIDTH} 0.6 re f"}, id="thin box"),
        *(
            pytest.param(
                {"content": LINE, "entries": f"/Annots[<</Subtype/{one}{RECT}>>]"}, id=one[:6]
            )
            for one in (
                f"StrikeOut{QUAD}",
                f"Redact{QUAD}",
                f"Highlight/C[0 0 0]{QUAD}",
                "Square/IC[0 0 0]",
            )
        ),
    ],
)
def test_what_is_hidden_or_struck_out_is_not_read(page, read):
    assert read(**page) == WITHOUT


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            {"content": f"{LINE} {LEFT} 698.5 m {LEFT + WIDTH} 698.5 l S"}, id="underline"
        ),
        pytest.param({"content": f"{LINE} 20 703 m 560 703 l S"}, id="rule through it"),
        pytest.param({"content": f"{LINE} {BOX} S"}, id="frame"),
        pytest.param({"content": f"{LINE} 0 0 595 842 re 30 30 535 780 re f*"}, id="filled border"),
        pytest.param({"content": f"q 1 1 0 rg {BOX} f Q {LINE}"}, id="highlight under it"),
        pytest.param({"content": f"{LINE} /Marker gs 1 1 0 rg {BOX} f"}, id="highlight over it"),
        pytest.param({"content": f"{LINE} /Faint gs {BOX} f"}, id="shade over it"),
        pytest.param({"content": f"{LINE} /OC /Off BDC {BOX} f EMC"}, id="box in a hidden layer"),
        pytest.param({"content": f"40 690 300 25 re f 1 g {LINE}"}, id="white on a dark bar"),
        pytest.param(
            {"content": f"0 0.5 0 rg 40 690 300 25 re f 1 0 0 rg {LINE}"}, id="red on green"
        ),
        pytest.param({"content": f"0.85 g {LINE}"}, id="pale"),
        pytest.param({"content": f"1 g 1 Tr 0.3 w {LINE}"}, id="outlined"),
        pytest.param({"content": f"/OC /On BDC {LINE} EMC"}, id="layer"),
        pytest.param(
            {"content": "0.4 0 0 0.4 9 9 cm /Form Do", "form": LINE}, id="small, in a form"
        ),
        pytest.param({"content": "/Form Do", "form": LINE * 2}, id="twice, in a form"),
        *(
            pytest.param(
                {"content": LINE, "entries": f"/Annots[<</Subtype/{one}{RECT}>>]"}, id=one[:6]
            )
            for one in (
                f"Highlight/C[1 1 0]{QUAD}",
                f"Underline{QUAD}",
                f"StrikeOut/F 2{QUAD}",
                "Square",
            )
        ),
    ],
)
def test_what_is_only_marked_or_coloured_is_read(page, read):
    assert read(**page) == SENTENCE


@pytest.mark.parametrize("size", [4, 11, 40])
def test_every_letter_and_sign_is_seen_on_a_dark_bar(size, read):
    text = r"Lil 1.5, I-T_o: 'H' = 7; a/b \(c\) !"
    seen = read(f"0 600 595 200 re f 1 g {show(text, 10, size=size)}")
    assert seen == text.replace("\\", "").replace("'", "’")


def test_hidden_text_under_other_text_is_told_from_it(read):
    layers = f"/OC /On BDC {LINE} EMC /OC /Off BDC {show('No fee was agreed on yet.')} EMC"
    assert read(layers) == SENTENCE
    retyped = f"{show('No fee was agreed on yet.')} q 1 g 40 690 300 25 re f Q {LINE}"
    assert read(retyped) == read("/Form Do", form=retyped) == SENTENCE


def test_a_box_parts_the_digits_beside_it_and_a_struck_digit_does_not(read):
    digit = stringWidth("4", "Helvetica", 11)
    assert "7 0 euros" in read(f"{LINE} {LEFT + digit} 697 {digit} 13 re f")
    assert "70 euros" in read(f"{LINE} {LEFT + digit} 703 {digit} 0.5 re f")


def test_text_that_is_cropped_away_is_not_read(read):
    assert read(VISIBLE + LINE, "/CropBox[0 730 595 842]") == "Boats pay."
    assert read(LINE, f"/CropBox[0 0 {LEFT + 7} 842]") == "The fee is 740"


def test_an_underline_does_not_strike_out_the_index_that_it_crosses(read):
    rules = "50 698.5 16.5 0.5 re f 66.5 698.5 4 0.5 re f"
    assert read(f"{show('CO')} {show('2', 66.5, 697, 7)} {rules}") == "CO₂"


@pytest.mark.parametrize("is_under_the_scan", [False, True])
@pytest.mark.parametrize("mark", [None, "highlight", "box"])
def test_ocr_is_read_wherever_its_scan_is_seen(is_under_the_scan, mark, tmp_path):
    def scan(canvas):
        ImageDraw.Draw(image := Image.new("L", (595, 842), 255)).text((50, 132), SENTENCE)
        canvas.drawImage(ImageReader(image), 0, 0, 595, 842)

    def ocr(canvas):
        canvas.setFont("Helvetica", 11)
        canvas.drawString(50, 700, SENTENCE, mode=0 if is_under_the_scan else 3)

    def cover(canvas):
        canvas.setFillGray(0, 1 if mark == "box" else 0.2)
        canvas.rect(LEFT - 1, 697, WIDTH + 2, 13, stroke=0, fill=1)

    steps = [*([ocr, scan] if is_under_the_scan else [scan, ocr]), *[cover] * bool(mark)]
    assert texts_of(write_pdf(tmp_path / "a.pdf", [steps])) == [
        WITHOUT if mark == "box" else SENTENCE
    ]


def test_letters_of_a_font_that_this_machine_may_lack_are_kept(tmp_path):
    def draw(canvas):
        canvas.rect(40, 690, 300, 25, fill=1)
        canvas.setFillGray(1)
        canvas.setFont("HeiseiMin-W3", 11)
        canvas.drawString(50, 700, "渡船は正午に出る")

    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("HeiseiMin-W3"))
    assert texts_of(write_pdf(tmp_path / "a.pdf", [[draw]])) == ["渡船は正午に出る"]


def test_text_that_is_drawn_twice_is_read_once(read):
    lines = [f"Pier {n} is shut." for n in range(8)]
    copies = (show(line, 50 + d, 700 - 30 * n - d) for d in (1, 0) for n, line in enumerate(lines))
    assert read("".join(copies)) == " ".join(lines)
    advance = stringWidth("l", "Helvetica", 11)
    assert read("".join(show("l", 50 + n * advance) for n in range(3))) == "lll"


def test_a_watermark_is_read_once_and_breaks_no_sentence(tmp_path):
    def stamp(canvas):
        canvas.saveState()
        canvas.rotate(30)
        canvas.setFont("Helvetica", 30)
        canvas.drawString(380, 520, "SAMPLE")
        canvas.restoreState()

    lines = ["A tenant who has lost the key to the gate must report it to", "the warden."]
    pages = [[(50, 760, "Keys", 20), stamp, (50, 700, lines[0])], [stamp, (50, 700, lines[1])]]
    assert texts_of(path := write_pdf(tmp_path / "a.pdf", pages)) == [
        f"Keys\n\n{' '.join(lines)}\n\nSAMPLE"
    ]
    assert read_document(path).blocks[-2] == Heading("", 1)


def test_a_drop_down_gives_the_label_that_it_shows(read):
    assert read(show("Berth:"), "/Annots[8 0 R]", fields="8 0 R").rstrip(".") == "Berth: South quay"


def test_a_symbol_that_word_left_as_a_private_code_is_read(read):
    page = "BT 50 700 Td /F 11 Tf (Take 5 ) Tj /S 11 Tf (m) Tj /F 11 Tf (g) Tj ET"
    assert read(page) == "Take 5 µg"


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("המחיר הוא 1,250 שקל ליום.", ".םויל לקש 1,250 אוה ריחמה"),
        ("שלחו קובץ Word Online עד 17:30 היום", "םויה 17:30 דע Word Online ץבוק וחלש"),
        ("המחיר (כולל מס) נמוך", "ךומנ )סמ ללוכ( ריחמה"),
        ("המחיר (כולל מס) נמוך", "ךומנ (סמ ללוכ) ריחמה"),
        ("The sign says חדר 12 סגור at the door", "The sign says רוגס 12 רדח at the door"),
    ],
)
def test_a_script_that_runs_from_the_right_is_read_as_it_was_typed(typed, shown, read):
    shown = shown.replace("(", r"\(").replace(")", r"\)")
    assert (
        read(show(shown.translate({ord(c): 192 + n for n, c in enumerate(HEBREW)}), font="H"))
        == typed
    )


@pytest.mark.parametrize("label_font", [("B", 11), ("F", 8)])
def test_labels_above_values_name_them(label_font, read):
    rows = [("Seller", "Buyer", "Agent"), ("Acme", "Orrin Ltd", "Ada Voss")]
    rows += [("Port", "Ship", "Master"), ("Bergen", "Heron", "Jon Aas")]
    page = "".join(
        show(cell, 50 + 150 * n, 700 - 17 * at, *(("F", 11) if at % 2 else label_font)[::-1])
        for at, row in enumerate(rows)
        for n, cell in enumerate(row)
    )
    assert (
        read(page) == "Seller: Acme. Buyer: Orrin Ltd. Agent: Ada Voss. "
        "Port: Bergen. Ship: Heron. Master: Jon Aas."
    )


@pytest.mark.parametrize("font", ["F", "B"])
def test_a_header_on_two_lines_is_one(font, read):
    rows = [("Boat", "Hourly", "Top"), ("", "rate", "speed"), ("Punt", "£9", "3 knots")]
    page = "".join(
        show(cell, 50 + 150 * n, 700 - 14 * at, font=font if at < 2 else "F")
        for at, row in enumerate(rows)
        for n, cell in enumerate(row)
    )
    assert (
        read(page)
        == "Boat: Punt. The hourly rate for Punt is £9. The top speed for Punt is 3 knots."
    )


@pytest.mark.parametrize("drop", [7, 14])
def test_a_name_on_two_lines_may_stand_above_the_others(drop, read):
    cells = [
        ("Boat", 50, 714 - drop),
        ("Hourly", 200, 714),
        ("rate", 200, 700),
        ("Pier", 350, 714 - drop),
    ]
    cells += [("Punt", 50, 680), ("£9", 200, 680), ("East", 350, 680)]
    assert read("".join(show(*cell) for cell in cells)) == (
        "Boat: Punt. The hourly rate for Punt is £9. The pier for Punt is East."
    )
