"""A trained reader, for use from Python."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from qa_jax.config.values import Overrides, parse_overrides
from qa_jax.data.batching.features import Features
from qa_jax.data.sources.examples import MAX_CONTEXT_CHARACTERS, MAX_QUESTION_CHARACTERS, Example
from qa_jax.data.sources.formats import read_rows
from qa_jax.data.sources.offsets import locate_all
from qa_jax.data.vectors.vocabulary import COMMON_WORDS
from qa_jax.errors import UserError
from qa_jax.inference.answers import Answer, Candidates, Pooled
from qa_jax.inference.ensemble import combine, shared_threshold, with_one_answer_limit
from qa_jax.inference.evaluation import Evaluation
from qa_jax.inference.member import Member
from qa_jax.storage.loading import load_saved
from qa_jax.storage.saved import NEVER_ABSTAIN, SavedReader

log = logging.getLogger(__name__)

# `answer_many` works through this much at a time, which bounds its memory.
_CHUNK_CHARACTERS = 2_000_000
_CHUNK_PAIRS = 2048

Pair: TypeAlias = tuple[str, str] | Mapping[str, Any]
LabelledData: TypeAlias = str | Path | Iterable[Mapping[str, Any]] | None


class Scored(NamedTuple):
    evaluation: Evaluation
    threshold: float
    members: Sequence[Member]
    features: Features  # As the first member read the questions.


class Reader:
    """A reader, which answers questions with slices of a text. Make one with `Reader.load`."""

    def __init__(self, saved: Sequence[SavedReader], overrides: Overrides = ()) -> None:
        if not saved:
            raise UserError("an ensemble needs at least one reader")
        changes, keys = parse_overrides(overrides), [s.config.settings().keys() for s in saved]
        self._changes, known = changes, set().union(*keys)
        saved = with_one_answer_limit(saved)
        # A setting that only some readers of an ensemble have goes to those alone.
        self._members = [
            Member(one, {key: value for key, value in changes.items() if key not in known - own})
            for one, own in zip(saved, keys, strict=True)
        ]
        self._thresholds = [one.threshold for one in saved]
        self.threshold = shared_threshold(self._thresholds)

    @classmethod
    def load(cls, path: str | Path | Sequence[str | Path], overrides: Overrides = ()) -> "Reader":
        """Load a run, an export or a published model; or a list of them, as an ensemble.

        `overrides` are such as ["data.max_answer=60"] or {"data.max_answer": 60}.
        """
        paths = [path] if isinstance(path, str | os.PathLike) else path
        return cls([load_saved(path) for path in paths], overrides)

    def answer(self, question: str, text: str, *, threshold: float | None = None) -> Answer:
        """Answer, or abstain with empty text above `threshold`: by default its own; 1.0 never."""
        return self.answer_many([(question, text)], threshold=threshold)[0]

    def answer_many(self, pairs: Iterable[Pair], *, threshold: float | None = None) -> list[Answer]:
        """Answer each (question, text), or row with "question" and "context", in batches."""
        level = checked_threshold(threshold, self.threshold)
        return [found.best(level) for found in candidates(self, pairs)]

    def answer_from(
        self,
        question: str,
        documents: Mapping[Any, str] | Sequence[str],
        *,
        threshold: float | None = None,
    ) -> Answer:
        """Find the best answer in any document. Its `document` is that one's key or index."""
        if isinstance(documents, str):
            raise TypeError("documents must be a list or dict of texts; `answer` takes one text")
        return self._pooled(question, documents).best(checked_threshold(threshold, self.threshold))

    def top_answers(
        self, question: str, text: str | Mapping[Any, str] | Sequence[str], k: int = 5
    ) -> list[Answer]:
        """List up to `k` distinct answers from one text or several, best first. None abstains."""
        if k < 1:
            raise UserError(f"k must be at least 1; got {k}")
        documents = {None: text} if isinstance(text, str) else text
        return list(itertools.islice(self._pooled(question, documents).ranked(), k))

    def all_answers(
        self,
        question: str,
        text: str | Mapping[Any, str] | Sequence[str],
        *,
        threshold: float | None = None,
    ) -> list[Answer]:
        """List every answer to a question that may have several or none, each once, best first."""
        level = checked_threshold(threshold, self.threshold)
        return self._pooled(question, {None: text} if isinstance(text, str) else text).listed(level)

    def evaluate(
        self,
        data: LabelledData = None,
        *,
        threshold: float | None = None,
        tune_threshold: bool = False,
    ) -> dict[str, float]:
        """Return the scores that eval.py prints, on a source, on rows, or else on the dev set."""
        scored = score(self, data, threshold, tune_threshold)
        return scored.evaluation.scores(scored.threshold)

    def export(
        self,
        folder: str | Path,
        *,
        common_words: int = COMMON_WORDS,
        vectors: bool = True,
        format: Literal["qa_jax", "transformers", "onnx"] = "qa_jax",
        int8: bool = False,
        compact: bool = False,
    ) -> None:
        """Write this reader, with its present threshold and overrides, as a new folder.

        It carries the vectors of the source's `common_words` first words and of those in several
        training contexts, or else none at all, and then needs their source wherever it is loaded.
        If it is `compact`, it carries `common_words` vectors in all, at the reader's own width and
        in 8 bits. The format "transformers" is for a fine-tuned encoder. The format "onnx" answers
        without JAX, and `int8` gives it weights of 8 bits.
        """
        if len(self._members) > 1:
            raise UserError("an ensemble cannot be exported; export each of its readers")
        saved = dataclasses.replace(
            self._members[0].saved, threshold=checked_threshold(None, self.threshold)
        )
        if saved.threshold < NEVER_ABSTAIN:  # A run that starts from it inherits this threshold.
            provenance = dataclasses.replace(saved.provenance, learned_to_abstain=True)
            saved = dataclasses.replace(saved, provenance=provenance)
        if saved.graph:
            raise UserError(f"{saved.name} is an ONNX export; export the reader that it came from")
        # A fixed type was a choice for training's machine, where "mixed" suits itself to any.
        if "train.precision" not in self._changes and saved.config.train.precision != "mixed":
            config = saved.config.with_settings({"train.precision": "auto"})
            saved = dataclasses.replace(saved, config=config)
        from qa_jax.inference.exporting import export

        folder = Path(folder).expanduser()
        export(saved, folder, format, common_words, vectors, int8, compact)
        log.info("Exported %s to %s", _described(saved), folder)

    def _pooled(self, question: str, documents: Mapping | Sequence[str]) -> Pooled:
        given = documents if isinstance(documents, Mapping) else enumerate(documents)
        named = dict(given) or {None: ""}
        found = self._candidates([_example(question, text) for text in named.values()])
        return Pooled(dict(zip(named, found, strict=True)))

    def _candidates(self, examples: list[Example]) -> Iterator[Candidates]:
        return self._combined([member.features(examples) for member in self._members])

    def _combined(self, features: Sequence[Features]) -> Iterator[Candidates]:
        found = (m.predictor.candidates(f) for m, f in zip(self._members, features, strict=True))
        return (combine(views, self._thresholds) for views in zip(*found, strict=True))


