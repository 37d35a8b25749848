"""The README of an export."""

import json
import re

from qa_jax.config.base_classes import SHIPPED_READERS
from qa_jax.storage.saved import SavedReader, Stage


def model_card(saved: SavedReader, *, is_onnx: bool) -> str:
    config, provenance, vocabulary = saved.config, saved.provenance, saved.vocabulary
    start, name = config.train.init_from or config.model.pretrained, config.model.stored_name
    own = "pretrained" if vocabulary.table.width else "learned"
    own = "the encoder's" if vocabulary.subwords else own
    source = _as_text(vocabulary.source) if vocabulary.source else own
    held = "not included" if vocabulary.needs_source else f"{len(vocabulary.words):,} words"
    facts = {
        "Parameters": f"{saved.parameters:,}",
        "Started from": _as_text(start) if start else "random weights",
        "Word vectors": f"{source}, {held}",
        "No-answer threshold": f"{saved.threshold:.4g}",
    }
    if teachers := dict.fromkeys(name for stage in provenance.stages for name in stage.teachers):
        facts["Taught by"] = ", ".join(map(_as_text, teachers))
    if saved.fields:
        facts["Fitted to the fields"] = ", ".join(_as_text(field.name) for field in saved.fields)
    if is_onnx:
        facts["Engine"] = "ONNX Runtime"
    elif name not in SHIPPED_READERS:
        facts["Needs"] = "The Python file that defines this reader, imported before loading"
    scores = "These weights are as published, and have not been scored here."
    if provenance.dev_data:
        facts["Trained on"] = ", ".join(map(_as_text, provenance.train_data))
        steps = sum(stage.steps for stage in provenance.stages)
        facts["Training"] = (
            f"{steps:,} steps in {provenance.minutes:.1f} minutes on {provenance.device}"
        )
        scores = f"""\
These are the run's scores on {_as_text(provenance.dev_data)}. That set also chose the checkpoint,
so expect lower ones on other questions, and most of all on text unlike the training data.

```json
{json.dumps(provenance.scores, indent=2)}
```"""
        if provenance.scores is None:
            scores = "These weights were never scored."
    table = "\n".join(f"| {name} | {value} |" for name, value in facts.items())
    return f"""# A {_as_text(name)} reader

It answers a question with a slice of an English text, or abstains. It runs with qa_jax:

```python
from qa_jax import Reader

answer = Reader.load("path/to/this/folder").answer(question, text)
```

| | |
|---|---|
{table}
{_stages(provenance.stages)}
## Scores

{scores}

The licences of the training data, and of any vectors or encoder, may apply to this folder.
"""


def _stages(stages: list[Stage]) -> str:
    if len(stages) < 2:
        return ""
    lines = ["", "| Stage | Data | Its own settings | Steps | Minutes |", "|---|---|---|---|---|"]
    for stage in stages:
        changes = (f"{key} {value}" for key, value in stage.changes.items())
        cells = [
            ", ".join(map(_as_text, texts)) for texts in ([stage.name], stage.train_data, changes)
        ]
        lines.append(f"| {' | '.join(cells)} | {stage.steps:,} | {stage.minutes:.1f} |")
    return "\n".join([*lines, ""])


def _as_text(name: str) -> str:
    """Escape whatever Markdown would act on in a file's name."""
    return re.sub(r"[^\w ./:-]|(?<!\w)_|_(?!\w)", lambda found: f"&#{ord(found[0])};", name)
