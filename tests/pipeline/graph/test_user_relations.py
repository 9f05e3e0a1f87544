"""A user's relation stays as written, unless graph.relations maps it or it is shared with ConceptNet."""

import pytest

from kgebert import KgebertError
from kgebert.model.retrieval.verbalizer import Hop, Verbalizer

TRIPLES = [
    ("mill", "located_near", "river"),
    ("mill", "at_location", "valley"),
    ("frog", "distinct_from", "toad"),
    ("car", "has_a", "wheel"),
    ("ann", "hasProperty", "villa"),
    ("lemon", "/r/SimilarTo", "lime"),
    ("star", "*marks", "footnote"),
]


@pytest.fixture
def triples_path(tmp_path):
    path = tmp_path / "triples.tsv"
    path.write_text("".join("\t".join(triple) + "\n" for triple in TRIPLES))
    return path


def get_triples(graph):
    names = graph.names.to_pylist()
    return {(names[head], graph.relation_labels[relation], names[tail]) for head, relation, tail in graph.triples}


def test_without_conceptnet_every_triple_stays_as_written(build_graph, triples_path):
    graph, _ = build_graph(None, [triples_path])
    assert get_triples(graph) == set(TRIPLES)


def test_verbalization_uses_the_words_of_the_user_relation(build_graph, triples_path):
    graph, _ = build_graph(None, [triples_path])
    labels = graph.relation_labels[: len(graph.relation_names)]
    verbalizer = Verbalizer(graph.display, {"labels": labels, "phrases": graph.relation_phrases}, {})
    sentences = {verbalizer.verbalize_path([Hop(*triple)], 1)["text"] for triple in graph.triples.tolist()}
    assert sentences >= {
        "Mill is located near river.",
        "Frog is distinct from toad.",
        "Car has a wheel.",
        "The property of ann is villa.",
        "Lemon is similar to lime.",
    }


def test_with_conceptnet_only_its_uris_and_type_names_are_merged(build_graph, triples_path, write_dump):
    dump = write_dump([("HasA", "bird", "wing")])
    graph, _ = build_graph(dump, [triples_path])
    assert get_triples(graph) == {
        ("wing", "partof", "bird"),
        ("mill", "located_near", "river"),
        ("mill", "atlocation", "valley"),
        ("frog", "distinct_from", "toad"),
        ("car", "has_a", "wheel"),
        ("ann", "hasproperty", "villa"),
        ("lemon", "relatedto", "lime"),
        ("star", "*marks", "footnote"),
    }


def test_graph_relations_maps_only_the_relations_that_it_names(build_graph, triples_path):
    graph, _ = build_graph(None, [triples_path], relations={"HasA": "*part_of", "distinct_from": ""})
    removed = {("car", "has_a", "wheel"), ("frog", "distinct_from", "toad")}
    assert get_triples(graph) == set(TRIPLES) - removed | {("wheel", "part_of", "car")}


def test_merge_user_relations_applies_the_conceptnet_table(build_graph, triples_path):
    graph, _ = build_graph(None, [triples_path], merge_user_relations=True)
    expected = {("mill", "atlocation", "river"), ("frog", "antonym", "toad"), ("wheel", "partof", "car")}
    assert get_triples(graph) >= expected


def test_an_unknown_skipped_relation_is_not_reported_as_merged(build_graph, tmp_path):
    path = tmp_path / "triples.tsv"
    path.write_text("owl\tIsA\tbird\n")
    with pytest.raises(KgebertError, match="the graph has no relation 'InstanceOf'"):
        build_graph(None, [path], skip_relations=["InstanceOf"])
