"""Write one SQuAD-format file with the paragraphs of others that fit a 128-position window."""

import argparse
import json
from pathlib import Path

from qa_jax.data.tokenizer import tokenize

MOST_TOKENS = 127  # The no-answer slot takes the other position.

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", required=True, type=Path)
    options = parser.parse_args()
    articles = [a for file in options.files for a in json.loads(file.read_bytes())["data"]]
    for article in articles:
        article["paragraphs"] = [
            p for p in article["paragraphs"] if len(tokenize(p["context"])) <= MOST_TOKENS
        ]
    options.out.write_text(json.dumps({"data": articles}))
