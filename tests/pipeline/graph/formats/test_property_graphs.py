"""Property graphs in every format, against the graph that was written."""

import csv
import io
import json
import random

import networkx as nx
import pytest

from kgebert.api.validation import check_graph
from kgebert.base.errors import KgebertError
from kgebert.bundle.node_kind import NodeKind
from kgebert.pipeline.graph.formats.dispatch import read_edges, read_graph, read_graph_files
from kgebert.pipeline.graph.formats.graph_file import CLASS_RELATION
from kgebert.pipeline.io.import_headers import is_property_graph_export

WEAVERS = "weaverId:ID(Weaver),name,:LABEL\n1,Ada Marl,Weaver\n2,Ned Tarn,Weaver;Dyer\n"
LOOMS = "loomId:ID(Loom),name,width:float\n1,Oak Loom,1.5\n2,Ash Loom,\n"
WORKS_AT = ":START_ID(Weaver),:END_ID(Loom),:TYPE\n1,1,WORKS_AT\n1,2,WORKS_AT\n2,1,WORKS_AT\n"
GRAPHML_START = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'


def read_named_triples(paths, columns=None, name_paths=()):
    """Return the set of triples with display names in place of ids, and assert the row counts."""
    files, name_tables = read_graph_files(paths, columns, name_paths)
    names = {}
    for table in [*name_tables.values(), *(file.names for file in files)]:
        names = dict(table.reverse().iter_rows()) | names
    triples = set()
    for file in files:
        assert file.rows_read == file.count_used_rows() + file.dropped.total()
        for head, relation, tail, *kind in file.triples.iter_rows():
            is_literal = bool(kind) and kind[0] >= NodeKind.STRING
            triples.add((names.get(head, head), relation, tail if is_literal else names.get(tail, tail)))
    return triples


def build_random_graph(seed):
    rng = random.Random(seed)
    graph = nx.MultiDiGraph()
    for index in range(12):
        values = {"born": rng.randint(1, 12), "active": rng.random() < 0.5, "motto": rng.choice(['a, "b"', "é & <c>"])}
        properties = {key: value for key, value in values.items() if rng.random() < 0.7}
        graph.add_node(index, name=f"Node {index}", label=["Weaver", "Loom"][index % 2], **properties)
    for _ in range(30):
        graph.add_edge(rng.randrange(12), rng.randrange(12), label=rng.choice(["OWNS", "made by"]))
    return graph


def format_value(value):
    return json.dumps(value) if isinstance(value, bool) else str(value)


def format_csv(header, rows):
    text = io.StringIO()
    csv.writer(text).writerows([header.split(","), *([format_value(cell) for cell in row] for row in rows)])
    return text.getvalue()


def get_cells(node):
    return [node.get(key, "") for key in ("name", "label", "born", "active", "motto")]


