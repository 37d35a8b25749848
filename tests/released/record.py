"""Record what a released commit stores, as archives for test_stored_files.py.

Run it with that commit's checkout as the working directory:

    PYTHONPATH=. python path/to/record.py path/to/COMMIT [READER...]
"""

import contextlib
import dataclasses
import io
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from qa_jax import Reader
from qa_jax.cli import main
from tests import samples

DATA = ["data.train=train.json", "data.dev=dev.json", "data.buckets=1"]
STEPS = ["train.steps=4", "train.batch_size=4", "train.checkpoint_every=2"]
WORDS = ["data.vectors=vectors.txt", "model.width=8", "embedding.character_width=4"]
QANET = ["model.blocks=1", "model.convolutions=1", "model.embedding_convolutions=1"]
ENCODER = ["model.encoder=./encoder"]
TINY = [*samples.TINY_MODEL, "embedding.characters=false", "data.window=16", "data.overlap=4"]
COMMANDS = {
    "qanet": ["--config", "qanet_small", *DATA, *STEPS, *WORDS, *QANET],
    "bidaf": ["--config", "bidaf", *DATA, *STEPS, *WORDS, "embedding.character_dropout=0"],
    "bert": ["--config", "bert", *DATA, *STEPS, *ENCODER],
    "bert_bidaf": ["--config", "reports/bert_bidaf", *DATA, *STEPS, *ENCODER, "model.width=8"],
    "doccano": ["--config", "demo", *DATA, *STEPS, *TINY, "data.train=doccano.jsonl"],
    "taught": ["--config", "demo", *DATA, *STEPS, *TINY, "train.teacher=./encoder"],
}


def write_doccano(path):
    """Rows that format 4 reads anew: with no span, a second answer, or one inside a word."""
    with path.open("w") as file:
        for example in samples.passages()[:42]:
            spans = [[g.start, g.start + len(g.text), "ANSWER"] for g in example.answers]
            spans += [[end + 1, len(example.context), "ANSWER"] for _, end, _ in spans if end < 99]
            row = {"question": example.question, "text": example.context, "label": spans}
            print(json.dumps(row), file=file)
        print(json.dumps({"question": "Sent?", "text": "By notice.", "answer": "No"}), file=file)


def call(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(arguments) == 0
    return printed.getvalue()


def record(name, command):
    call("train", *command, "--workdir", f"{name}/run")
    if name != "taught":
        call("prepare", *command, "--out", f"{name}/prepared")
    call("export", "--checkpoint", f"{name}/run", "--out", f"{name}/export")
    shutil.rmtree(f"{name}/run/tensorboard")
    pairs = [(example.question, example.context) for example in samples.passages()[42:54]]
    answers = Reader.load(f"{name}/run").answer_many(pairs, threshold=1)
    expected = {
        "command": command,
        "scores": json.loads(call("eval", "--checkpoint", f"{name}/run")),
        "answers": [dataclasses.asdict(answer) for answer in answers],
    }
    Path(name, "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    prefix, has_encoders = Path(sys.argv[1]).absolute(), Path("configs/bert.py").exists()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        samples.tiny_training(Path())
        write_doccano(Path("doccano.jsonl"))
        if has_encoders:
            from tests.published import write_published

            write_published(Path("encoder"))
        sources = sorted(Path().iterdir())
        for name in sys.argv[2:] or (COMMANDS if has_encoders else ["qanet"]):
            record(name, COMMANDS[name])
            with tarfile.open(f"{prefix}-{name}.tar.xz", "w:xz") as archive:
                for path in (name, *sources):
                    if path != Path("encoder") or "./encoder" in " ".join(COMMANDS[name]):
                        archive.add(path)
