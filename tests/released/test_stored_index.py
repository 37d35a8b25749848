"""An index in format 1, which record_index.py made with commit 92305bc."""

import json
import tarfile
from pathlib import Path

import pytest

from qa_jax import Collection, Reader
from qa_jax.documents.index import Index


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("92305bc-index.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return Index.of([Path("index")])


def test_it_gives_the_passages_that_it_gave_and_is_not_changed(stored, demo_run):
    (file,) = stored.folder.glob("*.sqlite")
    before = file.read_bytes()
    for question, expected in json.loads(Path("expected.json").read_text()).items():
        assert expected
        assert [[p.text, p.file, p.page] for p in stored.search(question, 10)] == expected
    assert [p.file for p in stored.search("ferry", 10, "*.md")] == ["docs/share/boats.md"]
    answer = Collection(Reader.load(demo_run), "index").answer(
        "When was Dorfiju born?", threshold=1
    )
    assert (answer.text, answer.file) == ("1931", "docs/harbour.txt")
    assert file.read_bytes() == before


def test_indexing_its_sources_rebuilds_it(stored):
    assert stored.search("绿色", 1) == []
    assert stored.update([Path("docs")]).read == 4
    assert "$45² a night" in stored.search("mooring", 1)[0].text
    assert [p.file for p in stored.search("绿色", 10)] == ["docs/share/boats.md"]
    assert stored.update([Path("docs")]).unchanged == 4


def test_rebuilding_it_keeps_what_cannot_be_read_just_now(stored):
    Path("docs/share/boats.md").unlink()
    stored.update([Path("docs")])
    assert [p.file for p in stored.search("绿色", 10)] == ["docs/share/boats.md"]
