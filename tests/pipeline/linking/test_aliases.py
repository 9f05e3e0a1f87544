"""Which phrases mention which concepts, with spaCy and without it."""

import json
import random
import subprocess
import sys
from collections import Counter

import pyarrow as pa
import pytest

import kgebert
from kgebert.pipeline.graph.index_builder import build_index
from kgebert.pipeline.graph.merge import build_merged_graph
from kgebert.pipeline.io.input_paths import resolve_spacy_model
from kgebert.pipeline.linking.entity_linker import EntityLinker, SpacyEntityLinker, check_mention_rate
from kgebert.pipeline.questions.reader import build_single_question
from kgebert.pipeline.settings import GraphSettings

LONG_NAME = "type 2 diabetes mellitus with kidney damage"
NAMES = [
    *(
        "BarnOwl",
        "Red_Fox",
        "field mouse",
        "Mercury_(planet)",
        "Mercury (element)",
        LONG_NAME,
        "C++",
        "St. John's wort",
    ),
    *("US", "us", "Polish", "polish", "CAT", "It", "Who", "About Us", "Comedy", "Movie", "Box", "Amélie", "北京"),
    *(
        "Monsters, Inc.",
        "Billy Wilder",
        "billy wilder",
        "Face - Off",
        "http://example.org/id#Vole",
        "Q33",
        "7",
        "Plan B",
    ),
]
ALIASES = "Q33\twren\tjenny wren\tJenny-Wren\n7\tHeat\n"


def build_test_index(directory, triples, names=""):
    (directory / "graph.tsv").write_text(triples, encoding="utf-8")
    (directory / "names.tsv").write_text(names, encoding="utf-8")
    name_tables = [directory / "names.tsv"] if names else []
    build_merged_graph(directory, None, GraphSettings(), [directory / "graph.tsv"], names=name_tables)
    (directory / "index").mkdir()
    build_index(directory / "index", directory, GraphSettings())
    return directory / "index"


def find_mentions(linker, text):
    return [(mention["name"], text[mention["start"] : mention["end"]]) for mention in linker.find_mentions(text)]


@pytest.fixture(scope="module")
def linkers(tmp_path_factory):
    triples = "".join(f"{name}\tis_a\tthing\n" for name in NAMES)
    directory = build_test_index(tmp_path_factory.mktemp("aliases"), triples, ALIASES)
    spacy_model = resolve_spacy_model(kgebert.Project("demo").settings.data)
    return {"spacy": SpacyEntityLinker(directory, spacy_model), "plain": EntityLinker(directory)}


@pytest.mark.parametrize("linker_name", ["spacy", "plain"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Two barn owls and a red fox", [("BarnOwl", "barn owls"), ("Red_Fox", "red fox")]),
        ("a FieldMouse or a field_mouse", [("field mouse", "FieldMouse"), ("field mouse", "field_mouse")]),
        ("Is Mercury hot?", [("Mercury_(planet)", "Mercury"), ("Mercury (element)", "Mercury")]),
        (f"He has {LONG_NAME}.", [(LONG_NAME, LONG_NAME)]),
        ("We like C++ and not C", [("C++", "C++")]),
        ("Take St. John's wort", [("St. John's wort", "St. John's wort")]),
        ("take st johns wort", [("St. John's wort", "st johns wort")]),
        ("They told us of the US", [("US", "US")]),
        ("She speaks Polish", [("Polish", "Polish")]),
        ("Go. Polish the shoe", [("Polish", "Polish"), ("polish", "Polish")]),
        ("The cat has the gene CAT", [("CAT", "CAT")]),
        ("who saw it and who wrote about us", []),
        ("who directed It", [("It", "It")]),
        ("who wrote About Us", [("About Us", "About Us")]),
        ("which comedies and movies are in boxes", [("Comedy", "comedies"), ("Movie", "movies"), ("Box", "boxes")]),
        ("name Billy Wilder's wife", [("Billy Wilder", "Billy Wilder")]),
        ("see Amelie and Monsters Inc today", [("Amélie", "Amelie"), ("Monsters, Inc.", "Monsters Inc")]),
        ("🙂 see Ame\u0301lie in 北京", [("Amélie", "Ame\u0301lie"), ("北京", "北京")]),
        ("see Face - Off or Face-Off", [("Face - Off", "Face - Off"), ("Face - Off", "Face-Off")]),
        ("a vole", [("Vole", "vole")]),
        ("a jenny wren is Q33", [("wren", "jenny wren"), ("wren", "wren"), ("wren", "Q33")]),
        ("see Heat 7 times", [("Heat", "Heat")]),
        ("", []),
    ],
)
def test_a_name_is_found_in_every_surface_form(linkers, linker_name, text, expected):
    assert find_mentions(linkers[linker_name], text) == expected


def test_lower_case_text_matches_every_case_only_without_spacy(linkers):
    assert [name for name, _ in find_mentions(linkers["spacy"], "ask billy wilder")] == ["billy wilder"]
    assert [name for name, _ in find_mentions(linkers["plain"], "ask billy wilder 's son")] == [
        "Billy Wilder",
        "billy wilder",
    ]


def test_a_sentence_initial_capital_marks_a_name_only_without_spacy(linkers):
    assert find_mentions(linkers["spacy"], 'It rains. "Who knows?"') == []
    assert find_mentions(linkers["plain"], "It was directed by whom") == [("It", "It")]


