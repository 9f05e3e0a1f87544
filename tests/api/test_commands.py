"""The command line and Luigi, as users call them."""

import io
import json
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import kgebert
from kgebert.pipeline.engine import shards
from kgebert.pipeline.questions import sharding
from kgebert.settings import PRESETS

DEV_PATH = PRESETS / "demo/dev.json"


def test_run_ends_with_stages_scores_and_answers(run_command):
    output = run_command("run")
    for expected in ("cached", "ground:dev", "HasAns F1", "always abstain", "  ->  ", "report.html"):
        assert expected in output


def test_status_has_the_documented_fields(run_command):
    rows = {row["stage"]: row for row in run_command("status", "--json")}
    assert list(rows)[:3] == ["download", "merge", "index"]
    assert all(row.keys() >= {"state", "directory", "seconds", "peak_rss_mb", "stats"} for row in rows.values())
    assert rows["merge"]["stats"]["rows_read"] == len((PRESETS / "demo/conceptnet.csv").read_text().splitlines())
    assert rows["merge"]["peak_rss_mb"] > 0


def test_fully_cached_run_imports_no_heavy_library(cli_options):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from kgebert.cli import main; main()"
    output = subprocess.check_output([sys.executable, "-P", "-c", script, "run", "--json", *cli_options], text=True)
    assert not {"torch", "spacy", "numba", "polars", "dask"} & set(output.split())
    assert "luigi" in output.split()


def test_ask_predict_and_evaluate_agree(run_command, project, tmp_path):
    model, output_path = project.directory("train"), tmp_path / "predictions.json"
    evaluation_rows = {
        row["id"]: row for row in pq.read_table(project.directory("evaluate") / "answers.parquet").to_pylist()
    }
    run_command("predict", model, DEV_PATH, "--out", output_path)
    assert json.loads(output_path.read_text()) == {
        question_id: row["text"] for question_id, row in evaluation_rows.items()
    }
    scores = run_command("score", DEV_PATH, output_path, "--json")
    assert scores.items() <= next(row for row in project.status() if row["stage"] == "evaluate")["stats"].items()
    reader = kgebert.Reader(model, workdir=project.workdir)
    paragraphs = [
        paragraph for article in json.loads(DEV_PATH.read_text())["data"] for paragraph in article["paragraphs"]
    ]
    for paragraph in paragraphs:
        for question in paragraph["qas"]:
            answer, expected = reader.ask(question["question"], paragraph["context"]), evaluation_rows[question["id"]]
            assert (answer["answer"], answer["start"]) == (expected["text"], expected["start"])
            assert answer["confidence"] == pytest.approx(expected["confidence"], abs=1e-5)


def test_predict_gives_the_same_answers_from_several_processes(project, monkeypatch):
    model, pool_sizes = project.directory("train"), []
    single_job_answers = kgebert.Reader(model, jobs=1).predict(DEV_PATH, always_answer=True)
    monkeypatch.setattr(sharding, "SHARD_CHARACTERS", 1)
    open_pool = shards.open_process_pool

    def record_pool(worker_count, initializer):
        pool_sizes.append(worker_count)
        return open_pool(worker_count, initializer)

    monkeypatch.setattr(shards, "open_process_pool", record_pool)
    assert kgebert.Reader(model, jobs=2).predict(DEV_PATH, always_answer=True) == single_job_answers
    assert pool_sizes == [2] and len(set(single_job_answers.values())) > 3


def test_evidence_contains_only_inputs_of_the_model(open_project):
    for variant, expected_evidence in (("full", "paths"), ("kge-bert", "entities")):
        model = open_project({"model.variant": variant, "train.epochs": 0}).directory("train")
        answer = kgebert.Reader(model).ask("What guides a ship?", "The lighthouse stands by the sea.")
        assert [name for name in ("entities", "paths") if answer[name]] == [expected_evidence]
    assert "lighthouse" in answer["entities"]


def test_ask_shows_evidence_and_keeps_markup_as_text(run_command, project, tmp_path):
    question, context = "<script>x</script> What guides a ship?", "[red]lighthouse[/red]"
    arguments = ["ask", project.directory("train"), "--question", question, "--context", context, "--always-answer"]
    answer = run_command(*arguments, "--json", "--html", tmp_path / "answer.html")
    assert answer["answer"] == context[answer["start"] : answer["end"]] != ""
    assert "<script>x" not in (tmp_path / "answer.html").read_text()
    assert run_command(*arguments).startswith(answer["answer"])
    arguments[5] = "The lighthouse stands by the sea."
    answer = run_command(*arguments, "--json")
    assert any(path["concepts"][:: len(path["relations"])] == ["ship", "lighthouse"] for path in answer["paths"])


