import random

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from kgebert import KgebertError
from kgebert.pipeline.embeddings.word_table import get_concept_texts, split_words
from kgebert.pipeline.graph.concepts import compute_cased_ids
from kgebert.pipeline.graph.dictionary_encoding import dictionary_encode
from kgebert.pipeline.graph.names import normalize_concept_name
from kgebert.pipeline.paths.edge_scores import build_scored_edges
from kgebert.pipeline.paths.pair_queries import PairFinder
from kgebert.pipeline.settings import PathSettings


@pytest.fixture
def build_user_graph(tmp_path, build_graph):
    """Build a graph from rows of `head|relation|tail`, and a table of names in the same format."""

    def build_from_rows(*rows, names=(), dump=None, **settings):
        for name, lines in (("own.tsv", rows), ("names.tsv", names)):
            (tmp_path / name).write_text("".join(line.replace("|", "\t") + "\n" for line in lines), encoding="utf-8")
        return build_graph(dump, [tmp_path / "own.tsv"], [tmp_path / "names.tsv"] * bool(names), **settings)[0]

    return build_from_rows


def find_concept_ids(graph, *texts):
    concepts, offsets = graph.lexicon.find_concepts(texts)
    return [graph.names.take(matches).to_pylist() for matches in np.split(concepts, offsets[1:-1])]


def get_searched_edges(graph):
    endpoints = (graph.names.take(column).to_pylist() for column in (graph.compute_heads(), graph.tails))
    return {
        (head, tail)
        for head, tail, relation in zip(*endpoints, graph.relations, strict=True)
        if relation < len(graph.relation_names)
    }


def build_pair_finder(graph, directory):
    np.save(directory / "concepts.npy", np.zeros((len(graph), 2), np.float32))  # every hop scores 0.5
    np.save(directory / "relations.npy", np.ones((len(graph.relation_names), 2), np.float32))
    build_scored_edges(directory, graph.directory)
    return PairFinder(graph.directory, directory)


def test_ids_keep_their_case_only_where_lowercasing_would_merge_two_names(build_user_graph, write_dump):
    dump = write_dump([("IsA", "us", "word"), ("IsA", "ice_cream", "food")])
    graph = build_user_graph(
        "US|IsA|Big Country", "us|IsA|pronoun", "Ice Cream|IsA|Big_Country", "/c/en/owl/n|IsA|Word", dump=dump
    )
    assert graph.names.to_pylist() == ["us", "word", "ice_cream", "food", "US", "big_country", "pronoun", "owl"]
    assert graph.display.to_pylist() == ["us", "word", "ice_cream", "food", "US", "Big Country", "pronoun", "owl"]


def test_vectorized_normalization_equals_scalar_normalization():
    rng = random.Random(0)
    fragments = [*"aZ_- \t\n\x1c\x85\u00a0\u2028İßΣς’‑é/", "e\u0301", "/c/en/", "/C/EN/"]
    texts = ["".join(rng.choices(fragments, k=rng.randint(1, 6))) for _ in range(3000)]
    assert compute_cased_ids(pl.Series(texts)).str.to_lowercase().to_list() == list(map(normalize_concept_name, texts))


def test_name_table_gives_display_names_to_concepts_and_relations(build_user_graph):
    names = ["Q1|barn owl|white owl", "q2|bird", "q1|not the owl", "Q9|absent", "P31|instance of", "Q1|church owl"]
    graph = build_user_graph("Q1|P31|Q2", "Q3|P31|Q2", names=names)
    assert graph.display.to_pylist() == ["barn owl", "bird", "Q3"]
    assert graph.aliases["name"].to_pylist() == ["barn owl", "white owl", "church owl", "Q1", "bird", "Q2", "Q3"]
    assert graph.aliases["concept"].to_pylist() == [0, 0, 0, 0, 1, 1, 2]
    assert (graph.relation_names[17:], graph.relation_labels[-1]) == (["p31"], "*instance of")


def test_name_table_without_matching_ids_raises(build_user_graph):
    with pytest.raises(KgebertError, match="names.tsv: names nothing.*'wd:Q1'.*'Q2'"):
        build_user_graph("Q1|P31|Q2", names=["wd:Q1|owl", "wd:Q2|bird"])


def test_relation_phrases_are_split_into_words(build_user_graph):
    relations = ["directed_by", "/film/film/genre", "birthPlace", "http://example.org/terms#livesIn", "IsA"]
    graph = build_user_graph(*(f"owl|{relation}|barn {index}" for index, relation in enumerate(relations)))
    assert graph.relation_phrases[17:] == ["directed by", "film film genre", "birth place", "lives in"]
    assert graph.relation_phrases[5] == "is a"


def test_ids_names_and_relations_contain_no_tab_or_line_break(tmp_path, build_graph):
    rows = {"head": ["barn\towl", "fox"], "relation": ["lives\tin", "eats"], "tail": ["old\vbarn", "a\u2028b"]}
    pl.DataFrame(rows).write_parquet(tmp_path / "own.parquet")
    graph, _ = build_graph(None, [tmp_path / "own.parquet"], relations={"eats": "feeds\non"})
    assert graph.names.to_pylist() == ["barn_owl", "old_barn", "fox", "a_b"]
    assert graph.display.to_pylist() == ["barn owl", "old barn", "fox", "a b"]
    assert graph.relation_names[17:] == ["lives_in", "feeds_on"]