def test_an_initial_is_found_before_a_period(linkers):
    assert [name for name, _ in find_mentions(linkers["spacy"], "The U.S. likes Plan B.")] == ["US", "Plan B"]


def test_random_names_are_found_verbatim(tmp_path, linkers):
    rng = random.Random(0)
    words = ["Owl", "barn", "The", "of", "É", "2", "R.J.", "don't", "King’s", "(new)", "C#", "1,000", "McCoy", "½"]
    separators = [" ", " ", " ", "-", "_", " - ", ": ", ", ", "/", " & ", "... ", "--", "! "]

    def generate_name(number):
        parts = [rng.choice(words) + rng.choice(separators) for _ in range(rng.randint(0, 9))]
        return "".join(parts) + f"Fox{number}" + rng.choice(["", "", "!", "-", " (film)"])

    names = list(map(generate_name, range(150)))
    directory = build_test_index(tmp_path, "".join(f"{name}\tis_a\tthing\n" for name in names))
    for linker in (EntityLinker(directory), SpacyEntityLinker(directory, linkers["spacy"].parser.nlp.path)):
        assert [name for name in names if name not in dict(find_mentions(linker, f"who saw {name} there"))] == []


def test_an_alias_of_very_many_concepts_yields_each_once(tmp_path):
    rows = range(3000)
    triples = "".join(f"a{n}\tis_a\tb{n}\n" for n in rows)
    directory = build_test_index(tmp_path, triples, "".join(f"a{n}\towl\towls\n" for n in rows))
    assert [mention["concept"] for mention in EntityLinker(directory).find_mentions("owls")] == [f"a{n}" for n in rows]


def test_an_index_of_version_1_keeps_its_matching_rules(tmp_path, linkers):
    ids = ["barnowl", "us", "ice_cream", "one_red_fox_ran_far"]
    batch = pa.record_batch([ids], ["name"])
    with pa.ipc.new_file(tmp_path / "concepts.arrow", batch.schema) as file:
        file.write_batch(batch)
    linker = SpacyEntityLinker(tmp_path, linkers["spacy"].parser.nlp.path)
    text = "In the US one red fox ran far for an IceCream, ICE CREAM, a barn owl and a BarnOwl"
    assert find_mentions(linker, text) == [("us", "US"), ("ice_cream", "ICE CREAM"), ("barnowl", "BarnOwl")]


def test_a_name_is_found_in_a_script_without_spaces(linkers):
    assert find_mentions(linkers["plain"], "我在北京住") == [("北京", "北京")]


@pytest.mark.parametrize("triples", ["OWL\tEATS\tMOUSE\n", "OWL\teats\tFIELD MOUSE\nOWL\teats\tSPARROW\n"])
def test_a_graph_written_in_capitals_has_no_abbreviations(tmp_path, triples):
    assert find_mentions(EntityLinker(build_test_index(tmp_path, triples)), "an owl") == [("OWL", "owl")]


def test_the_linker_returns_the_mentions_of_each_question(linkers):
    linker = linkers["plain"]
    (shard,) = build_single_question("who saw a wren", "Corn grows.", []).iter_shards()
    output, stats = linker(shard)
    wren = linker.alias_index.names.ids.to_pylist().index("q33")
    assert list(output.tables) == ["question_parses"]
    (row,) = output["question_parses"].to_pylist()
    assert (row["tokens"], row["mentions"]) == ([], [{"start": 10, "end": 14, "concept": wren}])
    assert (stats["questions"], stats["questions_without_concepts"]) == (1, 0)
    spans, offsets = linker.find_spans(["a wren", "", "jenny", "wren"])
    assert (spans.tolist(), offsets.tolist()) == ([[2, 6, wren], [0, 4, wren]], [0, 1, 1, 1, 2])


def test_the_linker_imports_neither_spacy_nor_polars(linkers):
    code = f"""
import json, pathlib, sys
from kgebert.pipeline.linking.entity_linker import EntityLinker
mentions = EntityLinker(pathlib.Path({str(linkers["plain"].index_directory)!r})).find_mentions("a wren")
print(json.dumps([mentions, "spacy" in sys.modules or "polars" in sys.modules]))"""
    output = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, check=True).stdout
    assert json.loads(output) == [[{"concept": "q33", "name": "wren", "start": 2, "end": 6}], False]


@pytest.mark.parametrize(
    ("triples", "cause"), [("Q11\tP31\tQ22\n", "'Q11', 'Q22'.*data.names"), ("hibou\tmange\tsouris\n", "language")]
)
def test_a_graph_without_mentions_raises_with_the_likely_cause(tmp_path, capsys, triples, cause):
    directory = build_test_index(tmp_path, triples)
    (shard,) = build_single_question("what does an owl eat", "Mice.", []).iter_shards()
    stats = EntityLinker(directory)(shard)[1]
    with pytest.raises(kgebert.KgebertError, match=cause):
        check_mention_rate(stats, directory)
    check_mention_rate(stats + Counter(questions=1), directory)
    assert not capsys.readouterr().err
    check_mention_rate(Counter(questions=9, questions_without_concepts=8), directory)
    assert "only 1 of the 9" in capsys.readouterr().err
