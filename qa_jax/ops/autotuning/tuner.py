"""The autotuner, which makes a function's `Plan` by trials, and caches their verdicts."""

import contextlib
import importlib.metadata
import json
import logging
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock

from qa_jax.errors import first_line
from qa_jax.files import DamagedFileError, cache_folder, fingerprint, read_record, write_record
from qa_jax.ops.autotuning import trial
from qa_jax.ops.autotuning.trial import Request, Trial, Verdict
from qa_jax.ops.dispatch import Autotuning, Backend, Case, Kernels, Plan, Recording
from qa_jax.ops.hardware import Hardware

log = logging.getLogger(__name__)

TRIAL_COMMAND = (sys.executable, "-m", trial.__name__)
CHECKED_ROWS = 4  # A case that is only checked shares the card with the run.
_SECONDS_TO_START, _SECONDS_PER_CASE = 120, 60  # Any longer is taken for a hang.
_VERDICT_LINE = re.compile(rb"^\[(?:true|false), .*\]$", re.MULTILINE)  # Libraries print too.


def autotune(
    trace: Callable[[Plan], object],
    hardware: Hardware,
    kernels: Kernels,
    rows: int,
    on_every_host: Callable[[bool], bool] = bool,
) -> Plan:
    """Try each implementation that `trace` could use, with `rows` rows.

    A verdict must hold `on_every_host`, so that all of them run the same program.
    """
    if kernels == "reference" or not hardware.has_tensor_kernels:
        return Plan()
    cases = recorded_cases(trace)
    failed: set[Case] = set()
    for group in by_kernel(case for case in cases if cases[case] == "checked"):
        if not _adopted(group, _check(group, hardware), on_every_host):
            failed.update(case.at_any_length for case in group)
    timed = by_kernel(case for case in cases if cases[case] == "timed" and kernels == "auto")
    verdicts = verdicts_on(timed, rows, hardware, plain="reference" if failed else "auto")
    passed = (
        case.at_any_length
        for group, verdict in zip(timed, verdicts, strict=True)
        if _adopted(group, verdict, on_every_host)
        for case in group
    )
    return Plan(frozenset(passed), frozenset(failed))


def recorded_cases(trace: Callable[[Plan], object]) -> dict[Case, Autotuning]:
    trace(Plan(recording=(recording := Recording())))
    return recording.cases


def by_kernel(cases: Iterable[Case]) -> list[list[Case]]:
    """Group the cases of each implementation of each op, keeping the longest of each size."""
    groups = defaultdict[tuple[str, str], dict[Case, Case]](dict)
    for case in sorted(cases):
        groups[case.op, case.implementation][case.at_any_length] = case
    return [list(group.values()) for group in groups.values()]


def verdicts_on(
    groups: Sequence[Sequence[Case]], rows: int, hardware: Hardware, plain: Kernels
) -> list[Verdict]:
    """Judge each group against what `plain` chooses, from the cache or else by a trial."""
    software = _versions(), _source()
    asked = ({"card": hardware.name, "cases": c, "rows": rows, "plain": plain} for c in groups)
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


def verdicts_folder() -> Path:
    return cache_folder() / "trials"


def stored_verdicts() -> Iterator[tuple[Request, Verdict]]:
    """Yield each cached verdict with the request that it answers, oldest first."""
    for path in sorted(verdicts_folder().glob("*.json"), key=lambda path: path.stat().st_mtime):
        with contextlib.suppress(DamagedFileError):
            record = read_record(path)
            yield record, Verdict(*record["verdict"])


def trial_environment(ours: Mapping[str, str], card: Any) -> dict[str, str]:
    """Let the child see only this process's card, and take no more of it than it needs."""
    environment = {**ours, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if card.platform == "gpu":
        number, visible = card.local_hardware_id, ours.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[number] if visible else str(number)
    return environment


def _adopted(group: list[Case], verdict: Verdict, on_every_host: Callable[[bool], bool]) -> bool:
    is_used = on_every_host(verdict.passed)
    reason = verdict.reason if verdict.passed == is_used else "it failed on another host"
    kernel = f"the {group[0].implementation} kernel for {group[0].op.replace('_', ' ')}"
    log.info("%s %s: %s", "Using" if is_used else "Not using", kernel, reason)
    return is_used


def _check(cases: Sequence[Case], hardware: Hardware) -> Verdict:
    """Check a library's kernel in this process, since it reports failures and does not crash."""
    try:
        with ThreadPoolExecutor() as pool:
            for case in cases:
                Trial(case, CHECKED_ROWS, Backend(hardware, "reference"), pool).checked()
    except Exception as error:
        return Verdict(False, first_line(error))
    return Verdict(True, "it is right")


def _run_trials(requests: Sequence[Request]) -> list[Verdict]:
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
    """List the versions of the driver, and of every library that compiles or runs a kernel."""
    packages = (f"{found.name} {found.version}" for found in importlib.metadata.distributions())
    ours = sorted({name for name in packages if name.startswith(("jax", "nvidia"))})
    return [jax.local_devices()[0].client.platform_version, *ours]


def _source() -> list[str]:
    return [path.read_text("utf-8") for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
