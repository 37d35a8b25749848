// The list of errors. The page's address holds the filters, and its history what has been opened,
// so Back, reloading and links all work.
const PAGE = 50;
const AROUND = 150;  // Characters shown on each side of an answer.
const AROUND_A_MATCH = 60;
const LONGEST_WORD = 40;
// These scripts put no space between words, or before a particle, so a word may end anywhere.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"].map((name) => `\\p{sc=${name}}`).concat("ー");
const LETTER = `(?:(?![${UNSPACED.join("")}])[\\p{L}\\p{N}\\p{M}])`;
// Anywhere but between two letters, or within a number such as 3.5 or 5,950.
const EDGE = `(?!(?<=${LETTER})${LETTER}|(?<=\\d)[.,]\\d|(?<=\\d[.,])\\d)`;

const $ = (id) => document.getElementById(id);
const { passages, errors } = JSON.parse($("records").textContent);
const controls = [...$("filters").elements];
const maps = [...document.querySelectorAll("details")];
let found = [], patterns = [], isTyping = false;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);  // Strings are added as text, never as markup.
  return made;
}

// A term is a word, a phrase in quotes, or the start of a word and then a star.
function patternOf(term) {
  const words = term.replace(/^["“]|["”]$|\*$/g, "").trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const spellings = ["NFC", "NFD"].map((form) => words.normalize(form).replace(/\s+/g, "\\s+").replace(/['’]/g, "['’]"));
  return words && new RegExp(`(?=${spellings.join("|")})${EDGE}(?:${spellings.join("|")})${term.endsWith("*") ? `${LETTER}*` : EDGE}`, "giu");
}

function matching(pattern) {
  const inPassage = passages.map((passage) => passage.search(pattern) >= 0);
  return ({ passage, question, golds, best }) =>
    inPassage[passage] || [question, ...golds, best].some((text) => text.search(pattern) >= 0);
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
  const answers = [...error.goldSpans.map((span) => ["gold", span]), [error.answered ? "predicted" : "withheld", error.bestSpan]];
  return answers.filter(([, span]) => span).map(([name, [start, end]]) => ({ name, start, end }));
}

// For each word of the search, its places in the text.
function matchesIn(text) {
  return patterns.map((pattern) =>
    Array.from(text.matchAll(pattern), ({ 0: word, index }) => ({ name: "match", start: index, end: index + word.length })));
}

// The parts to show, in order: around each answer, and around any word of the search that those miss.
// Each comes after the label of its file, if it has one.
function excerptOf(text, answers, matches, labels) {
  const around = ({ start, end }, reach) => [
    Math.max(wordEdge(text, start - reach, -1), labels.findLast((label) => label.start <= start)?.start ?? 0),
    Math.min(wordEdge(text, end + reach, 1), labels.find((label) => label.start > end)?.start ?? Infinity),
  ];
  const parts = (answers.length ? answers : [{ start: 0, end: 0 }]).map((answer) => around(answer, AROUND));
  const isShown = ({ start, end }) => parts.some(([from, to]) => from <= start && end <= to);
  for (const places of matches) {
    if (places.length && !places.some(isShown)) parts.push(around(places[0], AROUND_A_MATCH));
  }
  for (const [from] of [...parts]) {
    const label = labels.findLast(({ start }) => start <= from);
    if (label) parts.push([label.start, label.end]);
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

function card(error, isWhole) {
  const text = passages[error.passage], answers = answersOf(error), matches = matchesIn(text);
  const labels = error.labels.map(([start, end]) => ({ name: "source", start, end }));
  const marks = answers.concat(labels, ...matches), parts = excerptOf(text, answers, matches, labels);
  const own = (words) => element("bdi", "", marked(words, matchesIn(words).flat()));
  const { fault } = error.groups;
  const [goldSource, bestSource] = error.sources.map((source) => source && ` (in ${source})`);

  const passage = Object.assign(element("p", "passage"), { dir: "auto" });
  const made = element("article", "card error", element("h3", "", own(error.question)), passage, element("small", "",
    `${fault[0].toUpperCase()}${fault.slice(1)} · Gold: `, own(error.golds.join(" / ") || "no answer"),
    goldSource || (error.golds.length && !error.goldSpans.length ? " (not in the passage)" : ""),
    " · Best span: ", own(error.best || "none"), bestSource,
    ` · F1 ${error.f1} · No-answer probability ${error.noAnswer} · Id: `, element("bdi", "", error.id)));
  const opener = element("button", "link");

  function gap(from, number) {
    if (labels.some(({ start }) => start === from)) return number ? " …\n" : "";
    return number ? " … " : from ? "… " : "";
  }

  function open(whole) {
    const shown = whole ? [[0, text.length]] : parts;
    passage.replaceChildren(
      ...shown.flatMap(([from, to], number) => [gap(from, number), marked(text, marks, from, to)]),
      shown.at(-1)[1] < text.length ? " …" : "");
    made.classList.toggle("whole", whole);
    opener.textContent = whole ? "Show less" : "Show the whole passage";
    opener.ariaExpanded = whole;
    opener.onclick = () => {
      open(!whole);
      centre();
      remember();
    };
  }

  function centre() {
    passage.scrollTop = (passage.querySelector(".gold, .predicted, .withheld")?.offsetTop ?? 0) - passage.clientHeight / 2;
  }

  open(isWhole);
  if (isWhole) queueMicrotask(centre);  // Once it is on the page.
  if (parts[0][1] - parts[0][0] < text.length) made.append(opener);
  return made;
}

function extendList(length, whole = []) {
  for (let at = $("list").children.length; at < Math.min(length, found.length); at++) {
    $("list").append(card(found[at], whole.includes(at)));
  }
  $("more").hidden = found.length <= length;
}

// All that sets the page's height, so that the browser can scroll back to the same place.
function remember() {
  const cards = [...$("list").children];
  const whole = cards.flatMap((one, at) => (one.classList.contains("whole") ? [at] : []));
  history.replaceState({ length: cards.length, whole, maps: maps.map((map) => map.open) }, "");
}

// In full, since in a notebook's frame "#..." alone would be relative to the notebook.
function addressOf(filters) {
  return Object.assign(new URL(location.href), { hash: filters }).href;
}

function filter() {
  const { search, ...groups } = Object.fromEntries(new FormData($("filters")));
  const terms = search.match(/["“][^"”]*["”]?|id:.+|\S+/g) ?? [], id = terms.find((term) => term.startsWith("id:"));
  patterns = terms.filter((term) => term !== id).map(patternOf).filter(Boolean);
  const tests = [
    ...Object.entries(groups).map(([key, name]) => (error) => !name || error.groups[key] === name),
    ...patterns.map(matching),
    (error) => !id || error.id === id.slice("id:".length).trim(),
  ];
  found = errors.filter((error) => tests.every((test) => test(error)));
  $("count").textContent = `${found.length.toLocaleString("en")} of ${errors.length.toLocaleString("en")} errors`;
  $("clear").hidden = controls.every((control) => !control.value);
  $("list").replaceChildren();
  extendList(history.state?.length ?? PAGE, history.state?.whole);
  remember();
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  for (const control of controls) {
    control.value = wanted.get(control.name) ?? "";
    if (control.selectedIndex < 0) control.value = "";  // A link from another report.
  }
  history.state?.maps?.forEach((open, at) => maps[at]?.toggleAttribute("open", open));
  isTyping = false;
  filter();
}

// A link replaces every filter, so that the list is as long as its row says.
function follow(link, event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", addressOf(link.getAttribute("href")));
  followAddress();
  $("errors").querySelector("h2").focus({ preventScroll: true });
  $("errors").scrollIntoView();
}

for (const row of document.querySelectorAll(".breakdown tbody tr")) {
  row.onclick = (event) => follow(row.querySelector("a"), event);
}
for (const link of document.querySelectorAll("#clear, .causes a")) link.onclick = (event) => follow(link, event);
for (const map of maps) map.ontoggle = remember;
$("filters").onsubmit = (event) => event.preventDefault();
// Back undoes one choice, or one spell of typing.
$("filters").oninput = ({ target }) => {
  const chosen = controls.filter((control) => control.value).map((control) => [control.name, control.value]);
  const isSearch = target.name === "search";
  history[isTyping && isSearch ? "replaceState" : "pushState"](null, "", addressOf(new URLSearchParams(chosen)));
  isTyping = isSearch;
  filter();
};
$("filters").addEventListener("focusout", () => (isTyping = false));
$("more").onclick = () => {
  extendList($("list").children.length + 4 * PAGE);
  remember();
};
addEventListener("popstate", followAddress);
followAddress();
