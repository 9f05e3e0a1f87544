"""Parses the gold answers of a graph question into strings: names, ids, numbers, ISO dates, "yes" or "no"."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from ...base.errors import KgebertError
from .cell_parsing import FLAG_VALUES, MAX_CONTEXT, ensure_list, parse_text, split_cell
from .languages import select_english_text

# The keys of an answer object that can hold its text, in order of precedence: names come before ids.
_TEXT_KEYS = ("text", "entity_name", "label", "answer", "string", "name", "answer_argument", "value", "mention")
_XSD_BOOLEAN = "http://www.w3.org/2001/XMLSchema#boolean"
_MAX_DEPTH = 8  # levels of lists and objects


def parse_graph_answers(value: Any, separator: str | None) -> list[str]:
    """Return the distinct, non-blank answers in `value`. `separator` is data.columns.separator."""
    # A CSV file stores a boolean as text. Inside a list, the same word is an entity's name.
    if isinstance(value, str) and value.strip().casefold() in ("true", "false"):
        value = FLAG_VALUES[value.strip().casefold()]
    items = split_cell(value, separator, "|", "names")
    return list(dict.fromkeys(_iter_answer_texts(items, _MAX_DEPTH)))


def _iter_answer_texts(value: Any, max_depth: int) -> Iterator[str]:
    if not isinstance(value, list | dict):
        if text := _format_value(value).strip():
            yield text
        return
    if max_depth == 0:
        raise KgebertError(f"the answer is nested more than {_MAX_DEPTH} levels deep")
    for item in value if isinstance(value, list) else _unpack_answer_object(value):
        yield from _iter_answer_texts(item, max_depth - 1)


def _unpack_answer_object(answer: Mapping[str, Any]) -> list[Any]:
    """Return the answers that one object holds. Arrow fills the keys that an object lacks with nulls."""
    if answer.get("boolean") is not None:
        return [answer["boolean"]]
    if "results" in answer:
        return _unpack_sparql_results(answer)
    if answer.get("datatype") == _XSD_BOOLEAN:
        return [answer.get("value") in ("true", "1", True)]

    candidates = {key: answer[key] for key in _TEXT_KEYS if key in answer}
    if not candidates:
        raise KgebertError(f'an answer must have a "text", a "label" or a "name", but has {list(answer)!r:.80}')
    if isinstance(candidates.get("label"), dict):
        candidates["label"] = select_english_text(candidates["label"])
    if "answer_argument" in candidates:
        # Hugging Face stores GrailQA's list of objects as an object of parallel lists.
        pairs = zip_longest(ensure_list(candidates.get("entity_name")), ensure_list(candidates["answer_argument"]))
        return [name or argument for name, argument in pairs]
    return [candidate for candidate in candidates.values() if candidate not in (None, "")][:1]


def _unpack_sparql_results(answer: Mapping[str, Any]) -> list[Any]:
    """Return the first bound variable of each row in the SPARQL 1.1 Query Results JSON Format."""
    match answer:
        case {"head": {"vars": list(variables)}}:
            pass
        case _:
            variables = []
    match answer["results"]:
        case {"bindings": list(rows)} if all(isinstance(row, dict) for row in rows):
            terms = []
            for row in rows:
                # Some QALD files bind a variable that their head does not list.
                bound_terms = [row[name] for name in map(str, (*variables, *row)) if row.get(name) is not None]
                terms += bound_terms[:1]
            return terms
    raise KgebertError(f'the "results" of an answer must have a list of "bindings", not {answer["results"]!r:.60}')


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime) and value.time() == time.min:
        value = value.date()  # spreadsheets and pandas store a date as its midnight
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    return parse_text(value, "answer", MAX_CONTEXT)
