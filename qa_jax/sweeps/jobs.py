"""Python commands as processes of their own, under one time limit."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from qa_jax.errors import UserError

_SECONDS_TO_SAVE = 20  # Between asking a trainer to stop and killing it.


class OutOfTimeError(UserError):
    def __init__(self) -> None:
        super().__init__("out of time")


class Jobs:
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds - _SECONDS_TO_SAVE

    def run(
        self, arguments: Sequence[str | Path], folder: Path, log: Path, *, capture: bool
    ) -> str:
        """Run `python -m ...` in a folder. Its output goes to the log, unless it is captured."""
        if self._is_late():
            raise OutOfTimeError
        with log.open("ab") as errors, TemporaryFile() as output:
            process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                cwd=folder,
                env=_environment(),
                stdout=output if capture else errors,
                stderr=errors,
                process_group=0,  # Or Ctrl-C would reach it twice, and it would not save.
            )
            while process.poll() is None and not self._is_late():
                time.sleep(0.2)
            if process.poll() is None:
                _stop(process)
                raise OutOfTimeError
            if process.returncode:
                raise UserError(f"failed, see {log}")
            output.seek(0)
            return output.read().decode()

    @contextlib.contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """Let Ctrl-C and SIGTERM bring the time limit forward to now, within this block."""

        def stop(*_: object) -> None:
            self._deadline = -1

        previous = {kind: signal.signal(kind, stop) for kind in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for kind, handler in previous.items():
                signal.signal(kind, handler)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline


def _environment() -> dict[str, str]:
    """Make each process take only the GPU memory that it needs, and import this copy of qa_jax."""
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
    paths = [str(Path(__file__).resolve().parents[2]), environment.get("PYTHONPATH")]
    return environment | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def _stop(process: subprocess.Popen) -> None:
    process.terminate()  # A trainer saves a checkpoint first.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_SAVE)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
