"""Placing a sheet's values, learning where to look, tuning, storing, and the whole of `fit`."""

import csv
import dataclasses
import datetime
import json
import shutil

import pytest

from qa_jax import Reader, UserError, extract, fit
from qa_jax.documents.blocks import Paragraph
from qa_jax.documents.extraction.findings import Finding, Value
from qa_jax.documents.extraction.grading import read_label
from qa_jax.documents.extraction.inputs import documents_in, read_fields, read_labels
from qa_jax.documents.extraction.search import Outline
from qa_jax.files import read_record, write_record
from qa_jax.fitting import api
from qa_jax.fitting.examples import examples_for
from qa_jax.fitting.places import find_places
from qa_jax.fitting.search import Sentences
from qa_jax.fitting.sheet import read_labelled
from qa_jax.fitting.tuning import choose_threshold, graded
from qa_jax.inference.reader import saved_readers
from qa_jax.storage.fields import FittedField
from qa_jax.storage.run import Run
from tests.documents.samples import write
from tests.fitting.invoices import FIELDS, write_invoices

TEXT = (
    "ZOË GLASS, LTD. and Bo (Leeds) Co. agree on this 1st day of October, 2019 to pay €1,488.00 "
    "for two (2) years. Notice is due by 10/1/19, or 24 months on, at Zoe Glass Ltd in Boston."
)


@pytest.mark.parametrize(
    ("type", "label", "expected"),
    [
        ("text", "Zoe Glass Ltd", [["ZOË GLASS, LTD", "Zoe Glass Ltd"]]),
        ("text", "Boston, Massachusetts", [["Boston"]]),
        ("text", "€1,488.00", [["€1,488.00"]]),
        ("text", "Bost", [[]]),
        ("list", 'Bo (Leeds) Co. ("Bo"); Ada', [["Bo (Leeds) Co."], []]),
        ("date", datetime.datetime(2019, 10, 1), [["1st day of October, 2019", "10/1/19"]]),
        ("number", 1488, [["1,488.00"]]),
        ("duration", "2 years", [["two (2) years", "24 months"]]),
        ("duration", "", []),
        ("yes/no", "No", []),
    ],
)
def test_a_value_is_found_in_whatever_form_it_stands(type, label, expected):
    places = find_places(read_label(label, type), type, Outline([Paragraph(TEXT)]))
    assert [[TEXT[p.start : p.end] for p in own] for own in places.values()] == expected


def labelled(folder, count, seed):
    sheet, fields = write_invoices(folder, count, seed), read_fields(FIELDS)
    documents = documents_in(folder, but=[])
    return list(read_labelled(documents, fields, read_labels(sheet, fields, documents), None))


@pytest.fixture(scope="module")
def searches(tmp_path_factory):
    sheet = labelled(tmp_path_factory.mktemp("invoices") / "train", 30, seed=0)
    return api._searches(read_fields(FIELDS), sheet)


def test_the_search_finds_the_clause_that_the_yes_documents_share(searches, tmp_path):
    for one in labelled(tmp_path / "test", 12, seed=1):
        odds = one.outline.log_odds(searches["Retention"].search, "yes/no")
        best = one.outline.text_of(one.outline.sentences[odds.argmax()])
        assert (odds.max() > 0) == (one.labels["Retention"].text == "Yes")
        assert odds.max() < 0 or "full" in best


def test_a_value_is_taught_only_where_it_is_meant(searches, tmp_path):
    sheet, field = labelled(tmp_path / "test", 12, seed=1), searches["Terms"]
    assert any(len(places) > 1 for one in sheet for places in one.places["Terms"].values())
    for one in sheet:
        examples = list(examples_for(field, one.outline, one.places["Terms"]))
        golds = [(e.context[g.start :], g.text) for e in examples for g in e.answers]
        assert bool(golds) == bool(one.labels["Terms"].text)
        assert all(rest.startswith(text) and "(" in text for rest, text in golds)


