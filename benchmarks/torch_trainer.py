"""Fine-tune, save and score with Transformers' Trainer, on the data and settings of a run of ours.

It has bfloat16 autocast, batches grouped by length and padded to their longest, and no checkpoint
but the final weights. It suits a BERT or RoBERTa on a CPU with bfloat16 products, and paragraphs:
on longer texts the two sides train on different windows.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from qa_jax.config import DataConfig
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import read_source
from qa_jax.data.sources.offsets import locate_all
from qa_jax.inference.metrics import official_scores, tune_threshold
from qa_jax.storage.run import Run

_CONTEXT = 1  # Its number among a pair's sequences.
_LONGEST_PAIR = 384


def windows_of(examples: list[Example], tokenizer: Any, data: DataConfig) -> Any:
    return tokenizer(
        [example.question for example in examples],
        [example.context for example in examples],
        truncation="only_second",
        max_length=_LONGEST_PAIR,
        stride=data.overlap,
        return_overflowing_tokens=True,
    )


def rows_of(windows: Any, examples: list[Example]) -> list[dict[str, Any]]:
    """Label each window with its example's first answer, or with position 0 if it lacks that."""
    rows = []
    for row, number in enumerate(windows["overflow_to_sample_mapping"]):
        places = locate_all(examples[number])[:1]
        edges = [edge for place in places for edge in (place.start, place.end - 1)]
        span = [windows.char_to_token(row, edge, _CONTEXT) for edge in edges]
        start, end = span if span and all(span) else (0, 0)
        inputs = {k: windows[k][row] for k in windows if k.endswith(("_ids", "_mask"))}
        rows.append(inputs | {"start_positions": start, "end_positions": end})
    return rows


def scores_of(windows: Any, examples: list[Example], logits: Any, longest: int) -> dict[str, float]:
    """Score each example's best span, at the threshold that suits these examples best."""
    best = [(-np.inf, "")] * len(examples)
    for row, number in enumerate(windows["overflow_to_sample_mapping"]):
        tokens = np.flatnonzero([part == _CONTEXT for part in windows.sequence_ids(row)])
        start, end = (side[row, tokens] - side[row, 0] for side in logits)
        extra = tokens - tokens[:, None]
        odds = np.where((extra >= 0) & (extra < longest), start[:, None] + end, -np.inf)
        first, last = tokens[[*np.unravel_index(odds.argmax(), odds.shape)]]
        offsets = windows.encodings[row].offsets
        text = examples[number].context[offsets[first][0] : offsets[last][1]]
        best[number] = max(best[number], (float(odds.max()), text))
    no_answer = [1 / (1 + np.exp(odds)) for odds, _ in best]
    threshold = tune_threshold(examples, [text for _, text in best], no_answer)
    answers = zip(examples, best, no_answer, strict=True)
    return official_scores(examples, {e.id: b[1] * int(p <= threshold) for e, b, p in answers})


def fine_tune(name: str, run: Path, out: Path) -> None:
    config = Run(run).record().config
    data, train = config.data, config.train
    if train.time_limit:
        raise SystemExit("error: a time limit leaves nothing to compare")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(
        name, hidden_dropout_prob=config.model.dropout, attention_probs_dropout_prob=0.0
    )
    arguments = transformers.TrainingArguments(
        out,
        num_train_epochs=train.epochs,
        max_steps=train.steps or -1,
        per_device_train_batch_size=train.batch_size,
        gradient_accumulation_steps=train.accumulate,
        max_grad_norm=train.clip_norm,
        adam_beta2=train.beta2,
        adam_epsilon=train.epsilon,
        learning_rate=train.learning_rate,
        lr_scheduler_type=train.schedule,
        warmup_steps=train.warmup,
        weight_decay=train.weight_decay,
        train_sampling_strategy="group_by_length",
        bf16=True,
        use_cpu=True,
        save_strategy="no",
    )
    examples, dev = read_source(data.train), read_source(data.dev)
    rows = rows_of(windows_of(examples, tokenizer, data), examples)
    trainer = transformers.Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
    trainer.train()
    trainer.save_model()

    trainer.args.train_sampling_strategy = "random"  # Or it would shuffle the predictions too.
    dev.sort(key=lambda example: len(example.context))  # This spares it padding.
    windows = windows_of(dev, tokenizer, data)
    logits = trainer.predict(rows_of(windows, dev)).predictions
    (out / "scores.json").write_text(json.dumps(scores_of(windows, dev, logits, data.max_answer)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the published model that the run began from")
    parser.add_argument("run", type=Path)
    parser.add_argument("out", type=Path)
    fine_tune(**vars(parser.parse_args()))
