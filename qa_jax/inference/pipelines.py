"""Transformers 5.2's question-answering pipeline, over a Reader. See docs/pipeline.md."""

import functools
import itertools
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from qa_jax.data.hub import is_hub_name
from qa_jax.errors import UserError
from qa_jax.inference.answers import Candidates
from qa_jax.inference.decoder import likeliest_spans
from qa_jax.inference.member import shared
from qa_jax.inference.reader import Reader, candidates, saved_readers
from qa_jax.storage.loading import load_saved
from qa_jax.storage.saved import SavedReader

DEFAULT_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
# JAX chooses the device, and the reader chooses its own batches and padding.
_IGNORED = {"batch_size", "num_workers", "padding", "device", "device_map", "framework", "use_fast"}
_GENERATED_AT_ONCE = 64


class PipelineOptions(NamedTuple):
    top_k: int = 1
    handle_impossible_answer: bool = False
    max_answer_len: int = 15
    max_seq_len: int | None = None
    max_question_len: int = 64
    doc_stride: int | None = None
    align_to_words: bool = True

    def updated(self, given: Mapping[str, Any]) -> "PipelineOptions":
        if unknown := given.keys() - {*self._fields, *_IGNORED}:
            raise TypeError(f"the pipeline takes no argument {min(unknown)!r}")
        changes = {key: given[key] for key in self._fields if given.get(key) is not None}
        for key in ("top_k", "max_answer_len"):
            if changes.get(key, 1) < 1:
                raise ValueError(f"{key} must be at least 1; got {changes[key]}")
        return self._replace(**changes)


def pipeline(
    task: str | None = "question-answering",
    model: Any = None,
    *,
    tokenizer: Any = None,
    revision: str | None = None,
    dtype: Any = None,
    **options: Any,
) -> "Pipeline":
    """Make a pipeline from a reader's name or path, or a Transformers model and its `tokenizer`.

    `options` become the defaults of each call.
    """
    if task not in (None, "question-answering"):
        raise UserError(f'the only task is "question-answering"; got {task!r}')
    asked = str(options.pop("torch_dtype", dtype))  # A name, or a type of NumPy, JAX or PyTorch.
    precision = "bfloat16" if "16" in asked else "float32" if "float" in asked else None
    defaults, model = PipelineOptions().updated(options), model or DEFAULT_MODEL
    if not isinstance(model, str | Path):
        saved = _from_objects(model, tokenizer)
    elif isinstance(tokenizer, str | Path) and tokenizer != model:
        raise UserError("a model's own tokenizer is always used; leave out tokenizer")
    else:
        is_on_hub = revision and isinstance(model, str) and is_hub_name(model)
        saved = load_saved(f"{model}@{revision}" if is_on_hub else model)
    return Pipeline(saved, defaults, precision or saved.config.train.precision)


class Pipeline:
    """A stand-in for Transformers' pipeline. Make one with `pipeline`."""

    def __init__(self, saved: SavedReader, defaults: PipelineOptions, precision: str) -> None:
        self._saved = shared(saved)  # By the readers of all settings.
        self._defaults, self._precision = defaults, precision
        self._reader = functools.lru_cache(maxsize=4)(self._make_reader)

    def __call__(
        self, *inputs: Any, question: Any = None, context: Any = None, **options: Any
    ) -> Any:
        """Return a dict of score, start, end and answer, or a list for `top_k` or many inputs."""
        chosen, rows = self._defaults.updated(options), _rows(inputs, question, context)
        if isinstance(rows, Iterator):
            groups = iter(lambda: list(itertools.islice(rows, _GENERATED_AT_ONCE)), [])
            return (result for group in groups for result in self._answer(group, chosen))
        results = self._answer(rows, chosen)
        return results[0] if len(results) == 1 else results

    def _answer(self, rows: list[Any], options: PipelineOptions) -> list[Any]:
        for row, key in itertools.product(rows, ("question", "context")):
            if not isinstance(row, Mapping):
                raise ValueError("each input must be a dict with a question and a context")
            if not row[key]:
                raise ValueError(f"`{key}` cannot be empty")
        windows = options.max_seq_len, options.doc_stride
        reader = self._reader(*windows, options.max_question_len, options.max_answer_len)
        return [pipeline_result(reader, found, options) for found in candidates(reader, rows)]

    def _make_reader(
        self, length: int | None, stride: int | None, question: int, answer: int
    ) -> Reader:
        encoder, data = self._saved.vocabulary.table.encoder, self._saved.config.data
        length = length or (min(384, encoder.pair_positions) if encoder else data.window)
        stride = min(length // 2, 128) if stride is None else stride
        if stride > length:
            raise ValueError(f"doc_stride ({stride}) is larger than max_seq_len ({length})")
        settings = {
            "data.window": length,
            "data.pair_length": length if encoder else None,
            "data.overlap": min(stride, length - 2),
            "data.max_question": min(question, length // 2),
            "data.max_answer": answer,
            "train.precision": self._precision,
        }
        return Reader([self._saved], settings)


def _from_objects(model: Any, tokenizer: Any) -> SavedReader:
    if not hasattr(model, "save_pretrained") or not hasattr(tokenizer, "save_pretrained"):
        raise UserError("model must be a name or path, or a Transformers model with its tokenizer")
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return load_saved(folder)


def _rows(inputs: tuple[Any, ...], question: Any, context: Any) -> list[Any] | Iterator[Any]:
    if len(inputs) == 2 and all(isinstance(text, str) for text in inputs):
        (question, context), inputs = inputs, ()
    if len(inputs) == 1 and isinstance(inputs[0], Iterable) and not isinstance(inputs[0], Mapping):
        return inputs[0] if isinstance(inputs[0], Iterator) else list(inputs[0])
    if inputs:
        return list(inputs)
    if question is None or context is None:
        raise ValueError("give both question and context")
    questions = [question] if isinstance(question, str) else list(question)
    contexts = [context] * len(questions) if isinstance(context, str) else list(context)
    if len(questions) != len(contexts):
        raise ValueError("the questions and the contexts differ in number")
    return [{"question": q, "context": c} for q, c in zip(questions, contexts, strict=True)]


def pipeline_result(reader: Reader, found: Candidates, options: PipelineOptions) -> Any:
    """Rank answers as Transformers does. Spans of one text, in any case, add up their scores."""
    assert found.slots is not None
    context, offsets = found.context, found.corpus.context_offsets(found.example)
    subwords = saved_readers(reader)[0].vocabulary.subwords
    log_scores = found.odds[:, : options.max_answer_len] + found.slots[:, None]
    if options.align_to_words and subwords:
        offsets = subwords.word_offsets(context)
    considered = 2 * options.top_k + 10 if options.align_to_words else options.top_k
    answers: dict[str, dict[str, Any]] = {}
    for first, last, log_score in likeliest_spans(log_scores, considered):
        start, end = int(offsets[first, 0]), int(offsets[last, 1])
        if text := context[start:end]:
            answer = {"score": 0.0, "start": start, "end": end, "answer": text}
            answers.setdefault(text.lower(), answer)["score"] += math.exp(log_score)
    if options.handle_impossible_answer or not answers:
        no_answer = math.exp(found.slots.min(initial=0))
        answers[""] = {"score": no_answer, "start": 0, "end": 0, "answer": ""}
    best = sorted(answers.values(), key=lambda answer: -answer["score"])[: options.top_k]
    return best[0] if len(best) == 1 else best
