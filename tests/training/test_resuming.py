"""Runs that are killed, signalled, moved, or spread over devices and hosts."""

import shutil
import signal
import socket
import time

import pytest

from qa_jax.config import recipes
from qa_jax.storage.run import Run
from tests.samples import assert_same_state, finish, start, tiny_training

pytestmark = pytest.mark.slow

# Long enough to be caught running. Adadelta, since Adam magnifies rounding in tiny gradients.
LONGER = ["train.steps=40", "train.optimizer=adadelta", "train.learning_rate=1"]
# JAX's own wait for a host that has died is 100 seconds.
IMPATIENT = """
import functools, sys, jax
from qa_jax.cli import main
jax.distributed.initialize = functools.partial(
    jax.distributed.initialize, heartbeat_timeout_seconds=20
)
sys.exit(main())
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    command = [*tiny_training(folder), *LONGER]
    finish(start(*command[1:], "--workdir", folder / "run", program=["train.py"]))
    return command, folder / "run"


def wait_for_a_checkpoint(folder, *processes):
    deadline = time.monotonic() + 300
    while not Run(folder).checkpoints.steps():
        assert time.monotonic() < deadline
        assert all(process.poll() is None for process in processes)
        time.sleep(0.01)


def test_a_killed_run_ends_with_the_unbroken_runs_weights_in_a_moved_folder(
    unbroken, tmp_path, cli
):
    command, expected = unbroken
    process = start(*command, "--workdir", tmp_path / "run")
    wait_for_a_checkpoint(tmp_path / "run", process)
    process.kill()
    finish(process, -signal.SIGKILL)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    step = Run(moved).checkpoints.steps()[-1]

    assert f"Resuming from step {step}\n" in cli(*command, "--workdir", moved).out
    assert_same_state(moved, expected)
    assert [entry["step"] for entry in Run(moved).read_log()] == [1, 10, 20, 30, 40, 40]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(unbroken, tmp_path, cli, number):
    command, expected = unbroken
    process = start(*command, "--workdir", tmp_path)
    wait_for_a_checkpoint(tmp_path, process)
    process.send_signal(number)
    output = finish(process, 128 + number)
    assert f"step {Run(tmp_path).checkpoints.steps()[-1]} saved" in output
    assert "Traceback" not in output
    assert cli(*command, "--workdir", tmp_path).code == 0
    assert_same_state(tmp_path, expected)


def test_a_retuned_shipped_recipe_resumes_but_a_users_own_edit_is_refused(
    tiny, tmp_path, cli, monkeypatch
):
    shipped = shutil.copytree(recipes.SHIPPED, tmp_path / "shipped")
    monkeypatch.setattr(recipes, "SHIPPED", shipped)
    run, expected, own = tmp_path / "run", tmp_path / "expected", tmp_path / "own.py"
    own.write_text(
        "from qa_jax.config import load_recipe\n"
        "config = load_recipe('demo').with_settings({'train.seed': 0, 'train.beta1': 0.9})"
    )
    command = [*(own if word == "demo" else word for word in tiny), "--workdir", run]
    assert cli(*command).code == 0
    shutil.copytree(run, expected)
    shutil.rmtree(run / "checkpoints/6")
    (shipped / "demo.py").write_text((shipped / "demo.py").read_text().replace("5e-3", "7e-3"))
    assert "was 0.005 and is now 0.007" in cli(*command, "train.learning_rate=7e-3").refusal()
    assert "Resuming from step 4" in cli(*command).out
    assert_same_state(run, expected)
    own.write_text(own.read_text().replace("0.9", "0.8"))
    assert "train.beta1 was 0.9 and is now 0.8" in cli(*command).refusal()


def test_another_shipped_recipe_of_the_same_name_is_refused(tiny, tmp_path, cli, monkeypatch):
    shipped = shutil.copytree(recipes.SHIPPED, tmp_path / "shipped")
    monkeypatch.setattr(recipes, "SHIPPED", shipped)
    other = (shipped / "demo.py").read_text().replace("5e-3", "7e-3")
    (shipped / "reports/demo.py").write_text(other)
    command = [*tiny, "--workdir", tmp_path / "run"]
    assert cli(*command).code == 0
    command[command.index("demo")] = "reports/demo"
    assert "was 0.005 and is now 0.007" in cli(*command).refusal()


def test_four_devices_give_one_devices_update_and_resume_on_one(unbroken, tmp_path, cli):
    command, expected = [*unbroken[0], "train.batch_size=2", "--workdir", tmp_path], unbroken[1]
    assert "4 x cpu" in finish(start(*command, devices=4))
    assert_same_state(tmp_path, expected, tolerance=1e-5)

    shutil.rmtree(tmp_path / "checkpoints/40")
    assert "Resuming from step 38" in cli(*command).out
    assert_same_state(tmp_path, expected, tolerance=1e-5)


def test_accumulation_gives_the_larger_batchs_update(unbroken, tmp_path, cli):
    assert (
        cli(*unbroken[0], "train.batch_size=2", "train.accumulate=4", "--workdir", tmp_path).code
        == 0
    )
    assert_same_state(tmp_path, unbroken[1], tolerance=1e-5)


def two_hosts(command, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    shared = [*command, "train.batch_size=2", "--workdir", folder, "--coordinator", address]
    options = {"devices": 2, "program": ("-c", IMPATIENT)}
    return [start(*shared, "--hosts=2", f"--host-id={host}", **options) for host in range(2)]


def test_a_signal_to_either_host_stops_both_with_that_step_saved(tiny, tmp_path):
    lead, other = two_hosts([*tiny, "train.steps=100000"], tmp_path / "run")
    try:
        assert any("questions/s" in line for line in lead.stdout)
        other.terminate()
        output = finish(lead, code=128 + signal.SIGTERM)
        finish(other, code=128 + signal.SIGTERM)
    finally:
        lead.kill()
        other.kill()
    assert f"with step {Run(tmp_path / 'run').checkpoints.steps()[-1]} saved" in output


def test_a_host_that_has_not_begun_to_train_stops_on_sigterm():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    script = f"""
import signal, jax, qa_jax.runtime
qa_jax.runtime.configure_jax()
jax.distributed.initialize({address!r}, 1, 0, coordinator_bind_address={address!r})
signal.raise_signal(signal.SIGTERM)
"""
    finish(start(script, program=["-c"]), code=-signal.SIGTERM)


def test_two_hosts_give_the_one_host_result_and_resume_after_one_is_killed(
    unbroken, tmp_path, tmp_path_factory, monkeypatch
):
    compiled = tmp_path_factory.mktemp("compiled")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(compiled))

    lead, other = two_hosts(unbroken[0], tmp_path)
    try:
        wait_for_a_checkpoint(tmp_path, lead, other)
        other.kill()
        output, _ = lead.communicate(timeout=300)
        # The survivor learns of it from a failed collective, or else from JAX's heartbeats.
        assert lead.returncode
        assert "lost contact" in output or "tasks are unhealthy" in output
        assert Run(tmp_path).checkpoints.steps()[-1] < 40
        lead, other = two_hosts(unbroken[0], tmp_path)
        assert "Resuming from step" in finish(lead)
        assert "questions/s" not in finish(other)
    finally:
        lead.kill()
        other.kill()
    assert_same_state(tmp_path, unbroken[1], tolerance=1e-5)
    assert [entry["step"] for entry in Run(tmp_path).read_log()] == [1, 10, 20, 30, 40, 40]
    assert not list(compiled.iterdir()), "host 0 would load a step that the other compiles"
