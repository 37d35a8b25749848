import json
import re
import shlex

import pytest

from experiments.results import PLANS, RESULTS
from experiments.tables import PAGES, with_tables
from qa_jax.config import load_recipe
from qa_jax.errors import UserError
from qa_jax.sweeps.plan import read_plan
from qa_jax.sweeps.results import is_result_of, result_path, results_of, write_result
from qa_jax.sweeps.table import plan_table
from tests.samples import finish, start

SHIPPED = [planned for plan in sorted(PLANS.iterdir()) for planned in read_plan(plan)]


@pytest.mark.slow
def test_a_sweep_records_what_eval_scores_and_goes_on_past_a_failure(tiny, cli, tmp_path):
    (plan := tmp_path / "mine.toml").write_text(
        f"overrides = {json.dumps(shlex.join(tiny[3:]))}\n"
        "[runs]\n"
        'broken = "demo data.train=missing.json"\n'
        'good = { run = "demo", seeds = [3], score_on = ["train.json"], no_abstain = true }\n'
    )
    arguments = [
        plan,
        f"--data={tmp_path}",
        f"--work={tmp_path}",
        f"--out={tmp_path}",
        "--commit=c",
    ]

    def sweep(*more, code):
        return finish(start(*arguments, *more, program=("-m", "experiments.sweep")), code)

    assert "mine.good.3: out of time" in sweep("--minutes=0", code=1)
    assert "mine.broken.0: failed" in sweep("--jobs=2", code=1)
    output = sweep("--minutes=0", "--only", "good", code=0)
    assert output == f"mine.good.3: done\n\n{plan_table(read_plan(plan), tmp_path)}\n"

    result = json.loads((tmp_path / "mine.good.3.train.json").read_text())
    scoring = ["--data", tmp_path / "train.json", "--no-abstain"]
    expected = cli("eval", "--checkpoint", tmp_path / "mine.good.3", *scoring).json()
    expected |= {"recipe": "demo", "seed": 3, "commit": "c", "no_abstain": True, "steps": 6}
    expected |= {"train_data": ["train.json"], "dev_data": "train.json", "vectors": "vectors.txt"}
    assert {key: result[key] for key in expected} == expected
    assert result["minutes"] > 0
    assert [stage["steps"] for stage in result["stages"]] == [6]
    assert sum(result["questions_by_paragraph"]) == expected["total"]
    mean = 100 * sum(result["f1_by_paragraph"]) / expected["total"]
    assert mean == pytest.approx(expected["f1"], abs=0.05)
    table = plan_table(read_plan(plan), tmp_path)
    assert f"{expected['HasAns_f1']:.1f} |" in table
    assert "not measured" in table
    plan.write_text(plan.read_text().replace("no_abstain = true", "no_abstain = false"))
    assert "under other settings" in sweep("--only", "good", code=1)
    (tmp_path / "mine.good.3.train.json").unlink()
    plan.write_text(plan.read_text().replace("model.dropout=0.1", ""))
    assert "begun under other settings" in sweep("--only", "good", code=1)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[runs]",
        "[runs]\na = 3",
        "seed = 1\n[runs]\na = 'demo'",
        "seeds = []\n[runs]\na = 'demo'",
        "score_on = [1]\n[runs]\na = 'demo'",
        "score_on = ['a/x.json', 'b/x.json']\n[runs]\na = 'demo'",
        "[runs]\n'../a' = 'demo'",
        "[runs]\na = 'demo train.seed=1'",
        "against = 'b'\n[runs]\na = 'demo'",
        "grid = { model.width = 8 }\n[runs]\na = 'demo'",
        "grid = { model.width = [8, 8] }\n[runs]\na = 'demo'",
    ],
)
def test_a_bad_plan_is_refused(text, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UserError, match="is not a plan"):
        read_plan(tmp_path / "mine.toml")


def test_a_grid_is_a_run_for_each_combination(tmp_path):
    (plan := tmp_path / "mine.toml").write_text(
        "[runs]\na = 'demo model.width=4'\n"
        "[grid]\nmodel.width = [8, 16]\n'embedding.characters' = [true, false]"
    )
    runs = read_plan(plan)
    configs = [load_recipe("demo").with_overrides(planned.overrides) for planned in runs]
    found = [(config.model.width, config.embedding.characters) for config in configs]
    assert found == [(8, True), (8, False), (16, True), (16, False)]
    assert runs[1].name == "mine.a-width_8-characters_False.0"


def test_a_table_gives_the_mean_over_seeds_and_the_difference_from_another_row(tmp_path):
    (plan := tmp_path / "mine.toml").write_text("seeds = [0, 1]\n[runs]\na = 'demo'\nb = 'demo'")
    right = {"a.0": 1, "a.1": 3, "b.0": 4, "b.1": 6}  # Of the ten questions of every paragraph.
    for name, count in right.items():
        result = {"dev_data": "dev", "no_abstain": False, "steps": 1, "minutes": 1}
        result |= {"f1": 10 * count, "f1_by_paragraph": [count] * 5}
        write_result(tmp_path / f"mine.{name}.json", result | {"questions_by_paragraph": [10] * 5})
    first, second = plan_table(read_plan(plan), tmp_path).splitlines()[2:4]
    assert first.endswith("| 20.0 ± 14.1 |  |")
    assert second.endswith("| 50.0 ± 14.1 | +30.00 (+30.00 to +30.00) from a |")


def test_every_published_result_is_of_a_shipped_plan_as_it_stands():
    timed = "qanet", "qanet_small", "bidaf_small", "bert_small", "tinyroberta"
    paths = {RESULTS / f"speed.cpu.{name}.json" for name in timed}
    paths.add(RESULTS / "gpu")
    for planned in SHIPPED:
        load_recipe(planned.recipe).with_overrides(planned.overrides)
        paths |= {result_path(RESULTS, planned, source) for source in planned.sets}
        assert all(
            is_result_of(planned, result) for result in results_of(RESULTS, planned).values()
        )
    assert set(RESULTS.iterdir()) <= paths


@pytest.mark.parametrize("plan", sorted(PLANS.iterdir()), ids=lambda plan: plan.stem)
def test_a_row_and_the_line_under_its_table_give_the_runs_settings(plan):
    runs = read_plan(plan)
    table, _, usual = plan_table(runs, RESULTS).partition("Unless its row differs, a run has `")
    rows = dict(re.findall(r"^\| (\S+) \| `(.*?)`", table, re.MULTILINE))
    for planned in runs:
        recipe, *own = rows[planned.row].split()
        shown = dict(o.split("=") for o in [*usual.removesuffix("`.").split(), *own])
        run = dict(o.split("=") for o in planned.overrides if not o.startswith("train.seed="))
        assert (recipe, shown) == (planned.recipe, run)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_tables_are_those_of_the_result_files(page):
    text = page.read_text("utf-8")
    assert "<!-- results:" in text
    assert with_tables(text) == text


def test_a_mistyped_set_to_score_is_refused_before_any_training(cli, tmp_path):
    (plan := tmp_path / "mine.toml").write_text("score_on = ['tset.json']\n[runs]\na = 'demo'")
    finished = cli("sweep", plan, "--data", tmp_path, "--work", tmp_path / "runs")
    assert "score_on of a: cannot read tset.json" in finished.refusal()
    assert not (tmp_path / "runs").exists()


def test_our_tables_are_empty_where_nothing_has_been_measured(tmp_path):
    for name in ("reports", "scores", "speed"):
        page = f"<!-- results: {name} -->\n\n<!-- end -->"
        assert with_tables(page, tmp_path) == page
