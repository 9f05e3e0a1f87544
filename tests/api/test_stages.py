"""When a stage is built, reused, repaired and removed."""

import json
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from kgebert import KgebertError, Project
from kgebert.base import digests
from kgebert.pipeline.engine.store import StageManifest
from kgebert.settings import PRESETS

BUNDLE_AND_DOWNSTREAM = {"bundle", "train", "evaluate", "report"}


def get_pending_stages(project):
    return {row["stage"] for row in project.status() if row["state"] == "pending"}


def get_rebuilt_stages(rows):
    return {row["stage"] for row in rows if row["built"]}


def test_second_run_builds_nothing_even_in_a_moved_workdir(project):
    rows = project.run()
    assert len(rows) == 18
    assert not get_rebuilt_stages(rows)
    assert not get_pending_stages(project)


@pytest.mark.parametrize(
    ("overrides", "expected_pending"),
    [
        ({"paths.hops": 2}, {"paths"} | BUNDLE_AND_DOWNSTREAM),
        ({"deepwalk.epochs": 2}, {"deepwalk", "entities"} | BUNDLE_AND_DOWNSTREAM),
        ({"transe.epochs": 2}, {"transe", "paths"} | BUNDLE_AND_DOWNSTREAM),
        ({"model.encoder": "another/encoder"}, BUNDLE_AND_DOWNSTREAM - {"bundle"}),
        ({"train.checkpoint_seconds": 1, "export.nodes": 5}, set()),
    ],
)
def test_setting_invalidates_only_dependent_stages(open_project, overrides, expected_pending):
    assert get_pending_stages(open_project(overrides, jobs=2)) == expected_pending


def test_forcing_a_stage_invalidates_its_dependants_and_keeps_the_model(project):
    weights = project.directory("train") / "model.safetensors"
    before = weights.read_bytes()
    assert get_rebuilt_stages(project.run("paths", force=True)) == {"paths"}
    assert get_pending_stages(project) == BUNDLE_AND_DOWNSTREAM
    assert weights.read_bytes() == before
    assert get_rebuilt_stages(project.run()) == BUNDLE_AND_DOWNSTREAM
    assert not get_pending_stages(project)


