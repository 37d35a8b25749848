import json
import os
import shutil
import signal

import pytest

from qa_jax import Reader
from qa_jax.data.cache import cached
from qa_jax.data.sources.names import as_source
from qa_jax.documents.extraction.journal import Journal
from qa_jax.documents.index import Index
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


@pytest.mark.parametrize("exists", [False, True], ids=["new", "from an earlier release"])
@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "QA_JAX_CACHE"])
def test_other_users_cannot_read_the_text_in_the_cache(
    variable, exists, tmp_path, monkeypatch, request
):
    def fill():
        Index.of([tmp_path / "a.txt"])
        Journal(tmp_path / "table.csv").add({"key": ["wombat"]})
        as_source([{"question": "Who?", "context": "A wombat.", "answer": "wombat"}])
        cached("corpora", 1, lambda folder: (folder / "text").write_text("wombat"), str)
        found = [p for p in cache.rglob("*") if p.is_file() and b"wombat" in p.read_bytes()]
        assert len(found) == 4
        for path in found:
            way = (folder for folder in path.parents if folder.is_relative_to(cache))
            assert any(not folder.stat().st_mode & 0o077 for folder in way), path

    usual = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(usual))
    monkeypatch.delenv("QA_JAX_CACHE")
    monkeypatch.setenv(variable, str(named := tmp_path / "named"))
    cache = named if variable == "QA_JAX_CACHE" else named / "qa_jax"
    (tmp_path / "a.txt").write_text("A wombat.")
    if exists:
        (cache / "indexes").mkdir(parents=True)
    fill()
    assert not exists or named.stat().st_mode & 0o777 == 0o755
    shutil.rmtree(cache)
    fill()
