import pyarrow as pa
import pytest

from kgebert.model.retrieval.verbalizer import Hop, Verbalizer, is_vague
from kgebert.pipeline.graph.relations import RELATIONS, build_phrase


def verbalize_edge(label, phrase, tail):
    verbalizer = Verbalizer(pa.array(["Tom", tail]), {"labels": [label], "phrases": [phrase]}, {})
    return verbalizer.verbalize_path([Hop(0, 0, 1)], 1)["text"]


def test_every_spelling_of_related_to_is_vague():
    labels = ["relatedto", "RelatedTo", "related_to", "/r/RelatedTo", "unrelated_to"]
    assert [is_vague(label) for label in labels] == [True, True, True, True, False]


@pytest.mark.parametrize(
    ("label", "tail", "expected"),
    [
        ("ACTED_IN", "Heat", "Tom acted in Heat."),
        ("wrote", "1984", "Tom wrote 1984."),
        ("founded", "1984", "Tom was founded in 1984."),
        ("born", "2004-03-05", "Tom was born on 2004-03-05."),
        ("born_in", "Rome", "Tom was born in Rome."),
        ("unitPrice", "3", "The unit price of Tom is 3."),
        ("hasManager", "Ann", "The manager of Tom is Ann."),
        ("directed_by", "Ann", "Tom is directed by Ann."),
        ("reports_to", "Ann", "Tom reports to Ann."),
        ("regulates", "Ann", "Tom regulates Ann."),
        ("starred_actors", "Ann", "Tom starred Ann."),
        ("in_language", "French", "Tom is in French."),
        ("capital_of", "France", "Tom is the capital of France."),
        ("has_a", "oar", "Tom has an oar."),
        ("people.person.place_of_birth", "Rome", "The place of birth of Tom is Rome."),
        ("http://example.org/terms#knows", "Ann", "Tom knows Ann."),
        ("is_active", "true", "Tom is active."),
        ("is_active", "0", "Tom is not active."),
        ("allows_cats", "False", "Tom does not allow cats."),
        ("has_private_bath", "yes", "Tom has a private bath."),
        ("can_fly", "false", "Tom cannot fly."),
        ("takeout", "true", "The takeout of Tom is true."),
    ],
)
def test_relation_name_becomes_a_sentence(label, tail, expected):
    assert verbalize_edge(label, build_phrase(label), tail) == expected


@pytest.mark.parametrize("tail", ["cat", "true", "no", "1984", "5 may 2004"])
def test_conceptnet_phrases_are_unchanged(tail):
    for relation in RELATIONS:
        assert verbalize_edge(relation.name, relation.phrase, tail) == f"Tom {relation.phrase} {tail}."


@pytest.mark.parametrize("expected", ["an artist", "a union", "an uncle", "a euro", "an Owl", "a bird"])
def test_indefinite_article_agrees_with_the_following_name(expected):
    assert verbalize_edge("isa", "is a", expected.split()[1]) == f"Tom is {expected}."