def test_inputs_are_identified_by_content_not_by_name_size_or_mtime(open_project, tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_MIN_CACHED_BYTES", 0)
    monkeypatch.setattr(digests, "_TIMESTAMP_RESOLUTION_SECONDS", 0)
    dev_copy = Path(shutil.copy(PRESETS / "demo/dev.json", tmp_path / "renamed.json"))
    project, original_stat = open_project({"data.dev": dev_copy}), dev_copy.stat()
    assert not get_pending_stages(project)
    dev_copy.write_bytes(dev_copy.read_bytes().replace(b"What", b"WHAT"))
    os.utime(dev_copy, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    states = {(row["stage"], row["split"]): row["state"] for row in project.status()}
    assert (states["ground", "train"], states["ground", "dev"]) == ("done", "pending")


def test_an_input_edited_while_it_is_read_leaves_no_result(open_project, tmp_path, monkeypatch):
    from kgebert.pipeline.questions import stage

    original = (PRESETS / "demo/dev.json").read_bytes() + b" "
    build_questions = stage.build_questions
    (file := tmp_path / "dev.json").write_bytes(original)

    def edit_input_and_build(*args, **kwargs):
        file.write_bytes(original.replace(b"What", b"Who"))
        return build_questions(*args, **kwargs)

    monkeypatch.setattr(stage, "build_questions", edit_input_and_build)
    with pytest.raises(KgebertError, match="changed during the run"):
        open_project({"data.dev": file}).run("questions")
    file.write_bytes(original)
    assert "questions" in get_pending_stages(open_project({"data.dev": file}))


@pytest.mark.parametrize(
    "corrupt_stage",
    [
        lambda stage: os.truncate(stage / "00000/paths.parquet", 100),
        lambda stage: shutil.rmtree(stage / "00000"),
        lambda stage: (stage / "stage.json").write_text("{"),
        shutil.rmtree,
    ],
)
def test_corrupt_stage_is_rebuilt_without_retraining(project, corrupt_stage):
    paths = project.directory("paths", "dev")
    content_hash, model_manifest = StageManifest.read(paths).content, StageManifest.read(project.directory("train"))
    corrupt_stage(paths)
    assert "paths" in get_pending_stages(project)
    assert get_rebuilt_stages(project.run()) == {"paths"}
    assert (StageManifest.read(paths).content, StageManifest.read(project.directory("train"))) == (
        content_hash,
        model_manifest,
    )


def test_a_failure_leaves_finished_stages_intact(open_project, tmp_path):
    (invalid_path := tmp_path / "bad.json").write_text('{"data": [}')
    with pytest.raises(KgebertError, match=r"bad.json, line 1, column \d+"):
        open_project({"data.dev": invalid_path, "glove.epochs": 1}).run()
    assert not get_pending_stages(open_project())
    assert "glove" in get_pending_stages(open_project({"glove.epochs": 1}))  # the error was raised before it was built


def test_later_format_version_is_rejected(project):
    manifest_path = project.directory("index") / "stage.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"format_version": 2}))
    with pytest.raises(KgebertError, match="format version 2"):
        project.run()


def test_clean_keeps_models_their_graphs_and_unmanaged_files(open_project):
    old_project, new_project = open_project(), open_project({"deepwalk.epochs": 2})
    model, graph, bundle = (old_project.directory(stage) for stage in ("train", "deepwalk", "bundle"))
    unmanaged_files = [
        bundle / "notes.txt",
        old_project.workdir / "bundle/mine/file",
        old_project.workdir / f"paths/{'0' * 16}/file",
    ]
    unmanaged_files.append(old_project.directory("report") / ".mine/.notes")
    for path in unmanaged_files:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert {row["stage"] for row in new_project.clean()} == {"entities", "bundle", "report"}
    assert model.is_dir() and graph.is_dir() and not (bundle / "bundle.json").exists()
    new_project.clean(models=True)
    assert not model.exists() and not graph.exists()
    assert [path.read_text() for path in unmanaged_files] == ["mine"] * 4
    assert get_pending_stages(new_project) == {"deepwalk", "entities"} | BUNDLE_AND_DOWNSTREAM


def test_clean_raises_while_a_stage_is_locked(project):
    with FileLock(project.directory("index").with_suffix(".lock")), pytest.raises(KgebertError, match="is building"):
        project.clean()


def test_reused_project_reloads_a_changed_graph(open_project, tmp_path):
    (triples := tmp_path / "mine.tsv").write_text("ship\tnear\tzebra\n")
    project = open_project({"data.triples": triples})
    for present, absent in (("zebra", "walrus"), ("walrus", "zebra")):
        triples.write_text(f"ship\tnear\t{present}\n")
        project.run("transe")
        assert [mention["concept"] for mention in project.ground(f"{present} {absent}")] == [present]
        assert project.paths("ship", present, hops=1) and absent not in project.graph.names.to_pylist()


def test_changed_dev_questions_cause_no_retraining(open_project, tmp_path):
    (dev := tmp_path / "dev.csv").write_text("context,question,answer\nOwls hunt zebras.,What do owls hunt?,zebras\n")
    rows = open_project({"data.dev": dev}).run()
    assert get_rebuilt_stages(rows) == {"questions", "ground", "entities", "paths", "bundle", "evaluate", "report"}


def test_another_decoder_keeps_the_weights(open_project, monkeypatch):
    monkeypatch.delattr("kgebert.model.reader.train_step.TrainStep.__call__")
    first_model, other_project = open_project().directory("train"), open_project({"model.decoder": "greedy"})
    other_project.run()
    second_model = other_project.directory("train")
    assert (first_model / "model.safetensors").read_bytes() == (second_model / "model.safetensors").read_bytes()
    assert json.loads((second_model / "kgebert.json").read_text())["settings"]["decoder"] == "greedy"


def test_index_counts_only_the_relations_that_the_graph_has(tmp_path):
    triples = [{"head": "owl", "relation": "eats", "tail": tail} for tail in ("mouse", "vole")]
    rows = Project("graph-qa", {"data.triples": triples}, tmp_path).run("index")
    assert rows[-1]["stats"]["relations"] == 2  # with its inverse


def test_write_paths_rejects_pairs_that_are_not_a_table(project, tmp_path):
    with pytest.raises(KgebertError, match="expected a file, a list of dicts"):
        project.write_paths([("ship", "lighthouse")], tmp_path / "paths.parquet")
