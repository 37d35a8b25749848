"""Without a dev set, the user's own documents choose the checkpoint, and SQuAD is not fetched."""

import json
import shutil
from dataclasses import replace

import pytest

from qa_jax.config import Config, DataConfig, load_recipe
from qa_jax.config.resolve import resolve
from qa_jax.data.held_out import hold_out
from qa_jax.data.sources import squad
from qa_jax.data.sources.names import write_rows
from qa_jax.errors import UserError
from qa_jax.models import QANetConfig
from qa_jax.storage.loading import load_saved
from qa_jax.storage.run import Run
from qa_jax.training.run_setup import new_settings, start_run, unchanged_training_data
from tests.samples import assert_same_state, passages, squad_json, write_squad


@pytest.fixture(autouse=True)
def without_squad(monkeypatch):
    monkeypatch.setattr(squad, "read_squad", lambda source: pytest.fail(f"{source} was read"))


def begun(folder, recipe, changes):
    config, base = new_settings(recipe, changes)
    start_run(run := Run(folder / "run"), recipe, config, base, "test")
    return run, config


@pytest.mark.parametrize(
    ("data", "changes", "expected"),
    [
        ({}, {}, "squad:dev"),
        ({}, {"data.train": "a.csv"}, None),
        ({"train": "squad:train,a.csv"}, {}, None),
        ({"train": "a.csv"}, {"data.dev": "squad:dev"}, "squad:dev"),
        ({"train": "a.csv", "dev": "squad:dev"}, {}, "squad:dev"),
        ({"train": "synthetic:train", "dev": "synthetic:dev"}, {"data.train": "a.csv"}, None),
    ],
)
def test_only_a_dev_set_that_nobody_chose_gives_way(data, changes, expected):
    recipe = Config(model=QANetConfig(), data=DataConfig(**data))
    assert resolve(recipe, changes).data.dev == expected


@pytest.mark.parametrize(("questions", "is_tuned"), [(60, False), (300, True)])
def test_fine_tuning_holds_out_a_fifth_that_no_stage_trains_on(questions, is_tuned, tmp_path):
    examples = passages()[:questions]
    first, second = (str(write_squad(tmp_path / f"{n}.json", examples[n::2])) for n in (0, 1))
    stages = {"first": {"data.train": first}, "second": {"data.train": second}}
    recipe = replace(load_recipe("fine_tune"), stages=stages)
    run, config = begun(tmp_path, recipe, {"train.init_from": "squad2-small"})
    dev = run.dev_set().examples
    assert len(dev) == questions / 5 == 6 * len({example.context for example in dev})
    trained = [len(unchanged_training_data(run, config, stage)) for stage in (0, 1)]
    assert trained == [0.4 * questions] * 2
    inherited = load_saved("squad2-small").threshold
    assert run.record().fixed_threshold == (None if is_tuned else inherited)


@pytest.mark.parametrize("form", ["articles", "rows"])
def test_the_paragraphs_of_one_title_stay_together_beside_squad(form, tmp_path):
    parts = {f"Title {n}": passages()[18 * n : 18 * n + 18] for n in range(10)}
    articles = [squad_json(part)["data"][0] | {"title": title} for title, part in parts.items()]
    rows = [
        {"title": article["title"], "context": paragraph["context"], **row}
        for article in articles
        for paragraph in article["paragraphs"]
        for row in paragraph["qas"]
    ]
    (tmp_path / "a.json").write_text(json.dumps({"data": rows if form == "rows" else articles}))
    held = {example.context for example in hold_out(["squad:train", str(tmp_path / "a.json")])}
    shares = sorted(sum(example.context in held for example in part) for part in parts.values())
    assert shares == [0] * 8 + [18] * 2


def test_a_held_out_question_whose_answer_is_not_in_its_context_is_named(tmp_path, caplog):
    rows = "Who?,Ann came.,Ann\nWhy?,Ann came.,N/A\n" + "Who?,Bo left.,Bo\n" * 3
    (tmp_path / "a.csv").write_text(f"question,context,answer\n{rows}")
    with caplog.at_level("INFO", "qa_jax"):
        assert [example.question for example in hold_out([str(tmp_path / "a.csv")])] == ["Who?"]
    assert "not in the context: 1 (such as '1')" in caplog.text


def test_the_smaller_of_two_documents_is_held_out_and_one_alone_is_refused(tmp_path):
    assert hold_out([str(write_squad(tmp_path / "a.json", passages()[:9]))]) == passages()[6:9]
    with pytest.raises(UserError, match=r"give data\.dev=FILE"):
        hold_out([str(write_squad(tmp_path / "a.json", passages()[:6]))])


@pytest.mark.slow
@pytest.mark.parametrize("way", ["prepared", "taught"])
def test_such_a_run_trains_resumes_and_scores(way, tiny, cli, tmp_path):
    command = [word for word in tiny if not word.startswith("data.dev")]
    if way == "prepared":
        assert cli("prepare", *command[1:], "--out", tmp_path / "data").code == 0
        command.append(f"data.prepared={tmp_path / 'data'}")
    else:
        bare = [example._replace(answers=(), is_labelled=False) for example in passages()[42:48]]
        write_rows(tmp_path / "train.json", [*passages()[:42], *bare])
        command.append("train.teacher=squad2-small")
    assert "Training data: " in cli(*command, "--workdir", tmp_path / "run").out
    shutil.copytree(tmp_path / "run", tmp_path / "cut")
    shutil.rmtree(tmp_path / "cut/checkpoints/6")
    assert "Resuming from step 4" in cli(*command, "--workdir", tmp_path / "cut").out
    assert_same_state(tmp_path / "cut", tmp_path / "run")
    assert cli("eval", "--checkpoint", tmp_path / "run").json()["total"] == 6
