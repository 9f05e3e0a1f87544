"""Behaviour that all three trainers share."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.embeddings import deepwalk, glove, training_loop, transe
from kgebert.pipeline.embeddings.file_commands import embed_deepwalk, embed_glove, embed_transe
from kgebert.pipeline.embeddings.settings import DeepWalkSettings, GloVeSettings, TransESettings
from kgebert.pipeline.embeddings.vector_reader import read_vectors

STAGES = ["glove", "pretrained", "transe", "deepwalk"]


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def run_stage(tmp_path, write_file):
    """Run a stage for four epochs, and return its stats and the contents of its files."""

    def run_stage(stage, index_directory, output_name, **overrides):
        output_directory = tmp_path / output_name
        output_directory.mkdir(exist_ok=True)
        if stage == "deepwalk":
            settings = DeepWalkSettings(dim=10, walks=4, **overrides)
            stats = deepwalk.build_embeddings(output_directory, index_directory, settings, 1)
        elif stage == "transe":
            glove_directory = tmp_path / "words"
            glove_directory.mkdir(exist_ok=True)
            if not (glove_directory / "concepts.npy").exists():
                glove.build_embeddings(glove_directory, index_directory, None, None, GloVeSettings(dim=7, epochs=1), 1)
            settings = TransESettings(dim=10, epochs=4, **overrides)
            stats = transe.build_embeddings(output_directory, index_directory, glove_directory, settings, 1)
        else:
            pretrained_path = write_file([("n1", *range(10)), ("is", *[1] * 10)]) if stage == "pretrained" else None
            settings = GloVeSettings(dim=10, epochs=4, **overrides)
            stats = glove.build_embeddings(output_directory, index_directory, pretrained_path, None, settings, 1)
        return stats, read_files(output_directory)

    return run_stage


@pytest.fixture
def completed_epochs(monkeypatch):
    """A list with an element per completed epoch. Each is saved, and KeyboardInterrupt follows epochs 5 and 7."""
    completed_epochs = []

    @contextmanager
    def show_progress(*arguments):
        def report_progress(*arguments):
            completed_epochs.append(1)
            if len(completed_epochs) in (5, 7):
                raise KeyboardInterrupt

        yield report_progress

    monkeypatch.setattr(training_loop, "show_progress", show_progress)
    monkeypatch.setattr(training_loop, "MIN_CHECKPOINT_INTERVAL_SECONDS", 0)
    return completed_epochs


@pytest.mark.parametrize("stage", STAGES)
def test_a_resumed_stage_writes_the_same_bytes(run_stage, community_index, request, stage):
    expected = run_stage(stage, community_index, "uninterrupted")
    completed_epochs = request.getfixturevalue("completed_epochs")
    completed_epochs += [1] * 4
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_stage(stage, community_index, "interrupted")
    assert run_stage(stage, community_index, "interrupted") == expected and len(completed_epochs) == 8
    assert run_stage(stage, community_index, "reseeded", seed=1)[1] != expected[1]


@pytest.mark.parametrize(("bytes_per_second", "expected"), [(1000, [False, True, True]), (20, [False, False, False])])
def test_the_first_checkpoint_is_delayed_by_its_estimated_write_time(tmp_path, monkeypatch, bytes_per_second, expected):
    checkpoint_exists = []

    def train_epoch(epoch):
        checkpoint_exists.append((tmp_path / training_loop.CHECKPOINT_NAME).exists())
        return 0.5

    monkeypatch.setattr(training_loop, "time", SimpleNamespace(monotonic=lambda: 5 * len(checkpoint_exists)))
    monkeypatch.setattr(training_loop, "_ASSUMED_BYTES_PER_SECOND", bytes_per_second)
    training_loop.run_epochs("toy", 3, train_epoch, [np.zeros(10)], tmp_path)
    assert checkpoint_exists == expected


@pytest.mark.parametrize("change", [None, "seed", "data"])
@pytest.mark.parametrize("trainer", ["transe", "deepwalk", "glove"])
def test_embed_resumes_only_the_same_run(write_file, tmp_path, community_edges, completed_epochs, trainer, change):
    def run_embed(directory_name, edges=community_edges, seed=0):
        input_path = write_file([(head, 0, tail) for head, tail in edges] if trainer == "transe" else edges)
        output_path = tmp_path / directory_name / "out.txt"
        if trainer == "transe":
            settings = TransESettings(dim=8, epochs=4, seed=seed)
            stats = embed_transe(input_path, output_path, input_path, settings=settings, jobs=1)
        elif trainer == "deepwalk":
            stats = embed_deepwalk(input_path, output_path, DeepWalkSettings(dim=8, walks=4, seed=seed), 1)
        else:
            stats = embed_glove(input_path, output_path, GloVeSettings(dim=8, epochs=4, min_count=1, seed=seed), 1)
        return stats, read_files(output_path.parent)

    expected = run_embed("uninterrupted")
    with pytest.raises(KeyboardInterrupt):
        run_embed("interrupted", community_edges[1:] if change == "data" else community_edges, int(change == "seed"))
    with pytest.raises(KeyboardInterrupt):
        run_embed("interrupted")
    assert run_embed("interrupted") == expected and len(completed_epochs) == (9 if change else 8)


def test_a_truncated_checkpoint_is_ignored(run_stage, community_index, tmp_path):
    scratch_directory = tmp_path / "truncated" / "scratch"
    scratch_directory.mkdir(parents=True)
    (scratch_directory / "checkpoint").write_bytes(np.full(50, 3.0).tobytes())
    assert run_stage("deepwalk", community_index, "truncated") == run_stage("deepwalk", community_index, "fresh")


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("tail", ["n2", "n1"], ids=["one edge", "only a self-loop"])
def test_a_single_triple_gives_finite_vectors(run_stage, build_index, tmp_path, stage, tail):
    stats, _ = run_stage(stage, build_index([("n1", "IsA", tail)]), "out")
    vectors = np.load(tmp_path / "out" / "concepts.npy")
    assert vectors.shape == (len({"n1", tail}), 10) and np.isfinite(vectors).all()
    assert vectors.dtype == np.float32 and vectors.flags.c_contiguous
    assert json.loads(json.dumps(stats, allow_nan=False))["held_out"] == 0


@pytest.mark.parametrize(
    ("run_embed", "settings_class"),
    [(embed_transe, TransESettings), (embed_deepwalk, DeepWalkSettings), (embed_glove, GloVeSettings)],
)
def test_divergence_raises_and_writes_no_file(write_file, tmp_path, community_edges, run_embed, settings_class):
    is_transe = run_embed is embed_transe
    input_path = write_file([(head, 0, tail) for head, tail in community_edges] if is_transe else community_edges)
    settings = settings_class(dim=8, rate=1e38, **({"norm": "l2"} if is_transe else {}))
    with pytest.raises(KgebertError, match=f"diverged.*lower {settings_class.name}.rate"):
        run_embed(input_path, tmp_path / "out.txt", settings=settings)
    assert list(tmp_path.iterdir()) == [input_path]


def test_diverging_vectors_raise_even_if_the_loss_is_finite():
    vectors = np.ones((2, 2))

    def train_epoch(_):
        vectors[1, 1] *= -1e3
        return 0.5

    assert training_loop.run_epochs("deepwalk", 1, train_epoch, [vectors], None) == (1, 0.5)
    with pytest.raises(KgebertError, match="diverged"):
        training_loop.run_epochs("deepwalk", 2, train_epoch, [vectors], None)


def test_every_output_format_contains_the_same_vectors(write_file, tmp_path, read_word2vec):
    input_path = write_file([("New York", "é"), ("é", '"x'), ('"x', "1")])
    output_directory = tmp_path / "new"
    for name in ("a.npz", "a.npy", "a.txt", "a.vec.gz"):
        embed_deepwalk(input_path, output_directory / name, DeepWalkSettings(dim=3), 1)
    archive = np.load(output_directory / "a.npz")
    assert sorted(archive["names"]) == ['"x', "1", "New York", "é"]
    assert (np.load(output_directory / "a.npy") == archive["vectors"]).all()
    assert (output_directory / "a.names.txt").read_text("utf-8").splitlines() == archive["names"].tolist()
    for path in (output_directory / "a.txt", output_directory / "a.vec.gz"):
        names, vectors = read_word2vec(path)
        assert names == [name.replace(" ", "_") for name in archive["names"]]
        assert (vectors == archive["vectors"]).all() and (read_vectors(path)[1] == vectors).all()


@pytest.mark.parametrize(
    ("output_name", "message"),
    [
        ("out.pdf", "must end in one of"),
        ("a.names.txt", "is also an input"),
        ("a.npy", "is also an input"),
        ("a.names.txt/out.txt", "cannot be written"),
        ("out.txt", "differ only in spaces"),
    ],
)
def test_unwritable_outputs_are_rejected(write_file, tmp_path, output_name, message):
    with pytest.raises(KgebertError, match=message):
        embed_deepwalk(write_file([("a b", "a_b")], "a.names.txt"), tmp_path / output_name)
