"""ConceptNet's names are found in the text that conceptnet5 would reduce to them."""

import itertools
import json
import random

import pytest

import kgebert
from kgebert.pipeline.io.input_paths import resolve_spacy_model
from kgebert.pipeline.linking.entity_linker import EntityLinker, SpacyEntityLinker

PHRASES = ["go_to_store", "read_book", "play_piano", "eat_apple", "st_louis", "rock_roll", "input_output", "r_b"]
PHRASES += ["strasse", "ice_cream", "get_out_of_bed", "north_south"]
WORDS = ["owl", "barn", "nest", "wren"]
ARTICLES = ["a", "an", "the"]
WORD_PHRASES = ["_".join(words) for length in (1, 2, 3, 5) for words in itertools.product(WORDS[:3], repeat=length)]


@pytest.fixture(scope="module")
def linkers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("normalization")
    rows = [
        f"/a/x\t/r/IsA\t/c/en/{name}\t/c/en/thing\t{json.dumps({'weight': 1})}\n" for name in PHRASES + WORD_PHRASES
    ]
    (directory / "conceptnet.csv").write_text("".join(rows))
    (directory / "triples.tsv").write_text("feed cat\tis_a\tchore\nLord of the Rings\tis_a\tnovel\n")
    settings = {"data.conceptnet": directory / "conceptnet.csv", "data.triples": directory / "triples.tsv"}
    project = kgebert.Project("demo", settings, directory / "work")
    index_directory = project.directory("index")
    return {
        "spacy": SpacyEntityLinker(index_directory, resolve_spacy_model(project.settings.data)),
        "plain": EntityLinker(index_directory),
    }


def find_mentions(linker, text):
    return [(mention["concept"], text[mention["start"] : mention["end"]]) for mention in linker.find_mentions(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "We go to the store, read a book and play the piano.",
            [("go_to_store", "go to the store"), ("read_book", "read a book"), ("play_piano", "play the piano")],
        ),
        ("She ate an apple.", [("eat_apple", "ate an apple")]),
        ("He likes to read the books.", [("read_book", "read the books")]),
        ("Get out of the bed", [("get_out_of_bed", "Get out of the bed")]),
        ("They live in St. Louis now.", [("st_louis", "St. Louis")]),
        ("It is rock & roll or R&B.", [("rock_roll", "rock & roll"), ("r_b", "R&B.")]),
        ("Its input/output runs north–south.", [("input_output", "input/output"), ("north_south", "north–south")]),
        ("Die Straße", [("strasse", "Straße")]),
        ("They sell ice, cream and ice – cream too.", []),
        ("I like to read. The book is long.", []),
        ("Please feed the cat.", []),  # a user's name was never normalized
        ("the Lord of the Rings", [("lord_of_the_rings", "Lord of the Rings")]),
    ],
)
def test_mentions_cover_the_text_as_written(linkers, text, expected):
    assert find_mentions(linkers["spacy"], text) == expected


@pytest.mark.parametrize("seed", range(5))
def test_mentions_equal_those_of_normalizing_every_span(linkers, seed):
    words = random.Random(seed).choices(WORDS + ARTICLES, k=60)
    expected = []
    for start, end in itertools.combinations(range(len(words) + 1), 2):
        span = words[start:end]
        name = "_".join(word for word in span if word not in ARTICLES)
        if name in WORD_PHRASES and not {span[0], span[-1]} & set(ARTICLES):
            expected.append((name, " ".join(span)))
    assert find_mentions(linkers["plain"], " ".join(words)) == expected


def test_without_normalization_an_article_ends_a_phrase(linkers):
    linker = EntityLinker(linkers["plain"].index_directory, normalize=False)
    assert find_mentions(linker, "read a book or play piano") == [("play_piano", "play piano")]
