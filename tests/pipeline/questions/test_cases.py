"""Small model-written files in the formats of real data sets."""

from pathlib import Path

import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.questions.reader import Questions, read_questions

CASES_DIRECTORY = Path(__file__).parent / "cases"


def read_cases(*names: str, **columns: str) -> Questions:
    return read_questions([CASES_DIRECTORY / name for name in names], columns, graph=False)


@pytest.mark.parametrize(
    ("name", "expected_labels", "expected_texts"),
    [
        ("mc-medqa-letter-answer.jsonl", "A", ["D"]),
        ("mc-medqa-number-answer.jsonl", "C", ["8"]),
        ("mc-medqa-bigbio.jsonl", "BCA", ["owl", "honey", "None"]),
        ("mc-socialiqa.jsonl", "AB", ["glad", "search"]),
        ("mc-race.jsonl", "AB", ["glad", "pond"]),
        ("mc-columns-ABCD.csv", "BCA", ["owl", "honey", "None"]),
        ("mc-label-letter.jsonl", "BCA", ["owl", "honey", "None"]),
        ("mc-mmlu-hf.jsonl", "BCA", ["owl", "honey", "None"]),
        ("mc-hellaswag.jsonl", "A", ["takes out a loaf."]),
        ("mc-piqa.jsonl", "A", ["Wrap it."]),
        ("qa-yes-no.jsonl", ["no", "yes"], ["no", "yes"]),
        ("qa-boolq.jsonl", ["yes", "no"], ["yes", "no"]),
    ],
)
def test_answer_keys_resolve_to_gold_labels(name, expected_labels, expected_texts):
    questions = read_cases(name)
    assert questions.task == "choice"
    assert list(questions.get_gold_answers().values()) == list(expected_labels)
    assert questions.notes == []
    assert [item.choices[item.gold_label] for item in questions.items] == expected_texts


@pytest.mark.parametrize(
    ("name", "question", "passage", "choice_count"),
    [
        ("mc-socialiqa.jsonl", "How does Lee feel?", "Sam baked a cake for Lee.", 3),
        ("mc-race.jsonl", "How does Lee feel?", "Sam baked a cake for Lee, who was glad.", 4),
        ("qa-yes-no.jsonl", "Can owls swim?", "Owls are known for hunting at night.", 2),
        ("qa-boolq.jsonl", "do owls hunt at night", "Owls hunt at night. A true owl has a round face.", 2),
    ],
)
def test_the_passage_is_stored_in_the_shard(name, question, passage, choice_count):
    (shard,) = read_cases(name).iter_shards()
    rows = [(row["text"], row["passage"]) for row in shard["questions"].to_pylist() if row["id"] == "1"]
    assert rows == [(f"{question}\n{passage}", len(question) + 1)] * choice_count


def test_an_ambiguous_index_base_requires_key_base():
    with pytest.raises(KgebertError, match="line 1: .* set data.columns.key_base to 0 or 1"):
        read_cases("mc-medmcqa.jsonl")
    assert read_cases("mc-medmcqa.jsonl", key_base="1").get_gold_answers() == {"m0": "B", "m1": "C", "m2": "A"}


def test_withheld_keys_leave_questions_unlabelled():
    questions = read_cases("mc-hidden-key.jsonl")
    assert (questions.task, len(questions.items), questions.get_gold_answers()) == ("choice", 3, {})


def test_placeholders_are_not_spans():
    answers = [item.answers for item in read_cases("qa-placeholders.csv").items]
    assert answers == [[("March", 27)], [], [], [("no", None)], []]
    assert read_cases("qa-quac.json").get_gold_answers() == {"C1_q#0": ["mice"], "C1_q#1": []}


def test_a_context_serialized_as_a_list_is_joined():
    questions = read_cases("qa-placeholder-and-listed-context.csv")
    assert {item.context for item in questions.items} == {'The owl\'s "hoo" is heard at night.'}
    answers_by_id = {item.id: item.answers for item in questions.items}
    assert (answers_by_id, questions.notes) == ({"k1": [("at night", 25)], "k2": [('owl\'s "hoo"', 4)], "k3": []}, [])


def test_an_unmapped_answer_column_is_reported():
    assert "data.columns.answer=response" in read_cases("qa-response.csv").notes[0]
    with pytest.raises(KgebertError, match="data.columns.answer=response"):
        read_cases("qa-quac.json", "qa-response.csv")
    assert read_cases("qa-response.csv", answer="response").get_gold_answers() == {"1": ["1969"], "2": ["the harbour"]}
    assert read_cases("qa-response.csv", answer="").notes == []


def test_stray_quotation_marks_are_kept_as_text():
    actual = [(item.context, item.answers) for item in read_cases("qa-quotes.tsv").items]
    assert actual == [('"Owls hunt mice, he said.', [("mice", 11)]), ('The nail measures 3"', [("3", 18)])]


def test_a_correct_offset_is_not_reported_as_wrong():
    questions = read_cases("qa-same-offset-note.jsonl")
    assert questions.items[0].answers == [("mice", 10)]
    assert questions.notes[0].endswith("the answer ' mice' differs from the context in case or spacing; found at 10")
