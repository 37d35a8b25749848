// The list of errors. The page's address holds the filters, so Back, reloading and links all work.
const PAGE = 50;
const AROUND = 150;  // Characters shown on each side of an answer.
const AROUND_A_MATCH = 60;
const LONGEST_WORD = 40;

const $ = (id) => document.getElementById(id);
const { passages, errors } = JSON.parse($("records").textContent);
const controls = [...$("filters").elements];
let found = [], patterns = [];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);  // Strings are added as text, never as markup.
  return made;
}

function patternOf(word) {
  const spellings = ["NFC", "NFD"].map((form) => word.normalize(form).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return new RegExp(spellings.join("|"), "giu");
}

function matching(pattern) {
  const inPassage = passages.map((passage) => passage.search(pattern) >= 0);
  return ({ passage, question, golds, best, id }) =>
    inPassage[passage] || [question, ...golds, best, id].some((text) => text.search(pattern) >= 0);
}

// The nearest space in that direction, or else, as in Chinese, the nearest start of a word.
function wordEdge(text, at, step) {
  for (let edge = at; Math.abs(edge - at) <= LONGEST_WORD; edge += step) {
    if (edge <= 0 || edge >= text.length) return edge <= 0 ? 0 : text.length;
    if (/\s/.test(text[step > 0 ? edge : edge - 1])) return edge;
  }
  return new Intl.Segmenter(undefined, { granularity: "word" }).segment(text).containing(at).index;
}

function answersOf(error) {
  const answers = [["gold", error.goldSpan], [error.answered ? "predicted" : "withheld", error.bestSpan]];
  return answers.filter(([, span]) => span).map(([name, [start, end]]) => ({ name, start, end }));
}

// For each word of the search, its places in the text.
function matchesIn(text) {
  return patterns.map((pattern) =>
    Array.from(text.matchAll(pattern), ({ 0: word, index }) => ({ name: "match", start: index, end: index + word.length })));
}

// The parts to show, in order: around each answer, and around any word of the search that those miss.
function excerptOf(text, answers, matches) {
  const around = ({ start, end }, reach) => [wordEdge(text, start - reach, -1), wordEdge(text, end + reach, 1)];
  const parts = (answers.length ? answers : [{ start: 0, end: 0 }]).map((answer) => around(answer, AROUND));
  const isShown = ({ start, end }) => parts.some(([from, to]) => from <= start && end <= to);
  for (const places of matches) {
    if (places.length && !places.some(isShown)) parts.push(around(places[0], AROUND_A_MATCH));
  }
  const joined = [];
  for (const [from, to] of parts.sort(([a], [b]) => a - b)) {
    const last = joined.at(-1);
    if (last && from <= last[1] + LONGEST_WORD) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  return joined;
}

// That part of the text, cut wherever a mark starts or ends, since marks may overlap.
function marked(text, marks, from = 0, to = text.length) {
  const changes = marks
    .filter(({ start, end }) => start < to && end > from)
    .flatMap(({ name, start, end }) => [[Math.max(start, from), name, 1], [Math.min(end, to), name, -1]])
    .sort(([a], [b]) => a - b);
  const pieces = document.createDocumentFragment(), depths = {};
  for (const [at, name, change] of [...changes, [to, "", 0]]) {
    const names = Object.keys(depths).filter((open) => depths[open]).join(" ");
    if (at > from) pieces.append(names ? element("span", names, text.slice(from, at)) : text.slice(from, at));
    depths[name] = (depths[name] ?? 0) + change;
    from = at;
  }
  return pieces;
}

function card(error) {
  const text = passages[error.passage], answers = answersOf(error), matches = matchesIn(text);
  const marks = answers.concat(...matches), parts = excerptOf(text, answers, matches);
  const own = (words) => element("bdi", "", marked(words, matchesIn(words).flat()));
  const { fault } = error.groups;
  const [goldSource, bestSource] = (error.sources ?? ["", ""]).map((source) => source && ` (in ${source})`);

  const passage = Object.assign(element("p", "passage"), { dir: "auto" });
  const made = element("article", "card error", element("h3", "", own(error.question)), passage, element("small", "",
    `${fault[0].toUpperCase()}${fault.slice(1)} · Gold: `, own(error.golds.join(" / ") || "no answer"),
    error.golds.length && !error.goldSpan ? " (not in the passage)" : goldSource,
    " · Best span: ", own(error.best || "none"), bestSource,
    ` · F1 ${error.f1} · No-answer probability ${error.noAnswer} · Id: `, own(error.id)));
  const opener = element("button", "link");

  function open(whole) {
    const shown = whole ? [[0, text.length]] : parts;
    passage.replaceChildren(
      ...shown.flatMap(([from, to], number) => [number ? " … " : from ? "… " : "", marked(text, marks, from, to)]),
      shown.at(-1)[1] < text.length ? " …" : "");
    made.classList.toggle("whole", whole);
    opener.textContent = whole ? "Show less" : "Show the whole passage";
    opener.ariaExpanded = whole;
    opener.onclick = () => open(!whole);
    if (whole) passage.scrollTop = (passage.querySelector(".gold, .predicted, .withheld")?.offsetTop ?? 0) - passage.clientHeight / 2;
  }

  open(false);
  if (parts[0][1] - parts[0][0] < text.length) made.append(opener);
  return made;
}

function extendList(length) {
  for (const error of found.slice($("list").children.length, length)) $("list").append(card(error));
  $("more").hidden = found.length <= length;
}

function filter() {
  const { search, ...groups } = Object.fromEntries(new FormData($("filters")));
  patterns = search.split(/\s+/).filter(Boolean).map(patternOf);
  const tests = [
    ...Object.entries(groups).map(([key, name]) => (error) => !name || error.groups[key] === name),
    ...patterns.map(matching),
  ];
  found = errors.filter((error) => tests.every((test) => test(error)));
  $("count").textContent = `${found.length.toLocaleString("en")} of ${errors.length.toLocaleString("en")} errors`;
  $("clear").hidden = controls.every((control) => !control.value);
  $("list").replaceChildren();
  extendList(history.state?.length ?? PAGE);
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  for (const control of controls) {
    control.value = wanted.get(control.name) ?? "";
    if (control.selectedIndex < 0) control.value = "";  // A link from another report.
  }
  filter();
}

// A link replaces every filter, so that the list is as long as its row says.
function follow(link, event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  followAddress();
  $("errors").querySelector("h2").focus({ preventScroll: true });
  $("errors").scrollIntoView();
}

for (const row of document.querySelectorAll(".breakdown tbody tr")) {
  row.onclick = (event) => follow(row.querySelector("a"), event);
}
$("clear").onclick = (event) => follow($("clear"), event);
$("filters").onsubmit = (event) => event.preventDefault();
$("filters").oninput = () => {
  const chosen = controls.filter((control) => control.value).map((control) => [control.name, control.value]);
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
  filter();
};
$("more").onclick = () => {
  history.replaceState({ length: $("list").children.length + 4 * PAGE }, "");
  extendList(history.state.length);
};
addEventListener("popstate", followAddress);
followAddress();
