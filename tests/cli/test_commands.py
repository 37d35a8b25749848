import csv
import io
import json
import re
import statistics

import numpy as np
import pytest

from qa_jax import Reader
from qa_jax.data.sources.examples import Example
from qa_jax.inference.intervals import paired_interval, sum_by_paragraph
from qa_jax.inference.outputs import write_predictions
from tests.inference.test_reader import FACTS, OTHERS
from tests.published import write_published
from tests.samples import finish, passages, start, write_squad


def type_in(monkeypatch, text):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))


def test_eval_prints_only_scores_and_its_files_score_the_same(demo_run, cli, tmp_path):
    scores = cli("eval", "--checkpoint", demo_run, "--out", tmp_path).json()
    assert scores["total"] == 900
    assert min(scores["f1"], scores["HasAns_f1"], scores["AvNA"]) > 90
    assert scores["f1"] >= scores["untuned_f1"]

    data = write_squad(tmp_path / "dev.json", passages())
    printed = finish(
        start("--data", data, "--predictions", tmp_path / "predictions.json", program=["eval.py"])
    )
    assert json.loads(printed).items() <= scores.items()
    with (tmp_path / "predictions.csv").open(newline="") as file:
        rows = {row["Id"]: row["Predicted"] for row in csv.DictReader(file)}
    assert rows == json.loads((tmp_path / "predictions.json").read_text())

    forced = cli("eval", "--checkpoint", demo_run, "--no-abstain").json()
    assert forced["AvNA"] == pytest.approx(100 * 600 / 900)
    assert forced["HasAns_f1"] == scores["no_abstain_HasAns_f1"]


def test_a_spreadsheet_gets_no_formula(tmp_path):
    write_predictions(tmp_path, {"a": "=1+1", "b": 'x,"y"\nz'}, [0, 0])
    with (tmp_path / "predictions.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [["a", "'=1+1"], ["b", 'x,"y"\nz']]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval"], "give --checkpoint"),
        (["eval", "--checkpoint", "absent"], "absent does not exist"),
        (["eval", "--checkpoint", "."], "is not a run"),
        (["eval", "--data", "a", "--predictions", "b", "--no-abstain"], "--data alone"),
        (["ask", "--checkpoint", "absent", "Who is it?", "."], "put -q before a question"),
        (["train"], "--config"),
        (["train", "--config", "absent"], "qanet_small"),
        (["fly"], "invalid choice"),
    ],
)
def test_a_wrong_command_gets_one_line(cli, arguments, message):
    assert message in cli(*arguments).refusal()


def test_ask_shows_the_answer_in_its_sentence_with_control_codes_disarmed(demo_run, cli, tmp_path):
    (tmp_path / "a.txt").write_text(OTHERS)
    (tmp_path / "b.txt").write_bytes(
        FACTS.replace("Dorfiju was", "\r\n\x1b Dorfiju was").encode("utf-8-sig")
    )
    out = cli(
        "ask", "--checkpoint", demo_run, "-q", "When was Dorfiju born?", *sorted(tmp_path.iterdir())
    ).out
    assert out.startswith("1931  (score ")
    assert out.endswith("b.txt, line 2)\n    \\x1b Dorfiju was born in [1931].\n")


def test_ask_reads_text_from_standard_input(demo_run, cli, monkeypatch):
    type_in(monkeypatch, FACTS)
    out = cli(
        "ask", "--checkpoint", demo_run, "-q", "Where does Kamora live?", "--json", "--top=3"
    ).out
    answers = [json.loads(line) for line in out.splitlines()]
    assert len(answers) == 3
    assert FACTS[answers[0]["start"] : answers[0]["end"]] == "Port Elbaton"


def test_ask_keeps_asking(demo_run, cli, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text(FACTS)
    type_in(monkeypatch, "When was Dorfiju born?\n\nWhere does Dorfiju live?\n")
    lines = cli("ask", "--checkpoint", demo_run, tmp_path / "a.txt").out.splitlines()
    assert len(lines) == 3
    assert lines[0].startswith("1931")
    assert lines[2].startswith("No answer")


def test_predict_answers_an_unlabelled_file(demo_run, cli, tmp_path):
    rows = [
        {"question": question, "context": FACTS}
        for question in ("When was Dorfiju born?", "When was Kamora born?")
    ]
    (tmp_path / "rows.json").write_text("\n".join(map(json.dumps, rows)))
    out = cli(
        "predict", "--checkpoint", demo_run, "--data", tmp_path / "rows.json", "--out", tmp_path
    ).out
    printed = {row["id"]: row["text"] for row in map(json.loads, out.splitlines())}
    assert (
        printed == json.loads((tmp_path / "predictions.json").read_text()) == {"0": "1931", "1": ""}
    )


@pytest.mark.slow
def test_compare_shows_only_the_settings_that_differ(tiny, cli, tmp_path):
    for seed in (3, 4):
        assert cli(*tiny, f"train.seed={seed}", "--workdir", tmp_path / str(seed)).code == 0
    lines = cli("compare", tmp_path / "3", tmp_path / "4").out.splitlines()
    header, _, first, second, mean = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in lines
    )
    assert header[:4] == ["Run", "train.seed", "EM", "F1"]
    assert header[-2:] == [
        "Minutes",
        "Parameters",
    ]
    assert (first[1], second[1]) == ("3", "4")
    assert second[3] == f"{cli('eval', '--checkpoint', tmp_path / '4').json()['f1']:.2f}"
    scores = [float(first[3]), float(second[3])]
    expected = statistics.mean(scores), statistics.stdev(scores)
    assert tuple(map(float, mean[3].split(" ± "))) == pytest.approx(expected, abs=0.015)


