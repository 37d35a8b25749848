"""Which fast implementations a run may use: those that pass a trial on its card, at its sizes."""

import contextlib
import dataclasses
import importlib.metadata
import itertools
import json
import logging
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from filelock import FileLock

from qa_jax import ops
from qa_jax.config import Config, DataConfig, TrainConfig
from qa_jax.data.batching.batch import Batch, Shape
from qa_jax.data.batching.buckets import CONTEXT_MULTIPLE, QUESTION_MULTIPLE, round_up
from qa_jax.data.batching.features import Features
from qa_jax.errors import first_line
from qa_jax.files import DamagedFileError, fingerprint, read_record, write_record
from qa_jax.models.pure import PureReader
from qa_jax.ops.backend import Backend, announce
from qa_jax.ops.hardware import CUDNN, Case, Hardware
from qa_jax.training import trial
from qa_jax.training.devices import from_every_host
from qa_jax.training.step import training_mode
from qa_jax.training.verdicts import Verdict, verdicts_folder

log = logging.getLogger(__name__)

TRIAL_COMMAND = (sys.executable, "-m", trial.__name__)
_SECONDS_TO_START, _SECONDS_PER_CASE = 120, 60  # Any longer is taken for a hang.
_VERDICT_LINE = re.compile(rb"^\[(?:true|false), .*\]$", re.MULTILINE)  # Libraries print too.
CUDNN_ROWS = 4  # It is not timed, and shares the card with the run.


class _Asked:
    """Stands in for a set of cases, and notes each one that an op asks about."""

    def __init__(self) -> None:
        self.cases: set[Case] = set()

    def __contains__(self, case: object) -> bool:
        assert isinstance(case, Case)
        self.cases.add(case)
        return False


class AtAnyLength(frozenset[Case]):
    """Cases that differ only in length run the same code, and a trial has short rows as well."""

    def __contains__(self, case: Any) -> bool:
        return any((one.kernel, one.sizes[1:]) == (case.kernel, case.sizes[1:]) for one in self)


def prove_kernels(
    reader: PureReader, config: Config, hardware: Hardware, features: Features, rows: int
) -> Hardware:
    """Return the hardware with the outcome of each trial that this reader calls for."""
    if config.train.kernels == "reference" or not hardware.has_tensor_kernels:
        return hardware
    cases = cases_in(reader, config.train, hardware, [longest_batch(features, config.data)])
    hardware = with_cudnn_checked(hardware, [case for case in cases if case.kernel == CUDNN])
    return with_proven_kernels(hardware, [case for case in cases if case.kernel != CUDNN], rows)


def longest_batch(features: Features, data: DataConfig) -> Batch:
    """Make a row as long as the settings allow, so that all stages and data sets share verdicts."""
    shape = Shape(
        round_up(data.window, CONTEXT_MULTIPLE), round_up(data.max_question, QUESTION_MULTIPLE)
    )
    return features.batch(features.filler_rows(1), shape).with_vectors(features.vectors)


def cases_in(
    reader: PureReader, config: TrainConfig, hardware: Hardware, batches: Iterable[Batch]
) -> list[Case]:
    """Every use that a training step on one of these batches could make of a kernel."""
    asked, ops_log = _Asked(), logging.getLogger(ops.__name__)
    listening = dataclasses.replace(hardware, proven=asked, rejected=asked)
    level = ops_log.level
    ops_log.setLevel(logging.WARNING)  # Nothing that is traced here will run.
    try:
        for batch in batches:
            seeds: Any = np.zeros(len(batch.context.lengths), np.uint32)
            jax.eval_shape(reader, reader.shapes, batch, training_mode(config, listening, seeds))
    finally:
        ops_log.setLevel(level)
        announce.cache_clear()
    return sorted(asked.cases)


def longest_of_each(cases: Iterable[Case]) -> list[Case]:
    return list({(case.kernel, case.sizes[1:]): case for case in sorted(cases)}.values())


def with_cudnn_checked(hardware: Hardware, cases: Sequence[Case]) -> Hardware:
    """It reports its failures and does not crash, so it needs no process of its own."""
    problem = ""
    try:
        with ThreadPoolExecutor() as pool:
            for case in longest_of_each(cases):
                attention, backend = case._replace(kernel="attention"), Backend(hardware, "auto")
                trial.Trial(attention, CUDNN_ROWS, backend, "reference", pool).checked()
    except Exception as error:
        problem = first_line(error)
    if not from_every_host(bool(problem)).any():
        return hardware
    log.warning(
        "Using XLA's attention in place of cuDNN's: %s", problem or "it failed on another host"
    )
    return dataclasses.replace(hardware, rejected=AtAnyLength(cases))


