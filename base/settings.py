"""The base class of a validated section of the settings."""

import dataclasses
import difflib
import math
import typing
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from .errors import KgebertError

_TYPE_DESCRIPTIONS = {int: "a whole number", float: "a number", bool: "true or false", str: "a string"}
_MAX_INTEGER_BITS = 63


def setting(default: Any, *, low: float = -math.inf, high: float = math.inf, speed_only: bool = False) -> Any:
    """Declare a field from `low` to `high` inclusive. A `speed_only` one changes no result, so fingerprints omit it."""
    return dataclasses.field(default=default, metadata={"low": low, "high": high, "speed_only": speed_only})


def make_unknown_setting_error(key: str, known_keys: list[str]) -> KgebertError:
    """Return an error for `key` that suggests the closest of `known_keys`, or else lists them all."""
    close_matches = difflib.get_close_matches(key.lower(), known_keys, n=1)
    hint = f"did you mean {close_matches[0]}?" if close_matches else f"choose from {', '.join(known_keys)}"
    return KgebertError(f"unknown setting {key}; {hint}")


@dataclasses.dataclass(frozen=True)
class Section:
    """Base of one TOML table. A field is an int, float, bool, str, Literal, tuple[str, ...] or dict[str, str]."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        field_types = typing.get_type_hints(type(self))
        for field in dataclasses.fields(self):
            key = f"{self.name}.{field.name}"
            value = _coerce_value(key, getattr(self, field.name), field_types[field.name])
            low, high = field.metadata.get("low", -math.inf), field.metadata.get("high", math.inf)
            if isinstance(value, int | float) and not (low <= value <= high and abs(value) != math.inf):
                bounds = f"{low} or more" if high == math.inf else f"from {low} to {high}"
                raise KgebertError(f"{key} must be {bounds}, not {value}")
            object.__setattr__(self, field.name, value)

    def with_overrides(self, values: Mapping[str, Any]) -> Self:
        """Return a validated copy with `values`, keyed by field name."""
        known_keys = [f"{self.name}.{field.name}" for field in dataclasses.fields(self)]
        for key in values:
            if f"{self.name}.{key}" not in known_keys:
                raise make_unknown_setting_error(f"{self.name}.{key}", known_keys)
        return dataclasses.replace(self, **values)

    def get_fingerprint_fields(self) -> dict[str, Any]:
        """Return the settings that can change a result, keyed by field name."""
        fields = dataclasses.fields(self)
        return {field.name: getattr(self, field.name) for field in fields if not field.metadata.get("speed_only")}


def _coerce_value(key: str, value: Any, field_type: Any) -> Any:
    """Convert `value` to `field_type`, or raise a KgebertError that names `key`."""
    origin = typing.get_origin(field_type)
    if origin is Literal:
        if value in typing.get_args(field_type):
            return value
        expected = "one of " + ", ".join(map(str, typing.get_args(field_type)))
    elif origin is tuple:
        items = [value] if isinstance(value, str) else value
        if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
            return tuple(item for item in items if item)
        expected = "a string or a list of strings"
    elif origin is dict:
        if isinstance(value, Mapping) and all(type(item) in (str, int) for item in value.values()):
            return {name: str(item) for name, item in value.items()}
        expected = "a table of strings"
    elif type(value) is int and value.bit_length() > _MAX_INTEGER_BITS:
        raise KgebertError(f"{key} is far too large")
    elif type(value) is field_type or (field_type is float and type(value) is int):
        return field_type(value)
    else:
        expected = _TYPE_DESCRIPTIONS[field_type]
    raise KgebertError(f"{key} must be {expected}, not {value!r:.80}")
