"""Write some of the questions of SQuAD-format files as one file."""

import argparse
import json
from pathlib import Path

from qa_jax.data.text.tokenizer import tokenize

_SHORT = 127  # Tokens. With the no-answer slot, they fill a window of 128.

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--short", action="store_true", help=f"on paragraphs to {_SHORT} tokens")
    parser.add_argument("--answerable", action="store_true", help="that have an answer")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="on every Nth paragraph")
    options = parser.parse_args()
    paragraphs = [
        paragraph
        for file in options.files
        for article in json.loads(file.read_bytes())["data"]
        for paragraph in article["paragraphs"]
        if not options.short or len(tokenize(paragraph["context"])) <= _SHORT
    ][:: options.every]
    for paragraph in paragraphs if options.answerable else []:
        paragraph["qas"] = [question for question in paragraph["qas"] if question["answers"]]
    options.out.write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
