import dataclasses

import numpy as np

from qa_jax.data.batching.hard_negatives import with_hard_negatives, with_perturbed_questions
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.text.corpus import UNANSWERABLE, build_corpus
from tests.samples import passages


def test_a_question_goes_to_the_next_paragraph_unless_that_has_its_answer():
    first, second, third = "Ada Byron met Bo.", "ADA BYRON left Rome.", "Byron met Ada."
    corpus = build_corpus(
        [
            Example("answered there too", "Who met Bo?", first, (Gold("Ada Byron", 0),)),
            Example("moves on", "Whom?", first, (Gold("Bo", 14),)),
            Example("unanswerable already", "When?", first),
            Example("same words, another order", "Who left?", second, (Gold("ADA BYRON", 0),)),
            Example("the last goes back", "Did what?", third, (Gold("met", 6),)),
        ]
    )
    grown, texts = with_hard_negatives(corpus, 0.999, 0), [*map(" ".join, corpus.texts())]
    added = [(texts[q], texts[c]) for q, c in zip(grown.questions, grown.contexts, strict=True)][5:]
    assert added == [
        ("Whom ?", "ADA BYRON left Rome ."),
        ("Who left ?", "Byron met Ada ."),
        ("Did what ?", "ADA BYRON left Rome ."),
    ]
    assert (grown.spans[5:] == UNANSWERABLE).all()
    assert (grown.spans[:5] == corpus.spans).all()


def test_the_share_and_the_seed_decide_how_many_and_which():
    corpus = build_corpus(passages())
    most, half, again, other = (
        with_hard_negatives(corpus, share, seed).questions[len(corpus) :].tolist()
        for share, seed in ((0.999, 0), (0.5, 0), (0.5, 0), (0.5, 1))
    )
    assert half == again != other
    assert 0.4 < len(half) / len(most) < 0.6


def test_a_question_that_every_document_is_asked_gets_no_second_label():
    examples = [
        Example(name, "Who is the tenant?", f"{name} rents it.", (Gold(name, 0),))
        for name in ("Ann", "Bob", "Cy")
    ]
    assert len(with_hard_negatives(build_corpus(examples), 0.999, 0)) == 3


def perturbed_by_seed(corpus, seeds):
    for seed in range(seeds):
        grown = with_perturbed_questions(corpus, 1, seed)
        texts = [*map(" ".join, grown.texts())]
        yield grown, [texts[question] for question in grown.questions[len(corpus) :]]


def test_a_perturbed_question_is_unanswerable_and_has_only_known_words_with_their_tags():
    text = "In 1998 Ada opened the first shop. Bo closed the last."
    corpus = build_corpus(
        [Example("1", "When did Ada open the first shop?", text, (Gold("1998"),))]
    )
    corpus = dataclasses.replace(corpus, tags={"pos": corpus.tokens.astype(np.uint8) + 1})
    found = set()
    for grown, added in perturbed_by_seed(corpus, 60):
        found.update(added)
        assert grown.spans.tolist() == corpus.spans.tolist() + [[UNANSWERABLE] * 2] * len(added)
        assert set(grown.contexts) == set(corpus.contexts)
        assert (grown.tags["pos"] == grown.tokens + 1).all()
    assert {"When did Bo open the first shop ?", "When did Ada open the last shop ?"} < found
    assert "When did Ada open the first shop ?" not in found
    assert {word for question in found for word in question.split()} <= set(corpus.words)


def test_a_question_that_the_paragraph_answers_is_never_added_as_unanswerable():
    text, asked = "Ada was first and Bo was last.", ["Who came first ?", "Who came last ?"]
    corpus = build_corpus(
        [Example(q, q, text, (Gold(name),)) for q, name in zip(asked, ["Ada", "Bo"], strict=True)]
    )
    found = {question for _, added in perturbed_by_seed(corpus, 40) for question in added}
    assert found
    assert found.isdisjoint(asked)


def test_a_perturbed_question_keeps_the_tags_of_the_words_that_it_keeps():
    text = "the first the last"
    corpus = build_corpus([Example("1", "Was the first ?", text, (Gold("first"),))])
    corpus = dataclasses.replace(corpus, tags={"ner": np.uint8([1, 2, 1, 3, 4, 5, 6, 7])})
    found = {
        tuple(grown.tags["ner"][8:])
        for grown, added in perturbed_by_seed(corpus, 20)
        if added == ["Was the last ?"]
    }
    assert found == {(4, 5, 3, 7)}
