"""Score a table of `extract` against CUAD's labels, by a rule that shares no code with our grader.

    python -m experiments.contracts TABLE.csv SHEET.csv CLAUSES.json

A cell is right if it gives the lawyers' date, length of time, place or title, names every party,
or says Yes with a clause that they marked. An empty cell, or a No, is right where theirs is.
CLAUSES.json has the marked texts, under each file's name and field.
"""

import csv
import datetime
import json
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from dateutil.parser import parse

ASIDE = re.compile(r"\([^()]*\)")
# What the sheets say of the parties together, which names none.
COLLECTIVE = re.compile(r"collectively|individually|jointly|singularly|\beach\b|“Party”|\"Party\"")
FORMS = {"inc", "ltd", "llc", "corp", "corporation", "limited", "co", "lp", "plc", "the"}
AROUND_A_PLACE = {"the", "laws", "law", "of", "state", "commonwealth", "province", "republic"}
NUMBERS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "twelve": 12}
DAYS = {"day": 1, "week": 7, "month": 30.5, "year": 366}


def words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text.lower()).encode("ascii", "ignore").decode()
    return re.findall(r"[a-z0-9]+", plain.replace(".", "").replace("'", ""))


def title_is_right(cell: str, label: str) -> bool:
    ours, theirs = ([w for w in words(text) if w not in ("the", "this")] for text in (cell, label))
    return ours == theirs


def parties_in(label: str) -> list[str]:
    """Return each party's name, without its short name, its legal form, or a trading name."""
    items = [item for item in label.split(";") if words(ASIDE.sub("", item))]
    named = [
        ASIDE.sub("", item)
        for at, item in enumerate(items)
        if at < 2
        or not (COLLECTIVE.search(item) and re.search(r" and |Part|^ *\(", ASIDE.sub("", item)))
    ]
    names = (
        re.split(r'(?i) (?:dba|d/b/a|together with|and all of|") ?', name)[0] for name in named
    )
    return [squashed(name) for name in names if squashed(name)]


def squashed(name: str) -> str:
    return "".join(word for word in words(name) if word not in FORMS)


def parties_are_right(cell: str, label: str) -> bool:
    named = squashed(cell) + " " + squashed(ASIDE.sub("", cell))
    return all(party in named for party in parties_in(label))


def date_is_right(cell: str, label: str) -> bool:
    """Compare the parts that the sheet has. It writes month/day/year, with [] for a blank."""
    month, day, year = (int(part) if part.isdigit() else None for part in label.split("/"))
    if year is None:
        return False
    year += 0 if year > 99 else 2000 if year < 50 else 1900
    try:
        a, b = (parse(cell, default=datetime.datetime(n, n, n), fuzzy=True) for n in (1, 3))
    except (ValueError, OverflowError):
        return False
    found = [x if x == y else None for x, y in zip(a.timetuple()[:3], b.timetuple(), strict=False)]
    return found == [year, month, day]


def place_is_right(cell: str, label: str) -> bool:
    """Accept any one of the places, or a province without its country."""
    places = [label, label.split(",")[0], *label.split(";")]
    ours, *theirs = ([w for w in words(p) if w not in AROUND_A_PLACE] for p in (cell, *places))
    return ours in theirs


def lengths_in(text: str) -> list[float]:
    found = re.findall(
        rf"(\d+|{'|'.join(NUMBERS)}) (?:[a-z]+ )??({'|'.join(DAYS)})", " ".join(words(text))
    )
    return [(NUMBERS.get(count) or int(count)) * DAYS[unit] for count, unit in found]


def length_is_right(cell: str, label: str) -> bool:
    if not lengths_in(label):
        return words(cell) == words(label)
    return len(set(lengths_in(cell))) == 1 and lengths_in(cell)[0] in lengths_in(label)


def is_marked(sentence: str, clauses: Sequence[str]) -> bool:
    """Tell whether half of the shorter of the sentence and a clause is in the other."""

    def triples(text: str) -> set[tuple[str, ...]]:
        own = words(text)
        return set(zip(own, own[1:], own[2:], strict=False))

    ours = triples(sentence)
    return any(
        len(ours & theirs) > min(len(ours), len(theirs)) / 2 for theirs in map(triples, clauses)
    )


RULES = {
    "Document Name": title_is_right,
    "Parties": parties_are_right,
    "Agreement Date": date_is_right,
    "Governing Law": place_is_right,
    "Renewal Term": length_is_right,
    "Notice Period To Terminate Renewal": length_is_right,
}


def is_right(field: str, cell: str, sentence: str, label: str, clauses: Sequence[str]) -> bool:
    if field not in RULES:
        says_yes = cell not in ("", "No")
        return says_yes and is_marked(sentence, clauses) if label == "Yes" else not says_yes
    if not cell or not words(label):
        return not cell and not words(label)
    return RULES[field](cell, label)


def rows_of(path: str) -> dict[str, Mapping[str, str]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return {Path(row.pop("file")).name: row for row in csv.DictReader(file)}


def main(table: str, sheet: str, clauses: str) -> None:
    ours, theirs, marked = rows_of(table), rows_of(sheet), json.loads(Path(clauses).read_bytes())
    right, unmarked, padded = Counter[str](), list[bool](), 0
    for file, labels in theirs.items():
        row = ours[file]
        for field, label in labels.items():
            verdict = is_right(
                field, row[field], row[f"{field}_sentence"], label, marked[file][field]
            )
            right[field] += verdict
            unmarked += [verdict] * (row.get(f"{field}_review") == "False")
            if field == "Parties" and verdict:
                items = map(squashed, row[field].split(";"))
                padded += not all(any(p in item for p in parties_in(label)) for item in items)
    for field, count in right.items():
        print(f"{count:4} of {len(theirs)}  {field}")
    print(f"{right.total():4} of {len(theirs) * len(right)}  in all")
    print(f"{padded:4} of the right lists of parties also have an item that is no party's name")
    if unmarked:
        print(f"{sum(unmarked):4} of the {len(unmarked)} cells that need no review are right")


if __name__ == "__main__":
    main(*sys.argv[1:])
