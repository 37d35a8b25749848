import contextlib
import re

import pytest

from tests.inference.test_reader import FACTS, OTHERS
from tests.samples import start

API_KEY = "sécret-à"
MARKUP = "🙂 <img src=x onerror=alert(1)>"
EAGER = """
import sys
from qa_jax.cli import main
from qa_jax.server import documents
documents._SECONDS_BETWEEN = 0.2
sys.exit(main())
"""


@contextlib.contextmanager
def serving(*arguments, **options):
    process = start("serve", "--port=0", f"--api-key={API_KEY}\n", *arguments, **options)
    try:
        lines = []
        while not (found := re.search(r"Serving on http://(\S+)", "".join(lines))):
            lines.append(process.stdout.readline())
            assert lines[-1], "".join(lines)
        yield process, found[1]
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "<b>facts.txt").write_text(f"{FACTS} {MARKUP}", "utf-8")
    (folder / "others.txt").write_text(OTHERS)
    return folder


@pytest.fixture(scope="module")
def address(demo_run, served):
    arguments = ["--checkpoint", demo_run, "--max-kilobytes=5", served]
    with serving(*arguments, program=("-c", EAGER)) as (_, address):
        yield address
