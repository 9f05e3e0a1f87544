"""The metrics of questions about a graph."""

import pytest

from kgebert.model.tasks.graph import TASK, resolve_gold_name


@pytest.mark.parametrize(
    ("gold", "predicted", "is_match"),
    [
        (["1200"], ["1,200"], True),
        (["3"], [3.0], True),
        (["0.30000000000000004"], ["0.3"], True),
        (["2006-03-04"], ["March 4, 2006"], True),
        (["9:30 pm"], ["21:30"], True),
        (["true"], ["Yes"], True),
        (["barn_owl", "vole"], ["Vole", "Barn Owl"], True),
        ([], [], True),
        (["40"], ["-40"], False),
        (["3.14"], ["3.15"], False),
        (["007"], ["7"], False),
        (["123456789012"], ["123456789013"], False),
        (["2006-03"], ["2006-03-01"], False),
        (["2006"], ["2006-01-01"], False),
        (["1"], ["true"], False),
        (["owl"], ["owl", "vole"], False),
        (["0"], [], False),
    ],
)
def test_exact_match_compares_sets_by_value(gold, predicted, is_match):
    assert TASK.compute_metrics({"q": gold}, {"q": predicted})["exact_match"] == 100 * is_match


def test_a_count_is_not_replaced_by_the_concept_that_has_it_as_an_alias():
    assert resolve_gold_name("3", ["Three Rivers"], ["3"]) == "3"
    assert resolve_gold_name("3", ["Three Rivers"], ["Three Rivers"]) == "Three Rivers"
