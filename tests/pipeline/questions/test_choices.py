"""Formats of choices, answer keys and predictions, and in-memory tables."""

import random

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import kgebert
from kgebert.base.errors import KgebertError
from kgebert.pipeline.questions.reader import build_single_question, read_questions

BASE_RECORD = {"question": "Who hunts?"}
CHOICE_TEXTS = ["cows", "owls", "rams"]
PASSAGE = "The barn owls come out at night."


@pytest.mark.parametrize(
    ("fields", "columns"),
    [
        ({"options": {"A": "cows", "B": "owls", "C": "rams", "D": None}, "answer": "b"}, {}),
        ({"options": ["A) cows", "B) owls", "C) rams"], "correct": "(B)"}, {}),
        ({"options": ["a. cows", "b. owls", "c. rams"], "answer": "b. owls"}, {}),
        ({"options": CHOICE_TEXTS, "label": ["B"]}, {}),
        ({"options": CHOICE_TEXTS, "answer": "owls", "answer_index": 1}, {}),
        ({"options": CHOICE_TEXTS, "answerKey": "B", "label": "easy"}, {}),
        ({"options": CHOICE_TEXTS, "answer": "B", "explanation": "Owls are birds of prey."}, {}),
        ({"options": "cows|owls|rams", "answer": "Owls"}, {"separator": "|"}),
        ({"Option C": "rams", "Option A": "cows", "Option B": "owls", "Option D": "", "Answer": "B"}, {}),
        ({"answer0": "cows", "answer1": "owls", "answer2": "rams", "label": 1.0}, {"key_base": "0"}),
        ({"x": "cows", "y": "owls", "z": "rams", "best": 2}, {"choices": "x, y, z", "answer": "best", "key_base": "1"}),
        ({"distractor1": "rams", "distractor2": "cows", "correct_answer": "owls"}, {}),
        ({"correct_answer": "owls", "incorrect_answers": ["rams", "cows"]}, {}),
        ({"target_scores": {"cows": 0, "owls": 1, "rams": 0}}, {}),
    ],
)
def test_choice_formats(read_content, sample, fields, columns):
    for row, passage in ((BASE_RECORD | fields, ""), (BASE_RECORD | fields | {"passage": PASSAGE}, PASSAGE)):
        csv_text = sample.to_csv([list(row), ["B" if value == ["B"] else value for value in row.values()]])
        for questions in (read_content("q.jsonl", [row], **columns), read_content("q.csv", csv_text, **columns)):
            (item,) = questions.items
            assert item.choices == dict(zip("ABC", CHOICE_TEXTS, strict=True))
            assert (item.gold_label, item.context) == ("B", passage)


def test_questions_nested_under_one_passage(read_content, get_read_error):
    parallel_record = {"article": PASSAGE, "questions": ["Who?", "When?"], "options": [CHOICE_TEXTS, ["day", "night"]]}
    nested_questions = [
        {"question": "Who?", "options": CHOICE_TEXTS},
        {"question": "When?", "options": ["day", "night"]},
    ]
    for row in (parallel_record, {"passage": PASSAGE, "questions": nested_questions}):
        questions = read_content("q.jsonl", [row | {"answers": ["B", "B"], "id": "p"}])
        actual = [(item.id, item.text, item.context, item.choices[item.gold_label]) for item in questions.items]
        assert actual == [("1", "Who?", PASSAGE, "owls"), ("2", "When?", PASSAGE, "night")]
    assert "one entry for each" in get_read_error("q.jsonl", [parallel_record | {"answers": ["B"]}])


def test_a_table_without_a_header(read_content, get_read_error):
    csv_text = '"Who hunts, mostly?",cows,owls,rams,B\nWho moos?,cows,owls,rams,A\n'
    message = get_read_error("q.csv", csv_text)
    assert "data.columns.question (without a header, name columns by their positions" in message
    for text in (csv_text, "question,x,y,z,answer\n" + csv_text):
        questions = read_content("q.csv", text, question="1", choices="2,3,4", answer="5")
        assert (questions.items[0].text, questions.get_gold_answers()) == ("Who hunts, mostly?", {"1": "B", "2": "A"})
    pandas_questions = read_content("q.csv", "0,1,2,3,4\n" + csv_text, question="0", choices="1,2,3", answer="4")
    assert pandas_questions.get_gold_answers() == questions.get_gold_answers()


@pytest.mark.parametrize(
    ("fields", "setting"),
    [
        ({"options": CHOICE_TEXTS, "answer": "B", "scene": PASSAGE}, "context=scene"),
        ({"options": "cows|owls", "answer": "B"}, "separator"),
        ({"options": ["2", "1", "5"], "answer": "1"}, "key_base to 0 or 1, or to text"),
        ({"context": PASSAGE, "answer1": "owls", "answer2": "barn owls"}, "choices=answer1,answer2"),
        ({"context": PASSAGE, "x": "cows", "y": "owls", "label": "B"}, "choices"),
        ({"context": PASSAGE, "picks": CHOICE_TEXTS, "answer": "B"}, "choices"),
        ({"context": PASSAGE, "label": True}, "choices"),
    ],
)
def test_an_ambiguity_error_names_its_setting(get_read_error, fields, setting):
    assert f"data.columns.{setting}" in get_read_error("q.jsonl", [BASE_RECORD | fields])


