// What the report is for: how good the model is, and what the graph gave it.

const getStageStats = (name) => data.stages.find((row) => row.stage === name)?.stats ?? {};

// The first that a run has is its headline.
const SCORES = {
  accuracy: "Accuracy",
  hits_at_1: "Hits@1",
  f1: "F1",
  exact: "Exact match",
  exact_match: "Exact match",
  AvNA: "Answer or no answer",
  HasAns_f1: "F1, answerable",
  NoAns_f1: "F1, unanswerable",
};
const BASELINES = {
  chance: "guessing at random",
  most_common: "always giving the most common answer",
  always_abstain: "always abstaining",
};
const GRAPH_VARIANTS = {
  text: "The question alone, without the graph's edges.",
  full: "Queries on the graph.",
  shuffled: "As full, on a graph whose edges were shuffled.",
};
const VARIANTS = {
  text: "The encoder reads the text alone.",
  match: "The text, and which of its words match the question's.",
  parse: "All that can be had without the graph: also the parse and word vectors.",
  "kge-bert": "The text, and one vector for the paragraph's entities nearest to the question.",
  full: "Every input, the graph's included.",
  shuffled: "As full, with what comes from the graph scrambled.",
};

const renderFinding = (style, title, ...body) => box(`card finding ${style}`, html("h3", {}, title), body);
const sentence = (...parts) => html("p", {}, parts);
const findBaselineName = (stats) => Object.keys(BASELINES).find((name) => stats[name]);

function renderModelFinding(stats) {
  const { encoder, variant } = data.reader;
  const model = note(encoder && `${encoder}, `, `variant ${variant}.`);
  const key = Object.keys(SCORES).find((name) => name in stats);
  if (!key) return renderFinding("", "The model is not scored", sentence("The dev questions have no labels."), model);
  const { total, seen_in_training: seen, training_score: trained } = stats;
  const baseline = findBaselineName(stats);
  const [score, baselineScore] = [stats[key], stats[baseline]?.[key]];
  const scored = `${SCORES[key]} is ${formatScore(score)} out of 100 on ${figure(total)} dev questions.`;
  const baselineText =
    baselineScore !== undefined && ` By ${BASELINES[baseline]} it would be ${formatScore(baselineScore)}.`;
  if (trained) {
    const why = " Every one of them is also in training, so this says nothing about new questions.";
    return renderFinding(
      "bad",
      `${formatScore(score)} is only a training score`,
      sentence(scored, why, baselineText),
      model,
    );
  }
  const left = seen > 0 && ` Another ${figure(seen)} ${seen > 1 ? "are" : "is"} also in training, and left out.`;
  if (!baselineText) return renderFinding("", `The model scores ${formatScore(score)}`, sentence(scored, left), model);
  const gap = score - baselineScore;
  // Two standard errors of a difference of shares. Chance is a constant, and adds none.
  const variance = score * (100 - score) + (baseline === "chance" ? 0 : baselineScore * (100 - baselineScore));
  const isInsignificant = Math.abs(gap) <= 2 * Math.sqrt(variance / total);
  const amount =
    Math.abs(gap) < 0.05 ? "no better" : `${formatScore(Math.abs(gap))} points ${gap > 0 ? "better" : "worse"}`;
  return renderFinding(
    gap < 0.05 ? "bad" : isInsignificant ? "" : "good",
    `The model is ${amount} than ${BASELINES[baseline]}`,
    sentence(
      scored,
      baselineText,
      isInsignificant && Math.abs(gap) >= 0.05 && " On so few questions, that gap may be luck.",
      left,
    ),
    model,
  );
}

function quoteShellArgument(text) {
  return /^[\w/.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

function renderAblationCommands() {
  const workDirectory = findWorkDirectory();
  const bundleArgument = quoteShellArgument(`${workDirectory ?? "WORKDIR"}/bundle/${data.bundle}`);
  const workDirectoryArgument = quoteShellArgument(workDirectory ?? "WORKDIR");
  const commands = [
    `kgebert ablate ${bundleArgument} --out ablation`,
    `kgebert run report --workdir ${workDirectoryArgument} --set data.ablation=ablation`,
  ];
  return [
    html("pre", {}, commands.join("\n")),
    !workDirectory &&
      note(renderInlineCode("Replace `WORKDIR` with the run's `--workdir`, which is `work` by default.")),
  ];
}

function renderGraphFinding() {
  const { graph_helped: helped, verdict } = data.ablation ?? {};
  if (typeof helped === "boolean") {
    const title = helped ? "The graph helped" : "The graph gave no measurable gain";
    return renderFinding(helped ? "good" : "bad", title, sentence(renderInlineCode(verdict)));
  }
  const unknown = "Whether the graph helped is not known";
  if (verdict) return renderFinding("", unknown, sentence(renderInlineCode(verdict)));
  return renderFinding(
    "",
    unknown,
    sentence("That takes models trained with and without it. Run these, with the options of this run:"),
    renderAblationCommands(),
  );
}

function renderSummary() {
  const stats = getStageStats("evaluate");
  const baseline = findBaselineName(stats);
  const tile = ([key, name]) => {
    const [part, baselineScore] = [stats[key.replace(/_f1$/, "_total")], stats[baseline]?.[key]];
    const detail = key.endsWith("_f1")
      ? `${figure(part)} questions`
      : baselineScore !== undefined && `${BASELINES[baseline]}: ${formatScore(baselineScore)}`;
    return (
      key in stats && box("card tile", html("span", {}, name), html("b", {}, formatScore(stats[key])), note(detail))
    );
  };
  return [
    box("grid wide findings", renderModelFinding(stats), renderGraphFinding()),
    box("tiles", Object.entries(SCORES).map(tile)),
  ];
}

function describeVariant(variant) {
  if (data.task === "graph") return GRAPH_VARIANTS[variant];
  const [name, without] = variant.split("-without-");
  return without ? `As ${name}, without the input ${without.replaceAll("+", " and ")}.` : VARIANTS[name];
}

function renderAblation() {
  if (!data.ablation) return null;
  const { variants: rows, metric, baseline, encoder } = data.ablation;
  const forced = rows.every((row) => row.slices?.forced);
  const ends = rows.flatMap((row) => row.interval);
  const scale = buildAxis(Math.min(0, ...ends), Math.max(0, ...ends), 8, 232);
  const signed = (value) => (value > 0 ? "+" : "") + formatScore(value);
  const gain = (figures) => `${signed(figures.gain)} (${figures.interval.map(signed).join(" to ")})`;
  const cells = (row) => {
    const gains = row.variant !== baseline;
    return [
      [row.variant, note(describeVariant(row.variant))],
      [formatScore(row.mean), note(`each seed: ${row.runs.map(formatScore).join(", ")}`)],
      gains && [gain(row), renderInterval(row.gain, row.interval, scale)],
      ...(forced ? [[formatScore(row.slices.forced.mean), gains && note("gain ", gain(row.slices.forced))]] : []),
    ];
  };
  const header = ["variant", metric, `gain over ${baseline}`, ...(forced ? ["forced"] : [])];
  return [
    note("Trained apart from the model above", encoder && `, from ${encoder}`, ". Gains come with 95% intervals."),
    card(
      "",
      table(header, rows.map(cells), "variants"),
      forced &&
        note(
          "Forced is the F1 on answerable questions when the model may not abstain. " +
            "It shows how well answers are found, apart from when the model chooses to give one.",
        ),
    ),
  ];
}
