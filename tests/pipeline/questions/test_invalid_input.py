"""Invalid input raises a one-line error with the file, the location and the cause, and never a traceback."""

import gzip
import io
import json
import random
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.questions.question import MAX_CONTEXT, MAX_QUESTION
from kgebert.pipeline.questions.reader import build_single_question, read_questions
from kgebert.pipeline.questions.records import MAX_LINE, MAX_SHEET_ROWS

SPAN_RECORD = {"context": "An owl.", "question": "Who?"}
CHOICE_RECORD = {"question": "Who?", "choices": ["owl", "bee"]}
HEADER = "context,question,answer\n"
CASES = [
    ("q.jsonl", [SPAN_RECORD, SPAN_RECORD | {"context": " "}], "line 2: the context is empty"),
    ("q.json", [SPAN_RECORD, SPAN_RECORD | {"question": None}], "item 2: the question is empty"),
    ("q.json", [SPAN_RECORD | {"context": {"a": "An owl."}}], "the context must be text"),
    ("q.json", [SPAN_RECORD | {"context": "x" * (MAX_CONTEXT + 1)}], "the limit is 500,000"),
    ("q.json", [SPAN_RECORD | {"question": "x" * (MAX_QUESTION + 1)}], "the limit is 100,000"),
    ("q.json", [SPAN_RECORD | {"question": "Who \ud83e?"}], "half of a character"),
    ("q.json", [SPAN_RECORD | {"is_impossible": "maybe"}], "true or false, not 'maybe'"),
    ("q.json", [SPAN_RECORD | {"answers": [{"span": "owl"}]}], 'must have a "text"'),
    ("q.json", {"a1": "an owl"}, "no question column among 'a1'"),
    ("q.json", [1], "item 1: expected an object"),
    ("q.json", "[" * 100_000, "nested too deeply"),
    ("q.json", "<html>Not found</html>", "line 1, column 1: malformed JSON"),
    ("q.jsonl", json.dumps(SPAN_RECORD) + '\n\n{"context": ', "line 3, column 12: malformed JSON"),
    ("q.json", " \n", "holds no questions"),
    (
        "q.jsonl",
        [SPAN_RECORD, CHOICE_RECORD],
        "line 2: questions with choices and questions with a context cannot be mixed",
    ),
    ("q.json", [CHOICE_RECORD | {"answer": 1}], "set data.columns.key_base to 0 or 1"),
    ("q.json", [CHOICE_RECORD | {"choices": ["owl"]}], "2 to 1,000 choices"),
    ("q.json", [CHOICE_RECORD | {"choices": ["owl", ""]}], "choice 'B' is empty"),
    (
        "q.json",
        [CHOICE_RECORD | {"choices": {"label": ["A", "A"], "text": ["owl", "bee"]}}],
        "two choices have the label 'A'",
    ),
    ("q.csv", HEADER, "holds no questions"),
    ("q.csv", HEADER + '"An\nowl.",Who?,owl\nOwls, bees.,Who?,bees', "line 4: has 4 cells where the header has 3"),
    ("q.csv", HEADER + "Owls, bees.,Who?,\nAn owl.,Who?,owl", "line 2: has 4 cells"),
    ("q.csv", HEADER + "An owl.,Who?", "line 2: has 2 cells"),
    ("q.csv", HEADER + '"An owl.,Who?,owl\nA bee.,Who?,bee', "line 2: a quoted cell is not closed"),
    ("q.csv", "My list\nstory;question\nAn owl.;Who?", "no context column among 'story', 'question'"),
    ("q.csv", (HEADER + "A café.,What?,café").encode("cp1252"), "save it as UTF-8"),
    ("q.csv.gz", gzip.compress(HEADER.encode() * 50)[:-12], "truncated"),
    ("q.csv.gz", "<html>", "not valid gzip"),
    ("q.xls", "", "the name must end in"),
    ("q.xlsx", HEADER, "not a readable xlsx"),
    ("q.parquet", HEADER, "not a readable Parquet"),
]


@pytest.mark.parametrize(("name", "content", "expected_message"), CASES, ids=[case[2] for case in CASES])
def test_errors_name_the_cause(get_read_error, name, content, expected_message):
    assert expected_message in get_read_error(name, content)


def test_missing_files_and_unknown_roles(tmp_path):
    with pytest.raises(KgebertError, match="absent.json: No such file"):
        read_questions([tmp_path / "absent.json"], {})
    with pytest.raises(KgebertError, match="did you mean data.columns.context"):
        read_questions([tmp_path / "absent.json"], {"contxt": "story"})


