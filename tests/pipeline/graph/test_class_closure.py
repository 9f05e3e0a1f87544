"""Inferred class edges, against igraph's reachability."""

import random

import igraph
import polars as pl
import pytest

from kgebert.pipeline.graph.class_closure import infer_class_edges
from kgebert.pipeline.graph.formats.dispatch import read_graph
from kgebert.pipeline.graph.merge import GraphMerger
from kgebert.pipeline.settings import GraphSettings

CLASS_COUNT = 12


@pytest.mark.parametrize("seed", range(5))
def test_an_instance_belongs_to_every_reachable_class(seed):
    rng = random.Random(seed)
    subclass_pairs = [(rng.randrange(CLASS_COUNT), rng.randrange(CLASS_COUNT)) for _ in range(14)]
    memberships = {(CLASS_COUNT + rng.randrange(8), rng.randrange(CLASS_COUNT)) for _ in range(12)}
    hierarchy = igraph.Graph(CLASS_COUNT, subclass_pairs, directed=True)
    expected = {(node, ancestor) for node, parent in memberships for ancestor in hierarchy.subcomponent(parent, "out")}

    class_edges = pl.DataFrame(sorted(memberships), ["head", "tail"], orient="row").with_columns(relation=7)
    inferred = infer_class_edges(class_edges, pl.DataFrame(subclass_pairs, ["head", "tail"], orient="row"))
    assert sorted(inferred.rows()) == [(head, tail, 7) for head, tail in sorted(expected - memberships)]


def test_the_hierarchy_and_the_instances_may_be_in_different_files(tmp_path):
    (tmp_path / "classes.obo").write_text("[Term]\nid: P:1\nis_a: P:2\n[Term]\nid: P:2\nis_a: P:3\n")
    (tmp_path / "instances.ttl").write_text("<kiln> a <http://purl.obolibrary.org/obo/P_1> .")
    merger = GraphMerger(GraphSettings())
    for name in ("classes.obo", "instances.ttl"):
        merger.add_file(read_graph(tmp_path / name))
    graph = merger.build_graph({})
    heads, _, tails = graph.node_types.inferred_edges
    ids = graph.ids.str.to_lowercase()
    assert set(zip(ids.gather(heads), ids.gather(tails), strict=True)) == {("kiln", "p:2"), ("kiln", "p:3")}
