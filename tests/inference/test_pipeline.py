"""The pipeline's conventions, and its answers against brute force over the logits."""

import collections
import itertools
import re

import numpy as np
import pytest
from scipy.special import softmax

from qa_jax import Reader, UserError, pipeline
from qa_jax.data.batching.excerpts import excerpts
from qa_jax.data.batching.features import Features
from qa_jax.data.sources.examples import Example
from tests.inference.test_reader import FACTS, OTHERS
from tests.published import write_published

WHERE, WHEN = "Where does Kamora live?", "When was Dorfiju born?"


@pytest.fixture(scope="module")
def qa(demo_run):
    return pipeline("question-answering", model=demo_run, batch_size=8, device=-1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_published(tmp_path_factory.mktemp("model"))


def test_every_way_to_give_inputs(qa, demo_run):
    (member,) = Reader.load(demo_run)._members
    ((_, logits),) = member.predictor.engine.logits(member.features([Example("", WHERE, FACTS)]))
    start, end = (np.exp(side) / np.exp(side).sum() for side in logits)
    one = qa(question=WHERE, context=FACTS)
    assert one == {
        "score": pytest.approx(start[4] * end[5], rel=1e-4),
        "start": 16,
        "end": 28,
        "answer": "Port Elbaton",
    }
    rows = [{"question": question, "context": FACTS} for question in (WHERE, WHEN)]
    assert qa(rows[0]) == qa(WHERE, FACTS) == qa(**rows[0]) == qa(rows[:1]) == one
    for many in (
        qa(rows),
        qa(*rows),
        qa(row for row in rows),
        qa(question=[WHERE, WHEN], context=FACTS),
        qa(question=[WHERE, WHEN], context=[FACTS, FACTS]),
    ):
        assert [result["answer"] for result in many] == ["Port Elbaton", "1931"]
    assert [len(results) for results in qa(rows, top_k=3)] == [3, 3]


def test_it_abstains_only_when_asked_to_and_obeys_the_longest_answer(qa):
    unanswerable = {"question": "Where does Dorfiju live?", "context": FACTS}
    assert qa(unanswerable)["answer"]
    silent = qa(unanswerable, handle_impossible_answer=True)
    assert (silent["answer"], silent["start"], silent["end"]) == ("", 0, 0)
    assert " " not in qa(WHERE, FACTS, max_answer_len=1)["answer"]
    long = qa(WHEN, OTHERS * 9 + FACTS, max_seq_len=64, doc_stride=24)
    assert long["answer"] == "1931"


@pytest.mark.parametrize("align_to_words", [False, True])
def test_answers_and_scores_equal_brute_force(model, align_to_words):
    (member,) = Reader.load(model)._members
    features = member.features([Example("", WHERE, FACTS)])
    start, end = softmax(member.predictor.logits(features)[0], axis=1)[:, 1:]
    offsets, words = features.corpus.context_offsets(0), list(re.finditer(r"\w+|\S", FACTS))
    if align_to_words:
        offsets = [next(w.span() for w in words if w.start() <= at < w.end()) for at, _ in offsets]
    spans = [(s, e) for s, e in itertools.product(range(len(start)), repeat=2) if s <= e < s + 15]
    expected = collections.Counter()
    for s, e in sorted(spans, key=lambda at: -start[at[0]] * end[at[1]])[
        : 18 if align_to_words else 4
    ]:
        expected[FACTS[offsets[s][0] : offsets[e][1]].lower()] += start[s] * end[e]
    found = pipeline(model=model, top_k=4)(WHERE, FACTS, align_to_words=align_to_words)
    assert {one["answer"].lower(): one["score"] for one in found} == pytest.approx(
        dict(expected.most_common(4)), rel=1e-4
    )
    assert all(FACTS[one["start"] : one["end"]] == one["answer"] for one in found)


def test_an_excerpt_that_leaves_no_room_for_its_question_is_refused(model):
    (member,) = Reader.load(model, {"data.pair_length": 64, "data.overlap": 40})._members
    corpus = member.features([Example("", "? " * 30, FACTS * 3)]).corpus
    config, vocabulary = member.saved.config, member.saved.vocabulary
    with pytest.raises(UserError, match=r"lower data\.excerpt"):
        Features(corpus, vocabulary, config.data, config.embedding, excerpts(corpus, 60, 0))


def test_a_window_takes_all_the_room_that_its_question_leaves(model):
    (member,) = Reader.load(model, {"data.pair_length": 64, "data.overlap": 40})._members
    features = member.features([Example("", question, FACTS * 3) for question in ("?", "? " * 30)])
    totals = features.context_lengths + features.question_lengths + 2
    assert [totals[features.windows.example == n].max() for n in range(2)] == [64, 64]
    owned = np.bincount(
        features.windows.example, features.windows.owned_stop - features.windows.owned_start
    )
    assert owned.tolist() == features.corpus.lengths(features.corpus.contexts).tolist()


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"question": "", "context": FACTS}, ValueError),
        ({"question": WHERE}, ValueError),
        ({"question": [WHERE], "context": [FACTS, FACTS]}, ValueError),
        ({"question": WHERE, "context": FACTS, "top_k": 0}, ValueError),
        ({"question": WHERE, "context": FACTS, "doc_stride": 999}, ValueError),
        ({"question": WHERE, "context": FACTS, "topk": 2}, TypeError),
    ],
)
def test_bad_arguments_are_refused(qa, arguments, error):
    with pytest.raises(error):
        qa(**arguments)


def test_another_task_is_refused():
    with pytest.raises(UserError, match="the only task"):
        pipeline("summarization")


@pytest.mark.torch
def test_a_model_and_tokenizer_of_transformers_are_taken(model):
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    loaded = AutoModelForQuestionAnswering.from_pretrained(model)
    qa = pipeline(
        "question-answering", model=loaded, tokenizer=AutoTokenizer.from_pretrained(model)
    )
    assert qa(WHERE, FACTS) == pipeline(model=model)(WHERE, FACTS)
