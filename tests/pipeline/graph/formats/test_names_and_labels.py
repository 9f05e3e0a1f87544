"""Names from name tables, KGTK labels and SPARQL results, as `check --graph` shows them."""

import json

import pytest

from kgebert import Project
from kgebert.api.validation import check_graph
from kgebert.base.errors import KgebertError
from kgebert.bundle.node_kind import NodeKind
from kgebert.pipeline.graph.formats.dispatch import read_graph, read_names

NUMBERED_TRIPLES = "0\t0\t1\n1\t1\t2\n0\t1\t2\n3\t0\t1\n"
ENTITY_DICTIONARY = "0\tstoat\n1\tvole\n2\thedge bank\n3\tkestrel\n"
KGTK_CLAIMS = "id\tnode1\tlabel\tnode2\nc1\tQ71\tP5\tQ73\nc2\tQ72\tP5\tQ73\n"
KGTK_LABELS = "node1\tlabel\tnode2\nQ71\tlabel\t'Low Forge'@en\nQ73\tlabel\t'Sedge Beck'@en\nP5\tlabel\t'lies on'@en\n"
NAMESPACE = "http://example.org/"


def get_first_triples(graph, names=()):
    report = check_graph(graph, "graph-qa", {"data.names": list(map(str, names))})
    return [tuple(triple) for triple in report["files"][0]["first"]]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("file_name", ["relations.dict", "b.dict"])
@pytest.mark.parametrize("unused_row", ["", "2\tavoids\n"])
def test_numbered_relations_and_entities_get_their_own_names(save, order, file_name, unused_row):
    tables = [save(ENTITY_DICTIONARY, "a.dict"), save(f"0\thunts\n1\tlives_in\n{unused_row}", file_name)]
    triples = get_first_triples(save(NUMBERED_TRIPLES), tables[::order])
    assert triples[:2] == [("stoat", "hunts", "vole"), ("vole", "lives_in", "hedge bank")]


def test_entity_names_never_name_relations(save):
    triples = get_first_triples(save(NUMBERED_TRIPLES), [save(ENTITY_DICTIONARY, "a.dict")])
    assert triples[:2] == [("stoat", "0", "vole"), ("vole", "1", "hedge bank")]


def test_a_column_of_relation_names_does_not_name_nodes(save):
    text = "head_id,head_name,relation_id,relation_name,tail_id\n1,stoat,2,hunts,2\n"
    assert get_first_triples(save(text)) == [("stoat", "hunts", "2")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("n.csv", "id,label,name\n1,village,Aldmoor\n2,town,Brayford"),
        ("n.csv", "id,name,title\n1,Aldmoor,Parish\n2,Brayford,Borough"),
        ("n.csv", "~id,~label,name:string\n1,village,Aldmoor\n2,village,Brayford"),
        ("n.csv", "placeId:ID,:LABEL,name\n1,Village,Aldmoor\n2,Town,Brayford"),
        ("n.jsonl", '{"label":"GPE","pattern":"Aldmoor","id":"1"}\n{"label":"GPE","pattern":"Brayford","id":"2"}'),
    ],
)
def test_a_type_is_not_a_name(save, name, text):
    names = read_names(save(text, name))
    assert names.filter(names["id"].is_in(["1", "2"])).rows() == [("1", "Aldmoor"), ("2", "Brayford")]


def test_a_table_with_only_types_is_refused(save):
    with pytest.raises(KgebertError, match="'label', such as 'village', so it holds types"):
        read_names(save("id,label,place\n1,village,Aldmoor\n2,village,Brayford\n3,village,Colby"))


def test_an_iri_in_a_name_table_gives_its_local_name(save):
    iri = f"{NAMESPACE}resource/Caf%C3%A9_Row"
    assert read_names(save(f"7\t{iri}\n8\tplain name")).rows() == [("7", "Café Row"), ("7", iri), ("8", "plain name")]


@pytest.mark.parametrize("has_edge_ids", [False, True])
def test_kgtk_labels_in_a_file_of_their_own(save, has_edge_ids):
    header, *rows = KGTK_LABELS.splitlines()
    if has_edge_ids:
        header, rows = f"{header}\tid", [f"{row}\tl{index}" for index, row in enumerate(rows)]
    claims, labels = save(KGTK_CLAIMS, "claims.tsv"), save("\n".join([header, *rows]), "labels.tsv")
    expected = ("Low Forge", "lies on", "Sedge Beck")
    assert get_first_triples([claims, labels])[0] == get_first_triples(claims, [labels])[0] == expected


