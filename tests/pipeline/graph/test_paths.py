import itertools
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kgebert import KgebertError
from kgebert.pipeline.paths import path_finder
from kgebert.pipeline.paths.pair_queries import PairFinder
from kgebert.pipeline.paths.search import QueryGroups
from kgebert.pipeline.settings import PathSettings

UNLIMITED = PathSettings(hops=4, top=0, budget=0, max_degree=0)


def find_reference_paths(graph, source, target, hops):
    """Return igraph's simple paths, each mapped to the relation ids of its hops."""
    multigraph = graph.to_igraph()
    relations = {}
    for pair, relation in zip(multigraph.get_edgelist(), graph.relations.tolist(), strict=True):
        relations.setdefault(pair, []).append(relation)
    paths = multigraph.simplify().get_all_simple_paths(source, target, maxlen=hops) if source != target else []
    return {tuple(path): [relations[pair] for pair in itertools.pairwise(path)] for path in paths}


def compute_reference_score(path, relations, transe_directory):
    concepts, directions = np.load(transe_directory / "concepts.npy"), np.load(transe_directory / "relations.npy")

    def score_edge(head, relation, tail):
        difference = concepts[tail] - concepts[head] if relation < 17 else concepts[head] - concepts[tail]
        direction = directions[relation % 17]
        cosine = difference @ direction / (np.linalg.norm(difference) * np.linalg.norm(direction) or 1)
        return (1 + (abs(cosine) if relation % 17 in (0, 15) else cosine)) / 2

    hops = zip(itertools.pairwise(path), relations, strict=True)
    return np.prod([max(score_edge(head, relation, tail) for relation in hop) for (head, tail), hop in hops])


def search_group(finder, sources, targets, settings, stats=None):
    groups = QueryGroups(np.int32(sources), np.int32(targets), np.array([[0, len(sources), 0, len(targets)]]))
    return pa.concat_tables(finder.iter_batches(groups, settings, Counter() if stats is None else stats)).to_pylist()


def get_sort_key(path):
    return len(path["concepts"]), -path["score"], path["concepts"]


@pytest.mark.parametrize("seed", range(12))
def test_unpruned_paths_equal_igraph_with_relations_and_scores(random_graph, seed):
    graph, index_directory, transe_directory = random_graph(seed)
    finder = PairFinder(index_directory, transe_directory)
    rng = np.random.default_rng(seed)
    path_count = 0
    for hops in (1, 2, 3, 4, 4, 4):
        source, target = rng.integers(len(graph), size=2).tolist()
        paths = search_group(finder, [source], [target], UNLIMITED.with_overrides({"hops": hops}))
        expected = find_reference_paths(graph, source, target, hops)
        assert sorted((tuple(path["concepts"]), path["relations"]) for path in paths) == sorted(expected.items())
        assert paths == sorted(paths, key=get_sort_key)
        for path in paths[::7]:
            assert path["score"] == pytest.approx(
                compute_reference_score(path["concepts"], path["relations"], transe_directory), abs=1e-5
            )
        path_count += len(paths)
    assert path_count


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_limits_keep_exactly_the_shortest_and_highest_scoring_paths(random_graph, seed, quantized):
    graph, index_directory, transe_directory = random_graph(seed, quantized)
    finder = PairFinder(index_directory, transe_directory)
    rng = np.random.default_rng(seed)
    for _ in range(8):
        sources, targets = (
            rng.choice(len(graph), rng.integers(0, min(10, len(graph))), replace=False) for _ in range(2)
        )
        settings = PathSettings(
            hops=int(rng.integers(1, 5)),
            top=int(rng.choice([0, 1, 3, 10])),
            budget=int(rng.choice([0, 1, 7, 40])),
            min_score=float(rng.choice([0, 0.125, 0.3])),
            max_degree=int(rng.choice([0, 4, 6])),
        )
        expected = []
        for source, target in itertools.product(sources, targets):
            allowed = [
                path
                for path in search_group(finder, [source], [target], UNLIMITED)
                if len(path["relations"]) <= settings.hops
                and path["score"] >= np.float32(settings.min_score)
                and all(graph.degree[concept] <= (settings.max_degree or 99) for concept in path["concepts"][1:-1])
            ]
            expected += allowed[: settings.top or None]
        stats = Counter()
        paths = search_group(finder, sources, targets, settings, stats)
        assert paths == sorted(expected, key=get_sort_key)[: settings.budget or None]
        assert stats["questions_at_budget"] == (0 < settings.budget <= len(expected))


