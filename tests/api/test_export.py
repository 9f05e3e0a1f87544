import itertools
import json
import pickle
import pickletools

import networkx as nx
import numpy as np
import pytest

from kgebert import KgebertError
from kgebert.pipeline.export.statements import build_statement_text


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def build_reference_graph(export_directory, relations):
    """Build a graph from the exported edge list, as MHGRN and QA-GNN do."""
    ids = {
        name: concept_id
        for concept_id, name in enumerate((export_directory / "cpnet/concept.txt").read_text().splitlines())
    }
    graph = nx.MultiDiGraph()
    graph.add_nodes_from(ids.values())
    for line in (export_directory / "cpnet/conceptnet.en.csv").read_text().splitlines():
        relation, head, tail, _ = line.split("\t")
        excluded_concepts = {head, tail} & {"uk", "us", "take", "make", "object", "person", "people"}
        if head != tail and relation != "hascontext" and not excluded_concepts:
            graph.add_edge(ids[head], ids[tail], relations.index(relation))
    return ids, graph


def test_mhgrn_files_agree_with_networkx(open_project, choice_settings, tmp_path):
    project = open_project(choice_settings | {"export.nodes": 0, "export.min_score": 0.5}, jobs=2)
    project.export("mhgrn", tmp_path / "data")
    dataset_directory = tmp_path / "data/csqa"
    ids, graph = build_reference_graph(dataset_directory.parent, project.graph.relation_names)
    undirected_graph = nx.Graph(graph)
    grounded = read_json_lines(dataset_directory / "grounded/train.grounded.jsonl")
    subgraphs = pickle.loads((dataset_directory / "graph/train.graph.adj.pk").read_bytes())
    raw, pruned = (
        read_json_lines(dataset_directory / f"paths/train.paths.{suffix}.jsonl") for suffix in ("raw", "pruned")
    )
    assert len(grounded) == 5 * len(read_json_lines(dataset_directory / "statement/train.statement.jsonl")) == 120
    for row, (adj, concepts, qmask, amask), pairs, pruned_pairs in zip(grounded, subgraphs, raw, pruned, strict=True):
        question_ids, answer_ids = (sorted(ids[name] for name in row[key]) for key in ("qc", "ac"))
        common_neighbours = {
            node
            for a, b in itertools.combinations(question_ids + answer_ids, 2)
            for node in nx.common_neighbors(undirected_graph, a, b)
        }
        assert sorted(concepts) == sorted({*question_ids, *answer_ids, *common_neighbours})
        assert (concepts[qmask].tolist(), concepts[amask].tolist()) == (question_ids, answer_ids)
        node_count = len(concepts)
        assert (adj.shape, adj.dtype, concepts.dtype) == ((17 * node_count, node_count), np.uint8, np.int32)
        edges = zip(concepts[adj.row % node_count], concepts[adj.col], adj.row // node_count, strict=True)
        assert sorted(edges) == sorted(graph.subgraph(concepts.tolist()).edges(keys=True))
        assert {(pair["qc"], pair["ac"]) for pair in pairs} == set(itertools.product(row["qc"], row["ac"]))
        for pair, pruned_pair in zip(pairs, pruned_pairs, strict=True):
            paths = pair["pf_res"] or []
            expected = nx.all_simple_paths(undirected_graph, ids[pair["qc"]], ids[pair["ac"]], 4)
            assert sorted(path["path"] for path in paths) == sorted(expected)
            for path in paths:
                for (a, b), hop in zip(itertools.pairwise(path["path"]), path["rel"], strict=True):
                    assert hop == sorted([*graph[a].get(b, ()), *(relation + 17 for relation in graph[b].get(a, ()))])
            assert all(path in paths for path in pruned_pair["pf_res"] or [])
    assert 0 < str(pruned).count("'path'") < str(raw).count("'path'")
    assert np.load(tmp_path / "data/transe/glove.transe.sgd.ent.npy").shape == (len(ids), 16)


def test_qagnn_subgraphs_are_truncated_by_relevance_and_empty_ones_load(open_project, choice_settings, tmp_path):
    def format_question(stem, texts):
        options = [{"label": str(number), "text": text} for number, text in enumerate(texts, 1)]
        return json.dumps({"id": stem, "question": {"stem": stem, "choices": options}, "answerKey": "2"}) + "\n"

    (test_path := tmp_path / "test.jsonl").write_text(format_question("Qqq?", ["zzz", "yyy", "xxx"]))
    exported = []
    for max_nodes in (0, 4):
        project = open_project(choice_settings | {"export.nodes": max_nodes})
        stats = project.export("qagnn", tmp_path / "data", "obqa", test_path)
        exported.append(pickle.loads((tmp_path / "data/obqa/graph/train.graph.adj.pk").read_bytes()))
    glove = np.load(project.directory("glove") / "concepts.npy")
    glove /= np.linalg.norm(glove, axis=1, keepdims=True)
    for full, truncated in zip(*exported, strict=True):
        grounded_count = (full["qmask"] | full["amask"]).sum()
        assert truncated["concepts"].tolist() == full["concepts"][: max(4, grounded_count)].tolist()
        centroid = glove[full["concepts"][:grounded_count]].sum(axis=0)
        scores = [full["cid2score"][concept] for concept in full["concepts"]]
        assert scores == pytest.approx(glove[full["concepts"]] @ centroid / np.linalg.norm(centroid), abs=1e-5)
        assert scores[grounded_count:] == sorted(scores[grounded_count:], reverse=True)
        assert list(full["cid2score"].values()) == [full["cid2score"][-1], *sorted(scores, reverse=True)]
    assert any(len(truncated["concepts"]) < len(full["concepts"]) for full, truncated in zip(*exported, strict=True))

    assert (stats["test"]["padded_choices"], stats["test"]["empty_subgraphs"]) == (2, 5)
    (statement,) = read_json_lines(tmp_path / "data/obqa/statement/test.statement.jsonl")
    assert (statement["answerKey"], len(statement["question"]["choices"])) == ("B", 5)
    stream = (tmp_path / "data/obqa/graph/test.graph.adj.pk").read_bytes()
    assert [(subgraph["adj"].shape, subgraph["qmask"].tolist()) for subgraph in pickle.loads(stream)] == [
        ((17, 1), [True])
    ] * 5
    pickled_globals = {name for opcode, name, _ in pickletools.genops(stream) if opcode.name == "GLOBAL"}
    assert pickled_globals == {"numpy frombuffer", "scipy.sparse coo_matrix", "builtins bytearray"}


def test_an_export_never_replaces_files_that_it_did_not_write(open_project, choice_settings, tmp_path):
    (user_file := tmp_path / "data/cpnet/concept.txt").parent.mkdir(parents=True)
    user_file.write_text("three hours of work")
    with pytest.raises(KgebertError, match="concept.txt: exists"):
        open_project(choice_settings).export("mhgrn", tmp_path / "data")
    assert user_file.read_text() == "three hours of work"


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("When it rains, a cat hides in what?", "When it rains, a cat hides in a box."),
        ("Cats like ____ best.", "Cats like a box best."),
        ("When it rains, a cat hides in", "When it rains, a cat hides in a box"),
    ],
)
def test_statement_inserts_the_choice_into_the_stem(stem, expected):
    assert build_statement_text(stem, "a box") == expected
