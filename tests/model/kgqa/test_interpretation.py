"""The English description, the JSON form and the evidence of queries on a small graph."""

import math

import pytest

from kgebert.bundle.literals import parse_interval
from kgebert.bundle.typed_graph import TypedGraph
from kgebert.model.kgqa import query as q
from kgebert.model.kgqa.evidence import find_evidence
from kgebert.model.kgqa.executor import Executor
from kgebert.model.kgqa.interpretation import describe_query, serialize_query

TRIPLE_TEXT = """
    Tides type Book; Embers type Book; Mira type Author; Ivo type Author; Rome type City; Tea type Product;
    Jam type Product; Acme type Supplier; Tides written_by Mira; Embers written_by Ivo; Mira born_in Rome;
    Mira born_on 2004-03-05; Ivo reports_to Mira; Mira REVIEWED Embers; Tea supplier Acme; Jam supplier Acme;
    Acme country France; Acme founded 1999; Tea unitPrice 3; Jam unitPrice 7; Tea is_active true; Jam is_active false;
    Rome capital_of Italy; Acme opening_time 3pm; Jam cost 5
"""
GRAPH = TypedGraph.from_triples(tuple(triple.split()) for triple in TRIPLE_TEXT.split(";"))
NAMES = GRAPH.adjacency.names.to_pylist()
LABELS = GRAPH.adjacency.labels
BOOKS, AUTHORS, PRODUCTS, SUPPLIERS = (
    q.StartAtClass(NAMES.index(name)) for name in ("Book", "Author", "Product", "Supplier")
)
COUNT, EXISTS = q.Aggregate("count"), q.Aggregate("exists")


def get_nodes(names):
    return tuple(map(NAMES.index, names.split()))


def get_path(labels):
    return tuple(map(LABELS.index, labels.split()))


def start_at(names):
    return q.StartAtNodes(get_nodes(names))


def follow_relation(label):
    return q.Follow(LABELS.index(label))


def filter_linked(labels, names, is_negated=False):
    return q.FilterLinked(get_path(labels), names and get_nodes(names), is_negated)


def filter_value(label, comparator, *intervals):
    return q.FilterValue(get_path(label), comparator, intervals)


DESCRIPTIONS = {
    "the number of books written by Mira": (BOOKS, filter_linked("written_by", "Mira"), COUNT),
    "the books not written by Mira or Ivo": (BOOKS, filter_linked("written_by", "Mira Ivo", True)),
    "the author that wrote Tides": (start_at("Tides"), follow_relation("written_by")),
    "the city in which Mira was born": (start_at("Mira"), follow_relation("born_in")),
    "the book reviewed by Mira": (start_at("Mira"), follow_relation("REVIEWED")),
    "the authors that did not review Embers": (AUTHORS, filter_linked("REVIEWED", "Embers", True)),
    "the authors that do not report to Mira": (AUTHORS, filter_linked("reports_to", "Mira", True)),
    "the authors to which no author reports": (AUTHORS, filter_linked("*reports_to", None, True)),
    "the capital of Italy": (start_at("Italy"), follow_relation("*capital_of")),
    "the books not written by an author born in Rome": (BOOKS, filter_linked("written_by born_in", "Rome", True)),
    "the products whose supplier's country is France": (PRODUCTS, filter_linked("supplier country", "France")),
    "the products that have no supplier": (PRODUCTS, filter_linked("supplier", None, True)),
    "the products that are not active": (PRODUCTS, filter_linked("is_active", "false")),
    "the products other than Tea whose supplier is the supplier of Tea": (
        start_at("Tea"), follow_relation("supplier"), follow_relation("*supplier"), q.ExcludeStart(),
    ),
    "the supplier whose country is France, with the most products": (
        SUPPLIERS, filter_linked("country", "France"), q.Superlative(get_path("*supplier"), True, by_count=True),
    ),
    "the suppliers that have at least 2 products": (SUPPLIERS, q.FilterCount(*get_path("*supplier"), ">=", ((2, 2),))),
    "the product with the lowest unit price": (PRODUCTS, q.Superlative(get_path("unitPrice"), False)),
    "the products whose unit price is between 3 and 5 or 7": (PRODUCTS, filter_value("unitPrice", "=", (3, 5), (7, 7))),
    "the products whose unit price is more than 5": (PRODUCTS, filter_value("unitPrice", ">", (3, 5))),
    "the products whose unit price is at least 3": (PRODUCTS, filter_value("unitPrice", "=", (3, math.inf))),
    "the products whose unit price is less than that of Jam": (
        PRODUCTS, q.FilterCompared(get_path("unitPrice"), "<", get_nodes("Jam"), get_path("unitPrice")),
    ),
    "the products whose unit price is more than the cost of Jam": (
        PRODUCTS, q.FilterCompared(get_path("unitPrice"), ">", get_nodes("Jam"), get_path("cost")),
    ),
    "the average unit price of the products": (PRODUCTS, q.Aggregate("average", *get_path("unitPrice"))),
    "the suppliers founded in or after 1999": (SUPPLIERS, filter_value("founded", ">=", (1999, 1999))),
    "the authors born in March 2004": (AUTHORS, filter_value("born_on", "=", parse_interval("2004-03")[1:])),
    "the authors born on 29 February 2004": (AUTHORS, filter_value("born_on", "=", parse_interval("2004-02-29")[1:])),
    "the authors born after 1999": (AUTHORS, filter_value("born_on", ">", (1990, math.nextafter(2000, 0)))),
    "the suppliers whose opening time is before 15:30": (SUPPLIERS, filter_value("opening_time", "<", (15.5, 15.5))),
    "whether Mira was born in Rome": (start_at("Mira"), filter_linked("born_in", "Rome"), EXISTS),
    "whether Jam is among the products": (PRODUCTS, filter_linked("", "Jam"), EXISTS),
    "whether there are any books written by Ivo": (start_at("Ivo"), follow_relation("*written_by"), EXISTS),
}  # fmt: skip


