"""What an answer looks like, from odds that the test chooses."""

import numpy as np
import pytest

from qa_jax.data.sources.examples import Example
from qa_jax.data.text.corpus import build_corpus
from qa_jax.inference import decoder
from qa_jax.inference.answers import Candidates, Pooled
from qa_jax.inference.span_cleanup import clean_span, items_of


def offering(text, odds_by_token):
    corpus = build_corpus([Example("", "Who?", text)])
    odds = np.full((len(corpus.context_offsets(0)), 1), -30.0)
    for token, value in odds_by_token.items():
        odds[token] = value
    return Candidates(corpus, 0, odds)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("to |Sa|\u0303o Tome\u0301", "Sa\u0303"),
        ("in |Orle\u0301ans or Nime|\u0302s", "Orle\u0301ans or Nime\u0302"),
        ("|\U0001f469|\u200d\U0001f467 x", "\U0001f469\u200d\U0001f467"),
        ("(by |7%),| and", "7%"),
        ("by |7%.|", "7%"),
        ("port |**9001|**", "9001"),
        ('|"Hamlet|" is', "Hamlet"),
        ("|, Oslo;|", "Oslo"),
        ("at |\u201340 C|", "\u201340 C"),
        ("1914|\u201318|", "18"),
        ("|.|", ""),
        ("|(--)|", ""),
        *(
            (f"in |{kept}| now", kept)
            for kept in (
                "C++",
                "C#",
                "$9",
                "U.S.",
                "-3",
                "-$5",
                "-.5",
                ".NET",
                "f(x)",
                "Acme Inc.",
                '"a" or "b"',
            )
        ),
    ],
)
def test_an_answer_has_whole_letters_and_no_stray_punctuation(marked, expected):
    before, span, after = marked.split("|")
    text = before + span + after
    assert text[slice(*clean_span(text, len(before), len(before + span)))] == expected


def test_punctuation_alone_is_never_an_answer():
    answers = Pooled({None: offering("Ada . Bo", {1: 5, 2: 3, 0: 1})}).ranked()
    assert [answer.text for answer in answers] == ["Bo", "Ada"]


def test_documents_that_agree_do_not_lower_confidence_and_those_that_disagree_do():
    ada, bo = (offering(f"{name} rows", {0: 5}) for name in ("Ada", "Bo"))
    alone = np.exp(5) / (1 + np.exp(5))
    for copies in (1, 2, 5):
        assert Pooled(dict.fromkeys(range(copies), ada)).best().score == pytest.approx(alone)
    shared = np.exp(5) / (1 + 2 * np.exp(5))
    assert [a.score for a in Pooled({0: ada, 1: bo}).ranked()][:2] == pytest.approx([shared] * 2)


def test_ranking_every_span_of_a_repetitive_text_takes_linear_work(monkeypatch):
    pops, pop = [], decoder.heapq.heappop
    monkeypatch.setattr(decoder.heapq, "heappop", lambda heap: pops.append(0) or pop(heap))
    odds = np.tile(np.random.default_rng(0).normal(size=(10, 8)), (300, 1))
    assert len(list(decoder.best_spans(odds))) > 300
    assert len(pops) < 3 * len(odds)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("apples, pears, and plums", "apples|pears|plums"),
        ("Ada, Inc. (a firm, and more) and Bo, LLC", "Ada, Inc. (a firm, and more)|Bo, LLC"),
        ("oak\n- ash; May 5, 2031", "oak|ash|May 5, 2031"),
        ("Paris, France", "Paris, France"),
    ],
)
def test_a_span_that_is_a_plain_list_is_split(text, expected):
    assert "|".join(text[a:b] for a, b in items_of(text, 0, len(text))) == expected


def test_a_list_has_each_answer_that_passes_the_threshold_once():
    first = offering("Ada met Bo and Cy", {0: 3.0, 2: 1.0, 4: -1.0})
    pooled = Pooled({"a": first, "b": offering("ADA met Di", {0: 2.0, 2: 0.5})})
    listed = [(one.text, one.document) for one in pooled.listed(0.5)]
    assert listed == [("Ada", "a"), ("Bo", "a"), ("Di", "b")]
    assert pooled.listed(0.9)[-1].no_answer_probability == pytest.approx(1 / (1 + np.exp(-1)))
    assert pooled.listed(0.01) == []
