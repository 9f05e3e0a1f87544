import json

import numpy as np
import pytest

from kgebert.bundle.typed_graph import TypedGraph
from kgebert.pipeline.graph.adjacency import build_adjacency_index
from kgebert.pipeline.graph.index import Graph
from kgebert.pipeline.graph.index_builder import build_index
from kgebert.pipeline.graph.merge import build_merged_graph
from kgebert.pipeline.paths.edge_scores import build_scored_edges
from kgebert.pipeline.settings import GraphSettings


@pytest.fixture
def write_dump(tmp_path):
    """Write (relation, head, tail) rows as a ConceptNet dump. A bare name is an English concept."""

    def write_rows(rows, name="dump.csv"):
        lines = []
        for relation, *endpoints in rows:
            head, tail = (endpoint if endpoint.startswith("/") else f"/c/en/{endpoint}" for endpoint in endpoints)
            lines.append(f"/a/[x]\t/r/{relation}\t{head}\t{tail}\t{json.dumps({'dataset': 'd', 'weight': 2})}\n")
        (tmp_path / name).write_text("".join(lines), encoding="utf-8")
        return tmp_path / name

    return write_rows


@pytest.fixture
def build_graph(tmp_path):
    """Run the merge and index stages, and return the graph and the stats of both."""

    def run_stages(dump, triples=(), names=(), **settings):
        for stage in ("merge", "index"):
            (tmp_path / stage).mkdir(exist_ok=True)
        stats = build_merged_graph(tmp_path / "merge", dump, GraphSettings(**settings), triples, names=names)
        stats |= build_index(tmp_path / "index", tmp_path / "merge", GraphSettings(**settings))
        return Graph.open(tmp_path / "index"), stats

    return run_stages


@pytest.fixture
def random_graph(tmp_path, write_dump, build_graph):
    """Build a random multigraph with random TransE vectors. `quantized` vectors make many scores tie."""

    def build_random_graph(seed, quantized=False):
        rng = np.random.default_rng(seed)
        concept_count = rng.integers(6, 22)
        names = [f"c{chr(97 + index)}" for index in range(concept_count)]
        relations = ["IsA", "Antonym", "RelatedTo", "UsedFor", "HasA"]
        rows = [
            (rng.choice(relations), *rng.choice(names, 2))
            for _ in range(rng.integers(concept_count, 4 * concept_count))
        ]
        graph, _ = build_graph(write_dump(rows))
        transe_directory = tmp_path / "transe"
        transe_directory.mkdir(exist_ok=True)
        for name, row_count in (("concepts", len(graph)), ("relations", 17)):
            vectors = rng.integers(-1, 2, (row_count, 1)) if quantized else rng.normal(size=(row_count, 8))
            np.save(transe_directory / f"{name}.npy", vectors.astype(np.float32))
        build_scored_edges(transe_directory, tmp_path / "index")
        return graph, tmp_path / "index", transe_directory

    return build_random_graph


@pytest.fixture
def build_typed_graph(tmp_path_factory):
    """Run the merge, index and links stages on the user's files, and return the typed graph."""

    def run_stages(triples=(), tables=(), names=(), **settings):
        merge, index, links = (tmp_path_factory.mktemp(stage) for stage in ("merge", "index", "links"))
        build_merged_graph(merge, None, GraphSettings(**settings), triples, names=names, tables=tables)
        build_index(index, merge, GraphSettings(**settings))
        build_adjacency_index(links, index)
        return TypedGraph.read(links)

    return run_stages
