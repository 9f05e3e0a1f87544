import pytest

from kgebert.base.inflection import add_indefinite_article, conjugate_verb, pluralize_noun, singularize_noun
from kgebert.model.retrieval.relation_phrases import find_verb_base, parse_class_name, parse_relation_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ACTED_IN", "A acted in B"),
        ("unitPrice", "the unit price of A is B"),
        ("hasManager", "the manager of A is B"),
        ("wrote", "A wrote B"),
        ("hasWritten", "A wrote B"),
        ("directed_by", "A is directed by B"),
        ("containedby", "A is contained by B"),
        ("born_in", "A was born in B"),
        ("locatedIn", "A is located in B"),
        ("reports_to", "A reports to B"),
        ("is_active", "A is active"),
        ("borders", "A borders B"),
        ("parents", "the parent of A is B"),
        ("starring", "A stars B"),
        ("in_language", "A is in B"),
        ("capital_of", "A is the capital of B"),
        ("isPartOf", "A is part of B"),
        ("SupplierID", "the supplier of A is B"),
        ("people.person.place_of_birth", "the place of birth of A is B"),
        ("<http://example.org/ns#worksFor>", "A works for B"),
        ("shipped_date", "the shipped date of A is B"),
    ],
)
def test_relation_name_gives_sentence(name, expected):
    assert parse_relation_name(name).build_template().format(head="A", tail="B") == expected


def test_date_of_event_is_active_or_passive_by_verb():
    templates = [parse_relation_name(name).build_template(has_date_tail=True) for name in ("founded", "died", "joined")]
    assert templates == ["{head} was founded in {tail}", "{head} died in {tail}", "{head} joined in {tail}"]


@pytest.mark.parametrize("name", ["", "_", "?", "has", "is", "by", "of", "s", "sub", "42", "名前", "is_a", "has_been"])
def test_degenerate_name_parses(name):
    assert "{head}" in parse_relation_name(name).build_template()


def test_counted_noun_and_class_noun():
    names = ("num_reviews", "pageCount", "numberOfEmployees", "price")
    assert [parse_relation_name(name).counted_noun for name in names] == ["reviews", "pages", "employees", ""]
    assert list(map(parse_class_name, ("OrderLines", "ex:Species", "CITIES"))) == ["order line", "species", "city"]


@pytest.mark.parametrize(
    "forms",
    [
        "city/cities",
        "person/people",
        "address/addresses",
        "movie/movies",
        "status/statuses",
        "bill of sale/bills of sale",
    ],
)
def test_noun_inflects_in_both_directions(forms):
    singular, plural = forms.split("/")
    assert (pluralize_noun(singular), singularize_noun(plural), singularize_noun(singular)) == (
        plural,
        singular,
        singular,
    )


@pytest.mark.parametrize(
    "forms",
    [
        "write writes wrote written writing",
        "supply supplies supplied supplied supplying",
        "ship ships shipped shipped shipping",
        "die dies died died dying",
        "visit visits visited visited visiting",
        "teach teaches taught taught teaching",
    ],
)
def test_verb_conjugates(forms):
    assert " ".join(conjugate_verb(forms.split()[0])) == forms


def test_indefinite_article_follows_pronunciation():
    articles = [add_indefinite_article(word).split()[0] for word in ("unit", "unimportant", "hour", "user", "owner")]
    assert articles == ["a", "an", "an", "a", "an"]


@pytest.mark.parametrize("base", ["audit", "credit", "limit", "deposit", "prohibit", "recite", "ignite", "expedite"])
def test_the_base_of_a_past_form_that_ends_in_ited(base):
    assert find_verb_base(base.removesuffix("e") + "ed") == (base, "past")
