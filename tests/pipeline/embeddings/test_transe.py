import numpy as np
import pytest
from scipy.stats import rankdata

from kgebert.pipeline.embeddings import transe
from kgebert.pipeline.embeddings.aligned_matrices import allocate_aligned
from kgebert.pipeline.embeddings.file_commands import embed_transe
from kgebert.pipeline.embeddings.link_prediction import FilteredRanker
from kgebert.pipeline.embeddings.settings import TransESettings
from kgebert.pipeline.embeddings.validation_split import split_edges


def compute_reference_ranks(concepts, relations, triples, known_triples, norm_order):
    true_triples = set(map(tuple, known_triples)) | set(map(tuple, triples))
    ranks = []
    for head, relation, tail in triples:
        tails = [tail] + [other for other in range(len(concepts)) if (head, relation, other) not in true_triples]
        heads = [head] + [other for other in range(len(concepts)) if (other, relation, tail) not in true_triples]
        for differences in (concepts[head] - concepts[tails], concepts[heads] - concepts[tail]):
            ranks.append(rankdata(np.linalg.norm(differences + relations[relation], norm_order, axis=1))[0])
    return np.array(ranks)


@pytest.fixture
def grid_triples():
    """Shuffled translations on a 12 by 12 grid, which TransE can fit exactly."""
    offsets = [(0, 1), (1, 0), (1, 1), (2, 0), (0, 2), (2, 1), (1, 2)]
    rows = [
        (f"{x}.{y}", f"by{dx}{dy}", f"{x + dx}.{y + dy}")
        for dx, dy in offsets
        for x in range(12 - dx)
        for y in range(12 - dy)
    ]
    return [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]


@pytest.mark.parametrize("norm_order", [1, 2])
@pytest.mark.parametrize("seed", range(12))
def test_ranks_match_a_reference_implementation(seed, norm_order):
    """Odd seeds use small integers, which make many distances tie."""
    rng = np.random.default_rng(seed)
    concept_count = rng.integers(2, 90)
    dim = rng.choice([1, 8, 21, 500])
    concepts = allocate_aligned(concept_count, dim)
    relations = allocate_aligned(3, dim)
    for matrix in (concepts, relations):
        values = rng.integers(-1, 2, matrix.shape) if seed % 2 else rng.normal(size=matrix.shape)
        matrix[:, :dim] = values[:, :dim]
    triples = rng.integers([concept_count, 3, concept_count], size=(300, 3), dtype=np.int32)
    ranker = FilteredRanker(triples[:70], triples[50:], concept_count)
    actual = ranker.compute_ranks(concepts, relations, norm_order == 1, jobs=2)
    expected = compute_reference_ranks(
        concepts.astype(float), relations.astype(float), triples[:70], triples, norm_order
    )
    assert actual.tolist() == expected.tolist()


def test_a_collapsed_model_scores_at_chance_level():
    triples = np.array([[0, 0, 1]], np.int32)
    ranker = FilteredRanker(triples, triples, 99)
    assert ranker.compute_metrics(allocate_aligned(99, 4), allocate_aligned(1, 4), True, 1)["mrr"] == 1 / 50


@pytest.mark.parametrize(("norm", "jobs"), [("l1", 1), ("l2", 2)])
def test_the_written_vectors_reproduce_the_reported_metrics(
    write_file, tmp_path, grid_triples, read_word2vec, norm, jobs
):
    train_path = write_file(grid_triples[80:])
    test_path = write_file(grid_triples[:80], "test.tsv")
    output_path = tmp_path / "out.txt"
    stats = embed_transe(train_path, output_path, test=test_path, settings=TransESettings(dim=20, norm=norm), jobs=jobs)
    concept_names, concepts = read_word2vec(output_path)
    relation_names, relations = read_word2vec(tmp_path / "out.relations.txt")
    triples = [
        (concept_names.index(head), relation_names.index(relation), concept_names.index(tail))
        for head, relation, tail in grid_triples
    ]
    ranks = compute_reference_ranks(concepts, relations, triples[:80], triples, int(norm[1]))
    assert stats["mrr"] == pytest.approx(np.mean(1 / ranks)) and stats["mrr"] > 0.7
    assert stats["hits_at_10"] == np.mean(ranks <= 10)


def test_test_triples_do_not_affect_the_vectors(write_file, tmp_path, grid_triples):
    train_path = write_file(grid_triples[160:])
    valid_path = write_file(grid_triples[80:160], "valid.tsv")
    embed_transe(train_path, tmp_path / "a.npy", valid_path, write_file(grid_triples[:80], "test.tsv"), jobs=1)
    embed_transe(train_path, tmp_path / "b.npy", valid_path, jobs=1)
    assert (tmp_path / "a.npy").read_bytes() == (tmp_path / "b.npy").read_bytes()


def test_early_stopping_restores_the_best_epoch():
    """Random triples have no structure to generalize from, so the validation MRR soon stops improving."""
    triples = np.random.default_rng(0).integers([100, 3, 100], size=(700, 3), dtype=np.int32)
    settings = TransESettings(dim=16, epochs=200, patience=2)
    validator = FilteredRanker(triples[:100], triples, 100)
    model = transe.initialize_model(100, 3, settings)
    stats = transe.train_model(model, triples[100:], settings, 1, validator)
    assert stats["best_epoch"] + 20 == stats["epochs"] < 200
    assert validator.compute_metrics(*model, True, 1)["mrr"] == stats["valid_mrr"]


def test_true_answers_are_never_negatives():
    """Every possible triple is true, so there are no negatives, and all vectors converge to one point."""
    triples = np.array([(head, 0, tail) for head in range(9) for tail in range(9)], np.int32)
    settings = TransESettings(dim=8, epochs=100, negatives=5, margin=3)
    assert transe.train_model(transe.initialize_model(9, 1, settings), triples, settings, 1)["loss"] < 0.05


@pytest.mark.parametrize("seed", range(10))
def test_the_split_leaks_no_parallel_edge_and_isolates_no_concept(seed):
    heads, tails = np.random.default_rng(seed).integers(200, size=(2, 400))
    heads, tails = np.r_[heads, tails[:300], heads[:100]], np.r_[tails, heads[:300], tails[:100]]
    train_mask, test_indices = split_edges(heads, tails, 200, seed)
    edges = np.array([frozenset(endpoints) for endpoints in zip(heads, tails, strict=True)])
    assert len(test_indices) > 10 and set(edges[~train_mask]) == set(edges[test_indices])
    assert not set(edges[test_indices]) & set(edges[train_mask])
    assert set().union(*edges[train_mask]) == set().union(*edges)


@pytest.mark.parametrize("glove_dim", [6, 40])
def test_the_stage_is_initialized_from_glove_vectors(tmp_path, build_index, compute_purity, glove_dim):
    """The labels are independent of the triples, so only the GloVe vectors can cluster the concepts."""
    rng = np.random.default_rng(0)
    index_directory = build_index([(f"a{index}", "IsA", f"b{index}") for index in range(100)])
    labels = rng.integers(5, size=200)
    glove_vectors = rng.normal(size=(5, glove_dim))[labels] + rng.normal(size=(200, glove_dim)) / 20
    glove_directory = tmp_path / "glove"
    glove_directory.mkdir()
    np.save(glove_directory / "concepts.npy", glove_vectors.astype(np.float32))
    transe.build_embeddings(tmp_path, index_directory, glove_directory, TransESettings(dim=12, epochs=1, rate=0.1), 1)
    assert compute_purity(np.load(tmp_path / "concepts.npy"), labels) > 0.95
