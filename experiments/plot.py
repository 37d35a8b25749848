"""Score against minutes, for docs/results.md."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments.results import REPORTED, REPORTED_HOURS, SPAN_F1, headline_runs

_STYLES = {
    "gpu": {"marker": "D", "color": "#009e73", "label": "One GPU"},
    "laptop": {"marker": "o", "color": "#0072b2", "label": "One CPU core"},
    "encoders": {"marker": "s", "color": "#d55e00", "label": "One CPU core, pretrained encoder"},
}
_ALWAYS_ABSTAINING = 52.12  # F1 on dev-course.json.
_LABEL_GAP = 1.5  # In points of F1.


def draw(folder: Path, path: Path) -> None:
    figure = Figure((10, 4), dpi=110, layout="constrained")
    spans, full = figure.subplots(1, 2, sharey=True)
    points = {spans: [], full: []}
    for planned, result in headline_runs(folder):
        axes, key = (spans, SPAN_F1) if planned.no_abstain else (full, "f1")
        axes.scatter(result["minutes"], result[key], **_STYLES.get(planned.plan, _STYLES["gpu"]))
        points[axes].append((result[key], result["minutes"], planned.recipe))
    for axes, labelled in points.items():
        height = 0.0
        for score, minutes, name in sorted(labelled):
            height = max(score, height + _LABEL_GAP)
            axes.text(1.12 * minutes, height, name, va="center", size=9)

    minutes = [60 * hours for hours in REPORTED_HOURS]
    for row in REPORTED:
        full.plot(minutes, [row.f1] * 2, color="#555555", label="The reports, 12 to 37 hours")
        full.text(0.92 * minutes[0], row.f1, row.name, ha="right", va="center", size=8)
    full.axhline(_ALWAYS_ABSTAINING, color="#999999", ls=":", label="Always abstaining")
    spans.set(title="Answerable questions, never abstaining", ylabel="F1", xlim=(3, 100))
    full.set(title="All questions", xlim=(3, 3000))
    for axes in (spans, full):
        axes.set(xscale="log", xlabel="Minutes, compiling included")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
        axes.spines[["top", "right"]].set_visible(False)
    spans.set_xticks([3, 10, 30, 100])
    keys = {h.get_label(): h for axes in points for h in axes.get_legend_handles_labels()[0]}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path)
