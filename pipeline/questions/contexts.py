"""Joins a context that is given as a list of strings, or as HotpotQA's titled paragraphs of sentences."""

import re
from collections.abc import Iterator
from typing import Any

from .answer_alignment import contains_phrase, find_answer_span
from .cell_parsing import parse_literal

_SERIALIZED_CONTEXT = re.compile(r"""\[\[?['"]|\{['"](title|sentences)['"]""")
_Paragraphs = list[tuple[Any, list[str]]]  # (title, sentences)


def join_context(context: Any) -> Any:
    """Return a structured `context` as one text with a line for each part, and any other value unchanged."""
    parts = _deserialize_context(context)
    if isinstance(parts, list) and all(isinstance(part, str) for part in parts):
        return "\n".join(parts)
    if paragraphs := _parse_titled_paragraphs(parts):
        return "".join(text for _, _, text in _iter_sentences(paragraphs))
    return context


def find_supported_offset(answer: str, context: Any, supporting_facts: Any) -> int | None:
    """Return the offset in `join_context(context)` of `answer` in the first supporting sentence that contains it.

    Without this, an answer would be aligned with its first occurrence, which is often in a distractor paragraph.
    """
    match supporting_facts:
        case {"title": list(titles), "sent_id": list(sentence_indices)}:
            supporting_facts = [list(fact) for fact in zip(titles, sentence_indices, strict=False)]
    if not isinstance(supporting_facts, list):
        return None
    sentence_offset = 0
    for title, sentence_index, text in _iter_sentences(_parse_titled_paragraphs(_deserialize_context(context))):
        is_match = [title, sentence_index] in supporting_facts and contains_phrase(text, answer)
        if is_match and (span := find_answer_span(answer, text, None)):
            return sentence_offset + span[0]
        sentence_offset += len(text)
    return None


def _deserialize_context(context: Any) -> Any:
    is_serialized = isinstance(context, str) and _SERIALIZED_CONTEXT.match(context)
    return parse_literal(context) if is_serialized else context


def _parse_titled_paragraphs(context: Any) -> _Paragraphs:
    """Accept [[title, sentences], ...] and Hugging Face's parallel lists. Return [] for any other value."""
    match context:
        case {"title": list(titles), "sentences": list(sentence_lists)} if len(titles) == len(sentence_lists):
            context = list(zip(titles, sentence_lists, strict=True))
    paragraphs = []
    for paragraph in context if isinstance(context, list) else ():
        match paragraph:
            case [title, list(sentences)] if all(isinstance(sentence, str) for sentence in sentences):
                paragraphs.append((title, sentences))
            case _:
                return []
    return paragraphs


def _iter_sentences(paragraphs: _Paragraphs) -> Iterator[tuple[Any, int, str]]:
    """Yield (title, sentence index, text), where the text starts with its separator from the previous sentence."""
    separator = ""
    for title, sentences in paragraphs:
        for sentence_index, sentence in enumerate(sentences):
            if sentence.strip():
                yield title, sentence_index, separator + sentence.strip()
                separator = " "
        separator = "\n" if separator else ""
