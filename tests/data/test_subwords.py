import random

import pytest
import tokenizers

from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.text.corpus import build_corpus
from qa_jax.data.text.subwords import Subwords
from qa_jax.errors import UserError
from qa_jax.storage.published import read_encoder
from tests.published import write_published
from tests.samples import passages


@pytest.fixture(scope="module", params=["bert", "roberta"])
def subwords(request, tmp_path_factory):
    return read_encoder(str(write_published(tmp_path_factory.mktemp("model"), request.param)))


def words(subwords, text):
    return [word for word, _, _ in subwords.split(text)]


def test_a_labelled_span_gives_back_its_answer_with_no_white_space(subwords):
    rng, examples = random.Random(0), []
    for number in range(200):
        parts = rng.choices(["lives", "Zoë", "東京", "🙂", "1843", "e\u0301x", "[SEP]"], k=6)
        gaps = rng.choices([" ", "  ", "\r\n", "\t", "\u00a0", "\n\n "], k=6)
        pieces = [gap + part for gap, part in zip(gaps, parts, strict=True)]
        first, stop = sorted(rng.sample(range(7), 2))
        gold = Gold("".join(pieces[first:stop]), len("".join(pieces[:first])))
        examples.append(Example(str(number), "Who?", "".join(pieces) + " \n", (gold,)))
    corpus = build_corpus(examples, subwords)
    for index, example in enumerate(examples):
        start, end = corpus.characters(index, *corpus.spans[index])
        assert example.context[start:end] == example.answers[0].text.strip()


def test_tokens_do_not_depend_on_wrapping_or_line_ends(subwords):
    text = passages()[0].context
    assert words(subwords, "\n " + text.replace(" ", "\r\n") + "\r\n") == words(subwords, text)
    assert words(subwords, " \r\n") == words(subwords, "") == []


def test_a_special_token_in_the_text_is_only_text(subwords):
    found = set(words(subwords, "a [SEP] [CLS] </s> <s> <pad> \ud800"))
    assert found
    assert not found & {"[SEP]", "[CLS]", "</s>", "<s>", "<pad>"}


def test_an_answer_that_has_no_token_is_left_out(tmp_path):
    example = Example("x", "Who?", "a \u200b b", (Gold("\u200b", 2),))
    assert build_corpus([example], read_encoder(str(write_published(tmp_path)))).not_found == ["x"]


def test_an_empty_list_of_merges_is_refused(tmp_path):
    (write_published(tmp_path, "roberta") / "merges.txt").write_text("")
    with pytest.raises(UserError, match="lists no merge"):
        read_encoder(str(tmp_path))


def test_tokenizers_are_the_same_when_they_split_alike(tmp_path):
    plain = read_encoder(str(write_published(tmp_path)))
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert read_encoder(str(tmp_path)).identity != plain.identity
    padded = tokenizers.Tokenizer.from_str(plain.definition)
    padded.enable_truncation(8)
    (tmp_path / "tokenizer_config.json").unlink()
    padded.save(str(tmp_path / "tokenizer.json"))
    assert read_encoder(str(tmp_path)).identity == plain.identity


def test_added_tokens_for_runs_of_spaces_change_nothing(subwords):
    spaced = tokenizers.Tokenizer.from_str(subwords.definition)
    spaced.add_tokens(["  ", "   "])
    other = Subwords(spaced.to_str(), subwords.layout)
    assert other.words[:-2] == subwords.words
    assert list(other.split("Kamora   lives  here")) == list(subwords.split("Kamora   lives  here"))
