"""Graphs in common formats, from their files to `ground` and `paths`."""

from pathlib import Path

import pytest

import kgebert

CASES = Path(__file__).parents[1] / "graph" / "formats" / "cases"
LONG_NAME = "type 2 diabetes mellitus with kidney damage"


@pytest.fixture
def create_project(tmp_path):
    def open_project(triples, names=None):
        settings = {
            "data.conceptnet": "",
            "data.triples": CASES / triples,
            "data.names": CASES / names if names else [],
        }
        return kgebert.Project("demo", settings, tmp_path, jobs=1)

    return open_project


@pytest.mark.parametrize(
    ("files", "text", "expected"),
    [
        (
            ["kg-cskg.tsv"],
            "A white owl ate a vole.",
            [("q900001", "barn owl"), ("owl", "owl"), ("q900002", "owl"), ("wn:vole.n.01", "vole")],
        ),
        (["kg-wikidata5m.txt", "kg-wikidata5m-aliases.txt"], "a jenny wren", [("q33", "wren")] * 2),
        (["kg-turtle.ttl"], "an owl", [("http://example.org/owl", "owl")]),
        (["kg-literals.nt"], "an owl", [("http://example.org/owl", "barn owl")]),
        (
            ["kg-camelcase.tsv"],
            f"A barn owl on Mercury has {LONG_NAME}.",
            [
                ("barnowl", "BarnOwl"),
                ("mercury_(planet)", "Mercury_(planet)"),
                (LONG_NAME.replace(" ", "_"), LONG_NAME),
            ],
        ),
        (["kg-case.csv"], "In the US they polish shoes.", [("US", "US"), ("polish", "polish"), ("shoe", "shoe")]),
    ],
)
def test_ground_returns_ids_and_display_names(create_project, files, text, expected):
    assert [(mention["concept"], mention["name"]) for mention in create_project(*files).ground(text)] == expected


def test_names_that_differ_in_case_are_separate_concepts(create_project):
    graph = create_project("kg-case.csv").graph
    component = dict(zip(graph.names.to_pylist(), graph.component, strict=True))
    assert component["US"] == component["country"] != component["pronoun"] == component["us"]


def test_a_run_on_ids_without_names_stops_at_ground(create_project):
    project = create_project("kg-wikidata5m.txt")
    with pytest.raises(kgebert.KgebertError, match="ground: none of the .* questions.*data.names"):
        project.run("bundle")
    assert {row["stage"] for row in project.status() if row["state"] == "done"}.isdisjoint({"glove", "bundle"})
