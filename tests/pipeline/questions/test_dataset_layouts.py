"""Question files in the layouts of QALD, Mintaka, GrailQA, RoG and HotpotQA, and typed graph answers."""

import random
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kgebert.pipeline.questions.reader import read_questions

XSD = "http://www.w3.org/2001/XMLSchema#"
QUESTION = "Which lighthouse guards Skerry Sound?"


def build_qald_record(answers, translations=(("nl", "Welke vuurtoren?"), ("en", QUESTION))):
    return {
        "id": 7,
        "answertype": "resource",
        "question": [{"language": tag, "string": text, "keywords": "lighthouse"} for tag, text in translations],
        "query": {"sparql": "ASK WHERE { <urn:a> <urn:b> <urn:c> . <urn:c> <urn:d> <urn:e> . <urn:e> a <urn:f> . }"},
        "answers": answers,
    }


def build_select_results(*rows, variables=("x",)):
    return [{"head": {"vars": list(variables)}, "results": {"bindings": list(rows)}}]


def build_term(value, term_type="uri", **attributes):
    return {"type": term_type, "value": value, **attributes}


@pytest.mark.parametrize("graph", [True, None])
def test_qald(read_content, graph):
    label = build_term("Gannet Light", "literal")
    cases = [
        (build_select_results({"x": build_term("urn:l1")}, {"x": build_term("urn:l2")}), ["urn:l1", "urn:l2"]),
        (build_select_results({"name": label, "x": build_term("urn:l1")}, variables=("x", "name")), ["urn:l1"]),
        (build_select_results({"unlisted": build_term("12", "literal", datatype=f"{XSD}integer")}), ["12"]),
        (build_select_results({"x": build_term("false", "literal", datatype=f"{XSD}boolean")}), ["no"]),
        (build_select_results(), []),
        ([{"head": {}, "results": {}, "boolean": False}], ["no"]),
        ([{"head": {}, "boolean": True}], ["yes"]),
    ]
    document = {"dataset": {"id": "lights"}, "questions": [build_qald_record(answers) for answers, _ in cases]}
    document["questions"][0]["question"].append({"language": "fa", "keywords": ""})
    questions = read_content("q.json", document, graph)
    assert (questions.task, questions.notes) == ("graph", [])
    assert {question.text for question in questions.items} == {QUESTION}
    assert list(questions.get_gold_answers().values()) == [expected for _, expected in cases]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (build_qald_record([], [("nl", "Welke vuurtoren?")]), "no English text; its languages are ['nl']"),
        (build_qald_record([{"results": {"bindings": ["urn:l1"]}}]), 'must have a list of "bindings"'),
        (build_qald_record([{"score": 1}]), "but has ['score']"),
        (build_qald_record([[[[[[[[["deep"]]]]]]]]]), "nested more than 8 levels"),
    ],
)
def test_invalid_graph_questions_are_rejected(get_read_error, record, message):
    assert message in get_read_error("q.json", {"questions": [record]}, True)


@pytest.mark.parametrize("graph", [True, None])
def test_mintaka(read_content, graph):
    gannet = {"name": "Q71", "label": {"de": "Tölpelfeuer", "en": "Gannet Light"}}
    unlabelled = {"name": "Q72", "label": {"de": None, "en": None}}
    cases = [
        ("generic", {"answerType": "entity", "answer": [gannet, unlabelled]}, ["Gannet Light", "Q72"]),
        ("generic", {"answerType": "entity", "answer": [{"name": "Q71", "label": "Gannet Light"}]}, ["Gannet Light"]),
        ("generic", {"answerType": "entity", "answer": None}, ["the old light"]),
        ("count", {"answerType": "numerical", "answer": [0], "supportingEnt": [gannet]}, ["0"]),
        ("count", {"answerType": "entity", "answer": [gannet, unlabelled], "answerNum": 2}, ["2"]),
        ("superlative", {"answerType": "entity", "answer": [gannet], "answerNum": 41}, ["Gannet Light"]),
        ("yesno", {"answerType": "boolean", "answer": [False]}, ["no"]),
        ("generic", {"answerType": "date", "answer": ["1871-03-09"]}, ["1871-03-09"]),
    ]
    shared_fields = {
        "question": QUESTION,
        "translations": {"ja": "海峡を守る灯台の名前を教えてください。"},
        "questionEntity": [{"name": "Q70", "label": "Skerry Sound", "span": [24, 36]}],
    }
    records = [
        shared_fields | {"answer": answer | {"mention": "the old light"}, "complexityType": complexity}
        for complexity, answer, _ in cases
    ]
    gold_answers = read_content("q.json", records, graph).get_gold_answers()
    assert list(gold_answers.values()) == [expected for _, _, expected in cases]


def test_mintaka_from_hugging_face(read_content):
    entities = [{"name": "Q71", "label": "Gannet Light"}, {"name": "Q72", "label": "Tern Light"}]
    records = [
        {"question": QUESTION, "answerText": text, "complexityType": complexity, "answerEntity": entities}
        for text, complexity in (("Gannet Light, Tern Light", "generic"), ("2", "count"))
    ]
    assert read_content("q.jsonl", records).get_gold_answers() == {"1": ["Gannet Light", "Tern Light"], "2": ["2"]}