def test_packed_model_is_self_contained_and_unpacked_model_rejects_another_graph(open_project, tmp_path):
    project, question = open_project(), ("What guides a ship?", "The lighthouse stands by the sea.")
    reader = kgebert.Reader(project.directory("train"))
    answer, packed_model = reader.ask(*question, always_answer=True), reader.pack(tmp_path / "packed")
    unpacked_model = shutil.copytree(project.directory("train"), tmp_path / "bare")
    other_project = open_project({"deepwalk.seed": 1})
    other_project.run("deepwalk")
    other_project.clean(models=True)
    with pytest.raises(kgebert.KgebertError, match="another graph"):
        kgebert.Reader(unpacked_model, workdir=other_project.workdir)
    shutil.rmtree(project.workdir)
    assert kgebert.Reader(packed_model).ask(*question, always_answer=True) == answer


def test_a_copied_bundle_trains_without_the_pipelines_libraries(project, cli_options, tmp_path):
    bundle = shutil.copytree(project.directory("bundle"), tmp_path / "bundle")
    shutil.rmtree(project.workdir)
    blocked_modules = ["spacy", "luigi", "polars", "igraph", "numba", "dask", "sentence_transformers", "loky"]
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules})); from kgebert.cli import main; main()"
    arguments = ["train", bundle, "--out", tmp_path / "model", "--json", *cli_options]
    metrics = json.loads(subprocess.check_output([sys.executable, "-P", "-c", script, *arguments]))
    assert metrics["examples_per_second"] > 0
    assert metrics["total"] == 24


def test_multiple_choice_runs_through_every_stage(open_project, choice_settings, tmp_path):
    project = open_project(choice_settings)
    (scores,) = (row["stats"] for row in project.run() if row["stage"] == "evaluate")
    reader = kgebert.Reader(project.directory("train"))
    assert (
        kgebert.score(choice_settings["data.dev"], reader.predict(choice_settings["data.dev"])).items()
        <= scores.items()
    )
    answer = reader.ask("What guides a ship?", choices=["sea", "lighthouse"], html=tmp_path / "answer.html")
    assert (answer["label"], answer["answer"]) in [("A", "sea"), ("B", "lighthouse")]
    assert {path["concepts"][-1] for path in answer["paths"]} == {answer["answer"]}  # the graph links both choices
    with pytest.raises(kgebert.KgebertError, match="both be multiple choice"):
        open_project({"data.dev": choice_settings["data.dev"]}).run("bundle")


def test_graph_commands(run_command, tmp_path):
    assert {"concept": "ship", "name": "ship", "start": 4, "end": 9} in run_command("ground", "Two ships.", "--json")
    all_paths = run_command("paths", "Ship", "lighthouse", "--hops", 4, "--top", 0, "--json")
    assert run_command("paths", "ship", "lighthouse", "--hops", 4, "--top", 1, "--json") == all_paths[:1] != all_paths
    assert "ship -[" in run_command("paths", "ship", "lighthouse")
    (tmp_path / "pairs.tsv").write_text("ship\tlighthouse\n")
    pair_options = ["--pairs", tmp_path / "pairs.tsv", "--out", tmp_path / "paths.parquet", "--hops", 4, "--top", 0]
    assert run_command("paths", *pair_options, "--json")["paths"] == len(all_paths)


def test_check_and_embed_commands(run_command, tmp_path):
    assert run_command("check", DEV_PATH, "--json").items() >= {"questions": 24, "repaired": 0, "skipped": 0}.items()
    assert "answerable" in run_command("check", DEV_PATH)
    rows = [(f"n{i}", "next", f"n{(i + 1) % 30}") for i in range(30)]
    for trainer, columns in {"transe": (0, 1, 2), "deepwalk": (0, 2), "glove": (0, 1, 2) * 5}.items():
        (tmp_path / "in.tsv").write_text("".join("\t".join(row[i] for i in columns) + "\n" for row in rows))
        run_command("embed", trainer, tmp_path / "in.tsv", "--out", tmp_path / f"{trainer}.txt")
        assert (tmp_path / f"{trainer}.txt").read_text().startswith("31 16" if trainer == "glove" else "30 16")


