import json
import signal

import pytest

from qa_jax import Reader
from qa_jax.files import DamagedFileError, atomic_write
from tests.samples import finish, start

KILLED_WRITER = """
import os, sys, pathlib
from qa_jax.files import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def export(demo_run, tmp_path):
    Reader.load(demo_run).export(tmp_path / "export")
    return tmp_path / "export"


def test_a_killed_writers_folder_is_cleared_away_but_not_a_live_ones(tmp_path):
    finish(start(tmp_path / "a", program=("-c", KILLED_WRITER)), -signal.SIGKILL)
    assert list(tmp_path.glob(".partial-*/a"))
    with atomic_write(tmp_path / "b") as outer:
        outer.write_text("b")
        with atomic_write(tmp_path / "c") as inner:
            inner.write_text("c")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "c"]


@pytest.mark.parametrize("name", ["weights.safetensors", "vocabulary.npz", "export.json"])
def test_a_half_zeroed_file_of_an_export_is_damage(export, name):
    content = (export / name).read_bytes()
    (export / name).write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(DamagedFileError):
        Reader.load(export)


def test_any_missing_or_changed_key_is_damage(export):
    record = json.loads((export / "export.json").read_text())
    lacking = [{key: value for key, value in record.items() if key != lost} for lost in record]
    for damaged in (*lacking, record | {"threshold": 0.123}):
        (export / "export.json").write_text(json.dumps(damaged))
        with pytest.raises(DamagedFileError):
            Reader.load(export)
