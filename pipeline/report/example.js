// One question: the answer in its paragraph or among its choices, and the evidence.

const CONTEXT_CHARACTERS = 700; // shown on each side of an answer in a long paragraph, until it is expanded
const MAX_LISTED_NAMES = 20;
const INITIAL_PATH_COUNT = 12;
const OUTCOME_LABELS = { right: "right", partly: "partly right", wrong: "wrong", unlabelled: "" };

function getOutcome({ f1 }) {
  if (f1 === undefined) return "unlabelled";
  return f1 >= 1 ? "right" : f1 > 0 ? "partly" : "wrong";
}

function highlightText(text, marks) {
  return marks ? html(marks.includes("answer") ? "mark" : "span", { class: marks }, text) : text;
}

function renderParagraph({ paragraph, span, goldSpan }) {
  const codePoints = [...data.texts[paragraph]]; // offsets count code points, where JavaScript counts an emoji twice
  const spans = Object.entries({ answer: span, gold: goldSpan }).filter((entry) => entry[1]);
  const boundaries = [...new Set([0, codePoints.length, ...spans.flatMap((entry) => entry[1])])].sort((a, b) => a - b);
  const text = (start, end) => codePoints.slice(start, end).join("");
  const renderSegment = (end, n) => {
    const start = boundaries[n];
    const marks = spans.flatMap(([name, [first, last]]) => (first <= start && start < last ? name : [])).join(" ");
    if (marks || data.single || end - start <= 3 * CONTEXT_CHARACTERS) return highlightText(text(start, end), marks);
    const [from, to] = [
      start || !spans.length ? start + CONTEXT_CHARACTERS : 0,
      end < codePoints.length ? end - CONTEXT_CHARACTERS : end,
    ];
    const expand = ({ target }) => target.replaceWith(text(from, to));
    const more = html("button", { class: "cut", onclick: expand }, `[show ${figure(to - from)} more characters]`);
    return [text(start, from), more, text(to, end)];
  };
  return html("p", { class: "paragraph", dir: "auto" }, boundaries.slice(1).map(renderSegment));
}

function renderChoices({ choices, label, key }) {
  const marks = (choiceLabel) =>
    [choiceLabel === label && "answer", choiceLabel === key && "gold"].filter(Boolean).join(" ");
  const item = ([choiceLabel, textIndex]) =>
    html("li", {}, html("b", {}, choiceLabel), highlightText(data.texts[textIndex], marks(choiceLabel)));
  return html("ul", { class: "choices" }, choices.map(item));
}

// Only what the model takes is shown.
function renderModelInputs({ facts = [], entities = [], paths = [], found, choices }) {
  const { inputs, variant } = data.reader;
  if (!["facts", "entities", "paths"].some((name) => inputs.includes(name))) {
    return note("This model takes no entities and no paths from a graph.");
  }
  const fraction = paths.length < found ? `${paths.length} of ${figure(found)}, with the best of each length. ` : "";
  const ends = `From a concept of the question to one of the ${choices ? "chosen answer" : "paragraph"}`;
  const fact = (textIndex) => html("li", { dir: "auto" }, data.texts[textIndex]);
  return [
    inputs.includes("facts") &&
      variant !== "shuffled" && [
        html("h4", {}, "Facts that were read after the chosen answer"),
        facts.length ? html("ul", { class: "read" }, facts.map(fact)) : note("None."),
      ],
    inputs.includes("entities") && [
      html("h4", {}, "Entities nearest to the question"),
      entities.length ? chips(entities.map((textIndex) => replaceUnderscores(data.texts[textIndex]))) : note("None."),
    ],
    inputs.includes("paths") && [
      html("h4", {}, "Paths in the graph"),
      paths.length ? [paths.map(renderPathRow), note(`${fraction}${ends}; the score is on the right.`)] : note("None."),
    ],
    variant === "shuffled"
      ? note("This model is a control: what it was given from the graph was scrambled.")
      : note("This is evidence that the model was given, not its reasoning."),
  ];
}

// The first few of many names, and the others on request.
function renderCollapsedList(items) {
  const rest = items.slice(MAX_LISTED_NAMES);
  const expand = ({ target }) => target.replaceWith(...rest);
  const more = rest.length > 0 && html("button", { class: "cut", onclick: expand }, `[${figure(rest.length)} more]`);
  return box("ends", items.slice(0, MAX_LISTED_NAMES), more);
}

