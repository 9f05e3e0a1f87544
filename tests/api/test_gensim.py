"""gensim as the consumer of our vectors. `./run` installs it from conda-forge if micromamba is on PATH."""

import numpy as np
import pytest

import kgebert


@pytest.fixture
def gensim_models():
    return pytest.importorskip("gensim.models")


@pytest.mark.parametrize("space", ["transe", "deepwalk", "glove"])
def test_keyed_vectors_contain_the_stage_vectors_by_concept_id(built_project, space, gensim_models):
    vectors, names = np.load(built_project.directory(space) / "concepts.npy"), built_project.graph.names.to_pylist()
    expected = {name: vector for name, vector in zip(names, vectors, strict=True) if vector.any()}
    keyed_vectors = built_project.to_gensim(space)
    assert isinstance(keyed_vectors, gensim_models.KeyedVectors) and keyed_vectors.index_to_key == list(expected)
    assert all(np.array_equal(keyed_vectors[name], vector) for name, vector in expected.items())

    query = keyed_vectors.index_to_key[0]
    cosines = {name: vector @ expected[query] / np.linalg.norm(vector) for name, vector in expected.items()}
    del cosines[query]
    assert cosines[keyed_vectors.most_similar(query)[0][0]] == pytest.approx(max(cosines.values()))


@pytest.mark.parametrize("suffix", [".txt", ".vec", ".txt.gz"])
def test_gensim_loads_the_vector_files_that_we_write(suffix, gensim_models, tmp_path):
    edges = [{"head": "barn owl", "tail": "café"}, {"head": "café", "tail": "北京"}]
    for output_name in (f"vectors{suffix}", "vectors.npz"):
        kgebert.embed_deepwalk(edges, tmp_path / output_name, settings={"deepwalk.dim": 7}, jobs=1)
    keyed_vectors = gensim_models.KeyedVectors.load_word2vec_format(str(tmp_path / f"vectors{suffix}"))
    assert keyed_vectors.index_to_key == ["barn_owl", "café", "北京"]
    np.testing.assert_allclose(keyed_vectors.vectors, np.load(tmp_path / "vectors.npz")["vectors"], rtol=1e-6)


def test_invalid_requests_raise_before_any_stage_is_built(tmp_path, monkeypatch):
    project = kgebert.Project("demo", workdir=tmp_path / "work")
    with pytest.raises(kgebert.KgebertError, match="transe, deepwalk, glove, not 'word2vec'"):
        project.to_gensim("word2vec")
    monkeypatch.setattr("kgebert.api.gensim_export.find_spec", lambda _: None)
    with pytest.raises(kgebert.KgebertError, match="needs gensim"):
        project.to_gensim("transe")
    assert not (tmp_path / "work").exists()
