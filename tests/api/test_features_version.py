"""A model computes the features of unseen text exactly as its bundle stores them."""

import json
import shutil

import numpy as np
import pytest

import kgebert
from kgebert.bundle.bundle import Bundle
from kgebert.bundle.quantization import QuantizedMatrix, quantize_rows
from kgebert.bundle.schema import SPACES
from kgebert.pipeline.questions.reader import build_single_question


def compute_features(model_directory, workdir, question):
    features = kgebert.Reader(model_directory, workdir=workdir, jobs=1).session.features
    with features.add_features(build_single_question(question, "Some text.", []).iter_shards(), 1) as shards:
        return next(shards)


def test_a_model_of_features_version_1_keeps_its_grounding_and_float_vectors(built_project, tmp_path):
    phrase = next(name for name in built_project.graph.names.to_pylist() if name.count("_") == 1)
    phrase_id = built_project.graph.names.to_pylist().index(phrase)
    old_model = shutil.copytree(built_project.directory("train"), tmp_path / "model")
    metadata = json.loads((old_model / "kgebert.json").read_text())
    del metadata["graph"]["features_version"]
    (old_model / "kgebert.json").write_text(json.dumps(metadata))

    question = phrase.replace("_", " the ")
    old, new = (
        compute_features(model, built_project.workdir, question)
        for model in (old_model, built_project.directory("train"))
    )
    old_ids, new_ids = (
        {mention["concept"] for mention in shard["question_parses"]["mentions"][0].as_py()} for shard in (old, new)
    )
    assert new_ids - old_ids == {phrase_id}
    bundle_concepts = Bundle.open(built_project.directory("bundle")).concepts
    for space in SPACES:
        assert np.array_equal(getattr(old.concepts, space), np.load(built_project.directory(space) / "concepts.npy"))
        assert np.array_equal(getattr(new.concepts, space)[bundle_concepts.ids], getattr(bundle_concepts, space)[:])


@pytest.mark.parametrize("seed", range(5))
def test_quantization_error_is_at_most_half_a_level(seed):
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=(50, 30)) * 10.0 ** rng.integers(-6, 6, (50, 1))).astype(np.float32)
    rows[0] = 0
    matrix = QuantizedMatrix(quantize_rows(rows))
    assert matrix.shape == rows.shape and matrix.source.nbytes == 50 * (30 + 4)
    assert matrix[:].dtype == np.float32
    assert (np.abs(matrix[:] - rows) <= np.abs(rows).max(axis=1, keepdims=True) / 253).all()