def score(
    reader: Reader, data: LabelledData, threshold: float | None = None, tune_threshold: bool = False
) -> Scored:
    """Answer a labelled set, for `Reader.evaluate` to sum up, and for reports and comparisons."""
    level, members = checked_threshold(threshold, reader.threshold), reader._members
    if data is None or isinstance(data, str | os.PathLike):
        corpora = [m.corpus_of(None if data is None else os.fspath(data)) for m in members]
        if any(corpus.examples != corpora[0].examples for corpus in corpora):
            raise UserError("these runs have different dev sets; give --data FILE")
        features = [m.predictor.features(c) for m, c in zip(members, corpora, strict=True)]
    else:
        examples = read_rows(data)
        features = [member.features(examples) for member in members]
    names = " and ".join(_described(member.saved) for member in members)
    log.info("Scoring %s on %s questions", names, f"{len(features[0].corpus):,}")
    _warn_of_absent_answers(features[0].corpus.examples)
    evaluation = Evaluation.of(features[0].corpus.examples, reader._combined(features))
    level = evaluation.tuned_threshold() if tune_threshold else level
    return Scored(evaluation, level, members, features[0])


def candidates(reader: Reader, pairs: Iterable[Pair]) -> Iterator[Candidates]:
    """Yield the spans that `Reader.answer_many` chooses from."""
    return (found for chunk in _chunks(pairs) for found in reader._candidates(chunk))


def saved_readers(reader: Reader) -> list[SavedReader]:
    """List what a reader was loaded from, with any overrides."""
    return [member.saved for member in reader._members]


def compile_programs(reader: Reader) -> None:
    """Compile all that any question could need, so that none has to wait."""
    for member in reader._members:
        member.predictor.engine.warm_up(member.features([Example("", "Who?", "Ada")]))


def checked_threshold(given: float | None, stored: float) -> float:
    level = stored if given is None else given
    if not 0 <= level <= 1:
        raise UserError(f"the threshold must be from 0 to 1; got {level}")
    return level


def _warn_of_absent_answers(examples: Sequence[Example]) -> None:
    """Warn of answers that are not in their context. The official script scores them, as we do."""
    if absent := [example for example in examples if example.answers and not locate_all(example)]:
        log.warning(
            "%d of %d questions have an answer that is not in their context, such as %r, "
            "which lowers the scores; qa-jax check lists them",
            len(absent),
            len(examples),
            absent[0].answers[0].text[:60],
        )


def _described(saved: SavedReader) -> str:
    step = saved.provenance.step
    return f"step {step} of {saved.name}" if step else saved.name


def _question_and_text(pair: Pair) -> tuple[str, str]:
    if isinstance(pair, Mapping):
        if missing := [key for key in ("question", "context") if key not in pair]:
            raise UserError(f'a row needs "question" and "context"; one lacks "{missing[0]}"')
        return pair["question"], pair["context"]
    if isinstance(pair, str | set | frozenset):  # Either would unpack, into the wrong things.
        raise TypeError("answer_many takes a list of (question, text) pairs, or of rows")
    question, text = pair
    return question, text


def _example(question: str, text: str) -> Example:
    for name, value, limit in (
        ("question", question, MAX_QUESTION_CHARACTERS),
        ("text", text, MAX_CONTEXT_CHARACTERS),
    ):
        if not isinstance(value, str):
            raise TypeError(f"the {name} must be a str, not {type(value).__name__}")
        if len(value) > limit:
            raise UserError(f"the {name} is over the limit of {limit:,} characters")
    return Example("", question, text)


def _chunks(pairs: Iterable[Pair]) -> Iterator[list[Example]]:
    chunk, characters = [], 0
    for pair in pairs:
        chunk.append(_example(*_question_and_text(pair)))
        characters += len(chunk[-1].context)
        if characters >= _CHUNK_CHARACTERS or len(chunk) == _CHUNK_PAIRS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
