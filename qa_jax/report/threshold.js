// The threshold's controls, and the counts and markers that follow them.
{
  const section = document.getElementById("threshold");
  const steps = JSON.parse(document.getElementById("steps").textContent);
  const [box, slider] = section.querySelectorAll("input"), reset = section.querySelector("button");
  const total = steps.right[0] + steps.wrong[0] + steps.abstained[0];

  // The slider and the charts are in log-odds. Their ends stand for 0 and 1.
  const decades = Number(slider.max);

  function thresholdAt(position) {
    const fromEnd = Math.abs(position) < decades ? (1 / (1 + 10 ** Math.abs(position))).toPrecision(2) : 0;
    return position < 0 ? Number(fromEnd) : Number((1 - fromEnd).toFixed(decades + 2));
  }

  function show(threshold) {
    const position = Math.max(-decades, Math.min(decades, Math.log10(threshold / (1 - threshold))));
    const step = steps.thresholds.findLastIndex((from) => from <= threshold);
    for (const figure of section.querySelectorAll("[data-count]")) {
      figure.textContent = steps[figure.dataset.count][step].toLocaleString("en");
    }
    for (const figure of section.querySelectorAll("[data-share]")) {
      figure.textContent = `${(100 * steps[figure.dataset.share][step] / total).toFixed(1)}%`;
    }
    section.querySelector("[data-f1]").textContent = steps.f1[step].toFixed(1);
    section.querySelector("code").textContent = `--threshold ${threshold}`;
    for (const marker of section.querySelectorAll(".marker")) {
      const axis = marker.closest("svg").querySelector("line");
      const [left, right] = [axis.x1, axis.x2].map((end) => end.baseVal.value);
      marker.x1.baseVal.value = marker.x2.baseVal.value = left + (position / decades + 1) / 2 * (right - left);
    }
    if (thresholdAt(slider.valueAsNumber) !== threshold) slider.value = position;
    slider.ariaValueText = threshold;
    reset.disabled = threshold === Number(box.defaultValue);
  }

  function choose(text) {
    box.value = text;
    show(box.valueAsNumber);
  }

  slider.oninput = () => choose(thresholdAt(slider.valueAsNumber));
  box.oninput = () => box.validity.valid && show(box.valueAsNumber);
  reset.onclick = () => choose(box.defaultValue);
  choose(box.defaultValue);
}
