"""Keeping an index up to date with files that change, fail and vanish."""

import contextlib
import errno
import os
import re
import shutil
import sqlite3
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from qa_jax import UserError
from qa_jax.documents import updating
from qa_jax.documents.formats import read_document
from qa_jax.documents.index import Index, IndexUnavailableError
from tests.documents.samples import write, write_pdf
from tests.samples import finish, start

KILLED_AT_THE_THIRD_FILE = """
import os, sys
from qa_jax.cli import main
from qa_jax.documents import passages
spans = passages.passage_spans
passages.passage_spans = lambda text: os.kill(os.getpid(), 9) if "third" in text else spans(text)
main()
"""


@pytest.fixture
def docs(tmp_path):
    return write(tmp_path / "docs", {"a.txt": "A ferry.", "share/b.txt": "The other ferry."})


@pytest.fixture
def index(docs, tmp_path):
    (index := Index(tmp_path / "index")).update([docs])
    return index


def names(index):
    return sorted(Path(passage.file).name for passage in index.search("ferry", 100))


def refuse(monkeypatch, owner, function, name):
    """Permissions do not bind root, so the refusal is made here."""
    real = getattr(owner, function)

    def refusing(path, *arguments, **options):
        if str(path).endswith(name):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(path, *arguments, **options)

    monkeypatch.setattr(owner, function, refusing)


def test_indexing_again_reads_only_what_changed(index, docs, monkeypatch):
    read = []
    monkeypatch.setattr(
        updating, "read_document", lambda path, _: read.append(path.name) or read_document(path)
    )
    write(docs, {"a.txt": "No boats.", "c.txt": "Ferries.", "broken.docx": "PK"})
    (docs / "share/b.txt").unlink()
    assert index.update([docs]) == (2, 0, 1, 1, 2)
    assert index.update([docs]) == (0, 2, 1, 0, 2)
    assert (read, names(index)) == (["a.txt", "broken.docx", "c.txt"], ["c.txt"])
    monkeypatch.setattr(updating, "EXTRACTION", updating.EXTRACTION + 1)
    assert index.update([docs]).read == 2


def test_all_that_is_left_out_is_named_each_time(docs, tmp_path, cli):
    write_pdf(docs / "part.pdf", [["Text"], []])
    write_pdf(docs / "scan.pdf", [[]])
    write(docs, {"photo.png": "", "mail.eml": ""})
    (docs / "up").symlink_to(tmp_path)
    (docs / "gone").symlink_to(tmp_path / "nowhere")
    for _ in range(2):
        said = cli("index", docs, "--out", tmp_path / "index").err
        assert len(said.splitlines()) == 5
        for part in (
            "1 .eml, 1 .png",
            "part.pdf: there is no text on page 2",
            "scan.pdf has no text",
            "up links to",
            "gone: No such",
        ):
            assert part in said


def test_a_linked_folder_is_read_once(index, docs, tmp_path):
    outside = write(tmp_path / "outside", {"c.txt": "A third ferry."})
    for link, target in (
        (docs / "one", outside),
        (docs / "two", outside),
        (outside / "back", docs),
    ):
        link.symlink_to(target)
    index.update([docs])
    assert names(index) == ["a.txt", "b.txt", "c.txt"]


def test_a_file_that_could_not_be_opened_is_tried_again(index, docs, monkeypatch, caplog):
    write(docs, {"c.txt": "A third ferry."})
    with monkeypatch.context() as patch:
        refuse(patch, Path, "open", "c.txt")
        assert index.update([docs]).skipped == 1
    assert "c.txt: Permission denied" in caplog.text
    assert index.update([docs]).read == 1


@pytest.mark.parametrize("fault", ["unreadable", "unmounted", "named and empty"])
def test_a_folder_that_is_away_keeps_its_passages(fault, index, docs, monkeypatch, caplog):
    sources = [docs]
    if fault == "unreadable":
        refuse(monkeypatch, os, "scandir", "share")
    elif fault == "unmounted":
        (docs / "share").rename(docs.with_name("away"))
        (docs / "share").mkdir()
    else:
        (docs / "share/b.txt").unlink()
        sources = [docs / "a.txt", docs / "share"]
    for _ in range(2):
        caplog.clear()
        assert index.update(sources).removed == 0
        assert "keeping its passages" in caplog.text
    assert names(index) == ["a.txt", "b.txt"]
    shutil.move(docs / "share", docs.with_name("deleted"))
    assert index.update([docs]).removed == 1


def test_folders_may_be_nested_past_the_recursion_limit(index, docs):

    write(docs / ("d/" * 200), {"deep.txt": "A deep ferry."})
    limit, depth = sys.getrecursionlimit(), len(traceback.extract_stack())
    sys.setrecursionlimit(depth + 100)
    try:
        index.update([docs])
    finally:
        sys.setrecursionlimit(limit)
    assert "deep.txt" in names(index)


def test_refreshing_follows_the_folder_and_warns_once(docs, own_cache, caplog, monkeypatch):
    monkeypatch.chdir(docs)
    index = Index.of([Path()])
    assert not index.refresh()
    write(docs, {"c.txt": "A third ferry.", "broken.docx": "PK"})
    (docs / "share/b.txt").unlink()
    assert [index.refresh(), index.refresh()] == [True, False]
    assert (names(index), len(caplog.records)) == (["a.txt", "c.txt"], 1)
    shutil.rmtree(own_cache)
    with pytest.raises(IndexUnavailableError):
        index.search("ferry", 1)
    monkeypatch.chdir(docs / "share")
    assert index.refresh()
    assert names(index) == ["a.txt", "c.txt"]


def test_a_search_sees_each_file_whole_while_other_threads_index(docs):
    def rewrite():
        for version in range(15):
            (docs / ".draft").write_text(f"The ferry v{version} sails. " * 150)
            (docs / ".draft").replace(docs / "a.txt")
            index.refresh()

    index = Index.of([docs])
    with ThreadPoolExecutor() as threads:
        work = [threads.submit(rewrite), threads.submit(index.refresh)]
        while not work[0].done():
            found = " ".join(passage.text for passage in index.search("ferry", 50, "a.txt"))
            assert found == "A ferry." or len(set(re.findall(r"v\d+", found))) == 1
    assert [job.exception() for job in work] == [None, None]
    assert "v14" in index.search("sails", 1)[0].text


def test_a_killed_indexer_keeps_the_files_that_it_finished(tmp_path, cli):
    write(tmp_path, {"0.txt": "first", "1.txt": "second", "2.txt": "third"})
    command = ["index", tmp_path, "--out", tmp_path / "index"]
    finish(start(*command, program=("-c", KILLED_AT_THE_THIRD_FILE)), -9)
    assert "1 read, 2 unchanged" in cli(*command).out


def test_a_newer_a_damaged_and_a_foreign_index_are_refused(index, docs, cli):
    (path,) = index.folder.glob("*.sqlite")
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(UserError, match="upgrade qa_jax"):
        Index.of([index.folder])
    path.write_bytes(b"damaged" * 100)
    with pytest.raises(UserError, match="is damaged"):
        Index.of([index.folder])
    assert "choose a new folder" in cli("index", docs, "--out", docs).refusal()


def test_a_missing_extra_gets_its_install_command(docs, cli, tmp_path, monkeypatch):
    write_pdf(docs / "a.pdf", [["Text"]])
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    assert 'pip install ".[documents]"' in cli("index", docs, "--out", tmp_path / "index").refusal()
