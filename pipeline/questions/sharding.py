"""Splits questions into shards of about equal processing cost."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...bundle.schema import SCHEMAS
from ...bundle.shard import Shard
from .question import Question

SHARD_CHARACTERS = 150_000
SHARD_ROWS = 1500
_Row = tuple[Question, str | None, str]  # the question, the choice's label, and the paragraph or the choice's text


def build_shards(questions: Sequence[Question]) -> Iterator[Shard]:
    titles: dict[str, str] = {}  # paragraph -> title
    rows: list[_Row] = []
    character_count = 0
    for group in _group_questions(questions):
        new_rows = [(question, label, paragraph) for question in group for label, paragraph in question.paragraphs]
        if rows and (character_count >= SHARD_CHARACTERS or len(rows) + len(new_rows) > SHARD_ROWS):
            yield _build_shard(titles, rows)
            titles = {}
            rows = []
            character_count = 0
        for question, _, paragraph in new_rows:
            character_count += len(_get_text_with_passage(question))
            if paragraph not in titles:
                character_count += len(paragraph)
                titles[paragraph] = question.title if paragraph else ""
        rows += new_rows
    yield _build_shard(titles, rows)


def _group_questions(questions: Sequence[Question]) -> Iterable[Sequence[Question]]:
    """Return groups that must stay in one shard. A paragraph's questions are grouped, so that it is parsed once."""
    if questions[0].task != "span":
        return ([question] for question in questions)
    by_context: dict[str, list[Question]] = {}
    for question in questions:
        by_context.setdefault(question.context, []).append(question)
    return (
        group[start : start + SHARD_ROWS] for group in by_context.values() for start in range(0, len(group), SHARD_ROWS)
    )


def _get_text_with_passage(question: Question) -> str:
    return f"{question.text}\n{question.context}" if question.choices and question.context else question.text


def _get_passage_offset(question: Question) -> int | None:
    """Return the offset of a multiple-choice passage in the result of `_get_text_with_passage`."""
    return len(question.text) + 1 if question.choices and question.context else None


def _get_row_answers(question: Question, label: str | None, paragraph: str) -> Sequence[tuple[str, int | None]] | None:
    """For multiple choice, the gold choice's row has its whole text as the answer, and the other rows have none."""
    if question.gold_label is None:
        return question.answers
    return [(paragraph, 0)] if label == question.gold_label else []


def _build_shard(titles: dict[str, str], rows: list[_Row]) -> Shard:
    paragraph_indices = {paragraph: index for index, paragraph in enumerate(titles)}
    tables: dict[str, dict[str, list[Any]]] = {
        "paragraphs": {"title": list(titles.values()), "text": list(titles)},
        "questions": {
            "id": [question.id for question, _, _ in rows],
            "paragraph": [paragraph_indices[paragraph] for _, _, paragraph in rows],
            "text": [_get_text_with_passage(question) for question, _, _ in rows],
            "answers": [_get_row_answers(*row) for row in rows],
            "choice": [label for _, label, _ in rows],
            "passage": [_get_passage_offset(question) for question, _, _ in rows],
        },
    }
    return Shard({name: pa.table(columns, schema=SCHEMAS[name]) for name, columns in tables.items()})
