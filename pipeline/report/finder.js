// Searching all the examples. The list is one tab stop, and gets its rows as it is scrolled.

const ROW_BATCH_SIZE = 100;

// Whitespace and punctuation, except signs that are part of a name, as in C# or AT&T. U+02BC is an apostrophe, and
// U+2212 a minus sign.
const SEPARATORS = /(?:(?![#%&@])[\p{P}\s`\u02bc\u2212])+/gu;
const DOUBLE_QUOTES = /["“”„«»]/g;

// Without case and accents, and with one space for each run of separators, so that ’ matches ' and – matches -.
function normalizeText(text) {
  const bare = /[^ -~\n]/.test(text) ? text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "") : text;
  return bare.replace(SEPARATORS, " ").trim().toLowerCase();
}

// Text in double quotes is one term. The rest is split at whitespace, underscores, and commas that are not in a number.
function parseSearchTerms(query) {
  const splitPart = (part, index) => (index % 2 ? [part] : part.split(/[\s_]|(?<!\d),|,(?!\d)/));
  const terms = query.split(DOUBLE_QUOTES).flatMap(splitPart).map(normalizeText);
  return [...new Set(terms.filter(Boolean))];
}

// For each example: its question, the rest of its own text, and the positions of the texts that it shares.
function buildSearchIndex(examples) {
  const isHop = new Uint8Array(data.texts.length);
  const row = (example) => {
    const shared = [example.title, example.paragraph]
      .filter((textIndex) => textIndex !== undefined)
      .concat(example.entities ?? []);
    if (example.answers)
      for (const textIndex of example.answers.concat(example.members ?? [], example.gold ?? [])) shared.push(textIndex);
    for (const choice of example.choices ?? []) shared.push(choice[1]);
    shared.push(...(example.facts ?? []));
    for (const path of [...(example.paths ?? []), ...(example.conditions ?? []).flat()]) {
      shared.push(...path.slice(1));
      for (let n = 2; n < path.length; n += 2) isHop[path[n]] = 1;
    }
    const ownText = example.answers ? example.id : `${example.id}\n${example.answer}\n${example.gold ?? ""}`;
    return { question: normalizeText(example.question), ownText: normalizeText(ownText), shared };
  };
  return { texts: data.texts.map(normalizeText), rows: examples.map(row), isHop };
}

// A function that gives 2 for a text with `term` as whole words, 1 for a text that only contains it, and else 0.
// Many examples share a relation, so a hop matches only at the start of a word: "cat" does not find atlocation.
function createMatcher(term) {
  const escaped = term.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const whole = new RegExp(`(?<![\\p{L}\\p{N}])${escaped}(?![\\p{L}\\p{N}])`, "u");
  return (text, isHop) => {
    const isMatch = isHop ? ` ${text}`.includes(` ${term}`) : text.includes(term);
    return isMatch ? 1 + whole.test(text) : 0;
  };
}

// The positions of the examples that hold every term. Whole words come first, and then matches in the question.
function search(index, examples, query) {
  const matchers = parseSearchTerms(query).map(createMatcher);
  if (!matchers.length) return [];
  const terms = matchers.map((match) => [match, new Int8Array(index.texts.length).fill(-1)]);
  const normalizedQuery = normalizeText(query);
  const phrase = createMatcher(normalizedQuery);
  const found = [];
  index.rows.forEach(({ question, ownText, shared }, position) => {
    let [whole, questionScore] = [0, 0];
    for (const [match, cachedScores] of terms) {
      const inQuestion = match(question);
      let best = Math.max(inQuestion, match(ownText));
      for (let n = 0; n < shared.length && best < 2; n++) {
        if (cachedScores[shared[n]] < 0)
          cachedScores[shared[n]] = match(index.texts[shared[n]], index.isHop[shared[n]]);
        best = Math.max(best, cachedScores[shared[n]]);
      }
      if (!best) return;
      whole += best;
      questionScore += inQuestion;
    }
    const exact = examples[position].id === query.trim() || question === normalizedQuery;
    found.push({ position, exact, whole, questionScore: questionScore + phrase(question) });
  });
  return found
    .sort((a, b) => b.exact - a.exact || b.whole - a.whole || b.questionScore - a.questionScore)
    .map((match) => match.position);
}

function renderExampleFinder(examples) {
  const tests = {
    all: () => true,
    right: (example) => getOutcome(example) === "right",
    "partly right": (example) => getOutcome(example) === "partly",
    wrong: (example) => getOutcome(example) === "wrong",
    "no answer given": (example) => !example.answer,
    "not understood": (example) => example.status === "not_understood",
  };
  const availableFilters = Object.keys(tests).filter((name) => examples.some(tests[name]));
  const options = availableFilters.map((name) => html("option", {}, name));
  const input = html("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput: update });
  const filter = html("select", { "aria-label": "Show", onchange: update }, options);
  const count = html("p", { class: "note", role: "status" });
  const list = html("div", { class: "list", role: "listbox", tabindex: 0, "aria-label": "Questions" });
  const detail = box("detail");
  const panel = box("card browser", box("finder", box("controls", input, filter), count, list), detail);
  let index, found, current;

  function extend(to) {
    for (let n = list.childElementCount; n < Math.min(to, found.length); n++) {
      const attributes = { id: `row-${n}`, class: getOutcome(found[n]), role: "option", dir: "auto" };
      list.append(html("div", { ...attributes, onclick: () => selectRow(n) }, found[n].question));
    }
  }

  function open(n) {
    extend(n + ROW_BATCH_SIZE);
    list.children[current]?.removeAttribute("aria-selected");
    const row = list.children[(current = n)];
    row.setAttribute("aria-selected", true);
    list.setAttribute("aria-activedescendant", row.id);
    detail.replaceChildren(exampleView(found[n]));
    layOutRoutes();
  }

  function getState() {
    const show = filter.value === "all" ? "" : filter.value;
    return { search: input.value, show, question: found[current]?.id };
  }

  function scrollListToRow(row) {
    const minScrollTop = row.offsetTop + row.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(row.offsetTop, Math.max(list.scrollTop, minScrollTop));
  }

  // The page scrolls only if the list or the question is out of view. Both fit below the top of the panel.
  function revealQuestion() {
    const headerBottom = document.querySelector("header").getBoundingClientRect().bottom;
    const isVisible = (element) => {
      const { top, bottom } = element.getBoundingClientRect();
      return top >= Math.max(0, headerBottom) && bottom <= innerHeight;
    };
    if (!isVisible(list) || !isVisible(detail.querySelector(".question"))) panel.scrollIntoView();
  }

  function selectRow(n) {
    open(n);
    scrollListToRow(list.children[n]);
    revealQuestion();
    saveState(getState());
  }

  function update() {
    refresh();
    saveState(getState());
  }

  function restoreState() {
    const { state } = parseFragment();
    input.value = state.search ?? "";
    filter.value = availableFilters.includes(state.show) ? state.show : "all";
    refresh();
    if (state.question === undefined) return;
    const rowIndex = found.findIndex((example) => example.id === state.question);
    if (rowIndex < 0) {
      list.children[current]?.removeAttribute("aria-selected");
      list.removeAttribute("aria-activedescendant");
      detail.replaceChildren(note(`No listed question has the id ${state.question}.`));
      return;
    }
    open(rowIndex);
    // On load, the list has no layout until the panel is in the document.
    queueMicrotask(() => scrollListToRow(list.children[rowIndex]));
  }

  function refresh() {
    const hasQuery = input.value.replace(DOUBLE_QUOTES, "").trim() !== "";
    const positions = hasQuery && search((index ??= buildSearchIndex(examples)), examples, input.value);
    found = (positions ? positions.map((position) => examples[position]) : examples).filter(tests[filter.value]);
    count.textContent = `${figure(found.length)} of ${figure(examples.length)} questions`;
    list.replaceChildren();
    list.removeAttribute("aria-activedescendant");
    list.scrollTop = 0;
    if (found.length) open(0);
    else detail.replaceChildren(note("No question matches."));
  }

  function move(event) {
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -current }[event.key];
    if (by === undefined || !found.length) return;
    event.preventDefault();
    selectRow(Math.max(0, Math.min(current + by, found.length - 1)));
  }

  list.addEventListener("keydown", move);
  list.addEventListener("scroll", () => {
    if (list.scrollTop + 3 * list.clientHeight > list.scrollHeight) extend(list.childElementCount + ROW_BATCH_SIZE);
  });
  // The index is made while the first word is being thought of.
  input.addEventListener("focus", () => setTimeout(() => (index ??= buildSearchIndex(examples))));
  addEventListener("hashchange", restoreState);
  restoreState();
  return panel;
}
