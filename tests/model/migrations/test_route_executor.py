"""The executor of stored route models against plain sets, on random graphs."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from kgebert.bundle.adjacency import AdjacencyIndex
from kgebert.model.migrations.route_model.route_executor import Chain, Route, execute_route, find_path

RELATION_COUNT = 3
NODE_COUNT = 25


def add_inverses(triples):
    return triples | {(tail, relation + RELATION_COUNT, head) for head, relation, tail in triples}


def sample_triples(seed, node_count, edge_count):
    rows = np.random.default_rng(seed).integers([node_count, RELATION_COUNT, node_count], size=(edge_count, 3))
    return add_inverses({(head, relation, tail) for head, relation, tail in rows.tolist() if head != tail})


def build_adjacency(triples, node_count):
    relations = dict.fromkeys(("names", "labels", "phrases"), ["a", "b", "c"])
    names = pa.array(map(str, range(node_count)))
    return AdjacencyIndex.from_edges(names, relations, *np.array(sorted(triples), np.int32).T)


def execute_with_sets(triples, route):
    excluded = set() if route.allows_revisit else {chain.start for chain in route.chains}

    def follow_relations(nodes, relations):
        for relation in relations:
            nodes = {tail for head, label, tail in triples if head in nodes and label == relation} - excluded
        return nodes

    intersection = set.intersection(*(follow_relations({chain.start}, chain.relations) for chain in route.chains))
    return follow_relations(intersection, route.projection)


def sample_routes(seed, count):
    rng = np.random.default_rng(seed)

    def sample_relations(min_hops, max_hops):
        return tuple(rng.integers(2 * RELATION_COUNT, size=rng.integers(min_hops, max_hops + 1)).tolist())

    for _ in range(count):
        first, second = rng.choice(NODE_COUNT, 2, replace=False).tolist()
        yield Route((Chain(first, sample_relations(1, 3)),), allows_revisit=bool(rng.integers(2)))
        chains = Chain(first, sample_relations(1, 2)), Chain(second, sample_relations(1, 2))
        yield Route(chains, sample_relations(0, 1), bool(rng.integers(2)))


def assert_is_path(triples, nodes, relations):
    for (head, tail), relation in zip(itertools.pairwise(nodes), relations, strict=True):
        assert (head, relation, tail) in triples


@pytest.mark.parametrize("seed", range(3))
def test_the_answer_set_matches_plain_sets_and_every_path_is_in_the_graph(seed):
    triples = sample_triples(seed, NODE_COUNT, 110)
    adjacency = build_adjacency(triples, NODE_COUNT)
    conjunction_count = 0
    for route in sample_routes(seed, 300):
        execution = execute_route(adjacency, route)
        assert execution.answer_set.tolist() == sorted(execute_with_sets(triples, route))
        first_chain, *other_chains = execution.route.chains
        paths = execution.trace_paths(np.arange(len(execution.answer_set))).tolist()
        for answer, path in zip(execution.answer_set, paths, strict=True):
            assert (path[0], path[-1]) == (first_chain.start, answer)
            assert_is_path(triples, path, first_chain.relations + route.projection)
            for chain in other_chains:
                second_path = find_path(adjacency, chain, path[len(first_chain.relations)])
                assert second_path[0] == chain.start
                assert_is_path(triples, second_path, chain.relations)
                conjunction_count += 1
    assert conjunction_count > 20


def test_a_conjunction_never_expands_its_hub():
    triples = add_inverses({(film, 0, 0) for film in range(2, 5000)} | {(2, 1, 1), (3, 1, 1)})
    adjacency = build_adjacency(triples, 5000)
    hub, person = Chain(0, (RELATION_COUNT,)), Chain(1, (RELATION_COUNT + 1,))
    assert execute_route(adjacency, Route((hub, person)), max_edges=10).answer_set.tolist() == [2, 3]
    assert execute_route(adjacency, Route((hub,)), max_edges=10) is None


def test_shuffling_preserves_the_degrees_and_few_edges():
    triples = sample_triples(0, 200, 600)
    shuffled = build_adjacency(triples, 200).shuffle_edges(0)
    heads, relations, starts, sizes = shuffled.list_edge_groups(np.arange(200))
    group_indices, tails = shuffled.gather_tails(starts, sizes)
    edges = list(zip(heads[group_indices].tolist(), relations[group_indices].tolist(), tails.tolist(), strict=True))
    assert sorted(edge[:2] for edge in edges) == sorted(edge[:2] for edge in triples)
    assert len(triples & set(edges)) < len(triples) / 10
