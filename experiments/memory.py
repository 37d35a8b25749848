"""What a Transformer-XL reader's memory is worth, by the number of segments in the context.

The reader must answer, and only answerable questions count, so that no threshold comes into it.
"""

import argparse
import math

import numpy as np

from qa_jax import Reader
from qa_jax.data.text.tokenizer import tokenize
from qa_jax.inference.intervals import describe_difference, sum_by_paragraph
from qa_jax.inference.metrics import grade
from qa_jax.inference.reader import saved_readers, score
from qa_jax.sweeps.table import markdown

_MOST_SEGMENTS = 4  # Longer contexts are too few for rows of their own.


def memory_rows(checkpoint: str, data: str) -> list[dict[str, str]]:
    readers = Reader.load(checkpoint), Reader.load(checkpoint, {"model.memory": 0})
    segment = saved_readers(readers[0])[0].config.settings()["model.segment"]
    remembering, forgetting = (score(reader, data)[0] for reader in readers)
    examples = remembering.examples
    with_memory, without = (
        np.array([grade(*pair)[1] for pair in zip(examples, found.texts, strict=True)])
        for found in (remembering, forgetting)
    )
    # The no-answer slot takes the first place of the first segment.
    segments = np.array([math.ceil((len(tokenize(e.context)) + 1) / segment) for e in examples])
    segments = segments.clip(max=_MOST_SEGMENTS) * [bool(e.answers) for e in examples]
    rows = []
    for count in np.unique(segments[segments > 0]).tolist():
        chosen = np.flatnonzero(segments == count)
        group = [examples[number] for number in chosen]
        gains = sum_by_paragraph(group, (with_memory - without)[chosen])
        rows.append(
            {
                f"Segments of {segment} tokens": f"{count}{' or more' * (count == _MOST_SEGMENTS)}",
                "Questions": f"{len(group):,}",
                "F1 with memory": f"{100 * with_memory[chosen].mean():.1f}",
                "Without": f"{100 * without[chosen].mean():.1f}",
                "Difference (95% interval)": describe_difference(gains, sum_by_paragraph(group, 1)),
            }
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", required=True)
    parser.add_argument("--data", required=True)
    options = parser.parse_args()
    print(markdown(memory_rows(options.checkpoint, options.data)))
