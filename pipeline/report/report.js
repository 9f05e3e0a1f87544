// The sections of the page. Each gives nothing where the run measured nothing.

function formatDuration(seconds) {
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function renderExamples() {
  return data.examples.length ? renderExampleFinder(data.examples) : null;
}

function renderLearning() {
  const drawn = Object.entries(data.curves)
    .map(([name, all]) => [replaceUnderscores(name), all.filter((point) => point[1] !== null)])
    .filter(([, finite]) => finite.length);
  if (!drawn.length) return null;
  return [
    note("By training step. Held-out questions are training questions that the model did not learn from."),
    box(
      "grid",
      drawn.map(([name, finite]) => card(name, renderCurve(name, finite))),
    ),
  ];
}

function renderCoverage() {
  const fractions = data.stages.flatMap(({ stage, stats }) => {
    const [name, split] = stage.split(":");
    const fraction = {
      ground:
        data.task === "graph"
          ? ["questions that name a concept", 1 - stats.questions_without_concepts / stats.questions]
          : ["content words with a concept", stats.coverage],
      entities: ["entities in the graph", stats.entities_in_graph / stats.entities],
      paths: [
        `${data.task === "choice" ? "choices" : "questions"} with a path`,
        stats.questions_with_paths / stats.questions,
      ],
    }[name];
    const answers = [
      ["answers that the graph has", stats.share_in_graph],
      ["answers within reach", stats.share_in_reach],
      ["questions with an answer within reach", stats.share_of_questions_in_reach],
    ];
    return [fraction, ...answers]
      .filter((row) => row && Number.isFinite(row[1]))
      .map(([label, value]) => [`${label} (${split})`, value]);
  });
  return card("Coverage", renderBars(fractions, percent, 1));
}

function renderGraph() {
  const reasons = {
    dropped_language: "not English",
    dropped_relation: "relation not in the map",
    dropped_by_reader: "not a triple",
    dropped_name: "name not alphabetic",
    dropped_self_loops: "self-loop",
    dropped_skipped: "skipped relation or concept",
    dropped_repeats: "repeat",
  };
  const stats = { ...getStageStats("merge"), ...getStageStats("index") };
  const drops = Object.keys(stats).filter((key) => key.startsWith("dropped_") && stats[key]);
  const relations = data.relations.filter((row) => row[1]).sort((a, b) => b[1] - a[1]);
  const hidden = relations.splice(25).length;
  return box(
    "grid wide",
    card(
      "Edges by relation",
      renderBars(relations),
      note("Inverses are not counted.", hidden > 0 && ` ${hidden} rarer relations are left out.`),
    ),
    box(
      "stack",
      card(
        `Rows dropped, of ${figure(stats.rows_read)} read`,
        drops.length
          ? renderBars(drops.map((key) => [reasons[key] ?? replaceUnderscores(key), stats[key]]))
          : note("None."),
      ),
      renderCoverage(),
    ),
  );
}

function renderEmbeddings() {
  if (!Object.keys(data.neighbours).length) return null;
  const titles = { glove: "GloVe", transe: "TransE", deepwalk: "DeepWalk" };
  const listed = (found) =>
    found.map(([name, cosine], n) => [
      n > 0 && ", ",
      replaceUnderscores(name),
      html("small", {}, `\u00a0${cosine.toFixed(2)}`),
    ]);
  const renderSpace = ([name, nearest]) => {
    const rows = Object.entries(nearest).map(([probe, found]) => [replaceUnderscores(probe), listed(found)]);
    return card(titles[name] ?? name, table(["concept", "nearest"], rows, "nearest"), renderStats(getStageStats(name)));
  };
  return [
    note(`Neighbours by cosine, among the ${figure(data.candidates)} best-connected concepts.`),
    box("grid", Object.entries(data.neighbours).map(renderSpace)),
  ];
}

function renderStages() {
  const getMax = (key) => Math.max(...data.stages.map((row) => row[key] ?? 0));
  const cells = (row) => [
    row.stage,
    renderBar(row.seconds / getMax("seconds"), formatDuration(row.seconds ?? 0)),
    renderBar(row.peak_rss_mb / getMax("peak_rss_mb"), `${figure(row.peak_rss_mb)} MB`),
    renderStats(row.stage === "evaluate" ? { questions: data.examples.length } : row.stats),
  ];
  const total = data.stages.reduce((sum, row) => sum + row.seconds, 0);
  return [
    note(
      `${formatDuration(total)} in all, counting each stage as long as it took when it was built. ` +
        "Peak memory leaves out what earlier stages left in the process.",
    ),
    card("", table(["stage", "time", "peak memory", "counts"], data.stages.map(cells), "stages")),
  ];
}

const SECTIONS = {
  summary: renderSummary,
  examples: renderExamples,
  ablation: renderAblation,
  learning: renderLearning,
  graph: renderGraph,
  embeddings: renderEmbeddings,
  stages: renderStages,
};

if (data.single) {
  document.querySelector("main").append(box("card single", exampleView(data.examples[0])));
} else {
  for (const [id, renderSection] of Object.entries(SECTIONS)) {
    const content = renderSection();
    if (!content) continue;
    const title = id[0].toUpperCase() + id.slice(1);
    document.querySelector("nav").append(html("a", { "data-section": id }, title));
    document.querySelector("main").append(html("section", { id }, html("h2", {}, title), content));
  }
}
layOutRoutes();
followFragment();
addEventListener("resize", layOutRoutes);
addEventListener("hashchange", followFragment);
