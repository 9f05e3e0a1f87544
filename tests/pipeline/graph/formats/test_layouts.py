"""Tables in the layouts that people have: read right, or refused with the setting that reads them."""

import json
import random
import re
from pathlib import Path

import networkx as nx
import polars as pl
import pytest
import scipy.io

from kgebert.base.errors import KgebertError
from kgebert.pipeline.graph.formats.dispatch import read_edges, read_graph, read_names, read_triples
from kgebert.settings import load_settings, parse_overrides

CASES = Path(__file__).with_name("cases")
FARM_TRIPLES = (
    "owl eats mouse, fox eats mouse, owl lives_in barn, fox lives_in wood, mouse lives_in barn, mouse eats grain"
)
SEVEN_EDGES = "1 2, 1 3, 2 3, 3 4, 4 5, 4 6, 5 6"
THREE_TRIPLES = [("owl", "eats", "mouse"), ("fox", "eats", "hen"), ("mouse", "lives in", "barn")]


def parse_rows(text):
    return [tuple(row.split(" ", 2)) for row in text.split(", ")]


def format_table(header, row):
    return "\n".join([header, *(row.format(i=i, h=h, r=r, t=t) for i, (h, r, t) in enumerate(THREE_TRIPLES, 1))])


@pytest.mark.parametrize(
    ("name", "triples", "skipped_lines"),
    [
        ("kg-type-before-name.csv", "owl eats mouse, fox eats mouse, hawk eats vole, owl lives_in barn", []),
        (
            "kg-hetionet.sif",
            "Compound::C1 CtD Disease::D1, Compound::C2 CtD Disease::D1, Gene::7 GiG Gene::8, Disease::D1 DaG Gene::7",
            [],
        ),
        ("kg-gephi.csv", FARM_TRIPLES, []),
        ("kg-labelled-negatives.tsv", "owl eats mouse, fox lives_in wood", [2, 4]),
        ("kg-triples-objects.jsonl", FARM_TRIPLES, []),
        ("openke-train2id.txt", ", ".join(f"{node} {node % 2} {(node + 1) % 12}" for node in range(12)), []),
        ("kg-one-empty-relation.csv", "owl eats mouse, fox eats mouse", [3]),
        ("kg-primekg.csv", "Soothol indication dry cough, Soothol drug_protein ABC1, Calmex indication dry cough", []),
        ("kg-units.csv", "owl IsA bird, bird HasA wing", []),
        ("kg-joined.csv", "owl IsA bird, bird HasA wing", []),
        ("kg-wikidata5m.txt", "Q11 P31 Q22, Q33 P31 Q22, Q11 P17 Q44", []),
        ("kg-case.csv", "US IsA country, us IsA pronoun, Polish IsA language, polish UsedFor shoe", []),
        ("edges-nulls.csv", "anna RelatedTo carl", [2, 3, 4, 5]),
    ],
)
def test_sample_triples(name, triples, skipped_lines):
    file = read_graph(CASES / name)
    assert file.triples.rows() == parse_rows(triples)
    assert file.count_used_rows() == len(file.triples)
    assert file.rows_read == len(file.triples) + len(skipped_lines) + file.dropped["repeated_header"]
    assert list(map(int, re.findall(r"line (\d+): skipped", "\n".join(file.notes)))) == skipped_lines


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("edges-real.mtx", "2 1, 3 1, 3 2, 4 3, 5 4, 6 4, 6 5"),
        ("edges-networkx-default.txt", SEVEN_EDGES),
        ("edges-networkx-two-attributes.txt", SEVEN_EDGES),
        ("edges-pandas-index-named.csv", re.sub(r"(\d)", r"\g<1>0", SEVEN_EDGES)),
        ("edges-regular.adjlist", "0 1, 0 7, 0 4, 1 2, 1 5, 2 3, 2 6, 3 4, 3 7, 4 5, 5 6, 6 7"),
        ("edges-floats.csv", "1 2, 2 3, 3 1"),
        ("edges-decimal-comma.txt", "anna ben, ben carl, carl anna"),
        ("pairs-header.csv", "ship lighthouse"),
    ],
)
def test_sample_edges_also_serve_as_a_graph(name, edges):
    assert read_edges(CASES / name).rows() == parse_rows(edges)
    assert read_graph(CASES / name).triples.rows() == [(head, "RelatedTo", tail) for head, tail in parse_rows(edges)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("source,subject,predicate,object", "wiki,{h},{r},{t}"),
        ("subject,predicate,object,start,end", "{h},{r},{t},1990,1995"),
        (":START_ID,:END_ID,:TYPE", "{h},{t},{r}"),
        ("animal,relation,thing", "{h},{r},{t}"),
        ("predicate,animal,thing", "{r},{h},{t}"),
        ("column_1,column_2,column_3,column_4", "{h},{r},{t},0.5"),
        ("# animal,does,thing", "{h},{r},{t}"),
        ("word1,word2,relation", "{h},{t},{r}"),
        ("Nodes,Link,Nodes\nfrom,type,to", "{h},{r},{t}"),
        (",0,1,2", "{i},{h},{r},{t}"),
        ('"head" "relation" "tail"', '"{i}" "{h}" "{r}" "{t}"'),
        ("My graph\nExported,today\nhead,relation,tail,note", '{h},{r},{t},"two\nlines"'),
        ("head,relation,tail,label\nowl,eats,barn,0", "{h},{r},{t},1"),
    ],
)
def test_headers(save, header, row):
    assert read_triples(save(format_table(header, row))).rows() == THREE_TRIPLES


