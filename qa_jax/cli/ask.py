"""Ask a question of files, of a folder or an index, or of standard input."""

import argparse
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

from qa_jax.cli.arguments import (
    add_checkpoints_or_default,
    add_search,
    add_settings,
    add_threshold,
    load_collection,
    load_reader,
)
from qa_jax.cli.terminal import printable
from qa_jax.data.sources.reading import decode, read_bytes, read_stream
from qa_jax.documents.answers import quotation
from qa_jax.documents.formats import PLAIN_TEXT, is_document
from qa_jax.errors import UserError
from qa_jax.inference.answers import Answer

log = logging.getLogger(__name__)

_STANDARD_INPUT = "-"
Asker: TypeAlias = Callable[[str], list[tuple[Answer, str]]]  # To each answer and its place.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoints_or_default(parser)
    parser.add_argument(
        "files",
        nargs="*",
        default=[],
        metavar="PATH",
        help="plain text files, which are read whole; or other documents, folders or an index, "
        "which are searched (default: standard input)",
    )
    parser.add_argument(
        "-q", "--question", help="without one, questions are read until the input ends"
    )
    parser.add_argument(
        "--top", type=int, metavar="K", help="show the K best answers, whatever the threshold"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line for each answer")
    parser.add_argument(
        "--files",
        action="append",
        dest="patterns",
        metavar="PATTERN",
        help="search only the files that match, such as 'contracts/*.pdf'; repeatable",
    )
    add_search(parser)
    add_settings(parser)
    add_threshold(parser)


def run(options: argparse.Namespace) -> None:
    names, asked = options.files or [_STANDARD_INPUT], options.question
    stray = [name for name in names if name.endswith("?") and not os.path.lexists(name)]
    if asked is None and stray:
        raise UserError(f"{stray[0]!r} is not a file; put -q before a question")
    is_whole = not options.patterns and all(_is_plain(Path(name).expanduser()) for name in names)
    if not is_whole and _STANDARD_INPUT in names:
        raise UserError("standard input cannot be searched; save it as a file, and name that")
    ask = _reading_whole(names, options) if is_whole else _searching(names, options)
    for question in _keep_asking(_STANDARD_INPUT in names) if asked is None else [asked]:
        for answer, place in ask(question):
            if options.json:
                print(json.dumps({"question": question, **answer.to_dict()}), flush=True)
            else:
                print(_describe(answer, place), flush=True)


def _is_plain(path: Path) -> bool:
    """Return whether a file has no markup, so that its text is what a person sees in it."""
    return not path.is_dir() and (path.suffix.lower() in PLAIN_TEXT or not is_document(path))


def _reading_whole(names: list[str], options: argparse.Namespace) -> Asker:
    def read(name: str) -> str:
        label = "standard input" if name == _STANDARD_INPUT else name
        content = read_bytes(name) if label == name else read_stream(sys.stdin.buffer, label)
        return decode(content, label, options.encoding, "give its --encoding, or save it as UTF-8")

    documents = {name: read(name) for name in dict.fromkeys(names)}
    reader = load_reader(options, options.set)

    def place_of(answer: Answer) -> str:
        line = documents.get(answer.source, "").count("\n", 0, answer.start) + 1
        return f"{answer.source}, " * (answer.source != _STANDARD_INPUT) + f"line {line}"

    def ask(question: str) -> list[tuple[Answer, str]]:
        top = [] if options.top is None else reader.top_answers(question, documents, options.top)
        answers = top or [reader.answer_from(question, documents, threshold=options.threshold)]
        return [(answer, place_of(answer)) for answer in answers]

    return ask


def _searching(names: list[str], options: argparse.Namespace) -> Asker:
    collection = load_collection(options, names, options.set)

    def ask(question: str) -> list[tuple[Answer, str]]:
        k, files = options.top, options.patterns
        top = [] if k is None else collection.top_answers(question, k, files=files)
        answers = top or [collection.answer(question, threshold=options.threshold, files=files)]
        if not answers[0].passages_read:
            log.warning("The search found no passage with the question's words")
        return [(answer, answer.source) for answer in answers]

    return ask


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


def _describe(answer: Answer, place: str) -> str:
    if not answer.text:
        return f"No answer (no-answer probability {answer.no_answer_probability:.2f})"
    parts = (answer.text, *quotation(answer))
    text, before, found, after = (printable(re.sub(r"\s+", " ", part)) for part in parts)
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    marked = found and (f"\x1b[1;7m{found}\x1b[0m" if colour else f"[{found}]")
    return f"{text}  (score {answer.score:.2f}; {printable(place)})\n    {before}{marked}{after}"
