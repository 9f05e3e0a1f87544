"""100 paths of up to 4 hops for pairs from multiple-choice questions, against networkx and igraph, on one core.

python benchmarks/paths.py SETTINGS.toml WORKDIR, where data.dev is CommonsenseQA's dev set. Also times subgraphs.
"""

import gc
import itertools
import random
import tempfile
import time
from pathlib import Path

import igraph
import networkx as nx
import numpy as np
import polars as pl
from measure import build_project_parser, print_table, time_call

import kgebert
from kgebert.pipeline.export.statements import read_questions
from kgebert.pipeline.graph.subgraphs import SubgraphFinder

MAX_HOPS, MAX_PATHS = 4, 100


def map_with_time_limit(seconds, function, items):
    """Apply `function` to `items` until `seconds` have passed. Return the results, and the items per second."""
    start_time = time.perf_counter()
    results = []
    for item in items:
        results.append(function(item))
        if time.perf_counter() - start_time > seconds:
            break
    return results, len(results) / (time.perf_counter() - start_time)


def compare_paths(project, pairs, simple_graph, seconds):
    names = project.graph.names.to_pylist()
    with tempfile.TemporaryDirectory() as directory:
        pairs_path, output_path = Path(directory, "pairs.tsv"), Path(directory, "paths.parquet")
        speeds = {}
        for jobs, subset in ((1, pairs[:10]), (1, pairs), (2, pairs)):  # the first run loads the kernels
            pairs_path.write_text("".join(f"{names[source]}\t{names[target]}\n" for source, target in subset))
            project.jobs = jobs
            stats, elapsed = time_call(lambda: project.write_paths(pairs_path, output_path, MAX_HOPS, MAX_PATHS))
            speeds[f"kgebert, {jobs} core{'s' * (jobs > 1)}"] = len(subset) / elapsed
        query = (
            pl.scan_parquet(output_path)
            .filter(pl.col("pair") < 2000)
            .group_by("pair")
            .agg(pl.col("concepts").list.len())
        )
        lengths = dict(query.collect().rows())

    def get_path_lengths(paths):
        return [len(path) for path in itertools.takewhile(lambda path: len(path) <= MAX_HOPS + 1, paths)]

    def find_networkx_paths(pair):
        try:
            return get_path_lengths(itertools.islice(nx.shortest_simple_paths(simple_graph, *pair), MAX_PATHS))
        except nx.NetworkXNoPath:
            return []

    def enumerate_igraph_paths(pair):
        return sorted(map(len, igraph_graph.get_all_simple_paths(*pair, maxlen=MAX_HOPS)))[:MAX_PATHS]

    igraph_graph = igraph.Graph(len(names), list(simple_graph.edges))
    baselines = {
        "networkx shortest_simple_paths": find_networkx_paths,
        "igraph get_k_shortest_paths": lambda pair: get_path_lengths(
            igraph_graph.get_k_shortest_paths(*pair, k=MAX_PATHS)
        ),
        "igraph get_all_simple_paths": enumerate_igraph_paths,
    }
    pair_counts = {}
    for name, baseline in baselines.items():
        results, speeds[name] = map_with_time_limit(seconds, baseline, pairs[:2000])
        pair_counts[name] = len(results)
        if results != [lengths.get(index, []) for index in range(len(results))]:
            raise SystemExit(f"{name} finds paths of other lengths")
    rows = [
        {
            "who": name,
            "pairs": pair_counts.get(name, len(pairs)),
            "pairs/s": speed,
            "ratio": speeds["kgebert, 1 core"] / speed,
        }
        for name, speed in speeds.items()
    ]
    print_table(f"{stats['paths']:,} paths", rows)


def compare_subgraphs(project, concept_lists, simple_graph, seconds):
    graph = project.graph
    multigraph = nx.MultiDiGraph()
    multigraph.add_nodes_from(simple_graph)
    heads = np.repeat(np.arange(len(graph)), np.diff(graph.indptr))
    is_forward = graph.relations < 17
    multigraph.add_edges_from(
        zip(*(ids[is_forward].tolist() for ids in (heads, graph.tails, graph.relations)), strict=True)
    )

    def extract_networkx_subgraph(concepts):
        neighbours = [set(simple_graph[concept]) for concept in concepts]
        nodes = set(concepts).union(*(first & second for first, second in itertools.combinations(neighbours, 2)))
        return nodes, set(multigraph.subgraph(nodes).edges(keys=True))

    gc.freeze()
    expected, baseline_speed = map_with_time_limit(seconds, extract_networkx_subgraph, concept_lists)
    finder = SubgraphFinder(graph, np.load(project.directory("glove") / "concepts.npy"))
    list(finder(concept_lists[:1], 0))
    batch_size = 80  # as in the export
    batches = [concept_lists[start : start + batch_size] for start in range(0, len(concept_lists), batch_size)]
    gc.freeze()
    _, elapsed = time_call(lambda: [len(list(finder(batch, 0))) for batch in batches])
    for (concepts, _, (relation, head, tail)), expected_subgraph in zip(
        finder(concept_lists, 0), expected, strict=False
    ):
        if (set(concepts), set(zip(concepts[head], concepts[tail], relation, strict=True))) != expected_subgraph:
            raise SystemExit("networkx finds another subgraph")
    kgebert_speed = len(concept_lists) / elapsed
    rows = [
        {"who": "kgebert, 1 core", "subgraphs": len(concept_lists), "a second": kgebert_speed},
        {
            "who": "networkx",
            "subgraphs": len(expected),
            "a second": baseline_speed,
            "ratio": kgebert_speed / baseline_speed,
        },
    ]
    print_table("subgraphs without a budget", rows)


def main():
    parser = build_project_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="for each baseline")
    arguments = parser.parse_args()
    project = kgebert.Project(arguments.config, {"paths.max_degree": 0}, arguments.workdir)
    questions = read_questions(project.directory("questions", "dev"), project.directory("ground", "dev"))
    rows = [statement for question in questions for statement in question.statements]
    pairs = sorted({pair for row in rows for pair in itertools.product(row.question_concepts, row.answer_concepts)})
    concept_lists = [row.question_concepts + row.answer_concepts for row in rows]
    for items in (pairs, concept_lists):
        random.Random(0).shuffle(items)
    simple_graph = nx.Graph(project.graph.to_igraph().get_edgelist())
    simple_graph.add_nodes_from(range(len(project.graph)))
    gc.freeze()  # otherwise every garbage collection would traverse networkx's graph, also during kgebert's runs
    compare_paths(project, pairs, simple_graph, arguments.seconds)
    compare_subgraphs(project, concept_lists, simple_graph, arguments.seconds)


if __name__ == "__main__":
    main()