@pytest.mark.parametrize(
    ("text", "key", "setting"),
    [
        (format_table("", "{h},{t},{r}") + "\nhen,grain,eats", "relation", {"relation": "3"}),
        (format_table("source,target,type,label", "{h},{t},x{i},{r}"), "relation", {"relation": "Label"}),
        (format_table("source,target,verb", "{h},{t},{r}"), "relation", {"relation": "verb"}),
        (
            format_table("n,who,does,what", "x{i},{h},{r},{t}"),
            "head",
            {"head": "who", "relation": "does", "tail": "what"},
        ),
        (format_table("animal,does,thing,score", "{h},{r},{t},0.5"), "head", {"relation": "does"}),
        (format_table("", "x{i},{h},{r},{t}"), "head", {"head": 2, "relation": 3, "tail": 4}),
        (format_table("owl,eats,barn,0", "{h},{r},{t},1"), "truth", {"truth": "4"}),
        (format_table("NULL,eats,barn", "{h},{r},{t}"), "missing", {"missing": "NULL"}),
        (format_table("bee,eats,nan\nant,eats,nan", "{h},{r},{t}"), "missing", {"missing": "nan"}),
    ],
)
def test_an_ambiguous_layout_is_refused_with_the_setting_that_reads_it(save, text, key, setting):
    with pytest.raises(KgebertError, match=f"graph.csv.*data.graph_columns.{key}"):
        read_graph(save(text))
    assert read_triples(save(text), setting).rows()[:3] == THREE_TRIPLES


def test_the_setting_that_a_refusal_gives_reads_the_file():
    with pytest.raises(KgebertError) as refusal:
        read_graph(CASES / "kg-conceptnet100k.txt")
    overrides = parse_overrides(re.findall(r"data.graph_columns=\{.*\}", str(refusal.value)))
    file = read_graph(CASES / "kg-conceptnet100k.txt", load_settings("demo", overrides).data.graph_columns)
    assert (file.triples.row(0), len(file.triples)) == (("owl", "IsA", "bird"), 6)


def test_an_isolated_first_row_may_be_a_header(save):
    path = save("drug,effect,disease\n" + "".join(f"d{number},treats,s{number}\n" for number in range(30)))
    with pytest.raises(KgebertError, match="line 1: could be a header"):
        read_graph(path)
    assert [len(read_triples(path, {"relation": column})) for column in ("effect", "2")] == [30, 31]


