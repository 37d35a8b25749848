"""The order of work, with a stand-in reader that the test lets through one batch at a time."""

import queue

import pytest

from qa_jax import UserError
from qa_jax.inference.preemption import pause
from qa_jax.server import batching

BATCH = 5_000  # Characters.


class Stepper:
    def __init__(self):
        self._begun, self._allowed = queue.SimpleQueue(), queue.SimpleQueue()

    def read(self, _, pairs):
        texts = [text for _, text in pairs]
        for start in range(0, max(map(len, texts)), BATCH):
            if start:
                pause.get()()
            self._begun.put("".join(text[0] for text in texts))
            self._allowed.get(timeout=30)
        if "!" in texts:
            raise UserError("bad")
        return texts

    def running(self):
        """The first letters of the texts in the batch that has begun."""
        return self._begun.get(timeout=30)

    def following(self, count):
        return [self._allowed.put(None) or self.running() for _ in range(count)]

    def finish(self, batcher):
        self._allowed.put(None)
        batcher.close()
        assert self._begun.empty()


@pytest.fixture
def batcher(stepper):
    return batching.Batcher(None)


@pytest.fixture
def stepper(monkeypatch):
    monkeypatch.setattr(batching, "candidates", (stepper := Stepper()).read)
    return stepper


def test_waiting_requests_are_read_together_and_a_bad_one_fails_alone(batcher, stepper):
    batcher.submit("?", ["first"])
    assert stepper.running() == "f"
    results = [batcher.submit("?", texts) for texts in (["a", "b"], ["!"], ["c"])]
    assert stepper.following(4) == ["ab!c", "ab", "!", "c"]
    stepper.finish(batcher)
    assert (results[0].result(), results[2].result()) == (["a", "b"], ["c"])
    assert isinstance(results[1].exception(), UserError)


def test_short_requests_pass_a_long_one_which_still_advances(batcher, stepper):
    long = batcher.submit("?", [text := "L" * 3 * BATCH])
    assert stepper.running() == "L"
    batcher.submit("?", ["M" * 2 * BATCH])  # Not much shorter, so it waits its turn.
    batcher.submit("?", ["a"])
    assert stepper.following(1) == ["a"]
    batcher.submit("?", ["b"])
    assert stepper.following(5) == ["L", "b", "L", "M", "M"]
    stepper.finish(batcher)
    assert long.result() == [text]


def test_abandoned_work_is_dropped_whether_or_not_it_has_begun(batcher, stepper):
    abandoned = [batcher.submit("?", ["L" * 20 * BATCH]) for _ in range(3)]
    wanted = batcher.submit("?", ["W" * 15 * BATCH])
    assert stepper.running() == "L"
    assert all(result.cancel() for result in abandoned)
    assert stepper.following(15) == ["W"] * 15
    stepper.finish(batcher)
    assert wanted.result()
