"""`distill`, which trains a student on some text, and reports how it agrees with its teacher."""

import json
import logging
import os
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qa_jax.config import Config
from qa_jax.config.recipes import shipped_recipes
from qa_jax.config.values import Overrides, parse_overrides
from qa_jax.data.hub import public_name
from qa_jax.data.sources.augmentation import augment_some
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.sources.names import read_source, split_sources, write_rows
from qa_jax.data.text.english import STOP_WORDS
from qa_jax.distilling.material import Material
from qa_jax.distilling.writing import write_questions
from qa_jax.errors import UserError
from qa_jax.files import FORMAT, atomic_write, fingerprint
from qa_jax.inference.reader import Reader
from qa_jax.storage.loading import load_saved
from qa_jax.storage.run import Run
from qa_jax.training.api import train
from qa_jax.training.soft_targets import Teacher

log = logging.getLogger(__name__)

REPORT = "distilled.json"
_VARIED = 0.3
_ASIDE_QUESTIONS = 0.12  # For each one that is trained on.
_LEAST_ASIDE, _MOST_ASIDE = 50, 2000
_FEW_ANSWERS = 10
_TIMED = 40


def distill(
    teacher: str | Path | Sequence[str | Path],
    student: Config | str | Path,
    workdir: str | Path,
    sources: str | Path | Sequence[str | Path],
    *,
    questions: int = 4000,
    overrides: Overrides = (),
    encoding: str | None = None,
    progress: bool = True,
) -> Reader:
    """Teach `student`, a reader or a recipe, on at most so many questions about `sources`.

    The same call resumes. `workdir` becomes a run, with the report in distilled.json.
    """
    if questions < 1:
        raise UserError(f"--questions must be at least 1; got {questions}")
    folder, names = Path(workdir).expanduser(), ",".join(map(os.fspath, _listed(teacher)))
    material = Material.of([Path(source).expanduser() for source in _listed(sources)], encoding)
    is_recipe = isinstance(student, Config) or _is_recipe(os.fspath(student))
    untaught = None if is_recipe else Reader.load(student)  # type: ignore[arg-type]
    run = Run(folder)
    expert = Teacher(names, run.record().first_format if run.has_started() else FORMAT)
    training, aside = _write_data(material, questions, expert, names, folder)

    settings = {"data.train": ",".join(map(str, training)), "data.dev": str(aside)}
    changes = settings | {"train.teacher": names, "data.varied": _VARIED}
    changes |= {} if is_recipe else {"train.init_from": student}
    changes |= parse_overrides(overrides)
    taught = train(
        student if is_recipe else "distill", folder, overrides=changes, progress=progress
    )

    size, examples = load_saved(folder).parameters, read_source(str(aside))
    report = {"questions_kept_aside": len(examples)} | {
        "teacher": {"parameters": expert.parameters, **_speed(expert.reader, examples)},
        "student": {"parameters": size, **_speed(taught, examples), **_agreement(taught, aside)},
        "student_before": untaught and _agreement(untaught, aside),
    }
    with atomic_write(folder / REPORT) as draft:
        draft.write_text(json.dumps(report, indent=2) + "\n")
    return taught


def _write_data(
    material: Material, most: int, teacher: Teacher, names: str, folder: Path
) -> tuple[list[Path], Path]:
    """Write the files to train on, and that of the questions kept aside, with their answers."""
    most_aside = min(_MOST_ASIDE, max(_LEAST_ASIDE, round(_ASIDE_QUESTIONS * most)))
    kept, aside = material.split(most_aside // 4)
    generated = write_questions(kept.passages, kept.questions_by_passage(), most, "generated")
    asked = write_questions(aside.passages, aside.questions_by_passage(), most_aside, "aside")
    is_english = any(len(STOP_WORDS.intersection(text.split())) > 1 for text in material.passages)
    if not (generated and asked and (is_english or material.files)):
        raise UserError("no question could be written; distilling needs sentences in English")
    # Named for its content, so that a call on other text cannot overwrite a run's own.
    data = folder / "data" / fingerprint(generated, asked, kept.files, teacher.identity)[:8]
    if Run(folder).has_started() and not data.exists():
        raise UserError(
            f"{folder} holds a run with other text, teacher or --questions; use another --workdir"
        )
    log.info("Wrote %s questions on %s passages", f"{len(generated):,}", f"{len(kept.passages):,}")

    by = "model-labelled by " + ", ".join(map(public_name, split_sources(names)))
    training = [data / f"given-{number}.jsonl" for number in range(1, len(kept.files) + 1)]
    for path, examples in zip(training, kept.files, strict=True):
        write_rows(path, examples)
    write_rows(path := data / "generated.jsonl", generated, origin=f"generated; {by} in training")
    answers = teacher.targets(asked).answer.tolist()
    labelled = [
        Example(*e[:3], (Gold(e.context[start:end], start),) * (start >= 0))
        for e, (start, end) in zip(asked, answers, strict=True)
    ]
    dev = data / "generated-model-labelled-dev.jsonl"
    write_rows(dev, augment_some(_mostly_answered(labelled), _VARIED), origin=f"generated; {by}")
    return [*training, path], dev


def _mostly_answered(examples: list[Example]) -> list[Example]:
    """Drop most unanswered questions before tuning, since people mostly ask what has an answer."""
    answered = [example for example in examples if example.answers]
    if not answered:
        raise UserError(
            f"the teacher answers none of the {len(examples):,} questions on the passages kept "
            "aside; give more text, or another teacher"
        )
    if len(answered) < _FEW_ANSWERS:
        log.warning("The threshold will rest on only %d answered questions", len(answered))
    unanswered = [example for example in examples if not example.answers]
    return answered + unanswered[: max(1, len(answered) // 2)]


def _agreement(reader: Reader, labelled_by_teacher: Path) -> dict[str, float]:
    scores = reader.evaluate(labelled_by_teacher)
    return {key: round(scores[key], 2) for key in ("exact", "f1", "AvNA")}


def _speed(reader: Reader, examples: list[Example]) -> dict[str, float]:
    sample = random.Random(0).sample(examples, min(_TIMED, len(examples)))
    for _ in range(2):  # The first turn compiles.
        began = time.perf_counter()
        for example in sample:
            reader.answer(example.question, example.context)
    return {"milliseconds": round(1000 * (time.perf_counter() - began) / len(sample), 1)}


def _is_recipe(name: str) -> bool:
    return name.endswith(".py") or (name in shipped_recipes() and not Path(name).exists())


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)
