// The question form, and the requests that it sends. The report's scripts draw the answer.

const TOKEN_STORAGE_KEY = "kgebert-token";
const STATUS_HEADINGS = {
  not_understood: "The question was not understood",
  limit_exceeded: "The question is too large to answer",
  ambiguous: "A name in the question is ambiguous",
  empty: "Nothing in the graph matches",
};
const getElement = (id) => document.getElementById(id);
const formatSentence = (clause) => `${clause[0].toUpperCase()}${clause.slice(1)}.`;
let latestRequestId = 0;

// Sends `body` with POST if it is given. The message of a rejection is fit to be displayed.
async function fetchView(body) {
  const token = sessionStorage.getItem(TOKEN_STORAGE_KEY);
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const options = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const response = await fetch("view", options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401) {
    getElement("question-form").hidden = true;
    getElement("token-form").hidden = false;
    getElement("token").focus();
    throw new Error(token ? "The token is wrong." : "");
  }
  const content = await response.json().catch(() => ({ error: `the server responded with status ${response.status}` }));
  if (content.error) throw new Error(formatSentence(content.error));
  return content;
}

function showResult(...children) {
  getElement("result").replaceChildren(...children.filter(Boolean));
  getElement("result").ariaBusy = "false";
  layOutRoutes();
}

function showError({ message }) {
  showResult(message && html("div", { class: "card finding bad", role: "alert" }, message));
}

// Each of `items` is {name, question}. Its button shows the name, and asks the question.
function renderQuestionButtons(title, items) {
  const renderButton = ({ name, question }) => {
    const submitQuestion = () => {
      getElement("question").value = question;
      getElement("question").focus({ preventScroll: true });
      getElement("question-form").requestSubmit();
    };
    return html("button", { type: "button", class: "chip", dir: "auto", onclick: submitQuestion }, name);
  };
  return items.length > 0 && html("div", {}, html("h4", {}, title), box("chips", items.map(renderButton)));
}

function renderStatus({ status, reason }, corrections) {
  const advice = "The graph may still hold the answer. Try the words under “What you can ask about”.";
  return box(
    status === "empty" ? "card finding" : "card finding bad",
    html("h3", {}, STATUS_HEADINGS[status]),
    status === "not_understood" && html("p", {}, `${formatSentence(reason)} ${advice}`),
    renderQuestionButtons("Did you mean", corrections),
  );
}

function showAnswer({ report, corrections, page }) {
  Object.assign(data, report);
  const [example] = report.examples;
  if (example.status === "not_understood") getElement("schema").open = true;
  const pageHeading = page && `Only the first ${figure(page.size)} of ${figure(page.total)} results are listed`;
  showResult(
    example.status in STATUS_HEADINGS && renderStatus(example, corrections),
    page && box("card finding", html("h3", {}, pageHeading)),
    box("card", exampleView(example)),
  );
  // On a phone, the examples push the answer below the fold.
  getElement("result").querySelector(".finding, .said").scrollIntoView({ block: "nearest" });
}

async function askQuestion(event) {
  event.preventDefault();
  const requestId = ++latestRequestId;
  const context = getElement("context").value;
  const choices = getElement("choices").value.split("\n").filter((line) => line.trim());
  const result = getElement("result");
  result.ariaBusy = "true";
  if (!result.firstChild) result.append(note("Answering…"));
  try {
    const view = await fetchView({ question: getElement("question").value, context: context || null, choices });
    if (requestId === latestRequestId) showAnswer(view);
  } catch (error) {
    if (requestId === latestRequestId) showError(error);
  }
}

function showSchema({ triple_count, classes, relations, example_questions }) {
  const examples = example_questions.map((question) => ({ name: question, question }));
  const renderClass = ({ name, count }) => [html("bdi", {}, name), html("small", {}, ` ${figure(count)}`)];
  const renderRelation = ({ name, description, domain, range, count }) => [
    [html("bdi", {}, name), description && note(description)],
    domain.join(", "),
    range.join(", "),
    figure(count),
  ];
  getElement("graph-size").textContent = `Answers from a graph of ${figure(triple_count)} facts`;
  getElement("examples").replaceChildren(renderQuestionButtons("Examples", examples) || "");
  getElement("schema").hidden = false;
  getElement("schema").replaceChildren(
    getElement("schema").firstChild,
    html(
      "div",
      {},
      classes.length > 0 && [html("h4", {}, "Classes"), chips(classes.map(renderClass))],
      html("h4", {}, "Relations"),
      table(["relation", "from", "to", "facts"], relations.map(renderRelation)),
    ),
  );
}

async function loadInitialView() {
  const { fields, schema } = await fetchView();
  for (const name of fields) getElement(`${name}-field`).hidden = false;
  if (schema) showSchema(schema);
  showResult();
  getElement("token-form").hidden = true;
  getElement("question-form").hidden = false;
  getElement(fields[0] ?? "question").focus();
}

getElement("token-form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(TOKEN_STORAGE_KEY, getElement("token").value.trim());
  getElement("token").value = "";
  loadInitialView().catch(showError);
});
getElement("question-form").addEventListener("submit", askQuestion);
addEventListener("resize", layOutRoutes);
loadInitialView().catch(showError);
