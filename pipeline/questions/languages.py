"""Selects the English text from a value that is given in several languages."""

import re
from collections.abc import Mapping
from typing import Any

from ...base.errors import KgebertError
from .cell_parsing import ensure_list

_ENGLISH_TAG = re.compile(r"en([-_].*)?", re.IGNORECASE)


def select_english_text(text_by_language: Mapping[Any, Any]) -> Any:
    """Return the first non-empty value whose key is an English language tag, or None."""
    english_texts = (text for tag, text in text_by_language.items() if _ENGLISH_TAG.fullmatch(str(tag)))
    return next(filter(None, english_texts), None)


def select_english_question(value: Any) -> Any:
    """Return the English text of QALD's list of {"language", "string"} objects, and any other `value` unchanged."""
    translations = [item for item in ensure_list(value) if isinstance(item, dict) and item.get("string")]
    if not translations:
        return value
    # Reversed, so that the first of several paraphrases in one language is kept.
    text_by_language = {str(item.get("language", "en")): item["string"] for item in reversed(translations)}
    text = select_english_text(text_by_language)
    if text is None:
        raise KgebertError(f"the question has no English text; its languages are {sorted(text_by_language)!r:.80}")
    return text