def write_neo4j(graph):
    """Each label has its own id space, and both number their nodes from 0."""
    labels = ["Weaver", "Loom"]
    files = {}
    for parity, label in enumerate(labels):
        rows = [[index // 2, *get_cells(node)] for index, node in graph.nodes(data=True) if index % 2 == parity]
        files[f"{label}.csv"] = format_csv(f":ID({label}),name,:LABEL,born:int,active:boolean,motto", rows)
        for tail_parity, tail_label in enumerate(labels):
            edges = [edge for edge in graph.edges(data="label") if (edge[0] % 2, edge[1] % 2) == (parity, tail_parity)]
            rows = [[head // 2, relation, tail // 2] for head, tail, relation in edges]
            files[f"{label}{tail_label}.csv"] = format_csv(f":START_ID({label}),:TYPE,:END_ID({tail_label})", rows)
    return files


def write_node_and_edge_files(node_header, edge_header):
    def write_files(graph):
        nodes = [[index, *get_cells(node)] for index, node in graph.nodes(data=True)]
        edges = [[index, *edge] for index, edge in enumerate(graph.edges(data="label"))]
        return {"edges.csv": format_csv(edge_header, edges), "nodes.csv.gz": format_csv(node_header, nodes)}

    return write_files


def write_apoc_csv(graph):
    nodes = [[index, f":{node['label']}", *get_cells(node), "", "", ""] for index, node in graph.nodes(data=True)]
    edges = [[""] * 7 + list(edge) for edge in graph.edges(data="label")]
    return {"all.csv": format_csv("_id,_labels,name,:IGNORE,born,active,motto,_start,_end,_type", nodes + edges)}


def write_apoc_json(graph):
    records = []
    for index, node in graph.nodes(data=True):
        properties = {key: value for key, value in node.items() if key != "label"}
        records.append({"type": "node", "id": str(index), "labels": [node["label"]], "properties": properties})
    for index, (head, tail, label) in enumerate(graph.edges(data="label")):
        endpoints = {"start": {"id": str(head)}, "end": {"id": str(tail)}}
        records.append(
            {"type": "relationship", "id": str(index), "label": label, "properties": {"type": "x"}} | endpoints
        )
    return {"all.json": "\n".join(map(json.dumps, records))}


WRITERS = {
    "Neo4j": write_neo4j,
    "Gremlin": write_node_and_edge_files(
        "~id,name:String,~label,born:Int,active:Bool,motto:String(single)", "~id,~from,~to,~label"
    ),
    "Gephi": write_node_and_edge_files("Id,name,Label,born,active,motto", "Id,Source,Target,Label"),
    "APOC CSV": write_apoc_csv,
    "APOC JSON": write_apoc_json,
    "node-link": lambda graph: {"g.json": json.dumps(nx.node_link_data(graph))},
    "Cytoscape": lambda graph: {"g.cyjs": json.dumps(nx.cytoscape_data(graph))},
    "GraphML": lambda graph: {"g.graphml.gz": "\n".join(nx.generate_graphml(graph))},
}


@pytest.mark.parametrize("format", WRITERS)
def test_a_random_graph_is_read_back(save, format):
    graph = build_random_graph(seed=format)
    expected = {(f"Node {head}", relation, f"Node {tail}") for head, tail, relation in graph.edges(data="label")}
    for _, node in graph.nodes(data=True):
        expected.add((node["name"], CLASS_RELATION, node["label"]))
        expected.update(
            (node["name"], key, format_value(node[key])) for key in ("born", "active", "motto") if key in node
        )
    paths = [save(text, name) for name, text in WRITERS[format](graph).items()]
    triples = {
        (head, relation, tail.lower() if relation == "active" else tail)
        for head, relation, tail in read_named_triples(paths)
        if relation != "value"  # networkx adds the id under this key for Cytoscape
    }
    assert triples == expected
    assert check_graph(paths, "graph-qa")["classes"] == {"Weaver": 6, "Loom": 6}


def test_gml_from_networkx(save):
    graph = nx.DiGraph([("Ada & Co", "Café Loom", {"relation": "owns"})])
    graph.add_node("Ada & Co", founded=1904, type="Firm")
    assert read_named_triples([save("\n".join(nx.generate_gml(graph)), "g.gml.gz")]) == {
        ("Ada & Co", "owns", "Café Loom"),
        ("Ada & Co", "founded", "1904"),
        ("Ada & Co", CLASS_RELATION, "Firm"),
    }


def test_node_files_as_name_tables(save):
    names = [str(save(WEAVERS, "weavers.csv")), str(save(LOOMS, "looms.csv"))]
    report = check_graph(save(WORKS_AT), "graph-qa", {"data.names": names})
    assert (report["triples"], report["concepts"]) == (3, 4)
    assert report["files"][0]["first"][0] == ["Ada Marl", "WORKS_AT", "Oak Loom"]


def test_a_directory_of_node_and_edge_files(save, tmp_path):
    for name, text in {"weavers.csv": WEAVERS, "looms.csv": LOOMS, "works.csv": WORKS_AT}.items():
        save(text, name)
    report = check_graph(tmp_path, "graph-qa")
    assert report["classes"] == {"Weaver": 2, "Loom": 2, "Dyer": 1}
    assert (report["literal_count"], report["rows_read"], report["dropped"]) == (1, 7, {})


@pytest.mark.parametrize(
    ("text", "concept_count"),
    [
        (":START_ID(Weaver),:TYPE,:END_ID(Loom)\n1,USES,1\n1,USES,2\n2,USES,1", 4),
        (":START_ID(Weaver),:END_ID(Loom),shift\nw1,l1,early\nw1,l2,late\nw2,l1,night", 4),
        (":START_ID,:END_ID\n1,2.0\n1,3.0\n2,3.0", 3),
        ("Weaver.id|Loom.id\n1|1\n1|2\n2|1", 4),
        ("Weaver.id|Weaver.id|since\n1|2|1990\n1|3|1991\n2|3|1992", 3),
        ("Source.id,Target.id\n1,2\n1,3\n2,3", 3),
    ],
)
def test_ids_merge_only_within_an_id_space(save, text, concept_count):
    report = check_graph(save(text), "graph-qa")
    assert (report["triples"], report["concepts"], report["relations"]) == (3, concept_count, 1)


@pytest.mark.parametrize(
    ("node_header", "edge_header", "expected"),
    [
        ("Id,Label", "Source,Target,Type,Id,Label,Weight", True),
        ("id,name,label", "from,to,relation", True),
        ("id,name,guild_id", "from,to,relation", False),
        ("id,name", "from_id,to_id,type,amount", False),
    ],
)
def test_an_export_without_reserved_names_is_distinguished_from_a_database(save, node_header, edge_header, expected):
    assert is_property_graph_export([save(node_header, "a.csv"), save(edge_header, "b.csv")]) == expected


def test_an_edge_file_without_types_takes_its_relation_from_its_name(save):
    paths = [save("Weaver.id|Loom.id\n1|1", f"weaver_{relation}_loom_0_0.csv") for relation in ("owns", "rents")]
    assert read_named_triples(paths) == {("Weaver:1", "owns", "Loom:1"), ("Weaver:1", "rents", "Loom:1")}


def test_a_header_in_a_file_of_its_own(save):
    header, _, rows = WORKS_AT.partition("\n")
    header_path = save(header, "works_header.csv")
    assert read_named_triples([save(rows, "works-part1.csv"), header_path]) == read_named_triples([save(WORKS_AT)])
    with pytest.raises(KgebertError, match="works_header.csv: has only a header"):
        read_graph_files([header_path, save(rows, "other.csv")])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([":ID,name\n1,Ada", ":ID,name\n1,Oak Loom"], "the id '1' is 'Oak Loom', but it is 'Ada'"),
        ([":ID,:LABEL\n1,Weaver", ":ID,:LABEL\n1,Loom"], "distinct ids or id spaces"),
        ([":ID,name\n1,Ada\n1,Ned"], "line 3: the id '1' is both 'Ada' and 'Ned'"),
        (["id,name,age\n7,Ada,30", "from,to\n1,2"], "no edge in the other files.*data.tables"),
        ([":ID,name\n1,Marl, Ada"], "line 2: more than 2 fields"),
    ],
)
def test_inconsistent_node_files_are_refused(save, texts, message):
    with pytest.raises(KgebertError, match=message):
        read_graph_files([save(text, f"{index}.csv") for index, text in enumerate(texts)])


def test_every_row_is_accounted_for(save):
    file = read_graph(save(WORKS_AT + ",1,WORKS_AT\n" + WORKS_AT))
    assert (file.rows_read, file.count_used_rows()) == (8, 6)
    assert file.dropped == {"missing_value": 1, "repeated_header": 1}
    document = {"nodes": [{"id": "a"}, {"id": "b"}, {"id": "c"}], "edges": [{"from": "a", "to": "b"}, {"from": "a"}]}
    file = read_graph(save(json.dumps(document), "g.json"))
    assert (file.rows_read, file.count_used_rows(), file.dropped) == (5, 3, {"missing_value": 1, "isolated_node": 1})


@pytest.mark.parametrize(
    ("header", "row", "columns", "literal_keys"),
    [
        ("name,title", "Ada Marl,Foreman", None, {"title"}),
        ("firstName,lastName,title", "Ada,Marl,Foreman", None, {"firstName", "lastName", "title"}),
        ("guildName,weaverName", "Wool Guild,Ada Marl", None, {"guildName"}),
        ("name,known_as", "A. M.,Ada Marl", {"name": "known as"}, {"name"}),
        ("code", "Ada Marl", None, {"code"}),
    ],
)
def test_the_property_that_names_a_node(save, header, row, columns, literal_keys):
    triples = read_named_triples([save(f":ID,:LABEL,{header}\n1,Weaver,{row}")], columns)
    assert {(head, relation) for head, relation, _ in triples} == {
        ("Ada Marl", key) for key in (CLASS_RELATION, *literal_keys)
    }


def test_declared_types_and_lists(save):
    file = read_graph(save(":ID,:LABEL,zip:string,born:date,sizes:int[]\n1,Weaver,0123,1901-02-03,4;5"))
    assert file.triples.select("tail", "tail_kind").rows()[1:] == [
        ("0123", NodeKind.STRING),
        ("1901-02-03", NodeKind.DATE),
        ("4", NodeKind.NUMBER),
        ("5", NodeKind.NUMBER),
    ]


@pytest.mark.parametrize("key", ["name", "id"])
def test_endpoints_that_are_indices(save, key):
    nodes = [{key: name} for name in ("stoat", "vole", "hedge bank")]
    links = [{"source": 0, "target": 1, "type": "hunts"}, {"source": 1, "target": 2, "type": "lives in"}]
    path = save(json.dumps({"nodes": nodes, "links": links}), "g.json")
    assert read_named_triples([path]) == {("stoat", "hunts", "vole"), ("vole", "lives in", "hedge bank")}
    assert read_edges(path).rows() == [("stoat", "vole"), ("vole", "hedge bank")]


def test_nodes_without_ids_stay_apart_if_their_names_are_equal(save):
    document = {"nodes": [{"name": "Ada"}, {"name": "Ada"}], "links": [{"source": 0, "target": 1}]}
    assert check_graph(save(json.dumps(document), "g.json"), "graph-qa")["concepts"] == 2


@pytest.mark.parametrize(("ids", "message"), [([1, 2], "ids or indices"), (["a"], "neither a node's id nor its index")])
def test_ambiguous_endpoints_are_refused(save, ids, message):
    document = {"nodes": [{"id": node_id} for node_id in ids], "links": [{"source": 0, "target": 1}]}
    with pytest.raises(KgebertError, match=message):
        read_graph(save(json.dumps(document), "g.json"))


def test_a_label_beside_a_name_is_a_class_in_a_small_graph(save):
    rows = [("a", "Hunter", "stoat"), ("b", "Prey", "vole"), ("c", "Hunter", "kestrel")]
    nodes = [{"id": node_id, "label": label, "name": name} for node_id, label, name in rows]
    edges = [{"source": head, "target": "b", "label": "hunts"} for head in "ac"]
    assert read_named_triples([save(json.dumps({"nodes": nodes, "edges": edges}), "g.json")]) == {
        ("stoat", "hunts", "vole"),
        ("kestrel", "hunts", "vole"),
        *((name, CLASS_RELATION, label) for _, label, name in rows),
    }


def test_graphml_with_an_unknown_edge_property(save):
    graph = nx.Graph([("STOAT", "VOLE", {"keywords": "prey"})])
    path = save("\n".join(nx.generate_graphml(graph)), "g.xml")
    assert read_named_triples([path]) == {("STOAT", "RelatedTo", "VOLE")}
    assert "not read: 'keywords'" in read_graph(path).notes[0]
    assert read_named_triples([path], {"relation": "keywords"}) == {("STOAT", "prey", "VOLE")}


def test_graphml_from_apoc_with_undeclared_keys(save):
    text = f"""{GRAPHML_START}<key id="serial" for="node" attr.name="serial" attr.type="long"/><graph>
    <node id="n0" labels=":Loom:Antique"><data key="id">Oak Loom</data><data key="serial">9007199254740993</data></node>
    <edge source="n0" target="n0" label="REPLACES"><data key="label">REPLACES</data></edge><hyperedge/>
    </graph></graphml>"""
    path = save(text, "g.graphml")
    assert read_named_triples([path]) == {
        ("Oak Loom", "REPLACES", "Oak Loom"),
        ("Oak Loom", CLASS_RELATION, "Loom"),
        ("Oak Loom", CLASS_RELATION, "Antique"),
        ("Oak Loom", "serial", "9007199254740993"),
    }
    assert read_graph(path).dropped == {"hyperedge": 1}


def test_damaged_files_give_a_graph_or_a_one_line_error(save):
    rng = random.Random(0)
    graph = build_random_graph(0).subgraph(range(4))
    samples = [item for write_files in WRITERS.values() for item in write_files(graph).items()]
    samples.append(("g.gml", "\n".join(nx.generate_gml(graph))))
    fragments = ["", ",", '"', "\n", "null", "[]", "{}", "0", "<", "\\ud800", "\0", "]"]
    error_count = 0
    for name, text in samples * 4:
        offset = rng.randrange(len(text))
        path = save(text[:offset] + rng.choice(fragments) + text[offset + rng.choice([0, 1, 3]) :], name)
        try:
            read_graph(path).count_used_rows()
        except KgebertError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
            error_count += 1
    assert 0 < error_count < 4 * len(samples)
