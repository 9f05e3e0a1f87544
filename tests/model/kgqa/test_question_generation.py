"""The oracles here read the English with regular expressions, independently of the grammar."""

import re
import runpy
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import get_args

import pytest

from kgebert.base.errors import KgebertError
from kgebert.bundle.typed_graph import TypedGraph
from kgebert.model.kgqa import query as q
from kgebert.model.kgqa.executor import Executor
from kgebert.model.kgqa.generation.context import GenerationContext
from kgebert.model.kgqa.generation.generator import generate_questions
from kgebert.model.kgqa.generation.grammar_errors import add_grammar_error
from kgebert.model.kgqa.generation.relation_wordings import collect_wordings
from kgebert.model.kgqa.generation.wordings import Source, parse_wording
from kgebert.model.kgqa.grammar import MAX_STEPS
from kgebert.model.kgqa.linking.entity_linker import EntityLinker
from kgebert.model.kgqa.linking.words import split_words

QUESTION_COUNT = 4000
FIRST_NAMES = ("Mira", "Oskar", "Talia", "Benno", "Yusra")
LAST_NAMES = ("Holloway", "Brandt", "Okoro")
PEOPLE = [f"{first} {last}" for first in FIRST_NAMES for last in LAST_NAMES]
BOOKS = [
    f"{first} {last}" for first in ("Salt", "Glass", "Moss", "Ash") for last in ("Orchard", "Ladder", "Choir", "Fox")
]
CITIES = ("Tarn", "Velm", "Quoy")


def build_triples(has_classes=True):
    rng = Random(0)
    triples = []
    for person in PEOPLE:
        triples += [(person, "type", "Person"), (person, "livesIn", rng.choice(CITIES))]
        triples.append((person, "birth_date", f"19{rng.randint(40, 99)}-0{rng.randint(1, 9)}-1{rng.randint(0, 9)}"))
    for book in BOOKS:
        triples += [(book, "WRITTEN_BY", person) for person in rng.sample(PEOPLE, rng.randint(1, 3))]
        triples += [(book, "type", "Book"), (book, "unitPrice", str(rng.randint(5, 30)))]
        triples.append((book, "is_signed", rng.choice(("true", "false"))))
    for number in range(20):
        loan = f"loan/{number}"
        triples += [(loan, "type", "Loan"), (loan, "copy", rng.choice(BOOKS)), (loan, "branch", rng.choice(CITIES))]
    triples += [(city, "type", "City") for city in CITIES]
    return [triple for triple in triples if has_classes or triple[1] != "type"]


@pytest.fixture(scope="module")
def graph():
    return TypedGraph.from_triples(build_triples())


@pytest.fixture(scope="module")
def questions(graph):
    return generate_questions(graph, QUESTION_COUNT, seed=0)


def get_link(graph, label):
    return graph.adjacency.labels.index(label)


def find_queries(questions, pattern, min_count=3):
    """Return the (match, query) pairs of the answerable questions in which `pattern` occurs."""
    matches = [(re.search(pattern, text, re.IGNORECASE), query) for text, query in questions if query]
    matches = [(match, query) for match, query in matches if match]
    assert len(matches) >= min_count
    return matches


def test_questions_depend_only_on_seed(graph, questions):
    assert generate_questions(graph, 100, seed=0) == questions[:100]
    assert generate_questions(graph, 100, seed=1) != questions[:100]


def test_every_step_type_and_link_direction_occurs(graph, questions):
    steps = [step for _, query in questions for step in query or ()]
    assert len(questions) == QUESTION_COUNT
    assert {type(step) for step in steps} == set(get_args(q.Step))
    assert {step.function for step in steps if isinstance(step, q.Aggregate)} == set(get_args(q.AggregateFunction))
    assert {step.comparator for step in steps if isinstance(step, q.FilterValue)} == set(get_args(q.Comparator))
    assert {len(step.path) for step in steps if isinstance(step, q.FilterLinked)} == {0, 1, 2}
    followed = {graph.adjacency.labels[step.relation] for step in steps if isinstance(step, q.Follow)}
    assert followed >= {
        "WRITTEN_BY",
        "*WRITTEN_BY",
        "livesIn",
        "*livesIn",
        "unitPrice",
        "birth_date",
        "*copy",
        "branch",
    }


