"""Tables that resemble triples but are not, and text that resembles syntax but is data."""

import json
import random
import re

import networkx as nx
import polars as pl
import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.graph.formats.dispatch import read_edges, read_graph, read_triples

SHIP_ROWS = [f"Ship {number},Yard {number * 7 % 23},{1900 + number}" for number in range(40)]


@pytest.mark.parametrize(
    "lines",
    [
        ["vessel,builder,launched", *SHIP_ROWS],
        ["Vessel,Builder,Launched", *SHIP_ROWS[:3]],
        SHIP_ROWS,
        ["vessel,builder,launched,tons", *(f"{row},300" for row in SHIP_ROWS)],
        ["vessel,flag,port", *(f"Ship {number},Flag {number % 2},Port {number}" for number in range(40))],
        ["id,crew,tons", "1,12,300", "2,14,310", "3,12,280"],
        ["@weaver,@loom,@kind", "1,1,USES", "1,2,OWNS"],
        ["id,name", "1,Petrel", "2,Curlew"],
        ["name,type,start,end", "Regatta,race,3,5", "Fair,market,6,7"],
        ["vessel,type,from,to", "Petrel,refit,2001-03-04,2001-05-01", "Curlew,charter,2002-01-01,2002-02-01"],
    ],
    ids=lambda lines: lines[0],
)
def test_a_plain_table_is_refused(save, lines):
    with pytest.raises(KgebertError, match="graph.csv.*data.tables"):
        read_graph(save("\n".join(lines)))


@pytest.mark.parametrize("columns", [("vessel", "builder", "port"), ("id", "name")])
def test_a_plain_table_with_a_declared_header_is_refused(columns):
    table = pl.DataFrame({column: [f"{column} a", f"{column} b"] for column in columns})
    with pytest.raises(KgebertError, match="data.tables"):
        read_graph(table)


@pytest.mark.parametrize(
    "text",
    [
        "Herb,Ailment\nyarrow,fever\nsorrel,gout",
        "Ship,Link,Person\nThe Petrel,built_by,Ada Marl\nThe Curlew,built_by,Ned Tarn",
        "ship,fact,person\nPetrel,built_by,Ada\nCurlew,built_by,Ned",
    ],
)
def test_a_possible_header_is_refused_with_both_settings(save, text):
    path = save(text)
    with pytest.raises(KgebertError, match="line 1: could be a header") as refusal:
        read_graph(path)
    key, name, position = re.search(r"graph_columns.(\w+) to '(\w+)' if it is, or to (\d)", str(refusal.value)).groups()
    assert len(read_triples(path, {key: name})) == 2
    assert len(read_triples(path, {key: position})) == 3


def test_pairs_to_search_need_not_be_connected(save):
    assert len(read_edges(save("yarrow,fever\nsorrel,gout"), keep_skipped=True)) == 2


@pytest.mark.parametrize("read_file", [read_triples, read_edges])
@pytest.mark.parametrize("degree", [2, 3, 4])
@pytest.mark.parametrize("prefix", ["", "v"])
def test_a_regular_adjacency_list_is_refused_until_it_is_renamed(save, read_file, degree, prefix):
    graph = nx.random_regular_graph(degree, 12, seed=degree)
    text = "\n".join(" ".join(f"{prefix}{node}" for node in [head, *graph[head]]) for head in graph)
    with pytest.raises(KgebertError, match="adjlist|cannot tell"):
        read_file(save(text, "graph.txt"))
    file = read_graph(save(text, "graph.adjlist"))
    assert file.count_used_rows() == file.dropped["duplicate"] == graph.number_of_edges()


def test_random_graphs_without_a_header_are_not_refused(save):
    rng = random.Random(0)
    for node_count in (5, 20, 60):
        nodes = [f"place {letter}{other}" for letter in "abcdefgh" for other in "abcdefgh"][:node_count]
        triples = [(rng.choice(nodes), rng.choice(["near", "north_of"]), rng.choice(nodes)) for _ in range(80)]
        assert read_triples(save("\n".join(map("\t".join, triples)))).rows() == triples


def test_a_row_that_starts_like_a_comment_is_data(save):
    triples = [
        ("# 9 Tram", "runs_to", "Quay"),
        ("Night Bus", "runs_to", "Quay"),
        ("% Bar", "stands_in", "Old Town"),
        ("#4 Dock", "built_by", "Ada"),
    ]
    lines = [*map("\t".join, triples), "# a note", "# Night Bus\truns_to\tMoor"]
    file = read_graph(save("\n".join(lines)))
    assert file.triples.rows() == triples
    assert (file.rows_read, file.dropped) == (5, {"comment": 1})


def test_comments_with_delimiters_are_not_data(save):
    snap_text = "# Nodes: 3\tEdges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n# 7\t8"
    assert read_edges(save(snap_text)).rows() == [("1", "2"), ("2", "3")]
    assert len(read_triples(save("owl,eats,vole\n# birds, fish, and others\nowl,eats,mouse"))) == 2


@pytest.mark.parametrize("delimiter", ["|", ";", " | "])
def test_commas_within_names_are_not_delimiters(save, delimiter):
    triples = [(f"Marl, Ada {number}", "knows", f"Tarn, Ned {number}") for number in range(3)]
    assert read_triples(save("\n".join(map(delimiter.join, triples)))).rows() == triples


@pytest.mark.parametrize("name", ["graph.json", "graph.jsonl"])
def test_an_integer_among_fractions_stays_an_integer(save, name):
    records = [
        {"head": "Petrel", "relation": "draught", "tail": 2.5},
        {"head": "Curlew", "relation": "year", "tail": 1904},
    ]
    text = json.dumps(records) if name.endswith("json") else "\n".join(map(json.dumps, records))
    assert read_triples(save(text, name))["tail"].to_list() == ["2.5", "1904"]
