"""Minimal stage directories, and a headless browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kgebert.base.file_io import write_json
from kgebert.bundle.bundle import Bundle
from kgebert.bundle.schema import FORMAT_VERSION, SCHEMAS
from kgebert.bundle.shard import Concepts, Shard, format_shard_name
from kgebert.model.input_spec import InputSpec
from kgebert.model.metadata import METRICS_FILE, ModelMetadata
from kgebert.model.report_data import build_model_summary
from kgebert.model.settings import ModelSettings, TrainSettings
from kgebert.pipeline.graph.index_builder import build_index
from kgebert.pipeline.graph.merge import build_merged_graph
from kgebert.pipeline.questions.reader import read_questions
from kgebert.pipeline.report import stage
from kgebert.pipeline.settings import GraphSettings

# Concepts are numbered owl 0, bird 1, nest 2, barn 3.
EDGES = [("IsA", "owl", "bird"), ("AtLocation", "bird", "nest"), ("AtLocation", "owl", "barn")]
VECTORS = np.array([[1, 0], [9, 1], [1, 1], [-1, 0]], np.float32)
PATH = {"concepts": [2, 1, 0], "relations": [[18], [22]], "score": 0.5}
INPUTS = {"full": ["match", "paths", "entities"], "kge-bert": ["entities"], "facts": ["paths", "facts"]}
BROWSER_FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


@pytest.fixture
def build_report(tmp_path):
    """Build the report for `questions` and the model's `answers`. The last row of questions has PATH."""

    def build_page(questions: list[dict], answers: list[dict], scores: dict, variant="full", ablation=None) -> Path:
        names = ("merge", "index", "transe", "bundle", "train", "evaluate", "out")
        directories = {name: tmp_path / name for name in names}
        for directory in directories.values():
            directory.mkdir()
        lines = (f'/a/\t/r/{relation}\t/c/en/{head}\t/c/en/{tail}\t{{"weight": 1}}\n' for relation, head, tail in EDGES)
        (tmp_path / "dump.csv").write_text("".join(lines))
        merge_stats = build_merged_graph(directories["merge"], tmp_path / "dump.csv", GraphSettings())
        build_index(directories["index"], directories["merge"], GraphSettings())
        np.save(directories["transe"] / "concepts.npy", VECTORS)

        (tmp_path / "dev.json").write_text(json.dumps(questions))
        dev_set = read_questions([tmp_path / "dev.json"], {}, graph="hits_at_1" in scores)
        shards = list(dev_set.iter_shards())
        for shard_index, shard in enumerate(shards):
            ids = shard["questions"]["id"].to_pylist()
            rows = {
                "question_entities": [{"id": id, "entities": ["barn_owl", f"row {n}"]} for n, id in enumerate(ids)],
                "paths": [{"id": ids[-1], "question": len(ids) - 1, **PATH}],
            }
            evidence = {name: pa.Table.from_pylist(table, SCHEMAS[name]) for name, table in rows.items()}
            bundle_shard = shard if dev_set.task == "graph" else shard | Shard(evidence, VECTORS)
            bundle_shard.write(directories["bundle"] / "dev" / format_shard_name(shard_index))
        if dev_set.task != "graph":
            Concepts(np.arange(4), np.ones(4), *[VECTORS] * 4).write(directories["bundle"], pa.array("abcd"))
        header = {"fingerprint": "", "task": dev_set.task, "splits": {"dev": {"shards": len(shards)}}, "graph": {}}
        header |= {"format_version": FORMAT_VERSION, "entity_count": 2, "entity_dim": 2, "relations": []}
        write_json(directories["bundle"] / "bundle.json", header)

        settings = ModelSettings(encoder=str(tmp_path / "encoder"), variant=variant.replace("facts", "full"))
        input_spec = InputSpec(dev_set.task, INPUTS[variant])
        ModelMetadata(settings, TrainSettings(), "", {}, input_spec, None, {}).write(directories["train"])
        log_rows = [
            {"step": step, "epoch": 0, "loss": 1 / step if step > 1 else float("nan")} for step in range(1, 900)
        ]
        log_rows.append({"step": 899, "epoch": 1, "held_out_f1": 61.5})
        (directories["train"] / METRICS_FILE).write_text("".join(json.dumps(row) + "\n" for row in log_rows))
        pq.write_table(pa.Table.from_pylist(answers), directories["evaluate"] / "answers.parquet")
        if ablation:
            bundle_hash = Bundle.open(directories["bundle"]).hash_content()
            write_json(tmp_path / "ablation.json", ablation | {"bundle": bundle_hash})
        stages = [
            {"stage": name, "seconds": 2.5, "peak_rss_mb": 120, "stats": stats, "directory": str(tmp_path)}
            for name, stats in (("merge", merge_stats), ("ground:dev", {"coverage": 0.75}), ("evaluate", scores))
        ]
        embeddings = {} if dev_set.task == "graph" else {"transe": directories["transe"]}
        inputs = [directories["index"], embeddings, *map(directories.get, ("bundle", "evaluate"))]
        model_summary = build_model_summary(directories["train"], directories["bundle"], tmp_path if ablation else None)
        stage.build_report(directories["out"], stages, *inputs, model_summary)
        return directories["out"] / "report.html"

    return build_page


@pytest.fixture
def run_in_browser(tmp_path):
    """Open a page, run the body of a JavaScript function on it, and return its result.

    The page forbids any script but its own, so it is driven from a page that frames it. The function is asynchronous,
    and `await reload()` reloads the page once its timers have run. Timers run in virtual time.
    """
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser:
        pytest.skip("needs Chromium or Chrome on PATH")

    def run_script(page: Path, script: str, width: int = 1200, height: int = 150, fragment: str = "") -> object:
        driver = tmp_path / "driver.html"
        driver.write_text(
            f"""<meta charset="utf-8"><script>
            async function drive(frame) {{
              frame.onload = null;
              let page = frame.contentDocument;
              const runTimers = () => new Promise((resolve) => setTimeout(resolve, 1000));
              const reload = async () => {{
                await runTimers();
                await new Promise((resolve) => {{
                  frame.onload = resolve;
                  page.location.reload();
                }});
                page = frame.contentDocument;
              }};
              const all = (selector) => [...page.querySelectorAll(selector)];
              const texts = (selector) => all(selector).map((node) => node.textContent);
              const type = (text) => {{
                Object.assign(all("input")[0], {{ value: text }}).dispatchEvent(new Event("input"));
                return texts(".list > div");
              }};
              {script}
            }}</script><pre></pre><iframe width="{width}" height="{height}" src="{page.as_uri()}{fragment}"
            onload="drive(this).then((result) => (document.querySelector('pre').textContent = JSON.stringify(result)))">
            </iframe>""",
            encoding="utf-8",
        )
        flags = [
            *BROWSER_FLAGS.split(),
            "disable-sync",
            "allow-file-access-from-files",
            "dump-dom",
            "enable-logging=stderr",
        ]
        flags += ["virtual-time-budget=20000"]
        flags += [f"user-data-dir={tmp_path / 'profile'}"]
        if hasattr(os, "geteuid") and not os.geteuid():
            flags += ["no-sandbox"]
        command = [browser, *(f"--{flag}" for flag in flags), driver.as_uri()]
        process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
        assert [line for line in process.stderr.splitlines() if "CONSOLE" in line] == []
        return json.loads(html.unescape(re.search("<pre>(.*)</pre>", process.stdout, re.DOTALL)[1]))

    return run_script
