"""Heuristics that detect a context, choices or answers in columns without a role.

They never change how a file is read. They only prevent it from being accepted as the wrong task, or as unlabelled.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...base.errors import KgebertError
from .answer_alignment import contains_phrase
from .cell_parsing import BOOLEAN_WORDS, parse_literal
from .choices import parse_scored_choices
from .column_roles import ColumnMapper, normalize_name
from .question import Question
from .records import Record

SAMPLE_SIZE = 200  # the heuristics inspect this many questions from the start of a file
Sample = Sequence[tuple[Record, Question]]
# These columns explain the answer or describe the file, so they are not a passage, whatever their content.
_EXPLANATION_COLUMN = re.compile(
    r"exp|(combined)?facts?\d*|(note|hint|source|instruction|citation|licen[cs]e)s?"
    r"|.*(explanation|rationale|solution|reasoning|comment|feedback|answer)s?"
)
# Annotations of KGQA data sets. They often contain the answer or whole sentences, but are never an input.
_GRAPH_ANNOTATION_COLUMN = re.compile(
    r"goldroute|translations|(q|a|question|answer|topic)entit(y|ies)|graph|(graph|sparql)?query|sparql|sexpression"
    r"|answertype|complexitytype"
)
_SENTENCE_END = re.compile(r"\w \w+[.!][\"'”’)]*(\s|$)|[。！।]")
_INLINE_CHOICES = re.compile(r"\bA ?[).:].*\bB ?[).:]", re.DOTALL | re.IGNORECASE)
_FORMAL_QUERY = re.compile(r"\?\w+ .*}|^\(.*\)$", re.DOTALL)  # SPARQL, or an S-expression
_MAX_SEARCH_LENGTH = 2000  # characters of a text that the two patterns above are matched against
_MIN_CONTEXT_WORDS = 12  # a text with this many words is a context even without sentence punctuation


def check_unmapped_inputs(sample: Sample, mapper: ColumnMapper) -> None:
    """Raise if the context, the passage or the choices appear to be in an unmapped column."""
    record, question = sample[0]
    if question.task != "choice" and not mapper.is_disabled("choices") and _has_unmapped_choices(sample):
        raise KgebertError(
            f"{record.location}: {record.mapping.describe_missing_role('choices')} (several as first,second), "
            'as the answers seem to be choices; set it to yes/no for such questions, or to "" if there are none'
        )
    if "context" not in record.fields and not mapper.is_disabled("context"):
        name = _find_unmapped_column(sample, _is_likely_context, include_explanations=question.task == "graph")
        if name is not None:
            raise KgebertError(
                f"{record.location}: no context column, but {name!r:.60} looks like one; "
                f'set data.columns.context={shlex.quote(name[:60])}, or to "" to leave it out'
            )


def describe_unmapped_answers(sample: Sample, mapper: ColumnMapper) -> str | None:
    """For an unlabelled file, return a message that names the column that appears to contain the answers, if any."""
    if mapper.is_disabled("answer"):
        return None
    name = _find_unmapped_column(sample, _is_likely_answer, include_explanations=True)
    if name is None:
        return None
    return (
        f"{sample[0][0].location}: has no labels, but {name!r:.60} seems to hold the answers; "
        f'set data.columns.answer={shlex.quote(name[:60])}, or to "" to leave it out'
    )


def _find_unmapped_column(
    sample: Sample, predicate: Callable[[str, Question], bool], include_explanations: bool
) -> str | None:
    """Return the unmapped column that satisfies `predicate` most often, if it does for at least half of `sample`."""
    match_counts: dict[str, int] = {}
    for record, question in sample:
        for name, texts in _iter_unmapped_cells(record, include_explanations):
            match_counts[name] = match_counts.get(name, 0) + any(predicate(text, question) for text in texts)
    best_name = max(match_counts, key=match_counts.__getitem__, default=None)
    return best_name if best_name is not None and 2 * match_counts[best_name] >= len(sample) else None


def _iter_unmapped_cells(record: Record, include_explanations: bool = True) -> Iterator[tuple[str, list[str]]]:
    """Yield each unmapped column's name, and the texts in its cell."""
    for index, normalized_name in record.mapping.unmapped.items():
        if _GRAPH_ANNOTATION_COLUMN.fullmatch(normalized_name):
            continue
        if include_explanations or not _EXPLANATION_COLUMN.fullmatch(normalized_name):
            yield record.mapping.names[index], _collect_texts(parse_literal(record.cells[index]))


