"""A full disk gives one line that names the file. /dev/full, or a limit on size, stands for it."""

import contextlib
import errno
import http.server
import resource
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from qa_jax.data.hub import model_folder
from qa_jax.data.vectors import glove
from qa_jax.documents.extraction.journal import Journal
from qa_jax.documents.extraction.outputs import writer_for
from qa_jax.errors import UserError
from qa_jax.files import atomic_write, write_record
from tests.samples import passages, serving, write_squad

needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@contextlib.contextmanager
def no_room():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (16, before[1]))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # An import would leave a cut .pyc file.
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["table.xlsx", "table.csv", "table.jsonl"])
def test_a_table_is_named_and_the_earlier_one_stays(tmp_path, name):
    (table := tmp_path / name).write_text("earlier")
    write = writer_for(table)
    with pytest.raises(OSError) as caught, no_room(), Journal(None).recording(table) as draft:
        write(draft, [{"file": "lease.pdf", "landlord": "Maren Holt", "problem": ""}], {})
    assert caught.value.filename == str(table)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_folder_is_named_and_not_its_draft(tmp_path):
    with pytest.raises(OSError) as caught, no_room(), atomic_write(tmp_path / "export") as draft:
        write_record(draft / "export.json", {})
    assert caught.value.filename == str(tmp_path / "export")


def test_a_journal_is_named(tmp_path, own_cache):
    journal = Journal(tmp_path / "table.csv")
    with pytest.raises(OSError) as caught, no_room():
        journal.add({"key": ["Maren Holt"]})
    assert Path(caught.value.filename).parent == own_cache / "extractions"


def test_a_new_index_is_named(tmp_path, cli):
    (tmp_path / "a.txt").write_text("A wombat.")
    with no_room():
        finished = cli("index", tmp_path / "a.txt", "--out", tmp_path / "index")
    assert str(tmp_path / "index") in finished.refusal()


def test_a_download_is_named(own_cache, monkeypatch):
    class Host(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(bytes(100))

    with serving(Host) as address:
        monkeypatch.setattr(glove, "URLS", [address])
        with pytest.raises(UserError, match="unfinished-0"), no_room():
            glove.download_glove()


def test_the_hubs_cache_is_named(monkeypatch):
    def download(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "/models")
    with pytest.raises(UserError, match="No space left on device: '/models'"):
        model_folder("owner/name", ["config.json"])


@needs_dev_full
def test_standard_output_is_named(tmp_path):
    data = write_squad(tmp_path / "data.json", passages()[:3])
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "qa_jax", "check", data]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "error: standard output: No space left on device\n"


@needs_dev_full
@pytest.mark.slow
@pytest.mark.parametrize("name", ["log.jsonl", "events.out.tfevents"])
def test_a_runs_logs_are_named(tiny, cli, tmp_path, monkeypatch, name):
    real = Path.open

    def opening(path, *arguments, **options):
        if path.name.startswith(name) and options.get("buffering") == 0:
            path.unlink(missing_ok=True)
            path.symlink_to("/dev/full")
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", opening)
    message = cli(*tiny, "--workdir", tmp_path / "run").refusal()
    assert name in message
    assert "No space left on device" in message
