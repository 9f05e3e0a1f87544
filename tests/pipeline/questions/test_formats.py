"""Every file format and dialect gives the same questions."""

import csv
import datetime
import gzip
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kgebert
from kgebert.pipeline.questions.reader import read_questions


def build_xlsx(**sheets: list) -> bytes:
    workbook = openpyxl.Workbook()
    buffer = io.BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def test_json_variants(read_content, sample):
    lines = "".join(json.dumps(row) + "\r\n\r\n" for row in sample.to_flat_records())
    variants = {
        "squad.json": sample.to_squad(),
        "indented.json": "\ufeff" + json.dumps(sample.to_squad(), indent=2, ensure_ascii=False),
        "articles.json": sample.to_squad()["data"],
        "array.json": sample.to_flat_records(),
        "wrapped.json": {"data": sample.to_flat_records()},
        "flat.jsonl": sample.to_flat_records(),
        "lines.json": lines,
        "array.jsonl": json.dumps(sample.to_flat_records(), indent=1),
        "SQUAD.JSON.GZ": gzip.compress(json.dumps(sample.to_squad()).encode()),
        "flat.jsonl.gz": gzip.compress(lines.encode()),
    }
    for name, content in variants.items():
        questions = read_content(name, content)
        assert sample.matches(questions), name
        assert [item.title for item in questions.items] == ["Owl"] * 4 + ["Tea"]
        assert questions.notes == []
        assert questions.compute_stats() == {
            "questions": 5,
            "labelled": 5,
            "answerable": 4,
            "repaired": 0,
            "skipped": 0,
            "paragraphs": 2,
        }


def test_parquet(read_content, sample):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(sample.to_flat_records()), buffer, row_group_size=2)
    assert sample.matches(read_content("flat.parquet", buffer.getvalue()))


def test_mrqa_has_a_header_qids_and_inclusive_spans(read_content):
    qas = {
        "id": "from-squad",
        "qid": "q",
        "question": "Who won?",
        "answers": ["The Owls", "Owl team"],
        "detected_answers": [{"text": "The Owls", "char_spans": [[4, 7], [18, 21]]}],
    }
    questions = read_content(
        "m.jsonl", [{"header": {"split": "dev"}}, {"id": "", "context": "The Owls won. Go, Owls", "qas": [qas]}]
    )
    assert questions.items[0].answers == [("Owls", 4), ("The Owls", None), ("Owl team", None)]
    assert questions.get_gold_answers() == {"q": ["Owls", "The Owls", "Owl team"]}
    assert questions.notes == []


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_csv_dialects_and_irregular_rows(read_content, sample, delimiter):
    plain_csv = sample.to_csv(delimiter=delimiter)
    header = sample.header
    rows = sample.rows
    aliases = ("QID", " Theme", "Paragraph ", "QUESTION", "Answer Text", "answer-start")
    row_variants = [
        [aliases, *rows],
        [["Question, context and answer: my list"], [], [""] * 6, header, *rows],
        [header, [], *rows[:2], [""] * 6, [" "], *rows[2:], []],
        [header, *rows[:2], header, *rows[2:]],
        [header, *([*row, ""] for row in rows)],
        [["", *row[::-1], "note"] for row in (header, *rows)],
    ]
    variants = [
        plain_csv,
        "\ufeff" + plain_csv.replace("\n", "\r\n"),
        f"sep={delimiter}\n{plain_csv}",
        sample.to_csv(delimiter=delimiter, quoting=csv.QUOTE_ALL),
        *(sample.to_csv(rows, delimiter=delimiter) for rows in row_variants),
    ]
    for index, text in enumerate(variants):
        assert sample.matches(read_content("sheet.csv", text)), index
    assert sample.matches(read_content("sheet.tsv.gz", gzip.compress(plain_csv.encode())))


def test_tsv_without_quoting_keeps_its_quotation_marks(read_content):
    questions = read_content(
        "plain.tsv", 'context\tquestion\tanswer\n"Hoo" says the owl.\tWho says it?\tthe owl\n"Hi\tWhy?\n'
    )
    assert [(item.context, item.answers) for item in questions.items] == [
        ('"Hoo" says the owl.', [("the owl", 11)]),
        ('"Hi', []),
    ]


def test_xlsx(read_content, sample, get_read_error):
    rows = [[*row[:4], 1969 if row[4] == "1969" else row[4] or None, row[5]] for row in sample.rows]
    assert sample.matches(
        read_content("book.xlsx", build_xlsx(notes=[["Read me"]], data=[["Title"], [], sample.header, *rows]))
    )
    two_sheets = build_xlsx(train=[sample.header, *rows], test=[sample.header, *rows])
    assert "'train', 'test'" in get_read_error("two.xlsx", two_sheets)
    date_workbook = build_xlsx(
        data=[["context", "question", "answer"], ["On 4 May.", "When?", datetime.date(2020, 5, 4)]]
    )
    assert "sheet 'data', row 2: the answer must be text, not a datetime" in get_read_error("date.xlsx", date_workbook)