def test_concepts_that_look_like_missing_values(save):
    triples = [("nan", "IsA", "bread"), ("granny", "Synonym", "nan"), ("gran", "Synonym", "nan")]
    assert read_triples(save("\n".join(map(",".join, triples)))).rows() == triples
    assert read_triples(save("NaN,IsA,NULL"), {"missing": ""}).rows() == [("NaN", "IsA", "NULL")]
    assert read_edges(save("1,2.0\n2,nan\n3,1.0"), keep_skipped=True).rows() == [("1", "2"), ("2", ""), ("3", "1")]


def test_a_typo_in_the_setting_is_refused_but_a_setting_for_another_file_is_ignored():
    with pytest.raises(KgebertError, match="relation is 'lable', but its columns are 'Source'"):
        read_graph(CASES / "kg-gephi.csv", {"relation": "lable"})
    with pytest.raises(KgebertError, match="did you mean data.graph_columns.head"):
        read_graph(CASES / "kg-gephi.csv", {"heads": "1"})
    assert read_edges(CASES / "pairs-header.csv", {"head": "2", "tail": "3"}).rows() == [("ship", "lighthouse")]
    assert len(read_triples(CASES / "kg-gephi.csv", {"head": "x_name", "tail": "y_name"})) == 6


def test_damaged_samples_give_whole_rows_or_one_line(tmp_path):
    rng = random.Random(0)
    samples = sorted(CASES.iterdir())
    error_count = 0
    fragments = [b"\t", b",", b" ", b'"', b"\n", b"\0", b"\xff", b"#", b"", b"1", b"head", b"{", b"NULL"]
    for sample in samples * 3:
        data = bytearray(sample.read_bytes())
        for _ in range(3):
            offset = rng.randint(0, len(data))
            data[offset : offset + rng.choice([0, 1, 50])] = rng.choice(fragments)
        (path := tmp_path / sample.name).write_bytes(data)
        for read in (read_triples, read_names):
            try:
                assert all(map(all, read(path).rows()))
            except KgebertError as error:
                assert str(error).startswith(str(path)) and "\n" not in str(error)
                error_count += 1
    assert len(samples) < error_count < 5 * len(samples)


def test_records_in_every_container(save, tmp_path):
    records = [
        {"tail": t, "extra": [1], "relation": r, "head": h} for h, r, t in [*THREE_TRIPLES, ("film", "from", 1984)]
    ]
    expected = [*THREE_TRIPLES, ("film", "from", "1984")]
    table = pl.DataFrame(expected, ["s", "p", "o"], orient="row")
    table.write_parquet(tmp_path / "graph.parquet")
    sources = [
        records,
        table,
        table.to_arrow(),
        tmp_path / "graph.parquet",
        save("\n\n".join(map(json.dumps, records)), "objects.jsonl.gz"),
        save("\n".join(map(json.dumps, records)), "lines.json"),
        save("\n".join(map(json.dumps, expected)), "lists.jsonl"),
        save(json.dumps({"triples": records}, indent=1), "document.json"),
        save(json.dumps(expected), "lists.json"),
        save(json.dumps(records), "array.jsonl"),
        [record | {"relation": record["relation"].replace(" ", "\n")} for record in records],
    ]
    for source in sources:
        assert read_triples(source).rows() == expected, source


def test_files_written_by_networkx_and_scipy(tmp_path):
    graph = nx.relabel_nodes(nx.gnm_random_graph(12, 30, seed=0), lambda node: node + 1)
    nx.write_adjlist(graph, tmp_path / "g.adjlist")
    nx.write_edgelist(graph, tmp_path / "g.txt")
    scipy.io.mmwrite(tmp_path / "g.mtx", nx.to_scipy_sparse_array(graph), "a comment", symmetry="symmetric")
    (tmp_path / "g.json").write_text(json.dumps(nx.node_link_data(graph, edges="links")))
    nx.write_gml(graph, tmp_path / "g.gml")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    for path in tmp_path.iterdir():
        assert sorted(sorted(map(int, edge)) for edge in read_edges(path).rows()) == sorted(map(sorted, graph.edges))


