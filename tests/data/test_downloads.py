"""The default sources, from a server on this machine."""

import functools
import hashlib
import http.server
import threading
import zipfile

import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.datasets.squad import squad_dataset_builder

from qa_jax.data.vectors import glove
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.storage.run import Run
from tests.samples import passages, write_squad, write_vectors

DEFAULTS = ["data.train=squad:train", "data.dev=squad:dev", "data.vectors=glove"]
DEV = [Example("z", "Who left?", "In Århus, Zoë left.", (Gold("Zoë", 10),)), *passages()[42:54]]


@pytest.fixture
def served(tmp_path, monkeypatch, own_cache):
    """The served folder, and the paths asked of it."""
    folder, asked = tmp_path / "served", []
    folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/"

    with zipfile.ZipFile(folder / "glove.zip", "w") as archive:
        archive.write(write_vectors(tmp_path / "glove.txt"), "glove.txt")
    monkeypatch.setattr(glove, "URL", address + "glove.zip")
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
    yield folder, asked
    server.shutdown()
    server.server_close()


def test_the_default_sources_train_and_download_once(served, tiny, cli, tmp_path):
    for name in ("first", "second"):
        assert cli(*tiny, *DEFAULTS, "--workdir", tmp_path / name).code == 0
    assert sorted(served[1]) == ["/dev-v2.0.json", "/glove.zip", "/train-v2.0.json"]
    run = Run(tmp_path / "first")
    assert run.dev_set().examples == sorted(DEV) and not run.dev_set().moved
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
    assert not glove.glove_archive().exists() and not (tmp_path / "out").exists()
