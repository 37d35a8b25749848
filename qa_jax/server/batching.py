"""One thread runs the reader, on all the requests that came while it was busy."""

import contextlib
import itertools
import queue
import threading
from concurrent.futures import Future
from typing import NamedTuple

from qa_jax.inference.answers import Candidates
from qa_jax.inference.reader import Reader, candidates

_MOST_PAIRS_AT_ONCE = 64  # Or the first request of a large batch would wait long for the last.


class _Job(NamedTuple):
    pairs: list[tuple[str, str]]
    result: Future[list[Candidates]]


class Batcher:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._jobs = reader, queue.SimpleQueue[_Job]()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, question: str, texts: list[str]) -> Future[list[Candidates]]:
        self._jobs.put(job := _Job([(question, text) for text in texts], Future()))
        return job.result

    def _work(self) -> None:
        while True:
            jobs = [self._jobs.get()]
            with contextlib.suppress(queue.Empty):
                while sum(len(job.pairs) for job in jobs) < _MOST_PAIRS_AT_ONCE:
                    jobs.append(self._jobs.get_nowait())
            self._run([job for job in jobs if job.result.set_running_or_notify_cancel()])

    def _run(self, jobs: list[_Job]) -> None:
        try:
            found = iter(list(candidates(self._reader, (p for job in jobs for p in job.pairs))))
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].result.set_exception(error)
            for job in jobs if len(jobs) > 1 else ():  # One bad request must not fail the others.
                self._run([job])
            return
        for job in jobs:
            job.result.set_result(list(itertools.islice(found, len(job.pairs))))
