"""Generated passages for the demo: made-up facts about made-up people."""

import random
import zlib

from qa_jax.data.sources.examples import Example, Gold

PASSAGES = {"synthetic:train": 3000, "synthetic:dev": 150}

_SYLLABLES = "ba dor el fi gan ho ju ka lim mo nu ra sel ti".split()  # noqa: SIM905
_TRADES = ["baker", "judge", "sailor", "nurse", "weaver", "pilot", "chemist", "mason", "tailor"]
# Ways to state each kind of fact, and ways to ask for it.
_WORDINGS = {
    "town": (
        ["{who} lives in {what}.", "The home of {who} is {what}."],
        ["Where does {who} live?", "Which town is home to {who}?"],
    ),
    "year": (
        ["{who} was born in {what}.", "In {what}, {who} was born."],
        ["When was {who} born?", "What is the birth year of {who}?"],
    ),
    "trade": (
        ["{who} works as a {what}.", "By trade, {who} is a {what}."],
        ["What does {who} work as?", "What is the job of {who}?"],
    ),
}


def generate(source: str) -> list[Example]:
    """Generate a set that is the same on every call. No person appears in both sets."""
    rng = random.Random(source)
    held_out = source == "synthetic:dev"
    return [
        example
        for number in range(PASSAGES[source])
        for example in _passage(rng, f"{source}:{number}", held_out)
    ]


def _passage(rng: random.Random, name: str, held_out: bool) -> list[Example]:
    """Write five facts about three people, so that most share a person or a kind with another."""
    people: list[str] = []
    while len(people) < 3:
        person = _name(rng, 3)
        if (zlib.crc32(person.encode()) % 5 == 0) == held_out and person not in people:
            people.append(person)
    topics = [(person, kind) for person in people for kind in _WORDINGS]
    rng.shuffle(topics)

    context, answers = "", {}
    for person, kind in topics[:5]:
        value = _value(rng, kind)
        sentence = rng.choice(_WORDINGS[kind][0]).format(who=person, what=value)
        answers[person, kind] = (Gold(value, len(context) + sentence.index(value)),)
        context += sentence + " "
    return [
        Example(
            id=f"{name}:{person}:{kind}",
            question=rng.choice(_WORDINGS[kind][1]).format(who=person),
            context=context.rstrip(),
            answers=answers.get((person, kind), ()),
        )
        for person, kind in rng.sample(topics[:5], 4) + topics[5:7]
    ]


def _value(rng: random.Random, kind: str) -> str:
    if kind == "town":
        return rng.choice(["", "Port ", "New "]) + _name(rng, 2) + "ton"
    return str(rng.randrange(1900, 2000)) if kind == "year" else rng.choice(_TRADES)


def _name(rng: random.Random, syllables: int) -> str:
    return "".join(rng.choices(_SYLLABLES, k=syllables)).capitalize()
