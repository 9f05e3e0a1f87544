"""Parses a question's choices, and resolves answer keys and predictions to choice labels."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from ...base.errors import KgebertError
from .cell_parsing import (
    FLAG_VALUES,
    MAX_QUESTION,
    NULL_MARKERS,
    ensure_list,
    parse_literal,
    parse_required_text,
    parse_text,
    split_cell,
)

MAX_CHOICES = 1000
YES_NO_CHOICES = {"yes": "yes", "no": "no"}
_MAX_LABEL_LENGTH = 100  # characters
_LABEL_AND_TEXT = re.compile(r"\(?(\w)(?:\)|[.:] )\s*(\S.*)", re.DOTALL)  # "(A) owl", "A) owl", "A. owl"
_WITHHELD_KEY_MARKERS = {"hidden", "-1", "?", "-", "none", "unknown"} | NULL_MARKERS
# How a key can identify a choice: by its exact label, its normalized label, its text, or its 0- or 1-based index.
_KEY_FORMATS = ("exact", "label", "text", "0", "1")


class AnswerKey(NamedTuple):
    """The unresolved text by which a file identifies one of a question's choices."""

    location: str
    text: str
    choices: Mapping[str, str]  # label -> text


def parse_choices(fields: Mapping[str, Any], separator: str | None) -> dict[str, str]:
    """Return label -> text."""
    pairs = _extract_label_text_pairs(fields, separator)
    if not 2 <= len(pairs) <= MAX_CHOICES:
        raise KgebertError(f"a question takes 2 to {MAX_CHOICES:,} choices, not {len(pairs):,}")
    choices: dict[str, str] = {}
    for index, (label, text) in enumerate(pairs):
        label = parse_text(label, "label of a choice", _MAX_LABEL_LENGTH).strip() or _generate_label(index)
        if label in choices:
            raise KgebertError(f"two choices have the label {label!r}")
        choices[label] = parse_required_text(text, f"choice {label!r}", MAX_QUESTION).strip()

    # If every text starts with its own label, as in "A) owl", that prefix is removed.
    texts_by_prefix = {match[1]: match[2] for text in choices.values() if (match := _LABEL_AND_TEXT.fullmatch(text))}
    if [prefix.upper() for prefix in texts_by_prefix] == [label.upper() for label in choices]:
        return dict(zip(choices, texts_by_prefix.values(), strict=True))
    return choices


def _extract_label_text_pairs(fields: Mapping[str, Any], separator: str | None) -> list[tuple[Any, Any]]:
    """Return the unvalidated (label, text) of each choice. The label is None if the record gives none."""
    if "choice_cells" in fields:
        texts = [parse_text(cell, "choice", MAX_QUESTION) for cell in fields["choice_cells"]]
        while texts and not texts[-1].strip():  # a question may have fewer choices than the table has columns
            texts.pop()
        return [(None, text) for text in texts]
    if "wrong_choices" in fields:
        likely_separators = "|;" if len(fields["wrong_choices"]) == 1 else ""
        cells = [split_cell(cell, separator, likely_separators, "choices") for cell in fields["wrong_choices"]]
        distractors = [item for cell in cells for item in ensure_list(cell)]
        distractor_texts = [parse_text(item, "choice", MAX_QUESTION).strip() for item in distractors]
        gold_text = parse_required_text(fields["answer"], "answer", MAX_QUESTION).strip()
        # Sorted, so that the index of the gold choice does not leak the answer.
        return [(None, text) for text in sorted([gold_text, *filter(None, distractor_texts)])]
    value = split_cell(fields["choices"], separator, "|;\n,", "choices")
    if scored_choices := parse_scored_choices(value):
        return [(None, text) for text in scored_choices]
    if isinstance(value, dict) and "text" in value:
        return list(zip_longest(ensure_list(value.get("label")), ensure_list(value["text"])))
    if isinstance(value, dict):
        return [(label, text) for label, text in value.items() if text is not None]  # Arrow pads with nulls
    if isinstance(value, list):
        return [
            (item.get("label", item.get("key")), item.get("text", item.get("value")))
            if isinstance(item, dict)
            else (None, item)
            for item in value
        ]
    raise KgebertError(f"the choices must be a list, not {value!r:.40}")


