"""HTML, Markdown and plain text, and the tables that all formats share."""

import pytest

from qa_jax import UserError
from qa_jax.documents import formats
from qa_jax.documents.blocks import Row
from qa_jax.documents.formats import read_document
from qa_jax.documents.formats.tables import table_blocks
from tests.documents.samples import passages_of, texts_of, write


@pytest.fixture
def read(tmp_path):
    return lambda name, content, encoding=None: texts_of(
        write(tmp_path, {name: content}) / name, encoding
    )


@pytest.mark.parametrize(
    ("markup", "seen"),
    [
        (
            "<style>p {}</style><script>x()</script><!-- no --><p>Ask <b>Malm&ouml;</b>\n now",
            "Ask Malmö now",
        ),
        ("<title>Fees</title><h1>Fees</h1>a<br>b<pre>c  d</pre>", "Fees\n\na\nb\n\nc  d"),
        ("10<sup>-3</sup> of H<sub>2</sub>O on the 4<sup>th</sup>", "10⁻³ of H₂O on the 4th"),
        ("$45<sup>2</sup>, $6<sup>a</sup>", "$45², $6ᵃ"),
        ("$45<sup><a href=#n2>2</a></sup>, $6<a href=#n3><sup>3</sup></a>", "$45, $6"),
        ("$45<span style='vertical-align: super'>2</span>", "$45²"),
        ("<style>.c1 {vertical-align:super}</style>10<span class=c1>6</span> m", "10⁶ m"),
        ("<a href=#limits>Above 10<sup>6</sup></a>", "Above 10⁶"),
        ("<span style='DISPLAY: none'>0007</span>7 <i hidden>old</i><del>9</del>euros", "7 euros"),
        ("<div hidden><p hidden>a</p><script>b</script></div>c", "c"),
        (
            "<style>.k {display:none} @media print {p {display:none}}</style><p><b class=k>0</b>7",
            "7",
        ),
        (
            "<style>.tab {display:none} .tab:target {display:block}</style><p class=tab>A tab",
            "A tab",
        ),
        ("<svg><use xlink:href=#i /></svg>Open<p hidden>Shut", "Open"),
        (
            "<style>.a {display:none} p {display:block}</style><script></script><p class=a>0<p>7",
            "7",
        ),
        (
            "<style>.a {display:none !important} #b {display:block}</style><p class=a id=b>0<p>7",
            "7",
        ),
        ("<style>p {display:none} @media print {p {display:block}}</style><p>0</p>7", "7"),
        ("<style>p {display:none} @media (min-width:9em) {p {display:block}}</style><p>7", "7"),
        ("<style>@media screen {p {display:none}}</style><p>0<p style=display:block>7", "7"),
        (
            "<style>.a{display:none} .a.is-open{display:flex}</style><script></script><p class=a>7",
            "7",
        ),
        ("<style>#a {display:none}</style><script>$('#a').show()</script><p id=a>7", "7"),
        ("<style>div {display:none}</style><script></script><div><h1>Fees</h1></div>", "Fees"),
        ("<style>.was {text-decoration: red line-through}</style><b class=was>9</b> 7", "7"),
        ("<style>:not(:checked) ~ b {display:none}</style><input type=checkbox><b>7", "7"),
        ("<details><summary>Who</summary>Ada</details>", "Who\n\nAda"),
        ("<h3>Is it free?</h3> <p style=display:none>Yes", "Is it free?\n\nYes"),
        ("<h3><button>Fees</button></h3><p hidden>None", "Fees\n\nNone"),
        ("<a aria-controls=more>More</a><hr><p id=more hidden>Tea", "More\n\nTea"),
        ("<nav><a>Home</a> | <a>Help</a></nav><p>Open", "Open"),
        ("<nav><a>Home</a><p>Ask <a>the porter</a>.", "Ask the porter."),
        (
            "<ol start=3><li>Pay<ol type=i><li>now<li>later</ol><li>Go</ol>",
            "3. Pay\n\ni. now\n\nii. later\n\n4. Go",
        ),
        ("<table><tr><td><h1>News</h1><p>None<td>Today</table>", "News\n\nNone\n\nToday"),
        ("ther&shy;mo&shy;stat o\ufb03ce Zu\u0308rich", "thermostat office Zürich"),
        pytest.param("<span>" * 5000 + "Deep", "Deep", id="unclosed tags"),
    ],
)
def test_a_page_gives_what_a_browser_shows(markup, seen, read):
    assert read("a.html", markup) == [seen]


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("<meta charset=latin1>", "cp1252", "It’s €3"),
        ("<meta charset='gb2312'>", "gbk", "朱镕基"),
        ("<meta http-equiv=Content-Type content='text/html; charset=Shift_JIS'>", "cp932", "①日本"),
        ("<?xml version='1.0' encoding='euc-kr'?>", "cp949", "똠방"),
        ("<!-- <meta charset=koi8-r> --><meta charset=utf-16>", "utf-8", "Malmö"),
        ("<meta charset=latin1>", "utf-16", "Malmö"),
        ("<meta name=summary content='Set charset=koi8-r'><meta charset=utf-8>", "utf-8", "Malmö"),
        ("<meta content='text/html; charset=latin1' http-equiv=Content-Type>", "cp1252", "€3"),
        ("<meta charset=no-such-thing>", "utf-8", "Malmö"),
    ],
)
def test_an_encodings_label_means_what_it_means_to_a_browser(label, codec, text, read):
    assert read("a.htm", f"{label}<p>{text}".encode(codec)) == [text]


