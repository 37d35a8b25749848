"""Questions about a sentence, written by rule.

Each asks for a date, a number, a name or a phrase. It need not be good English, nor have the answer
that it aims at, since the teacher decides what the answer is.
"""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from qa_jax.data.text.english import AUXILIARY, NAME, NUMBER, is_name

_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_YEAR = r"(?<![\d.,])(?:1\d|20)\d\d(?!\d|[.,]\d)"
_DAY = rf"(?:\d\d? )?{_MONTH}(?: \d\d?(?!\d))?(?:,? {_YEAR})?|\b[A-Z][a-z]{{2,5}}day\b"
_TIME = r"\b\d\d?(?::\d\d(?: ?[ap]m)?| ?[ap]m)\b"
_PHRASE = r"[^\s,;:.()][^,;:()]{2,70}?(?=[,;:()]|\.?$| (?:and|but|that|which|in|for|with|when) )"
_CLAUSE_BREAK = re.compile(
    r"[,;:](?!\d)|\([^)]*\)|\[[^]]*\]| (?:but|which|while|although|because|that|and then) "
)
_VERB = re.compile(r"[a-z]{3,}(ed|(?<![su])s)")
_ENDS_IN_E = re.compile(r"([cguvz]|[^s]s|[^aeiou][aiou][dmt]|[^aeiou][iu][nr])ed$")
_DANGLING = re.compile(r"( (an?|the|and|or|its|their))+$")
_MOST_BEFORE, _MOST_AFTER = 11, 7
_DROPPED = 0.1  # People do not copy every word.


class _Kind(NamedTuple):
    pattern: str  # All that it matches gives way to the asking words, which may quote `unit`.
    asking: tuple[str, ...]


_KINDS = [
    _Kind(rf"(?:\b(?:[Ii]n|[Oo]n|[Aa]t|[Bb]y|[Ss]ince) )?(?:{_DAY}|{_TIME})", ("When",)),
    _Kind(rf"(?:\b(?:[Ii]n|[Bb]y|[Ss]ince) )?{_YEAR}", ("When", "In what year", "What year")),
    _Kind(rf"(?:for )?[$€£] ?{NUMBER}(?: [mb]illion)?", ("How much",)),
    _Kind(rf"{NUMBER} ?(?:%|per ?cent)", ("What percentage", "How much", "What share")),
    _Kind(
        rf"(?:for |within )?{NUMBER} (?P<unit>(?:minute|hour|day|week|month|year)s?)\b",
        ("How long", "How many {unit}"),
    ),
    _Kind(
        rf"(?:{NUMBER}|\b(?:two|three|four|five|six|seven|eight|nine|ten)) (?P<unit>[a-z]+s)\b",
        ("How many {unit}",),
    ),
    _Kind(rf"\b(?:[Ii]n|[Aa]t|near|[Ff]rom) (?:the )?{NAME}", ("Where",)),
    _Kind(rf"(?:[Tt]he )?{NAME}", ("Who", "What")),
    _Kind(r"\b(?:because|due to|in order to|so that|as a result of) [^,;:()]+", ("Why",)),
    _Kind(rf"\b(?:by|through|using|via) {_PHRASE}", ("How",)),
    _Kind(rf"(?:(?<= is )|(?<= are )|(?<= was )|(?<= were )|(?<= called )){_PHRASE}", ("What",)),
    _Kind(
        rf"(?:(?<= of )|(?<= to )|(?<= for )|(?<= with )|(?<= as )|(?<=ed )){_PHRASE}", ("What",)
    ),
    _Kind(rf"(?:(?<=include )|(?<=s the )|(?<=s a )){_PHRASE}", ("What",)),
    _Kind(rf"(?:^|(?<=, ))[^,;:()]{{3,70}}?(?= (?:{AUXILIARY}|[a-z]{{3,}}ed)\b)", ("What", "Who")),
]


def questions_about(sentence: str, chance: random.Random) -> list[str]:
    """Write questions about a sentence, in a random order."""
    sentence = " ".join(sentence.split()).rstrip(".!")
    found = list(dict.fromkeys(_all_questions(sentence, chance)))
    return chance.sample(found, len(found))


def _all_questions(sentence: str, chance: random.Random) -> Iterator[str]:
    asked = set[int]()  # Where the answers end. An earlier kind knows better what each is.
    for pattern, asking in _KINDS:
        for found in re.finditer(pattern, sentence):
            if found.end() in asked or not is_name(found[0]):
                continue
            asked.add(found.end())
            before, after = _clause_around(sentence, *found.span())
            words = _inverted(before) + after
            words[2:] = [word for word in words[2:] if chance.random() > _DROPPED]
            if len(words) > 1:
                opening = chance.choice(asking).format_map(found.groupdict())
                yield f"{opening} {_DANGLING.sub('', ' '.join(words))}?"


def _clause_around(sentence: str, start: int, end: int) -> tuple[list[str], list[str]]:
    before = _CLAUSE_BREAK.split(sentence[:start])[-1].split()
    if not before and sentence[end:].startswith(", "):  # As after "In 1998".
        return _clause_around(sentence[end + 2 :], 0, 0)[::-1]
    after = _CLAUSE_BREAK.split(sentence[end:])[0].split()
    if before and not is_name(before[0]):
        before[0] = before[0].lower()
    return before[-_MOST_BEFORE:], after[: _MOST_AFTER if before else _MOST_BEFORE]


def _inverted(words: list[str]) -> list[str]:
    """Turn "the shop is open" into "is the shop open", or "it opened" into "did it open"."""
    for at, word in enumerate(words[1:], 1):
        if re.fullmatch(AUXILIARY, word):
            return [word, *words[:at], *words[at + 1 :]]
    for at, word in enumerate(words[1:], 1):
        if verb := _VERB.fullmatch(word):
            helper = "did" if verb[1] == "ed" else "does"
            plain = word[:-1] if _ENDS_IN_E.search(word) else word.removesuffix(verb[1])
            return [helper, *words[:at], plain, *words[at + 1 :]]
    return words
