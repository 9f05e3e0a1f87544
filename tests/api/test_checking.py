import polars as pl
import pytest

import kgebert
from kgebert.api.validation import check_graph
from kgebert.base.errors import KgebertError
from kgebert.pipeline.graph import merge
from kgebert.pipeline.settings import GraphSettings


def test_check_graph_counts_match_the_merge_stage_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (graph := tmp_path / "g.csv").write_text("to,kind,from\nQ2,IsA,Q1\nQ2,is_a,Q3\nQ3,,Q1\nQ3,eats,Q1\nQ4,likes,Q1\n")
    (names := tmp_path / "n.tsv").write_text("Q1\tbarn owl\twhite owl\nQ2\tbird\n")
    result = check_graph(graph, settings={"data.names": names, "graph.relations": {"likes": "", "Antonym": ""}})
    assert sorted(tmp_path.iterdir()) == [graph, names]
    assert result.items() >= {"triples": 3, "concepts": 3, "relations": 2, "skipped": 2}.items()
    assert result["files"][0]["columns"] == {"head": "from", "relation": "kind", "tail": "to"}
    assert result["files"][0]["first"][:2] == [["barn owl", "IsA", "bird"], ["Q3", "is_a", "bird"]]
    assert "line 4: skipped" in result["notes"][-1]
    stats = merge.build_merged_graph(tmp_path, None, GraphSettings(relations={"likes": ""}), [graph], names=[names])
    assert [stats[key] for key in ("rows_kept", "concepts", "aliases")] == [3, 3, result["aliases"]]


def test_check_graph_accepts_files_and_tables_together(tmp_path):
    (graph := tmp_path / "g.tsv").write_text("owl\teats\tmouse\n")
    result = check_graph([graph, [{"head": "mouse", "relation": "eats", "tail": "grain"}]])
    assert (result["triples"], result["concepts"], result["relations"]) == (2, 3, 1)
    graph.write_text("/a/[/r/IsA/,/c/en/a/,/c/en/b/]\t/r/IsA\t/c/en/a\t/c/en/b\t{}\n")
    with pytest.raises(KgebertError, match="data.conceptnet"):
        check_graph(graph)


def test_in_memory_table_is_accepted_instead_of_a_file(tmp_path):
    rows = [{"who": "owl", "does": "eats", "what": "mouse"}, {"who": "mouse", "does": "eats", "what": "grain"}]
    table, columns = pl.DataFrame(rows)[:, ::-1], {"head": "who", "relation": "does", "tail": "what"}
    settings = {"data.triples": table, "data.conceptnet": "", "data.graph_columns": columns, "transe.epochs": 1}
    project = kgebert.Project("demo", settings, tmp_path / "work", jobs=1)
    assert project.graph.names.to_pylist() == ["owl", "mouse", "grain"]
    stats = kgebert.embed_transe(table, tmp_path / "v.txt", test=rows, settings=settings, jobs=1)
    assert (stats["concepts"], stats["relations"], stats["test_triples"]) == (3, 1, 2)
