import json
import random
import re

import numpy as np
import pytest

from qa_jax import Reader, UserError, distill
from qa_jax.data.sources.augmentation import augment, with_typo
from qa_jax.data.sources.names import read_source
from qa_jax.data.text.perturbations import perturbed
from qa_jax.distilling import questions as asking
from qa_jax.distilling.material import Material
from qa_jax.distilling.questions import questions_about
from qa_jax.distilling.topics import loose_questions_about
from qa_jax.distilling.writing import write_questions
from qa_jax.training.soft_targets import Targets, Teacher
from tests.samples import TINY_MODEL, passages

TEXTS = list(dict.fromkeys(example.context for example in passages()))[:30]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        (
            "Ada Kimura founded the company in 1998.",
            "(When|.*year) did Ada Kimura found the company",
        ),
        ("Ada Kimura founded the company in 1998.", "(Who|What) founded the company in 1998"),
        ("In 1921, the lamp was converted.", "(When|.*year) was the lamp converted"),
        ("The fee is $1,200.", "How much is the fee"),
        ("The queen has 1,500 workers.", "How many workers has the queen"),
        ("The office is in Lyon.", "Where is the office"),
        ("It closed because the mine was empty.", "Why did it close"),
    ],
)
def test_each_kind_of_answer_is_asked_for(sentence, expected, monkeypatch):
    monkeypatch.setattr(asking, "_DROPPED", 0)
    written = questions_about(sentence, random.Random(0))
    assert any(re.fullmatch(f"{expected}\\?", question) for question in written), written


def test_a_loose_question_names_whole_topics_and_leaves_the_rest_of_the_sentence():
    sentence = "The night shift is paid by the head office because of an old agreement."
    found = {q for seed in range(200) for q in loose_questions_about(sentence, random.Random(seed))}
    assert {
        "What is night shift?",
        "Why is night shift paid?",
        "How does head office affect old agreement?",
    } <= found
    topics = ("night shift", "head office", "old agreement")
    assert {sum(topic in question for topic in topics) for question in found} == {1, 2}
    assert not any("because" in question for question in found)


def test_loose_questions_are_written_only_on_passages_that_people_have_not_asked_about():
    texts = [f"The {name} office is paid by a trust in 1998." for name in ("north", "south")] * 40
    written = write_questions(texts, {texts[0]: []}, 10**6, "name")
    loose = [e.question for e in written if re.search(r"role|affect|known|work\?", e.question)]
    assert any("south" in question for question in loose)
    assert not any("north" in question for question in loose)


def test_a_perturbation_swaps_a_name_or_a_number_or_negates():
    question, passage = "Where was Ada born in 1931?", "Ada met Bo."
    found = {perturbed(question, passage, random.Random(seed)) for seed in range(99)}
    assert {"Where was Bo born in 1931?", "Where was not Ada born in 1931?"} <= found
    assert "Where was Ada born in 1932?" in found
    assert perturbed("Why?", "", random.Random(0)) is None
    for negative, positive in (("can't", "can"), ("won\u2019t", "will"), ("didn't", "did")):
        found = {perturbed(f"Why {negative} we go?", "", random.Random(seed)) for seed in range(9)}
        assert f"Why {positive} we go?" in found


@pytest.mark.parametrize(
    ("question", "others", "expected", "never"),
    [
        ("Who was Ada's father?", "", "Who was Ada's uncle?", "Who was Ada's fourth?"),
        ("When did the war end?", "", "When did the war not end?", "When did not the war end?"),
        ("Who signed it?", "", "Who never signed it?", "Who not signed it?"),
        ("Who signed it?", "They painted boats.", "Who painted it?", "Who boats it?"),
    ],
)
def test_a_perturbation_keeps_to_the_grammar(question, others, expected, never):
    found = {perturbed(question, others, random.Random(seed)) for seed in range(99)}
    assert expected in found
    assert never not in found


def test_a_typo_is_one_slip_and_variations_cover_how_people_type():
    chance, question = random.Random(0), "What is the Price of tea?"
    for _ in range(200):
        changed = [
            (a, b)
            for a, b in zip(question.split(), with_typo(question, chance).split(), strict=True)
            if a != b
        ]
        assert len(changed) == 1
        assert abs(len(changed[0][0]) - len(changed[0][1])) <= 1
    found = {augment(question, chance) for _ in range(200)}
    assert {"what is the price of tea", "Price tea"} <= found


