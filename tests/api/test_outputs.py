"""Every command that writes, with each type of existing output path: none of the user's files is modified."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest

import kgebert
from kgebert.settings import PRESETS

USER_CONTENT = b"three hours of work\n"
EDGE_ROWS = "".join(
    f"{head}\t{tail}\n" for head, tail in [("bee", "honey"), ("honey", "flower"), ("flower", "bee")] * 5
)
QUESTION = {"id": "1", "context": "Bees make honey.", "question": "What do bees make?"}
FAST_OPTIONS = ["--set", "transe.epochs=1", "--set", "glove.dim=2"]
# command -> (the arguments before the output path, the content of INPUT)
FILE_WRITERS = {
    "predict": (["predict", "MODEL", "INPUT", "--out"], json.dumps([QUESTION])),
    "ask": (["ask", "MODEL", "--question", "Who?", "--context", "Bees do.", "--html"], None),
    "facts": (["facts", "INPUT", "ENCODER", "--out"], json.dumps([QUESTION])),
    "paths": (["paths", "--pairs", "INPUT", "--out"], EDGE_ROWS),
    "embed transe": (["embed", "transe", "INPUT", *FAST_OPTIONS, "--out"], EDGE_ROWS.replace("\t", "\tnear\t")),
    "embed deepwalk": (["embed", "deepwalk", "INPUT", "--out"], EDGE_ROWS),
    "embed glove": (["embed", "glove", "INPUT", *FAST_OPTIONS, "--out"], EDGE_ROWS),
}
CHOICE_OPTIONS = [f"--set=data.{split}={PRESETS}/demo/choices-{split}.jsonl" for split in ("train", "dev")]
# command -> (the arguments, paths that it would write in the output directory). `pack` accepts only a new directory.
DIRECTORY_WRITERS = {
    "train": (
        ["train", "BUNDLE", "--set", "train.epochs=0"],
        ["metrics.jsonl", "tokenizer.json", "config.json", "model.safetensors", "checkpoint/.notes", "tensorboard/a"],
    ),
    "ablate": (
        ["ablate", "BUNDLE", "--set", "train.epochs=0", "--variants", "text", "--seeds", "1"],
        ["ablation.json", "ablation.md", "ablation.svg", "text/seed-0/metrics.jsonl", "text"],
    ),
    "export": (
        ["export", "qagnn", *CHOICE_OPTIONS],
        ["cpnet/concept.txt", "csqa/graph/dev.graph.adj.pk", "kgebert-export.json", "transe"],
    ),
    "pack": (["pack", "MODEL"], ["kgebert.json", "notes.txt"]),
}


def take_snapshot(directory):
    """Return the type and permissions of every entry under `directory`, with a file's bytes or a symlink's target."""
    return {
        path: (path.lstat().st_mode, path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes())
        for path in directory.rglob("*")
    }


def write_file(path, content=USER_CONTENT, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(mode)
    return path


def create_symlink(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


@pytest.fixture
def placeholders(project, tmp_path):
    """The values of the placeholders MODEL and BUNDLE: copies outside the work directory."""
    stages = {"MODEL": "train", "BUNDLE": "bundle"}
    ignore_manifest = shutil.ignore_patterns("stage.json")
    return {
        name: shutil.copytree(project.directory(stage), tmp_path / stage, ignore=ignore_manifest)
        for name, stage in stages.items()
    }


def assert_output_rejected(run_with_output, output_path, tmp_path, message=""):
    before = take_snapshot(tmp_path)
    with pytest.raises(SystemExit) as exit_info:
        run_with_output(output_path)
    assert take_snapshot(tmp_path) == before, output_path
    assert str(tmp_path) in exit_info.value.code
    assert message in exit_info.value.code.replace(str(output_path), "")


@pytest.mark.parametrize("name", FILE_WRITERS)
def test_output_file_never_overwrites_protected_paths(name, run_command, project, placeholders, tiny_encoder, tmp_path):
    arguments, input_text = FILE_WRITERS[name]
    placeholders["ENCODER"] = f"--set=facts.encoder={tiny_encoder}"
    project.run("links")
    placeholders["INPUT"] = write_file(
        tmp_path / ("input.json" if name in ("predict", "facts") else "input.txt"), (input_text or "").encode()
    )
    source = write_file(tmp_path / "dev.txt")
    config = write_file(tmp_path / "settings.txt", b'preset = "demo"\n')

    def run_with_output(output_path, *options):
        return run_command(*(placeholders.get(argument, argument) for argument in arguments), output_path, *options)

    paths_by_error = {
        "is also an input": [source, config, *[placeholders["INPUT"]] * bool(input_text)],
        "is read-only": [write_file(tmp_path / "read-only.txt", mode=0o444)],
        "part of the model": [placeholders["MODEL"] / "tokenizer.json", placeholders["MODEL"] / "vocab.txt"],
        "part of the bundle": [
            placeholders["BUNDLE"] / "transe.npy",
            placeholders["BUNDLE"] / "dev/00000/entity_vectors.npy",
        ],
        "part of the stage": [project.directory("deepwalk") / "concepts.npy"],
        "is a directory": [write_file(tmp_path / "directory.txt/file").parent],
        "cannot be written": [write_file(tmp_path / "file") / "under.txt"],
    }
    options = ["--config", config, "--set", f"data.dev={source}"]
    cases = [(message, path) for message, paths in paths_by_error.items() for path in paths]
    for index, (message, path) in enumerate(cases):
        # `embed` requires a supported file extension.
        symlink = create_symlink(tmp_path / "links" / f"{index}.txt", path)
        for output_path in [symlink] if name.startswith("embed") and path.suffix == ".json" else [path, symlink]:
            assert_output_rejected(
                lambda output_path: run_with_output(output_path, *options), output_path, tmp_path, message
            )

    # A regular file is replaced and keeps its mode, and a symlink and a pipe are written through.
    regular_file = write_file(tmp_path / "out/plain.txt", mode=0o600)
    symlink_target = write_file(tmp_path / "elsewhere/behind.txt")
    symlink = create_symlink(tmp_path / "out/link.txt", symlink_target)
    pipe = tmp_path / "out/pipe.txt"
    os.mkfifo(pipe)
    before = take_snapshot(tmp_path)
    run_with_output(regular_file)
    run_with_output(symlink)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:  # each result fits a pipe's buffer
        run_with_output(pipe)
        assert reader.read() == regular_file.read_bytes() == symlink_target.read_bytes() != USER_CONTENT
    after = take_snapshot(tmp_path)
    changed_paths = {path for path in before | after if before.get(path) != after.get(path)}
    assert {path for path in changed_paths if ".relations." not in path.name} == {regular_file, symlink_target}
    assert stat.S_IMODE(regular_file.stat().st_mode) == 0o600


@pytest.mark.parametrize("name", DIRECTORY_WRITERS)
def test_output_directory_never_overwrites_unmanaged_files(name, run_command, placeholders, tmp_path):
    arguments, reserved_names = DIRECTORY_WRITERS[name]

    def run_with_output(output_path):
        return run_command(*(placeholders.get(argument, argument) for argument in arguments), "--out", output_path)

    for index, file_name in enumerate(reserved_names):
        write_file(tmp_path / f"taken-{index}" / file_name)
        create_symlink(tmp_path / f"linked-{index}" / file_name, write_file(tmp_path / f"behind-{index}"))
        for prefix in ("taken", "linked"):
            assert_output_rejected(run_with_output, tmp_path / f"{prefix}-{index}", tmp_path)
    (read_only_directory := tmp_path / "locked").mkdir(0o555)
    for output_path in (
        write_file(tmp_path / "file"),
        read_only_directory,
        read_only_directory / "inner",
        placeholders["BUNDLE"] / "dev" / "inner",
    ):
        assert_output_rejected(run_with_output, output_path, tmp_path)
    if name == "pack":
        return

    # Writing succeeds next to unrelated files, through a symlink, and a second time.
    directory = tmp_path / "mine"
    for file_name in ("notes.txt", ".hidden/file", ".123.notes", "csqa/graph/notes.txt", "text/notes.txt"):
        write_file(directory / file_name)
    output_path, before = create_symlink(tmp_path / "link", directory), take_snapshot(directory)
    for _ in range(2):
        run_with_output(output_path)
        assert before.items() < take_snapshot(directory).items() and output_path.is_symlink()
    assert not list(directory.rglob(".kgebert-scratch-*"))
    if name != "train":  # an edited file is no longer overwritten, even if its size is unchanged
        edited_file = directory / reserved_names[1]
        edited_file.write_bytes(b"#" + edited_file.read_bytes()[1:-1] + b"#")
        assert_output_rejected(run_with_output, output_path, tmp_path, "not as kgebert wrote it")


def test_exports_share_a_directory_only_with_the_same_graph(open_project, choice_settings, tmp_path):
    output_directory, project = tmp_path / "data", open_project(choice_settings)
    other_project = open_project(
        choice_settings | {"data.triples": write_file(tmp_path / "more.tsv", b"aardvark\tisa\tanimal\n")}
    )
    project.export("qagnn", output_directory, "first")
    cache = write_file(output_directory / "first/graph/dev.graph.adj.pk.loaded_cache")
    project.export("qagnn", output_directory, "first")
    assert cache.exists()
    other_project.export("qagnn", output_directory, "first")  # every file that depends on the old graph is replaced
    assert not cache.exists() and Path(f"{cache}.old-1").read_bytes() == USER_CONTENT
    before = take_snapshot(output_directory)
    with pytest.raises(kgebert.KgebertError, match="another graph.*first/"):
        project.export("qagnn", output_directory, "second")
    assert take_snapshot(output_directory) == before
    other_project.export("qagnn", output_directory, "second")


def test_format_1_export_is_identified_by_size_and_mtime(open_project, choice_settings, tmp_path, capsys):
    concepts_path = write_file(tmp_path / "data/cpnet/concept.txt")
    manifest_path = write_file(
        tmp_path / "data/kgebert-export.json", json.dumps({"cpnet/concept.txt": [len(USER_CONTENT)]}).encode()
    )
    os.utime(manifest_path, (1, 1))
    with pytest.raises(kgebert.KgebertError, match="not as kgebert wrote it"):
        open_project(choice_settings).export("qagnn", tmp_path / "data")
    os.utime(concepts_path, (0, 0))
    open_project(choice_settings).export("qagnn", tmp_path / "data")
    stderr = capsys.readouterr().err
    assert concepts_path.read_bytes() != USER_CONTENT and all(
        text in stderr for text in ("--ent_emb transe", "tzw", "--test")
    )


def test_a_tab_in_a_relation_does_not_shift_the_columns_of_an_export(open_project, choice_settings, tmp_path):
    triples = write_file(tmp_path / "more.jsonl", b'{"head": "bee", "relation": "lives\\tin", "tail": "hive"}')
    open_project(choice_settings | {"data.triples": triples}).export("qagnn", tmp_path / "data")
    rows = [line.split("\t") for line in (tmp_path / "data/cpnet/conceptnet.en.csv").read_text().splitlines()]
    assert {len(row) for row in rows} == {4} and ["lives_in", "bee", "hive"] in [row[:3] for row in rows]


@pytest.mark.parametrize("has_bundle_marker", [True, False], ids=["bundle moved away", "format 1 work directory"])
def test_clean_keeps_the_graph_of_a_model_trained_from_a_copy(
    open_project, small_settings, placeholders, tmp_path, has_bundle_marker
):
    old_project, new_project = open_project(), open_project({"deepwalk.seed": 1})
    kgebert.train(placeholders["BUNDLE"], tmp_path / "elsewhere", "demo", small_settings | {"train.epochs": 0}, 1)
    graph_directory = old_project.directory("deepwalk")
    for removed_name in ("train", "bundle" if has_bundle_marker else ".bundled"):
        shutil.rmtree(old_project.workdir / removed_name)
    never_bundled = open_project({"deepwalk.seed": 2}).directory("deepwalk")
    for _ in range(2):
        new_project.clean()
    assert not never_bundled.exists()
    reader = kgebert.Reader(tmp_path / "elsewhere", workdir=new_project.workdir, jobs=1)
    assert reader.ask(QUESTION["question"], QUESTION["context"], always_answer=True)["answer"]
    new_project.clean(models=True)
    assert not graph_directory.exists()
