from qa_jax import Reader
from qa_jax.inference.preemption import between_batches
from tests.inference.test_reader import FACTS, OTHERS


def test_reading_between_a_long_texts_batches_changes_neither_answer(demo_run):
    reader, question, passed = Reader.load(demo_run), "When was Dorfiju born?", []
    long = " ".join([OTHERS] * 150 + [FACTS])
    with between_batches(lambda: passed.append(reader.answer(question, FACTS))):
        interrupted = reader.answer(question, long)
    assert len(passed) > 1
    assert set(passed) == {reader.answer(question, FACTS)}
    assert interrupted == reader.answer(question, long)
