"""Training and scoring from Python, and which threshold a run ends with."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import qa_jax
from qa_jax.storage.loading import load_saved
from qa_jax.storage.run import Run
from tests.published import write_published
from tests.samples import TINY_MODEL, passages, write_squad

SMALL = [*TINY_MODEL, "embedding.characters=false", "train.batch_size=8", "train.steps=6"]


def rows(examples, *, only_answerable=False):
    return [
        {"question": e.question, "context": e.context, "answers": [g.text for g in e.answers]}
        for e in examples
        if e.answers or not only_answerable
    ]


def test_rows_from_memory_train_outside_the_main_thread_and_resume(tmp_path, cli, capsys):
    scored = []

    def note(step, scores):
        scored.append((step, scores))
        if len(scored) == 1:
            raise InterruptedError

    def train():
        data = {"train_data": rows(passages()[:42]), "dev_data": rows(passages()[42:54])}
        return qa_jax.train("demo", tmp_path / "run", overrides=SMALL, on_score=note, **data)

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(InterruptedError):
            pool.submit(train).result()
        reader = pool.submit(train).result()
    assert "%|" in capsys.readouterr().err
    assert [step for step, _ in scored] == [2, 4, 6]
    best = dict(scored)[Run(tmp_path / "run").checkpoints.ranked()[0].step]
    assert reader.evaluate() == reader.evaluate(rows(passages()[42:54])) == pytest.approx(best)
    reader.export(tmp_path / "export")
    # An export forgets the words of only a context or two, so these have none of them.
    left_out = load_saved(tmp_path / "run").vocabulary.private
    rare = re.compile(rf"\b({'|'.join(map(re.escape, filter(str.isalnum, left_out)))})\b")
    data = write_squad(tmp_path / "test.json", passages()[60:70])
    data.write_text(rare.sub(lambda word: word[0][::-1], data.read_text()))
    printed = cli("eval", "--checkpoint", tmp_path / "export", "--data", data).json()
    assert reader.evaluate(data) == printed


@pytest.mark.parametrize(
    ("is_fine_tuned", "train_has_both", "dev_has_both", "expected", "said"),
    [
        (True, False, False, 0.37, "keeps the no-answer threshold that it inherits"),
        (True, False, True, 0.37, "The training data does not have both"),
        (True, True, False, 0.37, "The dev set does not have both"),
        (True, True, True, None, "will tune"),
        (False, False, True, 1.0, "will never abstain"),
        (False, True, False, 0.5, "keeps the untuned"),
    ],
)
@pytest.mark.slow
def test_a_threshold_is_tuned_only_where_both_sets_can_support_one(
    is_fine_tuned, train_has_both, dev_has_both, expected, said, tmp_path, caplog
):
    overrides = ["train.steps=1", "train.batch_size=4", "data.buckets=1"]
    if is_fine_tuned:
        base = qa_jax.Reader.load(write_published(tmp_path / "model"))
        base.threshold = 0.37
        base.export(tmp_path / "base")
        overrides.append(f"train.init_from={tmp_path / 'base'}")
    caplog.set_level(logging.INFO, "qa_jax")
    reader = qa_jax.train(
        "fine_tune" if is_fine_tuned else "demo",
        tmp_path / "run",
        overrides=overrides if is_fine_tuned else SMALL,
        train_data=rows(passages()[:42], only_answerable=not train_has_both),
        dev_data=rows(passages()[42:54], only_answerable=not dev_has_both),
    )
    assert said in caplog.text
    assert reader.threshold == (expected or reader.evaluate(tune_threshold=True)["threshold"])
