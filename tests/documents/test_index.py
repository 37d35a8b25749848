"""Keeping an index up to date with files that change, fail and vanish."""

import contextlib
import errno
import os
import random
import re
import shutil
import sqlite3
import string
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from qa_jax import UserError
from qa_jax.documents import updating
from qa_jax.documents.database import FORMAT, IndexUnavailableError
from qa_jax.documents.formats import read_document
from qa_jax.documents.index import Index
from tests.documents.samples import stored_bytes, write, write_pdf
from tests.samples import finish, start

KILLED_AT_THE_THIRD_FILE = """
import os, sys
from qa_jax.cli import main
from qa_jax.documents import passages
spans = passages.passage_spans
passages.passage_spans = lambda text, size: (
    os.kill(os.getpid(), 9) if "third" in text else spans(text, size)
)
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
        updating, "read_document", lambda path, *_: read.append(path.name) or read_document(path)
    )
    write(docs, {"a.txt": "No boats.", "c.txt": "Ferries.", "broken.docx": "PK"})
    (docs / "share/b.txt").unlink()
    assert index.update([docs]) == (2, 0, 1, 1, 2)
    assert index.update([docs]) == (0, 2, 1, 0, 2)
    assert (read, names(index)) == (["a.txt", "broken.docx", "c.txt"], ["c.txt"])
    monkeypatch.setattr(updating, "EXTRACTION", updating.EXTRACTION + 1)
    assert index.update([docs]).read == 2


@pytest.mark.parametrize(("named", "sheet"), [("", "../css/a.css"), ("web/c.html", "css/a.css")])
def test_a_web_page_is_read_again_when_its_style_sheet_changes(named, sheet, docs):
    page = f'<link rel=stylesheet href="{sheet}"><p>Boats<p class=old>An old ferry.'
    write(docs, {"web/c.html": page, f"web/{sheet}": ""})
    index = Index.of([docs / named])
    assert "c.html" in names(index)
    assert not index.refresh()
    write(docs, {f"web/{sheet}": ".old { display: none }"})
    assert index.refresh()
    assert "c.html" not in names(index)


def test_all_that_is_left_out_is_named_each_time(docs, tmp_path, cli):
    write_pdf(docs / "part.pdf", [["Text"], []])
    write_pdf(docs / "scan.pdf", [[]])
    write(docs, {"photo.png": "", "song.mp3": ""})
    (docs / "up").symlink_to(tmp_path)
    (docs / "gone").symlink_to(docs / "nowhere")
    for _ in range(2):
        said = cli("index", docs, "--out", tmp_path / "index").err
        assert len(said.splitlines()) == 5
        for part in (
            "1 .png, 1 .mp3",
            "part.pdf: there is no text on page 2",
            "scan.pdf has no text",
            "up links to",
            "gone: No such",
        ):
            assert part in said


def test_a_link_that_leaves_the_folder_is_skipped_unless_its_target_is_named(
    docs, tmp_path, caplog
):
    # Its path starts as the folder's does.
    outside = write(tmp_path / "docs2", {"c.txt": "A third ferry.", "d.txt": "A fourth ferry."})
    links = {"one": outside, "share/two": "../one", "e.txt": outside / "d.txt", "a2.txt": "a.txt"}
    for name, target in links.items():
        (docs / name).symlink_to(target)
    (outside / "back").symlink_to(docs)
    (index := Index(tmp_path / "index")).update([docs, outside])
    assert names(index) == ["a.txt", "b.txt", "c.txt", "e.txt"]
    assert not caplog.records
    index.update([docs, outside / "d.txt"])
    assert names(index) == ["a.txt", "b.txt", "e.txt"]
    caplog.clear()
    (tmp_path / "shortcut").symlink_to(docs)
    index.update([tmp_path / "shortcut"])
    assert names(index) == ["a.txt", "b.txt"]
    assert re.findall(r"(\w[\w.]*) links outside", caplog.text) == ["e.txt", "one", "two"]
    assert b"fourth" not in stored_bytes(index.folder)


def test_a_file_that_becomes_a_link_during_an_update_is_not_read(docs, tmp_path, monkeypatch):
    def read_and_swap(path, *arguments):
        (docs / "share/b.txt").unlink()
        (docs / "share/b.txt").symlink_to(write(tmp_path, {"c.txt": "A secret ferry."}) / "c.txt")
        return read_document(path, *arguments)

    monkeypatch.setattr(updating, "read_document", read_and_swap)
    (index := Index(tmp_path / "index")).update([docs])
    assert names(index) == ["a.txt"]


@pytest.mark.parametrize("seed", range(3))
def test_deleted_and_replaced_text_is_nowhere_in_the_indexs_files(seed, tmp_path, monkeypatch):
    def connect(*arguments, real=sqlite3.connect, **options):
        (database := real(*arguments, **options)).execute("PRAGMA secure_delete = OFF")
        return database  # As SQLite is built, except by Debian.

    def words(count):
        # FTS5 leaves out the letters that a term shares with the one before, so they end in a mark.
        return ["".join(rng.choices(string.ascii_lowercase, k=12)) + "0" for _ in range(count)]

    monkeypatch.setattr(sqlite3, "connect", connect)
    rng, index, docs = random.Random(seed), Index(tmp_path / "index"), tmp_path / "docs"
    texts = {f"{name}.txt": words(rng.choice([5, 900])) for name in words(12)}
    write(docs, {name: " ".join(text) for name, text in texts.items()})
    index.update([docs])
    for name in rng.sample(sorted(texts), 5):
        gone = texts[name][::40]
        assert all(word.encode() in stored_bytes(index.folder) for word in gone)
        if rng.random() < 0.5:
            write(docs, {name: "Redacted."})
        else:
            (docs / name).unlink()
            gone.append(name.removesuffix(".txt"))
        index.update([docs])
        content = stored_bytes(index.folder)
        assert [word for word in gone if word[4:].encode() in content] == []


def test_text_that_a_stopped_update_deleted_is_erased_by_the_next(index, docs, monkeypatch):
    (docs / "share/b.txt").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(updating, "erase_remnants", lambda _: sys.exit())
        with pytest.raises(SystemExit):
            index.update([docs])
    assert b"other" in stored_bytes(index.folder)
    index.update([docs])
    assert b"other" not in stored_bytes(index.folder)


def test_only_its_owner_can_read_a_new_index_until_they_share_it(index, docs):
    (file,) = index.folder.glob("*.sqlite")
    assert file.stat().st_mode & 0o777 == 0o600
    file.chmod(0o640)
    (docs / "a.txt").unlink()
    index.update([docs])
    assert file.stat().st_mode & 0o777 == 0o640


def test_a_file_that_could_not_be_opened_is_tried_again(index, docs, monkeypatch, caplog):
    write(docs, {"c.txt": "A third ferry."})
    with monkeypatch.context() as patch:
        refuse(patch, Path, "open", "c.txt")
        assert index.update([docs]).skipped == 1
    assert "c.txt: Permission denied" in caplog.text
    assert index.update([docs]).read == 1


@contextlib.contextmanager
def away(fault, folder):
    with pytest.MonkeyPatch.context() as patch:
        if fault == "unreadable":
            refuse(patch, os, "scandir", folder.name)
            yield
            return
    folder.rename(elsewhere := folder.with_name(".away"))
    if fault == "unmounted":
        folder.mkdir()
    yield
    elsewhere.replace(folder)


@pytest.mark.parametrize("fault", ["unreadable", "unmounted"])
def test_a_folder_that_is_away_gives_no_answers_and_is_not_read_again(fault, index, docs, caplog):
    with away(fault, docs / "share"):
        for _ in range(2):
            caplog.clear()
            assert index.update([docs]) == (0, 1, 0, 0, 1)
            assert "its files give no answers" in caplog.text
        assert names(index) == [Path(one.file).name for one in index.passages()] == ["a.txt"]
        with pytest.raises(UserError, match=r"b\.txt is in a folder that cannot be read just now"):
            index.search("ferry", 1, "b.txt")
    assert index.update([docs]) == (0, 2, 0, 0, 2)
    assert names(index) == ["a.txt", "b.txt"]


@pytest.mark.parametrize("fault", ["unreadable", "unmounted", "moved"])
def test_the_named_folder_stops_answering_even_though_the_command_fails(fault, index, docs, cli):
    command, followed = ["index", docs, "--out", index.folder], Index.of([docs])
    with away(fault, docs):
        assert cli(*command).code == 1
        assert followed.refresh()
        assert names(index) == names(followed) == []
    assert "0 read, 2 unchanged" in cli(*command).out
    assert followed.refresh()
    assert names(index) == names(followed) == ["a.txt", "b.txt"]


def test_an_emptied_folders_text_is_erased_and_a_mistyped_one_costs_nothing(index, docs, cli):
    assert "does not exist" in cli("index", docs.with_name("dcos"), "--out", index.folder).refusal()
    assert names(index) == ["a.txt", "b.txt"]
    shutil.rmtree(docs / "share")
    (docs / "a.txt").unlink()
    assert "holds no text" in cli("index", docs, "--out", index.folder).refusal()
    assert b"ferr" not in stored_bytes(index.folder)


def test_a_file_that_can_no_longer_be_opened_gives_no_answers(index, docs, monkeypatch):
    (docs / "a.txt").chmod(0o200)
    with monkeypatch.context() as patch:
        refuse(patch, Path, "open", "a.txt")
        index.update([docs])
    assert names(index) == ["b.txt"]
    with pytest.raises(UserError, match=r"a\.txt: Permission denied"):
        index.search("ferry", 1, "a.txt")


def test_a_followed_folder_stops_answering_before_any_refresh(docs):
    index = Index.of([docs])
    (docs / "a.txt").unlink()
    assert [Path(found.file).name for found in index.search("A ferry", 1)] == ["b.txt"]
    with away("moved", docs):
        assert names(index) == []
    assert names(index) == ["b.txt"]


def test_a_slow_file_does_not_hold_up_a_removal(docs, monkeypatch):
    def slowly(*arguments):
        began.set()
        assert released.wait(60)
        return read_document(*arguments)

    index, began, released = Index.of([docs]), threading.Event(), threading.Event()
    monkeypatch.setattr(updating, "read_document", slowly)
    write(docs, {"0.txt": "A large ferry."})
    (docs / "share/b.txt").unlink()
    with ThreadPoolExecutor() as threads:
        refreshing = threads.submit(index.refresh)
        try:
            assert began.wait(60)
            assert names(Index(index.folder)) == ["a.txt"]
            assert b"other" not in stored_bytes(index.folder)
            (docs / "a.txt").unlink()
            assert names(index) == []
        finally:
            released.set()
    assert refreshing.result()


def test_a_label_tells_files_apart_and_not_where_they_are(tmp_path, monkeypatch):
    files = ["a/bills/x.txt", "b/bills/x.txt", "c/a/bills/x.txt", "notes/old/x.txt", "d/x.txt"]
    write(tmp_path, dict.fromkeys([*files, "here/x.txt"], "A ferry."))
    monkeypatch.chdir(tmp_path / "here")
    named = [tmp_path / n for n in ("a/bills", "b/bills", "c/a/bills", "notes", "d/x.txt")]
    index = Index.of([*named, Path()])
    assert sorted(found.file for found in index.search("ferry", 9, by_label=True)) == [
        "a/bills/x (2).txt",
        "a/bills/x.txt",
        "b/bills/x.txt",
        "notes/old/x.txt",
        "x (2).txt",
        "x.txt",
    ]
    with pytest.raises(UserError, match="no document matches"):
        index.search("ferry", 9, tmp_path.name, by_label=True)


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
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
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