// The evidence for the first `count` members. The members of an aggregate are what it was computed from.
function renderMemberEvidence(example, count) {
  const { answers, members, paths, conditions = [], wrong = [], marked } = example;
  const names = members ?? answers;
  const wrongRanks = new Set(wrong);
  const renderMember = (rank, score) => {
    const isScored = marked && !members;
    const [kind, sign] = !isScored ? ["target", ""] : wrongRanks.has(rank) ? ["wrong", "× "] : ["target", "✓ "];
    const label = [sign, html("bdi", {}, data.texts[names[rank]]), html("small", {}, score && ` ${score}`)];
    return renderConcept(label, kind);
  };
  const shownPaths = paths.slice(0, count);
  const conditionPaths = [
    ...new Map(
      conditions
        .slice(0, count)
        .flat()
        .map((path) => [String(path), path]),
    ).values(),
  ];
  const otherRanks = names.map((_, rank) => rank).slice(shownPaths.length);
  const showAllPaths = () => {
    document.querySelector(".example").replaceWith(exampleView(example, paths.length));
    layOutRoutes();
  };
  const otherTitle = members
    ? "Further members"
    : paths.length
      ? "Further answers"
      : "Answers, from the question alone";
  return [
    shownPaths.length > 0 && [
      html("h4", {}, members ? "What the answer was computed from" : "The paths to the answers"),
      renderPathTree(shownPaths, ({ path, rank }) => renderMember(rank, !members && path[0]?.toFixed(2))),
    ],
    conditionPaths.length > 0 && [
      html("h4", {}, "The conditions on those paths"),
      renderPathTree(conditionPaths, ({ path }) => renderConcept(data.texts[path.at(-1)])),
    ],
    otherRanks.length > 0 && [
      html("h4", {}, otherTitle),
      renderCollapsedList(otherRanks.map((rank) => renderMember(rank))),
    ],
    paths.length > count &&
      html(
        "button",
        { class: "cut", onclick: showAllPaths },
        `[show the paths of ${figure(paths.length - count)} more]`,
      ),
  ];
}

function renderGraphAnswer(example, evidenceCount) {
  const { answers, paths, gold, reason, interpretation, suggestions } = example;
  const queryLabel = isRefusal(example) ? "Closest query, not used: " : "Understood as: ";
  return [
    interpretation !== undefined &&
      html("p", { class: "interpretation" }, queryLabel, html("bdi", {}, data.texts[interpretation])),
    !answers.length && note("The model gave no answer", reason && `: ${reason}`, "."),
    answers.length > 0 && reason && note(`Note: ${reason}.`),
    suggestions && [html("h4", {}, "Did you mean"), chips(suggestions)],
    renderMemberEvidence(example, evidenceCount),
    gold?.length > 0 && [
      html("h4", {}, "Gold answers"),
      renderCollapsedList(gold.map((index) => renderConcept(data.texts[index]))),
    ],
    paths.length > 0 &&
      note(
        data.reader.variant === "shuffled"
          ? "This model is a control: it queries a graph whose edges were shuffled."
          : "Each hop is a triple of the graph, and its arrow points from head to tail.",
      ),
  ];
}

// A refusal has no answer for a confidence to be about.
function isRefusal({ status, answer }) {
  return !answer && status !== undefined && status !== "empty";
}

// The distinct answers, of which a long list is cut.
function listAnswerTexts({ answer, answers }) {
  if (!answers) return answer ? [answer] : [];
  const names = [...new Set(answers)].map((index) => data.texts[index]);
  const hiddenCount = names.length - MAX_LISTED_NAMES;
  return hiddenCount > 0 ? [...names.slice(0, MAX_LISTED_NAMES), `and ${figure(hiddenCount)} more`] : names;
}

function exampleView(example, evidenceCount = INITIAL_PATH_COUNT) {
  const { status, confidence, gold, f1, hitsAt1, inTraining, choices, title, answers } = example;
  const renderAnswerLine = (name, marks, texts) =>
    html("span", {}, `${name} `, texts.length ? highlightText(texts.join(" | "), marks) : html("b", {}, "no answer"));
  const figures = {
    ...(answers?.length > 1 && { answers: answers.length }),
    ...(status && { status: replaceUnderscores(status) }),
    ...(confidence !== undefined && !isRefusal(example) && { confidence: percent(confidence) }),
    ...(hitsAt1 !== undefined && !inTraining && { "Hits@1": 100 * hitsAt1 }),
    ...(f1 !== undefined && !choices && !inTraining && { F1: 100 * f1 }),
  };
  const golds = gold && !(answers && gold.length); // a set of names has its own section
  const about = [
    title !== undefined && replaceUnderscores(data.texts[title]),
    `id ${example.id}`,
    OUTCOME_LABELS[getOutcome(example)],
  ];
  if (inTraining) about.push("also in training, so it is not scored");
  return html(
    "article",
    { class: "example" },
    !data.single && note(about.filter(Boolean).join(" · ")),
    html("h3", { class: "question", dir: "auto" }, example.question),
    box(
      "said",
      renderAnswerLine("model", "answer", listAnswerTexts(example)),
      golds && renderAnswerLine("gold", "gold", gold),
      renderStats(figures),
    ),
    "paragraph" in example && renderParagraph(example),
    choices && renderChoices(example),
    answers ? renderGraphAnswer(example, evidenceCount) : renderModelInputs(example),
  );
}
