"""Ask a question of text files, or of standard input."""

import argparse
import dataclasses
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from qa_jax.cli.arguments import add_checkpoints, add_threshold, load_reader
from qa_jax.cli.terminal import printable
from qa_jax.data.sources.reading import decode, read_stream, read_text
from qa_jax.errors import UserError

if TYPE_CHECKING:
    from qa_jax.inference.answers import Answer

_STANDARD_INPUT = "-"
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+(?![a-z\s])|\n\s*\n")
_MOST_AROUND = 300  # Characters shown on each side of an answer whose sentence runs on.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoints(parser)
    parser.add_argument(
        "files", nargs="*", default=[], metavar="FILE", help="UTF-8 text (default: standard input)"
    )
    parser.add_argument(
        "-q", "--question", help="without one, questions are read until the input ends"
    )
    parser.add_argument(
        "--top", type=int, metavar="K", help="show the K best answers, never abstaining"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line for each answer")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="section.key=value",
        help="a setting to change",
    )
    add_threshold(parser)


def run(options: argparse.Namespace) -> None:
    names = options.files or [_STANDARD_INPUT]
    documents = {
        name: decode(read_stream(sys.stdin.buffer, "standard input"), "standard input")
        if name == _STANDARD_INPUT
        else read_text(name)
        for name in dict.fromkeys(names)
    }
    reader = load_reader(options, options.set)
    asked = options.question
    for question in _keep_asking(_STANDARD_INPUT in names) if asked is None else [asked]:
        answers = (
            [] if options.top is None else reader.top_answers(question, documents, options.top)
        )
        for answer in answers or [
            reader.answer_from(question, documents, threshold=options.threshold)
        ]:
            if options.json:
                print(json.dumps({"question": question, **dataclasses.asdict(answer)}), flush=True)
            else:
                print(_describe(answer, documents), flush=True)


def _keep_asking(input_is_taken: bool) -> Iterator[str]:
    try:
        source = Path("/dev/tty").open() if input_is_taken else sys.stdin  # noqa: SIM115
    except OSError as error:
        raise UserError("the text came from standard input, so give --question") from error
    while True:
        if source.isatty():
            print("Question: ", end="", file=sys.stderr, flush=True)
        if not (line := source.readline()):
            return
        if line.strip():
            yield line.strip()


def _describe(answer: "Answer", documents: dict[str, str]) -> str:
    if not answer.text:
        return f"No answer (no-answer probability {answer.no_answer_probability:.2f})"
    name = str(answer.document)
    text = documents[name]
    before = _SENTENCE_BREAK.split(text[max(0, answer.start - _MOST_AROUND) : answer.start])[-1]
    after = _SENTENCE_BREAK.split(text[answer.end - 1 : answer.end + _MOST_AROUND])[0][1:]
    before, found, after = (
        printable(re.sub(r"\s+", " ", part)) for part in (before, answer.text, after)
    )
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    marked = f"\x1b[1;7m{found}\x1b[0m" if colour else f"[{found}]"
    line = text.count("\n", 0, answer.start) + 1
    place = f"line {line}" if name == _STANDARD_INPUT else f"{printable(name)}, line {line}"
    return f"{found}  (score {answer.score:.2f}; {place})\n    {(before + marked + after).strip()}"
