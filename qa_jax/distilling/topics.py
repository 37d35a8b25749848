"""Questions that name a topic or two of a sentence, and copy little else of it, as people's do."""

import random
import re
from collections.abc import Iterator

from qa_jax.data.text.english import AUXILIARY, STOP_WORDS, is_name

_NO_TOPIC = STOP_WORDS | set(
    """about after against all also although among any because before being between both but during
    each he her his however if into may might more most must no not only other our over shall she
    since so some such than then those through thus under up us we while within without you your
    additionally furthermore here moreover therefore""".split()  # noqa: SIM905
)
_LEADS = r"[Tt]he|[Aa]n?|of|in|for|with|by|on|from|that"
_WORDS = r"[^\W\d_][\w-]*(?: [^\W\d_][\w-]*){0,3}"
_INFLECTED = re.compile(r"[a-z]{2,}(ed|ly)")
_ASPECTS = """role effect result purpose cause advantage problem feature function limit requirement
    goal""".split()  # noqa: SIM905
_OF_ONE = (
    "What is {one}?",
    "What is the {aspect} of {one}?",
    "What is the {aspect} of {one}?",
    "What is an example of {one}?",
    "What does {one} do?",
    "What happens to {one}?",
    "What is {one} used for?",
    "What is known about {one}?",
    "How does {one} work?",
    "Why is {one} important?",
)
_OF_TWO = (
    "What is the {aspect} of {one} in {two}?",
    "What is the {one} of {two}?",
    "What was the {one} for {two}?",
    "How does {one} affect {two}?",
    "How is {one} related to {two}?",
)
_DONE_TO = (
    "How {helper} {one} {verb}?",
    "Why {helper} {one} {verb}?",
    "What {helper} {one} {verb}?",
)


def loose_questions_about(sentence: str, chance: random.Random) -> list[str]:
    """Write questions that name a sentence's topics, in a random order."""
    found = list(dict.fromkeys(_all_questions(" ".join(sentence.split()), chance)))
    return chance.sample(found, len(found))


def _all_questions(sentence: str, chance: random.Random) -> Iterator[str]:
    topics = dict(_topics(sentence))
    for at, one in topics.items():
        later = [topic for start, topic in topics.items() if start > at and topic != one]
        forms = _OF_TWO if later and chance.random() < 0.5 else _OF_ONE
        two = chance.choice(later[:2] or [""])
        yield chance.choice(forms).format(one=one, two=two, aspect=chance.choice(_ASPECTS))
    for done in re.finditer(rf"\b({AUXILIARY}) (?:\w+ly |also |be |been )*([a-z]{{4,}})", sentence):
        before = [topic for start, topic in topics.items() if start < done.start()]
        if before and done[2] not in _NO_TOPIC:
            form = chance.choice(_DONE_TO)
            yield form.format(helper=done[1], one=chance.choice(before[-2:]), verb=done[2])


def _topics(sentence: str) -> Iterator[tuple[int, str]]:
    """Yield each topic's start and words: those that open the sentence or follow a small word."""
    for found in re.finditer(rf"(?:^|\b(?:{_LEADS}) )(?=({_WORDS}))", sentence):
        words: list[str] = []
        for word in found[1].split():
            if word.lower() in _NO_TOPIC or (words and _INFLECTED.fullmatch(word)):
                break
            words.append(word)
        if words and is_name(words[0]) and not _INFLECTED.fullmatch(words[-1]):
            yield found.start(1), " ".join(words[:3])
