"""The RDF reader: what a file asserts is kept, nothing else is, and every statement is accounted for."""

import http.server
import random
import threading

import pyoxigraph as ox
import pytest

from kgebert.base.errors import KgebertError
from kgebert.bundle.typed_graph import NodeKind
from kgebert.pipeline.graph.formats.dispatch import read_graph, read_names
from kgebert.pipeline.graph.formats.graph_file import ROLES, UNTYPED_LITERAL
from kgebert.pipeline.graph.formats.rdf import read_rdf

# The default prefix gives relative IRIs, so that `:kiln` has the id "kiln".
PREFIXES = """@prefix : <relative:/> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
@prefix wd: <http://www.wikidata.org/entity/> . @prefix wdt: <http://www.wikidata.org/prop/direct/> .
@prefix wikibase: <http://wikiba.se/ontology#> . @prefix dc: <http://purl.org/dc/terms/> .
@prefix obo: <http://purl.obolibrary.org/obo/> . @prefix oio: <http://www.geneontology.org/formats/oboInOwl#> .
"""
XML_OPENING = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="urn:e:">\n'
XML_STATEMENT = '<rdf:Description rdf:about="urn:a"><e:p rdf:resource="urn:b"/></rdf:Description>\n'


@pytest.fixture
def read_turtle(save):
    def read_and_check_counts(text, extension="ttl"):
        file = read_rdf(save(PREFIXES + text, f"graph.{extension}"), extension)
        assert file.rows_read == len(list(ox.parse(PREFIXES + text, ox.RdfFormat.from_extension(extension))))
        assert file.rows_read == file.rows_used + file.dropped.total()
        return file

    return read_and_check_counts


@pytest.fixture(scope="module")
def server_url():
    """The URL of a local server that must receive no request."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
    assert not requests


def format_triples(file):
    return sorted(" ".join(row) for row in file.triples.select(ROLES).iter_rows())


def get_names(file, node_id):
    return file.names.filter(id=node_id)["name"].to_list()


OBO_ONTOLOGY = """format-version: 1.2
import: SERVER/more.obo

[Term]
id: Z:1
name: bird
def: "A feathered animal." []

[Term]
id: Z:2
name: barn owl
synonym: "white owl" EXACT []
synonym: "night bird" BROAD []
is_a: Z:1 ! bird
created_by: importer

[Term]
id: Z:3
name: wing
relationship: Z:9 Z:1

[Term]
id: Z:4
name: obsolete roc
is_a: Z:1
is_obsolete: true

[Typedef]
id: Z:9
name: part of
def: "From a part to its whole." []
"""
OWL_ONTOLOGY = """obo:z.owl a owl:Ontology ; owl:imports <SERVER/more.owl> .
obo:Z_1 a owl:Class ; rdfs:label "Vogel"@de, "bird"@en-GB ; rdfs:subClassOf owl:Thing ;
  obo:IAO_0000115 "A feathered animal." .
obo:Z_2 oio:hasExactSynonym "white owl" ; rdfs:label "barn owl" ; oio:hasBroadSynonym "night bird" ;
  rdfs:subClassOf obo:Z_1 ; oio:created_by "importer" .
