"""A run's inference: its speed on the dev set, one question's latency, and long documents."""

import argparse
import importlib.util
import itertools
import resource
import statistics
from typing import Any

import jax

from benchmarks.command import run_script
from benchmarks.timing import seconds
from qa_jax import Reader
from qa_jax.cli.arguments import add_checkpoint, add_overrides
from qa_jax.storage.run import Run


def measure(options: argparse.Namespace) -> dict[str, Any]:
    dev = Run(options.checkpoint).dev_set()
    results: dict[str, Any] = {"device": jax.devices()[0].device_kind}
    reader = Reader.load(options.checkpoint, options.overrides)
    if not options.text_only:
        times = [seconds(reader.evaluate) for _ in range(2)]  # The first compiles.
        results["questions_per_second"] = len(dev) / times[-1]
    if importlib.util.find_spec("spacy") is None:
        return results | {"not_measured": "latency and long documents, which need spaCy"}

    sample = dev.examples[:: max(1, len(dev) // 200)]
    for _warm in range(2):
        latencies = [seconds(reader.answer, e.question, e.context) for e in sample]
    results["latency_milliseconds"] = 1000 * statistics.median(latencies)

    words = " ".join(dict.fromkeys(example.context for example in dev.examples)).split()
    text = " ".join(itertools.islice(itertools.cycle(words), 10_000)) + " "
    # In turns, so that a noisy machine slows both alike. The first turn compiles.
    turns = [
        [seconds(reader.answer, sample[0].question, text * n) for n in (1, 10)] for _ in range(8)
    ]
    short, long = map(statistics.median, zip(*turns[1:], strict=True))
    results |= {"seconds_for_10000_words": short, "seconds_for_100000_words": long}
    return results | {
        "peak_host_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_checkpoint(parser)
    parser.add_argument("--text-only", action="store_true", help="skip the whole dev set")
    add_overrides(parser)
    run_script(parser, measure)
