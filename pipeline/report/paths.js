// Paths, drawn as boxes of text, so that they wrap on any screen and no name is cut.

const MIN_HORIZONTAL_ROUTE_WIDTH = 700;

const renderConcept = (name, kind = "") => html("span", { class: `concept ${kind}`, dir: "auto" }, name);

// An arrow points from head to tail.
function renderHop(textIndex) {
  const arrow = (name) => (name.startsWith("*") ? `←\u00a0${name.slice(1)}` : `${name}\u00a0→`);
  const label = data.texts[textIndex].split("\n").map(arrow).join(", ");
  // A long name may wrap after a separator, as in people.person.place_of_birth, or inside camelCase.
  const segments = label.split(/(?<=[_./#:])(?=\p{L})|(?<=\p{Ll})(?=\p{Lu})/u);
  const wrappable = segments.map((segment, index) => [index > 0 && html("wbr", {}), segment]);
  return html("span", { class: "hop" }, html("span", {}, wrappable));
}

function renderPathRow([score, first, ...rest]) {
  const named = (textIndex, kind) => renderConcept(replaceUnderscores(data.texts[textIndex]), kind);
  const step = (textIndex, n) =>
    n % 2 === 1 &&
    html("span", { class: "step" }, renderHop(rest[n - 1]), named(textIndex, n + 1 < rest.length ? "" : "target"));
  return box("path", named(first, "source"), rest.map(step), html("small", {}, score?.toFixed(2)));
}

// Paths of one route as a tree: those that begin alike share their boxes, and those that end on one hop share a line.
function renderPathTree(paths, end) {
  const hops = Math.max(1, ...paths.map((path) => path.length / 2 - 1));
  const rows = paths.map((path, rank) => ({ path, rank }));
  return html("div", { class: "route", style: `--hops:${hops}` }, renderTreeLevel(rows, end, 0));
}

// A route is drawn from left to right if it fits without breaking a word, and otherwise from top to bottom.
function layOutRoutes() {
  for (const route of document.querySelectorAll(".route")) {
    route.classList.add("horizontal");
    const fits = route.clientWidth >= MIN_HORIZONTAL_ROUTE_WIDTH && route.scrollWidth <= route.clientWidth;
    route.classList.toggle("horizontal", fits);
  }
}

function renderTreeLevel(paths, end, depth) {
  const grouped = (rows, at) =>
    [...new Set(rows.map((row) => row.path[at]))].map((key) => rows.filter((row) => row.path[at] === key));
  const at = 1 + 2 * depth;
  const last = (row) => row.path.length === at + 1;
  const inner = paths.filter((row) => !last(row));
  const node = (rows) => [
    renderConcept(data.texts[rows[0].path[at]], depth ? "" : "source"),
    box("onward", grouped(rows, at + 1).map(branch)),
  ];
  const branch = (rows) => box("branch", renderHop(rows[0].path[at + 1]), renderTreeLevel(rows, end, depth + 1));
  return box(
    "level",
    paths.some(last) && box("ends", paths.filter(last).map(end)),
    grouped(inner, at).map((rows) => box("node", node(rows))),
  );
}
