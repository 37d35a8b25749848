"""Which of our kernels a run may use: those that pass a trial on its card, at its shapes."""

import dataclasses
import importlib.metadata
import itertools
import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from filelock import FileLock

from qa_jax import ops
from qa_jax.config import TrainConfig
from qa_jax.data.batching.batch import Batch
from qa_jax.files import DamagedFileError, cache_folder, fingerprint, read_record, write_record
from qa_jax.models.pure import PureReader
from qa_jax.ops.backend import announce
from qa_jax.ops.hardware import Case, Hardware
from qa_jax.training.devices import from_every_host
from qa_jax.training.loader import Loader
from qa_jax.training.step import training_mode
from qa_jax.training.trial import Verdict

log = logging.getLogger(__name__)

TRIAL_COMMAND = (sys.executable, "-m", "qa_jax.training.trial")
_SECONDS_TO_START, _SECONDS_PER_CASE = 60, 20  # Any longer is taken for a hang.


class _Asked:
    """Stands in for the proven cases, and notes each one that an op asks about."""

    def __init__(self) -> None:
        self.cases: set[Case] = set()

    def __contains__(self, case: object) -> bool:
        assert isinstance(case, Case)
        self.cases.add(case)
        return False


def prove_kernels(
    reader: PureReader, config: TrainConfig, hardware: Hardware, loader: Loader, rows: int
) -> Hardware:
    """The hardware, with the kernels that have passed at the shapes of the loader's buckets."""
    if config.kernels != "auto" or not hardware.has_bfloat16:
        return hardware
    features, filler = loader.features, loader.features.filler_rows(1)
    batches = (
        features.batch(filler, shape).with_vectors(features.vectors)
        for shape in loader.sampler.shapes
    )
    return with_proven_kernels(hardware, cases_in(reader, config, hardware, batches), rows)


def cases_in(
    reader: PureReader, config: TrainConfig, hardware: Hardware, batches: Iterable[Batch]
) -> list[Case]:
    """Every use that a training step on one of these batches could make of a kernel."""
    asked, ops_log = _Asked(), logging.getLogger(ops.__name__)
    listening = dataclasses.replace(hardware, proven=asked)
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


def with_proven_kernels(hardware: Hardware, cases: Sequence[Case], rows: int) -> Hardware:
    """A kernel is used only if it has passed on every host, so that all run the same program."""
    by_kernel = [list(group) for _, group in itertools.groupby(sorted(cases), lambda c: c.kernel)]
    if not by_kernel:
        return hardware
    verdicts = [verdict_on(group, rows, hardware) for group in by_kernel]
    agreed = list(map(all, from_every_host([verdict.passed for verdict in verdicts]).T))
    for (case, *_), verdict, is_used in zip(by_kernel, verdicts, agreed, strict=True):
        reason = verdict.reason if verdict.passed == is_used else "it failed on another host"
        using = "Using" if is_used else "Not using"
        log.info("%s our %s kernel: %s", using, case.kernel.replace("_", " "), reason)
    proven = itertools.chain.from_iterable(itertools.compress(by_kernel, agreed))
    return dataclasses.replace(hardware, proven=frozenset(proven))


def verdict_on(cases: Sequence[Case], rows: int, hardware: Hardware) -> Verdict:
    """Of one kernel's cases, from the cache or else from a trial."""
    request = {"card": hardware.name, "cases": cases, "rows": rows}
    path = cache_folder() / "trials" / f"{fingerprint(request, _versions(), _source())}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    # One trial at a time, since another on the same card would spoil its timings.
    with FileLock(path.with_name("lock")):
        try:
            return Verdict(*read_record(path)["verdict"])
        except (FileNotFoundError, DamagedFileError):
            log.info("Trying our %s kernel on this card, once", cases[0].kernel.replace("_", " "))
        verdict = _run_trial(request, _SECONDS_TO_START + _SECONDS_PER_CASE * len(cases))
        if verdict.is_final:
            write_record(path, {**request, "verdict": verdict})
    return verdict


def _run_trial(request: dict[str, object], seconds: float) -> Verdict:
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if (card := jax.local_devices()[0]).platform != "cpu":
        environment["JAX_CUDA_VISIBLE_DEVICES"] = str(card.local_hardware_id)
    try:
        finished = subprocess.run(
            TRIAL_COMMAND,
            input=json.dumps(request),
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return Verdict(False, f"its trial had not ended after {seconds:g} s")
    if finished.returncode or not finished.stdout.strip():
        last_words = "".join(f" ({line[:200]})" for line in finished.stderr.splitlines()[-1:])
        return Verdict(False, f"its trial crashed with code {finished.returncode}{last_words}")
    return Verdict(*json.loads(finished.stdout.splitlines()[-1]))


def _versions() -> list[str]:
    """Of the driver, and of every library that compiles or runs a kernel."""
    packages = (f"{found.name} {found.version}" for found in importlib.metadata.distributions())
    ours = sorted({name for name in packages if name.startswith(("jax", "nvidia"))})
    return [jax.local_devices()[0].client.platform_version, *ours]


def _source() -> list[str]:
    return [path.read_text("utf-8") for path in sorted(Path(ops.__file__).parent.rglob("*.py"))]
