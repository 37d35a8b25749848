"""The exports of Label Studio and doccano."""

import csv
import json

import pytest

from qa_jax.data.sources.examples import Gold
from qa_jax.data.sources.formats import read_examples
from qa_jax.errors import UserError

ASKED = {"question": "When?", "text": "The mill opened in 1998."}
YEAR, PHRASE = Gold("1998", 19), Gold("in 1998", 16)
# For each task, each annotation's answers: two annotators, no span, and no annotation.
TASKS = [[[YEAR], [], [PHRASE, YEAR]], [[]], []]


def read(tmp_path, rows):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return [example.answers for example in read_examples(tmp_path / "a.jsonl")]


def span(gold, with_text=True):
    offsets = {"start": gold.start, "end": gold.start + len(gold.text), "labels": ["Answer"]}
    return offsets | ({"text": gold.text} if with_text else {})


def task(number, results, asked=ASKED):
    return {"id": number, "data": asked, "annotations": [{"result": one} for one in results]}


@pytest.mark.parametrize("with_text", [True, False])
def test_label_studios_full_export(with_text, tmp_path, caplog):
    tasks = [
        task(number, [[{"value": span(gold, with_text)} for gold in golds] for golds in done])
        for number, done in enumerate(TASKS)
    ]
    tasks.append(task(3, []) | {"annotations": [{"result": [], "was_cancelled": True}]})
    tasks.append(task(4, [[{"from_name": "answer", "value": {"text": ["1998"]}}]]))
    tasks.append(task(5, [[{"from_name": "comment", "value": {"text": ["Unclear"]}}]]))
    assert read(tmp_path, tasks) == [(YEAR, PHRASE), (), (Gold("1998"),), ()]
    assert "Leaving out 2 questions" in caplog.text


@pytest.mark.parametrize("with_text", [True, False])
@pytest.mark.parametrize("name", ["answer", "label"])
def test_label_studios_flat_exports_read_as_the_full_one(name, with_text, tmp_path):
    rows = [
        {**ASKED, "id": number, "annotation_id": None if golds is None else 10 * number + place}
        | ({name: [span(gold, with_text) for gold in golds]} if golds else {})
        for number, done in enumerate(TASKS)
        for place, golds in enumerate(done or [None])
    ]
    assert read(tmp_path, rows) == [(YEAR, PHRASE), ()]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(row | {name: json.dumps(row[name]) if name in row else ""} for row in rows)
    assert [e.answers for e in read_examples(tmp_path / "a.csv")] == [(YEAR, PHRASE), ()]
    with pytest.raises(UserError, match="the id '0' is repeated"):
        read(tmp_path, [rows[0], rows[0] | {"question": "Another?"}])


@pytest.mark.parametrize(("typed", "is_doubted"), [("1998", True), ("Unclear", False)])
def test_an_answer_typed_under_another_name_is_not_taken_for_none(
    typed, is_doubted, tmp_path, caplog
):
    full = task(0, [[{"from_name": "reply", "value": {"text": [typed]}}]])
    flat = ASKED | {"id": 1, "annotation_id": 1, "reply": typed}
    found = read(tmp_path, [task(2, [[{"value": span(YEAR)}]]), full, flat])
    assert found == ([(YEAR,)] if is_doubted else [(YEAR,), (), ()])
    assert ("Leaving out 2 questions" in caplog.text) == is_doubted


def test_doccanos_exports(tmp_path, caplog):
    rows = [
        ASKED | {"label": [[19, 23, "ANSWER"]]},
        ASKED | {"entities": [{"label": "ANSWER", "start_offset": 16, "end_offset": 23}]},
        {"question": "When?", "data": ASKED["text"], "label": [[19, 23, "ANSWER"]]},
        ASKED | {"label": []},
    ]
    assert read(tmp_path, rows) == [(YEAR,), (PHRASE,), (YEAR,)]
    assert "a.jsonl, line 4: it has no span" in caplog.text
    assert "NO_ANSWER" in caplog.text


def test_a_row_with_no_span_is_listed_by_check_and_left_to_a_teacher(cli, tmp_path):
    read(tmp_path, [ASKED | {"label": []}, ASKED | {"label": [[19, 23, "ANSWER"]]}])
    out = cli("check", tmp_path / "a.jsonl").out
    assert "line 1: left out: it has no span" in out
    assert "Questions read: 1; unanswerable: 0" in out
    taught = read_examples(tmp_path / "a.jsonl", labelled="if given")
    assert [example.is_labelled for example in taught] == [False, True]
    with pytest.raises(UserError, match=r"no labelled questions .*NO_ANSWER"):
        read(tmp_path, [ASKED | {"label": []}])


@pytest.mark.parametrize("label", ["NO_ANSWER", "No answer", "Unanswerable"])
def test_a_label_on_any_word_marks_a_question_that_has_no_answer(label, tmp_path):
    marker = span(Gold("The", 0)) | {"labels": [label]}
    rows = [
        ASKED | {"label": [[0, 3, label]]},
        ASKED | {"entities": [{"label": label, "start_offset": 0, "end_offset": 3}]},
        ASKED | {"label": [], "is_impossible": True},
        task(7, [[{"value": marker}, {"from_name": "note", "value": {"text": ["mill"]}}]]),
        ASKED | {"id": 8, "annotation_id": 1, "label": [marker], "note": "mill"},
        ASKED | {"id": 9, "annotation_id": 2, "answer": [marker]},
    ]
    assert read(tmp_path, rows) == [()] * len(rows)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ([[19, 40, "ANSWER"]], "19 to 40 marks no text"),
        ([[19, 19, "ANSWER"]], "marks no text"),
        ([[-1, 3, "ANSWER"]], "marks no text"),
        (["history"], '"answers" is missing'),
    ],
)
def test_what_is_no_span_is_refused(label, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, [ASKED | {"label": label}])


def test_a_broken_span_is_not_taken_for_no_answer(cli, tmp_path):
    with pytest.raises(UserError, match="start: expected a whole number"):
        read(tmp_path, [task(0, [[{"value": span(YEAR, False) | {"start": None}}]])])
    read(tmp_path, [ASKED | {"label": [[5, 12, "ANSWER"]]}])
    assert "'ill ope' starts or ends inside a word" in cli("check", tmp_path / "a.jsonl").out


@pytest.mark.parametrize("start", [15, 17, 14, 16], ids=["plain", "UTF-16", "LF", "both"])
def test_offsets_alone_find_the_answer_however_the_tool_counted(start, tmp_path):
    asked = {"question": "Who?", "text": "🙂🙂 Hello,\r\nask Margaret about it."}
    marked = span(Gold("Margaret", start), with_text=False)
    rows = [task(0, [[{"value": marked}]], asked), asked | {"label": [[start, start + 8, "A"]]}]
    assert read(tmp_path, rows) == [(Gold("Margaret", 15),)] * 2
