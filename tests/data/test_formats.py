import gzip
import json

import pytest

from qa_jax.data.sources import reading, records
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.sources.formats import read_examples, read_predictions
from qa_jax.errors import UserError
from tests.samples import squad_json

CONTEXT = "Zoë\u2028left in 1914.\r\nShe came back."
EXAMPLES = [Example("1", "When?", CONTEXT, (Gold("1914", 12),)), Example("2", "Why?", CONTEXT)]
ROWS = [
    {
        "id": "1",
        "question": "When?",
        "context": CONTEXT,
        "answers": {"text": ["1914"], "answer_start": [12]},
    },
    {
        "id": "2",
        "question": "Why?",
        "context": CONTEXT,
        "answers": {"text": [], "answer_start": []},
    },
]
RECORDS = [
    {**ROWS[0], "id": 1, "answers": [{"text": "1914", "answer_start": 12}]},
    {
        **ROWS[1],
        "id": 2,
        "answers": [],
        "plausible_answers": [{"text": "1914", "answer_start": 12}],
    },
]


def dumps(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


SHAPES = {
    "squad": dumps(squad_json(EXAMPLES), indent=1),
    "lines": "\n".join(map(dumps, ROWS)),
    "list": dumps(ROWS),
    "decimal offsets": dumps(ROWS).replace("[12]", "[12.0]"),
    "offsets as text": dumps(ROWS).replace("[12]", '["12"]'),
    "under data": dumps({"data": ROWS}),
    "records, integer ids and plausible answers": dumps(RECORDS),
    "untitled": dumps({"data": [{"paragraphs": [{"context": CONTEXT, "qas": RECORDS}]}]}),
    "one empty answer": dumps(
        [ROWS[0], {**ROWS[1], "answers": {"text": [""], "answer_start": [-1]}}]
    ),
}
SAVINGS = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n") + "\n\n").encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_form_reads_as_the_clean_file(tmp_path, shape, saving):
    (tmp_path / "data.json").write_bytes(SAVINGS[saving](SHAPES[shape]))
    assert read_examples(tmp_path / "data.json") == EXAMPLES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "is empty"),
        (b"[]", "no questions"),
        (dumps(ROWS).replace("[12]", "[12.5]").encode(), "expected a whole number, found '12.5'"),
        (SHAPES["squad"].encode()[:-30], r"line \d+, column \d+: broken or cut"),
        (gzip.compress(SHAPES["list"].encode())[:-9], "cut or damaged gzip"),
        (b"[" * 200_000, "nested too deeply"),
        (b"1" * 5000, "line 1"),
        (b'"text"', "expected an object or a list, found text"),
        (SHAPES["list"].encode("utf-16-le"), "save it as UTF-8"),
        (dumps([ROWS[0], ROWS[0]]).encode(), r"at \[1\]: the id '1' is repeated"),
        (
            f"{dumps(ROWS[0])}\n\n{dumps({**ROWS[1], 'question': None})}".encode(),
            "line 3, at question: expected text",
        ),
        (
            b'{"data": [{"paragraphs": [{"qas": []}]}]}',
            r'data\[0\].paragraphs\[0\]: "context" is missing',
        ),
        (
            dumps({**ROWS[0], "answers": {"text": ["a"], "answer_start": []}}).encode(),
            "differ in length",
        ),
        (dumps({**ROWS[0], "is_impossible": True}).encode(), "true, yet it has an answer"),
        (dumps({**ROWS[1], "is_impossible": False}).encode(), "false, yet it has no answer"),
        (b'{"id": 1, "id": 2}', "the key 'id' is repeated"),
        (b'{"id": 1, "question": "?", "context": "."}', '"answers" is missing'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_name_and_the_place(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(UserError, match=f"bad.json.*{message}"):
        read_examples(tmp_path / "bad.json")


def test_limits_hold_for_plain_and_gzipped_files(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_CONTEXT_CHARACTERS", 10)
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 1000)
    for content in (b" " * 1001, gzip.compress(b" " * 1001), SHAPES["list"].encode()):
        (tmp_path / "large").write_bytes(content)
        with pytest.raises(UserError, match="over the limit"):
            read_examples(tmp_path / "large")


def test_unlabelled_rows_need_neither_answers_nor_ids(tmp_path):
    (tmp_path / "rows").write_text('{"question": "a", "context": "b"}\n' * 2)
    assert read_examples(tmp_path / "rows", labelled=False) == [
        Example("0", "a", "b"),
        Example("1", "a", "b"),
    ]


def test_predictions_must_be_text(tmp_path):
    (tmp_path / "p.json").write_text('{"a": "x", "b": 0.3}')
    with pytest.raises(UserError, match="at b: expected text"):
        read_predictions(tmp_path / "p.json")
