"""The command that measures a card: its order, its files, and what a kill leaves."""

import json
import time

import psutil
import pytest

from benchmarks import suite
from experiments.tables import speed_tables
from qa_jax import UserError
from qa_jax.sweeps.jobs import Jobs
from tests.samples import finish, start, tiny_data


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that the suite starts. Training fails, and all else gives an empty result."""
    started = []

    def run(_, arguments, folder, log, *, capture):
        started.append(" ".join(map(str, arguments)))
        if arguments[0] == "pytest":
            log.write_text("a.py::test_a[x y] PASSED [ 50%]\na.py::test_b FAILED [100%]\n")
        if arguments[0] in ("qa_jax", "pytest"):
            raise UserError("failed")
        return "{}"

    monkeypatch.setattr(Jobs, "run", run)
    monkeypatch.setattr(suite, "read_description", lambda _: None)
    return started


def figures_of(folder, part):
    return json.loads((folder / f"{part}.json").read_text())


def test_the_headline_comes_first_and_a_second_call_repeats_only_what_failed(jobs, tmp_path):
    arguments = ["--prepared=data", f"--out={tmp_path}"]
    assert suite.main(arguments) == 1
    expected = ["compare --config qanet ", "train --config qanet ", "compare --config bidaf "]
    assert all(words in job for words, job in zip(expected, jobs, strict=False))
    assert len(list(tmp_path.iterdir())) == 8
    outcomes = figures_of(tmp_path, "tests")["kernel_tests"]["outcomes"]
    assert outcomes == {"test_a[x y]": "PASSED", "test_b": "FAILED"}

    jobs.clear()
    assert suite.main(arguments) == 1
    assert [job.split()[0] for job in jobs] == ["qa_jax", "pytest"]


def test_a_later_part_needs_no_data_and_a_rehearsal_does_not_count_for_it(jobs, tmp_path):
    for options in (["--rehearse"], [], []):
        assert suite.main(["flags", f"--out={tmp_path}", *options]) == 0
    assert len(jobs) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["flags.json"]


@pytest.mark.torch
def test_a_rehearsal_of_the_headline_keeps_its_first_figure_through_a_kill(cli, tmp_path):
    data, out = tmp_path / "data", tmp_path / "gpu"
    sources = [*tiny_data(tmp_path), f"data.extra={tmp_path / 'train.json'}"]
    assert cli("prepare", "--config=qanet", "--out", data, *sources).code == 0

    def rehearse():
        options = "--prepared", data, "--out", out, "--rehearse", "--headline"
        return start(*options, program=["-m", "benchmarks.suite"])

    with rehearse() as first:
        assert any(line.startswith("qanet_training: starting") for line in first.stdout)
        time.sleep(1)
        for process in (suite_process := psutil.Process(first.pid), *suite_process.children(True)):
            process.kill()
    before = figures_of(out, "headline")
    assert "qanet_training" not in before

    finish(rehearse())
    after = figures_of(out, "headline")
    assert after["qanet_step"] == before["qanet_step"]
    assert {path.name for path in out.iterdir()} == {"headline.json", "suite.log"}
    assert after["qanet_training"]["steps"] == 20
    assert [scores["total"] for scores in after["qanet_training"]["scores"].values()] == [12, 42]
    for result in (after["qanet_step"], after["qanet_step"]["adamw"], after["bidaf_step"]):
        ours, theirs = (result[side]["questions_per_second"] for side in ("jax", "torch"))
        assert result["speedup"] == pytest.approx(ours / theirs)

    assert not speed_tables(tmp_path)  # A rehearsal is never published.
    (out / "headline.json").write_text(json.dumps(after | {"rehearsal": False}))
    assert speed_tables(tmp_path).count("| `qanet`") == 4
