"""Scores a language model's completion. A copy of the prompt is not an answer, although it may contain one."""

import re
from collections.abc import Sequence
from typing import Any

from ..retrieval.verbalizer import Fact
from ..tasks.base import Row, Task

_PROMPT_LABEL = re.compile(r"^\W*(Facts|Paragraph|Passage|Question|Choices)\s*:", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")


def score_completion(task: Task, rows: Sequence[Row], facts: Sequence[Fact], gold: Any, completion: str) -> float:
    """The score, from 0 to 1, of `completion` for the question in `rows`, whose prompt contained `facts`."""
    if _is_echo(completion, rows[0]["text"], [fact["text"] for fact in facts]):
        return 0.0
    return task.score_generated_text(rows, gold, completion)


def _is_echo(completion: str, question: str, fact_texts: Sequence[str]) -> bool:
    """A quotation from a single fact is not an echo: it cannot be told from an answer in a full sentence."""
    if _PROMPT_LABEL.match(completion):
        return True
    completion = _normalize_text(completion)
    if completion == _normalize_text(question):
        return True
    fact_texts = [_normalize_text(text) for text in fact_texts]
    if not any(text in completion for text in fact_texts) or completion in fact_texts:
        return False
    # Generation is cut at a token limit, so a copy can end anywhere, and a short one continues with the question.
    prompt_text = " ".join(fact_texts)
    return completion in prompt_text or completion.startswith(f"{prompt_text} question")


def _normalize_text(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold()))