def with_proven_kernels(hardware: Hardware, cases: Sequence[Case], rows: int) -> Hardware:
    """A kernel is used only if it has passed on every host, so that all run the same program."""
    by_kernel = [list(group) for _, group in itertools.groupby(sorted(cases), lambda c: c.kernel)]
    proven: set[Case] = set()
    verdicts = verdicts_on(list(map(longest_of_each, by_kernel)), rows, hardware)
    for group, verdict in zip(by_kernel, verdicts, strict=True):
        is_used = bool(from_every_host(verdict.passed).all())
        reason = verdict.reason if verdict.passed == is_used else "it failed on another host"
        using = "Using" if is_used else "Not using"
        log.info("%s our %s kernel: %s", using, group[0].kernel.replace("_", " "), reason)
        proven.update(group if is_used else ())
    return dataclasses.replace(hardware, proven=AtAnyLength(proven))


def verdicts_on(kernels: Sequence[Sequence[Case]], rows: int, hardware: Hardware) -> list[Verdict]:
    """Judge each kernel on its cases, from the cache or else by a trial."""
    plain, software = "reference" if hardware.rejected else "auto", (_versions(), _source())
    asked = ({"card": hardware.name, "cases": c, "rows": rows, "plain": plain} for c in kernels)
    requests = {verdicts_folder() / f"{fingerprint(one, *software)}.json": one for one in asked}
    verdicts: dict[Path, Verdict] = {}
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # A cache that cannot be written must not stop a run.
            verdicts_folder().mkdir(parents=True, exist_ok=True)
            # One trial at a time, since another on the same card would spoil its timings.
            held.enter_context(FileLock(verdicts_folder() / "lock"))
        for path in requests:
            with contextlib.suppress(OSError, DamagedFileError):
                verdicts[path] = Verdict(*read_record(path)["verdict"])
        if untried := {path: one for path, one in requests.items() if path not in verdicts}:
            log.info("Trying %d of our kernels on this card", len(untried))
            verdicts.update(zip(untried, _run_trials(list(untried.values())), strict=True))
        for path, request in untried.items():
            if verdicts[path].is_final:
                with contextlib.suppress(OSError):
                    write_record(path, {**request, "verdict": verdicts[path]})
    return [verdicts[path] for path in requests]


def trial_environment(ours: Mapping[str, str], card: Any) -> dict[str, str]:
    """In which the child sees only this process's card, and takes no more of it than it needs."""
    environment = {**ours, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if card.platform == "gpu":
        number, visible = card.local_hardware_id, ours.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[number] if visible else str(number)
    return environment


def _run_trials(requests: Sequence[dict[str, Any]]) -> list[Verdict]:
    """Run them in one child. If that ends early, each that is left gets a child of its own."""
    seconds = _SECONDS_TO_START + _SECONDS_PER_CASE * sum(len(one["cases"]) for one in requests)
    try:
        finished = subprocess.run(
            TRIAL_COMMAND,
            input=json.dumps(requests).encode(),
            capture_output=True,
            env=trial_environment(os.environ, jax.local_devices()[0]),
            timeout=seconds,
        )
        output, errors = finished.stdout, finished.stderr.decode(errors="replace")
        last_words = "".join(f" ({line[:200]})" for line in errors.splitlines()[-1:])
        trouble = f"its trial crashed with code {finished.returncode}{last_words}"
    except subprocess.TimeoutExpired as hang:
        output, trouble = hang.stdout or b"", f"its trial had not ended after {seconds:g} s"
    verdicts = [Verdict(*json.loads(line)) for line in _VERDICT_LINE.findall(output)]
    if len(requests) == 1:
        return verdicts or [Verdict(False, trouble)]
    return verdicts + [_run_trials([request])[0] for request in requests[len(verdicts) :]]


def _versions() -> list[str]:
    """Of the driver, and of every library that compiles or runs a kernel."""
    packages = (f"{found.name} {found.version}" for found in importlib.metadata.distributions())
    ours = sorted({name for name in packages if name.startswith(("jax", "nvidia"))})
    return [jax.local_devices()[0].client.platform_version, *ours]


def _source() -> list[str]:
    return [path.read_text("utf-8") for path in sorted(Path(ops.__file__).parent.rglob("*.py"))]
