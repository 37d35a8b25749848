"""Passages, their terms, and finding them."""

import itertools
import random

import pytest

from qa_jax import Passage, UserError
from qa_jax.documents.blocks import Heading, Paragraph, Row
from qa_jax.documents.index import Index
from qa_jax.documents.naming import about_those_named, as_read
from qa_jax.documents.passages import PASSAGE_WORDS, make_passages, passage_spans
from tests.documents.samples import write

FINDABLE = {
    "Who teaches the C++ course?": "In winter the robot club teaches a C++ course in the annex.",
    "Who teaches the C# course?": "Each summer a visitor from the town teaches the C# course.",
    "Where is the IT department?": "Since last spring the IT department has been in the stables.",
    "where is the it department": "Since last spring the IT department has been in the stables.",
    "How do I make a will?": "To make a will, you need two witnesses who are not in your family.",
    "What is in room A?": "The projector and the spare chairs are stored in room A.",
    "izmir": "İzmir is on the west coast.",
    "Zu\u0308rich": "ZURICH is by a lake.",
    "o\ufb03ce ther\u00admostat": "The thermostat is in the office.",
    "strasse": "Die Straße ist lang.",
    "किताब": "किताब मेज़ पर है",
    "图书馆几点开门？": "学校的图书馆每天早上八点开门。",
    "会議はどこですか": "次の会議は大阪で開かれます。",
    "ห้องสมุด": "ห้องสมุดเปิดแปดโมง",
    "주차장": "지하주차장은 밤 열 시에 닫습니다.",
    "책은 어디에 있나요?": "빌린 책을 일 층에 반납하세요.",
    "VPN": "집에서는 VPN으로 접속합니다.",
}
OTHERS = [
    "The cook teaches the course in room C.",
    "It is the sales department, and it will make it.",
    "In a room is a chair.",
    "कातिब आया",
    "食堂中午开门。",
    "식당은 주말에 쉽니다.",
]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    texts = dict.fromkeys([*FINDABLE.values(), *OTHERS])
    folder = write(tmp_path_factory.mktemp("docs"), {f"{n}.txt": t for n, t in enumerate(texts)})
    (index := Index(tmp_path_factory.mktemp("index"))).update([folder])
    return index


@pytest.mark.parametrize("question", FINDABLE)
def test_a_question_finds_its_passage_first(question, index):
    assert [passage.text for passage in index.search(question, 1)] == [FINDABLE[question]]


def test_a_question_is_never_taken_for_a_query(index):
    assert index.search('"lake" NOT* NEAR( ^ \ud800 \0', 1)[0].text == "ZURICH is by a lake."
    assert index.search("?", 5) == index.search("zebras", 5) == []
    assert len(index.search("किताब", 5)) == 1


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


def test_text_without_spaces_is_cut_as_short_and_at_its_sentences():
    text = "图书馆每天早上八点开门。" * 200
    passages = [text[start:end] for start, end in passage_spans(text)]
    assert all(len(p) <= 2 * PASSAGE_WORDS and p[0] + p[-1] == "图。" for p in passages)


def test_every_word_knows_its_page_and_every_passage_its_headings():
    rng, blocks = random.Random(0), []
    for page in range(1, 20):
        blocks += [Heading(f"H{page}", 1 + (page % 3 != 1), page)]
        blocks += [Paragraph(f"P{page} says so. " * rng.randint(1, 90) + "End.", page)]
    blocks.append(Row(("Tea", "3"), ("Drink", "Price"), 19))
    row, *prose = make_passages(blocks, "menu", "menu.pdf")
    assert (row.heading, row.page) == ("menu > H19", 19)
    for passage in prose:
        for page in range(1, 20):
            if (at := passage.text.find(f"P{page} ")) >= 0:
                assert passage.page_at(at) == page
                above = dict.fromkeys(["menu", f"H{page - (page - 1) % 3}", f"H{page}"])
                assert passage.heading_at(at) == " > ".join(above)
        top = passage.page - (passage.page - 1) % 3
        trail = dict.fromkeys(["menu", f"H{top}", f"H{passage.page}"])
        assert passage.heading.split(" > ") == list(trail)[: -passage.text.startswith("H") or None]


@pytest.mark.parametrize("seed", range(10))
def test_a_passage_knows_its_rows_cells_and_where_each_is_in_its_text(seed):
    rng, blocks = random.Random(seed), []
    for number in range(60):
        cells = [f"r{number}", *rng.choices(["", "1", "Room 1", "Note:", "It is. " * 9], k=3)]
        rng.shuffle(cells)
        columns = rng.choice([(), ("No.", "Kept for", "", "Price")])
        blocks += [Row(tuple(cell.strip() for cell in cells), columns), Paragraph("Some prose.")]
    shown = set()
    for passage in make_passages([*blocks, Row(("Due date", "May"))], "", "a.csv"):
        for row in passage.rows:
            shown.add(tuple((cell.column, cell.text) for cell in row.cells))
            assert "prose" not in passage.text[row.start : row.end]
            for _, text, start in row.cells:
                if 0 <= start <= len(passage.text) - len(text):
                    assert passage.text[start:].lower().startswith(text.lower())
    for row in blocks[::2]:
        pairs = zip(row.columns or [""] * 4, row.cells, strict=True)
        assert tuple(pair for pair, _ in itertools.groupby(pairs) if pair[1]) in shown
    assert (("", "Due date"), ("", "May")) in shown


