import numpy as np
import pytest

from kgebert.pipeline.graph import index_builder, merge
from kgebert.pipeline.settings import GraphSettings


@pytest.fixture
def write_file(tmp_path):
    """Write a string, or rows of tab-separated fields, to a file in `tmp_path`."""

    def write_file(content, name="input.tsv"):
        text = content if isinstance(content, str) else "".join("\t".join(map(str, row)) + "\n" for row in content)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_file


@pytest.fixture(scope="session")
def read_word2vec():
    """Read the names and vectors of a word2vec text file with NumPy, independently of the product's reader."""

    def read_word2vec(path):
        options = {"dtype": str, "delimiter": " ", "comments": None, "encoding": "utf-8"}
        vector_count, dim = map(int, np.loadtxt(path, max_rows=1, **options))
        rows = np.loadtxt(path, skiprows=1, ndmin=2, **options)
        assert rows.shape == (vector_count, 1 + dim)
        return rows[:, 0].tolist(), rows[:, 1:].astype(np.float32)

    return read_word2vec


@pytest.fixture(scope="session")
def build_index(tmp_path_factory):
    def build_index(triples):
        merge_directory = tmp_path_factory.mktemp("merge")
        index_directory = tmp_path_factory.mktemp("index")
        triples_path = merge_directory / "triples.tsv"
        triples_path.write_text("".join("\t".join(row) + "\n" for row in triples))
        merge.build_merged_graph(merge_directory, None, GraphSettings(), [triples_path])
        index_builder.build_index(index_directory, merge_directory, GraphSettings())
        return index_directory

    return build_index


@pytest.fixture(scope="session")
def community_edges():
    """(3000, 2) edges among 300 nodes. Node n is in community n % 10, and 90% of the edges stay in a community."""
    rng = np.random.default_rng(0)
    heads = rng.integers(300, size=3000)
    community_tails = rng.integers(30, size=3000) * 10 + heads % 10
    tails = np.where(rng.random(3000) < 0.9, community_tails, rng.integers(300, size=3000))
    return np.column_stack([heads, tails])


@pytest.fixture(scope="session")
def community_index(build_index, community_edges):
    return build_index([(f"n{head}", "RelatedTo", f"n{tail}") for head, tail in community_edges])


@pytest.fixture(scope="session")
def compute_purity():
    """Compute the fraction of rows whose nearest neighbour, by cosine, has the same label."""

    def compute_purity(vectors, labels):
        unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        nearest_rows = (unit_vectors @ unit_vectors.T - 2 * np.eye(len(unit_vectors))).argmax(axis=1)
        return np.mean(np.asarray(labels)[nearest_rows] == labels)

    return compute_purity