@pytest.mark.parametrize("expected", DESCRIPTIONS)
def test_description(expected):
    assert describe_query(GRAPH, DESCRIPTIONS[expected]) == expected


def test_a_class_names_the_tails_of_a_relation_only_if_it_has_them_all():
    triples = [("Rome", "type", "City"), ("Rome", "located_in", "Italy"), ("Etna", "located_in", "Italy")]
    graph = TypedGraph.from_triples(triples)
    italy = graph.adjacency.names.to_pylist().index("Italy")
    query = (q.StartAtNodes((italy,)), q.Follow(graph.adjacency.labels.index("*located_in")))
    assert describe_query(graph, query) == "the things located in Italy"


def test_serialized_query_has_names_and_dates():
    march = parse_interval("2004-03")[1:]
    query = (AUTHORS, filter_value("born_on", "<", march), filter_linked("*written_by", "Tides", True), COUNT)
    assert serialize_query(GRAPH, query) == [
        {"step": "start_at_class", "class": "Author"},
        {
            "step": "filter_value",
            "path": ["born_on"],
            "comparator": "<",
            "intervals": [["March 2004", "March 2004"]],
            "is_negated": False,
        },
        {"step": "filter_linked", "path": ["*written_by"], "nodes": ["Tides"], "is_negated": True},
        {"step": "aggregate", "function": "count"},
    ]


@pytest.mark.parametrize(
    ("description", "expected_path", "expected_conditions"),
    [
        ("the books not written by an author born in Rome", "Book *type Embers", []),
        ("the products that are not active", "Product *type Jam", ["Jam is_active false"]),
        ("the product with the lowest unit price", "Product *type Tea", ["Tea unitPrice 3"]),
        (
            "the products whose unit price is less than that of Jam",
            "Product *type Tea",
            ["Tea unitPrice 3", "Jam unitPrice 7"],
        ),
        (
            "the supplier whose country is France, with the most products",
            "Supplier *type Acme",
            ["Acme country France", "Acme *supplier Tea", "Acme *supplier Jam"],
        ),
        ("the products other than Tea whose supplier is the supplier of Tea", "Tea supplier Acme *supplier Jam", []),
    ],
)
def test_evidence(description, expected_path, expected_conditions):
    def format_chain(chain):
        return " ".join([NAMES[chain[0].head], *(f"{LABELS[hop.relation]} {NAMES[hop.tail]}" for hop in chain)])

    (member,) = find_evidence(Executor(GRAPH), DESCRIPTIONS[description], max_members=10)
    assert format_chain(member.path) == expected_path
    assert list(map(format_chain, member.also)) == expected_conditions


def test_evidence_of_a_negation_is_the_actual_tail():
    (member,) = find_evidence(Executor(GRAPH), (BOOKS, filter_linked("written_by", "Mira", True)), max_members=10)
    assert member.also == (((NAMES.index("Embers"), LABELS.index("written_by"), NAMES.index("Ivo")),),)