def test_queries_execute_with_expected_outcomes(graph, questions):
    executor = Executor(graph)
    results = [executor.execute(query) for _, query in questions if query]
    verdicts = [result for result in results if isinstance(result, bool)]
    sizes = [len(result) for result in results if not isinstance(result, bool | float)]
    assert 0.85 < len(results) / len(questions) < 0.92
    assert 0.35 < verdicts.count(False) / len(verdicts) < 0.65
    assert 0.01 < sizes.count(0) / len(sizes) < 0.15
    assert max(len(query) for _, query in questions if query) == MAX_STEPS


def test_text_has_no_template_syntax(questions):
    assert not [text for text, _ in questions if re.search(r"[{}<>()\[\]|*#@_]|  |^\W|\b(None|True|False)\b", text)]


def test_linker_finds_nodes_of_queries(graph, questions):
    linker = EntityLinker(graph)
    is_found = []
    for text, query in questions[:300]:
        linked_nodes = {node for mention in linker.find_mentions(text, split_words(text)) for node in mention.nodes}
        is_found += [set(step.nodes) <= linked_nodes for step in query or () if getattr(step, "nodes", None)]
    assert sum(is_found) > 0.97 * len(is_found) > 100


@pytest.mark.parametrize(
    ("pattern", "label", "is_maximum"),
    [
        ("cheapest|least expensive|lowest (unit )?price", "unitPrice", False),
        ("most expensive|highest (unit )?price", "unitPrice", True),
        ("oldest(?! birth| date)|earliest birth", "birth_date", False),
        ("youngest|latest birth", "birth_date", True),
    ],
)
def test_superlative_has_polarity_of_its_words(graph, questions, pattern, label, is_maximum):
    for match, query in find_queries(questions, pattern):
        extremes = [(step.path[-1], step.is_maximum) for step in query if isinstance(step, q.Superlative)]
        assert (get_link(graph, label), is_maximum) in extremes, match.string


@pytest.mark.parametrize(
    ("words", "comparator"),
    [
        ("(?<!no )(?<!not )(?:more than|over)", ">"),
        ("(?<!no )(?<!not )(?:less than|fewer than|under|cheaper than)", "<"),
        ("at least", ">="),
        ("at most|no more than", "<="),
    ],
)
def test_comparison_has_comparator_and_number_of_its_words(questions, words, comparator):
    for match, query in find_queries(questions, rf"\b(?:{words}) \$?(\d+)\b"):
        comparisons = [(step.comparator, step.intervals[0][0]) for step in query if hasattr(step, "intervals")]
        assert (comparator, float(match[1])) in comparisons, match.string


def test_older_than_means_earlier_birth_date(questions):
    for match, query in find_queries(questions, r"(?<!no )(?<!not )\b(older|younger) than", min_count=1):
        comparators = [step.comparator for step in query if isinstance(step, q.FilterCompared)]
        assert {"older": "<", "younger": ">"}[match[1].lower()] in comparators, match.string


def test_negation_occurs_in_query_if_and_only_if_in_text(questions):
    negated_comparison = r"\b(no|not) ([a-z ]{1,20} than|as|before|after|over|exceeding)\b"
    negation = r"n't|\b(no|not|non|never|without|outside|other than|except|besides|apart|aside|excluding)\b"
    mismatches = []
    for text, query in questions:
        if query and not re.search(negated_comparison, text, re.IGNORECASE):
            is_negated = any(getattr(step, "is_negated", False) for step in query)
            mismatches += [text] * (is_negated != bool(re.search(negation, text, re.IGNORECASE)))
    assert len(mismatches) <= 2, mismatches  # a typo can hide a word like "without"


