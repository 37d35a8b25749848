import gc
import os
import shutil
import tempfile
from pathlib import Path

import jax
import pytest
from filelock import FileLock

from qa_jax.cli import main
from qa_jax.runtime import configure_jax
from tests import samples


def pytest_configure(config):
    """All tests and their subprocesses share one fresh cache.

    Set JAX_COMPILATION_CACHE_DIR to keep compiled programs from one test run to the next.
    """
    if "PYTEST_XDIST_WORKER" not in os.environ:
        os.environ["QA_JAX_CACHE"] = cache = tempfile.mkdtemp(prefix="qa_jax-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    os.environ["HF_HUB_OFFLINE"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    gc.set_threshold(200_000)  # Tracing makes many small objects, and collecting them is slow.
    settings = {
        "jax_compilation_cache_dir": os.environ.get("JAX_COMPILATION_CACHE_DIR")
        or str(Path(os.environ["QA_JAX_CACHE"], "xla")),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
    if config.option.markexpr != "gpu":
        settings["jax_platforms"] = "cpu"
        quick_to_compile = "--xla_backend_optimization_level=0"  # Compiling is most of a test.
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {quick_to_compile}".strip()
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)
    if config.option.markexpr == "gpu":
        configure_jax()  # Or JAX would reserve the card, and spend minutes autotuning.


@pytest.fixture(scope="session")
def demo_run():
    """A reader that has learned the demo's task, trained once for all tests."""
    folder = Path(os.environ["QA_JAX_CACHE"], "demo_run")
    with FileLock(f"{folder}.lock"):
        settings = [
            "train.steps=360",
            "train.batch_size=16",
            "train.evaluations=2",
            "data.window=64",
            "data.overlap=24",
        ]
        command = ["train", "--config", "demo", "--workdir", folder, *settings]
        trained = folder.with_suffix(".trained")
        if not trained.exists():
            samples.finish(samples.start(*command, flags=samples.flags_for_long_training()))
            trained.touch()
    return folder


@pytest.fixture
def cli(capsys):
    """Runs `qa-jax` in this process, and gives its exit code and two outputs."""

    def run(*arguments):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return samples.Finished(code, *capsys.readouterr())

    return run


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QA_JAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tiny(tmp_path):
    """The arguments that train the smallest reader for a few steps, on files in tmp_path."""
    return samples.tiny_training(tmp_path)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[*offline, "--disable-gpu", "--disable-quic", "--no-first-run"],
        )


@pytest.fixture
def page(browser):
    """A tab of a phone's size. An error in a script, or a dialog, fails the test."""
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:
        tab, problems = context.new_page(), []
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("dialog", lambda dialog: (problems.append(dialog), dialog.dismiss()))
        yield tab
    assert not problems
