import random
import string

import pytest

from kgebert.bundle.typed_graph import TypedGraph
from kgebert.model.kgqa.linking.entity_linker import MAX_MENTIONS, EntityLinker
from kgebert.model.kgqa.linking.words import split_words

BOOKS = ["The Glass Meadow", "A Coat of Rain", "-40", "40", "3", "O-", "It", "Spider-Man", "Room 102", "Henry VII"]
AUTHORS = ["Nadia Fairweather", "Ann Vale", "Tom Vale", "José Núñez", "Corvin, J. K.", "Mark Dunn", "George W. Pike"]
PLACES = ["Italy", "Iraq", "Tahoe", "St. Louis", "Ann's Diner", "Largo", "US", "river_bend"]
TRIPLES = [
    *((book, "written_by", "Ann Vale") for book in [*BOOKS, "b1", "b2"]),
    *((author, "born_in", place) for author, place in zip(AUTHORS * 2, PLACES, strict=False)),
    *((book, "type", "Book") for book in [*BOOKS, "b1", "b2"]),
    ("film", "type", "Film"),
    ("film", "genre", "mystery"),
    ("film", "is_silent", "true"),
]
ALIASES = {"b1": ["Low Tide"], "b2": ["Low Tide"], "film": ["Low Tide", "Ebb"]}
LINKER = EntityLinker(TypedGraph.from_triples(TRIPLES, ALIASES))


def find_links(question, linker=LINKER):
    """Return the text, the match type and the names of each node mention."""
    words = split_words(question)
    return [
        (
            question[words[mention.start].start : words[mention.end - 1].end],
            mention.match_type,
            [linker.graph.adjacency.names[node].as_py() for node in mention.nodes],
        )
        for mention in linker.find_mentions(question, words)
        if mention.nodes
    ]


@pytest.mark.parametrize(
    ("question", "span", "match_type", "name"),
    [
        ("Who wrote The Glass Meadow?", "The Glass Meadow", "exact", "The Glass Meadow"),
        ("Who Wrote The Glass Meadow?", "The Glass Meadow", "exact", "The Glass Meadow"),
        ("WHO WROTE THE GLASS MEADOW", "THE GLASS MEADOW", "exact", "The Glass Meadow"),
        ("Name the Creator of The Glass Meadow today", "The Glass Meadow", "exact", "The Glass Meadow"),
        ("who wrote glass meadow", "glass meadow", "inflected", "The Glass Meadow"),
        ("Who wrote Coat of Rain?", "Coat of Rain", "inflected", "A Coat of Rain"),
        ("Who wrote The Spider Man?", "Spider Man", "exact", "Spider-Man"),
        ("who wrote spiderman", "spiderman", "inflected", "Spider-Man"),
        ("Who wrote -40?", "-40", "exact", "-40"),
        ("Who wrote O-?", "O-", "exact", "O-"),
        ("Who wrote It?", "It", "exact", "It"),
        ('who wrote "it"', "it", "exact", "It"),
        ("who was born in the us", "us", "exact", "US"),
        ("where was jose nunez born", "jose nunez", "exact", "José Núñez"),
        ("Where was Fairweather, Nadia born?", "Fairweather, Nadia", "inflected", "Nadia Fairweather"),
        ("Where was JK Corvin born?", "JK Corvin", "inflected", "Corvin, J. K."),
        ("Where was Mrs. Fairweather born?", "Fairweather", "partial", "Nadia Fairweather"),
        ("Where was George Pike born?", "George Pike", "partial", "George W. Pike"),
        ("What is Nadia Fairwether's country?", "Nadia Fairwether", "typo", "Nadia Fairweather"),
        ("Describe Tahoe briefly", "Tahoe", "exact", "Tahoe"),
        ("Who was born at Lake Tahoe?", "Tahoe", "exact", "Tahoe"),
        ("who was born in saint louis", "saint louis", "inflected", "St. Louis"),
        ("who was born in River Bend", "River Bend", "exact", "river_bend"),
        ("Where is Ann's Diner?", "Ann's Diner", "exact", "Ann's Diner"),
        ("list italian writers", "italian", "typo", "Italy"),
        ("list all mysteries", "mysteries", "inflected", "mystery"),
        ("who directed ebb", "ebb", "exact", "Low Tide"),
    ],
)
def test_the_only_link(question, span, match_type, name):
    assert find_links(question) == [(span, match_type, [name])]


