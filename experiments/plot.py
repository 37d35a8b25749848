"""Our F1 for each of the reports' rows, beside theirs."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments.reports import REPORTED, our_results

_ALWAYS_ABSTAINING = 52.12  # F1 on dev-course.json.


def draw(folder: Path, path: Path) -> None:
    found = our_results("reports", folder)
    rows = [name for name in REPORTED if found[name, ""]]
    series = {
        "Ours, for each seed": ("o", [[result["f1"] for result in found[row, ""]] for row in rows]),
        "Report 1": ("s", [[REPORTED[row][1]] for row in rows]),
        "Report 2": ("^", [[REPORTED[row][2]] for row in rows]),
    }
    figure = Figure((8, 1.3 + 0.3 * len(rows)), dpi=100, layout="constrained")
    axes = figure.subplots()
    for label, (marker, by_row) in series.items():
        # Report 1's abandoned try at BERT would squeeze all the rest into a corner.
        points = [
            (f1, number)
            for number, scores in enumerate(by_row)
            for f1 in scores
            if f1 and f1 > _ALWAYS_ABSTAINING
        ]
        axes.plot(*zip(*points, strict=True), marker, label=label)
    axes.axvline(_ALWAYS_ABSTAINING, color="#888888", ls=":", label="Always abstaining")
    axes.set(xlabel="F1", yticks=range(len(rows)), yticklabels=rows, ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="y", color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path)
