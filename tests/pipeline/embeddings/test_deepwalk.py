import numpy as np
import pytest

from kgebert.pipeline.embeddings import deepwalk
from kgebert.pipeline.embeddings.file_commands import embed_deepwalk
from kgebert.pipeline.embeddings.jit_random import create_random_state
from kgebert.pipeline.embeddings.paragraph_deepwalk import train_anchored_deepwalk
from kgebert.pipeline.embeddings.random_walks import Adjacency
from kgebert.pipeline.embeddings.settings import DeepWalkSettings
from kgebert.pipeline.embeddings.skipgram import SkipGramModel


def compute_pairwise_cosines(vectors):
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return (unit_vectors @ unit_vectors.T)[np.triu_indices(len(unit_vectors), 1)]


def test_vectors_match_the_svd_of_the_matrix_that_deepwalk_factorizes(community_edges):
    """Qiu et al., 2018 give that matrix in closed form."""
    adjacency = np.zeros((300, 300))
    adjacency[*community_edges.T] = adjacency[*community_edges.T[::-1]] = 1
    degree = adjacency.sum(axis=1)
    transitions = adjacency / degree[:, None]
    window_weights = np.arange(5, 0, -1) / 15
    context_probabilities = sum(
        weight * np.linalg.matrix_power(transitions, distance) for distance, weight in enumerate(window_weights, 1)
    )
    left_vectors, singular_values, _ = np.linalg.svd(np.log(context_probabilities * degree.sum() / degree / 5))
    expected = left_vectors[:, :20] * singular_values[:20] ** 0.5
    actual, _ = deepwalk.train_vectors(community_edges, 300, DeepWalkSettings(dim=20), 1)
    assert np.corrcoef(compute_pairwise_cosines(actual), compute_pairwise_cosines(expected))[0, 1] > 0.9
    assert np.linalg.norm(actual) == pytest.approx(np.linalg.norm(expected), rel=0.15)


@pytest.mark.parametrize(("window", "negatives"), [(1, 1), (5, 5), (9, 14)])
def test_updates_follow_the_gradient_of_the_word2vec_loss(window, negatives):
    """With steps too small to change the gradient, the updates of many walks sum to it. The graph has hubs."""
    rng = np.random.default_rng(0)
    graph = Adjacency.from_edges(np.column_stack([np.arange(1, 80), rng.zipf(1.5, 79) % np.arange(1, 80)]), 80)
    random_state = create_random_state(rng)
    walks = graph.sample_walks(rng.choice(80, 4000, p=graph.degree / graph.degree.sum()), 20, random_state)
    model = SkipGramModel.allocate_zeros(graph.degree, 11)
    initial_rows = rng.normal(size=(160, 11)).astype(np.float32) / 2
    summed_updates = 0
    for batch in np.split(walks, 100):
        model.rows[:160, :11] = initial_rows
        model.row_state[:, 0] = 1e12  # AdaGrad accumulators that make the step size 1.5e-6
        model.train_walks(batch, DeepWalkSettings(window=window, negatives=negatives), 1, random_state)
        summed_updates += (model.rows[:160, :11] - initial_rows) / 1.5e-6

    pair_counts = np.zeros((80, 80))
    for distance in range(1, window + 1):
        np.add.at(pair_counts, (walks[:, :-distance], walks[:, distance:]), 1 - (distance - 1) / window)
    pair_counts = pair_counts + pair_counts.T
    noise = graph.degree**0.75 / (graph.degree**0.75).sum()
    nodes, contexts = initial_rows[0::2], initial_rows[1::2]
    probabilities = 1 / (1 + np.exp(-nodes @ contexts.T))
    errors = pair_counts * (1 - probabilities) - negatives * np.outer(pair_counts.sum(axis=1), noise) * probabilities
    for actual, expected in ((summed_updates[0::2], errors @ contexts), (summed_updates[1::2], errors.T @ nodes)):
        assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)
    assert not model.rows[160:].any()


