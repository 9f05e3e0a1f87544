"""The resolution of `latest`, the outputs that `clean` keeps, and the peak memory attributed to each stage."""

import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import kgebert
from kgebert.api.model_registry import resolve_model

TRIPLES = [{"head": "owl", "relation": "hunts", "tail": "mouse"}]


def test_latest_is_the_model_of_the_last_run_even_if_that_was_cached(open_project, tmp_path, capsys):
    first_project = open_project()
    first_model = first_project.directory("train")
    second_model = shutil.copytree(first_model, first_model.with_name("f" * 16), copy_function=shutil.copyfile)
    (first_project.workdir / ".latest.json").unlink(missing_ok=True)  # as in a work directory of an earlier release
    assert resolve_model("latest", first_project.workdir) == second_model
    first_project.run()
    moved_workdir = first_project.workdir.rename(tmp_path / "moved")
    expected_model = moved_workdir / "train" / first_model.name
    capsys.readouterr()
    assert kgebert.Reader("latest", workdir=moved_workdir).model == expected_model
    assert capsys.readouterr().err == f"latest: {expected_model}\n"
    assert [row["latest"] for row in kgebert.models(moved_workdir)] == [False, True]


def test_latest_is_the_model_of_the_last_train_command_until_that_is_deleted(
    run_command, project, tmp_path, monkeypatch
):
    model = tmp_path / "model"
    monkeypatch.setenv("RANK", "1")  # without WORLD_SIZE, this is no distributed run
    output = run_command("train", project.directory("bundle"), "--out", model, "--set", "train.epochs=0")
    assert resolve_model("latest", project.workdir) == model
    assert "total" in output
    shutil.rmtree(model)
    with pytest.raises(kgebert.KgebertError, match="no longer exists"):
        resolve_model("latest", project.workdir)


def test_clean_keeps_the_scores_of_a_model_that_it_keeps(open_project):
    other_project = open_project({"train.seed": 1})
    (before,) = kgebert.models(other_project.workdir)
    other_project.clean()
    (after,) = kgebert.models(other_project.workdir)
    assert after["scores"] == before["scores"]
    assert after["scores"]["total"] == 24
    assert {"train", "evaluate"} <= {row["stage"] for row in other_project.clean(models=True)}


def test_a_table_from_python_is_private_and_is_removed_at_exit(tmp_path):
    script = (
        "import sys; from kgebert.settings import load_settings; "
        f"print(load_settings('graph-qa', {{'data.triples': {TRIPLES}}}).data.triples[0], flush=True); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-P", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        table_path = Path(child.stdout.readline().decode().strip())
        assert table_path.is_file()
        directory_modes = [stat.S_IMODE(directory.stat().st_mode) for directory in table_path.parents]
    assert not table_path.exists()
    assert 0o700 in directory_modes


def test_clean_removes_the_tables_that_earlier_releases_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("KGEBERT_CACHE", str(tmp_path / "cache"))
    table_directory = tmp_path / "cache/tables"
    table_directory.mkdir(parents=True)
    cached_table = table_directory / f"{'a' * 32}.parquet"
    input_table = table_directory / f"{'b' * 32}.parquet"
    user_file = table_directory / "notes.parquet"
    for path in (cached_table, input_table, user_file):
        path.write_text("rows")
    removed = kgebert.Project("graph-qa", {"data.triples": input_table}, tmp_path / "work").clean()
    assert removed == [{"stage": "tables", "directory": str(cached_table), "bytes": 4}]
    assert set(table_directory.iterdir()) == {input_table, user_file}


def test_memory_of_the_encoder_check_is_attributed_only_to_training(open_project, monkeypatch):
    retained_arrays = []
    monkeypatch.setattr("kgebert.pipeline.engine.memory._min_baseline_bytes", sys.maxsize)
    monkeypatch.setattr("kgebert.pipeline.engine.memory._preloaded_bytes", 0, raising=False)
    monkeypatch.setattr(
        "kgebert.model.reader.preflight.check_reader", lambda _: retained_arrays.append(np.ones(400 << 20, np.uint8))
    )
    project = open_project({"paths.top": 9, "train.epochs": 0})
    baseline_mb = psutil.Process().memory_info().rss >> 20
    peak_mb = {row["stage"]: row["peak_rss_mb"] for row in project.run("train")}
    assert peak_mb["bundle"] < baseline_mb + 150
    assert peak_mb["train"] > peak_mb["bundle"] + 250
