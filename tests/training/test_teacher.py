"""A teacher's distributions, in a student's tokens and in its loss."""

import dataclasses
import itertools
import json
import shutil

import numpy as np
import pytest
from scipy.special import log_softmax

from qa_jax import Reader, train
from qa_jax.data.batching.batch import Labels
from qa_jax.data.batching.features import FILLER
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import read_source, write_rows
from qa_jax.files import FORMAT
from qa_jax.inference.reader import candidates
from qa_jax.models import Logits, span_losses
from qa_jax.storage.loading import load_saved
from qa_jax.storage.run import Run
from qa_jax.training import soft_targets as teachers
from qa_jax.training.soft_targets import Teacher, teacher_identity, with_soft_targets
from tests.published import write_published
from tests.samples import ROOT, TINY_MODEL, features_of, passages


def unlabelled(examples):
    return [Example(*example[:3], is_labelled=False) for example in examples]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_each_span_of_the_teachers_lands_on_the_words_that_cover_it(family, tmp_path, monkeypatch):
    monkeypatch.setattr(teachers, "_KEPT", 400)
    examples = unlabelled([*passages()[:2], Example("x", "Who?", "Zoë's  café,\n1,843.50 km 🙂")])
    features = features_of(examples, window=16, overlap=6)
    teacher = Teacher(str(write_published(tmp_path, family)))
    teacher.reader.threshold = 0.5  # At even odds, its spans are not shifted.
    _, soft_targets = with_soft_targets(features.corpus, examples, teacher, weight=0.3)
    rows = np.append(np.arange(len(features)), FILLER)
    labels = soft_targets.added_to(features.labels(rows), features, rows, 16)
    assert labels.teacher_weight.tolist() == [1] * len(features) + [0]

    found = list(candidates(teacher.reader, [example[1:3] for example in examples]))
    for row, (number, start, stop) in enumerate(zip(*features.windows[:3], strict=True)):
        words, odds = features.corpus.context_offsets(number).tolist(), np.exp(found[number].odds)
        expected = np.zeros((2, 16))
        for first, extra in zip(*odds.nonzero(), strict=True):
            low, high = found[number].corpus.characters(number, first, first + extra)
            opening = min(
                at for at, (_, end) in enumerate(words) if end > low or at + 1 == len(words)
            )
            closing = max((at for at, (begin, _) in enumerate(words) if begin < high), default=-1)
            for side, word in enumerate((opening, closing)):
                expected[side, word - start + 1 if start <= word < stop else 0] += odds[
                    first, extra
                ]
        expected[:, 0] += 1
        np.testing.assert_allclose(labels.teacher[row], expected / (1 + odds.sum()), atol=1e-5)


def test_the_loss_mixes_the_labels_and_the_teacher():
    rng = np.random.default_rng(0)
    logits, wanted = rng.normal(size=(2, 3, 5)), rng.dirichlet(np.ones(5), (3, 2))
    masked, weights = np.array([False, False, True]), np.array([0.25, 1, 0.5])
    labels = Labels(np.array([0, 1, 2]), np.array([0, 3, 4]), np.ones(3), masked, wanted, weights)
    found = span_losses(Logits(*logits, None), labels)
    for row, first in enumerate(masked.astype(int)):
        ours, theirs = log_softmax(logits[:, row, first:], 1), wanted[row, :, first:]
        gold = -ours[0, labels.start[row] - first] - ours[1, labels.end[row] - first]
        soft = -(theirs / theirs.sum(1, keepdims=True) * ours).sum()
        assert found["spans"][row] == pytest.approx((1 - weights[row]) * gold, rel=1e-5)
        assert found["teacher"][row] == pytest.approx(weights[row] * soft, rel=1e-5)


def test_a_teacher_that_is_stopped_answers_only_what_is_left(demo_run, own_cache, monkeypatch):
    asked, examples = [], passages()[:10]

    def stopping_once(reader, pairs):
        asked.append(len(pairs))
        if len(asked) == 2:
            raise KeyboardInterrupt
        return candidates(reader, pairs)

    monkeypatch.setattr(teachers, "_QUESTIONS_AT_ONCE", 4)
    monkeypatch.setattr(teachers, "candidates", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        Teacher(str(demo_run)).targets(examples)
    targets = Teacher(str(demo_run)).targets(examples)
    assert asked == [4, 4, 4, 2]
    answers = Reader.load(demo_run).answer_many([example[1:3] for example in examples])
    for example, span, answer in zip(examples, targets.answer, answers, strict=True):
        assert example.context[slice(*span)] == answer.text


def test_a_missing_label_differs_from_an_empty_one(tmp_path):
    rows = [{"question": "Who?", "context": "Ada."} | more for more in ({}, {"answers": []})]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    examples = read_source(str(path), labelled="if given")
    assert [example.is_labelled for example in examples] == [False, True]
    write_rows(path, examples)
    assert read_source(str(path), labelled="if given") == examples


@pytest.mark.slow
def test_a_run_names_its_teacher_and_refuses_another(demo_run, tiny, cli, tmp_path):
    examples = list(itertools.chain(passages()[:8], unlabelled(passages()[8:24])))
    write_rows(data := tmp_path / "mixed.jsonl", examples)
    command = [*tiny, f"data.train={data}", "data.varied=0.5", "--workdir", tmp_path / "run"]
    assert '"answers"' in cli(*command).refusal()
    assert "16 with no label" in cli(*command, f"train.teacher={demo_run}").out
    assert Run(tmp_path / "run").read_log()[0]["loss/teacher"] > 0
    Reader.load(tmp_path / "run").export(tmp_path / "export")
    assert "| Taught by | demo_run |" in (tmp_path / "export/README.md").read_text()
    assert (
        "train.teacher has changed" in cli(*command, f"train.teacher={tmp_path}/export").refusal()
    )


@pytest.mark.slow
def test_an_export_teaches_rows_from_memory_that_have_no_label(tmp_path):
    rows = [{"question": one.question, "context": one.context} for one in passages()[:8]]
    changes = [*TINY_MODEL, "train.steps=1", "train.batch_size=4", "train.teacher=squad2-small"]
    dev = [row | {"answer": ""} for row in rows]
    train("demo", tmp_path, overrides=changes, train_data=rows, dev_data=dev, progress=False)
    assert Run(tmp_path).read_log()[0]["loss/teacher"] > 0


def test_a_teacher_is_known_by_its_content(tmp_path):
    moved = shutil.copytree(ROOT / "pretrained/squad2-small", tmp_path / "moved")
    assert teacher_identity("squad2-small") == teacher_identity(str(moved))
    assert teacher_identity("squad2-small") != teacher_identity("squad2-qanet")
    saved = load_saved("squad2-small")
    changed = [
        dataclasses.replace(saved, threshold=0.5),
        dataclasses.replace(saved, config=saved.config.with_settings({"data.max_answer": 3})),
        dataclasses.replace(saved, weights={name: -x for name, x in saved.weights.items()}),
    ]
    assert len({teachers._identity([one], FORMAT) for one in (saved, *changed)}) == 4
