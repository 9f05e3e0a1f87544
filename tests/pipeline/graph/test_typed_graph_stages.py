"""The typed graph through the merge, index and links stages."""

import csv
import datetime
import random
from xml.sax.saxutils import escape

import numpy as np
import polars as pl
import pytest

from kgebert import KgebertError
from kgebert.api.validation import check_graph
from kgebert.bundle.typed_graph import NodeKind
from kgebert.pipeline.graph.formats.graph_file import GraphFile
from kgebert.pipeline.graph.merge import GraphMerger
from kgebert.pipeline.settings import GraphSettings

# Property -> its type in Neo4j, GraphML and XSD.
PROPERTY_TYPES = {
    "weight": ("float", "double", "double"),
    "floors": ("int", "int", "integer"),
    "opened": ("date", "string", "date"),
    "heated": ("boolean", "boolean", "boolean"),
    "motto": ("string", "string", "string"),
}
CLASS_PROPERTIES = {"potter": ("weight", "motto"), "kiln": ("floors", "opened", "heated")}
TURTLE_PREFIXES = (
    "@prefix : <http://example.org/> .\n@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .\n"
    "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n"
)


def list_facts(graph):
    """Return the sorted (head name, relation, tail kind, tail name or value) of the forward edges."""
    adjacency = graph.adjacency
    names = adjacency.names.to_pylist()
    heads, relations, starts, sizes = adjacency.list_edge_groups(np.arange(len(names)))
    facts = []
    for group, tail in zip(*adjacency.gather_tails(starts, sizes), strict=True):
        if (relation := relations[group]) < adjacency.relation_count:
            label = "class" if relation in graph.class_relations else adjacency.labels[relation]
            value = names[tail] if graph.kinds[tail] <= NodeKind.STRING else round(float(graph.values[tail]), 6)
            facts.append((names[heads[group]], label, NodeKind(graph.kinds[tail]).name, value))
    return sorted(facts)


def generate_graph(seed):
    """Return {(class, key): properties} and (head, relation, tail) edges. Both classes have the same keys."""
    rng = random.Random(seed)
    nodes = {}
    for class_name, properties in CLASS_PROPERTIES.items():
        for key in range(1, rng.randint(4, 9)):
            values = {
                "weight": rng.randint(-500, 500) / 4,
                "floors": rng.randint(2, 9),
                "opened": datetime.date(1990, 1, 1) + datetime.timedelta(rng.randrange(9000)),
                "heated": rng.random() < 0.5,
                "motto": rng.choice(["Slow & sure", 'Say "fire", then wait', "Über <alles>", "kiln", "Ünal kiln 1"]),
            }
            nodes[class_name, key] = {"name": f"Ünal {class_name} {key}"}
            nodes[class_name, key] |= {name: values[name] for name in properties if key == 1 or rng.random() < 0.8}
    potters, kilns = ([node for node in nodes if node[0] == class_name] for class_name in CLASS_PROPERTIES)
    edges = {(potters[0], "mentor", potters[0])}
    edges |= {(potter, "mentor", rng.choice(potters)) for potter in potters[1::2]}
    edges |= {(potter, "kiln", rng.choice(kilns)) for potter in potters[1:]}
    edges |= {(rng.choice(potters), "visits", rng.choice(kilns)) for _ in range(8)}
    return nodes, sorted(edges)


def list_expected_facts(nodes, edges):
    facts = [(nodes[head]["name"], relation, "ENTITY", nodes[tail]["name"]) for head, relation, tail in edges]
    for (class_name, _), properties in nodes.items():
        facts.append((properties["name"], "class", "CLASS", class_name))
        for name, value in list(properties.items())[1:]:
            kind = {"opened": "DATE", "heated": "BOOLEAN", "motto": "STRING"}.get(name, "NUMBER")
            if kind == "DATE":
                year_length = datetime.date(value.year, 12, 31).timetuple().tm_yday
                value = round(value.year + (value.timetuple().tm_yday - 1) / year_length, 6)
            facts.append((properties["name"], name, kind, value))
    return sorted(facts)


def format_value(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *([format_value(cell) for cell in row] for row in rows)])
    return path