def test_bytes_that_do_not_fit_their_label_are_reported(tmp_path):
    write(tmp_path, {"a.html": b"<meta charset=utf-8>Malm\xf6"})
    assert read_document(tmp_path / "a.html").omissions == [
        "1 of its characters could not be decoded"
    ]


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.html"])
def test_text_in_another_encoding_needs_its_name(name, read):
    with pytest.raises(UserError, match="give its --encoding"):
        read(name, "Malmö".encode("cp1252"))
    assert read(name, "Malmö".encode("cp1252"), "cp1252") == ["Malmö"]
    assert read(name, "Zoë said ”so”", "cp1252") == ["Zoë said ”so”"]


@pytest.mark.parametrize(
    ("markdown", "seen"),
    [
        (
            "---\nlayout: page\n---\n# Keys\n<!-- 30 -->\nFor <b>90</b> [days](x).",
            "Keys\n\nFor 90 days.",
        ),
        (
            "Use <script> and <name> tags.\n\nAda does.",
            "Use <script> and <name> tags.\n\nAda does.",
        ),
        ("It is ~~$50~~ $45[^1].\n\n[^1]: With tax.", "It is $45.\n\n1. With tax."),
    ],
)
def test_markdown_gives_what_it_renders_as(markdown, seen, read):
    assert read("a.md", markdown) == [seen]


def test_a_file_past_the_limit_is_refused_by_name(read, monkeypatch):
    monkeypatch.setattr(formats, "MOST_TEXT_BYTES", 10**6)
    with pytest.raises(UserError, match=r"a\.txt is over the limit of 1 MB"):
        read("a.txt", "a " * 500_001)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("a.md", "|Town|Bus fare|VAT|\n|-|-|-|\n|Leeds||£2|\n|York|£2||"),
        (
            "a.html",
            "<table><tr><th>Town<th>Bus fare<th>VAT<tr><th>Leeds<td><td>£2<tr><td>York<td>£2",
        ),
        (
            "a.html",
            "<table><tr><td>Town<td>Bus fare<td>VAT<tr><td>Leeds<td><td>£2<tr><td>York<td>£2",
        ),
        ("a.csv", "Town;Bus fare;VAT\nLeeds;;£2\nYork;£2;\n"),
    ],
)
def test_a_value_keeps_its_row_and_column_and_an_empty_cell_stays_empty(name, table, read):
    assert read(name, table) == [
        "Town: Leeds. The VAT for Leeds is £2.",
        "Town: York. The bus fare for York is £2.",
    ]


@pytest.mark.parametrize("header", ["Item | Value", "FIELD | DETAILS", " | Answer"])
def test_a_header_that_names_nothing_reads_as_no_header(header, read):
    rows = "\n|---|---|\n| Tenant | Jo Weber |\n| Notice period | 6 months |\n"
    (text,) = read("a.md", f"| {header} |{rows}")
    assert text == "Tenant: Jo Weber.\n\nThe notice period is 6 months."


def test_every_row_of_a_long_table_without_end_tags_has_its_names(tmp_path):
    rows = "".join(f"<tr><td>Pier {n}<td>{n}" for n in range(2000))
    write(tmp_path, {"a.html": f"<table><caption>Piers</caption><tr><th>Name<th>Berths{rows}"})
    *passages, _caption = passages_of(tmp_path / "a.html")
    assert [(p.heading, p.text) for p in passages] == [
        ("Piers", f"Name: Pier {n}. The berths for Pier {n} is {n}.") for n in range(2000)
    ]


