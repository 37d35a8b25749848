"""Teach a small reader from a larger one, on documents or questions that need no labels."""

import argparse
import json
import sys

from qa_jax.cli.arguments import add_encoding, add_include, add_settings, add_workdir, included
from qa_jax.runtime import configure_jax


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="folders, documents, an index, or files of questions with labels or without",
    )
    parser.add_argument(
        "--teacher",
        action="append",
        required=True,
        metavar="READER",
        help="any reader that --checkpoint takes; repeat it for an ensemble",
    )
    parser.add_argument("--student", required=True, help="a reader to fine-tune, or a recipe")
    add_workdir(parser)
    parser.add_argument(
        "--questions",
        type=int,
        default=4000,
        metavar="N",
        help="the most to generate, which bounds the time and memory (default: 4000)",
    )
    add_settings(parser)
    add_encoding(parser)
    add_include(parser)


def run(options: argparse.Namespace) -> None:
    configure_jax()
    included(options)

    from qa_jax.distilling.api import REPORT, distill

    distill(
        *(options.teacher, options.student, options.workdir, options.sources),
        questions=options.questions,
        overrides=options.set,
        encoding=options.encoding,
        progress=sys.stderr.isatty(),
    )
    report = json.loads((options.workdir / REPORT).read_bytes())
    for role in ("teacher", "student"):
        size, speed = report[role]["parameters"], report[role]["milliseconds"]
        print(f"The {role} has {size:,} parameters, and takes {speed:g} ms a question.")
    before = f", from {report['student_before']['f1']:.1f}" if report["student_before"] else ""
    print(
        f"On {report['questions_kept_aside']:,} generated questions about passages kept aside, "
        f"the student's F1 against the teacher's answers is {report['student']['f1']:.1f}{before}."
    )