@pytest.mark.parametrize("key", ["B", "owls", 1])
def test_an_unmapped_key_column_is_reported(read_content, key):
    questions = read_content("q.jsonl", [BASE_RECORD | {"options": CHOICE_TEXTS, "best one": key}])
    assert "data.columns.answer='best one'" in questions.notes[0]


def test_yes_no_questions(read_content):
    rows = [BASE_RECORD | {"context": PASSAGE, "label": label} for label in (1, 0, -1)]
    assert read_content("q.jsonl", rows, choices="yes/no").get_gold_answers() == {"1": "yes", "2": "no"}
    rows = [BASE_RECORD | {"context": "There is no owl.", "answer": answer} for answer in ("maybe", "No", "")]
    assert read_content("q.jsonl", rows, choices="yes/no/maybe").get_gold_answers() == {"1": "maybe", "2": "no"}
    assert read_content("q.jsonl", rows[1:]).get_gold_answers() == {"1": "no"}
    assert read_content("q.jsonl", [rows[1] | {"answer": "no", "answer_start": 9}]).get_gold_answers() == {"1": ["no"]}


def test_keys_and_predictions_are_resolved_correctly_or_rejected():
    """The choices' texts are chosen to be confusable with labels and indices."""
    rng = random.Random(0)
    outcomes = set()
    key_formatters = {
        "label": lambda texts, index: "ABCD"[index],
        "lower": lambda texts, index: "abcd"[index],
        "text": lambda texts, index: texts[index],
        "0": lambda texts, index: index,
        "1": lambda texts, index: str(index + 1),
    }
    for _ in range(400):
        choice_lists = [rng.sample(["1", "2", "3", "4", "B", "c", "D", "owl"], 4) for _ in range(rng.randint(1, 6))]
        gold_indices = [rng.randrange(4) for _ in choice_lists]
        key_format = rng.choice(list(key_formatters))
        keys = [
            key_formatters[key_format](texts, index) for texts, index in zip(choice_lists, gold_indices, strict=True)
        ]
        if key_format == "text" and set(keys) <= set("ABCD"):
            continue  # a column of valid labels is always read as labels
        gold = {str(number): "ABCD"[index] for number, index in enumerate(gold_indices, 1)}
        rows = [BASE_RECORD | {"choices": texts, "answer": key} for texts, key in zip(choice_lists, keys, strict=True)]
        labelled_questions = read_questions(
            [[row | {"answer": key} for row, key in zip(rows, gold.values(), strict=True)]], {}
        )
        try:
            assert read_questions([rows], {}).get_gold_answers() == gold
            assert labelled_questions.resolve_predicted_labels(dict(zip(gold, keys, strict=True)), "p") == gold
            outcomes.add(key_format)
        except KgebertError:
            outcomes.add("rejected")
            if key_format in ("0", "1", "text"):
                assert read_questions([rows], {"key_base": key_format}).get_gold_answers() == gold
    assert outcomes == {*key_formatters, "rejected"}


def test_score_accepts_unambiguous_predictions():
    rows = [BASE_RECORD | {"choices": CHOICE_TEXTS, "answer": key} for key in "ABC"]
    rows.append(BASE_RECORD | {"choices": ["x", "x"], "answer": "B"})

    def compute_accuracy(*predictions: object) -> float:
        return kgebert.score(rows, dict(enumerate(predictions, 1)))["accuracy"]

    assert compute_accuracy(*"ABCB") == compute_accuracy(*"abcb") == 100
    assert compute_accuracy(*CHOICE_TEXTS, "x") == compute_accuracy(0, 1, 2, 1) == 100
    assert compute_accuracy("(A)", " Owls", "C.", "B") == compute_accuracy("1", "2", "3", "2") == 100
    assert compute_accuracy("owls", "", "rams", "A") == 25
    for predictions, expected_message in (("ABEB", "id '3': the prediction 'E' is not one"), ("1111", "key_base")):
        with pytest.raises(KgebertError, match=expected_message):
            compute_accuracy(*predictions)


def test_a_single_question_with_a_passage():
    (shard,) = build_single_question("Who?", PASSAGE, CHOICE_TEXTS).iter_shards()
    assert shard["paragraphs"]["text"].to_pylist() == CHOICE_TEXTS
    assert {(row["text"], row["passage"]) for row in shard["questions"].to_pylist()} == {(f"Who?\n{PASSAGE}", 5)}


def test_in_memory_tables(sample):
    rows = sample.to_flat_records()
    arrays = [row | {"answers": {key: np.array(value) for key, value in row["answers"].items()}} for row in rows]
    for table in (rows, tuple(rows), arrays, pa.Table.from_pylist(rows), pl.DataFrame(rows)):
        assert sample.matches(read_questions([table], {}))
        assert kgebert.score(table, {row[0]: row[4] for row in sample.rows})["f1"] == 100
    assert kgebert.check([rows, pl.DataFrame(rows)])["questions"] == 10
    with pytest.raises(KgebertError, match="the table given, row 2: the context is empty"):
        kgebert.check([rows[0], rows[1] | {"context": float("nan")}])
