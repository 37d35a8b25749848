"""Typed values in a text, and the grading of a cell against its label."""

import datetime

import pytest

from qa_jax.documents.extraction.grading import is_right, read_label
from qa_jax.documents.extraction.values import convention_of, mentions

DATES = {
    "made this 1s t day of October, 2019, by": ["2019-10-01"],
    "the twenty-first day of June 2004": ["2004-06-21"],
    "Sept. 3,2006 and 5-Jun-31": ["2006-09-03", "2031-06-05"],
    "2019-10-01T08:00 or 2019/10/2": ["2019-10-01", "2019-10-02"],
    "on 25.12.2019.": ["2019-12-25"],
    "12/25/98": ["1998-12-25"],
    "4/1/20": ["2020-04-01", "2020-01-04"],
    "August __, 2019; 04/[]/2013; 2011-07": ["2019-08", "2013-04", "2011-07"],
    "this ___ day of ______, 2004": ["2004"],
    "30 February 2020, 13/13/2020, May 45, 2020": [],
    "INV-2019-77, $2000, version 1.2.10.4, on 5 June 10:30": [],
}
NUMBERS = {
    "€1,488.00": ["1488"],
    "1.488,50 EUR": ["1488.5"],
    "CHF 1'200.5, or 12 000": ["1200.5", "12000"],
    "Rs 1,20,000": ["120000"],
    "$1,200": ["1200"],
    "1.234": ["1.234", "1234"],
    "0.125": ["0.125"],
    "-$5 or 3-4": ["-5", "3", "4"],
    "$1.5 million": ["1500000"],
    "one hundred and twenty-five": ["125"],
    "12.5% or ten per cent": ["12.5%", "10%"],
    "1.2.3": [],
    "$1.5M, £3m, EUR 2bn, 4 trillion, 5 m": [
        "1500000",
        "3000000",
        "2000000000",
        "4000000000000",
        "5",
    ],
    "\u20135.2 °C, -€ 5, $(1,200), 3\u20134": ["-5.2", "-5", "-1200", "3", "4"],
    "5%-10%": ["5%", "10%"],
    "a result of (1,200.50)": ["1200.5", "-1200.5"],
    "ten (10) boxes at five dollars ($5)": ["10", "10", "5", "5"],
}
DURATIONS = {
    "two (2) years": ["2 years"],
    "one hundred eighty (180) calendar days'": ["180 days"],
    "a thirty-day notice": ["30 days"],
    "one (1) additional three (3) year period": ["3 years"],
    "10 business days": ["10 business days"],
    "from year to year, or monthly": ["1 year", "1 month"],
    "1 year and 6 months": ["18 months"],
    "half a year, or two and a half weeks": ["0.5 years", "2.5 weeks"],
    "1 1/2 years, or 2½ hours": ["1.5 years", "2.5 hours"],
    "semi-annually or half-yearly, with 0 days of grace": ["6 months", "6 months", "0 days"],
    "1/2 hour, bi-weekly, twice daily": [],
    "two (2) terms, a second one, in some years": [],
}


@pytest.mark.parametrize(
    ("type", "text", "expected"),
    [
        (type, *case)
        for type, cases in [("date", DATES), ("number", NUMBERS), ("duration", DURATIONS)]
        for case in cases.items()
    ],
)
def test_values_are_found_and_put_in_one_form(type, text, expected):
    assert [value for one in mentions(type, text) for value in one.values()] == expected


@pytest.mark.parametrize(
    ("type", "texts", "expected"),
    [
        ("date", ["4/1/20", "12/25/19"], 0),
        ("date", ["25/12/19", "5 May 2020"], 1),
        ("date", ["25/12/19", "12/25/19"], None),
        ("date", ["4/1/20"], None),
        ("number", ["4,50"], 1),
        ("number", ["items 1,2"], None),
    ],
)
def test_a_convention_is_shown_by_values_that_allow_no_other(type, texts, expected):
    assert convention_of(type, texts) == expected


@pytest.mark.parametrize(
    ("type", "text", "label", "expected"),
    [
        ("text", "€1,488.00", 1488, True),
        ("text", "5 June 2031", datetime.datetime(2031, 6, 5), True),
        ("text", "the Warden", "warden.", True),
        ("text", "", "", True),
        ("text", "1.5", "15", False),
        ("text", "-5", "5", False),
        ("text", "€5 or €6", 5, False),
        ("text", "A", "", False),
        ("text", "the laws of the State of Delaware", "Delaware", True),
        ("text", "Province of Ontario", "Ontario, Canada", True),
        ("text", "West Virginia", "Virginia", False),
        ("text", "Paris, Texas", "Paris, France", False),
        ("text", "Bank of America", "United States of America", False),
        ("text", "Scotland", "Bank of Scotland", False),
        ("text", "loss of profits", "profits", False),
        ("text", "$500", "€500", False),
        ("text", "500", "€500", True),
        ("text", "AA+", "AA-", False),
        ("text", "Class", "Class A", False),
        ("text", "Class A", "Class A (senior)", True),
        ("text", "not approved", "approved", False),
        ("text", "", "(none)", False),
        ("list", "Bo Ltd; ADA, INC.", 'Ada Inc ("A"; "Seller"); Bo Ltd.; A and Bo (both)', True),
        ("list", "Bo; Ada", "Ada\nBo", True),
        ("list", "Ada", "Ada; Bo", False),
        ("list", "Ada; Bo; Cy", "Ada; Bo", False),
        ("list", "", "", True),
        ("date", "2019-10-01", datetime.datetime(2019, 10, 1), True),
        ("date", "2019-10-01", 43739, True),
        ("date", "2019-10-01", 43739.75, True),
        ("date", "2019-10-01", "1 Oct 2019", True),
        ("date", "2019-10", "1 Oct 2019", False),
        ("date", "", "[]/[]/[]", True),
        ("number", "1.234", 1.234, True),
        ("number", "1234", 1.234, False),
        ("number", "12%", 0.12, True),
        ("number", "0.3", 0.1 + 0.2, True),
        ("number", "-500", "($500.00)", True),
        ("number", "500", "(500)", False),
        ("number", "0", "", False),
        ("number", "0", 0, True),
        ("number", "1488.5", "1.4885E+03", True),
        ("number", "14.5", "１４．５", True),
        ("number", "", "N/A", True),
        ("duration", "2 years", "successive two (2) years", True),
        ("duration", "2 years", "24 months", True),
        ("duration", "1.5 years", "eighteen months", True),
        ("duration", "2 months", "2 years", False),
        ("duration", "", "perpetual", False),
        ("yes/no", "Yes", True, True),
        ("yes/no", "No", "", True),
        ("yes/no", "Yes", "n", False),
    ],
)
def test_a_cell_is_graded_by_its_type(type, text, label, expected):
    assert is_right(text, read_label(label, type), type) == expected
