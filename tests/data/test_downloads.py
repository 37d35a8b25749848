"""The default sources, from a server on this machine."""

import contextlib
import functools
import hashlib
import http.server
import zipfile
from types import SimpleNamespace

import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.datasets.squad import squad_dataset_builder

from qa_jax import UserError
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.vectors import glove
from qa_jax.storage.run import Run
from tests.samples import passages, serving, write_squad, write_vectors

DEFAULTS = ["data.train=squad:train", "data.dev=squad:dev", "data.vectors=glove"]
DEV = [Example("z", "Who left?", "In Århus, Zoë left.", (Gold("Zoë", 10),)), *passages()[42:54]]


@pytest.fixture
def served(request, tmp_path, monkeypatch, own_cache):
    """The served folder, and the paths asked of it."""
    folder, asked = tmp_path / "served", []
    folder.mkdir()
    request.addfinalizer((stack := contextlib.ExitStack()).close)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    address = stack.enter_context(serving(functools.partial(Handler, directory=folder))) + "/"
    with zipfile.ZipFile(folder / "glove.zip", "w") as archive:
        archive.write(write_vectors(tmp_path / "glove.txt"), "glove.txt")
    monkeypatch.setattr(glove, "URLS", [address + "glove.zip"])
    monkeypatch.setattr(
        glove, "SHA256", hashlib.sha256((folder / "glove.zip").read_bytes()).hexdigest()
    )

    files = (
        write_squad(folder / "train-v2.0.json", passages()[:42]),
        write_squad(folder / "dev-v2.0.json", DEV),
    )
    checksums = {
        address + path.name: tfds.core.download.checksums.UrlInfo(
            tfds.core.utils.Size(path.stat().st_size),
            hashlib.sha256(path.read_bytes()).hexdigest(),
            path.name,
        )
        for path in files
    }
    monkeypatch.setattr(squad_dataset_builder, "_URL", address)
    monkeypatch.setattr(squad_dataset_builder.Builder, "url_infos", checksums)
    return folder, asked


@pytest.mark.slow
def test_the_default_sources_train_and_download_once(served, tiny, cli, tmp_path):
    for name in ("first", "second"):
        assert cli(*tiny, *DEFAULTS, "--workdir", tmp_path / name).code == 0
    assert sorted(served[1]) == ["/dev-v2.0.json", "/glove.zip", "/train-v2.0.json"]
    run = Run(tmp_path / "first")
    assert run.dev_set().examples == sorted(DEV)
    assert not run.dev_set().moved
    assert run.vocabulary().table.width == 4


@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:99])]
)
@pytest.mark.parametrize(
    ("name", "key"), [("glove.zip", "data.vectors=FILE"), ("dev-v2.0.json", "data.train=FILE")]
)
def test_a_failed_download_names_the_key_for_a_local_file(served, cli, tmp_path, damage, name, key):
    damage(served[0] / name)
    assert key in cli("prepare", "--config", "qanet", "--out", tmp_path / "out").refusal()
    assert not glove.glove_archive().exists()
    assert not (tmp_path / "out").exists()


@pytest.fixture
def flaky(monkeypatch, own_cache):
    """A host that is down, and one that sends at most `state.most` bytes to each request."""
    content = bytes(range(256)) * 4
    state = SimpleNamespace(content=content, most=[300] * 9, offsets=[], honours_ranges=True)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/down":
                return self.send_error(503)
            offset = int(self.headers.get("Range", "bytes=0-")[6:-1]) * state.honours_ranges
            state.offsets.append(offset)
            self.send_response(206 if offset else 200)
            self.send_header("Content-Length", str(len(content) - offset))
            self.end_headers()
            self.wfile.write(content[offset : offset + state.most.pop(0)])

        def log_message(self, *_):
            pass

    with serving(Handler) as address:
        monkeypatch.setattr(glove, "URLS", [f"{address}/down", f"{address}/glove.zip"])
        monkeypatch.setattr(glove, "SHA256", hashlib.sha256(content).hexdigest())
        yield state


def test_a_cut_download_carries_on_from_the_other_host(flaky):
    glove.download_glove()
    assert glove.glove_archive().read_bytes() == flaky.content
    assert flaky.offsets == [0, 300, 600, 900]


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_stalled_download_is_called_cut_and_the_next_command_resumes(flaky, honours_ranges):
    flaky.most = [300, 0, 9999]
    with pytest.raises(UserError, match="cut after 300 bytes") as refusal:
        glove.download_glove()
    assert "checksum" not in str(refusal.value)
    flaky.honours_ranges = honours_ranges
    glove.download_glove()
    assert glove.glove_archive().read_bytes() == flaky.content
    assert flaky.offsets[-1] == 300 * honours_ranges


def test_the_same_text_packed_again_is_accepted(served, tmp_path, monkeypatch):
    text = (tmp_path / "glove.txt").read_bytes()
    monkeypatch.setattr(glove, "SHA256", "that of another packing")
    monkeypatch.setattr(glove, "TEXT_SHA256", hashlib.sha256(text).hexdigest())
    glove.download_glove()
    assert zipfile.ZipFile(glove.glove_archive()).read("glove.txt") == text