def test_any_text_gives_questions_on_its_own_passages_up_to_the_limit():
    rng = random.Random(0)
    pieces = re.split(" ", "Ada in of is was 1998 $5 . , ( ) { } ² 東京 because by not? 3:30 \n\n")
    texts = [" ".join(rng.choices(pieces, k=rng.randrange(1, 60))) for _ in range(200)]
    written = write_questions(texts, {texts[0]: ["", "Is 9² odd?"]}, 10**6, "name")
    assert all(any(e.context in text for text in texts) and not e.is_labelled for e in written)
    limited = write_questions(TEXTS, {}, 20, "name")
    assert len(limited) == 20
    assert limited == write_questions(TEXTS, {}, 20, "name")


def test_perturbation_of_peoples_questions_come_before_any_that_rules_write():
    given = {text: [f"Who saw thing {number}?"] for number, text in enumerate(TEXTS)}
    first = write_questions(TEXTS, given, len(TEXTS), "name")
    assert sorted(example.context for example in first) == sorted(TEXTS)
    assert all(
        e.question.startswith("Who saw ") and [e.question] != given[e.context] for e in first
    )


def test_sources_of_every_kind_are_read_and_no_question_crosses_the_split(tmp_path, own_cache):
    (tmp_path / "notes").mkdir()
    for number, text in enumerate(TEXTS[:9]):
        (tmp_path / f"notes/{number}.txt").write_text(text)
    (tmp_path / "prices.csv").write_text("item,price\ntea,4\n")
    (tmp_path / "asked.csv").write_text(f"id,question\n1,{passages()[0].question}\n")
    rows = [json.dumps({"question": "Who?", "context": text}) for text in TEXTS[9:]]
    (tmp_path / "own.jsonl").write_text("\n".join(rows))
    material = Material.of(sorted(set(tmp_path.iterdir()) - {own_cache}), None)
    assert len(material.passages) == len(TEXTS) + 1
    assert material.files[0][0].context.endswith(TEXTS[0])
    kept, aside = material.split(100)
    assert sorted(kept.passages + aside.passages) == sorted(material.passages)
    assert {e.context for file in kept.files for e in file} <= set(kept.passages)


def test_a_file_of_questions_that_is_read_as_a_document_says_why(tmp_path, own_cache, caplog):
    rows = "question,context\nWho?,Zoé came.\nWhen?,In May.\n"
    (path := tmp_path / "asked.csv").write_text(rows, "cp1252")
    (other := tmp_path / "other.txt").write_text(TEXTS[0])
    assert Material.of([path, other], "cp1252").files == []
    assert f"not as questions: {path} is not UTF-8" in caplog.text


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["Москва является столицей.", "東京は日本の首都です。"], "needs sentences in English"),
        (["The office is in Lyon.", "The shop is in Bern."], "the teacher answers none of the"),
    ],
)
def test_text_that_would_teach_only_abstaining_is_refused(texts, cause, tmp_path, monkeypatch):
    def abstain(_, examples):
        return Targets(None, None, np.full((len(examples), 2), -1))

    monkeypatch.setattr(Teacher, "targets", abstain)
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, "utf-8")
    with pytest.raises(UserError, match=cause):
        distill("squad2-small", "demo", tmp_path / "run", paths)


@pytest.mark.slow
def test_the_command_trains_a_recipe_and_then_a_reader_and_reports(demo_run, cli, tmp_path):
    (folder := tmp_path / "texts").mkdir()
    for number, text in enumerate(TEXTS):
        (folder / f"{number}.txt").write_text(text)
    command = ["distill", folder, "--teacher", demo_run, "--questions=60", "--set=data.buckets=1"]
    small = [f"--set={setting}" for setting in (*TINY_MODEL, "train.steps=2")]
    assert cli(*command, "--student=demo", *small, "--workdir", tmp_path / "first").code == 0

    command += [
        "--student",
        tmp_path / "first",
        "--set=train.epochs=10",
        "--workdir",
        tmp_path / "run",
    ]
    finished = cli(*command)
    report = json.loads((tmp_path / "run/distilled.json").read_text())
    assert f"answers is {report['student']['f1']:.1f}, from " in finished.out
    assert report["student"]["parameters"] < report["teacher"]["parameters"]
    assert report["student"]["f1"] == round(Reader.load(tmp_path / "run").evaluate()["f1"], 2)
    (dev,) = (tmp_path / "run").glob("data/*/*dev.jsonl")
    aside = read_source(str(dev))
    assert len(aside) == report["questions_kept_aside"]
    assert sum(not example.answers for example in aside) <= max(1, len(aside) / 3)
    for path in dev.parent.iterdir():
        origins = {json.loads(line)["origin"] for line in path.read_text().splitlines()}
        assert all(origin.startswith("generated; model-labelled by demo_run") for origin in origins)

    assert "nothing to do" in cli(*command).err
    (folder / "new.txt").write_text("The office is in Lyon.")
    assert "use another --workdir" in cli(*command).refusal()