def test_a_search_holds_no_word_of_fewer_than_three_documents(tmp_path):
    sheet = labelled(tmp_path / "train", 8, seed=0)
    for at, word in enumerate(["Quux", "Quux", "Zorb", "Zorb", "Zorb"]):
        outline = Outline([Paragraph(f"{word} {sheet[at].document.path.read_text()}")])
        sheet[at] = sheet[at]._replace(outline=outline)
    sheet += [sheet[0]] * 3  # Copies are still one document.
    words = " ".join(api._searches(read_fields(FIELDS), sheet)["Reference"].search).split()
    assert ("quux" in words, "zorb" in words) == (False, True)


def test_forms_that_differ_only_in_their_digits_are_not_copies():
    outlines = [Outline([Paragraph(f"The meter read {n}.")]) for n in range(3)]
    assert "meter read" in Sentences(outlines).names


@pytest.mark.parametrize("middle", [-4, 0, 3])
def test_the_threshold_parts_the_values_from_the_empty_cells(middle):
    labelled = [
        (Finding([Value("a", odds, None, "")], odds), read_label("a" * (odds > middle), "text"))
        for odds in [middle + step for step in (-2, -1.5, -1, -1, 1, 1, 1.5, 2)] * 2
    ]
    assert all(mark for _, mark in graded(labelled, "text", choose_threshold(labelled, "text")))


def test_fields_go_with_a_run_into_its_exports(demo_run, tmp_path):
    run = Run(shutil.copytree(demo_run, tmp_path / "run"))
    field = FittedField("a", "Who?", "list", {"b": 1.5}, 0.25, 0.75)
    assert not run.fields()
    run.save_fields([field])
    Reader.load(run.folder).export(export := tmp_path / "export")
    assert saved_readers(Reader.load(export))[0].fields == [field]
    record = read_record(export / "export.json")
    assert record.pop("fields") == [dataclasses.asdict(field)]
    write_record(export / "export.json", record)
    assert saved_readers(Reader.load(export))[0].fields == []


def test_too_few_documents_are_refused_before_anything_is_written(tmp_path):
    sheet = write_invoices(tmp_path / "train", 7, seed=0)
    with pytest.raises(UserError, match="labels for 8 documents or more; got 7"):
        fit("squad2-small", tmp_path / "train", FIELDS, sheet, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["fields.json", "vocabulary.npz"])
def test_a_folder_with_files_that_it_would_overwrite_is_left_alone(name, tmp_path):
    sheet = write_invoices(tmp_path / "train", 8, seed=0)
    folder = write(tmp_path / "mine", {name: "mine"})
    with pytest.raises(UserError, match="would overwrite; use another --workdir"):
        fit("squad2-small", tmp_path / "train", FIELDS, sheet, folder)
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [(name, "mine")]


@pytest.mark.slow
def test_the_command_learns_invoices_and_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sheet, unseen = (
        write_invoices(tmp_path / n, 24, seed) for seed, n in enumerate(["train", "test"])
    )
    sheet.write_text(sheet.read_text().replace("PO-", "XX-", 1))
    with (tmp_path / "fields.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("name", "question", "type"), *((n, *f) for n, f in FIELDS.items())]
        )
    command = ["fit", "--checkpoint", "squad2-small", "--fields", "fields.csv", "--workdir", "run"]
    first = cli(*command, "--labels", sheet, "train")
    assert first.code == 0, first.err
    assert "train/0.txt does not have its Reference, 'XX-" in first.err
    assert len((tmp_path / "run/not-found.csv").read_text().splitlines()) == 2

    before, after = (
        extract(Reader.load(name), "test", FIELDS, labels=unseen).accuracy
        for name in ("squad2-small", "run")
    )
    assert sum(after.values()) / len(FIELDS) > max(0.8, sum(before.values()) / len(FIELDS) + 0.2)

    stored = json.loads((tmp_path / "run/fields.json").read_bytes())
    (tmp_path / "run/fields.json").unlink()  # As a kill after training would leave it.
    command[-1] = (tmp_path / "run").rename(tmp_path / "moved")
    again = cli(*command, "--labels", sheet, "train")
    assert "nothing to do" in again.out
    assert again.out.splitlines()[-8:] == first.out.splitlines()[-8:]
    assert json.loads((tmp_path / "moved/fields.json").read_bytes()) == stored
    assert "use another --workdir" in cli(*command, "--labels", unseen, "test").err