def test_clean_removes_nothing_without_confirmation(run_command, project, monkeypatch):
    paths = project.directory("paths")
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    with pytest.raises(SystemExit, match="nothing was removed"):
        run_command("clean", "--set", "paths.hops=1")
    assert paths.is_dir()
    assert str(paths) in [row["directory"] for row in run_command("clean", "--set", "paths.hops=1", "--yes", "--json")]
    assert not paths.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--set", "paths.hop=2"], "unknown setting paths.hop; did you mean paths.hops"),
        (["run", "pathz"], "unknown stage pathz"),
        (["run", "--set", "data.conceptnet=nowhere.gz"], "data.conceptnet: .*nowhere.gz does not exist"),
        (["run", "evaluate", "--set", "data.dev="], "needs data.dev"),
        (["run", "ground", "--set", "data.spacy_model="], "data.spacy_model is empty"),
        (["ground", "A ship.", "--set", "data.spacy_model="], "data.spacy_model is empty"),
        (["run", "--jobs", "-1"], "--jobs must be"),
        (["paths", "ship", "sea", "--hops", "9"], "paths.hops must be from 1 to 4"),
        (["paths", "ship"], "give two concepts"),
        (["predict", "any/model", DEV_PATH, "--out", DEV_PATH], "is also an input"),
        (["score", DEV_PATH, DEV_PATH], "have no prediction"),
        (["export", "qagnn", "--out", "unused"], "needs multiple-choice"),
    ],
)
def test_invalid_arguments_exit_with_a_one_line_error(run_command, arguments, message):
    with pytest.raises(SystemExit, match=f"^kgebert: [^\n]*{message}[^\n]*$"):
        run_command(*arguments)


def test_luigi_runs_the_same_tasks_and_exits_nonzero_on_failure(project, small_settings, tmp_path):
    def run_luigi(task, overrides):
        task_options = [
            "--config",
            "demo",
            "--workdir",
            project.workdir,
            "--set",
            json.dumps(small_settings | overrides),
        ]
        arguments = [
            sys.executable,
            "-m",
            "luigi",
            "--module",
            "kgebert.tasks",
            task,
            *task_options,
            "--local-scheduler",
        ]
        return subprocess.run(arguments, capture_output=True, cwd=tmp_path).returncode

    shutil.rmtree(project.directory("paths", "dev"))
    assert run_luigi("Evaluate", {}) == 0
    assert {row["state"] for row in project.status()} == {"done"}
    (tmp_path / "bad.csv").write_text("nonsense\n")
    assert run_luigi("Index", {"data.conceptnet": "bad.csv"}) != 0
    assert run_luigi("Index", {"data.conceptnet": "absent.csv"}) != 0


def test_ineffective_override_is_rejected_and_unchanged_override_is_accepted(run_command, project, tmp_path):
    bundle, other_dev_path = project.directory("bundle"), tmp_path / "other.json"
    other_dev_path.write_text(DEV_PATH.read_text().replace("What", "Which"))
    train_arguments = ["train", bundle, "--out", tmp_path / "model"]
    ask_arguments = ["ask", "latest", "--question", "Who?", "--context", "Me."]
    rejected_cases = [
        (train_arguments, f"data.dev={other_dev_path}"),
        (train_arguments, "data.dev=typo.json"),
        (train_arguments, "paths.hops=1"),
        (train_arguments, "data.columns.id=x"),
        (["ablate", *train_arguments[1:]], "transe.dim=8"),
        (ask_arguments, "model.decoder=greedy"),
        (ask_arguments, "entities.count=2"),
    ]
    for arguments, setting in rejected_cases:
        key = ".".join(setting.partition("=")[0].split(".")[:2])
        with pytest.raises(SystemExit, match=f"{key} cannot take effect"):
            run_command(*arguments, "--set", setting)
    assert not (tmp_path / "model").exists()
    unchanged_options = [
        "--set",
        f"data.dev={shutil.copy(DEV_PATH, tmp_path / 'copy.json')}",
        "--set",
        "data.train=elsewhere/train.json",
        "--set",
        "paths.hops=3",
    ]
    assert run_command(*train_arguments, *unchanged_options, "--set", "train.epochs=0", "--json")["total"] == 24
    assert run_command(*ask_arguments, *unchanged_options)


def test_models_are_listed_and_latest_is_the_newest(run_command, open_project):
    newer_model = open_project({"train.epochs": 0}).directory("train")
    first, second = run_command("models", "--json")
    assert (first["directory"], first["settings"]["train.epochs"], first["scores"]) == (str(newer_model), 0, {})
    assert (second["data"], second["scores"]["total"]) == (["train.json"], 24)
    assert kgebert.Reader("latest", workdir=newer_model.parents[1]).model == newer_model


def test_the_version_is_printed():
    output = subprocess.check_output([sys.executable, "-P", "-m", "kgebert", "--version"], text=True)
    assert output.startswith("kgebert 0.")
