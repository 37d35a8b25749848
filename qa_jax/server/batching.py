"""The thread that runs the reader. It batches requests of like size, and short ones pass long."""

import itertools
import math
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

from qa_jax.inference.answers import Candidates
from qa_jax.inference.preemption import between_batches
from qa_jax.inference.reader import Reader, candidates

# Or the first request of a large group would wait long for the last.
_MOST_PAIRS_AT_ONCE = 64
_MOST_CHARACTERS_AT_ONCE = 64_000
_LEAST_SIZE = 2_000  # Requests of a paragraph or less are all alike.
_UNLIKE = 2  # A request passes another that is more than this many times its size.


@dataclass(eq=False)
class _Job:
    pairs: list[tuple[str, str]]
    characters: int
    result: Future[list[Candidates]] = field(default_factory=Future)

    @property
    def size(self) -> int:
        return max(self.characters, _LEAST_SIZE)


class _AbandonedError(Exception):
    """The signal that nobody is waiting for what is being read."""


class Batcher:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._waiting, self._is_closed = reader, list[_Job](), False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, question: str, texts: list[str]) -> Future[list[Candidates]]:
        """Queue a question's texts. Cancel the future to drop the work, even once it has begun."""
        job = _Job([(question, text) for text in texts], sum(map(len, texts)))
        with self._changed:
            self._waiting.append(job)
            self._changed.notify()
        return job.result

    def close(self) -> None:
        """Stop after the batch that is running, since Python cannot exit safely during one."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        while self._waiting or not self._is_closed:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
            self._read(self._take(under=math.inf))

    def _take(self, under: float) -> list[_Job]:
        """Take the oldest job under that size, and those like it that fit beside it."""
        with self._changed:
            self._waiting = [job for job in self._waiting if not job.result.cancelled()]
            group: list[_Job] = []
            for job in self._waiting:
                if job.size < under and (not group or _belong_together([*group, job])):
                    group.append(job)
            self._waiting = [job for job in self._waiting if job not in group]
        return group

    def _read(self, jobs: list[_Job]) -> None:
        def give_way() -> None:
            if all(job.result.cancelled() for job in jobs):
                raise _AbandonedError
            # One group for each batch of ours, so that a stream of them cannot stop us for good.
            self._read(self._take(under=jobs[0].size / _UNLIKE))

        if not jobs:
            return
        try:
            with between_batches(give_way):
                found = iter(list(candidates(self._reader, (p for j in jobs for p in j.pairs))))
        except _AbandonedError:
            return
        except Exception as error:
            if len(jobs) > 1:  # One bad request must not fail the others.
                for job in jobs:
                    self._read([job])
            elif jobs[0].result.set_running_or_notify_cancel():
                jobs[0].result.set_exception(error)
            return
        for job in jobs:
            share = list(itertools.islice(found, len(job.pairs)))
            if job.result.set_running_or_notify_cancel():
                job.result.set_result(share)


def _belong_together(jobs: list[_Job]) -> bool:
    return (
        1 / _UNLIKE <= jobs[-1].size / jobs[0].size <= _UNLIKE
        and sum(len(job.pairs) for job in jobs) <= _MOST_PAIRS_AT_ONCE
        and sum(job.characters for job in jobs) <= _MOST_CHARACTERS_AT_ONCE
    )
