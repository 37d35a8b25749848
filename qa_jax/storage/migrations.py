"""Migrations, which give what earlier releases stored to today's code. No file is rewritten.

A stored file never depends on today's defaults, so those are free to change.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

from qa_jax.config import Config, EncoderLayout
from qa_jax.config.recipes import shipped_recipes
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.offsets import Located, locate
from qa_jax.data.sources.records import Labelled
from qa_jax.data.text.corpus import Corpus
from qa_jax.storage.checkpoints import Arrays, Progress
from qa_jax.storage.saved import UNTUNED_THRESHOLD, SavedReader, config_of

_ALWAYS_STORED = ("model", "data.train", "data.window", "embedding.characters", "train.seed")
# Each setting that the first files lack, with the value that a file without it was made with.
ADDED_SETTINGS = {
    "model.end_sees_start": False,
    "model.answerability": False,
    "model.sublayer_init": 1.0,
    "model.position_scale": 1.0,
    "data.pair_length": None,
    "data.excerpt": None,
    "data.mismatched": 0.0,
    "data.perturbed": 0.0,
    "data.varied": 0.0,
    "data.respell": False,
    "train.teacher": None,
    "train.teacher_weight": 0.5,
    "train.mask_no_answer": False,
}


def stored_config(described: dict[str, Any], *, with_reader: bool = True) -> Config:
    """Rebuild a stored config, with the settings that its format did not have yet."""
    config = config_of(described, with_reader=with_reader)
    lacking = (ADDED_SETTINGS.keys() & config.settings().keys()) - described.keys()
    filled = config.with_settings({key: ADDED_SETTINGS[key] for key in lacking})
    return dataclasses.replace(filled, stages=config.stages)


def run_record(version: int, stored: dict[str, Any]) -> dict[str, Any]:
    if version < 2:
        stored = _run_in_format_2(stored)
    if version < 3:  # It had one stage, and did not record how its base was trained.
        stored = stored | {"train_fingerprints": [stored["train_fingerprint"]], "inherited": []}
        del stored["train_fingerprint"]
    return stored


def export_record(version: int, stored: dict[str, Any]) -> dict[str, Any]:
    if version < 2:
        stored = _export_in_format_2(stored)
    if version < 3:  # It knew only of its last run.
        facts = stored["provenance"]
        stage = {key: facts[key] for key in ("train_data", "minutes", "device")}
        stages = [{"name": "last run", "steps": facts["step"], **stage}] if facts["step"] else []
        stored = stored | {"provenance": facts | {"stages": stages}}
    return stored


def _run_in_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    for key in _ALWAYS_STORED:  # Format 1 has no checksum to tell of their loss.
        stored["settings"][key]
    is_shipped = stored["recipe"] in (Path(name).name for name in shipped_recipes())
    return stored | {
        "based_on": stored["recipe"] if is_shipped else None,
        "own_settings": {},
        "fixed_threshold": None,
        "first_format": 1,
    }


def _export_in_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert an export of format 1, which held a run's whole record, and no checksums."""
    run, facts = _run_in_format_2(stored["run"]), dict(stored["progress"])
    progress = Progress(selection_metric=facts.pop("merit"), **facts)
    return {
        "settings": run["settings"],
        "threshold": progress.scores["threshold"] if progress.scores else UNTUNED_THRESHOLD,
        "provenance": {
            "train_data": run["train_data"],
            "dev_data": run["sets"][0][0] if run["sets"] else None,
            "step": progress.step,
            "minutes": progress.minutes,
            "device": run["device"],
            "scores": progress.scores,
            "learned_to_abstain": learned_to_abstain(progress),
        },
        "checksums": {},
    }


def learned_to_abstain(progress: Progress) -> bool:
    """Tell whether a run of format 1 had unanswerable questions: only then was it judged by F1."""
    return not progress.scores or progress.selection_metric == progress.scores["f1"]


def require_unzeroed(weights: Arrays) -> None:
    """Refuse a matrix of zeros, which is the one kind of damage that shows without a checksum."""
    for name, array in weights.items():
        if name.endswith(".kernel") and not array.any():
            raise ValueError(f"{name} is all zeros")


def locate_as_begun(first_format: int, example: Example) -> list[Located]:
    """Place an answer as an earlier format did. A run that began with these spans keeps them."""
    if first_format == 1:
        return _nearest_occurrence(example)
    for gold in example.answers:  # Before format 4, "No" was found in "notice".
        context = example.context
        if found := locate(gold, context) or locate(gold._replace(start=0), context):
            return [found]
    return []


def _nearest_occurrence(example: Example) -> list[Located]:
    for gold in example.answers:
        text, context = gold.text.strip(), example.context
        stated = max(0, gold.start + len(gold.text) - len(gold.text.lstrip()))
        found = context.find(text, stated), context.rfind(text, 0, stated + len(text))
        if places := [at for at in found if at >= 0]:
            start = min(places, key=lambda at: abs(at - stated))
            return [Located(start, start + len(text))]
    return []


def labels_as_begun(first_format: int) -> Labelled:
    """Choose a run's rule for labels. Before format 4, a doubtful row was unanswerable."""
    return "presumed" if first_format < 4 else True


def training_corpus_as_begun(first_format: int, corpus: Corpus) -> Corpus:
    """Drop all but each question's first answer, for a run that began before format 4."""
    others = corpus.other_spans[:0] if first_format < 4 else corpus.other_spans
    return dataclasses.replace(corpus, other_spans=others)


def published_teacher_as_begun(first_format: int, saved: SavedReader) -> SavedReader:
    """Restore the limit and the threshold that every published reader had before format 4."""
    if first_format >= 4:
        return saved
    config = saved.config.with_settings({"data.max_answer": 30})
    return dataclasses.replace(saved, config=config, threshold=UNTUNED_THRESHOLD)


def teacher_settings_as_begun(config: Config) -> dict[str, object]:
    """List a teacher's numbers that are not the default, by which it was known before format 4."""
    return {
        field.name: value
        for section in (config.model, config.data)
        for field in dataclasses.fields(section)
        if not isinstance(value := getattr(section, field.name), str)
        and value != ADDED_SETTINGS.get(f"{section.prefix}.{field.name}", field.default)
    }


def published_options(layout: EncoderLayout) -> dict[str, Any]:
    """Return an encoder's config.json. Format 1 kept only the sizes of a BERT or a RoBERTa."""
    return json.loads(layout.options) or {
        "model_type": "roberta" if layout.first_position else "bert",
        "vocab_size": layout.tokens,
        "hidden_size": layout.width,
        "num_hidden_layers": layout.layers,
        "num_attention_heads": layout.heads,
        "intermediate_size": layout.feed_forward,
        "max_position_embeddings": layout.positions,
        "type_vocab_size": layout.segments,
        "layer_norm_eps": layout.epsilon,
        "pad_token_id": max(0, layout.first_position - 1),
    }
