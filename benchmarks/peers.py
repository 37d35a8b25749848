"""Answering on a CPU beside Transformers' pipeline and ONNX Runtime, and how often they agree.

It needs transformers==5.2.0, the last release that has the pipeline.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

import qa_jax
from benchmarks.command import run_script
from benchmarks.timing import seconds
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import read_source

_BATCH = 16
_TURN = 20  # Questions that one contender answers before the next has its turn.


def with_onnx_runtime(name: str, *, int8: bool = False, optimised: bool = False) -> Any:
    """Transformers' pipeline, with the model's forward pass replaced as Optimum replaces it."""
    pipeline = transformers.pipeline("question-answering", name)
    inputs = dict(
        pipeline.tokenizer(["Who?"] * 2, ["Ada did.", "Bo."], padding=True, return_tensors="pt")
    )
    outputs = ["start_logits", "end_logits"]
    with tempfile.TemporaryDirectory() as folder:
        path, axes = str(Path(folder, "model.onnx")), {0: "batch", 1: "length"}
        torch.onnx.export(
            pipeline.model,
            (),
            path,
            kwargs=inputs,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=dict.fromkeys([*inputs, *outputs], axes),
            dynamo=False,
        )
        if optimised:
            optimize_model(path, "bert", opt_level=0).save_model_to_file(path)
        if int8:
            known = {"DefaultTensorType": onnx.TensorProto.FLOAT}
            quantize_dynamic(path, path, per_channel=True, extra_options=known)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(path, options)

    def forward(**given: torch.Tensor) -> dict[str, torch.Tensor]:
        results = session.run(outputs, {key: given[key].numpy() for key in inputs})
        return dict(zip(outputs, map(torch.from_numpy, results), strict=True))

    pipeline.model.forward = forward
    return pipeline


def in_8_bits(name: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        qa_jax.Reader.load(name).export(folder, format="onnx", int8=True)
        pipeline = qa_jax.pipeline("question-answering", folder)
        pipeline("Who?", "Ada did.")  # Loads the graph.
    return pipeline


def _ask(pipeline: Any, examples: list[Example], **options: Any) -> Any:
    questions, contexts = ([getattr(e, key) for e in examples] for key in ("question", "context"))
    return pipeline(question=questions, context=contexts, **options)


def speed(name: str, examples: list[Example], rounds: int) -> dict[str, Any]:
    """Time each in milliseconds a question. They take turns, so that noise slows them alike."""
    pipelines = {
        "qa_jax": qa_jax.pipeline("question-answering", name),
        "qa_jax, 8-bit export": in_8_bits(name),
        "transformers": transformers.pipeline("question-answering", name),
        "onnxruntime": with_onnx_runtime(name),
        "onnxruntime, 8 bits": with_onnx_runtime(name, int8=True),
        "onnxruntime, 8 bits, optimised": with_onnx_runtime(name, int8=True, optimised=True),
    }
    ordered = sorted(examples, key=lambda e: len(e.context))  # This spares the others padding.
    turns = [examples[at : at + _TURN] for at in range(0, len(examples), _TURN)]
    ways: dict[str, list[Callable[[Any], object]]] = {
        "singly": [lambda p, turn=turn: [_ask(p, [e]) for e in turn] for turn in turns],
        "batched": [lambda p: _ask(p, ordered, batch_size=_BATCH)],
    }
    results = {}
    for way, parts in ways.items():
        for part in parts:
            part(pipelines["qa_jax"])  # Compiles.
        totals = {contender: [0.0] * rounds for contender in pipelines}
        for number in range(rounds):
            for part in parts:
                for contender, pipeline in pipelines.items():
                    totals[contender][number] += seconds(part, pipeline)
        results[way] = {
            k: round(1000 * statistics.mean(v) / len(examples), 1) for k, v in totals.items()
        }
    return results


def agreement(name: str, examples: list[Example]) -> dict[str, Any]:
    ours, theirs = (
        _ask(side.pipeline("question-answering", name), examples) for side in (qa_jax, transformers)
    )
    rows = [
        SimpleNamespace(example=e, ours=a, theirs=b)
        for e, a, b in zip(examples, ours, theirs, strict=True)
    ]
    return {
        "same_answer": 100 * statistics.mean(r.ours["answer"] == r.theirs["answer"] for r in rows),
        "median_score_difference": statistics.median(
            abs(r.ours["score"] - r.theirs["score"]) for r in rows
        ),
        "differences": [
            {
                "id": r.example.id,
                "characters": len(r.example.context),
                "ours": r.ours,
                "theirs": r.theirs,
            }
            for r in rows
            if r.ours["answer"] != r.theirs["answer"]
        ],
    }


def measure(options: argparse.Namespace) -> dict[str, Any]:
    examples = read_source(options.data)
    sample = examples[:: max(1, len(examples) // options.questions)][: options.questions]
    facts = {
        "model": options.model,
        "questions": len(sample),
        "transformers": transformers.__version__,
    }
    if options.agreement:
        return facts | agreement(options.model, sample)
    return (
        facts
        | {"onnxruntime": onnxruntime.__version__}
        | speed(options.model, sample, options.rounds)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="deepset/tinyroberta-squad2")
    parser.add_argument("--data", default="squad:dev", help="questions, sampled at even intervals")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--agreement", action="store_true", help="compare answers, and not times")
    run_script(parser, measure)