def test_kgtk_texts_and_dates_are_literals(save):
    rows = ["description\t'a forge'@en", "description\t'eine Schmiede'@de", "P571\t^1790-01-01T00:00:00Z/9"]
    file = read_graph(save(KGTK_LABELS + "".join(f"Q71\t{row}\n" for row in rows)))
    assert file.triples.rows() == [
        ("Q71", "description", "a forge", NodeKind.STRING),
        ("Q71", "P571", "1790", NodeKind.DATE),
    ]
    assert (file.rows_read, file.count_used_rows(), file.dropped) == (6, 5, {"other_language": 1})


def test_sparql_csv_with_labels(save):
    header = "subject,subjectLabel,predicate,predicateLabel,object,objectLabel"
    row = f"{NAMESPACE}Q71,Low Forge,{NAMESPACE}P5,lies on,{NAMESPACE}Q73,Sedge Beck"
    assert get_first_triples(save(f"{header}\n{row}")) == [("Low Forge", "lies on", "Sedge Beck")]


@pytest.mark.parametrize(
    "text",
    [
        f"item,itemLabel,stream\n{NAMESPACE}Q71,Low Forge,{NAMESPACE}Q73\n",
        f'?item\t?itemLabel\t?stream\n<{NAMESPACE}Q71>\t"Low Forge"@en\t<{NAMESPACE}Q73>\n',
    ],
)
def test_two_sparql_variables_are_an_edge(save, text):
    assert get_first_triples(save(text)) == [("Low Forge", "stream", f"{NAMESPACE}Q73")]


def test_sparql_statements_are_read_as_rdf(save):
    forge, lies_on, beck = (f"{NAMESPACE}{name}" for name in ("Forge", "liesOn", "Beck"))
    label = "http://www.w3.org/2000/01/rdf-schema#label"
    tsv_text = f'?s\t?p\t?o\n<{forge}>\t<{lies_on}>\t<{beck}>\n<{forge}>\t<{label}>\t"Low Forge"@en\n'
    terms = {iri: {"type": "uri", "value": iri} for iri in (forge, lies_on, beck, label)}
    bindings = [
        {"s": terms[forge], "p": terms[lies_on], "o": terms[beck]},
        {"s": terms[forge], "p": terms[label], "o": {"type": "literal", "value": "Low Forge", "xml:lang": "en"}},
    ]
    json_text = json.dumps({"head": {"vars": ["o", "p", "s"]}, "results": {"bindings": bindings}}, indent=1)
    json_ld_text = json.dumps(
        {"@context": {"@vocab": NAMESPACE}, "@id": forge, label: "Low Forge", "liesOn": {"@id": beck}}
    )
    for path in (save(tsv_text, "a.tsv"), save(json_text, "b.json"), save(json_ld_text, "c.json")):
        assert get_first_triples(path) == [("Low Forge", "liesOn", "Beck")]


def test_names_are_linked_without_spacy(save, tmp_path):
    graph_paths = [
        save(KGTK_CLAIMS, "claims.tsv"),
        save("~id,~from,~to,~label\n9,1,2,road", "edges.csv"),
        save('{"nodes": [{"name": "stoat"}, {"name": "vole"}], "links": [{"source": 0, "target": 1}]}', "g.json"),
    ]
    name_paths = [
        save(KGTK_LABELS, "labels.tsv"),
        save("~id,~label,name:string\n1,village,Aldmoor", "nodes.csv"),
        save(f"2\t{NAMESPACE}Bray_Ford", "iris.tsv"),
    ]
    settings = {"data.triples": graph_paths, "data.names": name_paths}
    project = Project(config="graph-qa", workdir=tmp_path / "work", jobs=1, settings=settings)
    mentions = project.ground("A stoat ran from Low Forge by the village of Aldmoor to Bray Ford")
    assert [mention["name"] for mention in mentions] == ["stoat", "Low Forge", "Aldmoor", "Bray Ford"]