def test_a_caption_names_its_own_table_alone(tmp_path):
    rows = "<tr><th>City<th>Rate<tr><td>Leeds<td>9</table>"
    write(tmp_path, {"a.html": f"<h6>Pay</h6><table><caption>2023</caption>{rows}<table>{rows}"})
    *in_tables, prose = passages_of(tmp_path / "a.html")
    assert [passage.heading for passage in in_tables] == ["Pay > 2023", "Pay"]
    assert prose.text == "Pay\n\n2023"


def test_merged_cells_name_all_that_they_cover(read):
    table = """<table><tr><th rowspan=2>Town<th colspan=2>Fare<tr><th>by day<th>by night
        <tr><td rowspan=2>Leeds<td colspan=2>£2<tr><td>£3<td>£4"""
    assert read("a.html", table) == [
        "Town: Leeds. The fare by day for Leeds is £2. The fare by night for Leeds is £2.",
        "Town: Leeds. The fare by day for Leeds is £3. The fare by night for Leeds is £4.",
    ]


@pytest.mark.parametrize(
    ("grid", "columns"),
    [
        ([("Town", "Fare"), ("Leeds", "£2"), ("York", "£3")], ("Town", "Fare")),
        ([("Fares", "", ""), ("", "2030", "2031"), ("Leeds", "£2", "£3")], ("", "2030", "2031")),
        ([("Seller", "Acme"), ("Date", "3 May 2031"), ("Total", "£3")], ()),
        ([("Number", "A-1"), ("Total", "£3")], ()),
        ([("Name:", "Ada", "Town:", "York"), ("Age:", "36", "Job:", "cook")], ()),
        ([("Leeds", "£2", "£3"), ("York", "£4", "£5")], ()),
    ],
)
def test_an_unmarked_header_is_told_from_labels_and_values(grid, columns):
    *_, last = table_blocks(list(map(Row, grid)))
    assert last == Row(grid[-1], columns)


@pytest.mark.parametrize(
    ("link", "seen"),
    [
        ("href='own%20style.css?v=2'", "7"),
        ("href=../shared.css", "7"),
        ("href=/shared.css", "7"),
        ("href=../shared.css media=print", "0\n\n7"),
        ("href=imports.css", "7"),
        ("href=missing.css", "0\n\n7"),
        ("href=../../outside.css", "0\n\n7"),
        ("href=link.css", "0\n\n7"),
        ("href=//localhost/shared.css", "0\n\n7"),
    ],
)
def test_a_linked_style_sheet_counts_if_it_is_in_the_folder(link, seen, tmp_path):
    names = ("outside.css", "site/shared.css", "site/pages/own style.css")
    write(tmp_path, dict.fromkeys(names, ".old { display: none }"))
    write(tmp_path, {"site/pages/a.html": f"<link rel=stylesheet {link}><p class=old>0<p>7"})
    write(tmp_path, {"site/pages/imports.css": "@import 'imports.css'; @import url(/shared.css);"})
    (tmp_path / "site/pages/link.css").symlink_to(tmp_path / "outside.css")
    blocks = read_document(tmp_path / "site/pages/a.html", folder=tmp_path / "site").blocks
    assert "\n\n".join(block.text for block in blocks) == seen


@pytest.mark.parametrize(
    ("more", "columns"),
    [
        (["", "Name,Post,Town", "Ada,cook,York"], ("Name", "Post", "Town")),
        (["", "Raft,n/a,free", "Tub,1,£2"], ("Boat", "Seats", "Fee")),
        (["Raft,some,ask", "Tub,1,£2"], ("Boat", "Seats", "Fee")),
        (["", "Raft,2,£1", "Tub,1,£2"], ("Boat", "Seats", "Fee")),
    ],
)
def test_a_second_table_is_told_from_more_rows_of_the_first(more, columns):
    lines = ["Boat,Seats,Fee", "Punt,4,£9", "Skiff,2,£7", *more]
    *_, last = table_blocks([Row(tuple(line.split(","))) for line in lines])
    assert last.columns == columns


@pytest.mark.parametrize(
    ("second", "columns"),
    [
        (("", "count", "(a day)"), ("Boat", "Seat count", "Fee (a day)")),
        (("Raft", "some", "ask"), ("Boat", "Seat", "Fee")),
    ],
)
def test_a_headers_second_line_is_told_from_a_first_row(second, columns):
    *_, last = table_blocks([Row(("Boat", "Seat", "Fee")), Row(second), Row(("Punt", "4", "£9"))])
    assert last.columns == columns
