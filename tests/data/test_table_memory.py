import csv
import tracemalloc

from qa_jax.data.sources.formats import read_examples


def test_a_csv_is_read_without_copies_of_its_text(tmp_path):
    contexts = [f"Wombat {number} digs.\r\n" + "It digs on. " * 400 for number in range(100)]
    rows = [("Who digs?", context, "Wombat") for context in contexts for _ in range(8)]
    with (path := tmp_path / "data.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("question", "context", "answer"), *rows])
    tracemalloc.start()
    try:
        examples = read_examples(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [(e.question, e.context, e.answers[0].text) for e in examples] == rows
    assert peak < 3 * path.stat().st_size  # Its bytes, and its text.
