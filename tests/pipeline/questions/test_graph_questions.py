"""Graph questions, and files of other tasks that must not be read as graph questions."""

import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.questions.reader import build_single_question

RECORDS = [
    {"id": "a", "question": "who directed Alien", "answers": ["Ridley Scott"], "gold_route": "Alien by Ridley Scott."},
    {"id": "b", "question": "when was Alien made", "answers": 1979, "gold_route": "Alien in 1979."},
    {"id": "c", "question": "what follows Alien", "answers": ["Aliens", " [REC] ", "Aliens"], "gold_route": ""},
    {"id": "d", "question": "who directed Mars", "answers": [], "gold_route": ""},
]
GOLD_ANSWERS = {"a": ["Ridley Scott"], "b": ["1979"], "c": ["Aliens", "[REC]"], "d": []}
BASE_RECORD = {"question": "Who hunts?"}


@pytest.mark.parametrize("graph", [True, None])
def test_answers_are_read_as_entity_names(read_content, sample, graph):
    table_text = sample.to_csv([list(RECORDS[0]), *(row.values() for row in RECORDS)])
    for questions in (read_content("q.jsonl", RECORDS, graph), read_content("q.csv", table_text, graph)):
        assert (questions.task, questions.get_gold_answers(), questions.notes) == ("graph", GOLD_ANSWERS, [])
    (shard,) = questions.iter_shards()
    assert shard["paragraphs"].to_pylist() == [{"title": "", "text": ""}]
    assert shard["questions"].to_pylist()[0] == {
        "id": "a",
        "paragraph": 0,
        "text": "who directed Alien",
        "answers": [{"text": "Ridley Scott", "start": None}],
        "choice": None,
        "passage": None,
    }


def test_the_graph_parameter_selects_the_accepted_tasks(read_content, get_read_error):
    assert read_content("q.jsonl", [BASE_RECORD], True).get_gold_answers() == {}
    for rows, graph in ((RECORDS, False), ([BASE_RECORD], None), ([BASE_RECORD], False)):
        assert "data.columns.context" in get_read_error("q.jsonl", rows, graph)
        assert "--config graph-qa" in get_read_error("q.jsonl", rows, graph)
    with_context = [BASE_RECORD | {"context": "Owls hunt.", "answer": "Owls"}]
    assert 'data.columns.context=""' in get_read_error("q.jsonl", with_context, True)
    assert read_content("q.jsonl", with_context, True, context="").get_gold_answers() == {"1": ["Owls"]}
    assert build_single_question("Who?", graph=True).task == "graph"
    with pytest.raises(KgebertError, match="takes no context"):
        build_single_question("Who?", "Owls.", graph=True)


@pytest.mark.parametrize("graph", [True, None, False])
@pytest.mark.parametrize(
    ("fields", "setting"),
    [
        ({"body": "x", "answer": "owls", "answer_start": 0}, "context"),
        ({"body": "x", "answers": {"text": ["owls"], "answer_start": [0]}}, "context"),
        ({"body": "x", "answers": [{"text": "owls", "answer_start": 0}]}, "context"),
        ({"body": "x", "answer": "owls", "is_impossible": False}, "context"),
        ({"body": "They come out at night.", "answer": "owls"}, "context"),
        ({"body": "They come out at night."}, "context"),
        ({"body": "Owls hunt.", "answer": "owls"}, "context"),
        ({"body": "猫头鹰在夜间捕猎。", "answer": "猫头鹰"}, "context"),
        ({"body": "barn owls hunt", "answer": "owls"}, "context"),
        ({"found": [{"snippet": "barn owls hunt"}], "answer": "owls"}, "context"),
        ({"picks": ["cows", "owls"], "answer": "owls"}, "choices"),
        ({"picks": ["cows", "owls"], "answer": 1}, "choices"),
        ({"picks": {"A": "cows", "B": "owls"}, "answer": "B"}, "choices"),
        ({"picks": "a ) cows , b ) owls", "answer": "b"}, "choices"),
        ({"picks": ["cows", "owls"], "answerKey": "hidden"}, "choices"),
        ({"first": "cows", "second": "owls", "answer": "owls"}, "choices"),
        ({"targets": {"cows": 0, "owls": 1}}, "choices"),
        ({"mc_options": ["cows", "owls"]}, "choices"),
        ({"first": "cows", "second": "owls", "answer": "B"}, "choices"),
        ({"first": "cows", "second": "owls", "label": 1}, "choices"),
        ({"question": "Who hunts? (A) cows (B) owls", "answer": "B"}, "choices"),
    ],
)
def test_files_of_other_tasks_are_rejected(get_read_error, graph, fields, setting):
    assert f"data.columns.{setting}" in get_read_error("q.jsonl", [BASE_RECORD | fields], graph)


def test_common_kgqa_metadata_columns_are_accepted(read_content):
    metadata = {
        "sparql": "SELECT DISTINCT ?x WHERE { ?x wdt:P1 wd:Q2 . ?x wdt:P3 wd:Q4 . ?x rdfs:label ?name . }",
        "paraphrase": "Which of all the animals that live in the wood goes out to hunt at night?",
        "topic_entity": "mice",
        "a_entity": ["owls"],
        "hops": 1,
    }
    assert read_content("q.jsonl", [BASE_RECORD | metadata | {"answers": ["owls"]}]).get_gold_answers() == {
        "1": ["owls"]
    }


def test_several_names_in_one_cell_require_a_separator(read_content, get_read_error):
    table_text = "question\tanswer\nwhat follows Alien\tAliens|Alien 3\n"
    assert "data.columns.separator" in get_read_error("q.tsv", table_text)
    assert read_content("q.tsv", table_text, separator="|").get_gold_answers() == {"1": ["Aliens", "Alien 3"]}
    assert read_content("q.tsv", table_text, separator="").get_gold_answers() == {"1": ["Aliens|Alien 3"]}
