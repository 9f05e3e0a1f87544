"""Maps a file's column names, or its JSON keys, to roles such as question, context and answer."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_lowercase
from typing import Any

from ...base.errors import KgebertError
from ...base.settings import make_unknown_setting_error

# Role -> groups of space-separated aliases, in order of precedence. Two aliases of one group in a file are ambiguous.
_ROLE_ALIASES = {
    "question": ("question", "questions questiontext questionstem stem query", "qtext"),
    "context": ("context", "contexts contexttext paragraph paragraphtext passage passagetext document"),
    "choices": ("choices", "options"),
    "answer": ("answerkey", "answers answer answertext answertexts answerstext", "correctanswer goldanswer"),
    "answer_start": ("answerstart", "answerstarts answersanswerstart", "start startchar"),
    "impossible": ("isimpossible", "impossible unanswerable isunanswerable"),
    "possible": ("answerpossible", "answerable isanswerable hasanswer"),
    "id": ("qid", "questionid", "id", "ids"),
    "title": ("title", "theme", "topic"),
}
# Aliases that are too generic for files without choices.
_MULTIPLE_CHOICE_ALIASES = {
    "question": ("goal problem prompt", "ctx startphrase", "sentence input"),
    "context": ("article story premise", "ctx"),
}
_CHOICE_LIST_ALIASES = ("endings", "answerchoices answeroptions targetscores", "choice")
_CHOICE_COLUMN = re.compile(r"(|(?:mc)?answer|ans|option|opt?|choice|ending|sol|solution|alternative)([a-z]|\d\d?)")
_DISTRACTOR_COLUMN = re.compile(r"(distractor|(incorrect|wrong)answer)(s|\d\d?)?")
_KEY_COLUMN = re.compile(
    r"(answer|correct|correctanswer|gold|label)(idx|index|label|letter|num|number|option|choice)|cop"
)
_GENERIC_KEY_COLUMN = re.compile(r"correct|label|gold|target|key")
_OPTIONS = ("key_base", "separator")  # the entries of data.columns that are not column names

HeaderPredicate = Callable[[list[str]], bool]


class ColumnError(KgebertError):
    """A header in which a role is missing or ambiguous. The caller adds the location to the message."""


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass
class ColumnMapping:
    """The roles of one header's columns, by column index."""

    names: Sequence[str]
    unmapped: dict[int, str]  # index -> normalized name, for each column without a role
    roles: dict[str, int] = field(default_factory=dict)
    # Roles with several columns: `choice_cells`, `wrong_choices`, and `keys` (in order of precedence).
    groups: dict[str, list[int]] = field(default_factory=dict)
    fixed_choices: list[str] = field(default_factory=list)  # shared by all questions, such as yes and no

    @property
    def has_choices(self) -> bool:
        return bool(
            "choices" in self.roles or self.fixed_choices or self.groups.keys() & {"choice_cells", "wrong_choices"}
        )

    @property
    def has_context_or_choices(self) -> bool:
        return "context" in self.roles or self.has_choices

    @property
    def mapped_indices(self) -> list[int]:
        return [*self.roles.values(), *(index for group in self.groups.values() for index in group)]

    @property
    def key_candidates(self) -> list[int]:
        """The indices of the unmapped columns that are named like a multiple-choice answer key."""
        return self.find_by_pattern(_KEY_COLUMN) + self.find_by_pattern(_GENERIC_KEY_COLUMN)

    def extract_fields(self, cells: Sequence[Any]) -> dict[str, Any]:
        """Return role -> value for one row."""
        fields = {role: cells[index] for role, index in self.roles.items()}
        for role, indices in self.groups.items():
            fields[role] = [cells[index] for index in indices]
        if self.fixed_choices:
            fields["choices"] = {choice: choice for choice in self.fixed_choices}
        return fields

    def describe_missing_role(self, role: str, configured_name: str = "") -> str:
        expected = repr(configured_name) if configured_name else role
        available = ", ".join(repr(name[:40]) for name in self.names[:20]) or "nothing"
        return f"no {expected} column among {available}; name it with data.columns.{role}"

    def assign_role(self, role: str, indices: list[int]) -> None:
        if len(indices) > 1:
            candidates = " and ".join(repr(self.names[index]) for index in indices[:2])
            raise ColumnError(f"both {candidates} could be the {role}; rename one, or set data.columns.{role}")
        if indices:
            self.roles[role] = indices[0]
            del self.unmapped[indices[0]]

    def assign_group(self, role: str, indices: list[int]) -> None:
        if indices:
            self.groups[role] = indices
            self.unmapped = {index: name for index, name in self.unmapped.items() if index not in indices}

    def find_by_name(self, name: str) -> list[int]:
        """Return the indices of the unmapped columns that match `name` exactly, or else after normalization."""
        if exact_matches := [index for index in self.unmapped if self.names[index].strip() == name.strip()]:
            return exact_matches
        return [index for index, normalized in self.unmapped.items() if name and normalized == normalize_name(name)]

    def find_by_pattern(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the indices of the unmapped columns whose normalized names match `pattern`."""
        return [index for index, normalized in self.unmapped.items() if pattern.fullmatch(normalized)]


class ColumnMapper:
    """Builds a `ColumnMapping` for each header, from data.columns and the built-in aliases."""

    def __init__(self, column_settings: Mapping[str, str]) -> None:
        """`column_settings` is data.columns: role -> column name, where "" disables the role."""
        valid_keys = (*_ROLE_ALIASES, *_OPTIONS)
        for key in column_settings:
            if key not in valid_keys:
                raise make_unknown_setting_error(
                    f"data.columns.{key}", [f"data.columns.{valid_key}" for valid_key in valid_keys]
                )
        self.key_base = column_settings.get("key_base", "")
        self.separator = column_settings.get("separator")
        if self.key_base not in ("", "0", "1", "text"):
            raise KgebertError(f"data.columns.key_base must be 0, 1 or text, not {self.key_base!r}")
        self.configured_names = {role: name for role, name in column_settings.items() if role in _ROLE_ALIASES}

    def is_disabled(self, role: str) -> bool:
        return self.configured_names.get(role) == ""

    @property
    def is_positional(self) -> bool:
        """Whether data.columns identifies columns by number."""
        return self.configured_names.get("question", "").isdigit()

    @property
    def header_predicates(self) -> list[HeaderPredicate]:
        """The strictest first, so that a title such as "Questions" is never preferred to the header below it."""

        def build_predicate(condition: Callable[[ColumnMapping], bool]) -> HeaderPredicate:
            def predicate(names: list[str]) -> bool:
                try:
                    return condition(self.map_columns(names))
                except ColumnError:
                    return False

            return predicate

        return [
            build_predicate(lambda mapping: mapping.has_context_or_choices),
            build_predicate(lambda mapping: "answer" in mapping.roles),
            self.is_header,
            build_predicate(lambda _: True),
        ]

    def is_header(self, names: Sequence[str]) -> bool:
        """Return whether a row names the question column and at least one other, which a title row does not."""
        question_aliases = set(" ".join(_ROLE_ALIASES["question"]).split())
        if not self.is_positional:
            question_aliases.add(normalize_name(self.configured_names.get("question", "question")))
        normalized_names = [normalize_name(name) for name in names if name.strip()]
        return len(normalized_names) > 1 and not question_aliases.isdisjoint(normalized_names)

    def map_columns(self, names: Sequence[str]) -> ColumnMapping:
        unmapped = {index: normalize_name(name) for index, name in enumerate(names) if name.strip()}
        mapping = ColumnMapping(names, unmapped)
        for role, name in self.configured_names.items():
            mapping.assign_role(role, mapping.find_by_name(name))
        self._assign_configured_choices(mapping)
        aliases = {role: _ROLE_ALIASES[role] for role in _ROLE_ALIASES if role != "choices" or not mapping.has_choices}
        self._assign_by_alias(mapping, aliases)
        if not mapping.has_choices and "choices" not in self.configured_names and "answer_start" not in mapping.roles:
            self._infer_choice_columns(mapping)
        if mapping.has_choices:
            self._assign_by_alias(mapping, _MULTIPLE_CHOICE_ALIASES)
            self._assign_key_columns(mapping)
        # "text" is the context in some files, and the answer in flattened SQuAD.
        elif "context" not in mapping.roles:
            self._assign_by_alias(mapping, {"context": ("text",)})
        elif "answer_start" in mapping.roles:
            self._assign_by_alias(mapping, {"answer": ("text",)})
        self._check_required_roles(mapping)
        return mapping

    def _check_required_roles(self, mapping: ColumnMapping) -> None:
        """A configured column may be absent, like the answers of a test file, unless an unmapped one implies a typo."""
        required_roles = []
        if mapping.unmapped:
            required_roles = [role for role, name in self.configured_names.items() if name]
            if {"answer_start", "context"} <= mapping.roles.keys():
                required_roles.append("answer")
        for role in (*required_roles, "question"):
            if role not in mapping.roles and not (role == "choices" and mapping.has_choices):
                raise ColumnError(mapping.describe_missing_role(role, self.configured_names.get(role, "")))

    def _assign_by_alias(self, mapping: ColumnMapping, role_aliases: Mapping[str, Sequence[str]]) -> None:
        for role, alias_groups in role_aliases.items():
            for alias_group in alias_groups:
                if role not in mapping.roles and not self.is_disabled(role):
                    aliases = alias_group.split()
                    mapping.assign_role(role, [index for index, name in mapping.unmapped.items() if name in aliases])

    def _assign_configured_choices(self, mapping: ColumnMapping) -> None:
        """data.columns.choices may list columns, as in "first,second", or the choices themselves, as in "yes/no"."""
        setting = "" if mapping.has_choices else self.configured_names.get("choices", "")
        if "," in setting:
            matches = [mapping.find_by_name(name) for name in setting.split(",")]
            if all(len(indices) == 1 for indices in matches):
                mapping.assign_group("choice_cells", [index for (index,) in matches])
        elif "/" in setting:
            mapping.fixed_choices = [choice.strip() for choice in setting.split("/")]

    def _infer_choice_columns(self, mapping: ColumnMapping) -> None:
        """Look for a list column, then for enumerated columns such as option_a and option_b, then for distractors."""
        self._assign_by_alias(mapping, {"choices": _CHOICE_LIST_ALIASES})
        if mapping.has_choices:
            return

        columns_by_prefix: dict[str, dict[str, int]] = {}  # prefix -> suffix -> column index
        for index, name in mapping.unmapped.items():
            if match := _CHOICE_COLUMN.fullmatch(name):
                columns_by_prefix.setdefault(match[1], {})[match[2]] = index
        sequences = {
            prefix: indices
            for prefix, index_by_suffix in columns_by_prefix.items()
            if (indices := _find_enumerated_columns(index_by_suffix))
        }
        for prefix, indices in sequences.items():
            has_key = mapping.key_candidates or "answer" in mapping.roles
            # Without an answer key, answer1 and answer2 may also be two gold answers.
            if len(sequences) > 1 or (mapping.unmapped[indices[0]] == "answer1" and not has_key):
                names = ",".join(mapping.names[index] for index in indices)
                raise ColumnError(f'if {names} are choices, set data.columns.choices={names}, or else to ""')
            if prefix or "a" in columns_by_prefix[prefix]:  # bare numbers are pandas' default column names
                mapping.assign_group("choice_cells", indices)

        answer_name = normalize_name(mapping.names[mapping.roles["answer"]]) if "answer" in mapping.roles else ""
        may_have_distractors = answer_name and ("context" not in mapping.roles or answer_name == "correctanswer")
        if not mapping.has_choices and may_have_distractors:
            mapping.assign_group("wrong_choices", mapping.find_by_pattern(_DISTRACTOR_COLUMN))

    def _assign_key_columns(self, mapping: ColumnMapping) -> None:
        if self.is_disabled("answer") or "wrong_choices" in mapping.groups:
            return
        answer_indices = [mapping.roles["answer"]] if "answer" in mapping.roles else []
        if answer_indices and "answer" in self.configured_names:
            indices = answer_indices
        elif answer_indices and normalize_name(mapping.names[answer_indices[0]]) == "answerkey":
            indices = answer_indices + mapping.key_candidates
        else:
            specific_indices = mapping.find_by_pattern(_KEY_COLUMN)
            indices = specific_indices + answer_indices + mapping.find_by_pattern(_GENERIC_KEY_COLUMN)
        mapping.assign_group("keys", indices)


def _find_enumerated_columns(index_by_suffix: Mapping[str, int]) -> list[int]:
    """Return the indices of the columns with the suffixes a, b, c, or 0, 1, 2, or 1, 2, 3; [] if fewer than two."""
    for suffixes in (ascii_lowercase, map(str, range(100)), map(str, range(1, 100))):
        indices = []
        for suffix in suffixes:
            if suffix not in index_by_suffix:
                break
            indices.append(index_by_suffix[suffix])
        if len(indices) > 1:
            return indices
    return []
