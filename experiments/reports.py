"""The two reports' scores beside ours."""

from pathlib import Path

from experiments.results import plan_path
from qa_jax.inference.evaluation import SPAN_F1
from qa_jax.sweeps.plan import read_plan
from qa_jax.sweeps.results import Result
from qa_jax.sweeps.table import f1_difference, markdown, over_seeds, results_by_row

# Each row's reader, and its F1 in report 1 and in report 2.
REPORTED: dict[str, tuple[str, float | None, float | None]] = {
    "bidaf_words": ("BiDAF, words only", 59.89, 59.29),
    "bidaf_chars": ("BiDAF with characters", 62.06, 64.19),
    "bidaf_pos": ("and parts of speech", 62.80, None),
    "bidaf_ner": ("and entities", 61.78, None),
    "bidaf_tf": ("and frequency", 62.38, None),
    "bidaf_all": ("and all three", 62.82, None),
    "bidaf_tuned": ("the same, wider", 63.19, None),
    "xl_words": ("Transformer-XL, words only", None, 55.6),
    "xl_chars": ("Transformer-XL with characters", None, 55.12),
    "qanet_all": ("QANet, all features", 60.59, None),
    "qanet_positions": ("the same, with smaller sinusoids", None, None),
    "qanet_xl": ("QANet-XL, all features", None, None),
    "bert_bidaf": ("BiDAF on a frozen encoder", 3.87, None),
    "bert_fine_tuned": ("A fine-tuned encoder", None, None),
}
# The README's rows: a plan, its run, the reader, and the reports' row for the same architecture.
_SUMMARY = [
    ("cpu", "minilm", "Pretrained MiniLM (`minilm`)", "bert_fine_tuned"),
    ("cpu", "qanet", "QANet (`qanet_cpu`)", "qanet_all"),
    ("reports", "bidaf_chars", "BiDAF with characters, narrowed", "bidaf_chars"),
    ("reports", "xl_chars", "Transformer-XL with characters, narrowed", "xl_chars"),
    ("reports", "qanet_positions", "QANet with smaller sinusoids, narrowed", "qanet_all"),
]


def our_results(plan: str, folder: Path) -> dict[tuple[str, str], list[Result]]:
    return results_by_row(read_plan(plan_path(plan)), folder)


def scores_table(folder: Path) -> str:
    """A row for each architecture that has a result."""
    rows = []
    for plan, name, reader, theirs in _SUMMARY:
        found = our_results(plan, folder)
        if not (seeds := found[name, ""]):
            continue
        rows.append(
            {
                "Reader": reader,
                "Held-out F1": f"**{over_seeds(found[name, 'dev-rest.json'], 'f1')}**",
                "F1 on `dev-course.json`": over_seeds(seeds, "f1"),
                "The reports' F1": _reported(theirs),
                "Our core-hours": f"{seeds[0]['core_hours']:.1f}",
            }
        )
    return markdown(rows)


def reports_table(folder: Path) -> str:
    """A row for each reader that has a result."""
    runs = read_plan(plan_path("reports"))
    found, against = results_by_row(runs, folder), {one.row: one.against for one in runs}
    rows = []
    for name, (reader, *_) in REPORTED.items():
        if not (seeds := found[name, ""]):
            continue
        gain = f1_difference(seeds, found[against[name], ""])
        rows.append(
            {
                "Row": f"`{name}`",
                "Reader": reader,
                "The reports' F1": _reported(name),
                "On `dev-course.json`": f"**{over_seeds(seeds, 'f1')}**",
                "Held out": over_seeds(found[name, "dev-rest.json"], "f1"),
                "Never abstaining": over_seeds(seeds, SPAN_F1),
                "Core-hours": f"{seeds[0]['core_hours']:.1f}",
                "F1 difference (95% interval)": gain and f"{gain} from `{against[name]}`",
            }
        )
    return markdown(rows)


def _reported(name: str) -> str:
    return "; ".join(f"{f1:g}" for f1 in REPORTED[name][1:] if f1)
