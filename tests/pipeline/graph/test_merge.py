import gzip

import networkx as nx
import numpy as np
import pytest

from kgebert import KgebertError
from kgebert.pipeline.graph.formats import conceptnet
from kgebert.pipeline.graph.index import Graph
from kgebert.pipeline.graph.merge import build_merged_graph
from kgebert.pipeline.settings import GraphSettings


def get_edges(graph):
    names, labels = graph.names.to_pylist(), graph.relation_labels
    heads = np.repeat(names, np.diff(graph.indptr))
    triples = zip(heads, graph.relations, graph.tails, strict=True)
    return {(head, labels[relation], names[tail]) for head, relation, tail in triples}


def test_rows_are_filtered_merged_and_indexed_as_in_mhgrn(write_dump, build_graph):
    graph, stats = build_graph(
        write_dump(
            [
                ("HasA", "car", "wheel"),
                ("Synonym", "/c/en/test/n/wn/act", "Café"),
                ("IsA", "/c/fr/chat", "animal"),
                ("DerivedFrom", "runner", "run"),
                ("IsA", "b52", "plane"),
                ("IsA", "x-ray", "ice_cream"),
                ("InstanceOf", "x-ray", "ice_cream"),
                ("IsA", "car", "car"),
                ("HasContext", "car", "test"),
                ("Desires", "person", "car"),
            ]
        )
    )
    assert graph.names.to_pylist() == ["wheel", "car", "test", "café", "x-ray", "ice_cream", "person"]
    forward = {("wheel", "partof", "car"), ("test", "relatedto", "café"), ("x-ray", "isa", "ice_cream")}
    assert get_edges(graph) == forward | {(tail, f"*{relation}", head) for head, relation, tail in forward}
    expected = {"rows_read": 10, "rows_kept": 7, "concepts": 7, "edges": 6, "dropped_skipped": 2}
    expected |= dict.fromkeys(["dropped_language", "dropped_relation", "dropped_name"], 1)
    expected |= {"dropped_self_loops": 1, "dropped_repeats": 1}
    assert stats.items() >= expected.items()


def test_user_triples_extend_conceptnet_with_relation_overrides(tmp_path, write_dump, build_graph):
    triples_path = tmp_path / "own.tsv"
    triples_path.write_text("Ice Cream\tIs A\tB52 Dessert\nperson\ttreats\tflu\nflu\tcures\tbed\n")
    dump = write_dump([("DerivedFrom", "runner", "run"), ("IsA", "b52", "plane"), ("UsedFor", "bed", "sleep")])
    graph, _ = build_graph(
        dump, [triples_path], digits=True, relations={"DerivedFrom": "*form", "cures": "", "UsedFor": ""}
    )
    assert {edge for edge in get_edges(graph) if edge[1][0] != "*"} == {
        ("run", "form", "runner"),
        ("b52", "isa", "plane"),
        ("ice_cream", "isa", "b52_dessert"),
        ("person", "treats", "flu"),
    }
    assert graph.relation_names[17:] == ["form", "treats"]


@pytest.mark.parametrize("seed", range(5))
def test_degree_components_and_pagerank_equal_networkx(random_graph, seed):
    graph, *_ = random_graph(seed)
    reference = nx.Graph(graph.to_igraph().get_edgelist())
    reference.add_nodes_from(range(len(graph)))
    assert graph.degree.tolist() == [reference.degree[node] for node in range(len(graph))]
    components = {frozenset(np.flatnonzero(graph.component == label)) for label in set(graph.component)}
    assert components == set(map(frozenset, nx.connected_components(reference)))
    ranks = nx.pagerank(reference, tol=1e-10, max_iter=1000)
    assert graph.pagerank == pytest.approx([ranks[node] for node in range(len(graph))], abs=1e-3)


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: f"\n{text}\n\n",
        lambda text: text.replace('"', '""').replace("{", '"{').replace("}", '}"'),
    ],
)
def test_reformatted_dump_gives_the_same_graph(write_dump, build_graph, reformat):
    dump = write_dump([("IsA", "cat", "animal"), ("IsA", "dog", "animal")])
    expected = get_edges(build_graph(dump)[0])
    dump.write_bytes(reformat(dump.read_text()).encode())
    graph, stats = build_graph(dump)
    assert (get_edges(graph), stats["rows_read"]) == (expected, 2)


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("d.csv.gz", lambda data: gzip.compress(data)[:-40], "truncated"),
        ("d.csv.gz", lambda data: gzip.compress(data)[:-8] + bytes(8), "CRC"),
        ("d.csv.gz", lambda data: b"<html>Access denied</html>", "error page"),
        ("d.csv", lambda data: data + b"/a/x\t/r/IsA\t/c/en/cat\n" + data, "line 201: expected 5 .* found 3"),
        ("d.csv", lambda data: data.replace(b'"weight"', b'"height"'), "/r/IsA cat animal.*no weight"),
        ("d.csv", lambda data: data + b"x" * (6 << 20), "longer than the limit"),
        ("d.csv", lambda data: data.replace(b"animal", b"caf\xe9"), "not UTF-8"),
        ("d.csv.gz", lambda data: gzip.compress(data)[:10] + b"\xff" * 99, "damaged"),
        ("d.csv", lambda data: b"cat\tisa\tanimal\n", "data.triples"),
        ("d.csv", lambda data: b"", ""),
    ],
)
def test_corrupt_dump_raises_a_one_line_error_with_its_path(tmp_path, write_dump, build_graph, name, corrupt, message):
    data = write_dump([("IsA", "cat" * number, "animal") for number in range(1, 201)]).read_bytes()
    (tmp_path / name).write_bytes(corrupt(data))
    with pytest.raises(KgebertError, match=f"^[^\n]*{name}[^\n]*{message}[^\n]*$"):
        build_graph(tmp_path / name)


@pytest.mark.parametrize("block_bytes", [1, 7, 64, 1000])
def test_rows_are_intact_across_block_boundaries(write_dump, monkeypatch, block_bytes):
    monkeypatch.setattr(conceptnet, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(conceptnet, "_BATCH_BYTES", 200)
    rows = [("IsA", "é" * number, "/c/fr/b" if number % 3 else "b") for number in range(1, 40)]
    dump = write_dump(rows)
    dump.write_bytes(dump.read_bytes().rstrip())
    edges, row_count = conceptnet.read_english_edges(dump)
    assert (edges.rows(), row_count) == (
        [("/r/IsA", head, tail, 2) for _, head, tail in rows if tail == "b"],
        len(rows),
    )


def test_dump_with_unexpected_row_count_raises(tmp_path, write_dump):
    with pytest.raises(KgebertError, match="has 1 rows, not 2"):
        build_merged_graph(tmp_path, write_dump([("IsA", "cat", "animal")]), GraphSettings(), dump_rows=2)


def test_out_of_range_id_raises_before_any_kernel_reads_it(random_graph):
    graph, index_directory, _ = random_graph(0)
    np.save(index_directory / "tails.npy", graph.tails + len(graph))
    with pytest.raises(KgebertError, match="out of range"):
        Graph.open(index_directory)