def test_verb_direction_gives_authors_and_books(graph, questions):
    executor = Executor(graph)
    triples = [(head.lower(), tail.lower()) for head, relation, tail in build_triples() if relation == "WRITTEN_BY"]
    patterns = {
        rf"^who (?:wrote|authored|penned|(?:is|are) the authors? of) ({'|'.join(BOOKS)})\??$": triples,
        rf"^(?:what|which)(?: books)? did ({'|'.join(PEOPLE)}) (?:write|pen|author)\??$": [
            pair[::-1] for pair in triples
        ],
    }
    for pattern, pairs in patterns.items():
        for match, query in find_queries(questions, pattern, min_count=1):
            names = {graph.adjacency.names[node].as_py().lower() for node in executor.execute(query)}
            assert names == {target for subject, target in pairs if subject == match[1].lower()}


def test_absent_relations_are_unanswerable_and_synonyms_are_not(questions):
    absent = [query for text, query in questions if re.search(r"\b(translat|illustrat|median|heav|died?\b|why)", text)]
    assert absent == [None] * len(absent) and len(absent) > 5
    assert not [text for text, _ in questions if re.search(r"\b(invent|compos)", text)]  # too close to "wrote"


def test_graph_without_classes_gets_nouns_from_relations():
    graph = TypedGraph.from_triples(build_triples(has_classes=False))
    questions = generate_questions(graph, 1000, seed=0)
    executor = Executor(graph)
    books = executor.execute((q.StartAtTails(get_link(graph, "*WRITTEN_BY")),)).tolist()
    starts = {query[:1] for _, query in find_queries(questions, r"\bbooks\b")}
    assert books in [executor.execute(start).tolist() for start in starts]


@pytest.mark.parametrize(
    ("name", "section", "word", "expected"),
    [
        ("written_by", "link", "scribbled", "*did scribble"),
        ("written_by", "link", "wordsmith", "the wordsmith"),
        ("painted", "link", "artist", "*the artist"),
        ("repaired", "link", "mechanic", "*the mechanic"),
        ("mechanic", "link", "repairs", "*does repair"),
        ("reports_to", "link", "chief", "the chief"),
        ("msrp", "number", "cheap", "-cheap"),
        ("msrp", "number", "price", "+expensive"),
        ("msrp", "number", "+steep", "+steep"),
    ],
)
def test_user_word_gets_form_and_direction(name, section, word, expected):
    expected_key = parse_wording(expected, Source.VOCABULARY).key
    assert expected_key in [wording.key for wording in collect_wordings(name, section, [word], "")]


def test_vocabulary_and_descriptions_reach_questions(graph):
    graph = replace(graph, relation_descriptions={get_link(graph, "unitPrice"): "The sticker amount of a book."})
    questions = generate_questions(graph, 500, 0, {"written by": ["wordsmith"], "book": ["tomes"]})
    for pattern in ("tomes", "wordsmith", "sticker amount"):
        assert find_queries(questions, pattern, min_count=1)


def test_vocabulary_with_unknown_name_raises(graph):
    with pytest.raises(KgebertError, match="'writen_by', which is no relation or class"):
        generate_questions(graph, 1, 0, {"writen_by": ["author"]})


@pytest.mark.parametrize(
    "triples",
    [
        [("a", "type", "Letter")],
        [("a", "knows", "a")],
        [("a", "?", "5"), ("b", "?", "0"), ("a", "has", "b"), ("b", "is", "true"), ("a", "ed", "2020-02-29")],
        [("{x}", "名前", "(a|b)"), ("[y]", "名前", "<z>"), ("{x}", "size", "1e308"), ("[y]", "size", "-1e308")],
    ],
)
def test_degenerate_graph_gives_executable_queries(triples):
    graph = TypedGraph.from_triples(triples)
    executor = Executor(graph)
    for _, query in generate_questions(graph, 40, seed=0):
        assert query is None or executor.execute(query) is not None


def test_synthetic_graphs_give_questions():
    module = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "synthetic_graphs.py"))
    graphs = module["build_synthetic_graphs"]()
    assert len(graphs) >= 24
    for graph, vocabulary in graphs.values():
        assert len(generate_questions(graph, 10, 0, vocabulary)) == 10


