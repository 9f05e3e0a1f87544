"""Parses one record into one validated question."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from ...base.errors import KgebertError
from ...base.squad_metrics import score_answer
from .answer_alignment import contains_phrase, find_answer_span
from .cell_parsing import (
    BOOLEAN_WORDS,
    MAX_QUESTION,
    NULL_MARKERS,
    ensure_list,
    parse_flag,
    parse_literal,
    parse_offset,
    parse_required_text,
    parse_text,
)
from .cell_parsing import MAX_CONTEXT as MAX_CONTEXT
from .choices import find_implicit_gold_label, parse_choices
from .contexts import find_supported_offset, join_context
from .graph_answers import parse_graph_answers
from .languages import select_english_question

Task = Literal["span", "choice", "graph"]
_NO_ANSWER_MARKER = re.compile(r"\W*(cannot|no)[ _]?answer\W*|\W*(unanswerable|not answerable)\W*", re.IGNORECASE)
_SPAN_FIELDS = {"answer_start", "start", "detected_answers", "impossible", "possible"}


class Answer(NamedTuple):
    text: str
    start: int | None  # character offset in the context; None if the context does not contain the text


@dataclass(slots=True)
class Question:
    id: str
    text: str
    title: str = ""
    context: str = ""  # for multiple choice, the passage
    answers: list[Answer] | None = None  # [] means "no answer", and None means unlabelled
    answerable: bool | None = None  # the file's answerability flag, if it has one
    choices: dict[str, str] | None = None  # label -> text
    gold_label: str | None = None  # the label of the correct choice
    repairs: tuple[str, ...] = ()  # a message for each answer that was corrected
    errors: tuple[str, ...] = ()  # a message for each annotation that cannot be used

    @property
    def task(self) -> Task:
        if self.choices:
            return "choice"
        return "span" if self.context else "graph"

    @property
    def paragraphs(self) -> list[tuple[str | None, str]]:
        """(label, text) of each choice, which every stage treats as a paragraph; without choices, (None, context)."""
        return list(self.choices.items()) if self.choices else [(None, self.context)]


def parse_question(fields: Mapping[str, Any], separator: str | None = None) -> Question:
    """Answer keys are not resolved here, because their format can only be inferred from the whole file."""
    text = select_english_question(fields["question"])
    question = Question(
        id=parse_text(fields.get("id"), "id", MAX_QUESTION).strip(),
        text=parse_required_text(text, "question", MAX_QUESTION).strip(),
        title=parse_text(fields.get("title"), "title", MAX_QUESTION).strip(),
    )
    if fields.keys() & {"choices", "choice_cells", "wrong_choices"}:
        question.choices = parse_choices(fields, separator)
        question.gold_label = find_implicit_gold_label(fields, question.choices)
        question.context = parse_text(join_context(fields.get("context")), "context", MAX_CONTEXT).strip()
    elif "context" in fields:
        question.context = parse_required_text(join_context(fields["context"]), "context", MAX_CONTEXT)
        _set_span_answers(question, fields)
    elif "answer" in fields:
        question.answers = [Answer(text, None) for text in parse_graph_answers(fields["answer"], separator)]
    return question


def has_span_annotations(fields: Mapping[str, Any]) -> bool:
    """Return whether a record has offsets or answerability flags, which require a context."""
    answers = ensure_list(parse_literal(fields.get("answer")))
    answer_fields = {name for answer in answers if isinstance(answer, dict) for name in answer}
    return bool((fields.keys() | answer_fields) & _SPAN_FIELDS)


def _set_span_answers(question: Question, fields: Mapping[str, Any]) -> None:
    """Set `question.answerable` and `question.answers`, and record repairs and errors."""
    is_impossible = parse_flag(fields.get("impossible"), "is_impossible flag")
    if is_impossible is None:
        question.answerable = parse_flag(fields.get("possible"), "answerable flag")
    else:
        question.answerable = not is_impossible

    answers = _parse_answers(fields.get("answer"), fields.get("answer_start"), question.context)
    answers = _remove_placeholders(answers, question)
    if "supporting_facts" in fields:
        answers = [_add_supported_offset(answer, fields) for answer in answers]
    detected_answers = [
        _parse_detected_answer(item, question.context) for item in ensure_list(fields.get("detected_answers"))
    ]
    if not answers and question.answerable is None and parse_offset(fields.get("answer_start")):
        question.answerable = True  # pandas blanks answers such as "None" and "NA", but keeps their offsets

    if answers and question.answerable is False:
        question.errors = (f"is marked unanswerable but has the answer {answers[0].text!r:.80}, so it has no label",)
    elif detected_answers:
        # MRQA also accepts answers that do not occur in the context.
        detected_texts = {answer.text for answer in detected_answers}
        question.answers = [_align_answer(answer, question) for answer in detected_answers]
        question.answers += [Answer(answer.text, None) for answer in answers if answer.text not in detected_texts]
    elif answers or question.answerable is False or ("answer" in fields and question.answerable is None):
        question.answers = [_align_answer(answer, question) for answer in answers]


def _add_supported_offset(answer: Answer, fields: Mapping[str, Any]) -> Answer:
    """HotpotQA gives no offsets, but lists the sentences that support each answer."""
    if answer.start is not None or answer.text.strip().casefold() in BOOLEAN_WORDS:
        return answer
    return answer._replace(start=find_supported_offset(answer.text, fields["context"], fields["supporting_facts"]))


def _remove_placeholders(answers: list[Answer], question: Question) -> list[Answer]:
    """Drop placeholders such as "N/A", unless the context contains them verbatim. May set `question.answerable`."""
    kept_answers = []
    no_answer_count = 0
    for answer in answers:
        text = answer.text.strip()
        is_no_answer = bool(_NO_ANSWER_MARKER.fullmatch(text))
        is_null = text.casefold() in NULL_MARKERS
        if question.answerable is False and (is_no_answer or is_null or text.strip("-–—?").casefold() in ("", "none")):
            continue
        # QuAC appends its placeholder to every context.
        if text == "CANNOTANSWER" or (is_no_answer and not contains_phrase(question.context, text)):
            no_answer_count += 1
        elif is_null and not (contains_phrase(question.context, text) or _is_at_offset(answer, question)):
            question.repairs += (f"the answer {text!r} is read as an empty cell",)
        else:
            kept_answers.append(answer)
    if no_answer_count and no_answer_count >= len(kept_answers) and question.answerable is None:
        question.answerable = False
        return []
    return kept_answers


def _is_at_offset(answer: Answer, question: Question) -> bool:
    return answer.start is not None and question.context.startswith(answer.text, answer.start)


def _parse_answers(value: Any, starts: Any, context: str) -> list[Answer]:
    """Return the non-blank answers in `value`, with their unverified offsets."""
    # "[3]" may be a footnote mark in the context, and not a list.
    if isinstance(value, str) and (value == "[]" or value not in context):
        value = parse_literal(value)
    answers = []
    for item, item_start in zip_longest(ensure_list(value), ensure_list(parse_literal(starts))):
        pairs: Any = [(item, item_start)]
        if isinstance(item, dict):
            if "text" not in item:
                raise KgebertError(f'an answer must have a "text", but has {list(item)!r:.80}')
            pairs = zip_longest(ensure_list(item["text"]), ensure_list(item.get("answer_start", item.get("start"))))
        answers += [Answer(parse_text(text, "answer", MAX_CONTEXT), parse_offset(start)) for text, start in pairs]
    return [answer for answer in answers if answer.text.strip()]


def _parse_detected_answer(item: Any, context: str) -> Answer:
    """MRQA's spans are inclusive, and equal the text only after SQuAD normalization: "Broncos" for "The Broncos"."""
    match item:
        case {"text": str(text), "char_spans": [[int(start), int(last)], *_]} if text.strip() and start >= 0:
            span_text = context[start : last + 1]
            is_match = span_text == text or (span_text.strip() and score_answer([text], span_text)[0])
            return Answer(span_text if is_match else parse_text(text, "answer", MAX_CONTEXT), start)
    raise KgebertError(f'a detected answer must have a "text" and "char_spans", not {item!r:.80}')


def _align_answer(answer: Answer, question: Question) -> Answer:
    """Return `answer` as a span of the context, if it is one. Adds to `question.repairs` or `question.errors`."""
    if _is_at_offset(answer, question):
        return answer
    if answer.start is None and answer.text.strip().casefold() in BOOLEAN_WORDS:
        question.errors += (f"the answer {answer.text!r} is a yes or a no, and not a span of its context",)
        return answer
    span = find_answer_span(answer.text, question.context, answer.start)
    if span is None:
        question.errors += (f"the answer {answer.text!r:.80} is not in its context",)
        return Answer(answer.text, None)

    start, end = span
    aligned = Answer(question.context[start:end], start)
    if answer.start is None:
        reason = "has no answer_start"
    elif answer.start == start:
        reason = "differs from the context in case or spacing"
    else:
        reason = f"is not at {answer.start!r:.20}"
    text_change = "" if aligned.text == answer.text.strip() else f" as {aligned.text!r:.80}"
    question.repairs += (f"the answer {answer.text!r:.80} {reason}; found at {start}{text_change}",)
    return aligned
