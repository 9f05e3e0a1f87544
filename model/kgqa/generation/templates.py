"""Expands the templates of `grammar.toml`, whose header describes their syntax."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

Slots = Mapping[str, str | bool]  # True is an empty text, and False is the same as an absent slot

_COMMON_TABLE = "common"
_OPTIONAL_PROBABILITY = 0.4
_TOKEN_PATTERN = re.compile(r"(\{!?\w+\}|<\w+>|[()\[\]|])")
_WEIGHT_PATTERN = re.compile(r"([\d.]+)\* ")


class SamplingError(Exception):
    """The random choices made so far lead to no question. The caller starts again."""


class _Slot(NamedTuple):
    name: str


class _Reference(NamedTuple):
    rule: str


class _Template(NamedTuple):
    items: list["str | _Slot | _Reference | _Choice"]
    required_slots: tuple[str, ...]
    forbidden_slots: tuple[str, ...]
    weight: float


class _Choice(NamedTuple):
    templates: list[_Template]
    is_optional: bool = False


class TemplateExpander:
    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._tables = _load_grammar()

    def expand_rule(self, table: str, rule: str, slots: Slots) -> str:
        """Return a random expansion of `rule`, or raise SamplingError if no template has its `slots`."""
        text = self.try_rule(table, rule, slots)
        if text is None:
            raise SamplingError
        return text

    def try_rule(self, table: str, rule: str, slots: Slots) -> str | None:
        text = self._expand_reference(table, rule, slots)
        return text and " ".join(text.split())

    def _expand_reference(self, table: str, rule: str, slots: Slots) -> str | None:
        choice = self._tables[table].get(rule, self._tables[_COMMON_TABLE].get(rule))
        return None if choice is None else self._expand_choice(table, choice, slots)

    def _expand_choice(self, table: str, choice: _Choice, slots: Slots) -> str | None:
        if choice.is_optional and self._rng.random() >= _OPTIONAL_PROBABILITY:
            return ""
        templates = [template for template in choice.templates if _is_applicable(template, slots)]
        while templates:
            index = self._rng.choices(range(len(templates)), [template.weight for template in templates])[0]
            text = self._expand_template(table, templates.pop(index), slots)
            if text is not None:
                return text
        return "" if choice.is_optional else None

    def _expand_template(self, table: str, template: _Template, slots: Slots) -> str | None:
        parts = []
        for item in template.items:
            part: str | bool | None
            if isinstance(item, _Slot):
                part = slots[item.name]
            elif isinstance(item, _Reference):
                part = self._expand_reference(table, item.rule, slots)
            elif isinstance(item, _Choice):
                part = self._expand_choice(table, item, slots)
            else:
                part = item
            if part is None:
                return None
            if isinstance(part, str):
                parts.append(part)
        return "".join(parts)


def choose_item[Item](rng: Random, items: Sequence[Item], weights: Sequence[float] | None = None) -> Item:
    """Return one of `items`, or raise SamplingError if there is none."""
    if not items:
        raise SamplingError
    return rng.choices(items, weights)[0]


def choose_key[Key](rng: Random, weights: Mapping[Key, float]) -> Key:
    return choose_item(rng, list(weights), list(weights.values()))


def read_data_file(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _is_applicable(template: _Template, slots: Slots) -> bool:
    for name in template.required_slots:
        if slots.get(name, False) is False:
            return False
    return not template.forbidden_slots or all(slots.get(name, False) is False for name in template.forbidden_slots)


@cache
def _load_grammar() -> dict[str, dict[str, _Choice]]:
    return {
        table: {rule: _Choice(list(map(_parse_line, text.strip().splitlines()))) for rule, text in rules.items()}
        for table, rules in read_data_file("grammar.toml").items()
    }


def _parse_line(line: str) -> _Template:
    weight = _WEIGHT_PATTERN.match(line)
    tokens = _TOKEN_PATTERN.split(line[weight.end() :] if weight else line)
    template = _parse_template(tokens[::-1])
    return template._replace(weight=float(weight[1])) if weight else template


def _parse_template(stack: list[str]) -> _Template:
    """Pop tokens from `stack` up to, and not including, the end of the current alternative."""
    items: list[str | _Slot | _Reference | _Choice] = []
    forbidden_slots = []
    while stack and stack[-1] not in ("|", ")", "]"):
        token = stack.pop()
        if token in ("(", "["):
            templates = [_parse_template(stack)]
            while stack.pop() == "|":
                templates.append(_parse_template(stack))
            items.append(_Choice(templates, is_optional=token == "["))
        elif token.startswith("{!"):
            forbidden_slots.append(token[2:-1])
        elif token.startswith("{"):
            items.append(_Slot(token[1:-1]))
        elif token.startswith("<"):
            items.append(_Reference(token[1:-1]))
        elif token:
            items.append(token)
    required_slots = tuple(item.name for item in items if isinstance(item, _Slot))
    return _Template(items, required_slots, tuple(forbidden_slots), 1.0)
