"""Print the tables of some plans; or with none, rewrite the docs' tables and plot."""

import argparse
import re
from pathlib import Path

from experiments.reports import reports_table, scores_table
from experiments.results import RESULTS, ROOT, gpu_runs, plan_path, results_folder, suite_figures
from qa_jax.inference.evaluation import SPAN_F1
from qa_jax.sweeps.plan import read_plan
from qa_jax.sweeps.results import Result, read_result
from qa_jax.sweeps.table import markdown, plan_table

PAGES = (ROOT / "README.md", ROOT / "docs" / "results.md", ROOT / "docs" / "performance.md")
_BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_tables(page: str, folder: Path = RESULTS) -> str:
    """Each marked block holds one of our own tables, or else that of the plan that it names."""
    ours = {"reports": reports_table, "scores": scores_table, "speed": speed_tables}

    def block(found: re.Match[str]) -> str:
        if make := ours.get(found[2]):
            table = make(folder)
        else:
            table = plan_table(read_plan(plan_path(found[2])), folder)
        return f"{found[1]}{table}\n{found[3]}"

    return _BLOCK.sub(block, page)


def gpu_training(folder: Path) -> str:
    """A row for each training run on a card that has a result."""
    runs = [
        (run["recipe"], run["hardware"], run["seconds"] / 60, name, scores, "benchmarks.suite")
        for run in suite_figures(folder)
        for name, scores in run.get("scores", {}).items()
    ]
    for planned, run in gpu_runs(folder):
        command = f"experiments.sweep gpu --only {planned.row}"
        runs.append((planned.recipe, run["device"], run["minutes"], run["dev_data"], run, command))
    rows = [
        {
            "Recipe": f"`{recipe}`",
            "Hardware": device,
            "Minutes": f"{minutes:.1f}",
            "Scored on": f"`{name}`",
            "Never abstaining": f"{scores[SPAN_F1]:.1f}",
            "F1": f"{scores['f1']:.1f}",
            "`python -m …`": f"`{command}`",
        }
        for recipe, device, minutes, name, scores, command in runs
    ]
    return markdown(rows)


def speed_tables(folder: Path) -> str:
    """Each comparison with PyTorch, and then any training that has been run on a card."""
    on_a_card = [figure for figure in suite_figures(folder) if "speedup" in figure]
    rows = []
    for result in (*on_a_card, *map(read_result, sorted(folder.glob("speed.*.json")))):
        rows.append(_speed_row(result, ""))
        if "adamw" in result:
            rows.append(_speed_row(result | result["adamw"], ", with AdamW"))
    return "\n\n".join(filter(None, [markdown(rows), gpu_training(folder)]))


def _speed_row(result: Result, variant: str) -> dict[str, str]:
    failed = "".join(f'; "{form}" failed' for form in result.get("failed_forms", ()))
    changes = dict(override.split("=", 1) for override in result["overrides"])
    name = changes.get("model.encoder", result["recipe"])
    return {
        "Training step": f"`{name}`, batch {result['shape']['batch']}{variant}",
        "Hardware": result["hardware"].removeprefix("1 x ").replace("cpu", "A CPU"),
        "Questions a second": f"{result['jax']['questions_per_second']:,.1f}",
        "In PyTorch's best form": f"{result['torch']['questions_per_second']:,.1f}{failed}",
        "Speed-up": f"{result['speedup']:.2f}x",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plans", nargs="*", metavar="PLAN", help="a TOML file, or a plan's name")
    parser.add_argument("--results", type=Path, help="(default: where a sweep writes them)")
    options = parser.parse_args()
    for plan in options.plans:
        print(plan_table(read_plan(plan_path(plan)), options.results or results_folder(plan)))
    if not options.plans:
        from experiments.plot import draw

        for path in PAGES:
            path.write_text(
                with_tables(path.read_text("utf-8"), options.results or RESULTS), "utf-8"
            )
        draw(options.results or RESULTS, ROOT / "docs" / "results.png")
