"""Print the tables of some plans; or with none, rewrite the docs' tables and plot."""

import argparse
import re
from pathlib import Path

from experiments.results import (
    COMPARED_RECIPES,
    RESULTS,
    ROOT,
    headline_runs,
    plan_path,
    results_folder,
    speed_path,
)
from qa_jax.sweeps.plan import read_plan
from qa_jax.sweeps.results import SPAN_F1, read_result
from qa_jax.sweeps.table import markdown, plan_table

PAGES = (ROOT / "README.md", ROOT / "docs" / "results.md")
_BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_tables(page: str, folder: Path = RESULTS) -> str:
    """Each marked block holds the headline, the results from a GPU, or the table of a plan."""

    def block(found: re.Match[str]) -> str:
        if make := {"headline": headline, "card": card_tables}.get(found[2]):
            table = make(folder)
        else:
            table = plan_table(read_plan(plan_path(found[2])), folder)
        return f"{found[1]}{table}\n{found[3]}"

    return _BLOCK.sub(block, page)


def headline(folder: Path, *, only_gpu: bool = False) -> str:
    """A row for each run of the headline plans that has a result."""
    rows = [
        [
            f"`{planned.recipe}`",
            "One CPU core" if "cpu" in result["device"] else result["device"],
            f"{result['minutes']:.0f}",
            f"{result[SPAN_F1]:.1f}",
            "" if planned.no_abstain else f"{result['f1']:.1f}",
            f"`{planned.plan} --only {planned.row}`",
        ]
        for planned, result in headline_runs(folder)
        if not (only_gpu and "cpu" in result["device"])
    ]
    header = ["Recipe", "Hardware", "Minutes", "HasAns F1", "F1", "`python -m experiments.sweep …`"]
    return markdown([dict(zip(header, row, strict=True)) for row in rows]) if rows else ""


def card_tables(folder: Path) -> str:
    """Empty until the benchmark suite has been run on a card."""
    return "\n\n".join(filter(None, [_speed_table(folder), headline(folder, only_gpu=True)]))


def _speed_table(folder: Path) -> str:
    paths = (speed_path(folder, recipe) for recipe in COMPARED_RECIPES)
    rows = [
        [
            f"`{result['recipe']}`",
            result["device"],
            *(f"{result[side]['questions_per_second']:,.0f}" for side in ("jax", "torch")),
            f"{result['speedup']:.2f}x",
        ]
        for result in (read_result(path) for path in paths if path.exists())
    ]
    header = ["Training step", "Card", "Questions a second", "In tuned PyTorch", "Speed-up"]
    return markdown([dict(zip(header, row, strict=True)) for row in rows]) if rows else ""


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
        draw(ROOT / "docs" / "squad2-small-curve.json", ROOT / "docs" / "results.png")
