import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kgebert import KgebertError, Project
from kgebert.bundle.shard import Shard
from kgebert.pipeline.engine.shards import Executor, list_shard_names, map_shards
from kgebert.pipeline.engine.store import StageManifest
from kgebert.pipeline.paths.path_finder import PathFinder
from kgebert.pipeline.questions import sharding
from kgebert.settings import PRESETS

LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="forks after importing torch")


def assert_survives_faults(project, directory, cli_options):
    """Run faults.py with one kill in each stage. The environment variable KILLS=100 selects the long run."""
    scenarios, program = ["kills", "full_disk", "race"], Path(__file__).with_name("faults.py")
    stages = list(dict.fromkeys(row["stage"] for row in project.status()))[1:]  # without the download
    arguments = [
        ",".join(scenarios),
        ",".join(stages),
        os.environ.get("KILLS", str(len(stages))),
        directory,
        *cli_options,
    ]
    process = subprocess.run([sys.executable, "-P", program, *arguments], capture_output=True, text=True)
    assert process.stdout.splitlines() == [f"{scenario} passed" for scenario in scenarios], process.stderr[-3000:]


@LINUX_ONLY
def test_faults_change_no_result_for_span_questions(project, cli_options, tmp_path):
    assert_survives_faults(project, tmp_path / "faults", cli_options)


@LINUX_ONLY
@pytest.mark.skipif("KILLS" not in os.environ, reason="only in the long run")
def test_faults_change_no_result_for_multiple_choice_with_facts(open_project, choice_settings, cli_options, tmp_path):
    choice_options = [f"--set={key}={value}" for key, value in choice_settings.items()]
    assert_survives_faults(open_project(choice_settings), tmp_path / "faults", [*cli_options, *choice_options])


@LINUX_ONLY
def test_faults_change_no_result_for_graph_questions(tiny_encoder, tmp_path):
    files = {key: tmp_path / name for key, name in {"triples": "a.tsv", "train": "b.jsonl", "dev": "c.jsonl"}.items()}
    files["triples"].write_text("".join(f"Film {film_id}x\tmade_by\tMaker {film_id % 9}y\n" for film_id in range(150)))
    padding = "?" * 70  # fills more than one shard
    for split, film_ids in {"train": range(24), "dev": range(140, 150)}.items():
        records = (
            {"question": f"who is the w1 of Film {film_id}x{padding}", "answers": [f"Maker {film_id % 9}y"]}
            for film_id in film_ids
        )
        files[split].write_text("".join(json.dumps(record) + "\n" for record in records))
    settings = {f"data.{key}": path for key, path in files.items()} | {"model.encoder": tiny_encoder, "train.epochs": 1}
    settings |= {"train.generated_questions": 16, "train.held_out": 0}
    cli_options = ["--config", "graph-qa", "--jobs", "1", *(f"--set={key}={value}" for key, value in settings.items())]
    assert_survives_faults(Project("graph-qa", settings, tmp_path / "unused"), tmp_path / "faults", cli_options)


def test_unwritable_workdir_raises_a_one_line_error(open_project):
    project = open_project({"paths.hops": 1})
    (project.workdir / "paths").rename(project.workdir / "paths-backup")
    (project.workdir / "paths").touch()
    with pytest.raises(KgebertError, match=r"^paths:\w+: .*paths: File exists$"):
        project.run("paths")


@pytest.fixture
def open_sharded_project(open_project, tmp_path, monkeypatch):
    """Return a function that opens a project whose training questions fill several shards."""
    monkeypatch.setattr(sharding, "SHARD_CHARACTERS", 2000)
    (tmp_path / "train.json").write_bytes((PRESETS / "demo/train.json").read_bytes() + b"\n")
    return lambda jobs: open_project({"data.train": tmp_path / "train.json", "data.dev": ""}, jobs)


def read_content_hashes(project):
    return [StageManifest.read(project.directory(stage)).content for stage in ("ground", "entities", "paths")]


def test_shards_are_the_same_for_any_number_of_jobs(open_sharded_project):
    single_job_hashes = read_content_hashes(open_sharded_project(1))
    assert len(list_shard_names(open_sharded_project(1).directory("paths"))) >= 4
    open_sharded_project(2).run("ground", "entities", "paths", force=True)
    assert read_content_hashes(open_sharded_project(2)) == single_job_hashes


def test_interrupted_stage_rebuilds_only_its_missing_shards(open_sharded_project, monkeypatch):
    project, original_call, calls = open_sharded_project(1), PathFinder.__call__, []

    def interrupt_third_call(self, shard):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return original_call(self, shard)

    monkeypatch.setattr(PathFinder, "__call__", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        project.run("paths")
    (*_, row) = project.run("paths")
    assert len(calls) == row["stats"]["shards"] + 1
    assert row["stats"]["questions"] == 80


def test_a_cluster_finishes_though_a_worker_is_killed(open_sharded_project, tmp_path):
    from distributed import LocalCluster

    project, marker = open_sharded_project(1), tmp_path / "killed"
    expected = read_content_hashes(project)
    index, transe, questions, ground, paths = map(
        project.directory, ("index", "transe", "questions", "ground", "paths")
    )
    settings, crash_question_id = (
        project.settings.paths,
        Shard.read(questions / "00002", "questions")["questions"]["id"][0].as_py(),
    )

    class CrashingPathFinder(PathFinder):
        def __call__(self, shard):
            if shard["questions"]["id"][0].as_py() == crash_question_id and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(shard)

    (output_directory := tmp_path / "out").mkdir()
    cluster_options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **cluster_options) as cluster:
        executor = Executor(scheduler=cluster.scheduler_address)
        map_shards(
            "paths",
            lambda: CrashingPathFinder(index, transe, settings),
            [questions, ground],
            output_directory,
            executor,
            False,
        )
        assert marker.exists()
        assert list_shard_names(output_directory) == list_shard_names(paths)
        assert all(
            file.read_bytes() == (paths / file.relative_to(output_directory)).read_bytes()
            for file in output_directory.glob("*/*")
        )
        project.run("ground", "entities", "paths", force=True, scheduler=cluster.scheduler_address)
    assert read_content_hashes(project) == expected
