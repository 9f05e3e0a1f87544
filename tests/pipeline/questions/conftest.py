"""A small data set, and serializers for each format that are independent of the reader."""

import csv
import io
import json
from collections.abc import Callable
from pathlib import Path

import pytest

from kgebert.base.errors import KgebertError
from kgebert.pipeline.questions.reader import Questions, read_questions

OWL_CONTEXT = '"Owls" hunt at night; they eat mice, frogs  and insects.\nThe café 🦉🦉 opened in 1969, at night.'
TEA_CONTEXT = "Tea is a drink | İstanbul drinks τσάι and 中国茶."
ROWS = [
    # id, title, context, question, answer, start
    ("a", "Owl", OWL_CONTEXT, "What do owls eat, mostly?", "mice, frogs  and insects", OWL_CONTEXT.index("mice")),
    ("b", "Owl", OWL_CONTEXT, "When did the café open?", "1969", OWL_CONTEXT.index("1969")),
    ("c", "Owl", OWL_CONTEXT, "At what time of day did it open?", "at night", OWL_CONTEXT.rindex("at night")),
    ("d", "Owl", OWL_CONTEXT, "Who hunts owls?", "", None),
    ("e", "Tea", TEA_CONTEXT, "What is Chinese tea called?", "中国茶", TEA_CONTEXT.index("中")),
]


class SampleDataset:
    header = ("id", "title", "context", "question", "answer", "answer_start")
    rows = ROWS

    def matches(self, questions: Questions) -> bool:
        actual = [(item.id, item.context, item.text, item.answers) for item in questions.items]
        expected = [
            (id, context, question, [(answer, start)] if answer else [])
            for id, _, context, question, answer, start in ROWS
        ]
        return actual == expected

    def to_flat_records(self) -> list[dict]:
        return [
            dict(zip(self.header[:4], row, strict=False))
            | {"answers": {"text": [row[4]] if row[4] else [], "answer_start": [row[5]] if row[4] else []}}
            for row in ROWS
        ]

    def to_squad(self) -> dict:
        data = []
        for title, context in (("Owl", OWL_CONTEXT), ("Tea", TEA_CONTEXT)):
            qas = [
                {"id": id, "question": question, "answers": [{"text": answer, "answer_start": start}] if answer else []}
                for id, _, row_context, question, answer, start in ROWS
                if row_context == context
            ]
            data.append({"title": title, "paragraphs": [{"context": context, "qas": qas}]})
        return {"version": "v2.0", "data": data}

    def to_csv(self, rows: list | None = None, **dialect: object) -> str:
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n", **dialect).writerows([self.header, *ROWS] if rows is None else rows)
        return buffer.getvalue()


@pytest.fixture
def sample() -> SampleDataset:
    return SampleDataset()


@pytest.fixture
def read_content(tmp_path: Path) -> Callable[..., Questions]:
    """Save `content` under `name` and read it. A list or a dict is saved as JSON, or as JSON lines."""

    def save_and_read(name: str, content: object, graph: bool | None = None, **columns: str) -> Questions:
        if not isinstance(content, str | bytes):
            content = "\n".join(map(json.dumps, content)) if name.endswith(".jsonl") else json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_questions([tmp_path / name], columns, graph)

    return save_and_read


@pytest.fixture
def get_read_error(read_content: Callable[..., Questions]) -> Callable[..., str]:
    """Like `read_content`, but return the error message, which must be one line that names the file."""

    def get_message(name: str, content: object, graph: bool | None = None, **columns: str) -> str:
        with pytest.raises(KgebertError) as exc_info:
            read_content(name, content, graph, **columns)
        assert name in str(exc_info.value)
        assert "\n" not in str(exc_info.value)
        return str(exc_info.value)

    return get_message
