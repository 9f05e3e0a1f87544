"""The question reader that every command uses."""

import gzip
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...base.errors import KgebertError
from ...base.file_io import convert_read_errors
from ..io.in_memory_tables import IN_MEMORY_TABLE_NAME, is_rows
from . import json_reader, tabular_reader
from .cell_parsing import BOOLEAN_WORDS, parse_flag
from .choices import YES_NO_CHOICES, AnswerKey, parse_answer_key, resolve_answer_keys
from .column_roles import ColumnMapper
from .question import Question, Task, has_span_annotations, parse_question
from .records import Record, build_compression_ratio_error, get_max_uncompressed_size
from .unmapped_columns import SAMPLE_SIZE, Sample, check_unmapped_inputs, describe_unmapped_answers

if TYPE_CHECKING:
    from ...bundle.shard import Shard

_Reader = Callable[[Path, ColumnMapper], Iterator[Record]]
_TEXT_READERS: dict[str, _Reader] = {
    ".json": json_reader.read_json_document,
    ".jsonl": json_reader.read_json_lines,
    ".ndjson": json_reader.read_json_lines,
    ".csv": tabular_reader.read_delimited,
    ".tsv": tabular_reader.read_delimited,
    ".txt": tabular_reader.read_delimited,
}
_BINARY_READERS: dict[str, _Reader] = {".parquet": json_reader.read_parquet, ".xlsx": tabular_reader.read_xlsx}
_GRAPH_HINT = "questions about a graph, which have none, take --config graph-qa"
_TASK_DESCRIPTIONS = {"choice": "with choices", "span": "with a context", "graph": "about a graph"}


@dataclass(frozen=True)
class Questions:
    items: list[Question]  # in file order
    notes: list[str] = field(default_factory=list)  # one line for each repair and each error

    @property
    def task(self) -> Task:
        return self.items[0].task

    def compute_stats(self) -> dict[str, int]:
        """`repaired` counts answers. `skipped` counts questions whose label cannot be trained on."""
        items = self.items
        return {
            "questions": len(items),
            "labelled": sum(item.answers is not None or item.gold_label is not None for item in items),
            "answerable": sum(bool(item.answers or item.gold_label) for item in items),
            "repaired": sum(len(item.repairs) for item in items),
            "skipped": sum(all(start is None for _, start in item.answers or ()) for item in items if item.errors),
            "paragraphs": len({text for item in items for _, text in item.paragraphs if text}),
        }

    def get_gold_answers(self) -> dict[str, Any]:
        """Return id -> the gold label, or the list of answer texts ([] for no answer), for each labelled question."""
        if self.task == "choice":
            return {item.id: item.gold_label for item in self.items if item.gold_label is not None}
        return {item.id: [answer.text for answer in item.answers] for item in self.items if item.answers is not None}

    def resolve_predicted_labels(
        self, predictions: Mapping[str, Any], location: str, key_base: str = ""
    ) -> dict[str, Any]:
        """Return a copy of the multiple-choice `predictions` with each resolved to a label, like an answer key."""
        items = [
            item for item in self.items if item.gold_label and isinstance(predictions.get(item.id), str | int | float)
        ]
        keys = [
            AnswerKey(f"{location}, id {item.id!r:.60}", str(predictions[item.id]).strip(), item.choices or {})
            for item in items
        ]
        if all(key.text in key.choices for key in keys):
            key_base = ""  # they are labels, as `predict` writes them
        resolved_predictions = dict(predictions)
        labels = resolve_answer_keys([keys], key_base, "prediction")
        for item, (_, text, choices), label in zip(items, keys, labels, strict=True):
            # Predicting the gold choice's text is correct even if another choice has the same text.
            is_text = text not in choices and text.casefold() == choices.get(label, "").casefold() and label != ""
            is_gold_text = is_text and choices[label] == choices[item.gold_label or ""]
            resolved_predictions[item.id] = item.gold_label if is_gold_text else label
        return resolved_predictions

    def iter_shards(self) -> Iterator["Shard"]:
        from .sharding import build_shards  # lazy, so that `check` and `score` start without importing Arrow

        return build_shards(self.items)


