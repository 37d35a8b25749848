"""Small generated data, and ways to run the commands, for all tests."""

import contextlib
import functools
import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qa_jax.config import DataConfig, EmbeddingConfig
from qa_jax.data.batching.features import Features
from qa_jax.data.sources.synthetic import generate
from qa_jax.data.text.corpus import build_corpus
from qa_jax.data.vectors.vocabulary import build_vocabulary
from qa_jax.storage.run import Run

ROOT = Path(__file__).parent.parent
TINY_MODEL = [
    "model.width=8",
    "model.heads=1",
    "model.embedding_convolutions=0",
    "model.convolutions=0",
]


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def refusal(self):
        """The one line that a refused command ends with."""
        *_, line = self.err.splitlines()
        assert self.code != 0
        assert line.startswith("error: ")
        assert "Traceback" not in self.err
        return line


@functools.cache
def passages():
    return generate("synthetic:dev")


def squad_json(examples):
    paragraphs = {}
    for e in examples:
        answers = [{"text": gold.text, "answer_start": gold.start} for gold in e.answers]
        row = {"id": e.id, "question": e.question, "answers": answers, "is_impossible": not answers}
        paragraphs.setdefault(e.context, []).append(row)
    records = [{"context": context, "qas": rows} for context, rows in paragraphs.items()]
    return {"version": "v2.0", "data": [{"title": "Generated", "paragraphs": records}]}


def write_squad(path, examples):
    path.write_text(json.dumps(squad_json(examples)))
    return path


def vector_lines(words, width=4):
    """The same vector for a word in every file."""
    vectors = (np.random.default_rng(list(word.encode())).normal(size=width) for word in words)
    return [
        f"{word} {' '.join(f'{x:.3f}' for x in vector)}"
        for word, vector in zip(words, vectors, strict=True)
    ]


def write_vectors(path, width=4):
    path.write_text("\n".join(vector_lines([*build_corpus(passages()).words, "zebra"], width)))
    return path


def tiny_data(folder):
    """The overrides that name small files, which it writes in the folder."""
    return [
        f"data.train={write_squad(folder / 'train.json', passages()[:42])}",
        f"data.dev={write_squad(folder / 'dev.json', passages()[42:54])}",
        f"data.vectors={write_vectors(folder / 'vectors.txt')}",
    ]


def tiny_training(folder):
    data = tiny_data(folder)
    model = [*TINY_MODEL, "model.dropout=0.1", "embedding.characters=false"]
    schedule = [
        "train.steps=6",
        "train.batch_size=8",
        "train.checkpoint_every=2",
        "train.evaluations=1",
    ]
    return ["train", "--config", "demo", *data, *model, *schedule]


def features_of(examples, embedding=None, **data):
    corpus = build_corpus(examples)
    vocabulary = build_vocabulary(corpus, [], None)
    return Features(corpus, vocabulary, DataConfig(**data), embedding or EmbeddingConfig())


def flags_for_long_training():
    """The tests' unoptimised programs compile in half the time, but run four times as slowly."""
    return os.environ.get("XLA_FLAGS", "").replace("optimization_level=0", "optimization_level=1")


def start(*arguments, devices=1, program=("-m", "qa_jax"), flags=None):
    """`qa-jax` as a process of its own, with both outputs on one pipe."""
    flags = flags or os.environ.get("XLA_FLAGS", "")
    flags += f" --xla_force_host_platform_device_count={devices}"
    return subprocess.Popen(
        [sys.executable, *program, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=ROOT,
        env=os.environ | {"XLA_FLAGS": flags},
    )


def finish(process, code=0):
    try:
        output, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


@contextlib.contextmanager
def serving(handler):
    """The address of a server on this machine."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def final_state(folder):
    progress, average, training = Run(folder).checkpoints.restore_newest()
    assert progress.finished
    return {f"average.{name}": array for name, array in average.items()} | training


def assert_same_state(folder, other, tolerance=0.0):
    ours, theirs = final_state(folder), final_state(other)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance, err_msg=name)
