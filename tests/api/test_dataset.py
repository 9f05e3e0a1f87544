"""`Dataset` against plain loops over the bundle's files, the graph's tables, and networkx."""

import json
import math
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kgebert
from kgebert.api.dataset import Dataset
from kgebert.bundle.adjacency import AdjacencyIndex
from kgebert.bundle.bundle import Bundle
from kgebert.bundle.quantization import QuantizedMatrix
from kgebert.bundle.subgraphs import extract_neighbourhood
from kgebert.pipeline.questions import sharding

ROOT = Path(__file__).parents[2]
STORED_BUNDLE = ROOT / "tests/stored/1/bundle"
CHOICES = [{"label": "A", "text": "lighthouse"}, {"label": "B", "text": "zzz"}]
EDGE_CASE_QUESTIONS = [  # with a passage, without any concept, and without a gold label
    {"id": "passage", "question": "What guides a ship?", "context": "A storm.", "choices": CHOICES, "answerKey": "A"},
    {"id": "empty", "question": "Qqq?", "choices": [CHOICES[1], {"label": "C", "text": "yyy"}], "answerKey": "C"},
    {"id": "unlabelled", "question": "What guides a ship?", "choices": CHOICES},
]


@pytest.fixture(scope="module")
def projects(small_settings, choice_settings, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    graph_questions = [
        {"id": "maker", "question": "Who made Solaris?", "answers": ["Tarkovsky"]},
        {"id": "far", "question": "What else did the maker of Solaris make?", "answers": ["Stalker", "Mirror"]},
        {"id": "empty", "question": "Qqq?", "answers": ["Stalker"]},
        {"id": "unlabelled", "question": "Who made Stalker?"},
    ]
    for name, records in (("edge-cases", EDGE_CASE_QUESTIONS), ("graph-questions", graph_questions)):
        (directory / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    (directory / "films.tsv").write_text(
        "Solaris\tmade_by\tTarkovsky\nStalker\tmade_by\tTarkovsky\nAlien\tmade_by\tScott\n"
    )
    files = {"data.triples": directory / "films.tsv", "data.train": directory / "graph-questions.jsonl"}
    projects_by_task = {
        "span": kgebert.Project("demo", small_settings, directory, jobs=1),
        "choice": kgebert.Project(
            "demo", small_settings | choice_settings | {"data.dev": directory / "edge-cases.jsonl"}, directory, jobs=1
        ),
        "graph": kgebert.Project("graph-qa", files | {"data.dev": files["data.train"]}, directory, jobs=1),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharding, "SHARD_ROWS", 40)
        for project in projects_by_task.values():
            project.run("bundle")
    return projects_by_task


@pytest.fixture(scope="module")
def bundles(projects):
    built_bundles = {task: project.directory("bundle") for task, project in projects.items()}
    return built_bundles | {"stored": STORED_BUNDLE}


def compute_expected_subgraphs(bundle, split, hops):
    """Return question id -> (node flags by (choice, concept), edges, paragraph mentions), computed with loops."""
    labels, subgraphs = json.loads((bundle / "bundle.json").read_text())["relations"], {}
    for shard in sorted((bundle / split).iterdir()):
        tables = {path.stem: pq.read_table(path).to_pylist() for path in shard.glob("*.parquet")}
        row_counts = Counter()
        for row_index, row in enumerate(tables["questions"]):
            nodes, edges, mentions = subgraphs.setdefault(row["id"], ({}, set(), []))
            choice = row_counts[row["id"]]
            row_counts[row["id"]] += 1
            for mention in tables["question_parses"][row_index]["mentions"]:
                nodes.setdefault((choice, mention["concept"]), set()).add("in_question")
            spans = [
                range(answer["start"], answer["start"] + len(answer["text"]) + 1) for answer in row["answers"] or ()
            ]
            for mention in tables["paragraph_parses"][row["paragraph"]]["mentions"]:
                flags = nodes.setdefault((choice, mention["concept"]), set())
                flags.update(
                    ["in_paragraph"],
                    ("is_answer" for span in spans if mention["start"] in span and mention["end"] in span),
                )
                mentions.append(((choice, mention["concept"]), mention["start"], mention["end"]))
            for path in tables["paths"]:
                if path["question"] == row_index and len(path["relations"]) <= hops:
                    path_nodes = [(choice, concept) for concept in path["concepts"]]
                    nodes |= {node: set() for node in path_nodes if node not in nodes}
                    for head, hop, tail in zip(path_nodes, path["relations"], path_nodes[1:], strict=False):
                        for label in map(labels.__getitem__, hop):
                            edges |= {(head, label, tail), (tail, f"*{label}".removeprefix("**"), head)}
    return subgraphs


def decode_edges(item, nodes, labels):
    return sorted(
        (nodes[head], labels[relation], nodes[tail])
        for head, tail, relation in zip(*item["edge_index"], item["edge_type"], strict=True)
    )


@pytest.mark.parametrize("hops", [0, 2, 3])
@pytest.mark.parametrize(
    "bundle_name, split", [("span", "dev"), ("choice", "train"), ("choice", "dev"), ("stored", "train")]
)
def test_a_subgraph_is_the_mentions_and_the_union_of_the_paths(bundles, bundle_name, split, hops):
    dataset, expected = (
        Dataset(bundles[bundle_name], split, hops=hops),
        compute_expected_subgraphs(bundles[bundle_name], split, hops),
    )
    assert [item["id"] for item in dataset] == list(expected) and len(dataset) == len(expected)
    assert any(edges for _, edges, _ in expected.values()) == bool(hops)
    for item, (flags, edges, mentions) in zip(dataset, expected.values(), strict=True):
        nodes = list(zip(item["choice"].tolist(), item["concepts"].tolist(), strict=True))
        assert nodes == sorted(flags)
        for flag in ("in_question", "in_paragraph", "is_answer"):
            assert item[flag].tolist() == [flag in flags[node] for node in nodes]
        assert decode_edges(item, nodes, dataset.relations) == sorted(edges)
        item_mentions = zip(item["mention_index"], item["mention_start"], item["mention_end"], strict=True)
        assert [(nodes[node], start, end) for node, start, end in item_mentions] == mentions


@pytest.mark.parametrize("bundle_name", ["span", "choice"])
def test_concept_names_vectors_and_edges_match_the_graph(projects, bundles, bundle_name):
    graph, mentioned_ids, node_ids = projects[bundle_name].graph, set(), set()
    matrices = [np.load(projects[bundle_name].directory(name) / "concepts.npy") for name in ("transe", "glove")]
    vectors = np.hstack([QuantizedMatrix(matrix)[:] for matrix in matrices])
    edges = set(zip(graph.compute_heads(), graph.relations, graph.tails, strict=True))
    assert Bundle.open(bundles[bundle_name]).splits["train"]["shards"] > 1
    items = (
        item for split in ("train", "dev") for item in Dataset(bundles[bundle_name], split, vectors=["transe", "glove"])
    )
    for item in items:
        concepts = item["concepts"]
        assert item["names"] == [graph.display[concept].as_py() for concept in concepts]
        assert np.array_equal(item["vectors"], vectors[concepts])
        assert np.array_equal(item["degree"], graph.degree[concepts])
        assert edges.issuperset(decode_edges(item, concepts, range(len(graph.relation_labels))))
        mentioned_ids.update(concepts[item["in_question"] | item["in_paragraph"]])
        node_ids.update(concepts)
    bundle_concepts = Bundle.open(bundles[bundle_name]).concepts
    assert mentioned_ids < node_ids and (bundle_concepts.mentioned_ids.tolist(), bundle_concepts.ids.tolist()) == (
        sorted(mentioned_ids),
        sorted(node_ids),
    )


def test_version_1_bundle_returns_its_stored_concepts_and_zeros_for_others(bundles, tmp_path):
    stored_concepts = pq.read_table(STORED_BUNDLE / "concepts.parquet").to_pydict()
    item = Dataset(STORED_BUNDLE, "train")[0]
    assert (item["answers"][0], item["answer_starts"][0], item["context"][16:21]) == ("mouse", 16, "mouse")
    assert item["names"] == [
        dict(zip(stored_concepts["concept"], stored_concepts["name"], strict=True)).get(concept)
        for concept in item["concepts"]
    ]

    old_bundle = shutil.copytree(bundles["choice"], tmp_path / "old")  # reduced to the rows that version 1 had
    table = pq.read_table(old_bundle / "concepts.parquet")
    mentioned_mask = table["mentioned"].to_numpy()
    pq.write_table(table.filter(mentioned_mask).drop_columns("mentioned"), old_bundle / "concepts.parquet")
    np.save(old_bundle / "glove.npy", np.load(old_bundle / "glove.npy")[mentioned_mask])
    missing_count = 0
    for item, full_item in zip(Dataset(old_bundle), Dataset(bundles["choice"]), strict=True):
        stored_mask = np.isin(full_item["concepts"], table["concept"].to_numpy()[mentioned_mask])
        assert item["names"] == [
            name if is_stored else None for name, is_stored in zip(full_item["names"], stored_mask, strict=True)
        ]
        assert np.array_equal(item["vectors"], full_item["vectors"] * stored_mask[:, None])
        assert np.array_equal(item["degree"], full_item["degree"] * stored_mask)
        assert np.array_equal(item["edge_index"], full_item["edge_index"])
        missing_count += (~stored_mask).sum()
    assert missing_count


def test_texts_and_labels_are_those_of_the_file(bundles):
    passage, empty, unlabelled = dataset = Dataset(bundles["choice"], "dev")
    expected = {"question": "What guides a ship?", "context": "A storm.", "choices": ["lighthouse", "zzz"], "label": 0}
    assert {key: passage[key] for key in expected} == expected and passage["answers"] == ["lighthouse"]
    assert (empty["choice_labels"], empty["label"], empty["context"]) == (["B", "C"], 1, "")
    assert (empty["vectors"].shape, empty["edge_index"].shape) == ((0, 16), (2, 0))
    assert (unlabelled["label"], unlabelled["answers"], dataset[-1]["id"]) == (None, None, "unlabelled")
    with pytest.raises(IndexError):
        dataset[3]
    articles = json.loads((ROOT / "presets/demo/dev.json").read_text())["data"]
    expected_texts = {
        question["id"]: (question["question"], paragraph["context"], [answer["text"] for answer in question["answers"]])
        for article in articles
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    }
    spans = Dataset(bundles["span"], "dev")
    assert {item["id"]: (item["question"], item["context"], item["answers"]) for item in spans} == expected_texts


def test_a_question_about_the_graph_has_its_neighbourhood(bundles):
    one_hop, two_hop, empty, unlabelled = dataset = Dataset(bundles["graph"], "dev")
    assert decode_edges(two_hop, two_hop["names"], dataset.relations) == [
        ("Solaris", "made_by", "Tarkovsky"),
        ("Stalker", "made_by", "Tarkovsky"),
        ("Tarkovsky", "*made_by", "Solaris"),
        ("Tarkovsky", "*made_by", "Stalker"),
    ]
    flagged_names = [
        np.array(item["names"])[item[flag]].tolist()
        for item in (one_hop, two_hop)
        for flag in ("in_question", "is_answer")
    ]
    assert flagged_names == [["Solaris"], ["Tarkovsky"], ["Solaris"], ["Stalker"]] and two_hop["answers"] == [
        "Stalker",
        "Mirror",
    ]
    assert (empty["names"], unlabelled["answers"], unlabelled["is_answer"].any()) == ([], None, False)
    for limit in ({"hops": 1}, {"nodes": 2}):
        assert sorted(Dataset(bundles["graph"], **limit)[1]["names"]) == ["Solaris", "Tarkovsky"]


@pytest.mark.parametrize("seed", range(20))
def test_neighbourhood_keeps_the_concepts_with_the_highest_walk_probability(seed):
    rng = random.Random(seed)
    edges = {(head, rng.randrange(2), tail) for head, tail in (rng.sample(range(25), 2) for _ in range(35))}
    edges |= {(tail, relation + 2, head) for head, relation, tail in edges}
    adjacency = AdjacencyIndex.from_edges(
        pa.array(map(str, range(25))), {"names": ["a", "b"]}, *np.array(sorted(edges)).T
    )
    starts, hops, max_nodes = rng.sample(range(25), 2), rng.randint(1, 3), rng.choice([0, 1, 5, 9])
    group_sizes = Counter((head, relation) for head, relation, _ in edges)
    walks = frontier = [(start, 1.0) for start in starts]
    for _ in range(hops):
        frontier = [
            (tail, probability / group_sizes[head, relation] / sum(other == head for other, _ in group_sizes))
            for node, probability in frontier
            for head, relation, tail in edges
            if head == node
        ]
        walks = walks + frontier
    best_probabilities = dict(sorted(walks))

    subgraph = extract_neighbourhood(adjacency, np.array(starts), hops, max_nodes)
    nodes = subgraph.keys.tolist()
    assert set(starts) <= set(nodes) and len(nodes) == min(
        len(best_probabilities), max(max_nodes, 2) if max_nodes else math.inf
    )
    assert sorted(map(best_probabilities.get, nodes)) == pytest.approx(
        sorted(best_probabilities.values())[-len(nodes) :]
    )
    induced_edges = sorted(edge for edge in edges if edge[0] in nodes and edge[2] in nodes)
    assert (
        decode_edges({"edge_index": subgraph.edges, "edge_type": subgraph.relations}, nodes, range(4)) == induced_edges
    )
    graph = nx.Graph([edge[::2] for edge in induced_edges] + [(-1, start) for start in starts])
    assert nx.descendants(graph, -1) == set(nodes)


@pytest.mark.parametrize("bundle_name", ["span", "choice", "graph", "stored"])
def test_arrow_table_contains_the_items(bundles, bundle_name, monkeypatch):
    monkeypatch.setattr("kgebert.api.dataset._ARROW_BATCH_SIZE", 2)
    dataset = Dataset(bundles[bundle_name], "dev")
    (table := dataset.to_arrow()).validate(full=True)
    expected_rows = [
        {key: value.tolist() if hasattr(value, "tolist") else value for key, value in item.items()} for item in dataset
    ]
    assert table.to_pylist() == expected_rows and ("vectors" in table.column_names) == (bundle_name != "graph")
    assert dataset.to_arrow(vectors=False).column_names == [name for name in table.column_names if name != "vectors"]


@pytest.mark.parametrize("bundle_name", ["span", "choice", "graph", "stored"])
def test_hugging_face_datasets_accepts_the_arrow_table(bundles, bundle_name):
    import datasets

    table = Dataset(bundles[bundle_name], "dev").to_arrow()
    assert list(datasets.Dataset(table)) == table.to_pylist()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("bundle_name", ["span", "choice", "graph", "stored"])
def test_pyg_batches_keep_each_questions_edges_mentions_and_labels(bundles, bundle_name):
    from torch_geometric import loader

    dataset = Dataset(bundles[bundle_name], "dev")
    (batch,) = loader.DataLoader(dataset.to_pyg(), batch_size=len(dataset))
    assert batch.validate() and batch.id == [item["id"] for item in dataset] and "is_answer" not in batch
    for name in ("edge_index", "mention_index"):
        assert np.array_equal(
            batch.concepts[batch[name]], np.hstack([item["concepts"][item[name]] for item in dataset])
        )
    if bundle_name != "graph":
        assert np.array_equal(batch.x, dataset.vectors(batch.concepts))
    labels = [-100 if item["answers"] is None else flag for item in dataset for flag in item["is_answer"].tolist()]
    assert batch.y.tolist() == ([0, 1, -100] if bundle_name == "choice" else labels)


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="the layers of PyTorch Geometric 2.8 fail there")
def test_a_pyg_layer_passes_messages_along_the_edges(bundles):
    import torch
    from torch_geometric import nn

    graph = Dataset(bundles["choice"], "dev").to_pyg()[0]
    heads, tails = graph.edge_index
    neighbour_sums = torch.zeros_like(graph.x).index_add(0, tails, graph.x[heads])
    assert len(heads)
    torch.testing.assert_close(nn.SimpleConv()(graph.x, graph.edge_index), neighbour_sums)


def test_a_copied_bundle_needs_no_other_library(bundles, tmp_path):
    blocked_modules = ["spacy", "luigi", "polars", "igraph", "numba", "dask", "scipy", "torch_geometric", "datasets"]
    script = f"""
import sys; sys.modules.update(dict.fromkeys({blocked_modules}))
import kgebert
from kgebert.api.dataset import Dataset
for bundle in sys.argv[1:]:
    dataset = Dataset(bundle, "dev")
    print(dataset.to_arrow().num_rows)
try:
    dataset.to_pyg()
except kgebert.KgebertError as error:
    print(error, "torch" in sys.modules)
"""
    copies = [shutil.copytree(bundles[bundle_name], tmp_path / bundle_name) for bundle_name in ("choice", "graph")]
    *counts, message = subprocess.check_output([sys.executable, "-P", "-c", script, *copies], text=True).splitlines()
    assert counts == ["3", "4"] and "pip install torch_geometric" in message and message.endswith(" False")


@pytest.mark.parametrize(
    "bundle_name, arguments, message",
    [
        ("span", {"split": "test"}, "no split 'test', only train and dev"),
        ("span", {"vectors": "bert"}, "'bert' is not one of"),
        ("span", {"hops": 4}, "paths of up to 3 hops"),
        ("span", {"hops": "2"}, "whole number"),
        ("span", {"nodes": 9}, "only for questions about the graph"),
        ("graph", {"nodes": -1}, "whole number"),
        ("graph", {"vectors": "glove"}, "has no vectors"),
    ],
)
def test_invalid_arguments_are_rejected(bundles, bundle_name, arguments, message):
    with pytest.raises(kgebert.KgebertError, match=message):
        Dataset(bundles[bundle_name], **arguments)