def test_long_lines_and_decompression_bombs(get_read_error):
    for name in ("q.jsonl", "q.csv"):
        assert "line 1: longer than the limit" in get_read_error(name, "x" * (MAX_LINE + 1))
    assert "200 times its size" in get_read_error("q.json.gz", gzip.compress(b"\n" * (1 << 20)) * 1000)
    assert "line 1: repeated more than" in get_read_error("q.jsonl", "\n" * (MAX_SHEET_ROWS + 1))
    buffer = io.BytesIO()
    pq.write_table(pa.table({key: pa.repeat(text, 2_000_000) for key, text in SPAN_RECORD.items()}), buffer)
    assert "200 times its size" in get_read_error("q.parquet", buffer.getvalue())
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(40 << 20))
    assert "200 times its size" in get_read_error("q.xlsx", buffer.getvalue())


def test_a_single_question_is_validated_like_a_file():
    assert build_single_question(" Who? ", None, [f"w{index}" for index in range(28)]).items[0].choices["AB"] == "w27"
    assert build_single_question(" Who? ", " An\0owl. ", ()).items[0].context == " An\0owl. "
    for arguments in (("Who?", None, ()), ("Who?", "", ()), ("", "An owl.", ())):
        with pytest.raises(KgebertError):
            build_single_question(*arguments)


def try_read(read_content, name: str, content: object) -> bool:
    """Return whether the file is accepted. If so, assert that answers match their offsets and that shards build."""
    try:
        questions = read_content(name, content)
    except KgebertError as error:
        assert name in str(error)
        assert "\n" not in str(error)
        return False
    for item in questions.items:
        for text, start in item.answers or ():
            assert start is None or (text and item.context[start : start + len(text)] == text)
    assert sum(len(shard["questions"]["id"].unique()) for shard in questions.iter_shards()) == len(questions.items)
    return True


def test_corrupted_bytes_give_no_traceback(read_content, sample):
    workbook = openpyxl.Workbook()
    xlsx = io.BytesIO()
    parquet = io.BytesIO()
    for row in (sample.header, *sample.rows):
        workbook.active.append(row)
    workbook.save(xlsx)
    pq.write_table(pa.Table.from_pylist(sample.to_flat_records()), parquet)
    files = {
        "q.json": json.dumps(sample.to_squad()).encode(),
        "q.csv": sample.to_csv().encode(),
        "q.tsv": sample.to_csv(delimiter="\t").encode(),
        "q.csv.gz": gzip.compress(sample.to_csv().encode(), mtime=0),
        "q.xlsx": xlsx.getvalue(),
        "q.parquet": parquet.getvalue(),
    }
    rng = random.Random(0)
    outcomes = set()
    for name, original in files.items():
        for _ in range(120):
            corrupted = bytearray(original)
            for offset in rng.sample(range(len(original)), rng.randint(1, 3)):
                corrupted[offset : offset + rng.choice((1, 1, 1, 20))] = rng.choice(
                    b'\0\t\n\r ",;[]{}\\9\xff'
                ).to_bytes()
            outcomes.add(try_read(read_content, name, bytes(corrupted)))
    assert outcomes == {True, False}


def test_values_of_the_wrong_type_give_no_traceback(read_content, sample):
    invalid_values = [None, True, -1, 2.5, float("inf"), 10**400]
    invalid_values += ["", "\0", "\udc00", "[", "['\\N']", "{[1]: 2}", "{1: 2}", "]"]
    invalid_values += [[], {}, [[]], [None], [{}], {"text": {"text": 1}}, {"stem": []}, [[3, -9]], "owl"]
    mrqa = SPAN_RECORD | {"answers": ["owl"], "detected_answers": [{"text": "owl", "char_spans": [[3, 5]]}]}
    choice = {
        "answerKey": "A",
        "question": {"stem": "Who?", "choices": [{"label": label, "text": "owl"} for label in "AB"]},
    }
    rng = random.Random(0)
    outcomes = set()
    for _ in range(600):
        document = container = json.loads(
            json.dumps(rng.choice([sample.to_squad(), sample.to_flat_records(), mrqa, choice, CHOICE_RECORD]))
        )
        while True:
            key = rng.choice(list(container) if isinstance(container, dict) else range(len(container)))
            if not (container[key] and isinstance(container[key], dict | list)) or rng.random() < 0.2:
                break
            container = container[key]
        container[key] = rng.choice(invalid_values)
        outcomes.add(try_read(read_content, "q.json", document))
    assert outcomes == {True, False}
