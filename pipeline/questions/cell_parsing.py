"""Parsers for single cell values: text, offsets, flags, and lists that were serialized into a cell."""

import ast
import json
import math
import re
import warnings
from typing import Any

from ...base.errors import KgebertError

MAX_CONTEXT = 500_000  # characters
MAX_QUESTION = 100_000  # characters; also applies to a choice, a title and an id
NULL_MARKERS = {"nan", "na", "n/a", "#n/a", "<na>", "null"}  # how programs and people write an empty cell
BOOLEAN_WORDS = {"yes", "no", "true", "false"}
FLAG_VALUES = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_LITERAL_TOKEN = re.compile(
    r"""
      (?P<string>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
    | (?P<number>-?\d{1,18}(?:\.\d*)?(?:[eE][-+]?\d{1,3})?)
    | (?P<boolean>[Tt]rue|[Ff]alse)
    | (?P<null>None|null|nan)
    | (?P<open>[\[{])
    | (?P<close>[]}])
    | (?P<ignored>[\s,:)]+|(?:array|np\.\w+)\(|dtype=(?:\w+|'[^']*'))
    | (?P<invalid>.)
    """,
    re.VERBOSE | re.DOTALL,
)
_MAX_LITERAL_DEPTH = 4
_MAX_FLAG_LENGTH = 100  # characters


def parse_text(value: Any, field_name: str, max_length: int) -> str:
    """Convert a null to "" and a number to its digits, because spreadsheets and pandas turn "1969" into a number."""
    if not isinstance(value, str):
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return ""
        if not isinstance(value, int | float):
            raise KgebertError(f"the {field_name} must be text, not a {type(value).__name__} ({str(value)[:40]!r})")
        value = str(value).removesuffix(".0")
    if len(value) > max_length:
        raise KgebertError(f"the {field_name} has {len(value):,} characters, and the limit is {max_length:,}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            surrogate = value[error.start]
            raise KgebertError(f"the {field_name} holds {surrogate!r}, which is half of a character") from None
    return value


def parse_required_text(value: Any, field_name: str, max_length: int) -> str:
    text = parse_text(value, field_name, max_length)
    if not text or text.isspace():
        raise KgebertError(f"the {field_name} is empty")
    return text


def ensure_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def split_cell(value: Any, separator: str | None, likely_separators: str, plural_name: str) -> Any:
    """Return the items of a cell. Plain text is split at `separator`, which is data.columns.separator.

    Raises if `separator` is unset and the text contains one of the characters in `likely_separators`.
    """
    value = parse_literal(value)
    if not isinstance(value, str):
        return value
    if separator is None:
        for candidate in likely_separators:
            if candidate in value:
                raise KgebertError(
                    f"{value!r:.60} may be several {plural_name}; "
                    f'set data.columns.separator to {candidate!r}, or to "" if it is one'
                )
    return [part for part in value.split(separator) if part.strip()] if separator else value


def parse_offset(value: Any) -> int | None:
    """Return None unless `value` converts to a non-negative integer. The answer is then searched for in its context."""
    if type(value) is not int:
        try:
            value = int(float(value))
        except (TypeError, ValueError, OverflowError):
            return None
    return value if value >= 0 else None


def parse_flag(value: Any, field_name: str) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    word = parse_text(value, field_name, _MAX_FLAG_LENGTH).strip().lower().removesuffix(".0")
    if word and word not in FLAG_VALUES:
        raise KgebertError(f"the {field_name} must be true or false, not {value!r}")
    return FLAG_VALUES.get(word)


def parse_literal(value: Any) -> Any:
    """Parse a list or dict literal in JSON, Python or NumPy syntax. Return any other value unchanged.

    `ast.literal_eval` is not enough: NumPy prints ['a' 'b'], which it would parse as ['ab'].
    """
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", "array(")):
        return value
    stack: list[list[Any]] = [[]]
    try:
        for token in _LITERAL_TOKEN.finditer(value):
            if token.lastgroup == "invalid" or len(stack) > _MAX_LITERAL_DEPTH:
                return value
            if token.lastgroup == "open":
                stack.append([])
            elif token.lastgroup == "close":
                items = stack.pop()
                stack[-1].append(items if token[0] == "]" else dict(zip(items[::2], items[1::2], strict=True)))
            elif token.lastgroup == "string":
                stack[-1].append(_parse_string_literal(token[0]))
            elif token.lastgroup == "boolean":
                stack[-1].append(token[0].lower() == "true")
            elif token.lastgroup != "ignored":
                stack[-1].append(token[0] if token.lastgroup == "number" else None)
        ((parsed,),) = stack
    except (IndexError, TypeError, ValueError, SyntaxError):
        return value
    return parsed


def _parse_string_literal(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    try:
        return json.loads(literal)  # unlike Python, JSON joins an escaped surrogate pair
    except ValueError:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(literal)
