"""A run's limit on an answer's length follows its labels, and its windows hold such an answer."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import qa_jax
from qa_jax.config import Config, DataConfig, load_recipe
from qa_jax.config.resolve import fitted_to_answers, for_inference
from qa_jax.data.batching.windows import cut_windows
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.models import QANetConfig
from qa_jax.storage.loading import load_saved
from qa_jax.storage.run import Run
from qa_jax.training.run_setup import new_settings, start_run
from tests.samples import TINY_MODEL, assert_same_state, write_squad


def quoting(*lengths):
    """A question for each length, whose answer has that many tokens."""
    quotes = (" ".join(["open", *["la"] * (length - 2), "shut"]) for length in lengths)
    return [
        Example(str(number), "What?", f"No {number} said {quote} and left", (Gold(quote),))
        for number, quote in enumerate(quotes)
    ]


def begun(folder, files, changes=(), recipe="demo"):
    """The settings that a new run stores."""
    paths = [str(write_squad(folder / f"{n}.json", file)) for n, file in enumerate(files)]
    changes = {"data.train": ",".join(paths), "data.dev": paths[0], **dict(changes)}
    config, base = new_settings(recipe := load_recipe(recipe), changes)
    start_run(run := Run(folder / "run"), recipe, config, base, "test")
    return run.record().config.data


@pytest.mark.parametrize(
    ("files", "changes", "expected"),
    [
        ([quoting(*[3] * 300, 90, 200)], {}, (30, 128)),
        ([quoting(*[3] * 300), quoting(48, 5)], {}, (60, 128)),
        ([quoting(3, 160)], {}, (200, 199)),
        ([quoting(3, 900)], {}, (299, 298)),
        ([quoting(3, 160)], {"data.max_answer": 30}, (30, 128)),
        ([quoting(3, 4)], {"data.max_answer": 150}, (150, 149)),
        ([quoting(3, 160)], {"data.overlap": 128}, (200, 128)),
    ],
)
def test_a_new_run_fits_what_the_user_left_unset(files, changes, expected, tmp_path):
    data = begun(tmp_path, files, changes)
    assert (data.max_answer, data.overlap) == expected


@pytest.mark.parametrize(("longest", "expected"), [(4, 70), (80, 100)])
def test_fine_tuning_raises_the_bases_limit_and_never_lowers_it(longest, expected, tmp_path):
    qa_jax.Reader.load("squad2-small", {"data.max_answer": 70}).export(tmp_path / "base")
    changes = {"train.init_from": tmp_path / "base"}
    assert begun(tmp_path, [quoting(3, longest)], changes, "fine_tune").max_answer == expected


def test_each_stages_windows_stay_possible_and_its_own_settings_stand():
    stages = {"a": {"data.window": 42, "data.overlap": 8}, "b": {"data.window": 202}}
    fitted = fitted_to_answers(Config(model=QANetConfig(), stages=stages), 500).by_stage()
    assert [(one.data.max_answer, one.data.overlap) for one in fitted] == [(151, 8), (151, 150)]
    recipe = Config(model=QANetConfig(), data=DataConfig(max_answer=30))
    assert fitted_to_answers(recipe, 500).data.max_answer == 30


def test_a_limit_that_is_raised_on_loading_widens_the_overlap_to_hold_any_such_answer():
    stored = load_saved("squad2-small").config
    assert for_inference(stored, {}).data == stored.data
    data = for_inference(stored, {"data.max_answer": 220}).data
    assert replace(data, max_answer=30, overlap=128) == stored.data
    windows = cut_windows(np.array([3000]), data.window - 1, data.overlap, data.max_answer)
    assert (windows.owned_stop[:-1] - 1 + 220 <= windows.stop[:-1]).all()


@pytest.mark.slow
def test_a_long_answer_comes_back_whole_and_its_run_resumes(tmp_path):
    data, scores = write_squad(tmp_path / "a.json", quoting(45, 50, 55, 60)), []
    settings = [*TINY_MODEL, "train.steps=60", "train.batch_size=4", "train.checkpoint_every=30"]
    settings += ["train.learning_rate=0.02", "train.evaluations=1"]

    def train(folder):
        given = {"train_data": data, "dev_data": data, "on_score": lambda _, s: scores.append(s)}
        return qa_jax.train("demo", folder, overrides=settings, progress=False, **given)

    assert train(tmp_path / "run").evaluate()["exact"] == scores[-1]["exact"] == 100
    shutil.copytree(tmp_path / "run", tmp_path / "cut")
    shutil.rmtree(tmp_path / "cut/checkpoints/60")
    train(tmp_path / "cut")
    assert_same_state(tmp_path / "cut", tmp_path / "run")