[] a owl:Axiom ; owl:annotatedSource obo:Z_2 ; owl:annotatedTarget "white owl" ; oio:hasDbXref "B:1" .
obo:Z_3 rdfs:label "wing" ; rdfs:subClassOf [ a owl:Restriction ; owl:onProperty obo:Z_9 ; owl:someValuesFrom obo:Z_1 ].
obo:Z_4 rdfs:label "obsolete roc" ; rdfs:subClassOf obo:Z_1 ; owl:deprecated true .
obo:Z_9 a owl:ObjectProperty ; rdfs:label "part of" ; obo:IAO_0000115 "From a part to its whole." .
"""


@pytest.mark.parametrize("name", ["z.obo", "z.obo.gz", "z.ttl", "z.nt", "z.rdf", "z.jsonld", "rdf.owl.gz", "ttl.owl"])
def test_every_syntax_gives_the_same_graph(save, server_url, name):
    text = (OBO_ONTOLOGY if ".obo" in name else PREFIXES + OWL_ONTOLOGY).replace("SERVER", server_url)
    if rdf_format := ox.RdfFormat.from_extension(name.split(".")[name.startswith("z")]):
        text = ox.serialize(ox.parse(text, ox.RdfFormat.TURTLE), format=rdf_format).decode()
    path = save("\ufeff" + text.replace("\n", "\r\n"), name)
    file = read_graph(path)
    assert format_triples(file) == [
        "Z:1 definition A feathered animal.",
        "Z:2 broad_synonym night bird",
        "Z:2 is_a Z:1",
        "Z:3 part of Z:1",
    ]
    names = [get_names(file, f"Z:{number}") for number in range(1, 5)]
    assert names == [["bird"], ["barn owl", "white owl"], ["wing"], []]
    assert file.relation_descriptions == {"part of": "From a part to its whole."}
    assert read_names(path).equals(file.names)
    assert file.count_used_rows() > 0
    assert "obsolete_term 3" in file.notes[0]


def test_literals_keep_their_types(read_turtle):
    file = read_turtle("""
        :kiln :built "1802"^^xsd:gYear ; :fired "2020-05-01T09:00:00Z"^^xsd:dateTime ; :opens "08:30:00"^^xsd:time ;
          :shelves 12 ; :volume 2.5e0 ; :lit "0"^^xsd:boolean ; :fuel "peat"@en, "Torf"@de ; :motto "Feu"@fr ;
          :plot "77" ; :note " two\\n lines " ; :remark " " .
    """)
    assert sorted(file.triples.select("relation", "tail", "tail_kind").rows()) == [
        ("built", "1802", NodeKind.DATE),
        ("fired", "2020-05-01T09:00:00Z", NodeKind.DATE),
        ("fuel", "peat", NodeKind.STRING),
        ("lit", "false", NodeKind.BOOLEAN),
        ("motto", "Feu", NodeKind.STRING),
        ("note", "two lines", UNTYPED_LITERAL),
        ("opens", "08:30:00", NodeKind.TIME),
        ("plot", "77", UNTYPED_LITERAL),
        ("shelves", "12", NodeKind.NUMBER),
        ("volume", "2.5e0", NodeKind.NUMBER),
    ]
    assert file.dropped == {"other_language": 1, "empty_value": 1}


def test_classes_and_subclass_edges(read_turtle):
    file = read_turtle("""
        :k1 a :Kiln, owl:NamedIndividual . :Kiln a owl:Class ; rdfs:subClassOf :Oven ; owl:equivalentClass :Furnace .
        :k2 wdt:P31 :Oast . :Oast wdt:P279 :Kiln .
    """)
    class_edges = file.triples.filter(tail_kind=int(NodeKind.CLASS)).select(ROLES).rows()
    assert class_edges == [("k1", "instance_of", "Kiln"), ("k2", "P31", "Oast")]
    expected = {("Kiln", "Oven"), ("Oast", "Kiln"), ("Kiln", "Furnace"), ("Furnace", "Kiln")}
    assert set(file.subclass_edges.rows()) == expected
    assert (file.dropped, file.notes) == ({"declaration": 2}, [])


HAS_LID = "[ a owl:Restriction ; owl:onProperty :has ; owl:someValuesFrom :Lid ]"
VESSEL_WITH_LID = f"[ a owl:Class ; owl:intersectionOf ( :Vessel {HAS_LID} ) ]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f":Jar rdfs:subClassOf {VESSEL_WITH_LID}", ["Jar has Lid", "Jar is_a Vessel"]),
        (f":Jar owl:equivalentClass {VESSEL_WITH_LID}", ["Jar has Lid", "Jar is_a Vessel"]),
        (f"{VESSEL_WITH_LID} owl:equivalentClass :Jar", ["Jar has Lid", "Jar is_a Vessel"]),
        (f":Jar owl:intersectionOf ( :Pot {VESSEL_WITH_LID} )", ["Jar has Lid", "Jar is_a Pot", "Jar is_a Vessel"]),
        (f":j1 a {VESSEL_WITH_LID}", ["j1 has Lid", "j1 instance_of Vessel"]),
        (f":Set rdfs:subClassOf [ owl:onProperty :has ; owl:someValuesFrom {VESSEL_WITH_LID} ]", ["Set has Vessel"]),
        (":Jar owl:onProperty :has ; owl:someValuesFrom :Lid", ["Jar has Lid"]),
        (":Jar rdfs:subClassOf [ owl:onProperty :lids ; owl:hasValue 1 ]", ["Jar lids 1"]),
        (
            ":Jar rdfs:subClassOf [ owl:onProperty :has ; owl:qualifiedCardinality 10 ; owl:onClass :Rib ]",
            ["Jar has Rib"],
        ),
        (":Jar rdfs:subClassOf [ owl:onProperty [ owl:inverseOf :fits ] ; owl:someValuesFrom :Lid ]", ["Lid fits Jar"]),
        (":Pot owl:equivalentClass [ owl:unionOf ( :Jar :Urn ) ]", ["Jar is_a Pot", "Urn is_a Pot"]),
        (":Pot owl:disjointUnionOf ( :Jar :Urn )", ["Jar is_a Pot", "Urn is_a Pot"]),
        (":Glaze owl:equivalentClass [ owl:oneOf ( :ash ) ]", ["ash instance_of Glaze"]),
    ],
)
def test_class_expressions_give_their_edges(read_turtle, text, expected):
    assert format_triples(read_turtle(f"{text} .")) == expected


@pytest.mark.parametrize(
    "text",
    [
        ":Jar rdfs:subClassOf [ owl:onProperty :has ; owl:qualifiedCardinality 0 ; owl:onClass :Lid ]",
        ":Jar rdfs:subClassOf [ owl:onProperty :has ; owl:minQualifiedCardinality 0 ; owl:onClass :Lid ]",
        ":Jar rdfs:subClassOf [ owl:onProperty :has ; owl:maxQualifiedCardinality 2 ; owl:onClass :Lid ]",
        ":Jar rdfs:subClassOf [ owl:onProperty :has ; owl:allValuesFrom :Lid ]",
        ":Jar rdfs:subClassOf [ owl:onProperty :has ; owl:someValuesFrom [ owl:unionOf ( :Lid :Cork ) ] ]",
        ":Jar rdfs:subClassOf [ owl:onProperty :has ; owl:someValuesFrom owl:Thing ]",
        f":Jar rdfs:subClassOf [ owl:complementOf {HAS_LID} ]",
        ":Jar rdfs:subClassOf [ owl:unionOf ( :Pot :Box ) ]",
        f":Jar owl:disjointWith {VESSEL_WITH_LID}",
        f"{VESSEL_WITH_LID} rdfs:subClassOf :Jar",
        "[] a owl:AllDisjointClasses ; owl:members ( :Jar :Urn )",
        ":near owl:propertyChainAxiom ( :in :has )",
        ":Jar rdfs:subClassOf _:loop . _:loop owl:intersectionOf _:cell . _:cell rdf:first _:loop ; rdf:rest _:cell",
    ],
)
def test_axioms_that_entail_no_edge_are_dropped_with_a_note(read_turtle, text):
    file = read_turtle(f"{text} .")
    assert (format_triples(file), file.rows_used) == ([], 0)
    assert "unsupported_axiom" in file.notes[0]


@pytest.mark.parametrize(
    ("extension", "text"),
    [
        ("n3", ":ida :suspects { :kiln :is :cracked } . { :kiln :is :cold } => { :ida :is :away } ."),
        ("ttl", "<< :kiln :is :cracked >> :accordingTo :ida ."),
        ("ttl", ":ida :suspects <<( :kiln :is :cracked )>> ."),
        ("ttl", ":ida :suspects [ rdf:subject :kiln ; rdf:predicate :is ; rdf:object :cracked ] ."),
        ("ttl", "[] owl:sourceIndividual :ida ; owl:assertionProperty :owns ; owl:targetIndividual :kiln ."),
        ("ttl", ":claim wikibase:rank wikibase:DeprecatedRank ; :value :cracked . :kiln :claims :claim ."),
    ],
)
def test_statements_that_are_not_asserted_give_no_edge(save, extension, text):
    file = read_graph(save(f"{PREFIXES}:ida :fires :kiln . {text}", f"graph.{extension}"))
    assert (format_triples(file), file.count_used_rows()) == (["ida fires kiln"], 1)
    assert "dropped statements" in file.notes[0]


def test_named_graphs_are_merged(read_turtle):
    file = read_turtle(":g1 { :ida :fires :kiln } _:g2 { :ida :fires :kiln, :oven }", "trig")
    assert (format_triples(file), file.dropped) == (["ida fires kiln", "ida fires oven"], {"duplicate": 1})


def test_lists_are_flattened(read_turtle):
    file = read_turtle(':jar :madeBy ( :ida :jon ) ; :size ( ( 3 4 ) "tall" ) ; :flaws () .')
    assert format_triples(file) == ["jar madeBy ida", "jar madeBy jon", "jar size 3", "jar size 4", "jar size tall"]
    assert file.dropped == {"empty_value": 1}


def test_blank_nodes_are_stable_and_local_to_their_file(read_turtle):
    def get_blank_node(text):
        triples = read_turtle(text).triples
        assert triples.filter(relation="address")["tail"].equals(triples.filter(relation="town")["head"])
        return triples.filter(relation="town")["head"].item()

    ida_address = get_blank_node(':ida :address [ :town "Wick" ] .')
    assert ida_address == get_blank_node(':ida :address [ :town "Wick" ] .')
    assert ida_address != get_blank_node(':jon :address [ :town "Wick" ] .')


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (':title "Glazer"', ["IdaRoe"]),
        ('dc:title "Ida"', ["Ida", "IdaRoe"]),
        ('skos:altLabel "Roe" ; rdfs:label "Ida"', ["Ida", "Roe", "IdaRoe"]),
        ('rdfs:label "Ida"@mul, "Ида"@ru ; skos:altLabel "Roe"@en', ["Ida", "Roe", "IdaRoe"]),
        ('rdfs:label "Ida"@mul, "Ida Roe"@en', ["Ida Roe", "Ida", "IdaRoe"]),
        ('rdfs:label "Ида"@ru', ["IdaRoe", "Ида"]),
        (':nick "Ida" . :nick rdfs:subPropertyOf rdfs:label', ["Ida", "IdaRoe"]),
    ],
)
def test_node_names(read_turtle, text, expected):
    assert get_names(read_turtle(f":IdaRoe :fires :kiln ; {text} ."), "IdaRoe") == expected


def test_a_job_title_is_a_value(read_turtle):
    assert format_triples(read_turtle(':ida :title "Glazer" .')) == ["ida title Glazer"]


@pytest.mark.parametrize(
    ("iri", "expected"),
    [
        ("http://example.org/resource/Salt/Ash_Pottery", "Salt/Ash Pottery"),
        ("http://example.org/resource/potter/ida", "ida"),
        ("http://example.org/resource/Category:Wood_kilns", "Category:Wood kilns"),
        ("http://example.org/places#Caf%C3%A9", "Café"),
        ("http://example.org/Wick/", "Wick"),
        ("urn:town:Wick", "Wick"),
    ],
)
def test_the_local_name_of_an_iri_is_a_name(read_turtle, iri, expected):
    assert get_names(read_turtle(f"<{iri}> :near :kiln ."), iri) == [expected]


def test_skos_xl_labels(read_turtle):
    file = read_turtle("""
        :c1 a skos:Concept ; xl:prefLabel :l1 .
        :c2 a skos:Concept ; xl:altLabel [ xl:literalForm "china clay" ] ; xl:prefLabel :l2 ; skos:broader :c1 .
        :l1 a xl:Label ; xl:literalForm "clay"@en ; dc:created "2001"^^xsd:gYear .
        :l2 xl:literalForm "kaolin"@en .
    """)
    assert format_triples(file) == ["c2 broader c1"]
    assert file.names.rows() == [("c1", "clay"), ("c2", "kaolin"), ("c2", "china clay")]
    assert (file.dropped, file.notes) == ({"declaration": 2, "label_metadata": 2}, [])


@pytest.mark.parametrize("declaration", ["", "a wikibase:Property ; wikibase:directClaim wdt:P77 ;"])
def test_wikidata_property_labels(read_turtle, declaration):
    file = read_turtle(f"""
        :kiln wdt:P77 :peat .
        wd:P77 {declaration} rdfs:label "burns"@en, "brennt"@de ; <http://schema.org/description> "its fuel"@en .
    """)
    assert (format_triples(file), file.relation_descriptions) == (["kiln burns peat"], {"burns": "its fuel"})


def test_statements_about_properties_are_edges(read_turtle):
    file = read_turtle("""
        :p1 a rdf:Property ; rdfs:label "fires" ; rdfs:comment "Heats a kiln." ; rdfs:range :Kiln ;
          :domainIncludes :Potter ; rdfs:subPropertyOf :uses .
    """)
    expected = ["p1 comment Heats a kiln.", "p1 domainIncludes Potter", "p1 range Kiln", "p1 subPropertyOf uses"]
    assert (format_triples(file), set(get_names(file, "p1"))) == (expected, {"fires"})


def test_a_vocabulary_file_names_the_relations_of_other_files(save):
    path = save(f'{PREFIXES}<http://example.org/p1> a rdf:Property ; rdfs:label "fires" .', "vocabulary.ttl")
    assert read_names(path).rows() == [("p1", "fires")]


def test_properties_with_the_same_local_name_stay_distinct(read_turtle):
    file = read_turtle(":ida <http://example.org/guild/1.0/status> :master ; :status :single . :jon :status :single .")
    assert format_triples(file) == ["ida status (guild) master", "ida status single", "jon status single"]


@pytest.mark.parametrize("extension", ["nt", "ttl", "rdf", "jsonld"])
def test_a_random_graph_survives_serialization(save, extension):
    rng = random.Random(extension)
    nodes = [f"http://example.org/n{index}" for index in range(12)]
    values = [
        (7, NodeKind.NUMBER),
        (True, NodeKind.BOOLEAN),
        ('a "b" <c> & é', UNTYPED_LITERAL),
        (nodes[0], UNTYPED_LITERAL),
    ]
    tails = [(ox.NamedNode(node), NodeKind.ENTITY) for node in nodes] + [(ox.Literal(v), kind) for v, kind in values]
    rows = [(rng.choice(nodes), f"r{rng.randrange(3)}", *rng.choice(tails)) for _ in range(150)]
    triples = [ox.Triple(ox.NamedNode(head), ox.NamedNode(f"urn:x:{name}"), tail) for head, name, tail, _ in rows]
    text = ox.serialize(triples, format=ox.RdfFormat.from_extension(extension)).decode()
    file = read_graph(save(text, f"graph.{extension}"))
    expected = {(head, name, tail.value, kind) for head, name, tail, kind in rows}
    assert sorted(file.triples.rows()) == sorted(expected)
    assert (file.count_used_rows(), file.dropped) == (len(expected), {"duplicate": len(rows) - len(expected)})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.ttl", "<a> <b> <c> .\n<a> <b>", "line 2: not valid Turtle"),
        ("g.n3", "{ ?potter <fires> ?kiln } => { ?potter a <Potter> } .", "variables are not allowed"),
        ("g.nt", "", "holds no|has no"),
        ("g.rdf", XML_OPENING + XML_STATEMENT, "line 3: not valid RDF/XML: the file is truncated"),
        ("g.rdf", XML_OPENING + XML_STATEMENT + '<rdf:Description rdf:about="urn:c">', "the file is truncated"),
        ("g.rdf", XML_OPENING + "<e:a></e:b>", "line 2: not valid RDF/XML: mismatched tag"),
        ("g.owl", '<Ontology xmlns="http://www.w3.org/2002/07/owl#"><Declaration/></Ontology>', "not rdf:RDF"),
        ("g.rdf", '<!DOCTYPE r [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><r>&b;</r>', "built from several"),
        ("g.jsonld", '{"@context": "SERVER/context", "@id": "a"}', "a remote @context is never fetched"),
        ("g.rdf", f'<!DOCTYPE r [<!ENTITY e SYSTEM "SERVER/e">]>{XML_OPENING}&e;</rdf:RDF>', "not valid RDF/XML"),
    ],
)
def test_invalid_files_are_rejected(save, server_url, name, text, cause):
    with pytest.raises(KgebertError, match=f"{name}.*({cause})"):
        read_graph(save(text.replace("SERVER", server_url), name))