@pytest.mark.parametrize(
    ("degree", "requested_walks", "expected_walks"), [(2, 0, 5), (8, 0, 8), (30, 0, 10), (30, 3, 3), (2, 12, 12)]
)
def test_a_sparse_graph_gets_fewer_walks_unless_they_are_set(degree, requested_walks, expected_walks):
    ring_edges = np.array([(node, (node + step + 1) % 100) for node in range(100) for step in range(degree // 2)])
    _, stats = deepwalk.train_vectors(ring_edges, 120, DeepWalkSettings(dim=4, walks=requested_walks), 1)
    assert stats["steps"] == expected_walks * 100 * 40


def test_a_walk_samples_the_edges_of_a_node_uniformly():
    graph = Adjacency.from_edges(np.array([[0, 1], [0, 2], [0, 2], [3, 0], [2, 3]]), 5)
    walks = graph.sample_walks(np.arange(4000) % 4, 9, create_random_state(np.random.default_rng(0)))
    transition_counts = np.bincount((4 * walks[:, :-1] + walks[:, 1:]).ravel(), minlength=16).reshape(4, 4)
    expected = [[0, 1 / 3, 1 / 3, 1 / 3], [1, 0, 0, 0], [0.5, 0, 0, 0.5], [0.5, 0, 0.5, 0]]
    np.testing.assert_allclose(transition_counts / transition_counts.sum(axis=1, keepdims=True), expected, rtol=0.05)


@pytest.mark.parametrize(("negatives", "jobs"), [(5, 2), (1, 1), (13, 1)])
def test_vectors_of_an_edge_list_separate_its_communities(
    write_file, tmp_path, community_edges, compute_purity, read_word2vec, negatives, jobs
):
    settings = DeepWalkSettings(dim=20, negatives=negatives)
    stats = embed_deepwalk(write_file(community_edges), tmp_path / "out.txt", settings, jobs)
    names, vectors = read_word2vec(tmp_path / "out.txt")
    assert stats["nodes"] == len(vectors) == 300
    assert compute_purity(vectors, [int(name) % 10 for name in names]) > 0.95


def test_held_out_auc_is_above_chance_only_on_a_structured_graph(tmp_path, community_index, build_index):
    random_edges = np.random.default_rng(0).integers(300, size=(6000, 2))
    random_index = build_index([(f"n{head}", "IsA", f"n{tail}") for head, tail in random_edges])
    settings = DeepWalkSettings(dim=16)
    assert deepwalk.build_embeddings(tmp_path, community_index, settings, 1)["auc"] > 0.8
    assert deepwalk.build_embeddings(tmp_path, random_index, settings, 1)["auc"] == pytest.approx(0.5, abs=0.1)


def test_anchored_deepwalk_tightens_clusters_within_the_span_of_the_initial_vectors():
    initial = np.random.default_rng(0).normal(size=(13, 40)).astype(np.float32)
    edges = np.array([(head, tail) for head in range(12) for tail in range(head) if head % 2 == tail % 2], np.int32)
    no_anchors = np.full(13, False)
    unanchored = train_anchored_deepwalk(initial, edges, no_anchors, 5)
    anchored = train_anchored_deepwalk(initial, edges, np.full(13, True), 5)
    clusters = np.arange(12) % 2
    same_cluster = np.equal.outer(clusters, clusters)[np.triu_indices(12, 1)]
    cosine_gain = compute_pairwise_cosines(unanchored[:12]) - compute_pairwise_cosines(initial[:12])
    assert cosine_gain[same_cluster].mean() > cosine_gain[~same_cluster].mean() + 0.1
    np.testing.assert_allclose(4 * (anchored - initial), unanchored - initial, atol=1e-5)
    np.testing.assert_allclose(unanchored @ np.linalg.pinv(initial) @ initial, unanchored, atol=1e-4)
    scaled = train_anchored_deepwalk(100 * initial, edges, no_anchors, 5)
    np.testing.assert_allclose(scaled, 100 * unanchored, atol=0.01)
    assert unanchored.dtype == np.float32 and (unanchored[12] == initial[12]).all()
    assert train_anchored_deepwalk(initial, edges, no_anchors, 5).tobytes() == unanchored.tobytes()
    assert (train_anchored_deepwalk(initial, edges[:0], no_anchors, 5) == initial).all()
