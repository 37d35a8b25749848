"""Indexes that record_index.py made: in format 1 with commit 92305bc, and in 2 with 9617cf8."""

import contextlib
import json
import sqlite3
import tarfile
from pathlib import Path

import pytest

from qa_jax import Collection, Reader, UserError
from qa_jax.documents.index import Index
from tests.documents.samples import stored_bytes


@pytest.fixture(params=["92305bc", "9617cf8"])
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"{request.param}-index.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return Index.of([Path("index")])


def test_it_gives_the_passages_that_it_gave_and_is_not_changed(stored, demo_run):
    (file,) = stored.folder.glob("*.sqlite")
    before = file.read_bytes()
    for question, expected in json.loads(Path("expected.json").read_text()).items():
        found = [[p.text, p.file, p.page, p.heading] for p in stored.search(question, 10)]
        assert [fields[: len(expected[0])] for fields in found] == expected
    assert [p.file for p in stored.search("ferry", 10, "*.md")] == ["docs/share/boats.md"]
    assert [p.file for p in stored.search("ferry", 9, "Boat", by_label=True)] == [
        "docs/share/boats.md"
    ]
    answer = Collection(Reader.load(demo_run), "index").answer(
        "When was Dorfiju born?", threshold=1
    )
    assert (answer.text, answer.file) == ("1931", "docs/harbour.txt")
    assert file.read_bytes() == before


def test_indexing_its_sources_makes_it_as_a_new_one(stored):
    (new := Index(Path("new"))).update([Path("docs")])
    read = stored.update([Path("docs")]).read
    assert read == len(list(Path("docs").rglob("*.*"))) - 1
    assert (stored.passages(), stored.files()) == (new.passages(), new.files())
    for question in ("绿色", "mooring", "매표소"):
        assert stored.search(question, 10) == new.search(question, 10)
    assert "$45² a night" in stored.search("mooring", 1)[0].text
    assert stored.update([Path("docs")]).unchanged == read


def test_the_migration_alone_keeps_every_passage(stored):
    before = stored.passages()
    with pytest.raises(UserError, match="does not exist"):
        stored.update([Path("mistyped")])
    assert stored.passages() == before
    assert [p.file for p in stored.search("绿色", 10, by_label=True)] == ["docs/share/boats.md"]


def test_a_folder_that_is_away_at_the_migration_waits_unsearched(stored):
    Path("docs/share").rename("away")
    Path("docs/share").mkdir()
    stored.update([Path("docs")])
    assert stored.search("绿色", 10) == []
    assert b"painted green" in stored_bytes(stored.folder)


def test_what_an_earlier_release_deleted_is_erased(stored):
    with contextlib.closing(sqlite3.connect("index/qa-jax-index.sqlite")) as database, database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("DELETE FROM passages WHERE text LIKE '%Dorfiju%'")
    assert b"Dorfiju" in stored_bytes(stored.folder)
    with pytest.raises(UserError, match="does not exist"):
        stored.update([Path("mistyped")])
    assert b"orfiju" not in stored_bytes(stored.folder)
