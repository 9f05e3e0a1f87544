"""`ask` on standard input: a line is a question, or a JSON record with its context or choices."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..base.errors import KgebertError
from ..base.file_io import parse_json

if TYPE_CHECKING:
    from ..api.reader import Reader
    from ..pipeline.questions.question import Question

_JSON_START = re.compile(r"\s*(\[\s*)?\{")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")  # as the surrogateescape error handler represents it


def answer_lines(
    lines: Iterable[str], reader: "Reader", context: str | None, choices: Sequence[str], always_answer: bool
) -> Iterator[dict[str, Any]]:
    """Yield exactly one result for each line, with its `line` number and the `id` of its record.

    A line that cannot be answered gets `error`. Unless it is blank, it fails the command once the input has ended.
    """
    if isinstance(lines, io.TextIOWrapper):
        lines.reconfigure(encoding="utf-8-sig", errors="surrogateescape", newline=None)
    error_count = 0
    for line_number, line in enumerate(lines, 1):
        result: dict[str, Any] = {"line": line_number}
        try:
            _check_line(line)
            if _JSON_START.match(line):
                record = parse_json(line.rstrip())
                result |= _get_record_id(record)
                question = _read_single_question(record, reader)
                if question.id:
                    result.setdefault("id", question.id)
                record_choices = list((question.choices or {}).values())
                result |= reader.ask(question.text, question.context or None, record_choices, always_answer)
            else:
                result |= reader.ask(line, context, choices, always_answer)
        except KgebertError as error:
            result["error"] = f"line {line_number}: {error}"
            if line.strip():
                error_count += 1
        yield result
    if error_count:
        raise KgebertError(f"{error_count:,} of the lines could not be answered")


def _check_line(line: str) -> None:
    if not line.strip():
        raise KgebertError("is blank")
    if match := _UNDECODED_BYTE.search(line):
        raise KgebertError(f"not UTF-8 text at column {match.start() + 1}; save the input as UTF-8")


def _get_record_id(record: Any) -> dict[str, Any]:
    """Return a record's `id` in its own JSON type. It is read before validation, so that an error has it too."""
    if isinstance(record, dict) and isinstance(record.get("id"), str | int):
        return {"id": record["id"]}
    return {}


def _read_single_question(record: Any, reader: "Reader") -> "Question":
    rows = record if isinstance(record, list) else [record]
    questions = reader.parse_records(rows).items
    if len(questions) > 1:
        raise KgebertError(f"holds {len(questions):,} questions; give one on each line, or use `kgebert predict`")
    return questions[0]
