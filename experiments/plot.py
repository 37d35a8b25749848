"""The shipped reader's learning curve, beside the reports' scores."""

import json
from pathlib import Path

from matplotlib.figure import Figure

_REPORTED = {"Report 1's best": 63.19, "Report 2's best": 64.19}
_ALWAYS_ABSTAINING = 52.12  # F1 on dev-course.json.
_PANELS = {
    "f1": "F1 on all questions",
    "no_abstain_HasAns_f1": "F1 on answerable ones, never abstaining",
    "NoAns_auc": "No-answer AUC",
}


def draw(curve: Path, path: Path) -> None:
    """`curve` has each stage's scores, under the number of questions trained on so far."""
    stages = json.loads(curve.read_bytes())["stages"]
    figure = Figure((11, 3.6), dpi=100, layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharex=True)
    for axes, (key, title) in zip(panels, _PANELS.items(), strict=True):
        for number, (name, points) in enumerate(stages.items()):
            shown = [point for point in points if key in point]
            seen, scores = [p["questions"] / 1000 for p in shown], [p[key] for p in shown]
            axes.plot(seen, scores, "o-", color=f"C{number}", label=name)
        axes.set(title=title, xlabel="Thousands of questions trained on")
        axes.spines[["top", "right"]].set_visible(False)
    for name, score in (_REPORTED | {"Always abstaining": _ALWAYS_ABSTAINING}).items():
        panels[0].axhline(score, color="#888888", ls=":")
        panels[0].text(
            0.01, score, name, size=8, va="bottom", transform=panels[0].get_yaxis_transform()
        )
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(path)