def parse_scored_choices(choices: Any) -> dict[str, bool]:
    """Return text -> whether it is correct for choices such as {"owl": 1, "cow": 0}, and {} for any other format."""
    if not isinstance(choices, dict) or all(len(str(label)) < 2 for label in choices):
        return {}
    scores = {text: str(score).removesuffix(".0") for text, score in choices.items() if score is not None and text}
    if set(scores.values()) != {"0", "1"}:
        return {}
    return {text: score == "1" for text, score in scores.items()}


def find_implicit_gold_label(fields: Mapping[str, Any], choices: Mapping[str, str]) -> str | None:
    """Return the gold label of a record that needs no answer key, because it has distractors or scored choices."""
    if "wrong_choices" in fields:
        gold_text = parse_text(fields["answer"], "answer", MAX_QUESTION).strip()
        return next((label for label, text in choices.items() if text == gold_text), None)
    is_correct = list(parse_scored_choices(parse_literal(fields.get("choices"))).values())
    if sum(is_correct) > 1:
        raise KgebertError("marks several choices as right, but a question takes one")
    return list(choices)[is_correct.index(True)] if is_correct else None


def _generate_label(index: int) -> str:
    """Return A to Z, then AA, AB and so on."""
    prefix = _generate_label(index // 26 - 1) if index >= 26 else ""
    return prefix + chr(ord("A") + index % 26)


def parse_answer_key(location: str, value: Any, choices: Mapping[str, str]) -> AnswerKey:
    """`value` may be a list of one key. A marker of a withheld key, such as "hidden" in a test file, becomes ""."""
    if isinstance(value, list):
        if len(value) > 1:
            raise KgebertError(f"has the answers {value!r:.80}, but a question with choices takes one")
        value = value[0] if value else None
    key = AnswerKey(location, parse_text(value, "answer", MAX_QUESTION).strip(), choices)
    if key.text.casefold() in _WITHHELD_KEY_MARKERS and not _interpret_key(key):
        return key._replace(text="")
    return key


def resolve_answer_keys(columns: Sequence[Sequence[AnswerKey]], key_base: str, field_name: str = "answer") -> list[str]:
    """Return each question's label, or "" if its key is empty. `key_base` is data.columns.key_base.

    All keys of a column are read in one format, which resolves most ambiguous keys, such as "D" among choices that
    are vitamins. If there are several `columns`, the first that has a consistent format takes precedence, and the
    others only narrow down its formats.
    """
    nonempty_columns = [column for column in columns if any(key.text for key in column)]
    if not nonempty_columns:
        return [""] * len(columns[0])
    primary_column = nonempty_columns[0]
    # Fast path: nearly every file and every model gives the labels themselves.
    if (
        len(nonempty_columns) == 1
        and not key_base
        and all(not text or text in choices for _, text, choices in primary_column)
    ):
        return [key.text for key in primary_column]

    labels_by_format: dict[str, list[str]] = {}
    for column in nonempty_columns:
        column_formats = _find_consistent_formats(column, key_base)
        agreeing_formats = {
            key_format: labels for key_format, labels in labels_by_format.items() if labels in column_formats.values()
        }
        labels_by_format = agreeing_formats or labels_by_format or column_formats
    if not labels_by_format:
        if invalid_key := next((key for key in primary_column if key.text and not _interpret_key(key)), None):
            raise KgebertError(
                f"{_describe_key(invalid_key, field_name)} is not one of the labels {list(invalid_key.choices)!r:.80}, "
                "nor a choice's text"
            )
        return [_resolve_mixed_key(key, key_base, field_name) for key in primary_column]

    first_labels, *alternatives = labels_by_format.values()
    if "exact" in labels_by_format or all(labels == first_labels for labels in alternatives):
        return first_labels
    keys_with_labels = zip(primary_column, *labels_by_format.values(), strict=True)
    ambiguous_key = next(key for key, *labels in keys_with_labels if len(set(labels)) > 1)
    description = _describe_key(ambiguous_key, field_name)
    if not labels_by_format.keys() & {"0", "1"}:
        raise KgebertError(f"{description} is one choice's label and another's text; give the labels as they are")
    text_hint = ", or to text if they are the choices' texts" if "text" in labels_by_format else ""
    raise KgebertError(
        f"{description} is a number, and nothing shows whether the first choice is 0 or 1; "
        f"set data.columns.key_base to 0 or 1{text_hint}"
    )


def _find_consistent_formats(column: Sequence[AnswerKey], key_base: str) -> dict[str, list[str]]:
    """Return key format -> labels, for each format that resolves all non-empty keys of `column`."""
    interpretations = [_interpret_key(key) if key.text else None for key in column]
    labels_by_format = {
        key_format: [interpretation[key_format] if interpretation else "" for interpretation in interpretations]
        for key_format in _KEY_FORMATS
        if all(interpretation is None or key_format in interpretation for interpretation in interpretations)
    }
    if key_base in labels_by_format:
        return {key_base: labels_by_format[key_base]}
    return {
        key_format: labels for key_format, labels in labels_by_format.items() if not (key_base and key_format.isdigit())
    }


def _interpret_key(key: AnswerKey) -> dict[str, str]:
    """Return key format -> label, for each of `_KEY_FORMATS` in which `key` identifies a choice."""
    _, text, choices = key
    if choices == YES_NO_CHOICES and text.casefold() in FLAG_VALUES:
        return {"exact": "yes" if FLAG_VALUES[text.casefold()] else "no"}
    label_by_format = {"exact": text} if text in choices else {}

    normalized_label = text.strip("()[].: ").casefold()
    prefixed = _LABEL_AND_TEXT.fullmatch(text)
    label_matches = [
        label
        for label, choice in choices.items()
        if label.casefold() == normalized_label
        or (prefixed and (label.casefold(), choice) == (prefixed[1].casefold(), prefixed[2]))
    ]
    if label_by_format or len(label_matches) == 1:
        label_by_format["label"] = label_by_format.get("exact") or label_matches[0]

    text_matches = [label for label, choice in choices.items() if choice.casefold() == text.casefold()]
    text_matches = [label for label in text_matches if choices[label] == text] or text_matches
    if len({choices[label] for label in text_matches}) == 1:
        label_by_format["text"] = text_matches[0]

    if number := re.fullmatch(r"([0-9]{1,4})(?:\.0)?", text):
        for index_base in (0, 1):
            index = int(number[1]) - index_base
            if 0 <= index < len(choices):
                label_by_format[str(index_base)] = list(choices)[index]
    return label_by_format


def _resolve_mixed_key(key: AnswerKey, key_base: str, field_name: str) -> str:
    """Resolve a key of a column that mixes labels and texts. Indices may not be mixed with other formats."""
    if not key.text:
        return ""
    label_by_format = _interpret_key(key)
    allowed_formats = ("label",) if key.text.isdigit() else ("label", "text")
    labels = {label_by_format[key_format] for key_format in allowed_formats if key_format in label_by_format}
    if len(labels) == 1:
        return labels.pop()
    description = _describe_key(key, field_name)
    if labels:
        raise KgebertError(f"{description} is one choice's label and another's text; give labels throughout")
    numbering = f"as data.columns.key_base={key_base} says" if key_base else "all from 0 or all from 1"
    raise KgebertError(f"{description} is a number, but the {field_name}s do not count the choices {numbering}")


def _describe_key(key: AnswerKey, field_name: str) -> str:
    return f"{key.location}: the {field_name} {key.text!r:.80}"
