"use strict";
// Builders for elements. A string child always becomes a text node, so no data is ever parsed as HTML.

const data = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const box = (classes, ...children) => html("div", { class: classes }, children);
const note = (...children) => html("p", { class: "note" }, children);
const card = (title, ...children) => box("card", title && html("h3", {}, title), children);
const chips = (items) =>
  box(
    "chips",
    items.map((item) => html("span", { class: "chip" }, item)),
  );
const replaceUnderscores = (name) => name.replaceAll("_", " ");
const formatScore = (value) => (value === undefined || value === null ? "–" : value.toFixed(1));
// kgebert's own sentences mark names with backticks.
const renderInlineCode = (text) => text.split("`").map((part, n) => (n % 2 ? html("code", {}, part) : part));
const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

function figure(value) {
  if (value === null || value === undefined) return "–";
  if (Array.isArray(value)) return value.map(figure).join(", ") || "none";
  if (typeof value !== "number") return String(value);
  if (value && Math.abs(value) < 0.001) return Number(value.toPrecision(2)).toExponential();
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en-US", digits);
}

// On a narrow screen the rows are stacked, and each cell shows its column's name.
function table(header, rows, classes = "") {
  const cell = (content, column) => html("td", { "data-label": header[column] }, content && html("div", {}, content));
  const row = (cells) => html("tr", {}, cells);
  const head = html("thead", {}, row(header.map((name) => html("th", {}, name))));
  const body = rows.map((cells) => row(cells.map(cell)));
  return html("table", { class: classes }, head, html("tbody", {}, body));
}

// One level deep: below that lie only the baselines of held-out figures.
function flattenStats(stats, prefix = "") {
  return Object.entries(stats).flatMap(([name, value]) =>
    value?.constructor !== Object ? [[prefix + name, value]] : prefix ? [] : flattenStats(value, `${name} `),
  );
}

function renderStats(stats) {
  const fact = ([name, value]) => html("span", {}, `${replaceUnderscores(name)} `, html("b", {}, figure(value)));
  return box("facts", flattenStats(stats).map(fact));
}