def test_compare_scores_any_readers_with_an_interval_and_lists_where_they_differ(
    demo_run, cli, tmp_path
):
    Reader.load(demo_run).export(tmp_path / "export")
    readers = [demo_run, tmp_path / "export", write_published(tmp_path / "random")]
    data, out = write_squad(tmp_path / "data.json", passages()[:30]), tmp_path / "differ.csv"
    lines = cli("compare", *readers, "--data", data, "--out", out).out.splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    ours, same, random = (dict(zip(header, row, strict=True)) for row in rows)
    assert same["F1 difference"] == "+0.00 (+0.00 to +0.00)"
    gain, low, high = map(float, re.findall(r"[-+][\d.]+", random["F1 difference"]))
    assert gain == pytest.approx(float(random["F1"]) - float(ours["F1"]), abs=0.02)
    assert low < gain < high < 0
    with out.open(encoding="utf-8-sig", newline="") as file:
        right = [row["Right"] for row in csv.DictReader(file)]
    lead = sum(1 if str(demo_run) in names else -1 for names in right)
    assert 100 * lead / 30 == pytest.approx(float(ours["EM"]) - float(random["EM"]), abs=0.02)


def test_the_paired_interval_is_the_normal_one_and_counts_a_paragraph_as_one_draw():
    gains = np.random.default_rng(0).normal(1, 2, 2000)
    reach = 1.96 * gains.std() / np.sqrt(2000)
    expected = gains.mean() - reach, gains.mean() + reach
    examples = [Example("", "", f"Paragraph {number % 2000}") for number in range(10_000)]
    sums = (sum_by_paragraph(examples, values) for values in (np.tile(gains, 5), 1))
    assert paired_interval(*sums) == pytest.approx(expected, abs=0.1 * reach)


def test_compare_shows_no_training_settings_for_a_published_model(demo_run, cli, tmp_path):
    lines = cli("compare", demo_run, write_published(tmp_path)).out.splitlines()
    header = [cell.strip() for cell in lines[0].split("|")]
    assert "model" in header
    assert [title for title in header if title.startswith(("train.", "data."))] == []


def test_eval_warns_of_answers_that_are_not_in_their_context(demo_run, cli, tmp_path):
    rows = [["question", "context", "answer"]]
    rows += [["When was Dorfiju born?", FACTS, answer] for answer in ("1931", "N/A", "")]
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    finished = cli("eval", "--checkpoint", demo_run, "--data", tmp_path / "rows.csv")
    assert finished.json()["HasAns_total"] == 2
    assert (
        "1 of 3 questions have an answer that is not in their context, such as 'N/A'"
        in finished.err
    )


def test_a_mistyped_run_gets_the_nearest_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/first").mkdir(parents=True)
    assert "did you mean runs/first?" in cli("eval", "--checkpoint", "runs/frist").refusal()


def test_eval_writes_a_table_of_each_question(demo_run, cli, tmp_path):
    rows = [
        ["Question", "Context", "Answer"],
        ["Where does Kamora live?", FACTS, "in Port Elbaton"],
    ]
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    cli("eval", "--checkpoint", demo_run, "--data", tmp_path / "rows.csv", "--out", tmp_path).json()
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    found = [row[key] for key in ("Question", "Gold answers", "Prediction", "F1")]
    assert found == ["Where does Kamora live?", "in Port Elbaton", "Port Elbaton", "0.800"]


def test_ask_without_a_checkpoint_says_which_reader_it_uses(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_published(tmp_path / "deepset/tinyroberta-squad2")  # A folder comes before the hub.
    (tmp_path / "text.txt").write_text("Dorfiju was born in 1931.")
    finished = cli("ask", "text.txt", "-q", "When?", "--json")
    assert finished.json()["question"] == "When?"
    assert finished.err.startswith("Using deepset/tinyroberta-squad2")


def test_a_gpu_plugin_without_a_driver_gives_its_reason_and_no_traceback(tmp_path, monkeypatch):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins" / "card.py").write_text(
        "def initialize():\n    raise RuntimeError('100% without a driver')"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    program = "import jax, qa_jax.runtime as runtime; runtime.configure_jax(); jax.devices()"
    output = finish(start(program=("-c", program)))
    assert "100% without a driver" in output
    assert "Traceback" not in output


COUNTING_COLLECTIONS = """
import atexit, gc, sys
from qa_jax.cli import main
atexit.register(lambda: print("left to search at exit:", len(gc.get_objects()) > 10_000))
before = gc.get_stats()[2]["collections"]
main()
print("imported:", [name for name in ("nltk", "scipy.stats") if name in sys.modules])
print("full collections:", gc.get_stats()[2]["collections"] - before)
"""


@pytest.mark.slow
def test_ask_neither_imports_statistics_nor_searches_the_libraries_for_garbage(tmp_path):
    (text := tmp_path / "a.txt").write_text("The bridge was designed by Maren Holt.")
    command = ["ask", text, "--checkpoint", "squad2-small", "-q", "Who designed the bridge?"]
    output = finish(start(*command, program=("-c", COUNTING_COLLECTIONS)))
    assert "[Maren Holt]" in output
    assert "imported: ['nltk']\nfull collections: 0\nleft to search at exit: False\n" in output