@pytest.mark.parametrize(
    "question",
    [
        "Who wrote O+?",
        "Who wrote 3.15?",
        "Who wrote -3?",
        "who wrote minus 40",
        "who wrote the 3rd",
        "who wrote room 103",
        "who wrote room 120",
        "who wrote henry viii",
        "Who was born in Iran?",
        "Who wrote Return to The Glass Meadow?",
        "Who wrote The Glass Meadow Returns?",
        "Who wrote The Glass Meadow 2?",
        "Who wrote The Glass Meadow: Winter?",
        'who wrote "return to the glass meadow"',
        "Where was Bob Vale born?",
        "Where was Mary Dunn born?",
        "who wrote it",
        "which book is large",
        "is a film true",
        "",
    ],
)
def test_no_link(question):
    assert find_links(question) == []


def test_adjacent_known_names_are_both_linked():
    assert [names for _, _, names in find_links("Who was born in Largo Italy?")] == [["Largo"], ["Italy"]]


def test_a_surname_across_a_preposition_is_a_separate_name():
    assert [span for span, _, _ in find_links("Who met Dunn in Italy?")] == ["Dunn", "Italy"]
    assert [span for span, _, _ in find_links("Why is Dunn in The Glass Meadow?")] == ["Dunn", "The Glass Meadow"]
    assert "The Glass Meadow" not in [span for span, _, _ in find_links("Who wrote Rain on The Glass Meadow?")]


def test_namesakes_share_a_mention_only_within_a_type():
    assert sorted(len(names) for _, _, names in find_links("Who wrote Low Tide?")) == [1, 2]
    assert find_links("Where was Vale born?") == [("Vale", "partial", ["Ann Vale", "Tom Vale"])]

    triples = [("b1", "written_by", "Ann"), ("b2", "written_by", "Tom"), ("b2", "pages", "90"), ("film", "cast", "Ann")]
    without_classes = EntityLinker(TypedGraph.from_triples(triples, ALIASES))
    assert sorted(len(names) for _, _, names in find_links("Who wrote Low Tide?", without_classes)) == [1, 2]


def test_a_frequent_surname_links_only_to_a_node_with_many_aliases():
    triples = [(f"Person{index} Stone", "born_in", "Italy") for index in range(50)]
    assert find_links("who is stone", EntityLinker(TypedGraph.from_triples(triples))) == []
    aliases = {"Person40 Stone": ["Ada Stone", "Ada", "The Countess"]}
    linker = EntityLinker(TypedGraph.from_triples(triples, aliases))
    assert find_links("who is stone", linker) == [("stone", "partial", ["Ada Stone"])]


def test_suggestions():
    assert LINKER.suggest_names("Return to The Glass Meadow", 3) == ["The Glass Meadow"]
    assert LINKER.suggest_names("Nadya Fareweather", 1) == ["Nadia Fairweather"]
    assert sorted(LINKER.suggest_names("Bob Vale", 2)) == ["Ann Vale", "Tom Vale"]
    assert LINKER.suggest_names("xylophone", 3) == LINKER.suggest_names("", 3) == []


def test_random_names_are_found_with_and_without_a_typo():
    rng = random.Random(0)
    names = [" ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(2)) for _ in range(2000)]
    linker = EntityLinker(TypedGraph.from_triples((name, "type", "Person") for name in names))
    for name in names[:100]:
        assert (name, "exact", [name]) in find_links(f"where is {name} now", linker)
        index = rng.choice([1, 3, 6, 9, 12])
        misspelled = name[:index] + name[index + 1 :]
        assert (misspelled, "typo", [name]) in find_links(f"where is {misspelled} now", linker)
    assert len(find_links(" and ".join(names[:40]), linker)) == MAX_MENTIONS


@pytest.mark.parametrize("triples", [TRIPLES, [("?", "is", "!")], []])
def test_random_text_gives_valid_spans(triples):
    linker = EntityLinker(TypedGraph.from_triples(triples))
    rng = random.Random(0)
    pieces = """
        the The 's Ann Vale Glass Meadow of and to between from a half minus one twenty hundred million 3 40 -40 2004
        1e999 0000 3/4/2006 99:99 ٣ ² pm noon may March 5th 90s century 18+ 15% " ' , . - ? [ ] \u0301 \ud800 東京 < &
    """.split()  # noqa: SIM905
    for _ in range(400):
        question = "".join(piece + rng.choice("    -") * rng.randint(0, 1) for piece in rng.choices(pieces, k=8))
        words = split_words(question)
        for mention in linker.find_mentions(question, words):
            assert 0 <= mention.start < mention.end <= len(words)
            assert bool(mention.nodes) != bool(mention.intervals)
        linker.suggest_names(question, 1)