def test_lists_serialized_into_cells(read_content, sample):
    context = 'It\'s "warm" \\ here [3], 🦉 and cold.'
    texts = ['It\'s "warm" \\', "🦉 and"]
    starts = [context.index(text) for text in texts]
    arrays = {"text": np.array(texts, object), "answer_start": np.array(starts, np.int32)}
    objects = [{"text": text, "answer_start": start} for text, start in zip(texts, starts, strict=True)]
    cells = [
        (str(texts), str(starts)),
        (str(arrays["text"]), str(arrays["answer_start"])),
        (str(list(np.array(texts))), str(list(arrays["answer_start"]))),
        (str(arrays), ""),
        (str(objects), ""),
        (json.dumps(objects), ""),
    ]
    rows = [(context, "What?", *cell) for cell in [*cells, ("[]", "[]"), ("[3]", context.index("["))]]
    questions = read_content("pandas.csv", sample.to_csv([("context", "question", "answers", "answer_start"), *rows]))
    expected = [list(zip(texts, starts, strict=True))] * len(cells) + [[], [("[3]", context.index("["))]]
    assert [item.answers for item in questions.items] == expected
    assert questions.notes == []


def test_nonstandard_column_names(read_content, get_read_error, sample):
    csv_text = sample.to_csv([("id", "title", "Story", "Prompt", "gold", "where"), *sample.rows])
    columns = {"context": "story", "question": "Prompt", "answer": "gold", "answer_start": "where"}
    assert sample.matches(read_content("own.csv", csv_text, **columns))
    assert "data.columns.question" in get_read_error("own.csv", csv_text)
    assert "no 'gould' column" in get_read_error("own.csv", csv_text, **columns | {"answer": "gould"})
    assert read_content("test.csv", "Story,Prompt\nAn owl.,Who?", **columns).get_gold_answers() == {}
    assert "both 'passage' and 'paragraph'" in get_read_error("two.csv", "passage,paragraph,question\n1,An owl.,Who?")
    assert "no answer column" in get_read_error("start.csv", "context,question,gold,answer_start\nAn owl.,Who?,owl,3")


def test_a_column_named_text_is_the_context_or_the_answer(read_content, sample):
    for context, answer in (("text", "answer"), ("context", "text")):
        header = ("id", "title", context, "question", answer, "answer_start")
        assert sample.matches(read_content("text.csv", sample.to_csv([header, *sample.rows])))


@pytest.mark.parametrize("labels", ["ABC", "123"])
def test_multiple_choice_variants(read_content, sample, labels):
    texts = ["a nest", "2", "a cup"]
    objects = [{"label": label, "text": text} for label, text in zip(labels, texts, strict=True)]
    parallel_lists = {"label": list(labels), "text": texts}
    files = [
        ("c.jsonl", [{"id": "q", "question": {"stem": "Where?", "choices": objects}, "answerKey": labels[2]}]),
        ("c.jsonl", [{"id": "q", "question": "Where?", "choices": parallel_lists, "answerKey": labels[2].lower()}]),
        ("c.json", [{"id": "q", "question_stem": "Where?", "choices": parallel_lists, "answer": "a cup"}]),
        (
            "c.csv",
            sample.to_csv([("id", "question", "choices", "answerKey"), ("q", "Where?", parallel_lists, labels[2])]),
        ),
    ]
    for name, content in files:
        questions = read_content(name, content)
        assert (questions.task, questions.get_gold_answers()) == ("choice", {"q": labels[2]})
        assert (questions.items[0].text, questions.items[0].choices) == (
            "Where?",
            dict(zip(labels, texts, strict=True)),
        )
    unlabelled = read_content("test.jsonl", [{"question": "Where?", "choices": parallel_lists, "answerKey": ""}])
    assert unlabelled.compute_stats()["labelled"] == 0


def test_the_demo_data_needs_no_repairs():
    demo_directory = Path(kgebert.__file__).parent / "presets" / "demo"
    expected_counts = {
        "train.json": (80, 60),
        "dev.json": (24, 18),
        "choices-train.jsonl": (24, 24),
        "choices-dev.jsonl": (8, 8),
    }
    for name, expected in expected_counts.items():
        questions = read_questions([demo_directory / name], {})
        assert (len(questions.get_gold_answers()), questions.compute_stats()["answerable"]) == expected
        assert questions.notes == []