def count_chain_relations(query):
    """Return the number of Follow steps of a `query` that has no condition but classes, and else 0."""
    is_chain = all(isinstance(step, q.StartAtNodes | q.Follow | q.FilterClass | q.ExcludeStart) for step in query)
    return is_chain * sum(isinstance(step, q.Follow) for step in query)


def test_chains_of_two_and_three_relations_are_frequent(questions):
    relation_counts = [count_chain_relations(query) for _, query in questions if query]
    assert relation_counts.count(2) > 0.1 * len(questions)  # this small graph has few distinct chains
    assert relation_counts.count(3) > 0.06 * len(questions)


def test_exclusion_follows_round_trip(graph, questions):
    for text, query in questions:
        if query and q.ExcludeStart() in query:
            steps = query[: query.index(q.ExcludeStart())]
            first, second = (step.relation for step in steps if isinstance(step, q.Follow))
            assert first == graph.adjacency.invert_relation(second), text
    for match, query in find_queries(questions, r"\bco-|\bfellow\b|\belse\b"):
        assert q.ExcludeStart() in query, match.string


def test_chain_has_one_step_per_mention_of_same_type_relation():
    triples = [(person, "manager", PEOPLE[index // 2]) for index, person in enumerate(PEOPLE[1:])]
    graph = TypedGraph.from_triples(triples + [(person, "type", "Person") for person in PEOPLE])
    questions = generate_questions(graph, QUESTION_COUNT, seed=0)
    links = {"manager": "manager", "boss": "manager", "supervisor": "manager", "subordinate": "*manager"}
    noun, name = f"({'|'.join(links)})s?", f"(?:{'|'.join(PEOPLE)})"
    who = "^who (?:is|are|was|were)"
    patterns = {rf"{who} {name}'s {noun}'s? {noun}\??$": 1, rf"{who} the {noun} of the {noun} of {name}\??$": -1}
    for pattern, order in patterns.items():
        for match, query in find_queries(questions, pattern, min_count=1):
            expected = [get_link(graph, links[word.lower()]) for word in match.groups()[::order]]
            assert [step.relation for step in query if isinstance(step, q.Follow)] == expected, match.string


def test_category_name_as_noun_is_linked_and_in_query():
    categories = ("Laptop", "Printer", "Monitors", "Battery")
    triples = [(book, "category", categories[index % 4]) for index, book in enumerate(BOOKS)]
    graph = TypedGraph.from_triples(triples + [(book, "type", "Product") for book in BOOKS])
    linker = EntityLinker(graph)
    pattern = r"^how many (laptops|printers|monitors|batteries)( are there)?\??$"
    for match, query in find_queries(generate_questions(graph, 1000, seed=0), pattern, min_count=1):
        mentions = linker.find_mentions(match.string, split_words(match.string))
        assert query[0].nodes in [mention.nodes for mention in mentions], match.string
        assert query[1:] == (q.Follow(get_link(graph, "*category")), q.Aggregate("count"))


@pytest.mark.parametrize("name", ["milliseconds", "prep_minutes", "waitSeconds"])
def test_duration_gets_long_and_short(name):
    assert {"long", "short"} <= {wording.text for wording in collect_wordings(name, "number", [], "")}


def test_word_with_meaning_in_graph_is_not_neutral():
    context = GenerationContext(
        TypedGraph.from_triples([("Tarn", "is_available", "true"), ("Tarn", "serves", "tea")]), 0, {}
    )
    assert "available" not in context.vocabulary.list_neutral_words("soft_adjectives")
    assert "serve" not in context.vocabulary.list_neutral_words("flag_verbs")
    assert "offer" not in context.vocabulary.list_neutral_words("flag_verbs")  # "is on offer" means available


def test_grammar_error_keeps_names_quantifiers_and_leading_auxiliary():
    text = "is House of Moss in a city with at least 3 books"
    variants = {add_grammar_error(Random(seed), text, {"house", "of", "moss"}) for seed in range(100)}
    assert text not in variants and len(variants) > 5
    assert all(re.fullmatch(r"(is|are|is is) House of Moss .* at least 3 books", variant) for variant in variants)
