"""The examples, from a wheel that is installed outside the checkout."""

import json
import os
import re
import shutil
import site
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from qa_jax import Reader
from tests.published import write_published
from tests.samples import ROOT, flags_for_long_training

pytestmark = pytest.mark.packages


def uv(*arguments, **variables):
    command = [sys.executable, "-m", "uv", "--quiet", *arguments]
    subprocess.run(command, env=os.environ | variables, check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    uv("build", "--wheel", "--out-dir", folder := tmp_path_factory.mktemp("wheel"), ROOT)
    return next(folder.glob("*.whl"))


def python_with(wheel, folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    uv("pip", "install", "--no-deps", "--python", python := folder / "env/bin/python", wheel)
    return python


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return shell_with(wheel, tmp_path_factory.mktemp("installed"))


def shell_with(wheel, folder):
    """Runs a shell command with the wheel, which borrows only its dependencies from here."""
    python = python_with(wheel, folder)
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


def test_without_a_compiler_it_installs_and_trains_and_says_so_once(tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path, ROOT, CXX="no-such-compiler")
    (wheel,) = tmp_path.glob("*-none-any.whl")
    train = "qa-jax train --config demo train.steps=1 train.batch_size=2 2>&1"
    assert shell_with(wheel, tmp_path)(train, tmp_path).count("kernels were not built") == 1


def test_a_small_environment_without_jax_answers_and_serves(wheel, tmp_path):
    python = python_with(wheel, tmp_path)
    uv("pip", "install", "--python", python, "-r", ROOT / "requirements-answering.txt")
    files = [path for path in (tmp_path / "env").rglob("*") if not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 300e6
    assert not list(tmp_path.glob("env/lib/*/site-packages/jax"))

    reader, text = Reader.load(write_published(tmp_path / "model")), "Ada came home in May."
    reader.threshold = 1.0
    reader.export(tmp_path / "export", format="onnx")
    expected, program = reader.answer("Who came?", text).text, python.with_name("qa-jax")
    shared = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}, "text": True}
    ask = [program, "ask", "--checkpoint=export", "--json", "-q", "Who came?"]
    assert json.loads(subprocess.check_output(ask, input=text, **shared))["text"] == expected

    serve = [program, "serve", "--checkpoint=export", "--port=0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, **shared) as server:
        try:
            address = next(line for line in server.stderr if "Serving on" in line).split()[2]
            body = json.dumps({"question": "Who came?", "context": text}).encode()
            headers = {"Content-Type": "application/json"}
            with urllib.request.urlopen(
                urllib.request.Request(f"{address}/answer", body, headers)
            ) as reply:
                assert json.load(reply)["answers"][0]["text"] == expected
        finally:
            server.terminate()


def test_the_cuda_and_benchmarks_extras_agree_on_one_cudnn(tmp_path):
    extras = ["--extra=cuda", "--extra=benchmarks", "--python-platform=x86_64-manylinux_2_28"]
    uv("pip", "compile", ROOT / "pyproject.toml", *extras, "-o", pins := tmp_path / "pins.txt")
    assert re.findall(r"^nvidia-cudnn[\w-]*", pins.read_text(), re.M) == ["nvidia-cudnn-cu12"]


def test_the_notebook(installed, examples):
    installed(
        "python -c 'from nbclient.cli import main; main()' --inplace train_a_reader.ipynb", examples
    )
    cells = json.loads((examples / "train_a_reader.ipynb").read_text())["cells"]
    shown = json.dumps([cell.get("outputs") for cell in cells])
    assert "Where does Kamora live? -> Port Elbaton" in shown
    assert "iframe srcdoc" in shown
    assert (examples / "my-reader/export.json").exists()
