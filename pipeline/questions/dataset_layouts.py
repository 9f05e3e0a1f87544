"""Rewrites the JSON rows of public data sets whose keys would otherwise get the wrong role."""

from typing import Any


def normalize_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return `row`, which is modified in place, with a flat question and with the answer that the question asks for."""
    _flatten_question_stem(row)
    _remove_unused_choices(row)
    _select_mintaka_answer(row)
    return row


def _flatten_question_stem(row: dict[str, Any]) -> None:
    """CommonsenseQA, OpenBookQA and ARC nest the stem and the choices under "question"."""
    if isinstance(row.get("question"), dict) and "stem" in row["question"]:
        row |= row.pop("question")


def _remove_unused_choices(row: dict[str, Any]) -> None:
    """RoG gives every graph question an empty list of choices, and a list of answers."""
    if row.get("choices") == [] and isinstance(row.get("answer", []), list):
        del row["choices"]


def _select_mintaka_answer(row: dict[str, Any]) -> None:
    is_count_question = row.get("complexityType") == "count"
    match row:
        # The first release lists the counted entities as the answer.
        case {"answer": {"answerNum": int(count) | float(count)}} if is_count_question:
            row["answer"] = count
        # On Hugging Face, "answerText" joins the names of several entities with commas.
        case {"answerText": _, "answerEntity": [_, *_] as entities} if not is_count_question:
            row["answerText"] = entities
