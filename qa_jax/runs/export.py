"""A trained reader as one folder to hand on: data only, with no pickle and no code."""

import dataclasses
import json
import re
from pathlib import Path

import safetensors.numpy

from qa_jax.data.hub import is_hub_name
from qa_jax.data.sources import short_name
from qa_jax.files import published, write_record
from qa_jax.runs.trained import Trained


def export(trained: Trained, folder: Path, common_words: int) -> None:
    vocabulary = trained.vocabulary.with_common_words(common_words)
    record = {
        "run": dataclasses.asdict(trained.record),
        "progress": dataclasses.asdict(trained.progress),
    }
    with published(folder) as draft:
        write_record(draft / "export.json", record)
        vocabulary.save(draft / "vocabulary.npz")
        (draft / "weights.safetensors").write_bytes(safetensors.numpy.save(trained.weights))
        (draft / "README.md").write_text(
            _model_card(trained, len(vocabulary.words)), encoding="utf-8"
        )


def _model_card(trained: Trained, words: int) -> str:
    record, progress, source = trained.record, trained.progress, trained.vocabulary.source
    start = record.settings["train.init_from"] or record.config.model.pretrained
    own = "the encoder's" if trained.vocabulary.subwords else "learned"
    facts = {
        "Parameters": f"{record.parameters:,}",
        "Started from": _as_text(_public_name(start)) if start else "random weights",
        "Word vectors": f"{_as_text(short_name(source)) if source else own}, {words:,} words",
        "No-answer threshold": f"{trained.threshold:.4g}",
    }
    scores = "These weights are as published, and have not been scored here."
    if record.sets:
        facts["Trained on"] = ", ".join(map(_as_text, record.train_data))
        facts["Training"] = (
            f"{progress.step:,} steps in {progress.minutes:.1f} minutes on {record.device}"
        )
        scores = f"""\
On {_as_text(record.sets[0][0])}, which also chose the checkpoint and threshold, so they flatter.
Text unlike the training data scores lower. `null` means that these weights were never scored.

```json
{json.dumps(progress.scores, indent=2)}
```

The vocabulary lists the words of the training data with their counts."""
    table = "\n".join(f"| {name} | {value} |" for name, value in facts.items())
    return f"""# A {record.settings["model"]} reader

It answers a question with a slice of an English text, or abstains. It runs with qa_jax:

```python
from qa_jax import Reader

answer = Reader.load("path/to/this/folder").answer(question, text)
```

| | |
|---|---|
{table}

## Scores

{scores}

The licences of the training data, and of any vectors or encoder, may apply to this folder.
"""


def _public_name(source: str) -> str:
    return source if is_hub_name(source) else short_name(source)


def _as_text(name: str) -> str:
    """A file's name, with nothing that Markdown would act on."""
    return re.sub(r"[^\w .:-]|(?<!\w)_|_(?!\w)", lambda found: f"&#{ord(found[0])};", name)