@pytest.mark.parametrize("seed", range(6))
def test_groups_that_share_sources_or_targets_equal_separate_searches(random_graph, seed):
    graph, index_directory, transe_directory = random_graph(seed)
    finder = PairFinder(index_directory, transe_directory)
    rng = np.random.default_rng(seed)
    for hops in (2, 2, 3, 3, 4):  # the same ranges hold different concepts in each iteration
        settings = PathSettings(hops=hops, top=3, budget=12, max_degree=0)
        sources, targets = (rng.permutation(len(graph)).astype(np.int32) for _ in range(2))
        ranges = np.array(
            [
                [source_start, source_start + rng.integers(1, 3), target_start, target_start + 7]
                for source_start, target_start in rng.integers(2, size=(12, 2))
            ]
        )
        ranges = np.minimum(ranges, len(graph))
        paths = pa.concat_tables(
            finder.iter_batches(QueryGroups(sources, targets, ranges), settings, Counter())
        ).to_pylist()
        assert paths and paths == [
            path | {"group": group}
            for group, (source_start, source_end, target_start, target_end) in enumerate(ranges)
            for path in search_group(
                PairFinder(index_directory, transe_directory),
                sources[source_start:source_end],
                targets[target_start:target_end],
                settings,
            )
        ]


@pytest.mark.parametrize("jobs", [1, 3])
def test_write_paths_equals_find_paths_for_each_pair(tmp_path, random_graph, monkeypatch, jobs):
    graph, index_directory, transe_directory = random_graph(3)
    monkeypatch.setattr(path_finder, "_PATHS_PER_BATCH", 8)
    monkeypatch.setattr("kgebert.pipeline.paths.pair_queries._PATHS_PER_CHUNK", 40)
    finder = PairFinder(index_directory, transe_directory)
    settings = PathSettings(top=5)
    names = graph.names.to_pylist()
    pairs = [("unheard of", "ca"), *itertools.product(names[::-2], names[:4])]
    (tmp_path / "pairs.tsv").write_text("".join(f"{source.upper()}\t{target}\n" for source, target in pairs))
    stats = finder.write_paths(tmp_path / "pairs.tsv", tmp_path / "out.parquet", settings, jobs)
    rows = sorted(pq.read_table(tmp_path / "out.parquet").to_pylist(), key=lambda row: row["pair"])
    known_pairs = list(enumerate(pairs))[1:]
    assert rows == [
        {"pair": row_index, **path} for row_index, pair in known_pairs for path in finder.find_paths(*pair, settings)
    ]
    assert (stats["pairs_with_unknown_concepts"], stats["paths"]) == (1, len(rows))
    assert rows


def test_too_many_paths_and_unknown_concepts_raise(random_graph, monkeypatch):
    graph, index_directory, transe_directory = random_graph(3)
    finder = PairFinder(index_directory, transe_directory)
    source, target = graph.names.take(np.argsort(graph.degree)[-2:]).to_pylist()
    with pytest.raises(KgebertError, match="'unicorn' is not a concept"):
        finder.find_paths(source, "unicorn", UNLIMITED)
    monkeypatch.setattr(path_finder, "MAX_PATHS", 1)
    with pytest.raises(KgebertError, match="more than 1 paths"):
        finder.find_paths(source, target, UNLIMITED)
