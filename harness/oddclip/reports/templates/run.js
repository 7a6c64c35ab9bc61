"use strict";
// Everything from the results goes into the page through textContent or an attribute, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const results = data.results.map((row) => Object.fromEntries(data.keys.map((key, at) => [key, data.values[row[at]]])));
const byId = (id) => document.getElementById(id);
const distinct = (items) => [...new Set(items)];

function make(tag, attributes, ...children) {
  const svg = tag === "svg" || tag === "path";
  const node = svg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const badge = (verdict) => make("span", { class: `badge ${verdict}` }, data.marks[verdict]);
const link = (url) => (/^https?:\/\//.test(url) ? make("a", { href: url, rel: "noreferrer" }, url) : url);
const lines = (texts) => texts.length > 0 && texts.map((text) => make("div", {}, text));
// A command can be any length. Its end tells merged runs apart.
const shortened = (name) => (name.length > 56 ? `${name.slice(0, 32)}…${name.slice(-20)}` : name);
const nameOf = (result) => `${result.column}, ${result.row}`;
const row = (...cells) => make("tr", {}, cells.map((each) => make("td", {}, each)));

function cell(result) {
  const state = [result.objection && "new", result.earlier && "changed"].filter(Boolean);
  const label = `${nameOf(result)}: ${[result.verdict + result.setting, ...state].join(", ")}`;
  const classes = ["badge", result.verdict, ...state, ...(shown(result) ? [] : ["dimmed"])].join(" ");
  const attributes = { class: classes, title: label, "aria-label": label, onclick: () => go(result) };
  return make("button", attributes, data.marks[result.verdict]);
}

function clipView([index, count]) {
  const clip = data.clips[index];
  const path = clip.peaks.map(([low, high], x) => `M${2 * x + 1} ${17.5 - high}V${18.5 - low}`).join("");
  return make("div", { class: "row" },
    path && make("svg", { class: "wave", viewBox: "0 0 240 36", role: "img", "aria-label": "waveform" },
      make("path", { d: path })),
    clip.sound && make("audio", { controls: "", preload: "none", src: clip.sound }),
    make("span", {}, count > 1 ? `${count} × ` : "", clip.description));
}

function traceback(errors) {
  const frame = ([file, line, name, source, toolkit]) => make("span", { class: toolkit ? "frame toolkit" : "frame" },
    `${toolkit ? "▶" : " "} ${file}:${line ?? "?"} in ${name}\n`, source && `      ${source}\n`);
  return make("pre", {}, [...errors].reverse().flatMap(([type, message, frames], at) => [
    at > 0 && "\nwhich caused:\n", ...data.stacks[frames].map(frame), `${type}: ${message}\n`]));
}

const definitions = (rows) => make("dl", {}, rows.filter(([, value]) => value).flatMap(([name, value]) =>
  [make("dt", {}, name), make("dd", {}, value)]));

function facts(result, ...more) {
  return definitions([
    ["problem", result.objection !== result.reason && result.objection],
    ["upgrade", result.grace],
    ["changed", result.earlier && `it was ${result.earlier}`],
    ["message", result.summary !== result.reason && make("code", {}, result.summary)],
    ["why", result.reason],
    ["advice", result.advice],
    ["probes", lines(result.probes)],
    ["command", result.command && make("pre", {}, result.command)],
    ["notes", lines(result.notes)],
    ["cause", result.cause],
    ["way out", result.way_out],
    ["report", result.report && link(result.report)],
    ...more,
    ["case", `${result.row}: ${result.why}`],
    ["clips", result.clips.length > 0 && result.clips.map(clipView)],
    ["rerun", result.rerun && make("pre", {}, result.rerun)],
    ["traceback", result.errors.length > 0 &&
      [traceback(result.errors), make("span", { class: "faint" }, "▶ marks the toolkit's own code.")]],
    ["log", result.log && make("pre", {}, result.log)],
    ["ran on", result.surroundings],
  ]);
}

function inspect(result) {
  const dialog = byId("detail");
  dialog.replaceChildren(
    make("form", { method: "dialog" }, make("button", { class: "plain" }, "Close")),
    make("h2", {}, badge(result.verdict), ` ${result.verdict}${result.setting}${result.grace ? " (upgrade)" : result.known ? " (known)" : ""}: ${result.column}`),
    facts(result));
  if (!dialog.open) dialog.showModal();
}

const functionsOf = data.stacks.map((frames) => frames.filter((frame) => frame[4]).map((frame) => frame[2]).join(" "));

function shown(result) {
  const [words, toolkit, verdict] = filters;
  result.words ??= [nameOf(result), result.verdict, result.summary, result.cause, result.signature,
    data.defects[result.group]?.headline, data.defects[result.group]?.place,
    ...result.errors.map(([, , stack]) => functionsOf[stack])].join(" ").toLowerCase();
  const kinds = { "": true, failing: result.group !== null, new: result.objection, known: result.known,
    changed: result.earlier };
  return (verdict in kinds ? kinds[verdict] : result.verdict === verdict) && (!toolkit || result.toolkit === toolkit) &&
    words.toLowerCase().split(/\s+/).every((word) => result.words.includes(word));
}

// The matrix is one stop for Tab, and the arrow keys move within it.
function moveFocus(event) {
  const [down, right] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
  if (down === undefined || event.altKey) return;
  event.preventDefault();
  const [table, from] = [event.currentTarget, event.target.parentElement];
  for (let far = 1, to; (to = table.rows[from.parentElement.rowIndex + far * down]?.cells[from.cellIndex + far * right]); far++) {
    const button = to.querySelector("button");
    if (button) {
      [event.target.tabIndex, button.tabIndex] = [-1, 0];
      table.parentElement.style.scrollPaddingTop = `${table.tHead.offsetHeight}px`;
      return button.focus();
    }
  }
}

function matrix(visible) {
  const columns = [...new Map(visible.map((result) => [result.column, result.toolkit]))];
  const cells = new Map(results.map((result) => [`${result.column}\n${result.row}`, result]));
  const edge = (at) => (columns[at][1] !== columns[at - 1]?.[1] ? { class: "first" } : {});
  const line = (name) => make("tr", {}, make("th", { scope: "row" }, name), columns.map(([column], at) => {
    const result = cells.get(`${column}\n${name}`);
    return make("td", edge(at), result && cell(result));
  }));
  const heads = columns.map(([column], at) =>
    make("th", { scope: "col", title: column, ...edge(at) }, make("span", {}, shortened(column))));
  return visible.length ? [make("table", { class: "matrix", onkeydown: moveFocus },
    make("thead", {}, make("tr", {}, make("th", {}), heads)),
    make("tbody", {}, distinct(visible.map((result) => result.row)).map(line)))] : [];
}

function defect(members, at, all) {
  const told = data.defects[members[0].group];
  const example = members.find((result) => result.example) ?? members[0];
  const details = make("details", {}, make("summary", {}, "an example in full"));
  details.addEventListener("toggle", () => details.append(facts(example,
    ["signature", example.signature && make("code", {}, example.signature)],
    ["cases", distinct(members.map((result) => result.row)).join(", ")])), { once: true });
  const code = (text) => text && make("code", {}, text);
  const isFirst = at === 0 || data.defects[all[at - 1][0].group].title !== told.title;
  return [isFirst && make("h3", {}, told.title), make("article", {},
    make("p", {}, badge(example.verdict), make("b", {}, ` ${example.verdict} `), told.headline),
    definitions([["at", code(told.place)], ["error", !example.cause && example.errors.length > 0 && code(example.summary)],
      ["seen in", told.extent], ["rerun", code(told.command)], ["fix", code(told.fix)]]),
    details)].filter(Boolean);
}

function fill(id, nodes) {
  byId(id).hidden = nodes.length === 0;
  byId(id).lastElementChild.replaceChildren(...nodes);
}

function draw() {
  const visible = results.filter(shown);
  const failing = visible.filter((result) => result.group !== null).sort((a, b) => a.group - b.group);
  const groups = distinct(failing.map((result) => result.group)).map((at) => failing.filter((each) => each.group === at));
  fill("changes", visible.filter((result) => result.earlier).map((result) =>
    row([cell(result), ` ${result.verdict}`], result.column, result.row, `was ${result.earlier}`)));
  for (const [id, ...labels] of [["new", "ERROR", "FAILED"], ["upgrade", "UPGRADE"], ["known", "KNOWN"]]) {
    fill(id, groups.filter(([first]) => labels.includes(data.defects[first.group].label)).flatMap(defect));
  }
  fill("matrix", matrix(visible.filter((result) => !result.report)));
  byId("matrix").querySelectorAll("button").forEach((button, at) => (button.tabIndex = at ? -1 : 0));
  fill("reports", visible.filter((result) => result.report).map((result) =>
    row([cell(result), ` ${result.verdict}`], result.row, result.column, result.why)));
  byId("count").textContent = `${visible.length} of ${results.length} results`;
}

// The address holds the filters and the open result, so that either can be linked.
const FILTERS = ["search", "toolkit", "verdict"];
let filters = []; // those that the page is drawn for
let typing;

function go(result) {
  const state = [...FILTERS.map((id) => [id, byId(id).value]), ["result", result && nameOf(result)]];
  const address = `#${new URLSearchParams(state.filter(([, value]) => value))}`;
  history[result ? "pushState" : "replaceState"](null, "", address);
  follow();
}

function follow() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const id of FILTERS) {
    byId(id).value = state.get(id) ?? "";
    if (byId(id).selectedIndex < 0) byId(id).value = "";
  }
  const drawn = filters;
  filters = FILTERS.map((id) => byId(id).value);
  if (filters.some((value, at) => value !== drawn[at])) draw();
  const result = state.has("result") && results.find((each) => nameOf(each) === state.get("result"));
  if (result) inspect(result);
  else byId("detail").close();
}

byId("toolkit").append(...distinct(results.map((result) => result.toolkit)).map((name) => make("option", { value: name }, shortened(name))));
for (const id of FILTERS) byId(id).oninput = () => go();
// A large page waits for a pause in the typing.
if (results.length > 1000) byId("search").oninput = () => (clearTimeout(typing), (typing = setTimeout(go, 200)));
byId("jump").onclick = () => byId("matrix").querySelector("[tabindex='0']")?.focus();
byId("detail").onclose = ({ target }) => {
  if (target.open) return;
  target.replaceChildren(); // which stops its sound
  go();
};
window.onhashchange = window.onpageshow = follow;
follow();
