import networkx as nx
import numpy as np
import pytest

from kgebert.pipeline.paths.reachability import ReachabilitySearch


@pytest.mark.parametrize("hops", [1, 2, 3, 4])
def test_reachability_equals_networkx(hops):
    graph = nx.gnm_random_graph(80, 90, seed=hops)
    adjacency = nx.to_scipy_sparse_array(graph, format="csr")
    search = ReachabilitySearch(adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32), hops)
    rng = np.random.default_rng(hops)
    for _ in range(100):
        sources = rng.choice(80, rng.integers(4), replace=False).astype(np.int32)
        targets = rng.choice(80, rng.integers(30)).astype(np.int32)
        expected = set()
        for source in sources.tolist():
            expected.update(nx.single_source_shortest_path_length(graph, source, hops))
        assert search.find_reachable(sources, targets).tolist() == [target in expected for target in targets.tolist()]