def read_questions(
    sources: Sequence[Any], columns: Mapping[str, str], graph: bool | None = None, generate_ids: bool = True
) -> Questions:
    """Read and validate the questions of all `sources`.

    Args:
        sources: Each is a path, a list of dicts or an Arrow-compatible table.
        columns: The data.columns setting.
        graph: True requires graph questions, False rejects them, and None accepts them only if they have answers.
        generate_ids: Make ids unique over all sources. If false, each id stays as in its source, or empty.
    """
    if not sources:
        raise KgebertError("no file of questions is given")
    questions = Questions([])
    unmapped_answer_notes = []
    mapper = ColumnMapper(columns)
    for source_number, source in enumerate(sources, 1):
        if is_rows(source):
            source_name = IN_MEMORY_TABLE_NAME + ("" if len(sources) == 1 else f" as number {source_number}")
            records = json_reader.read_in_memory_table(source, source_name, mapper)
        else:
            source_name = source
            records = _read_records(Path(source), mapper)
        located_questions, sample = _parse_records(records, mapper)
        if not located_questions:
            raise KgebertError(f"{source_name}: holds no questions")

        items = [item for _, item in located_questions]
        if not graph:
            _convert_yes_no_questions(items)
        is_labelled = _finalize_labels(items)
        _check_task(sample, mapper, graph, is_labelled)
        if questions.items and items[0].task != questions.task:
            raise _build_mixed_tasks_error(located_questions[0][0], questions.task, items[0].task)
        if not is_labelled and (note := describe_unmapped_answers(sample, mapper)):
            unmapped_answer_notes.append(note)

        questions.items.extend(items)
        for location, item in located_questions:
            if item.repairs or item.errors:
                prefix = f"{location} (id {item.id!r:.60})" if item.id else location
                questions.notes.extend(f"{prefix}: {message}" for message in item.repairs + item.errors)

    if unmapped_answer_notes and questions.get_gold_answers():
        # Among labelled files, this one would be silently excluded from training and scoring.
        raise KgebertError(unmapped_answer_notes[0])
    questions.notes.extend(unmapped_answer_notes)
    if generate_ids:
        _assign_unique_ids(questions.items)
    return questions


def build_single_question(
    question: str, context: str | None = None, choices: Sequence[str] = (), graph: bool | None = None
) -> Questions:
    """With `choices`, `context` is their passage."""
    if graph and (context or choices):
        raise KgebertError("a question about a graph takes no context and no choices")
    if not graph and context is None and not choices:
        raise KgebertError(f"a question needs a context or choices; {_GRAPH_HINT}")
    fields: dict[str, Any] = {"id": "1", "question": question}
    if not graph:
        fields["context"] = context
    if choices:
        fields["choices"] = list(choices)
    return Questions([parse_question(fields)])


def _parse_records(records: Iterable[Record], mapper: ColumnMapper) -> tuple[list[tuple[str, Question]], Sample]:
    """Return (location, question) for all records of one file, and (record, question) for the first `SAMPLE_SIZE`."""
    located_questions: list[tuple[str, Question]] = []
    sample: list[tuple[Record, Question]] = []
    key_rows: list[list[AnswerKey]] = []
    interned_contexts: dict[str, str] = {}  # flat files repeat the context for each question
    for record in records:
        location, fields, mapping, _ = record
        try:
            if "context" not in fields and not mapping.has_choices and has_span_annotations(fields):
                raise KgebertError(mapping.describe_missing_role("context"))
            question = parse_question(fields, mapper.separator)
            choices = question.choices or {}
            key_rows.append([parse_answer_key(location, value, choices) for value in fields.get("keys", ())])
        except KgebertError as error:
            raise KgebertError(f"{location}: {error}") from None
        question.context = interned_contexts.setdefault(question.context, question.context)
        if sample and question.task != sample[0][1].task:
            first_record, first_question = sample[0]
            raise _build_task_mismatch_error(first_record, first_question.task, record, question.task)
        located_questions.append((location, question))
        if len(sample) < SAMPLE_SIZE:
            sample.append((record, question))
    if any(key_rows):
        key_columns = list(zip_longest(*key_rows, fillvalue=AnswerKey("", "", {})))
        labels = resolve_answer_keys(key_columns, mapper.key_base)
        for (_, question), label in zip(located_questions, labels, strict=True):
            question.gold_label = question.gold_label or label or None
    return located_questions, sample