def list_rows(nodes, class_name):
    columns = ("name", *CLASS_PROPERTIES[class_name])
    return [[node[1], *(nodes[node].get(name, "") for name in columns)] for node in nodes if node[0] == class_name]


def write_tables(directory, nodes, edges):
    references = {(head[1], relation): tail[1] for head, relation, tail in edges}
    potter_rows = [
        [*row, references.get((row[0], "mentor"), ""), references.get((row[0], "kiln"), "")]
        for row in list_rows(nodes, "potter")
    ]
    write_csv(directory / "potters.csv", ["id", "name", "weight", "motto", "mentor_id", "kiln_id"], potter_rows)
    write_csv(directory / "kilns.csv", ["id", "name", *CLASS_PROPERTIES["kiln"]], list_rows(nodes, "kiln"))
    visits = [(head[1], tail[1]) for head, relation, tail in edges if relation == "visits"]
    write_csv(directory / "visits.csv", ["potter_id", "kiln_id"], visits)
    return {"tables": [directory]}


def write_parquet_tables(directory, nodes, edges):
    write_tables(directory, nodes, edges)
    for path in list(directory.iterdir()):
        pl.read_csv(path, try_parse_dates=True).write_parquet(path.with_suffix(".parquet"))
        path.unlink()
    return {"tables": [directory]}


def write_neo4j_files(directory, nodes, edges):
    paths = []
    for class_name, properties in CLASS_PROPERTIES.items():
        header = [f":ID({class_name})", "name", *(f"{name}:{PROPERTY_TYPES[name][0]}" for name in properties), ":LABEL"]
        rows = [[*row, class_name] for row in list_rows(nodes, class_name)]
        paths.append(write_csv(directory / f"{class_name}.csv", header, rows))
        rows = [(head[1], tail[1], relation) for head, relation, tail in edges if tail[0] == class_name]
        header = [":START_ID(potter)", f":END_ID({class_name})", ":TYPE"]
        paths.append(write_csv(directory / f"to_{class_name}.csv", header, rows))
    return {"triples": paths}


def write_graphml(directory, nodes, edges):
    node_keys = {"name": "string", "labels": "string"} | {name: types[1] for name, types in PROPERTY_TYPES.items()}
    lines = ['<graphml xmlns="http://graphml.graphdrawing.org/xmlns">']
    lines += [
        f'<key id="{name}" for="node" attr.name="{name}" attr.type="{kind}"/>' for name, kind in node_keys.items()
    ]
    lines += ['<key id="label" for="edge" attr.name="label" attr.type="string"/>', '<graph edgedefault="directed">']
    for (class_name, key), properties in nodes.items():
        values = properties | {"labels": f":{class_name}"}
        data = "".join(f'<data key="{name}">{escape(format_value(value))}</data>' for name, value in values.items())
        lines.append(f'<node id="{class_name}{key}">{data}</node>')
    for head, relation, tail in edges:
        endpoints = f'source="{head[0]}{head[1]}" target="{tail[0]}{tail[1]}"'
        lines.append(f'<edge {endpoints}><data key="label">{relation}</data></edge>')
    (directory / "graph.graphml").write_text("\n".join([*lines, "</graph></graphml>"]), encoding="utf-8")
    return {"triples": [directory / "graph.graphml"]}


def write_turtle(directory, nodes, edges):
    lines = [f":{head[0]}{head[1]} :{relation} :{tail[0]}{tail[1]} ." for head, relation, tail in edges]
    for (class_name, key), properties in nodes.items():
        lines.append(
            f':{class_name}{key} a <http://example.org/class/{class_name}> ; rdfs:label "{properties["name"]}" .'
        )
        for name, value in list(properties.items())[1:]:
            lines.append(f":{class_name}{key} :{name} '{format_value(value)}'^^xsd:{PROPERTY_TYPES[name][2]} .")
    (directory / "graph.ttl").write_text(TURTLE_PREFIXES + "\n".join(lines), encoding="utf-8")
    return {"triples": [directory / "graph.ttl"]}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("write", [write_tables, write_parquet_tables, write_neo4j_files, write_graphml, write_turtle])