def _collect_texts(value: Any, max_depth: int = 4) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _collect_texts(item, max_depth - 1)] if max_depth else []
    return [text] if isinstance(value, str | int | float) and (text := str(value).strip()) else []


def _is_likely_context(text: str, question: Question) -> bool:
    if text in question.text or text.endswith("?") or (text.isascii() and " " not in text):
        return False  # a substring of the question, a paraphrase of it, or an identifier
    if question.choices and (question.text in text or text in question.choices.values()):
        return False
    if _FORMAL_QUERY.search(text[:_MAX_SEARCH_LENGTH]):
        return False
    word_count = len(text.split())
    if (_SENTENCE_END.search(text) and word_count != 2) or word_count >= _MIN_CONTEXT_WORDS:
        return True
    return any(
        len(answer.text) < len(text) and contains_phrase(text.casefold(), answer.text.casefold())
        for answer in question.answers or ()
    )


def _is_likely_answer(text: str, question: Question) -> bool:
    if choices := question.choices:
        return text in (*choices, *choices.values(), *map(str, range(len(choices) + 1)))
    return text != question.context and contains_phrase(question.context, text)


def _has_unmapped_choices(sample: Sample) -> bool:
    return 2 * sum(_is_likely_multiple_choice(record, question) for record, question in sample) > len(sample)


def _is_likely_multiple_choice(record: Record, question: Question) -> bool:
    """Return whether the answer looks like an answer key, or is one of several candidate texts in the record."""
    mapping = record.mapping
    texts_by_column = dict(_iter_unmapped_cells(record))
    answer_texts = [text for text, _ in question.answers or ()]
    if question.task == "graph" and (
        "answerkey" in map(normalize_name, mapping.names)
        or any(re.search("choice|option|distract", name) for name in mapping.unmapped.values())
        or any(parse_scored_choices(record.cells[index]) for index in mapping.unmapped)
    ):
        return True

    key_columns = [] if answer_texts else [mapping.names[index] for index in mapping.key_candidates]
    keys = answer_texts or [text for name in key_columns for text in texts_by_column.pop(name, ())]
    has_valid_offset = question.answers and question.answers[0].start is not None and not question.repairs
    if len(keys) != 1 or has_valid_offset:
        return False
    (key,) = keys
    if key_columns and key.casefold() in BOOLEAN_WORDS:
        return True

    # A column that only duplicates the list of answers contains no candidates.
    duplicate_columns = {
        name for name, cell in zip(mapping.names, record.cells, strict=False) if parse_literal(cell) == answer_texts
    }
    candidates = [text for name, texts in texts_by_column.items() if name not in duplicate_columns for text in texts]
    is_letter_key = re.fullmatch(r"\(?[A-J]\)?|[a-e]", key)
    is_index_key = re.fullmatch("[0-9]", key) and not contains_phrase(question.context, key)
    if is_letter_key or is_index_key:
        non_numeric_count = sum(not text.isdigit() for text in candidates)
        has_list_column = any(len(texts) > 1 for texts in texts_by_column.values())
        if non_numeric_count > 1 or has_list_column or len(candidates) > 2:
            return True
        return any(_INLINE_CHOICES.search(text[-_MAX_SEARCH_LENGTH:]) for text in (question.text, *candidates))
    return question.task == "graph" and len(candidates) > 1 and key in candidates
