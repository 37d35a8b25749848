"""Say what a data file holds, and what training would repair, guess or leave out."""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from qa_jax.cli.arguments import expanded_path
from qa_jax.cli.terminal import printable
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.sources.formats import read_contents
from qa_jax.data.sources.names import write_rows
from qa_jax.data.sources.offsets import Located, cuts_a_word, locate
from qa_jax.errors import UserError

_OUTCOMES = ("repaired", "guessed", "left out")
_OF_EACH_KIND = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="labelled questions, in any format that we read"
    )
    parser.add_argument(
        "--out", type=expanded_path, metavar="FILE", help="write the clean rows here, as JSON Lines"
    )
    parser.add_argument(
        "--all", action="store_true", help=f"list every row, not {_OF_EACH_KIND} of each kind"
    )


def run(options: argparse.Namespace) -> None:
    if options.out and options.out.resolve() == Path(options.file).expanduser().resolve():
        raise UserError("--out would overwrite the file that is being checked; give another name")
    contents, counts, clean = read_contents(options.file), Counter[str](), []
    lines = defaultdict[str, list[str]](list)  # By kind.
    for example, place in zip(contents.examples, contents.places, strict=True):
        places = [locate(gold, example.context) for gold in example.answers]
        findings = list(_findings(example, places))
        counts.update({outcome for outcome, _ in findings})
        for outcome, detail in findings:
            lines[outcome].append(f"{place}: {outcome}: {detail}")
        golds = tuple(Gold(example.context[at.start : at.end], at.start) for at in places if at)
        if golds or not example.answers:
            clean.append(example._replace(answers=golds))
    for place, why in contents.unlabelled:
        lines[why].append(f"{place}: left out: {why}")
    counts["left out"] += len(contents.unlabelled)
    for problem in map(str, contents.problems):
        without_particulars = re.sub(r" '.*'|\d+", "", problem.removeprefix(options.file))
        lines[without_particulars].append(f"{problem} (not read)")
    for kind in lines.values():
        _print_some(kind, len(kind) if options.all else _OF_EACH_KIND)

    examples = contents.examples
    print(
        f"Questions read: {len(examples):,}; "
        f"unanswerable: {sum(not e.answers for e in examples):,}; "
        f"contexts: {len({e.context for e in examples}):,}"
    )
    print("; ".join(f"{outcome}: {counts[outcome]:,}" for outcome in _OUTCOMES).capitalize())
    if options.out and clean:
        write_rows(options.out, clean)
        print(printable(f"Wrote {len(clean):,} rows to {options.out}"))
    if contents.problems:
        raise UserError(
            f"{len(contents.problems):,} of the rows of {options.file} could not be read, "
            f"so training would refuse it; the first is {contents.problems[0]}"
        )
    if not clean:
        raise UserError(f"{options.file} holds no question to train on")


def _print_some(lines: list[str], most: int) -> None:
    for line in lines[:most]:
        print(printable(line))
    if len(lines) > most:
        print(f"... and {len(lines) - most:,} more of that kind; --all lists them")


def _findings(example: Example, places: list[Located | None]) -> Iterator[tuple[str, str]]:
    for gold, at in zip(example.answers, places, strict=True):
        answer = repr(gold.text[:60])
        if at is None:
            outcome = "for scoring only" if any(places) else "left out"
            yield outcome, f"{answer} is not in the context"
        elif at.outcome in _OUTCOMES:
            stated = f"moves from {gold.start} to" if gold.start >= 0 else "is taken to start at"
            yield at.outcome, f"{answer} {stated} character {at.start} ({at.reason})"
        elif cuts_a_word(at, example.context):
            yield "kept", f"{answer} starts or ends inside a word, so its offsets may be wrong"