def test_labels_beside_ids(save):
    file = read_graph(CASES / "kg-cskg.tsv")
    assert file.triples.row(2) == ("Q900001", "/r/IsA", "Q900002")
    assert file.names.filter(id="Q900001")["name"].to_list() == ["barn owl", "white owl"]
    assert file.names.filter(name="vole")["id"].to_list() == ["wn:vole.n.01"]
    kgtk = "node1|label|node2\nQ1|alias|'hooter'@en\nQ1|label|'Eule'@de\nQ1|label|'owl\\'s kin'@en\nQ1|P31|Q2"
    file = read_graph(save(kgtk.replace("|", "\t")))
    assert (file.triples.rows(), file.names["name"].to_list()) == ([("Q1", "P31", "Q2")], ["owl's kin", "hooter"])


def test_openke_reads_its_sidecar_files(save):
    save("2\nowl\t0\n1984\t1\n", "entity2id.txt")
    save("1\nreads\t0\n", "relation2id.txt")
    file = read_graph(save("1\n0 1 0\n", "train2id.txt"))
    assert (file.triples.rows(), file.names.rows()) == ([("0", "reads", "1")], [("0", "owl"), ("1", "1984")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("n.txt", "Q1\tbarn owl\twhite owl\thooter\nQ2\twren\n"),
        ("n.txt", "Q1 barn owl\nQ2 wren\nQ1 white owl\nQ1 hooter\nQ1 hooter"),
        ("n.csv", "Names\nid,name\nQ1,barn owl\nQ1,white owl\nQ2,wren\nQ1,hooter\nQ3,"),
        ("n.csv", "aliases,description,Label,QID\nwhite owl; hooter,a bird,barn owl,Q1\n,small,wren,Q2"),
        ("n.csv", "id,name,synonyms\nQ1,barn owl,\"['white owl', 'hooter']\"\nQ2,wren,[]"),
        ("n.csv", 'id,about,names\nQ1,"A bird,\nwhite",barn owl|white owl|hooter\nQ2,,wren'),
        ("n.csv", "id,names\nQ1,barn owl,white owl,hooter\nQ2,wren"),
        ("n.tsv.gz", "Q1\tbarn owl|white owl|hooter\nQ2\twren"),
        (
            "n.jsonl",
            '{"id": "Q1", "name": "barn owl", "aliases": ["white owl", "hooter"]}\n{"id": "Q2", "name": "wren"}',
        ),
        ("n.json", '{"Q1": ["barn owl", "white owl", "hooter"], "Q2": "wren"}'),
    ],
)
def test_tables_of_names(save, name, text):
    names = read_names(save(text, name)).sort("id", maintain_order=True)
    assert names.rows() == [("Q1", "barn owl"), ("Q1", "white owl"), ("Q1", "hooter"), ("Q2", "wren")]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("train2id.txt", "3\n0 1 0\n1 2 0\n", "line 1: declares 3 rows, but 2 follow"),
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n", "line 2: declares 2 rows"),
        ("g.mtx", "%%MatrixMarket matrix array real general\n1 1\n1\n", "coordinate form"),
        ("g.jsonl", '{"head": "a", "tail": "b"}\n' * 300 + '{"head": \n', "line 301, column 10: malformed JSON"),
        ("g.jsonl", '{"head": "a", "tail": ["b"]}\n', "'tail' holds lists"),
        ("g.csv", 'a,is,b\n"c,is,d\ne",is,f\n', "line 2: the head holds a line break"),
        ("g.parquet", "a,is,b", "not a readable Parquet"),
        ("g.graphml", "<graphml>", "not valid GraphML"),
        ("g.gml", "graph [ node [", "not valid GML"),
        ("g.gexf", "<gexf>", "not read"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(save, name, text, cause):
    with pytest.raises(KgebertError, match=f"{name}.*{cause}"):
        read_graph(save(text, name))