def test_lookup_prefers_the_closest_surface_form(build_user_graph):
    rows = ["Heat|is|heat", "x-ray|is|x_ray", "Mercury (planet)|is|Mars (planet)", "Mars|is|1999", "m5|is|m6"]
    graph = build_user_graph(*rows, names=["1999|Alien", "m5|Solaris|1999", "m6|Solaris"])
    assert find_concept_ids(graph, "Heat", "heat", "HEAT") == [["Heat"], ["heat"], ["Heat", "heat"]]
    assert find_concept_ids(graph, "X Ray", "x-ray", "/c/en/x_ray/n") == [["x_ray"], ["x-ray"], ["x_ray"]]
    assert find_concept_ids(graph, "mercury", "mars", " solaris ") == [["mercury_(planet)"], ["mars"], ["m5", "m6"]]
    assert find_concept_ids(graph, "1999", "Alien", "M5", "", "\udcff", "Venus") == [
        ["m5"],
        ["1999"],
        ["m5"],
        [],
        [],
        [],
    ]


def test_path_queries_accept_aliases_and_return_display_names(build_user_graph, tmp_path):
    graph = build_user_graph(
        "f1|by|p1", "f2|from|b1", "b1|by|p1", names=["f1|Solaris|S72", "f2|Solaris II|Solaris", "p1|Lem"]
    )
    finder = build_pair_finder(graph, tmp_path)
    expected = [["Solaris", "Lem"], ["Solaris II", "b1", "Lem"]]
    assert [path["concepts"] for path in finder.find_paths("solaris", "p1", PathSettings())] == expected
    assert [path["concepts"] for path in finder.find_paths("solaris", "p1", PathSettings(top=1))] == expected[:1]
    (tmp_path / "pairs.tsv").write_text("Venus\tLem\nsolaris\tLem\nlem\ts72\n")
    stats = finder.write_paths(tmp_path / "pairs.tsv", tmp_path / "out.parquet", PathSettings(), 1)
    rows = sorted((row["pair"], row["concepts"]) for row in pq.read_table(tmp_path / "out.parquet").to_pylist())
    assert rows == [(1, expected[0]), (1, expected[1]), (2, ["Lem", "Solaris"])]
    assert stats["pairs_with_unknown_concepts"] == 1


@pytest.mark.parametrize(
    ("target", "limits", "expected_limits"),
    [
        ("fox", {"max_degree": 2, "min_score": 0.1}, ["max_degree"]),
        ("fox", {"min_score": 0.3}, ["min_score"]),
        ("fox", {"max_degree": 2, "min_score": 0.3}, ["max_degree", "min_score"]),
        ("sea", {"max_degree": 2, "min_score": 0.3}, []),
    ],
)
def test_limit_that_pruned_every_path_is_reported(build_user_graph, tmp_path, capsys, target, limits, expected_limits):
    finder = build_pair_finder(
        build_user_graph("owl|is|animal", "fox|is|animal", "cat|is|animal", "ship|on|sea"), tmp_path
    )
    assert finder.find_paths("owl", target, PathSettings(**limits)) == []
    note = capsys.readouterr().err
    assert [name for name in ("max_degree", "min_score") if f"paths.{name}" in note] == expected_limits


@pytest.mark.parametrize(
    ("settings", "skipped_edges"),
    [
        ({}, {("person", "ship")}),
        ({"skip_relations": ["IsA"]}, {("person", "ship"), ("ship", "craft"), ("raft", "craft")}),
        ({"skip_relations": ["/r/Lives In"]}, {("person", "ship"), ("person", "town")}),
        ({"skip_concepts": ["Ship"]}, {("person", "ship"), ("ship", "craft")}),
        ({"skip_concepts": ["person"]}, {("person", "ship"), ("person", "town")}),
    ],
)
def test_user_skip_settings_are_case_insensitive_and_apply_to_user_triples(
    build_user_graph, write_dump, settings, skipped_edges
):
    dump = write_dump([("IsA", "ship", "craft"), ("Desires", "person", "ship")])
    graph = build_user_graph("raft|is_a|craft", "person|livesIn|town", "raft|HasContext|town", dump=dump, **settings)
    edges = {("ship", "craft"), ("person", "ship"), ("raft", "craft"), ("person", "town"), ("raft", "town")}
    assert get_searched_edges(graph) == edges - skipped_edges


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"skip_concepts": ["owl", "shpi"]}, "skip_concepts: the graph has no concept 'shpi'"),
        ({"skip_relations": ["UsedFor"]}, "skip_relations: the graph has no relation 'UsedFor'; it has isa, eats"),
        ({"skip_relations": ["InstanceOf"]}, "InstanceOf is merged into isa"),
        ({"relations": {"EATS": "feeds", "eat": ""}}, "graph.relations: the graph has no relation 'eat'"),
    ],
)
def test_user_setting_that_matches_nothing_raises(build_user_graph, write_dump, settings, message):
    with pytest.raises(KgebertError, match=message):
        build_user_graph("owl|eats|mouse", dump=write_dump([("InstanceOf", "owl", "bird")]), **settings)


def test_word_vocabulary_comes_from_display_names(build_user_graph):
    graph = build_user_graph("Q1|is|FieldMouse", "McCoy|is|Mercury_(planet)", names=["Q1|barn owl"])
    words = split_words(get_concept_texts(graph))[0].to_list()
    assert words == ["barn", "owl", "field", "mouse", "mccoy", "mercury", "planet"]


@pytest.mark.parametrize("size", [1, 63, 65, 5000])
def test_codes_follow_first_appearance_despite_hash_collisions(monkeypatch, size):
    original_hash = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda texts, seed: original_hash(texts, seed) % (2**63 if seed else 7))
    texts = [f"text {number}" for number in np.random.default_rng(size).integers(size, size=size)]
    dictionary, codes = dictionary_encode(pl.Series(texts))
    assert dictionary.to_list() == list(dict.fromkeys(texts))
    assert dictionary.gather(codes).to_list() == texts
