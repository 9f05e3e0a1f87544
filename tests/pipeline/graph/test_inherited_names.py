import pytest

from kgebert.pipeline.graph.index import NAME_TABLE
from kgebert.pipeline.graph.inherited_names import get_name_table


@pytest.mark.parametrize(("has_table", "new_concept_name"), [(True, "wren"), (False, "Q3")])
def test_a_newer_graph_gets_the_names_of_the_trained_one(tmp_path, build_graph, has_table, new_concept_name):
    triples_path, names_path = tmp_path / "triples.tsv", tmp_path / "names.tsv"
    triples_path.write_text("Q1\tP31\tQ2\n")
    names_path.write_text("Q1\tbarn owl\twhite owl\nQ2\tbird\nQ3\twren\nP31\tinstance of\n")
    trained_graph, _ = build_graph(None, [triples_path], [names_path])
    index_directory = trained_graph.directory.rename(tmp_path / "trained")
    if not has_table:  # as in an index of an earlier release
        (index_directory / NAME_TABLE).unlink()
    triples_path.write_text("Q1\tP31\tQ2\nQ3\tP31\tQ2\n")
    graph, _ = build_graph(None, [triples_path], [get_name_table(index_directory, tmp_path)])
    assert graph.display.to_pylist() == ["barn owl", "bird", new_concept_name]
    assert "white owl" in graph.aliases["name"].to_pylist()
    assert graph.relation_labels[-1] == "*instance of"