def test_a_very_long_row_is_not_stored_again_with_each_of_its_passages():
    passages = list(
        make_passages([Row(("Tea", "Good. " * 2000 + "Hot."), ("Drink", "Notes"))], "", "a.csv")
    )
    assert len(passages) > 10
    for passage in passages[1:]:
        assert passage.rows[0].cells == (("Notes", passage.text, 0),)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (None, "abc"),
        ("*.MD", "b"),
        ("contracts", "ab"),
        ("contracts/*.txt", "a"),
        ("acme*", "a"),
        (["acme*", "notes [2].txt"], "ac"),
        ("CME", "a"),
        ("Notes 2", "c"),
        ("acmé", "a"),
        (".md", "b"),
        ("acme contract", "a"),
        ('"Contracts\\old"', "b"),
        ("x.md", "b"),
        ("ontract", "ab"),
        ("o", "c"),
        (["cme", "*.md"], "ab"),
    ],
)
def test_a_search_can_be_limited_to_some_files(files, expected, tmp_path):
    texts = {"contracts/Acme.txt": "Fee a", "contracts/old/x.md": "Fee b", "notes [2].txt": "Fee c"}
    index = Index.of([write(tmp_path / "private/files", texts)])
    assert "".join(sorted(p.text[-1] for p in index.search("fee", 5, files))) == expected
    assert index.search("fee", 1, files)[0].text[-1] in expected
    for absent in ("acne", "*.tx", "-", "rivate"):
        with pytest.raises(UserError, match="no document matches"):
            index.search("fee", 5, absent)


def test_a_whole_name_means_that_file_alone_and_a_skipped_one_gives_its_reason(tmp_path):
    texts = {"a.txt": "Fee a", "data.txt": "Fee b", "scan.pdf": "%PDF-1.4"}
    index = Index.of([write(tmp_path, texts)])
    assert [found.text for found in index.search("fee", 5, "A.TXT")] == ["Fee a"]
    with pytest.raises(UserError, match=r"scan\.pdf cannot be read"):
        index.search("fee", 5, "scan")


def test_a_documents_name_and_folders_are_searched_too(tmp_path):
    index = Index.of(
        [write(tmp_path, {"leases/boat_shed.txt": "Rent is £9.", "hall.txt": "Rent is £5."})]
    )
    (found,) = index.search("shed lease", 5)
    assert (found.heading, found.text) == ("leases > boat shed", "Rent is £9.")
    assert Index.of([write(tmp_path, {"19.txt": "Rent is £2."})]).search("COVID-19", 5) == []


ACME = Passage(
    "We hire Acme Boats as the Supplier. The fee is £9.", "acme-boats.pdf", 1, "acme boats"
)
ZETA = Passage("We hire Zeta as the Supplier. The fee is £5 for boats.", "zeta.pdf", 1, "zeta")
NOTE = Passage("The contact at Acme is Ada.", "contacts.txt", None, "contacts")


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is the fee for Acme?", [ACME, NOTE]),
        ("acme fee", [ACME, NOTE]),
        ("Is Zeta dearer than Acme?", [ACME, ZETA, NOTE]),
        ("What is the fee for boats?", [ACME, ZETA, NOTE]),
        ("What is the fee for Ada?", [ACME, ZETA, NOTE]),
    ],
)
def test_a_question_that_names_a_document_leaves_out_the_others(question, expected):
    assert about_those_named(question, [ACME, ZETA, NOTE]) == expected


@pytest.mark.parametrize(
    ("question", "found", "read"),
    [
        ("What is the fee for Acme Boats?", [ACME], "What is the fee?"),
        ("What is Acme's fee?", [ACME], "What is the fee?"),
        ("When does the Acme contract end?", [ACME], "When does the contract end?"),
        ("What is the fee for Acme?", [ACME, NOTE], None),
        ("What is the fee for Zeta?", [ACME], None),
        (
            "What is the fee for Acme?",
            [Passage("The fee for Acme is £9, or £5.", "acme.txt")],
            None,
        ),
    ],
)
def test_the_reader_is_spared_a_name_that_only_picks_the_document(question, found, read):
    assert as_read(question, found) == (read or question)


def test_a_named_files_passage_is_kept_even_with_no_heading():
    found = [Passage("The fee is 9 euros.", f"{name}.txt") for name in ("alder", "birch")]
    assert about_those_named("What is the fee for Alder?", found) == found[:1]
