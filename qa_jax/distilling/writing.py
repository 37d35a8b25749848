"""A set of generated questions on some passages, answerable and not, of at most a given size."""

import bisect
import functools
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from qa_jax.data.sources.examples import Example
from qa_jax.data.text.perturbations import perturbed
from qa_jax.distilling.questions import questions_about
from qa_jax.distilling.topics import loose_questions_about
from qa_jax.inference.sentences import SENTENCE_BREAK


class _Shares(NamedTuple):
    loose: float  # Of the sentences, whose questions only name their topics.
    perturbed: float
    misplaced: float
    whole: float  # With all of their passage. The others cost the teacher less.


# A student that sees only questions that copy their sentence learns to abstain on people's.
_ALONE = _Shares(loose=0.7, perturbed=0.1, misplaced=0.15, whole=0.3)
_BESIDE_PEOPLES = _Shares(loose=0, perturbed=0.25, misplaced=0.15, whole=0.15)
_PERTURBATIONS_OF_EACH = 2
_MOST_SENTENCES_AROUND = 2
_LONGEST_SENTENCE = 600


def write_questions(
    passages: Sequence[str], given: Mapping[str, Sequence[str]], most: int, name: str
) -> list[Example]:
    """Write questions. Perturbations of people's own, in `given`, teach most, so they come first.

    Passages take turns, so none has a second question until each has had its first.
    """
    chance = random.Random(name)
    order = chance.sample(range(len(passages)), min(len(passages), most))
    streams = [_on_passage(passages, at, given.get(passages[at]), chance) for at in order]
    in_turns = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams)))
    return [
        Example(f"{name}-{number}", question, context, is_labelled=False)
        for number, (question, context) in enumerate(itertools.islice(in_turns, most))
    ]


def _on_passage(
    passages: Sequence[str], number: int, given: Sequence[str] | None, chance: random.Random
) -> Iterator[tuple[str, str]]:
    passage, shares = passages[number], _ALONE if given is None else _BESIDE_PEOPLES
    # A neighbour is usually on the same subject, so it is the harder to tell from this passage.
    neighbour = passages[(number + chance.choice([-1, 1])) % len(passages)]
    own = chance.sample(given, len(given)) * _PERTURBATIONS_OF_EACH if given else []
    perturbations = (
        perturbed(question, chance.choice([passage, neighbour]), chance) for question in own
    )
    yield from (
        (perturbation, passage) for perturbation in dict.fromkeys(perturbations) if perturbation
    )
    for text, excerpt in _written(passage, shares, chance):
        if (draw := chance.random()) < shares.misplaced:
            yield text, _excerpt(neighbour, chance.randrange(len(neighbour)), shares, chance)
        else:
            is_perturbed = draw < shares.misplaced + shares.perturbed
            perturbation = perturbed(text, passage, chance) if is_perturbed else None
            yield perturbation or text, excerpt


def _written(passage: str, shares: _Shares, chance: random.Random) -> Iterator[tuple[str, str]]:
    """Yield questions, each with an excerpt that holds its sentence. Sentences take turns."""
    spans = _sentences(passage)
    by_sentence = [
        [(question, start) for question in _about(passage[start:end], shares, chance)]
        for start, end in chance.sample(spans, len(spans))
        if end - start <= _LONGEST_SENTENCE
    ]
    for question, start in filter(None, itertools.chain(*itertools.zip_longest(*by_sentence))):
        yield question, _excerpt(passage, start, shares, chance)


def _about(sentence: str, shares: _Shares, chance: random.Random) -> list[str]:
    # No draw where none is loose, so that the share leaves other passages' questions as they are.
    is_loose = shares.loose and chance.random() < shares.loose
    return (loose_questions_about if is_loose else questions_about)(sentence, chance)


def _excerpt(passage: str, around: int, shares: _Shares, chance: random.Random) -> str:
    if chance.random() < shares.whole:
        return passage
    spans = _sentences(passage)
    middle = bisect.bisect(spans, around, key=lambda span: span[0]) - 1
    before, after = (chance.randint(0, _MOST_SENTENCES_AROUND) for _ in range(2))
    chosen = spans[max(0, middle - before) : middle + after + 1]
    return passage[chosen[0][0] : chosen[-1][1]]


@functools.lru_cache(maxsize=2)  # For a long passage, which goes on alone after the others end.
def _sentences(passage: str) -> list[tuple[int, int]]:
    breaks = (at for gap in SENTENCE_BREAK.finditer(passage) for at in gap.span())
    edges = [0, *breaks, len(passage)]
    return list(zip(edges[::2], edges[1::2], strict=True))