def _build_task_mismatch_error(first_record: Record, first_task: Task, record: Record, task: Task) -> KgebertError:
    """Among questions of another task, an apparent graph question is reported as lacking a context or choices."""
    if "graph" not in (first_task, task):
        return _build_mixed_tasks_error(record.location, first_task, task)
    incomplete_record = record if task == "graph" else first_record
    role = "choices" if "choice" in (first_task, task) else "context"
    return KgebertError(f"{incomplete_record.location}: {incomplete_record.mapping.describe_missing_role(role)}")


def _convert_yes_no_questions(questions: Sequence[Question]) -> None:
    """If all answers of a file are yes or no, convert its questions to multiple choice, in place."""
    answers = [answer for question in questions for answer in question.answers or ()]
    if answers and all(start is None and text.strip().casefold() in BOOLEAN_WORDS for text, start in answers):
        for question in questions:
            values = {parse_flag(text, "answer") for text, _ in question.answers or ()}
            question.gold_label = ("yes" if True in values else "no") if len(values) == 1 else None
            question.errors = ("is answered with both yes and no, so it has no label",) if len(values) > 1 else ()
            question.choices = YES_NO_CHOICES
            question.answers = None
            question.answerable = None
            question.repairs = ()
            question.context = question.context.strip()


def _finalize_labels(questions: Sequence[Question]) -> bool:
    """Return whether a file is labelled. Only then do empty answers mean "no answer": test files have them too."""
    is_labelled = any(question.answers or question.gold_label or question.answerable is False for question in questions)
    for question in questions:
        if not is_labelled:
            question.answers = None
        elif question.answerable and not question.answers:
            question.errors += ("has a flag or an offset that promises an answer, but none, so it has no label",)
    return is_labelled


def _check_task(sample: Sample, mapper: ColumnMapper, graph: bool | None, is_labelled: bool) -> None:
    """Raise if a file's task contradicts `graph` (see `read_questions`), or if its inputs are in unmapped columns."""
    record, question = sample[0]
    if graph and question.task != "graph":
        role = "choices" if question.choices else "context"
        raise KgebertError(
            f"{record.location}: has {role if question.choices else 'a context'}, "
            "which a question about a graph has not; "
            f'use another preset or model, or set data.columns.{role}="" to leave it out'
        )
    check_unmapped_inputs(sample, mapper)
    allows_graph_questions = is_labelled if graph is None else graph
    if question.task == "graph" and not allows_graph_questions:
        raise KgebertError(f"{record.location}: {record.mapping.describe_missing_role('context')}; {_GRAPH_HINT}")


def _build_mixed_tasks_error(location: str, *tasks: Task) -> KgebertError:
    descriptions = [f"questions {description}" for task, description in _TASK_DESCRIPTIONS.items() if task in tasks]
    return KgebertError(f"{location}: {' and '.join(descriptions)} cannot be mixed")


def _read_records(path: Path, mapper: ColumnMapper) -> Iterator[Record]:
    is_gzipped = path.suffix.lower() == ".gz"
    readers = _TEXT_READERS if is_gzipped else _TEXT_READERS | _BINARY_READERS
    extension = Path(path.stem if is_gzipped else path).suffix.lower()
    reader = readers.get(extension)
    with convert_read_errors(path), path.open("rb") as file:
        if reader is None:
            raise KgebertError(f"{path}: cannot tell the format; the name must end in {', '.join(readers)}")
        if is_gzipped:
            max_size = get_max_uncompressed_size(path)
            if gzip.GzipFile(fileobj=file).seek(max_size) == max_size:
                raise build_compression_ratio_error(path)
    return reader(path, mapper)


def _assign_unique_ids(questions: Sequence[Question]) -> None:
    """A missing id becomes the question's ordinal, and a duplicate gets a suffix. Neither reuses an explicit id."""
    explicit_ids = {question.id for question in questions}
    assigned_ids: set[str] = set()
    collision_counts: Counter[str] = Counter()
    for ordinal, question in enumerate(questions, 1):
        base_id = question.id or str(ordinal)
        new_id = base_id
        while new_id in assigned_ids or (new_id != question.id and new_id in explicit_ids):
            collision_counts[base_id] += 1
            new_id = f"{base_id}-{collision_counts[base_id] + 1}"
        assigned_ids.add(new_id)
        question.id = new_id
