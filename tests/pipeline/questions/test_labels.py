"""Answer repairs, skipped questions, missing labels, and ids."""

import random
import unicodedata

import pytest

from kgebert.pipeline.questions.answer_alignment import find_answer_span
from kgebert.pipeline.questions.reader import read_questions


def build_record(**fields: object) -> dict:
    return {"context": "The party saw art, and more art.", "question": "What?", **fields}


def test_wrong_and_missing_offsets_are_repaired_and_listed(read_content):
    questions = read_content(
        "q.jsonl", [build_record(answer="art", answer_start=start) for start in (14, 26, 13, None, -1, "n/a", 10**30)]
    )
    assert [item.answers[0].start for item in questions.items] == [14, 28, 14, 14, 14, 14, 28]
    assert questions.compute_stats()["repaired"] == len(questions.notes) == 6
    assert questions.notes[0].endswith("q.jsonl, line 2: the answer 'art' is not at 26; found at 28")


def test_alignment_matches_a_brute_force_search():
    rng = random.Random(0)
    for _ in range(2000):
        context = "".join(rng.choices("ab ", k=30))
        answer = "".join(rng.choices("ab", k=rng.randint(1, 4)))
        offset_hint = rng.randrange(40)
        starts = [start for start in range(30) if context[start : start + len(answer)] == answer]
        expected_start = min(starts, key=lambda start: abs(start - offset_hint), default=None)
        assert find_answer_span(answer, context, offset_hint) == (
            None if expected_start is None else (expected_start, expected_start + len(answer))
        )


@pytest.mark.parametrize(
    ("context_text", "answer_text"),
    [
        ("two  spaces", "two spaces"),
        ("no\xa0break", " no break "),
        (unicodedata.normalize("NFD", "le café"), "le café"),
        ("le café", unicodedata.normalize("NFD", "le café")),
        ("Straße", "STRASSE"),
        ("ΟΔΌΣ", "οδός"),
        ("中国茶", "中国茶"),
        ("👩‍💻 at work", "👩‍💻 at work"),
    ],
)
def test_an_aligned_answer_takes_its_text_from_the_context(read_content, context_text, answer_text):
    prefix = "İİ ﬁ ß  🦉🦉 é 喝"
    (item,) = read_content("q.json", [build_record(context=f"{prefix}{context_text}了.", answer=answer_text)]).items
    assert item.answers == [(context_text, len(prefix))]


@pytest.mark.parametrize("missing_answer", ["music", ",", "AR"])
def test_an_answer_that_is_not_in_its_context_never_becomes_no_answer(read_content, missing_answer):
    questions = read_content(
        "q.jsonl", [build_record(id=7, answer=missing_answer), build_record(id=8, answers=[missing_answer, "party"])]
    )
    assert [item.answers for item in questions.items] == [
        [(missing_answer, None)],
        [(missing_answer, None), ("party", 4)],
    ]
    assert questions.get_gold_answers()["7"] == [missing_answer]
    assert (questions.compute_stats()["answerable"], questions.compute_stats()["skipped"]) == (2, 1)
    assert questions.notes[0].endswith(f"line 1 (id '7'): the answer {missing_answer!r} is not in its context")


@pytest.mark.parametrize(
    "fields",
    [{}, {"answers": []}, {"answer": ""}, {"answers": {"text": []}}, {"answers": [], "is_impossible": False}],
)
def test_a_file_without_any_answer_is_unlabelled(read_content, fields):
    questions = read_content("q.jsonl", [build_record(**fields)] * 2)
    assert (questions.get_gold_answers(), questions.compute_stats()["labelled"], questions.notes) == ({}, 0, [])


def test_empty_answers_in_a_labelled_file(read_content):
    rows = [
        build_record(
            id="flagged", answers=[], is_impossible=True, plausible_answers=[{"text": "art", "answer_start": 14}]
        ),
        build_record(id="inverse", Answer_possible="FALSE"),
        build_record(id="empty", answers=[]),
        build_record(id="blank", answer=None),
        build_record(id="zero", answer="", answer_start=0),
        build_record(id="absent"),
        build_record(id="null", answers=None),
        build_record(id="promised", answers=[], is_impossible=False),
        build_record(id="contradicted", answers=["art"], is_impossible=True),
        build_record(id="blanked", answer="", answer_start=14),
    ]
    questions = read_content("q.jsonl", rows)
    assert questions.get_gold_answers() == {"flagged": [], "inverse": [], "empty": [], "blank": [], "zero": []}
    assert questions.compute_stats()["skipped"] == 3
    assert [note.split("'")[1] for note in questions.notes] == ["promised", "contradicted", "blanked"]


def test_labelling_is_decided_per_file_and_ids_are_unique_across_files(read_content, tmp_path):
    read_content("a.jsonl", [build_record(id=id, answer="art") for id in (5, 5.0, "5-2", None, "5")])
    read_content("b.jsonl", [build_record(answer=""), build_record(id=6, answer="")])
    questions = read_questions([tmp_path / "a.jsonl", tmp_path / "b.jsonl"], {})
    assert [item.id for item in questions.items] == ["5", "5-3", "5-2", "4", "5-4", "6-2", "6"]
    assert len(questions.get_gold_answers()) == 5


def test_questions_do_not_inherit_the_paragraph_id(read_content):
    document = {"data": [{"paragraphs": [{"id": "p", "context": "An owl.", "qas": [{"question": "Who?"}] * 2}]}]}
    assert [(item.id, item.title) for item in read_content("export.json", document).items] == [("1", ""), ("2", "")]
