import numpy as np

from kgebert.bundle.typed_graph import NodeKind, TypedGraph

TRIPLES = [
    ("1984", "release_year", "1956"),
    ("Dune", "release_year", "1984"),
    ("Heat", "release_year", "1995"),
    ("Heat", "type", "film"),
    ("p1", "directed", "Heat"),
    ("p1", "directed", "Dune"),
    ("p1", "directed", "300"),
    ("p1", "knows", "p1"),
    ("p1", "bornOn", "5 February 1943"),
]


def describe_nodes(graph):
    values = [None if np.isnan(value) else int(value) for value in graph.values]
    return dict(zip(graph.adjacency.names.to_pylist(), zip(graph.kinds, values, strict=True), strict=True))


def test_kinds_and_values_are_inferred_per_relation():
    graph = TypedGraph.from_triples(TRIPLES, {"p1": ["Ann Lee", "Lee"]})
    assert describe_nodes(graph) == {
        "1984": (NodeKind.ENTITY, 1984),
        "1956": (NodeKind.NUMBER, 1956),
        "Dune": (NodeKind.ENTITY, None),
        "Heat": (NodeKind.ENTITY, None),
        "1995": (NodeKind.NUMBER, 1995),
        "film": (NodeKind.CLASS, None),
        "Ann Lee": (NodeKind.ENTITY, None),
        "300": (NodeKind.ENTITY, None),
        "5 February 1943": (NodeKind.DATE, 1943),
    }
    assert [graph.adjacency.labels[relation] for relation in graph.class_relations] == ["type"]
    assert graph.adjacency.relations["phrases"][-1] == "born on"
    assert "p1" not in graph.aliases["name"].to_pylist()


def test_numbered_nodes_are_not_numbers():
    graph = TypedGraph.from_triples([("1", "cites", "2"), ("2", "cites", "3"), ("3", "cites", "4")])
    assert set(describe_nodes(graph).values()) == {(NodeKind.ENTITY, None)}


def test_write_and_read_round_trip(tmp_path):
    graph = TypedGraph.from_triples(TRIPLES, {"p1": ["Ann Lee", "Lee"]})
    graph.relation_descriptions[1] = "the class"
    graph.write(tmp_path)
    loaded = TypedGraph.read(tmp_path)
    assert describe_nodes(loaded) == describe_nodes(graph) == describe_nodes(loaded.shuffle_edges(0))
    assert (loaded.aliases, loaded.class_relations) == (graph.aliases, graph.class_relations)
    assert loaded.relation_descriptions == {1: "the class"}


def test_a_directory_with_only_the_adjacency_index_is_upgraded(tmp_path):
    graph = TypedGraph.from_triples(TRIPLES)
    graph.adjacency.write(tmp_path)
    assert describe_nodes(TypedGraph.read(tmp_path)) == describe_nodes(graph)
