import threading

from qa_jax import UserError
from qa_jax.server import documents


def test_a_failure_is_logged_once_and_does_not_end_the_refreshing(monkeypatch, caplog):
    monkeypatch.setattr(documents, "_SECONDS_BETWEEN", 0.001)
    failures, recovered = [UserError("the disk is full")] * 3, threading.Event()

    def refresh():
        if failures:
            raise failures.pop()
        recovered.set()

    with documents.kept_current(refresh):
        assert recovered.wait(30)
    assert caplog.text.count("the disk is full") == 1