def test_every_format_gives_the_same_typed_graph(tmp_path, build_typed_graph, write, seed):
    nodes, edges = generate_graph(seed)
    graph = build_typed_graph(**write(tmp_path, nodes, edges))
    assert list_facts(graph) == list_expected_facts(nodes, edges)
    assert np.count_nonzero(graph.kinds == NodeKind.ENTITY) == len(nodes)


def test_plain_triples_get_values_classes_and_self_loops(tmp_path, build_typed_graph):
    path = tmp_path / "films.tsv"
    path.write_text(
        "1984\tyear\t1956\nDune\tyear\t1984\nDune\ttype\tfilm\nDune\tremakes\tDune\nDune\tremakes\tDune\n"
        "Dune\tremakes\tHeat\nDune\tlength\t2 hours\n"
    )
    graph = build_typed_graph([path])
    assert list_facts(graph) == [
        ("1984", "year", "NUMBER", 1956),
        ("Dune", "class", "CLASS", "film"),
        ("Dune", "length", "NUMBER", 2),
        ("Dune", "remakes", "ENTITY", "Dune"),
        ("Dune", "remakes", "ENTITY", "Heat"),
        ("Dune", "year", "ENTITY", "1984"),
    ]
    assert graph.values[0] == 1984
    assert len(graph.adjacency.tails) == 12
    result = check_graph(path)
    assert (result["classes"], result["literal_count"], result["dropped"]) == ({"film": 1}, 2, {})
    assert [fact for fact in list_facts(build_typed_graph([path], skip_relations="remakes")) if "remakes" in fact] == []


def test_declared_literals_and_superclasses_across_files(tmp_path, build_typed_graph):
    instances, ontology = tmp_path / "instances.ttl", tmp_path / "ontology.ttl"
    instances.write_text(
        TURTLE_PREFIXES + ':ada a :Sloop ; :crew "007"^^xsd:integer ; :built "1901"^^xsd:gYear ; '
        ':afloat "1"^^xsd:boolean ; :mast "tall"^^xsd:integer ; :motto "Sloop" .'
    )
    ontology.write_text(TURTLE_PREFIXES + ':Sloop rdfs:subClassOf :Boat . :crew rdfs:comment "People on board" .')
    graph = build_typed_graph([instances, ontology])
    assert [fact[1:] for fact in list_facts(graph) if fact[0] == "ada"] == [
        ("afloat", "BOOLEAN", 1),
        ("built", "DATE", 1901),
        ("class", "CLASS", "Boat"),
        ("class", "CLASS", "Sloop"),
        ("crew", "NUMBER", 7),
        ("mast", "STRING", "tall"),
        ("motto", "STRING", "Sloop"),
    ]
    assert not [name for name in graph.aliases["name"].to_pylist() if name.startswith("http")]
    assert check_graph([instances, ontology])["classes"] == {"Sloop": 1}
    with pytest.raises(KgebertError, match="'crew' cannot be reversed"):
        build_typed_graph([instances], relations={"crew": "*crew_of"})


def test_aliases_are_names_and_keys_but_not_internal_ids(tmp_path, build_typed_graph):
    write_csv(tmp_path / "boats.csv", ["boat_id", "name", "nickname"], [["AB-1", "Ada", "Old Ada"], ["AB 1", "", ""]])
    graph = build_typed_graph(tables=[tmp_path])
    aliases = pl.from_arrow(graph.aliases).group_by("concept", maintain_order=True).agg("name")["name"].to_list()
    entity_aliases = [names for names, kind in zip(aliases, graph.kinds, strict=True) if kind == NodeKind.ENTITY]
    assert entity_aliases == [["Ada", "boat AB-1", "AB-1", "Old Ada"], ["boat AB 1", "AB 1"]]


def test_a_reader_that_loses_rows_is_detected():
    triples = pl.DataFrame({"head": ["a"], "relation": ["r"], "tail": ["b"]})
    with pytest.raises(AssertionError, match="rows_read is 2"):
        GraphMerger(GraphSettings()).add_file(GraphFile("graph.tsv", "text", triples, rows_read=2))
