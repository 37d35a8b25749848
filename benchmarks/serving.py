"""A load test of `qa-jax serve` on loopback: one client, and then many on the same questions."""

import argparse
import json
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.command import run_script
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import read_source
from qa_jax.errors import UserError


def ask(address: str, example: Example) -> tuple[list[str], float]:
    body = json.dumps({"question": example.question, "context": example.context}).encode()
    request = urllib.request.Request(
        f"{address}/answer", body, {"Content-Type": "application/json"}
    )
    began = time.perf_counter()
    with urllib.request.urlopen(request) as response:  # A lost request ends the test.
        return [one["text"] for one in json.load(response)["answers"]], time.perf_counter() - began


def load(address: str, examples: list[Example], clients: int) -> tuple[Any, dict[str, float]]:
    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        answers, waits = zip(*pool.map(lambda e: ask(address, e), examples), strict=True)
    median, slow = np.quantile(waits, [0.5, 0.95]) * 1000
    rate = len(examples) / (time.perf_counter() - began)
    return answers, {
        "requests_per_second": round(rate, 1),
        "median_ms": round(median),
        "p95_ms": round(slow),
    }


def resident_megabytes(process: subprocess.Popen) -> int:
    return (
        int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        // 1000
    )


def measure(options: argparse.Namespace) -> dict[str, Any]:
    examples = read_source(options.data, labelled=False)
    sample = examples[:: max(1, len(examples) // options.questions)][: options.questions]
    command = [
        sys.executable,
        "-m",
        "qa_jax",
        "serve",
        "--port=0",
        "--checkpoint",
        options.checkpoint,
    ]
    command += [f"--set={override}" for override in options.overrides]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            lines = (re.search(r"Serving on (\S+)", line) for line in server.stderr)
            if not (found := next(filter(None, lines), None)):
                raise UserError("the server did not start; run `qa-jax serve` to see why")
            serial, alone = load(found[1], sample, 1)
            answers, together = load(found[1], sample, options.clients)
            memory = [resident_megabytes(server)]
            for first in range(0, options.new_words, 1000):
                texts = (
                    " ".join(f"w{n}x{at}" for at in range(50)) for n in range(first, first + 1000)
                )
                load(found[1], [Example("", "Who?", text) for text in texts], options.clients)
                memory.append(resident_megabytes(server))
        finally:
            server.terminate()
    return {
        "checkpoint": options.checkpoint,
        "requests": len(sample),
        "same_answers": sum(a == b for a, b in zip(serial, answers, strict=True)),
        "one_client": alone,
        f"{options.clients}_clients": together,
        "megabytes_after_each_1000_new_texts": memory,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", required=True)
    parser.add_argument("--data", default="squad:dev", help="questions, sampled at even intervals")
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument(
        "--new-words", type=int, default=0, metavar="N", help="then N requests of 50 new words"
    )
    parser.add_argument("overrides", nargs="*", default=[], metavar="section.key=value")
    run_script(parser, measure)
