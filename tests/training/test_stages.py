"""Recipes with stages, and what a recipe may change in the reader that it starts from."""

import json
import shutil
from dataclasses import replace

import pytest

import qa_jax
from qa_jax import Reader, UserError
from qa_jax.config import Config, EmbeddingConfig, load_recipe
from qa_jax.config.resolve import Begun, own_settings, resolve
from qa_jax.models import BiDAFConfig, QANetConfig
from qa_jax.storage.loading import load_saved
from qa_jax.storage.run import Run
from qa_jax.training.budget import Budget
from qa_jax.training.run_setup import start_run
from tests.samples import assert_same_state, passages, tiny_training, write_squad

STAGES = {
    "short": {"data.excerpt": 24, "train.steps": 3, "train.learning_rate": 0.01},
    "whole": {"train.steps": 4, "model.dropout": 0.25},
}


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """A recipe whose second stage has other data, and its finished run."""
    folder = tmp_path_factory.mktemp("staged")
    settings = [word for word in map(str, tiny_training(folder)) if "=" in word]
    own = str(write_squad(folder / "second.json", passages()[100:130]))
    stages = STAGES | {"whole": STAGES["whole"] | {"data.train": own}}
    recipe = replace(load_recipe("demo").with_overrides(settings), stages=stages)
    qa_jax.train(recipe, folder / "run", progress=False)
    return recipe, folder / "run"


@pytest.mark.slow
def test_stages_share_one_log_and_are_all_in_the_export(staged, tmp_path):
    log = Run(staged[1]).read_log()
    assert [(entry["step"], entry["kind"]) for entry in log] == [
        *((1, "train"), (3, "train"), (3, "dev"), (7, "train"), (7, "dev"))
    ]
    Reader.load(staged[1]).export(tmp_path)
    record = json.loads((tmp_path / "export.json").read_text())
    stages = record["provenance"]["stages"]
    assert [(s["name"], s["steps"], s["train_data"]) for s in stages] == [
        ("short", 3, ["train.json"]),
        ("whole", 4, ["second.json"]),
    ]
    assert record["provenance"]["minutes"] == pytest.approx(sum(s["minutes"] for s in stages))
    assert (record["settings"]["model.dropout"], record["settings"]["data.excerpt"]) == (0.25, None)
    assert "| short | train.json | data.excerpt 24," in (tmp_path / "README.md").read_text()


@pytest.mark.slow
def test_a_run_stopped_between_stages_or_within_one_ends_the_same(staged, tmp_path, caplog):
    recipe, expected = staged

    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qa_jax.train(recipe, tmp_path / "run", on_score=stop, progress=False)
    assert Run(tmp_path / "run").checkpoints.steps()[-1] == 3

    fine_tuning = replace(recipe, stages={}).with_settings({"train.init_from": tmp_path / "run"})
    qa_jax.train(fine_tuning, tmp_path / "other", overrides=["train.steps=1"], progress=False)
    assert "is unfinished, so this starts from its step 3" in caplog.text
    history = Run(tmp_path / "other").best_reader().provenance.stages
    assert [(stage.name, stage.steps) for stage in history] == [("short", 3), ("demo", 1)]

    for _ in range(2):
        qa_jax.train(recipe, tmp_path / "run", progress=False)
        assert_same_state(tmp_path / "run", expected)
        shutil.rmtree(tmp_path / "run/checkpoints/7")


def test_an_override_reaches_every_stage():
    recipe = Config(model=QANetConfig(), stages=STAGES)
    assert [stage.train.steps for stage in recipe.by_stage()] == [3, 4]
    short, whole = recipe.with_overrides(["train.steps=9"]).by_stage()
    assert (short.train.steps, short.data.excerpt) == (9, 24)
    assert (whole.train.steps, whole.data.excerpt) == (9, None)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ({"a": {"model.width": 64}}, "'a' changes model.width, which all stages must share"),
        ({"a": {"data.dev": "x.json"}}, "'a' changes data.dev"),
        ({"a": {"train.epoch": 1}}, "did you mean train.epochs"),
        ({"a": {"train.epochs": -1}}, "train.epochs must be a number above 0"),
        ([{"train.epochs": 1}], "stages must be a dict"),
    ],
)
def test_a_mistake_in_any_stage_is_refused_at_once(stages, message):
    with pytest.raises(UserError, match=message):
        Config(model=QANetConfig(), stages=stages)


