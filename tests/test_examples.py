"""The examples, from a wheel that is installed outside the checkout."""

import json
import os
import re
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.samples import ROOT, flags_for_long_training

pytestmark = pytest.mark.packages


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs a shell command with the wheel, which borrows only its dependencies from here."""
    folder, uv = tmp_path_factory.mktemp("wheel"), [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    python, wheel = folder / "env/bin/python", next(folder.glob("*.whl"))
    subprocess.run([*uv, "pip", "install", "--no-deps", "--python", python, wheel], check=True)
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    environment = os.environ | {"PATH": f"{python.parent}:{os.environ['PATH']}", "PYTHONPATH": ""}
    environment["XLA_FLAGS"] = flags_for_long_training()

    def run(script, cwd):
        command = ["bash", "-ec", script]
        finished = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    home = run("python -c 'import qa_jax; print(qa_jax.__file__)'", folder)
    assert Path(home.strip()).is_relative_to(packages)
    return run


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


def test_the_guide_to_a_reader_of_ones_own(installed, examples):
    guide = (ROOT / "docs/your-own-reader.md").read_text()
    commands, contract = re.findall(r"```sh\n(.*?)```", guide, re.S)
    assert "born in [1931]" in installed(commands, examples)
    assert "5 passed" in installed(contract, examples)
    for number, program in enumerate(re.findall(r"```python\n(.*?)```", guide, re.S)):
        (examples / f"program{number}.py").write_text(program)
    assert "train/loss/certainty" in installed("python program1.py", examples)
    f1, answer = installed("python program0.py", examples).split()
    assert float(f1) > 90
    assert answer == "1931"
    assert "--include" in installed("! qa-jax eval --checkpoint runs/gated 2>&1", examples)


def test_the_wheel_has_the_shipped_reader_and_runs_a_sweep(installed, tmp_path):
    assert "squad2-small" in installed("qa-jax compare squad2-small", tmp_path)
    (tmp_path / "plan.toml").write_text("[runs]\na = 'demo train.steps=1 train.batch_size=2'")
    assert installed("qa-jax sweep plan.toml --out mine", tmp_path).startswith("plan.a.0: done\n")
    assert "not built" not in (tmp_path / "runs/plan.a.0.log").read_text()
    assert json.loads((tmp_path / "mine/plan.a.0.json").read_text())["total"] == 900


def test_the_notebook(installed, examples):
    installed(
        "python -c 'from nbclient.cli import main; main()' --inplace train_a_reader.ipynb", examples
    )
    cells = json.loads((examples / "train_a_reader.ipynb").read_text())["cells"]
    shown = json.dumps([cell.get("outputs") for cell in cells])
    assert "Where does Kamora live? -> Port Elbaton" in shown
    assert "iframe srcdoc" in shown
    assert (examples / "my-reader/export.json").exists()