@pytest.mark.parametrize(
    "answer",
    [
        [
            {"answer_type": "Entity", "answer_argument": "m.01", "entity_name": "Gannet Light"},
            {"answer_type": "Value", "answer_argument": "41.5"},
        ],
        {"answer_type": ["Entity", "Value"], "answer_argument": ["m.01", "41.5"], "entity_name": ["Gannet Light", ""]},
    ],
)
def test_grailqa(read_content, answer):
    record = {
        "qid": 2101,
        "question": QUESTION,
        "answer": answer,
        "graph_query": {"nodes": [{"friendly_name": "Gannet Light keeper"}]},
        "s_expression": "(JOIN light.guards m.02)",
    }
    assert read_content("q.json", [record]).get_gold_answers() == {"2101": ["Gannet Light", "41.5"]}


def test_rog(read_content, get_read_error, tmp_path):
    record = {
        "id": "r1",
        "question": QUESTION,
        "answer": ["Gannet Light"],
        "q_entity": ["Skerry Sound"],
        "a_entity": ["Gannet Light"],
        "graph": [["Gannet Light", "guards", "Skerry Sound"], ["Old Gannet Light House", "near", "Skerry Sound"]],
        "choices": [],
    }
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "q.parquet")
    for questions in (read_content("q.jsonl", [record]), read_questions([tmp_path / "q.parquet"], {}, True)):
        assert (questions.task, questions.get_gold_answers()) == ("graph", {"r1": ["Gannet Light"]})
    assert "not 0" in get_read_error("q.jsonl", [{"question": QUESTION, "choices": [], "answer": "B"}])


HOTPOT_PARAGRAPHS = [
    ["Tern Light", ["Tern Light is older than Gannet Light.", " It has no keeper."]],
    ["Skerry Sound", ["Skerry Sound is a strait.", "", "Gannet Light guards it."]],
]
HOTPOT_CONTEXT = (
    "Tern Light is older than Gannet Light. It has no keeper.\nSkerry Sound is a strait. Gannet Light guards it."
)


@pytest.mark.parametrize("is_columnar", [False, True])
def test_hotpotqa_answers_are_aligned_with_a_supporting_sentence(read_content, is_columnar):
    context = HOTPOT_PARAGRAPHS
    facts = [["Tern Light", 1], ["Skerry Sound", 2]]
    if is_columnar:
        context = {"title": [title for title, _ in context], "sentences": [sentences for _, sentences in context]}
        facts = {"title": ["Tern Light", "Skerry Sound"], "sent_id": [1, 2]}
    records = [
        {"_id": answer, "question": QUESTION, "answer": answer, "supporting_facts": facts, "context": context}
        for answer in ("Gannet Light", "strait", "no")
    ]
    questions = read_content("q.json", records)
    assert {question.context for question in questions.items} == {HOTPOT_CONTEXT}
    assert [question.answers for question in questions.items] == [
        [("Gannet Light", HOTPOT_CONTEXT.rindex("Gannet"))],
        [("strait", HOTPOT_CONTEXT.index("strait"))],
        [("no", None)],
    ]


def test_a_hotpotqa_context_in_a_csv_cell(read_content, sample):
    table_text = sample.to_csv([("question", "context", "answer"), (QUESTION, HOTPOT_PARAGRAPHS, "strait")])
    assert read_content("q.csv", table_text).items[0].context == HOTPOT_CONTEXT


TYPED_ANSWERS = [
    (0, ["0"]),
    (12.0, ["12"]),
    (-0.25, ["-0.25"]),
    (True, ["yes"]),
    (False, ["no"]),
    (date(1871, 3, 9), ["1871-03-09"]),
    (datetime(1971, 3, 9), ["1971-03-09"]),
    (datetime(1971, 3, 9, 6, 30), ["1971-03-09T06:30:00"]),
    (Decimal("18.40"), ["18.40"]),
    ([], []),
    (["True"], ["True"]),
]


def test_typed_answers_in_memory():
    rows = [{"question": QUESTION, "answer": value} for value, _ in TYPED_ANSWERS]
    assert list(read_questions([rows], {}, True).get_gold_answers().values()) == [texts for _, texts in TYPED_ANSWERS]


def test_a_date_cell_is_a_graph_answer(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(("question", "answer"))
    workbook.active.append((QUESTION, date(1971, 3, 9)))
    workbook.save(tmp_path / "q.xlsx")
    assert read_questions([tmp_path / "q.xlsx"], {}, True).get_gold_answers() == {"1": ["1971-03-09"]}


def test_csv_and_json_give_the_same_answers(read_content, sample):
    rng = random.Random(0)
    values = [True, False, 0, 7, -2.5, 1e-07, "1871-03-09", "Gannet Light", "O'Hara, Mull"]
    answers = values + [rng.sample(values, rng.randrange(4)) for _ in range(40)]
    from_json = read_content("q.jsonl", [{"question": QUESTION, "answer": answer} for answer in answers], True)
    from_csv = read_content("q.csv", sample.to_csv([("question", "answer"), *((QUESTION, a) for a in answers)]), True)
    assert from_csv.get_gold_answers() == from_json.get_gold_answers()