def test_a_resumed_run_refuses_changed_stages():
    recipe = Config(model=QANetConfig(), stages=STAGES)
    begun = Begun("run", recipe, None, own_settings(recipe))
    assert resolve(recipe, {"train.kernels": "reference"}, begun=begun).stages == STAGES
    with pytest.raises(UserError, match=r"learning_rate was 0\.01 and is now 0\.002"):
        resolve(recipe, {"train.learning_rate": 2e-3}, begun=begun)
    with pytest.raises(UserError, match=r"steps was 4 and is now 5"):
        edited = STAGES | {"whole": STAGES["whole"] | {"train.steps": 5}}
        resolve(replace(recipe, stages=edited), {}, begun=begun)
    with pytest.raises(UserError, match="stages was"):
        resolve(replace(recipe, stages={}), {}, begun=begun)


def test_fine_tuning_takes_the_recipes_dropout_and_refuses_its_other_sizes():
    base = Config(model=BiDAFConfig(width=64, dropout=0.05))
    for asked, used in [
        (BiDAFConfig(width=64, dropout=0.1), 0.1),
        (BiDAFConfig(dropout=0.3), 0.3),
        (QANetConfig(), 0.05),  # It only stands in for the base's.
    ]:
        assert resolve(Config(model=asked), {}, base=base).model == replace(
            base.model, dropout=used
        )
    with pytest.raises(UserError, match=r"model\.width=64, which the recipe cannot change to 96"):
        resolve(Config(model=BiDAFConfig(width=96)), {}, base=base)
    with pytest.raises(UserError, match=r"embedding\.pos=off"):
        resolve(replace(base, embedding=EmbeddingConfig(pos="binary")), {}, base=base)


def test_each_recipe_of_the_small_reader_can_start_from_the_one_before():
    spans, abstaining, paragraphs = (
        load_recipe(f"squad2_small/{name}") for name in ("spans", "abstaining", "paragraphs")
    )
    assert resolve(abstaining, {}, base=spans) == abstaining
    assert resolve(paragraphs, {}, base=abstaining) == paragraphs


def test_stages_on_several_files_keep_the_vectors_of_a_base_that_has_no_source(tmp_path):
    first, second = (
        str(write_squad(tmp_path / f"{n}.json", passages()[n : n + 9])) for n in (0, 9)
    )
    recipe = replace(
        load_recipe("fine_tune").with_settings({"data.train": first, "data.dev": first}),
        stages={"first": {}, "second": {"data.train": second}},
    )
    base, run = load_saved("squad2-small"), Run(tmp_path / "run")
    start_run(run, recipe, resolve(recipe, {}, base=base.config), base, "staged")
    assert run.vocabulary().words == base.vocabulary.words


def test_fine_tuning_goes_on_respelling_unless_it_is_told_not_to():
    recipe = load_recipe("fine_tune")
    base = recipe.with_settings({"data.respell": True})
    assert resolve(recipe, {}, base=base).data.respell
    assert not resolve(recipe, {"data.respell": False}, base=base).data.respell


@pytest.mark.parametrize(
    ("changes", "length"),
    [
        ({}, "60 seconds"),
        ({"train.steps": None}, "60 seconds"),
        ({"train.epochs": 3}, "30 steps"),
        ({"train.steps": 7}, "7 steps"),
        ({"train.epochs": 3, "train.steps": 7}, "7 steps"),
        ({"train.steps": 7, "train.time_limit": 5}, "5 seconds"),
    ],
)
def test_a_length_that_the_user_gives_replaces_the_recipes(changes, length):
    recipe = load_recipe("demo").with_settings({"train.steps": 99, "train.time_limit": 60})
    config = resolve(recipe, changes)
    assert str(Budget.of(config.train, steps_per_epoch=10)) == length
    assert (
        resolve(recipe, changes, begun=Begun("run", config, None, own_settings(recipe))) == config
    )
