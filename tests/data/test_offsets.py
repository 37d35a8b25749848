import random
import re
import unicodedata

import pytest

from qa_jax.data.sources.examples import Gold
from qa_jax.data.sources.offsets import locate

WORDS = [
    "pier",
    "4",
    "2014",
    "Zo\u00eb",
    "Zoe\u0308",
    "\U0001f6a2",
    "\u6771\u4eac",
    "\ufb01sh",
    "of",
]
GAPS = [" ", " ", " ", "  ", "\r\n", "\r\n\r\n", "\t"]
# What a labelling tool did to the text before it counted and copied.
REWRITES = {
    "nothing": lambda text: text,
    "LF": lambda text: text.replace("\r\n", "\n"),
    "single spaces": lambda text: re.sub(r"\s+", " ", text),
    "stripped": str.lstrip,
    "NFC": lambda text: unicodedata.normalize("NFC", text),
    "NFD": lambda text: unicodedata.normalize("NFD", text),
}
UNITS = {
    "characters": len,
    "UTF-16": lambda text: len(text.encode("utf-16-le")) // 2,
    "UTF-8": lambda text: len(text.encode()),
}


def labelled(rng, answer):
    """A context in which the answer's words stand three times, and the place of the one meant."""
    context, places = rng.choice(GAPS), []
    for _ in range(3):
        context += "".join(
            rng.choice(WORDS) + rng.choice(GAPS) for _ in range(rng.randrange(5, 500))
        )
        written = rng.choice(GAPS).join(answer)
        places.append((len(context), len(context) + len(written)))
        context += written + rng.choice(GAPS)
    return context, rng.choice(places)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_shifted_reencoded_or_rewrapped_answer_gets_its_original_span_back(rewrite, unit):
    rng, ambiguous = random.Random(rewrite + unit), 0
    for _ in range(40):
        context, (start, end) = labelled(rng, ["caf\u00e9", rng.choice(WORDS), "No\u0308rd"])
        text = REWRITES[rewrite](context[start:end])
        text = rng.choice([text, " ".join(text.split()), "\n".join(text.split())])
        found = locate(Gold(text, UNITS[unit](REWRITES[rewrite](context[:start]))), context)
        if found.outcome == "guessed":  # By chance, two known causes may lead to two places.
            ambiguous += 1
            assert found.reason.startswith("counted with")
        else:
            assert found[:2] == (start, end)
    assert ambiguous <= 1


def test_offsets_counted_with_crlf_fit_a_text_saved_with_lf():
    context = "a\n" * 9 + "dock 7 x dock 7"
    assert locate(Gold("dock 7", 27), context)[:3] == (27, 33, "as stated")
    assert locate(Gold("dock 7", 36), context)[:3] == (27, 33, "repaired")


def test_an_offset_with_no_known_cause_goes_to_the_nearest_whole_word_and_is_called_a_guess():
    context = "ab ab xaby ab    ab"
    for stated in set(range(30)) - {0, 3, 7, 11, 14, 17}:  # 14 is 17 with single spaces.
        start, _, outcome, _ = locate(Gold("ab", stated), context)
        assert abs(start - stated) == min(abs(at - stated) for at in (0, 3, 11, 17))
        assert outcome == "guessed"


@pytest.mark.parametrize(
    ("context", "gold", "expected"),
    [
        ("In 1996 it had 6 rooms.", Gold("6", 7), (15, 16, "repaired")),
        ("It is 3.5 m by 5 m.", Gold("5"), (15, 16, "found")),
        ("The Oak Inn, or the oak inn.", Gold("oak inn"), (20, 27, "found")),
        ("It is Ada\u2019s.", Gold("ada's"), (6, 11, "found")),
        ("red, or red", Gold("red"), (0, 3, "guessed")),
        ("red, or red", Gold(" red", 8), (8, 11, "repaired")),
        ("unbroken", Gold("broke"), (2, 7, "guessed")),
    ],
)
def test_whole_words_come_first(context, gold, expected):
    assert locate(gold, context)[:3] == expected


def test_a_few_letters_inside_a_word_are_an_answer_only_if_an_offset_says_so():
    context = "Final notice, in their eyes: 12kg."
    assert [locate(Gold(text), context) for text in ("No", "NA", "yes")] == [None] * 3
    assert locate(Gold("12"), context).start == 29
    assert locate(Gold("kg", 31), context).start == 31


def test_two_known_causes_that_lead_to_two_places_are_a_guess():
    context = "\U0001f6a2\u00e9 ab ab"  # The first is at byte 7, and the second at unit 7.
    assert locate(Gold("ab", 7), context).outcome == "guessed"
