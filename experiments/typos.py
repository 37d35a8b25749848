"""What one typo in each question costs a reader, on answerable questions at its own threshold."""

import argparse
import random
import tempfile
from pathlib import Path

from qa_jax import Reader
from qa_jax.data.sources.augmentation import with_typo
from qa_jax.data.sources.names import read_source, write_rows
from qa_jax.sweeps.table import markdown


def typo_row(checkpoint: str, data: str) -> dict[str, str]:
    reader, chance = Reader.load(checkpoint), random.Random(0)
    clean = [example for example in read_source(data) if example.answers]
    mistyped = [e._replace(question=with_typo(e.question, chance)) for e in clean]
    row = {"Reader": checkpoint, "Questions": f"{len(clean):,}"}
    with tempfile.TemporaryDirectory() as folder:
        for name, examples in (("F1", clean), ("With a typo", mistyped)):
            write_rows(path := Path(folder, f"{name}.jsonl"), examples)
            row[name] = f"{reader.evaluate(path)['f1']:.1f}"
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="+")
    parser.add_argument("--data", required=True)
    options = parser.parse_args()
    print(markdown([typo_row(checkpoint, options.data) for checkpoint in options.checkpoints]))
