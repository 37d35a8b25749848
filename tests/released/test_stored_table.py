"""A table and its journal, as `extract` wrote them at commit 9617cf8 with that commit's export."""

import hashlib
import json
import tarfile
from pathlib import Path

import pytest

from qa_jax import Reader, extract
from qa_jax.documents.extraction import cells
from tests.documents.samples import write

TABLE = (
    b"\xef\xbb\xbffile,born,born_score,born_page,born_sentence,problem\r\n"
    b"a.txt,1931,0.0541,,Dorfiju was born in 1931.,\r\n"
)
CELL = '\n["c8c7e95ffa4bc61a8bec", "1931", 0.0541, null, "Dorfiju was born in 1931."]'
SEAL = '\n["2834af77e44623e3d4b87c4ce1a8157ea6cae855af319f05f247865563e95823", "", null, null, ""]'


@pytest.fixture(autouse=True)
def beside_the_export(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("9617cf8-qanet.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def journal_of(table):
    name = hashlib.sha256(json.dumps(str(Path(table).resolve())).encode()).hexdigest()[:20]
    return f"extractions/{name}.jsonl"


@pytest.mark.parametrize(
    ("is_finished", "was"), [(True, "table.csv"), (False, "table.csv"), (True, "before/table.csv")]
)
def test_a_stored_table_resumes_without_reading_again(
    is_finished, was, tmp_path, own_cache, monkeypatch
):
    table = Path("table.csv").resolve()
    write(own_cache, {journal_of(was): CELL + SEAL * is_finished})
    write(tmp_path, {"a.txt": "Dorfiju was born in 1931."})
    if is_finished:
        table.write_bytes(TABLE)
    read = []
    monkeypatch.setattr(cells, "candidates", lambda _, asked: read.extend(asked) or [])
    fields = {"born": "When was Dorfiju born?"}
    for _ in range(2):  # The second time, from the journal as it was migrated.
        extract(Reader.load("qanet/export"), "a.txt", fields, table, threshold=1)
        assert (read, table.read_bytes()) == ([], TABLE)


def test_a_stored_cell_of_a_long_document_is_found_by_that_releases_search(
    tmp_path, own_cache, monkeypatch
):
    text = "".join(f"Selbanu lives in house {n}. " for n in range(150))
    write(tmp_path, {"b.txt": f"{text}Dorfiju was born in 1931."})
    write(own_cache, {journal_of("table.csv"): '\n["2d11d5f4a7ad5361462a", "", 0.0001, null, ""]'})
    monkeypatch.setattr(cells, "candidates", lambda _, asked: iter(()))
    reader, fields = Reader.load("qanet/export"), {"born": "When was Dorfiju born?"}
    (row,) = extract(reader, "b.txt", fields, "table.csv", passages=2, threshold=0).rows
    assert (row["born"], row["born_score"]) == ("", 0.0001)
