import dataclasses
import json
import random

import jax
import pytest

from qa_jax import Reader, UserError
from qa_jax.data.sources.examples import Example
from qa_jax.inference.reader import compile_programs
from tests.samples import finish, passages, start, write_squad

FACTS = (
    "Kamora lives in Port Elbaton. Dorfiju was born in 1931. Kamora works as a judge. "
    "The home of Nulimba is Hotiton. By trade, Nulimba is a pilot."
)
OTHERS = "Selbanu works as a nurse. The home of Tihoel is Ganraton. In 1960, Selbanu was born. "


@pytest.fixture(scope="module")
def reader(demo_run):
    return Reader.load(demo_run)


def test_it_answers_abstains_and_can_be_forced(reader):
    answer = reader.answer("Where does Kamora live?", FACTS)
    assert (answer.text, answer.start, answer.end) == ("Port Elbaton", 16, 28)
    assert answer.no_answer_probability < reader.threshold
    assert 0.5 < answer.score <= 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        answer.text = ""
    silent = reader.answer("Where does Dorfiju live?", FACTS)
    assert silent.text == ""
    assert silent.no_answer_probability > reader.threshold
    assert reader.answer("Where does Dorfiju live?", FACTS, threshold=1.0).text


@pytest.mark.parametrize(
    ("question", "text"), [("Who?", ""), ("Who?", " \r\n\u00a0"), (" ", FACTS)]
)
def test_blank_input_abstains_even_when_forced(reader, question, text):
    answer = reader.answer(question, text, threshold=1.0)
    assert (answer.text, answer.no_answer_probability) == ("", 1.0)


def test_top_answers_are_distinct_and_their_scores_are_probabilities(reader):
    question = "When was Dorfiju born?"
    answers = reader.top_answers(question, f"{FACTS} {FACTS}", k=6)
    scores, covered = (
        [a.score for a in answers],
        [at for a in answers for at in range(a.start, a.end)],
    )
    assert answers[0] == reader.answer(question, f"{FACTS} {FACTS}", threshold=1.0)
    assert len({a.text for a in answers}) == 6
    assert len(set(covered)) == len(covered)
    assert scores == sorted(scores, reverse=True)
    assert sum(scores) <= 1


def test_several_documents_say_where_the_answer_came_from(reader):
    named = reader.answer_from(
        "When was Dorfiju born?", {"blank": "", "others": OTHERS, "facts": FACTS}
    )
    assert (named.document, FACTS[named.start : named.end]) == ("facts", "1931")
    assert reader.answer_from("When was Selbanu born?", [FACTS, OTHERS]).document == 1
    assert reader.answer_from("When was Nobody born?", []).text == ""


def test_a_long_document_and_question_compile_nothing_new(demo_run, caplog):
    reader, text = Reader.load(demo_run), OTHERS * 41 + FACTS + " " + OTHERS * 17
    with jax.log_compiles():
        compile_programs(reader)
        programs = caplog.text.count("Finished XLA compilation")
        answer = reader.answer("When was Dorfiju born? " + "? " * 30, text, threshold=1.0)
        assert reader.answer("When was Dorfiju born?", text).start == text.index("1931")
    assert text[answer.start : answer.end] == answer.text
    assert caplog.text.count("Finished XLA compilation") == programs > 0


def test_an_answer_is_a_slice_of_any_unicode(reader):
    rng = random.Random(0)
    pieces = [
        " ",
        "\r\n",
        "\u2028",
        "\0",
        "\ud800",
        "e\u0301",
        "👩‍👩‍👧",
        "İ",
        "ß",
        "n't",
        "x" * 5000,
        "1931",
        "\ufeff",
    ]

    def text(size):
        return "".join(
            rng.choice(pieces) if rng.random() < 0.6 else chr(rng.randrange(0x110000))
            for _ in range(size)
        )

    pairs = [(text(5) + "?", text(rng.randrange(40))) for _ in range(100)]
    for (_, context), answer in zip(pairs, reader.answer_many(pairs, threshold=1.0), strict=True):
        assert context[answer.start : answer.end] == answer.text == answer.text.strip()
        assert answer.text or not any(letter.isalnum() for letter in context)
        assert 0 <= answer.score <= 1
        assert 0 <= answer.no_answer_probability <= 1


def test_one_question_a_batch_and_eval_all_agree(reader, demo_run, cli, tmp_path):
    examples = [
        *passages()[:20],
        passages()[20]._replace(context=OTHERS * 9 + passages()[20].context),
    ]
    data = write_squad(tmp_path / "data.json", examples)
    assert (
        cli("eval", "--checkpoint", demo_run, "--data", data, "--out", tmp_path).json()["total"]
        == 21
    )
    texts, no_answer = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("predictions", "na_probs")
    )
    for e, batched in zip(
        examples, reader.answer_many((e.question, e.context) for e in examples), strict=True
    ):
        alone = reader.answer(e.question, e.context)
        assert alone.text == batched.text == texts[e.id]
        assert alone.no_answer_probability == pytest.approx(no_answer[e.id], abs=1e-4)


def test_misuse_is_refused(reader, demo_run):
    with pytest.raises(UserError, match="from 0 to 1"):
        reader.answer("Who?", FACTS, threshold=2)
    with pytest.raises(UserError, match="over the limit"):
        reader.answer("Who?", "x" * 10_000_001)
    with pytest.raises(TypeError):
        reader.answer("Who?", FACTS.encode())
    with pytest.raises(UserError, match="fixed by training"):
        Reader.load(demo_run, ["model.heads=1"])


def test_importing_is_silent_and_loads_nothing_heavy():
    code = (
        "import os, sys; before = dict(os.environ); import qa_jax; assert before == os.environ;"
        "assert not {'jax', 'numpy', 'spacy'} & set(sys.modules)"
    )
    assert finish(start(program=("-c", code))) == ""


def test_rows_with_a_question_and_a_context_are_read_as_such(reader):
    row = {"context": FACTS, "id": 7, "question": "Where does Kamora live?"}
    assert reader.answer_many([row])[0].text == "Port Elbaton"
    with pytest.raises(UserError, match='lacks "context"'):
        reader.answer_many([{"question": "Who?", "text": FACTS}])


def test_a_question_that_is_cut_gets_a_warning(reader, caplog):
    reader.answer("Who?", FACTS)
    assert not caplog.text
    reader.answer("so " * 64 + "who?", FACTS)
    assert "cut to their first 64 tokens" in caplog.text


def test_a_huge_longest_answer_costs_no_more_than_the_text_allows(demo_run):
    reader = Reader.load(demo_run, {"data.max_answer": 3_000_000})
    (candidates,) = reader._candidates([Example("", "Who?", FACTS)])
    assert candidates.odds.shape[1] < 64
